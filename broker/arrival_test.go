package broker_test

import (
	"context"
	"io"
	"net"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
)

// A slowLogin is a CONNECT that the Handler keeps waiting, as it does for a password's hash.
type slowLogin struct {
	net.Conn
	client broker.Client
	finish func()
}

// beginSlowLogin sends a CONNECT and then more, and returns once the Handler has it.
func (r *rig) beginSlowLogin(o options, more string) slowLogin {
	asked, release := make(chan broker.Client), make(chan struct{})
	r.duringAdmit.Store(new(func(c broker.Client) {
		r.duringAdmit.Store(nil)
		asked <- c
		<-release
	}))
	finish := sync.OnceFunc(func() { close(release) })
	r.t.Cleanup(finish)
	return slowLogin{r.raw(string(o.ConnectPacket()) + more), <-asked, finish}
}

// giveUp closes the client's side, and leaves it able to read the answer.
func (l slowLogin) giveUp(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says whether a socket with unread bytes has been closed")
	}
	must(t, l.Conn.(*net.TCPConn).CloseWrite())
}

// answer lets the Handler go on, and returns all that the broker sends before it closes.
func (l slowLogin) answer(t *testing.T) string {
	l.finish()
	all, err := io.ReadAll(l)
	must(t, err)
	return string(all)
}

const (
	connackAccepted    = "\x20\x02\x00\x00"
	connackUnavailable = "\x20\x02\x00\x03"
)

func TestClientIDNeverPassesToAnEarlierConnect(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		wills := r.connect(options{}, filter{Filter: "w"})
		o := options{ID: "d", Version: mqtttest.V311, Will: &will{Topic: "w"}}
		first, second := r.beginSlowLogin(o, ""), r.beginSlowLogin(o, "")
		live := r.connect(persistent("d"), filter{Filter: "t", QoS: 1})
		if first.client.Context.Err() == nil || first.client.Arrival >= r.peer("d").Arrival {
			t.Errorf("the Handler cannot tell that %+v has been overtaken", first.client)
		}

		equal(t, "answer", first.answer(t), connackAccepted)
		must(t, live.Ping())

		// Nor may its clean start wipe the session of a later connection that has ended.
		live.Disconnect()
		synctest.Wait()
		second.answer(t)
		equal(t, "session present", r.connect(persistent("d")).Connack.SessionPresent, true)
		r.expect(wills)
	})
}

func TestClientIDNeverPassesToAClientThatHasGivenUp(t *testing.T) {
	r := start(t)
	live := r.connect(options{ID: "d"})
	dead := r.beginSlowLogin(options{ID: "d", Version: mqtttest.V311}, "")
	dead.giveUp(t)
	equal(t, "answer", dead.answer(t), connackUnavailable)
	must(t, live.Ping())
}

func TestHandlerIsToldWhenAClientGivesUp(t *testing.T) {
	r := start(t)
	dead := r.beginSlowLogin(options{ID: "d", Version: mqtttest.V311}, "")
	dead.giveUp(t)
	mqtttest.Eventually(t, "the context to end", func() bool { return dead.client.Context.Err() != nil })
	equal(t, "answer", dead.answer(t), connackUnavailable)
	equal(t, "attached", r.peer("d").ID, "")
}

func TestClientThatPublishesAndLeavesWithoutWaitingIsServed(t *testing.T) {
	r := start(t)
	subscriber := r.connect(options{}, filter{Filter: "t"})
	r.connect(options{ID: "d"})
	oneShot := r.beginSlowLogin(options{ID: "d", Version: mqtttest.V311}, "\x30\x05\x00\x01thi"+"\xe0\x00")
	oneShot.giveUp(t)
	equal(t, "answer", oneShot.answer(t), connackAccepted)
	r.expect(subscriber, "t=hi q0")
}

func TestCloseEndsTheLoginsThatWait(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := startInMemory(t)
		login := r.beginSlowLogin(options{ID: "d"}, "")
		context.AfterFunc(login.client.Context, login.finish)
		r.closeNow()
		equal(t, "attached", r.peer("d").ID, "")
	})
}
