package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/rollcall/gateway"
	"example.com/rollcall/internal/backoff"
)

const (
	// attachPoll is how often attach looks whether the broker has sent its retained messages.
	attachPoll = 50 * time.Millisecond

	// maxIdleWait is how long after connecting attach waits for a moment in which every change is counted.
	maxIdleWait = 10 * time.Second

	// maxSuggestions caps the sources that attach suggests.
	maxSuggestions = 5
)

type attachCmd struct {
	URL string `arg:"" help:"The broker, such as mqtt://192.168.1.10. It may also start with mqtts://, ws:// or wss://."`
	loginFlags
	PasswordFile string   `placeholder:"FILE" help:"Read the password of --user from this file."`
	Protocol     string   `enum:"5,3.1.1" default:"5" help:"The version of MQTT: 5 or 3.1.1."`
	ClientID     string   `name:"client-id" placeholder:"ID" help:"Default: one that no other gateway has."`
	Name         string   `placeholder:"NAME" help:"What records and incidents call the broker. Default: its host."`
	Source       []string `placeholder:"NAME" help:"Read only this preset, or sites. Repeatable. Default: every firmware preset."`
	Publish      bool     `help:"Keep each device's record on the broker, as presence/<id>. Without this, nothing is written there."`
	HTTP         string   `name:"http" placeholder:"HOST:PORT" help:"Serve the dashboard here. Default: 127.0.0.1:8383, or a free port if that is taken."`
	Data         string   `placeholder:"DIR" help:"Keep the records in this folder. Default: ./data."`
	Config       string   `short:"c" placeholder:"FILE" help:"Take [[sources]], rules, alerts and the rest from this file, but not its listeners, remotes or uplink."`
}

func (c *attachCmd) Run(ctx context.Context, con console) error {
	cfg, err := c.config(ctx, con)
	if err != nil {
		return err
	}
	g, err := gateway.Start(cfg, slog.New(slog.NewTextHandler(con.err, nil)))
	if err != nil {
		return err
	}
	if address := g.HTTPAddr(); address != nil {
		scheme := "http"
		if cfg.HTTP.CertFile != "" {
			scheme = "https"
		}
		fmt.Fprintf(con.out, "Dashboard: %s://%s\n", scheme, address)
	}
	if status, ok := awaitRemote(ctx, g, con.out); ok {
		printFindings(ctx, g, status, con.out)
	}
	<-ctx.Done()
	return g.Close()
}

func (c *attachCmd) config(ctx context.Context, con console) (cfg gateway.Config, err error) {
	if !strings.Contains(c.URL, "://") {
		c.URL = "mqtt://" + c.URL
	}
	address, err := url.Parse(c.URL)
	switch {
	case err != nil || address.Hostname() == "":
		return cfg, errors.New("the broker's address must have the form mqtt://HOST or mqtt://HOST:PORT")
	case address.User != nil:
		return cfg, errLoginInURL
	}
	r := gateway.Remote{
		Name: cmp.Or(c.Name, plainName(address.Hostname())), URL: gateway.URLs{c.URL}, Protocol: c.Protocol, ClientID: c.ClientID,
		Username: c.User, PasswordFile: c.PasswordFile, CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile,
		Sources: c.Source, Publish: c.Publish,
	}
	if len(r.Sources) == 0 {
		r.Sources = gateway.Presets()
	}
	if c.PasswordFile == "" {
		password, err := c.password(ctx, con)
		if err != nil {
			return cfg, err
		}
		r.Password = string(password)
	}

	cfg = gateway.DefaultConfig()
	cfg.Log.Level = "warn"
	if c.Config != "" {
		cfg, err = gateway.LoadConfig(c.Config)
		if err != nil {
			return cfg, err
		}
	}
	cfg.Listeners, cfg.Uplink.URL, cfg.Remotes = nil, nil, []gateway.Remote{r}
	// Each broker has a database of its own, and none is that of serve.
	folder := cmp.Or(c.Data, filepath.Dir(cfg.Storage.Path))
	cfg.Storage.Path = filepath.Join(folder, "attach-"+plainName(address.Host)+".db")
	if c.HTTP == "" && c.Config == "" && isTaken(cfg.HTTP.Address) {
		cfg.HTTP.Address = "127.0.0.1:0"
	}
	cfg.HTTP.Address = cmp.Or(c.HTTP, cfg.HTTP.Address)
	return cfg, nil
}

// plainName turns a host into a name that a remote or a file may have.
func plainName(host string) string {
	name := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(host))
	return name[max(len(name)-64, 0):]
}

func isTaken(address string) bool {
	l, err := net.Listen("tcp", address)
	if err == nil {
		_ = l.Close()
	}
	return err != nil
}

// awaitRemote waits until the broker has sent its retained messages, and their records are counted. It returns false if ctx ends first.
func awaitRemote(ctx context.Context, g *gateway.Gateway, out io.Writer) (gateway.RemoteStatus, bool) {
	for told := false; backoff.Sleep(ctx, attachPoll); {
		s := g.Remotes()[0]
		if s.Error != "" && !told {
			fmt.Fprintf(out, "Cannot read %s, and will keep trying: %s\n", s.URL, printable(s.Error))
			told = true
		}
		stats := g.Stats()
		isIdle := stats.Pool.Ready+stats.Pool.Running+stats.Storage.Backlog == 0
		if s.CaughtUp && (isIdle || time.Since(s.Since) > maxIdleWait) {
			return g.Remotes()[0], true
		}
	}
	return gateway.RemoteStatus{}, false
}

func printFindings(ctx context.Context, g *gateway.Gateway, s gateway.RemoteStatus, out io.Writer) {
	for _, problem := range remoteProblems(s) {
		fmt.Fprintln(out, printable(problem)+".")
	}
	if len(s.Sources) > 0 {
		fmt.Fprintf(out, "Found %d devices on %s, of which %d are reporting:\n", s.Devices, s.URL, s.Reporting)
		for _, source := range s.Sources {
			fmt.Fprintf(out, "%8d  %s\n", source.Devices, printable(source.Source))
		}
	} else {
		fmt.Fprintf(out, "Found no devices on %s.\n", s.URL)
		found, err := g.Survey(ctx, s.Name)
		printSuggestions(found, err, out)
	}
	fmt.Fprintln(out, "Watching. Press Ctrl-C to stop.")
}

func printSuggestions(found gateway.Findings, err error, out io.Writer) {
	if found.Sites > 0 {
		fmt.Fprintf(out, "It has the uplinks of %d sites, which --source sites reads.\n", found.Sites)
	}
	switch {
	case err != nil:
		fmt.Fprintf(out, "Cannot look for other status topics: %s\n", printable(err.Error()))
	case found.Retained == 0:
		fmt.Fprintln(out, "It shows no retained message at all. If it has some, its ACL may hide them from this login.")
	case len(found.Suggestions) == 0 && found.Sites == 0:
		fmt.Fprintf(out, "None of its %d retained topics looks like a status topic. A device shows up once it says online, or binds.\n", found.Retained)
	case len(found.Suggestions) > 0:
		fmt.Fprintln(out, "These retained topics look like status topics. To read them, put the lines below into a file, and add --config FILE.")
	}
	for _, s := range found.Suggestions[:min(len(found.Suggestions), maxSuggestions)] {
		fmt.Fprintf(out, "\n# %d like %s: %s\n[[sources]]\ntopic = %s\n", s.Topics, printable(s.Example), printable(s.Word), tomlText(s.Source.Topic))
		if s.Source.ID != "" {
			fmt.Fprintf(out, "id = %s\n", tomlText(s.Source.ID))
		}
		if s.Source.Field != "" {
			fmt.Fprintf(out, "field = %s\n", tomlText(s.Source.Field))
		}
		fmt.Fprintf(out, "online = %s\noffline = %s\n", tomlList(s.Source.Online), tomlList(s.Source.Offline))
	}
	if len(found.Suggestions) > 0 {
		fmt.Fprintln(out)
	}
}

// tomlText quotes text for a config file. What a terminal would not show as it is becomes an escape.
func tomlText(text string) string {
	var b strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			b.WriteString(`\` + string(r))
		case strconv.IsGraphic(r):
			b.WriteRune(r)
		default:
			fmt.Fprintf(&b, `\U%08X`, r)
		}
	}
	return `"` + b.String() + `"`
}

func tomlList(texts []string) string {
	quoted := slices.Clone(texts)
	for i, text := range quoted {
		quoted[i] = tomlText(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
