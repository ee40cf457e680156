package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"example.com/rollcall/internal/report"
)

// answerTimeout is how long the gateway may take to begin an answer. It makes
// a backup, and adds up a year's uptime, before the first byte.
const answerTimeout = 5 * time.Minute

// apiFlags find the gateway for the commands that use its HTTP API.
type apiFlags struct {
	configFlag
	URL string `placeholder:"URL" help:"The gateway's API, such as http://127.0.0.1:8383. Default: the config's http.address."`
	loginFlags
	jsonFlag
}

// base returns the URL that the API's paths continue.
func (f apiFlags) base() (*url.URL, error) {
	if f.URL != "" {
		u, err := url.Parse(f.URL)
		switch {
		case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
			return nil, errors.New("--url must have the form http://HOST:PORT or https://HOST:PORT")
		case u.User != nil:
			return nil, errLoginInURL
		}
		return &url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimRight(u.Path, "/")}, nil
	}
	cfg, file, err := f.load()
	if err != nil {
		return nil, err
	}
	if cfg.HTTP.Address == "" {
		return nil, fmt.Errorf(`%s: "http.address" is empty, which turns off the API that this command needs`, file)
	}
	u := &url.URL{Scheme: "http"}
	if cfg.HTTP.CertFile != "" {
		u.Scheme = "https"
	}
	u.Host, err = dialable(file, cfg.HTTP.Address)
	return u, err
}

// An api is a client of the gateway's HTTP API.
type api struct {
	ctx      context.Context
	base     *url.URL
	client   *http.Client
	user     string
	password []byte
}

func (f apiFlags) api(ctx context.Context, con console) (*api, error) {
	base, err := f.base()
	if err != nil {
		return nil, err
	}
	if f.wantsTLS() && base.Scheme != "https" {
		return nil, errors.New("--ca-file and --cert-file need an https:// URL")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = answerTimeout
	transport.TLSClientConfig, err = f.tlsConfig()
	if err != nil {
		return nil, err
	}
	a := &api{ctx: ctx, base: base, user: f.User, client: &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	a.password, err = f.password(ctx, con)
	return a, err
}

func devicePath(id string) string { return "devices/" + escapeID(id) }

// escapeID escapes dots too, since "." and ".." are ids like any other.
func escapeID(id string) string { return strings.ReplaceAll(url.PathEscape(id), ".", "%2E") }

// query makes a URL query from pairs of names and values, leaving out the empty values.
func query(pairs ...string) url.Values {
	q := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			q.Set(pairs[i], pairs[i+1])
		}
	}
	return q
}

var errHungUp = errors.New("hung up without an answer")

// An apiError is an answer whose status is not one of success.
type apiError struct {
	status int
	text   string
}

// Error keeps the line breaks between several mistakes.
func (e *apiError) Error() string {
	lines := strings.Split(e.text, "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}

// open returns the body of a successful answer.
func (a *api) open(method, path string, q url.Values) (io.ReadCloser, error) {
	return a.upload(method, path, q, "", nil)
}

// upload is open for a request that has a body.
func (a *api) upload(method, path string, q url.Values, contentType string, body []byte) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(a.ctx, method, a.base.String()+"/api/v1/"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = q.Encode()
	if contentType != "" {
		req.Header.Set("Content-Type", contentType)
	}
	if a.user != "" {
		req.SetBasicAuth(a.user, string(a.password))
	}
	resp, err := a.client.Do(req)
	if errors.Is(err, io.EOF) && a.base.Scheme == "http" {
		return nil, fmt.Errorf("%s %w; if it uses TLS, pass an https:// URL", a.base, errHungUp)
	} else if err != nil {
		return nil, unreachable(a.base.String(), errors.Unwrap(err))
	}
	if resp.StatusCode/100 == 2 {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusUnauthorized && a.user == "" {
		return nil, fmt.Errorf("the gateway needs a login; pass --user, and set %s or type the password", passwordVariable)
	}
	var failure report.Failure
	_ = json.NewDecoder(io.LimitReader(resp.Body, 64<<10)).Decode(&failure) // it may be a proxy's page
	return nil, &apiError{resp.StatusCode, cmp.Or(failure.Error, fmt.Sprintf("%s answered %s", a.base, resp.Status))}
}

// call returns a decoded answer.
func call[T any](a *api, method, path string, q url.Values) (T, error) {
	return send[T](a, method, path, q, "", nil)
}

// sendJSON is call for a request whose body is JSON.
func sendJSON[T, Request any](a *api, method, path string, request Request) (answer T, err error) {
	content, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	return send[T](a, method, path, nil, "application/json", content)
}

// send is call for a request that has a body.
func send[T any](a *api, method, path string, q url.Values, contentType string, content []byte) (answer T, err error) {
	body, err := a.upload(method, path, q, contentType, content)
	if err != nil {
		return answer, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&answer); err != nil {
		return answer, fmt.Errorf("read the answer of %s: %w", a.base, err)
	}
	return answer, nil
}
