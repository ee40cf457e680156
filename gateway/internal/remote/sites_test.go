package remote_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

var siteLost = mqtttest.Offline(wire.SiteLost, "pi")

// isUp has a site say that it is online and has caught up.
func (f *far) isUp(site, store string, seq, devices int) {
	f.device.Retain("sites/"+site+"/status", fmt.Sprintf(`{"storeId":%q,"online":true,"caughtUp":true,"seq":%d,"devices":%d}`, store, seq, devices))
	time.Sleep(3 * time.Second)
}

func (f *far) dies(site string) {
	f.device.Retain("sites/"+site+"/status", `{"storeId":"A","online":false,"reason":"connection_lost","caughtUp":false}`)
}

// has publishes a record of the site plant. More holds further fields, each after a comma.
func (f *far) has(id string, seq int, reason wire.Reason, more string) {
	up := reason == wire.Bound
	f.device.Retain("sites/plant/presence/"+id, fmt.Sprintf(`{"isReporting":%t,"isBound":%t,"reason":"%v","seq":%d%s}`, up, up, reason, seq, more))
}

func (r *rig) sites() string {
	synctest.Wait()
	var all []string
	for _, s := range r.remote.Sites().List() {
		all = append(all, s.Name+" "+s.State)
	}
	slices.Sort(all)
	return strings.Join(all, ", ")
}

func (r *rig) listing(id string) string {
	synctest.Wait()
	record, _ := r.Records.Table.Get(id)
	return record.Name + ": " + record.Labels.String()
}

func TestASitesDevicesFollowItsRecordsWhateverTheRulesSay(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.isUp("plant", "A", 4, 4)
		r.has("pump", 1, wire.Bound, `,"via":"hub","attributes":{"fw": 1}`)
		r.has("hall%2Flamp%201", 2, wire.KeepaliveTimeout, "")
		r.has("spare", 3, wire.NeverSeen, "")
		r.has("busy", 4, wire.Overloaded, "")
		r.attach()
		time.Sleep(time.Hour)
		r.Expect("plant/pump", mqtttest.Online("plant/hub").With(`{"fw":1}`))
		r.Expect("plant/hall/lamp 1", mqtttest.Offline(wire.KeepaliveTimeout, "pi"))
		r.Expect("plant/spare", mqtttest.Offline(wire.NeverSeen, "pi"))
		r.Expect("plant/busy", mqtttest.Offline(wire.Overloaded, "pi"))
		r.ExpectNothing("plant/pump", "plant/busy")
		if err := r.Engine.Forget("plant/pump"); !errors.Is(err, presence.ErrBound) {
			t.Errorf("got %v, want %v", err, presence.ErrBound)
		}

		r.dies("plant")
		r.Expect("plant/spare", siteLost)
		mqtttest.Equal(t, "the sites", r.sites(), "plant offline")
		r.cut()
		r.Expect("plant/spare", unseen)
		mqtttest.Equal(t, "the sites", r.sites(), "plant unknown")
		r.mend()
		r.Expect("plant/spare", siteLost)
		r.restart()
		r.reads("plant/pump", mqtttest.Offline(wire.SiteLost, "plant/hub").With(`{"fw":1}`))
		r.isUp("plant", "A", 4, 4)
		r.reads("plant/pump", mqtttest.Online("plant/hub").With(`{"fw":1}`))
		r.reads("plant/spare", mqtttest.Offline(wire.NeverSeen, "pi"))
	}, beating)
}

func TestASitesOlderRecordNeverReplacesANewerOneUnderTheSameStoreID(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.attach()
		r.isUp("plant", "A", 0, 0)
		r.has("pump", 9, wire.Bound, "")
		r.has("pump", 8, wire.Unbound, "")
		r.reads("plant/pump", online)
		r.cut()
		r.mend()
		r.reads("plant/pump", online)
		r.isUp("plant", "B", 0, 1)
		r.has("pump", 1, wire.Kicked, "")
		r.reads("plant/pump", mqtttest.Offline(wire.Kicked, "pi"))
	})
}

func TestARecordOfASitesEarlierDatabaseGivesWay(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.has("pump", 5000, wire.Bound, "")
		r.device.Retain("sites/plant/status", `{"storeId":"B","online":true,"caughtUp":false,"seq":0,"devices":1}`)
		r.attach()
		mqtttest.Equal(t, "the sites", r.sites(), "plant catching_up")
		r.has("pump", 1, wire.Unbound, "")
		r.reads("plant/pump", gone)
	})
}

func TestADeviceThatIsForgottenAtItsSiteGoes(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.isUp("plant", "A", 4, 4)
		for i, id := range []string{"live", "missed", "listed", "stays"} {
			r.has(id, i+1, wire.Bound, "")
		}
		r.attach()
		if _, err := r.Roster.Set(report.RosterEntry{ID: "plant/listed"}); err != nil {
			t.Fatal(err)
		}
		r.device.Retain("sites/plant/presence/live", "")
		r.lacks("plant/live")

		r.cut()
		r.device.Retain("sites/plant/presence/missed", "")
		r.device.Retain("sites/plant/presence/listed", "")
		r.mend()
		r.reads("plant/missed", unseen) // By the site's count, the replay is not whole.
		r.isUp("plant", "A", 7, 1)
		r.lacks("plant/missed")
		r.reads("plant/listed", gone)
		r.reads("plant/stays", online)
	})
}

func TestASitesMessageChangesOnlyItsOwnDevicesAndNeverTheirLabelSite(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.isUp("plant", "A", 1, 1)
		r.has("pump", 1, wire.Bound, `,"device":"other/pump","name":"Feed","labels":{"SITE":"other","line":"north","customer":"acme"}`)
		r.attach()
		r.lacks("other/pump")
		mqtttest.Equal(t, "the listing", r.listing("plant/pump"), "Feed: customer=acme, line=north, site=plant")

		own, _ := wire.LabelsOf(map[string]string{"customer": "zenith", "site": "other"})
		if _, err := r.Roster.Set(report.RosterEntry{ID: "plant/pump", Labels: own}); err != nil {
			t.Fatal(err)
		}
		r.has("pump", 2, wire.Bound, `,"name":"Feed 1","labels":{"line":"south","customer":"acme"}`)
		mqtttest.Equal(t, "the listing", r.listing("plant/pump"), "Feed 1: customer=zenith, line=south, site=plant")
		if err := r.Engine.Block("plant/pump", true); err != nil {
			t.Fatal(err)
		}
		r.restart()
		r.reads("plant/pump", mqtttest.Offline(wire.Blocked, "pi"))
		if err := errors.Join(r.Engine.Block("plant/pump", false), r.Roster.Remove("plant/pump")); err != nil {
			t.Fatal(err)
		}
		r.reads("plant/pump", online)
		mqtttest.Equal(t, "the listing", r.listing("plant/pump"), "Feed 1: customer=acme, line=south, site=plant")
	})
}

func TestAMalformedRecordIsCountedAndChangesNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.isUp("plant", "A", 1, 1)
		r.has("pump", 1, wire.Bound, "")
		r.attach()
		r.Expect("plant/pump", online)
		r.has("pump", 2, wire.Unbound, `,"attributes":[1]`)
		r.has("pump", 3, wire.Unbound, `,"name":"`+strings.Repeat("n", 257)+`"`)
		r.has(strings.Repeat("p", wire.MaxID), 4, wire.Unbound, "")
		r.device.Retain("sites/plant/presence/pump", "{}")
		r.device.Retain("sites/plant/status", "offline")
		r.ExpectNothing("plant/pump")
		mqtttest.Equal(t, "the rejected messages", r.remote.Status().Rejected, 5)
	})
}

func TestMatchSplitsTheSitesAndAGraceHidesABreak(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.isUp("plant", "A", 1, 1)
		r.isUp("mine", "M", 1, 1)
		r.has("pump", 1, wire.Bound, "")
		r.attach(func(c *config.Remote) { c.Match, c.IDPrefix = config.Globs{"pl*"}, "eu-" })
		mqtttest.Equal(t, "the sites", r.sites(), "eu-plant online")
		r.Expect("eu-plant/pump", online)
		r.dies("plant")
		r.isUp("plant", "A", 1, 1)
		r.cut()
		r.mend()
		time.Sleep(time.Hour)
		r.ExpectNothing("eu-plant/pump")
		r.dies("plant")
		time.Sleep(3 * time.Minute)
		r.Expect("eu-plant/pump", siteLost)
	}, sitetest.WithRule(config.Rule{Match: "*", OfflineGrace: 2 * time.Minute}))
}

func TestNoBindTakesADeviceFromItsSite(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.isUp("plant", "A", 1, 1)
		r.has("pump", 1, wire.KeepaliveTimeout, "")
		r.attach()
		r.Expect("plant/pump", mqtttest.Offline(wire.KeepaliveTimeout, "pi"))

		r.device.Tell("devices/plant%2Fpump/bind", "")
		r.ExpectNothing("plant/pump")
		r.Connect("hub").ExpectMayNotPublish("devices/plant%2Fpump/bind")
		r.ExpectNothing("plant/pump")
		r.has("pump", 2, wire.Bound, "")
		r.Expect("plant/pump", online)
	})
}
