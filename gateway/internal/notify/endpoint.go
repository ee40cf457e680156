package notify

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/rollcall/internal/version"
)

const (
	// maxAnswerBytes is how much of an answer is read, and maxShownBytes how much of it is kept.
	maxAnswerBytes = 16 << 10
	maxShownBytes  = 300

	// minTokenLength is the length from which one part of a URL is taken for a token.
	minTokenLength = 8
)

// An endpoint is an address, with what it takes to be let in there.
type endpoint struct {
	url                        *url.URL
	secret, username, password string
	tls                        *tls.Config
	client                     *http.Client
}

func newClient(config *tls.Config) *http.Client {
	return &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, IdleConnTimeout: 30 * time.Second},
		// A redirect would take the secrets to an address that nobody configured.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// A reply is an answer with a status of 2xx.
type reply struct {
	text string    // the status and the body
	date time.Time // the receiver's clock, or zero
}

// bearer returns the header that presents the secret as a token, if there is one.
func (e *endpoint) bearer() http.Header {
	if e.secret == "" {
		return nil
	}
	return http.Header{"Authorization": {"Bearer " + e.secret}}
}

// post sends the JSON of payload.
func (e *endpoint) post(ctx context.Context, u *url.URL, header http.Header, payload any) (reply, error) {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false) // Six bytes for each < would break a limit on the body's size.
	if err := encoder.Encode(payload); err != nil {
		return reply{}, &failure{text: err.Error(), refused: true}
	}
	return e.do(ctx, http.MethodPost, u, header, body.Bytes())
}

func (e *endpoint) do(ctx context.Context, method string, u *url.URL, header http.Header, body []byte) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
	if err != nil {
		return reply{}, withoutURL(err)
	}
	maps.Copy(request.Header, header)
	request.Header.Set("User-Agent", "rollcall/"+version.String())
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if e.username != "" {
		request.SetBasicAuth(e.username, e.password)
	}
	response, err := e.client.Do(request)
	if err != nil {
		return reply{}, withoutURL(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes)) // The status alone decides.

	status := response.StatusCode
	r := reply{text: strings.TrimSpace(fmt.Sprint(status, " ", http.StatusText(status)))}
	r.date, _ = http.ParseTime(response.Header.Get("Date"))
	if status/100 == 3 {
		r.text += ": redirects are not followed"
	} else if text := bytes.TrimSpace(answer); len(text) > 0 {
		r.text += ": " + string(text)
	}
	if status/100 == 2 {
		return r, nil
	}
	return reply{}, &failure{text: r.text, refused: refusesMessage(status), retryAfter: retryAfter(response.Header, r.date)}
}

// refusesMessage reports whether a status finds fault with the message itself. A wrong
// address or login does not: once that is mended, the same message goes through.
func refusesMessage(status int) bool {
	return slices.Contains([]int{
		http.StatusBadRequest, http.StatusConflict, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity,
	}, status)
}

// retryAfter reads that header. A date in it is compared with the receiver's own clock, if that is known.
func retryAfter(header http.Header, date time.Time) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return at.Sub(cmp.Or(date, time.Now()))
	}
	return 0
}

func withoutURL(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("no answer in time")
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

// redact makes an answer or an error fit to show: one short line without the secrets,
// which a receiver may well repeat.
func (e *endpoint) redact(text string) string {
	inURL, hasPassword := e.url.User.Password()
	if !hasPassword {
		inURL = e.url.User.Username() // A name without a password is a token.
	}
	secrets := []string{e.secret, e.password, inURL}
	if e.username != "" {
		secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(e.username+":"+e.password)))
	}
	for _, part := range []string{e.url.Path, e.url.EscapedPath(), e.url.RawQuery} {
		if len(part) > 1 {
			secrets = append(secrets, part)
		}
		for token := range strings.FieldsFuncSeq(part, func(r rune) bool { return strings.ContainsRune("/&=", r) }) {
			if len(token) >= minTokenLength {
				secrets = append(secrets, token)
			}
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[hidden]")
		}
	}
	return clip(oneLine(text), maxShownBytes)
}
