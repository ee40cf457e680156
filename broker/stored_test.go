package broker_test

import (
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/pack"
)

func terms(expiry, away time.Duration) string {
	return string(pack.AppendUint(pack.AppendUint([]byte{0}, uint64(expiry.Milliseconds())), uint64(away.Milliseconds())))
}

// storedSession returns a session with a value of each kind, as it is on disk.
func storedSession() map[string]string {
	return map[string]string{
		"sd":        terms(time.Hour, 0),
		"fd\x00#":   "\x02\x00\x02\x07\x00",
		"fd\x00end": "\x00\x00\x00\x00\x00",
		"m0":        "\x01t\x02\x00\x00\x01x",
		"od": "\x00\x00\x00\x00\x05" + "\x01\x09" + // It has no position in the Feed, has sent five messages, and awaits one PUBREL.
			"\x01" + "\x04\x00\x00\x02\x00\x01\x07" + // One message is in flight.
			"\x02" + "\x01#\x00\x00" + "\x00\x00\x01\x01\x00", // A replay and a message are queued.
	}
}

func TestStoredFormat(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sessions.replace(storedSession())
	r.serve()
	r.expect(r.connect(persistent("d")), "t=x q2 dup", "t=x q1 retain")
}

func TestUnreadableValueDropsOnlyItsSession(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for key, value := range storedSession() {
		stored := storedSession()
		stored[key], stored["sother"], r.log = value[:len(value)-1], terms(time.Hour, 0), nil
		r.sessions.replace(stored)
		r.load()
		equal(t, "lines", r.logged(`"dropped a stored session" client=d`), 1)
		equal(t, "what is left", r.sessions.dump(), map[string]string{"sother": stored["sother"]})
		r.closeNow()
	}
}

// FuzzLoad checks that any values load, and that what is then stored loads again.
func FuzzLoad(f *testing.F) {
	stored := storedSession()
	f.Add(stored["sd"], "#", stored["fd\x00#"], stored["m0"], stored["od"])
	f.Add(stored["sd"], "$share/g/t", stored["fd\x00#"], "", "")
	r := newRig(f)
	f.Fuzz(func(t *testing.T, terms, filter, subscription, message, outbox string) {
		r.t = t
		synctest.Test(t, func(t *testing.T) { // The clock stands still, so nothing expires meanwhile.
			r.sessions.replace(map[string]string{"sd": terms, "fd\x00" + filter: subscription, "m0": message, "od": outbox})
			r.load()
			sessions := r.Stats().Sessions
			r.closeNow()
			keys := slices.Sorted(maps.Keys(r.sessions.dump()))

			r.log = nil
			r.load()
			equal(t, "sessions", r.Stats().Sessions, sessions)
			r.closeNow()
			equal(t, "log", r.log, nil)
			equal(t, "keys", slices.Sorted(maps.Keys(r.sessions.dump())), keys)
		})
	})
}

func TestExpiryRunsOnlyWhileTheBrokerDoes(t *testing.T) {
	for name, tt := range map[string]struct {
		crash       bool
		limit, left time.Duration
	}{
		"stop":                   {false, 10 * time.Hour, 7*time.Hour + 30*time.Minute},
		"crash":                  {true, 10 * time.Hour, 8 * time.Hour},
		"lowered session_expiry": {false, 3 * time.Hour, 30 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			synctest.Test(t, func(t *testing.T) {
				r.sessions.Put("sd", terms(10*time.Hour, 0))
				r.load()
				time.Sleep(150 * time.Minute)
				running := r.sessions.dump()
				r.closeNow()
				if tt.crash {
					r.sessions.replace(running)
				}
				time.Sleep(1000 * time.Hour)

				r.load(func(l *broker.Limits) { l.SessionExpiry = tt.limit })
				defer r.closeNow()
				time.Sleep(tt.left - time.Second)
				equal(t, "sessions", r.Stats().Sessions, 1)
				time.Sleep(2 * time.Second)
				equal(t, "stored values", len(r.sessions.dump()), 0)
			})
		})
	}
}

func TestConnectedSessionKeepsItsFullExpiry(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := newRig(t)
		r.inMemory = true
		r.sessions.Put("sd", terms(time.Hour, 59*time.Minute))
		r.serve()
		equal(t, "session present", r.connect(persistent("d")).Connack.SessionPresent, true)
		r.closeNow()
		equal(t, "stored", r.sessions.Get("sd"), terms(time.Hour, 0))
	})
}

func TestExpiredRetainedMessagesAreSwept(t *testing.T) {
	r := newRig(t)
	synctest.Test(t, func(t *testing.T) {
		for name, lifetime := range map[string]time.Duration{"a": -time.Second, "b": time.Minute, "c": 2 * time.Minute, "d": time.Hour} {
			r.retained.Put(name, string(pack.AppendInt([]byte{0}, time.Now().Add(lifetime).UnixMilli()))+"\x00\x01x")
		}
		r.load()
		defer r.closeNow()
		must(t, r.Publish(&broker.Message{Topic: "e", Payload: []byte("x"), Retain: true}))
		for _, step := range []struct {
			wait time.Duration
			want []string
		}{
			{0, []string{"b", "c", "d", "e"}},
			{10 * time.Minute, []string{"c", "d", "e"}}, // The second sweep waits for the least time between two.
			{2 * time.Minute, []string{"d", "e"}},
			{time.Hour, []string{"e"}},
		} {
			time.Sleep(step.wait)
			equal(t, "topics", slices.Sorted(maps.Keys(r.retained.dump())), step.want)
		}
	})
}
