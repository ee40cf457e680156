package httpapi

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type follower struct {
	t    *testing.T
	body *bufio.Reader
}

func (r *rig) follow(query string, options ...option) follower {
	r.t.Helper()
	a := r.open("GET /api/v1/events"+query, options...)
	equal(r.t, "type", a.Header.Get("Content-Type"), "text/event-stream")
	return follower{r.t, bufio.NewReader(a.Body)}
}

// expect checks the next events, each given as "name id", and returns the last one's data.
func (f follower) expect(events ...string) (data string) {
	f.t.Helper()
	for _, want := range events {
		var name, id string
		_, err := fmt.Fscanf(f.body, "event: %s\nid: %s\ndata: %s\n\n", &name, &id, &data)
		must(f.t, err)
		equal(f.t, "event", name+" "+id, want)
	}
	return data
}

func (f follower) expectEnd() {
	f.t.Helper()
	if rest, _ := io.ReadAll(f.body); len(rest) > 0 {
		f.t.Errorf("got %q, want the end", rest)
	}
}

func TestStreamHasRecordsThenReadyThenChanges(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.put(up("a"), down("b\n\nevent:x"))
		f := r.follow("")
		equal(t, "ready", f.expect("presence store:1", "presence store:2", "ready store:2"), "{}")
		r.put(down("a"))
		if data := f.expect("presence store:3"); !strings.HasPrefix(data, `{"device":"a","isReporting":false,`) {
			t.Errorf("got %s, want the record", data)
		}
		must(t, r.Forget("b\n\nevent:x"))
		equal(t, "deletion", f.expect("forgotten store:4"), `{"device":"b\n\nevent:x","seq":4}`)
	})
}

func TestStreamResumesOrSaysThatItStartsAfresh(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.put(up("a"), up("b"))
		for _, id := range []string{"store:1", "1"} {
			r.follow("?after="+id).expect("presence store:2", "ready store:2")
			r.follow("?after=0", header("Last-Event-ID", id)).expect("presence store:2", "ready store:2")
		}
		afresh := []string{"reset store:0", "presence store:1", "presence store:2"}
		for _, id := range []string{"other:1", "store:3", "3", "nonsense"} {
			f := r.follow("", header("Last-Event-ID", id))
			f.expect(afresh...)
			f.expect("ready store:2")
		}
	})
}

func TestStreamThatIsLostStartsAfresh(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.put(up("a"))
		f := r.follow("?after=1")
		f.expect("ready store:1")
		synctest.Wait()
		r.lost.Store(true)
		r.put(up("b"))
		f.expect("reset store:0", "presence store:1", "presence store:2", "ready store:2")
		equal(t, "open streams", r.following.Load(), 1)
	})
}

func TestPingsCarryAQuietStreamOn(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		f := r.follow("?match=a*")
		f.expect("ready store:0")
		r.put(up("b"))
		for range 2 * idleTimeout / pingInterval {
			f.expect("ping store:1")
		}
		r.put(up("a"))
		f.expect("presence store:2")
	})
}

func TestStreamEndsWithItsWelcome(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		anonymous := r.follow("")
		anonymous.expect("ready store:0")
		r.login.Store(true)
		anonymous.expectEnd()

		f := r.follow("", as("observer"))
		f.expect("ready store:0")
		r.revoked.Store(true)
		r.put(up("a"))
		f.expectEnd()
	})
}

func TestStalledStreamIsClosed(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.follow("").expect("ready store:0")
		r.put(up("a"))
		time.Sleep(writeTimeout + time.Second)
		equal(t, "open streams", r.following.Load(), 0)
	})
}

func TestCloseEndsStreamsAndWaits(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		f := r.follow("")
		f.expect("ready store:0")
		r.dial()
		r.server.Close()
		equal(t, "open streams", r.following.Load(), 0)
		f.expectEnd()
	})
}
