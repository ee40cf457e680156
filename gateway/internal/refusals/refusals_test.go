package refusals

import (
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/report"
)

var everything = View{Sees: func(string) bool { return true }}

func newTable() *Table { return New(func(id string) bool { return id == "listed" }) }

func refusedLogin(host, client, user string, cause Cause) broker.Refused {
	return broker.Refused{
		Action: broker.ActionConnect, ClientID: client, Err: &LoginError{User: user, Err: Because(cause, broker.ErrBadLogin)},
		Address: net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(host), uint16(rand.N(60_000)))),
	}
}

func stranger(host string, i int) broker.Refused {
	return refusedLogin(host, fmt.Sprint("stranger-", i), "", UnknownUser)
}

func refusedPublish(client, topic string) broker.Refused {
	r := refusedLogin("10.0.0.1", client, "", "")
	r.Action, r.Topic, r.User, r.Err = broker.ActionPublish, topic, client, errors.New("no right to "+topic)
	r.Kind = "not_authorized"
	return r
}

func countOf(table *Table, client string) (n uint64) {
	for _, r := range table.List(everything) {
		if r.Client == client {
			n += r.Count
		}
	}
	return n
}

func TestLatestDistinctRefusalsAreKept(t *testing.T) {
	table := newTable()
	for i := range Max + 10 {
		table.Record(stranger(fmt.Sprintf("10.0.%d.%d", i/256, i%256), i))
	}
	table.Record(stranger("10.0.0.20", 20))
	list := table.List(everything)
	if len(list) != Max || list[0].Client != "stranger-20" || list[0].Count != 2 || list[Max-1].Client != "stranger-10" {
		t.Errorf("got %d, from %+v to %+v", len(list), list[0], list[len(list)-1])
	}

	long := strings.Repeat("€", 20_000)
	table.Record(refusedPublish(long, long))
	if r := table.List(everything)[0]; len(r.Client+r.User+r.Topic+r.Why) > 2000 || !strings.HasSuffix(r.Topic, "€…") {
		t.Errorf("not cut between characters: %+v", r)
	}
}

func TestFloodFromOneHostSparesTheOthers(t *testing.T) {
	for _, hostFormat := range []string{"10.9.9.9%.0s", "2001:db8::%s"} {
		table := newTable()
		for i := range 500 {
			table.Record(refusedLogin(fmt.Sprintf("10.0.%d.%d", i/256, i%256), "pump", "", UnknownUser))
		}
		for i := range 3 * Max {
			table.Record(stranger(fmt.Sprintf(hostFormat, fmt.Sprint(i)), i))
		}
		if n := countOf(table, "pump"); n != 500 || countOf(table, fmt.Sprint("stranger-", 3*Max-1)) != 1 {
			t.Errorf("%s: %d of 500 are left, or the newest is not", hostFormat, n)
		}
	}
}

func TestFloodBehindOneAddressSparesOtherRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const nat = "10.0.0.1"
		table := newTable()
		table.Record(refusedLogin(nat, "steady", "", UnknownUser))
		time.Sleep(time.Minute)
		table.Record(refusedLogin(nat, "steady", "", UnknownUser))
		table.Record(refusedLogin(nat, "listed", "", UnknownUser))
		table.Record(refusedLogin(nat, "user", "user", WrongPassword))
		table.Record(refusedPublish("quiet", "a"))
		for i := range 3 * Max {
			time.Sleep(10 * time.Millisecond)
			table.Record(stranger(nat, i))
			table.Record(stranger(nat, i))
			table.Record(refusedPublish("noisy", fmt.Sprint(i)))
		}
		for client, want := range map[string]uint64{"steady": 2, "listed": 1, "user": 1, "quiet": 1} {
			if got := countOf(table, client); got != want {
				t.Errorf("%s: count %d, want %d", client, got, want)
			}
		}
	})
}

func TestTreeKeepsNothingOfEvictedEntries(t *testing.T) {
	seed := rand.Uint64()
	random, table := rand.New(rand.NewPCG(seed, 0)), newTable()
	for range 10 * Max {
		table.Record(stranger(fmt.Sprint("10.0.0.", random.IntN(1+random.IntN(200))), random.IntN(50)))
	}
	groups := 0
	var leaves func(*share) int
	leaves = func(s *share) (n int) {
		if s.entry != nil {
			return 1
		}
		for i, child := range s.children {
			if child.index != i || child.size != leaves(child) || child.size == 0 || s.children.Less(i, 0) {
				t.Fatalf("seed %d: share %q is out of order", seed, child.name)
			}
			n += child.size
		}
		groups++
		return n
	}
	if n := leaves(table.shares.root); n != Max || len(table.entries) != Max || groups-1 != len(table.shares.groups) {
		t.Errorf("seed %d: %d leaves, %d entries, %d groups of %d", seed, n, len(table.entries), groups-1, len(table.shares.groups))
	}
}

func TestConfinedViewerLearnsNothingOfOthers(t *testing.T) {
	table := newTable()
	for _, r := range []broker.Refused{
		refusedLogin("10.0.0.1", "theirs", "theirs", WrongPassword), refusedLogin("10.0.0.1", "", "", NoLogin),
		refusedLogin("10.0.0.1", "mine", "theirs", WrongPassword), refusedLogin("10.0.0.1", "mine", "", UnknownUser),
		refusedLogin("10.0.0.1", "mine", "mine", WrongPassword),
		refusedPublish("mine", "devices/theirs/bind"), refusedPublish("mine", "custom/theirs"), refusedPublish("mine", "devices/mine/x"),
	} {
		table.Record(r)
	}
	list := table.List(View{Confined: true, Sees: func(id string) bool { return id != "theirs" }})
	var got []string
	for _, r := range list {
		got = append(got, fmt.Sprint(r.Cause, " ", r.Topic, " ", r.Count))
	}
	want := []string{"not_authorized devices/mine/x 1", "not_authorized  2", "wrong_password  1", "bad_credentials  2"}
	if !slices.Equal(got, want) || strings.Contains(fmt.Sprint(list), "theirs") {
		t.Errorf("got %q, want %q, in %+v", got, want, list)
	}
}

func TestRefusalExplainsADeviceUntilItIsLetIn(t *testing.T) {
	table := newTable()
	check := func(step string, want bool) *report.Refused {
		t.Helper()
		got := table.KeepingOut("pump", everything)
		if (got != nil) != want {
			t.Fatalf("%s: got %+v", step, got)
		}
		return got
	}
	table.Record(refusedPublish("pump", "a"))
	check("after a publish", false)
	table.Record(refusedLogin("10.0.0.1", "pump", "pump", WrongPassword))
	check("after a login", true)
	table.Admitted("pump")
	check("after it was let in", false)
	table.Record(refusedLogin("10.0.0.1", "pump", "pump", WrongPassword))
	check("after another login", true)
}

// This is the error when mosquitto_pub does not trust the gateway's certificate.
func TestUnencryptedAlertOfOpenSSLIsARejection(t *testing.T) {
	if d := diagnoseHandshake(&net.OpError{Op: "local error", Err: tls.AlertError(20)}); d.cause != rejectedByClient {
		t.Errorf("got %s", d.cause)
	}
}

func BenchmarkFlood(b *testing.B) {
	for _, distinct := range []int{1, 10 * Max} {
		b.Run(fmt.Sprint(distinct), func(b *testing.B) {
			table, flood := newTable(), []broker.Refused{}
			for i := range distinct {
				flood = append(flood, stranger("10.0.0.1", i))
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				table.Record(flood[i%distinct])
			}
		})
	}
}
