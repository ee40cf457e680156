package gateway

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/wire"
)

// inBubble runs a test on a rig with rules, in time that the test controls.
func inBubble(t *testing.T, test func(*rig), rules ...Rule) {
	t.Parallel()
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, dir, rules...)
		defer r.stop()
		test(r)
	})
}

func TestLeaseKeepsItsRemainingTimeOverACrash(t *testing.T) {
	inBubble(t, func(r *rig) {
		hub := r.connect("hub")
		r.publish(hub, "early", "bind", `{"ttl":1000}`)
		r.publish(hub, "renewed", "bind", `{"ttl":1000}`)
		time.Sleep(700 * time.Second)
		r.publish(hub, "renewed", "temperature", "20")
		time.Sleep(time.Second)

		r.crash()
		r.after(0, "hub", wire.Restart)
		r.after((299-250)*time.Second, "early", wire.Bound)
		r.after(500*time.Second, "early", wire.LeaseExpired)
		r.after(200*time.Second, "renewed", wire.Bound)
		r.after(500*time.Second, "renewed", wire.LeaseExpired)
	})
}

func TestRenewalsCauseFewCommits(t *testing.T) {
	inBubble(t, func(r *rig) {
		hub := r.connect("hub")
		for i := range 3600 {
			r.publish(hub, fmt.Sprint(i%20), "bind", `{"ttl":3600}`)
			time.Sleep(time.Second)
		}
		if n := r.store.Stats().Commits; n > 50 {
			r.t.Fatalf("%d commits for 20 binds and an hour of renewals", n)
		}
	})
}

func TestHeartbeat(t *testing.T) {
	inBubble(t, func(r *rig) {
		hub, stranger := r.connect("hub"), r.connect("stranger")
		r.publish(hub, "d", "bind", "")
		r.after(59*time.Second, "d", wire.Bound)
		r.publish(hub, "d", "temperature", "20")
		r.after(59*time.Second, "d", wire.Bound)

		// Neither its hub's own traffic nor a command to it is a sign of life.
		r.publish(hub, "hub", "temperature", "20")
		r.publish(stranger, "d", "reboot", "")
		if got := r.after(time.Second, "d", wire.Silent); !got.IsBound {
			r.t.Fatalf("a silent device is not bound: %+v", got)
		}
		r.publish(hub, "d", "temperature", "20")
		r.after(0, "d", wire.Bound)
		r.after(time.Minute, "d", wire.Silent)
	}, Rule{Match: "d", Strategy: Heartbeat, Timeout: time.Minute})
}

func TestGraceHidesAShortDropAndKeepsTheReasonOfALongOne(t *testing.T) {
	inBubble(t, func(r *rig) {
		d := r.connect("d")
		first := r.after(0, "d", wire.Bound)
		d.Detach(broker.Lost)
		time.Sleep(time.Second)
		d = r.connect("d")
		if got := r.after(time.Minute, "d", wire.Bound); got != first {
			r.t.Fatalf("the record changed to %+v", got)
		}
		d.Detach(broker.TimedOut)
		r.after(10*time.Second-1, "d", wire.Bound)
		r.after(1, "d", wire.KeepaliveTimeout)
	}, Rule{Match: "*", OfflineGrace: 10 * time.Second})
}

func TestGraceHidesNoUnbindAndNoSilence(t *testing.T) {
	inBubble(t, func(r *rig) {
		hub := r.connect("hub")
		r.publish(hub, "a", "bind", "")
		r.publish(hub, "b", "bind", "")
		hub.Detach(broker.Lost)
		r.publish(r.connect("hub"), "a", "unbind", "")
		r.after(0, "a", wire.Unbound)
		r.after(time.Minute, "b", wire.Silent)
		r.after(time.Hour, "b", wire.HubLost)
	}, Rule{Match: "?", Strategy: Heartbeat, Timeout: time.Minute, OfflineGrace: time.Hour})
}

func TestGraceRunsAgainFromAStart(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.connect("connected")
		r.connect("dropped").Detach(broker.Lost)
		time.Sleep(9 * time.Second)
		r.restart(time.Hour)
		r.after(9*time.Second, "dropped", wire.Bound)
		r.after(0, "connected", wire.Bound)
		r.after(time.Second, "dropped", wire.ConnectionLost)
		r.after(0, "connected", wire.Shutdown)

		r.connect("connected")
		r.crash()
		r.after(9*time.Second, "connected", wire.Bound)
		r.after(time.Second, "connected", wire.Restart)
	}, Rule{Match: "*", OfflineGrace: 10 * time.Second})
}

func TestRuleTTLFollowsASleeper(t *testing.T) {
	inBubble(t, func(r *rig) {
		for range 3 {
			d := r.connect("d")
			r.publish(d, "d", "temperature", "20")
			d.Detach(broker.Disconnected)
			r.after(59*time.Minute, "d", wire.Bound)
		}
		r.after(time.Minute, "d", wire.LeaseExpired)

		// Staying connected is not enough, and speaking again is.
		d := r.connect("d")
		r.after(time.Hour, "d", wire.LeaseExpired)
		r.publish(d, "d", "temperature", "20")
		r.after(0, "d", wire.Bound)
		r.after(time.Hour, "d", wire.LeaseExpired)
		r.publish(d, "d", "unbind", "")
		r.publish(d, "d", "status", "offline")
		r.after(0, "d", wire.LeaseExpired)
	}, Rule{Match: "*", TTL: time.Hour})
}

func TestLeaseEndsOnABoxThatKeepsCrashing(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.publish(r.connect("hub"), "d", "bind", `{"ttl":100}`)
		for range 15 {
			time.Sleep(10 * time.Second)
			r.crash()
		}
		r.after(0, "d", wire.LeaseExpired)
	})
}

func TestHubRevivesAnExpiredLeaseAfterARestart(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.publish(r.connect("hub"), "meter", "bind", "")
		r.after(time.Hour, "meter", wire.LeaseExpired)
		r.restart(time.Minute)
		r.publish(r.connect("stranger"), "meter", "data", "1")
		r.after(0, "meter", wire.LeaseExpired)
		r.publish(r.connect("hub"), "meter", "data", "1")
		r.after(0, "meter", wire.Bound)
	}, Rule{Match: "meter", TTL: time.Hour})
}
