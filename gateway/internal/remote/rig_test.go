package remote_test

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/remote"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/gateway/internal/sources"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

var (
	online  = mqtttest.Online("pi")
	gone    = mqtttest.Offline(wire.Unbound, "pi")
	unseen  = mqtttest.Offline(wire.RemoteLost, "pi")
	silent  = mqtttest.State{Bound: true, Reason: wire.Silent, Via: "pi"}
	beating = sitetest.WithRule(config.Rule{Match: "*", Strategy: config.Heartbeat, Timeout: 10 * time.Minute})
)

// A rig is a gateway whose remote "pi" is another broker in the same bubble.
type rig struct {
	*sitetest.Site
	*far
	remote *remote.Remote
}

// A far is a broker, and the way to it.
type far struct {
	broker *sitetest.Site
	// device publishes there.
	device *mqtttest.Client

	mu    sync.Mutex
	isCut bool
	conns []net.Conn
	// isDeaf makes the way lose all that the gateway sends, and close nothing.
	isDeaf atomic.Bool
}

func newFar(t *testing.T, options ...sitetest.Option) *far {
	f := &far{broker: sitetest.Start(t, options...)}
	f.device = f.broker.Tool()
	return f
}

func (f *far) dial(context.Context, *url.URL, *tls.Config) (net.Conn, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.isCut {
		return nil, errors.New("no route to host")
	}
	conn, err := f.broker.Dial("")
	if err != nil {
		return nil, err
	}
	f.conns = append(f.conns, conn)
	return lossyConn{conn, &f.isDeaf}, nil
}

type lossyConn struct {
	net.Conn
	loses *atomic.Bool
}

func (c lossyConn) Write(p []byte) (int, error) {
	if c.loses.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (f *far) cut() {
	f.mu.Lock()
	f.isCut = true
	for _, conn := range f.conns {
		_ = conn.Close()
	}
	f.mu.Unlock()
	synctest.Wait()
}

// mend returns once the gateway has connected and read the broker.
func (f *far) mend() {
	f.mu.Lock()
	f.isCut = false
	f.mu.Unlock()
	time.Sleep(time.Minute)
}

// wipe puts an empty broker in place of the one that is cut off.
func (f *far) wipe() {
	fresh := newFar(f.broker.T)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.broker, f.device = fresh.broker, fresh.device
}

func (f *far) says(id, word string) { f.device.Retain("tele/"+id+"/LWT", word) }
func (f *far) hears(id string)      { f.device.Tell("tele/"+id+"/STATE", "{}") }

// withRig runs a test whose gateway has yet to connect.
func withRig(t *testing.T, test func(*testing.T, *rig), options ...sitetest.Option) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		test(t, &rig{Site: sitetest.Start(t, options...), far: newFar(t)})
	})
}

// attach returns once the gateway has read the broker.
func (r *rig) attach(edits ...func(*config.Remote)) { r.remote = r.attachTo(r.far, edits...) }

func (r *rig) attachTo(f *far, edits ...func(*config.Remote)) *remote.Remote {
	r.T.Helper()
	entry := config.Remote{Name: "pi", URL: config.URLs{"mqtt://broker"}, Sources: append(sources.Presets(), sources.Sites)}
	for _, edit := range edits {
		edit(&entry)
	}
	cfg := r.Config
	cfg.Remotes = []config.Remote{entry}
	all, err := config.ForRemotes(cfg, "store")
	if err := errors.Join(err, cfg.Validate()); err != nil {
		r.T.Fatal(err)
	}
	c := all[0]
	c.Ingest, c.Records, c.Log, c.Client.Dial = r.Ingest, r.Records.Table, slog.New(slog.NewTextHandler(r.Log, nil)), f.dial
	attached := remote.New(c)
	attached.Start()
	r.T.Cleanup(attached.Close)
	time.Sleep(5 * time.Second)
	return attached
}

// restart stops the gateway in order, and attaches it again.
func (r *rig) restart() {
	r.Stop()
	r.remote.Close()
	r.Start()
	r.attach()
}

// reads checks a device's current record.
func (r *rig) reads(id string, want mqtttest.State) {
	r.T.Helper()
	mqtttest.Equal(r.T, "the state of "+id, r.Record(id).State(), want)
}

func (r *rig) lacks(id string) {
	r.T.Helper()
	synctest.Wait()
	if record, exists := r.Records.Table.Get(id); exists {
		r.T.Fatalf("got %+v, want no record", record)
	}
}
