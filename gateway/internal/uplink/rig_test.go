package uplink_test

import (
	"log/slog"
	"net/url"
	"testing"
	"testing/synctest"

	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/gateway/internal/uplink"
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
			URLs: []*url.URL{{Scheme: "mqtt", Host: "centre"}}, Protocol: uplink.MQTT5, ClientID: "plant", Site: "plant",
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
