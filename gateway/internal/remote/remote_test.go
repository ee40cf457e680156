package remote_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/wire"
)

func TestRetainedAndLiveStatusesMakeRecords(t *testing.T) {
	for _, protocol := range []string{"5", "3.1.1"} {
		t.Run(protocol, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.says("plug", "Online")
				r.says("dead", "Offline")
				r.says("pi", "Online")
				r.device.Retain("tele/ghost/STATE", "{}")
				r.attach(func(c *config.Remote) { c.Protocol = protocol })
				r.Expect("plug", online)
				r.Expect("pi", online)
				r.Expect("dead", gone)
				r.lacks("ghost")

				r.says("plug", "Offline")
				r.Expect("plug", gone)
				r.device.Bind("pump", `{"attributes":{"fw":1}}`)
				r.Expect("pump", online.With(`{"fw":1}`))
				r.device.Unbind("pump")
				r.Expect("pump", gone.With(`{"fw":1}`))
				r.says("pi", "") // Someone is only tidying up.
				r.ExpectNothing("plug", "pump", "pi")

				s := r.remote.Status()
				mqtttest.Equal(t, "the status", fmt.Sprint(s.CaughtUp, s.Devices, s.Reporting, s.Sources), "true 4 1 [{tasmota 3} {bind 1}]")
			})
		})
	}
}

func TestNothingIsWrittenThere(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.says("plug", "Online")
		r.attach()
		r.cut()
		r.mend()
		r.remote.Close()
		mqtttest.Equal(t, "the messages that the broker has received", r.broker.Server.Broker().Stats().Received, 1)
	})
}

func TestARetainedMessageIsNoSignOfLife(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.says("plug", "Online")
		r.device.Retain("tele/plug/STATE", "{}")
		r.attach(func(c *config.Remote) { c.Protocol = "3.1.1" })
		for range 11 {
			r.cut()
			r.mend()
		}
		r.reads("plug", silent)
		r.cut()
		r.mend()
		r.reads("plug", silent)
		r.hears("plug")
		r.reads("plug", online)
	}, beating)
}

func TestADeviceThatIsHeardAfterItsOfflineIsReportingAgain(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.says("plug", "Offline")
		r.device.Retain("zigbee2mqtt/bridge/state", "online")
		r.device.Retain("zigbee2mqtt/lamp/availability", "online")
		r.device.Retain("zigbee2mqtt/dead/availability", "offline")
		r.attach()
		r.hears("plug")
		r.reads("plug", online)

		behindHub := mqtttest.Online("zigbee2mqtt")
		r.device.Retain("zigbee2mqtt/bridge/state", "offline")
		r.reads("lamp", mqtttest.Offline(wire.HubLost, "zigbee2mqtt"))
		r.device.Tell("zigbee2mqtt/dead", "{}") // The hub lives, and repeats a cached state.
		r.reads("zigbee2mqtt", online)
		r.reads("lamp", behindHub)
		r.reads("dead", mqtttest.Offline(wire.Unbound, "zigbee2mqtt"))

		r.device.Bind("pump", "")
		r.device.Unbind("pump")
		r.device.Tell("devices/pump/command", "open")
		r.reads("pump", gone)
		r.device.Tell("devices/pump/telemetry", "1")
		r.reads("pump", online)
	})
}

func TestADeadHubsDevicesNeverReadAsReporting(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.device.Retain("zigbee2mqtt/a-lamp/availability", "online")
		r.device.Retain("zigbee2mqtt/bridge/state", "offline")
		r.attach()
		r.Expect("a-lamp", mqtttest.Offline(wire.HubLost, "zigbee2mqtt"))
		r.device.Retain("zigbee2mqtt/bridge/state", "online")
		r.Expect("a-lamp", mqtttest.Online("zigbee2mqtt"))
	})
}

func TestAGraceHidesAWillAndABreak(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.says("plug", "Online")
		r.attach()
		r.Expect("plug", online)
		r.says("plug", "Offline")
		time.Sleep(time.Minute)
		r.says("plug", "Online")
		r.cut()
		r.mend()
		time.Sleep(time.Hour)
		r.ExpectNothing("plug")

		r.cut()
		time.Sleep(2*time.Minute + time.Second)
		r.Expect("plug", unseen)
		r.mend()
		r.Expect("plug", online)
		r.says("plug", "Offline")
		time.Sleep(2*time.Minute + time.Second)
		r.Expect("plug", gone)
	}, sitetest.WithRule(config.Rule{Match: "*", OfflineGrace: 2 * time.Minute}))
}

func TestWhileTheBrokerCannotBeReachedTimeStandsStill(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.says("dead", "Offline")
		r.says("dying", "Online")
		r.attach()
		r.says("plug", "Online")
		r.device.Bind("sleeper", `{"ttl":300}`)
		synctest.Wait()
		r.cut()
		r.says("dying", "Offline")
		time.Sleep(time.Hour)
		for _, id := range []string{"plug", "dying", "sleeper"} {
			r.Live.Expect(id, online)
			r.Expect(id, unseen)
		}
		r.reads("dead", unseen)
		if s := r.remote.Status(); s.Connected || s.Unseen != 4 || s.Error != "no route to host" {
			t.Errorf("the status is %+v", s)
		}
		r.mend()
		r.Expect("plug", online)
		r.Expect("sleeper", online)
		r.Expect("dying", gone)
		r.reads("dead", gone)
		time.Sleep(10 * time.Minute)
		r.Expect("plug", silent)
		r.Expect("sleeper", mqtttest.Offline(wire.LeaseExpired, "pi"))
	}, beating)
}

func TestBreaksAreNoFlapping(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.says("plug", "Online")
		r.attach()
		for range 5 {
			r.cut()
			r.mend()
		}
		r.reads("plug", online)
	}, func(s *sitetest.Site) { s.Config.Presence.FlapCount, s.Config.Presence.FlapWindow = 2, time.Hour })
}

func TestAbsenceFromAReplayIsNeverTakenForOffline(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.says("plug", "Online")
		r.says("quiet", "Online")
		r.says("dead", "Offline")
		r.attach()
		r.cut()
		r.wipe()
		r.mend()
		r.reads("plug", unseen)
		r.reads("dead", gone)
		r.hears("plug")
		r.reads("plug", online)

		r.restart()
		r.reads("plug", unseen)
		r.reads("quiet", unseen)
		r.reads("dead", gone)
	})
}

func TestAnOldOnlineRevivesNoDeviceWhoseTimeHasRunOut(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.attach()
		r.says("plug", "Online")
		r.says("sleeper", "Online")
		r.says("plug", "Offline")
		time.Sleep(time.Hour)
		r.cut()
		r.says("plug", "Online")
		r.mend()
		r.reads("plug", silent)
		r.reads("sleeper", mqtttest.Offline(wire.LeaseExpired, "pi"))
	}, sitetest.WithRule(config.Rule{Match: "sleeper", TTL: time.Minute}), beating)
}

func TestAStartWithoutTheBrokerHidesItsDevices(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.says("plug", "Online")
		r.attach()
		r.Connect("local")
		r.Stop()
		r.cut()
		r.restart()
		r.reads("plug", unseen)
		r.reads("local", mqtttest.Offline(wire.Shutdown, ""))
		r.mend()
		r.reads("plug", online)
	})
}

func TestAForgottenDeviceIsNotBroughtBackByItsOffline(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.says("dead", "Offline")
		r.attach()
		r.Expect("dead", gone)
		r.Forget("dead")
		r.cut()
		r.mend()
		r.lacks("dead")
	})
}

func TestARefusedSubscriptionIsReportedAndTriedAgain(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.far = newFar(t, sitetest.WithACL("topic write tele/#\ntopic readwrite devices/#\n"))
		r.says("plug", "Online")
		r.attach(func(c *config.Remote) { c.Sources = []string{"tasmota"} })
		mqtttest.Equal(t, "the refused filters", strings.Join(r.remote.Status().Refused, " "), "tele/+/LWT tele/+/+ stat/+/+")
		r.Log.ExpectText(t, `refuses a subscription`)

		mqtttest.WriteFile(t, r.broker.Config.Auth.ACLFile, "topic readwrite #\n")
		r.broker.Reload()
		time.Sleep(2 * time.Minute)
		r.Expect("plug", online)
		mqtttest.Equal(t, "the refused filters", len(r.remote.Status().Refused), 0)
	})
}

func TestARefusedLoginIsReported(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.far = newFar(t, sitetest.WithLogins)
		r.attach(func(c *config.Remote) { c.Username, c.Password = "viewer", "wrong" })
		if s := r.remote.Status(); s.Connected || s.CaughtUp || !strings.Contains(s.Error, "not authorized") {
			t.Errorf("the status is %+v", s)
		}
		r.Log.ExpectText(t, "not authorized")
	})
}

func TestAnIDFollowsOneOriginAndTheOthersAreReported(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		second, third := newFar(t), newFar(t)
		for _, f := range []*far{r.far, second, third} {
			f.says("plug", "Online")
		}
		r.attach()
		r.attachTo(second, func(c *config.Remote) { c.Name = "nas" })
		r.attachTo(third, func(c *config.Remote) { c.Name, c.IDPrefix = "shed", "shed-" })
		latest := func() string {
			synctest.Wait()
			conflicts, _ := r.Engine.Conflicts()
			return fmt.Sprint(len(conflicts), " ", conflicts[0].Holder, " over ", conflicts[0].Other)
		}
		r.Expect("plug", online)
		r.Expect("shed-plug", mqtttest.Online("shed"))
		mqtttest.Equal(t, "the conflicts", latest(), `1 remote "pi" over remote "nas"`)
		second.says("plug", "Offline")
		second.cut()
		r.ExpectNothing("plug")
		second.mend()

		r.says("plug", "Offline")
		r.Expect("plug", gone)
		second.hears("plug")
		r.ExpectNothing("plug")
		second.says("plug", "Online") // It has moved.
		r.Expect("plug", mqtttest.Online("nas"))

		local := r.Connect("plug")
		r.Expect("plug", mqtttest.Online(""))
		mqtttest.Equal(t, "the conflicts", latest(), `1 the gateway's own broker over remote "nas"`)
		second.says("plug", "Offline")
		second.cut()
		r.ExpectNothing("plug")
		local.Disconnect()
		r.Expect("plug", mqtttest.Offline(wire.Disconnected, ""))
	})
}

func TestALongReplayIsCheckedAndDoesNotOverloadThePool(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Live.Close()
		if err := r.device.Pipeline(1100, func(i int) mqtttest.Message {
			return mqtttest.Message{Topic: fmt.Sprintf("tele/plug-%d/LWT", i), Payload: "Online", Retain: true, QoS: 1}
		}); err != nil {
			t.Fatal(err)
		}
		r.attach()
		s := r.remote.Status()
		mqtttest.Equal(t, "the status", fmt.Sprint(s.CaughtUp, s.Reporting, s.CutShort, s.Received), "true 1100 [] 2201")
		mqtttest.Equal(t, "rejections", r.Engine.Stats().Pool.RejectedQueued, 0)
	}, func(s *sitetest.Site) {
		s.Config.Pool.MaxQueued, s.Config.Pool.MinWorkers, s.Config.Pool.MaxWorkers = 4, 1, 1
	})
}

func TestASurveySuggestsSourcesForWhatNoneReads(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for topic, payload := range map[string]string{
			"plant/a/1/link": `{"up":true}`, "plant/b/2/link": `{"up":false}`, "plant/b/3/link": `{"up":true}`,
			"conn/pump": "CONNECTED", "conn/fan": "CONNECTED", "hall/lamp/on": "true", "hall/temp": "1", "tele/plug/LWT": "Online",
		} {
			r.device.Retain(topic, payload)
		}
		r.attach()
		found, err := r.remote.Survey(context.Background())
		var got []string
		for _, s := range found.Suggestions {
			got = append(got, fmt.Sprintf("%d %s %q %q %s %s", s.Topics, s.Source.Topic, s.Source.ID, s.Source.Field, s.Source.Online, s.Source.Offline))
		}
		mqtttest.Equal(t, "the suggestions", fmt.Sprint(strings.Join(got, "; "), err),
			`3 plant/<a>/<b>/link "<a>/<b>" "up" [true] [false]; 2 conn/<id> "" "" [CONNECTED] [DISCONNECTED]<nil>`)
	})
}

func TestAQuietLinkIsKeptAndADeadOneIsSoonGivenUp(t *testing.T) {
	for _, protocol := range []string{"5", "3.1.1"} {
		t.Run(protocol, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.says("plug", "Online")
				r.attach(func(c *config.Remote) { c.Protocol = protocol })
				time.Sleep(10 * time.Minute)
				r.Expect("plug", online)
				r.isDeaf.Store(true)
				time.Sleep(17 * time.Second)
				r.Expect("plug", unseen)
			})
		})
	}
}

func TestALongReplayWaitsForNoWorkerAndForOneSilence(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Live.Close()
		if err := r.device.Pipeline(1100, func(i int) mqtttest.Message {
			return mqtttest.Message{Topic: fmt.Sprintf("tele/plug-%d/LWT", i), Payload: "Online", Retain: true, QoS: 1}
		}); err != nil {
			t.Fatal(err)
		}
		r.cut()
		r.attach(func(c *config.Remote) { c.Sources = []string{"tasmota"} })
		r.mu.Lock()
		r.isCut = false
		r.mu.Unlock()
		for !r.remote.Status().CaughtUp {
			time.Sleep(10 * time.Millisecond)
		}
		s := r.remote.Status()
		mqtttest.Equal(t, "whole seconds until it has caught up", int(time.Since(s.Since).Seconds()), 1)
		mqtttest.Equal(t, "reporting devices", s.Reporting, 1100)
		mqtttest.Equal(t, "events that went through the pool", r.Engine.Stats().Pool.Completed, 0)
	})
}
