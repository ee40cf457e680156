package uplink_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/mqttclient"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/gateway/internal/uplink"
	"example.com/rollcall/internal/mqtttest"
)

const atCentre = "sites/plant/"

// A rig is a site with an uplink to a centre, all inside one bubble.
type rig struct {
	*sitetest.Site
	centre *centre
	cfg    uplink.Config
	link   *uplink.Uplink // is nil while it is closed
}

func withRig(t *testing.T, q quirks, test func(*testing.T, *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Site: sitetest.Start(t), centre: newCentre(t, q)}
		r.Live.Close()
		r.cfg = uplink.Config{
			URLs: []*url.URL{{Scheme: "mqtt", Host: "centre"}}, Protocol: mqttclient.MQTT5, ClientID: "plant", Site: "plant",
			Forward: []string{"data/#"}, Receive: []string{"command"}, MaxPacketSize: 1 << 20, SpoolDir: t.TempDir(), MaxSpoolBytes: 1 << 20,
			StoreID: "store", Records: r.Records.Table, Log: slog.New(slog.NewTextHandler(r.Log, nil)),
		}
		r.cfg.DialWith(r.centre.Dial)
		t.Cleanup(r.close)
		test(t, r)
	})
}

func (r *rig) must(err error) {
	r.T.Helper()
	if err != nil {
		r.T.Fatal(err)
	}
}

// open makes an uplink that does not connect yet.
func (r *rig) open() {
	link, err := uplink.Open(r.cfg)
	r.must(err)
	r.link = link
}

func (r *rig) connect() {
	if r.link == nil {
		r.open()
	}
	r.link.Start(r.Server.Deliver)
}

func (r *rig) close() {
	if r.link != nil {
		r.link.Close()
		r.link = nil
	}
}

// change binds or changes the devices <prefix>0 and so on.
func (r *rig) change(hub *mqtttest.Client, prefix string, n, version int) {
	r.T.Helper()
	r.must(hub.Pipeline(n, func(i int) mqtttest.Message {
		return mqtttest.BindMessage(fmt.Sprint(prefix, i), mqtttest.Carrying(mqtttest.Numbered(version)))
	}))
	synctest.Wait()
}

func (r *rig) forget(hub *mqtttest.Client, prefix string, n int) {
	r.T.Helper()
	r.must(hub.Pipeline(n, func(i int) mqtttest.Message { return mqtttest.UnbindMessage(fmt.Sprint(prefix, i)) }))
	synctest.Wait()
	for i := range n {
		r.must(r.Engine.Forget(fmt.Sprint(prefix, i)))
	}
	synctest.Wait()
}

// differences counts the records that the centre lacks, has wrong or should not have.
func (r *rig) differences() (n int) {
	held := r.centre.holds(atCentre + "presence/")
	for record := range r.Records.Table.After("") {
		if held[record.Device] != string(record.AppendJSON(nil)) {
			n++
		}
		delete(held, record.Device)
	}
	return n + len(held)
}

type siteStatus struct {
	Online, CaughtUp bool
	Reason           string
}

// status returns what the centre's subscribers are told of the site.
func (r *rig) status() (s siteStatus) {
	if payload := r.centre.holds(atCentre + "status")[""]; payload != "" {
		r.must(json.Unmarshal([]byte(payload), &s))
	}
	return s
}

func (r *rig) claims() bool { return r.status().CaughtUp || r.link.Status().CaughtUp }

// expectConvergence waits until both ends say that the centre has caught up. It fails if either
// says so wrongly once grace, which is for the changes of the last few seconds, is over.
func (r *rig) expectConvergence(grace, limit time.Duration) {
	r.T.Helper()
	for began := time.Now(); time.Since(began) < limit; time.Sleep(500 * time.Millisecond) {
		synctest.Wait()
		if time.Since(began) < grace || !r.claims() {
			continue
		}
		if n := r.differences(); n > 0 {
			r.T.Fatalf("after %v the site claims to have caught up, but %d records differ", time.Since(began), n)
		}
		if s := r.link.Status(); s.CaughtUp && s.Lag == 0 && r.status().CaughtUp {
			return
		}
	}
	r.T.Fatalf("after %v, %d records differ, the status is %+v and the uplink %+v\n%s", limit, r.differences(), r.status(), r.link.Status(), r.Log)
}

// expectNoClaim fails if either end says within a time that the centre has caught up.
func (r *rig) expectNoClaim(d time.Duration) {
	r.T.Helper()
	for began := time.Now(); time.Since(began) < d; time.Sleep(time.Second) {
		if r.claims() {
			r.T.Fatalf("after %v the site claims to have caught up; %d records differ", time.Since(began), r.differences())
		}
	}
}

// replaceStore fills the centre with records, and leaves a stray there that comes last in a
// replay. It then connects as a new database.
func (r *rig) replaceStore(records int) {
	r.T.Helper()
	r.change(r.Connect("hub"), "d", records, 0)
	r.connect()
	r.expectConvergence(0, 10*time.Second)
	r.close()
	r.centre.whenIdle(func() { r.centre.held[atCentre+"presence/~stray"] = "{}" })
	r.cfg.StoreID = "new"
	r.connect()
	time.Sleep(time.Second)
}

func (r *rig) expectLog(text string) {
	r.T.Helper()
	synctest.Wait()
	if !strings.Contains(r.Log.String(), text) {
		r.T.Errorf("the log does not say %q:\n%s", text, r.Log)
	}
}
