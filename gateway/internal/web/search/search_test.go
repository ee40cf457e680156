package search

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/rollcall/internal/wire"
)

func TestOneRuleServesEveryField(t *testing.T) {
	rec := wire.Record{
		Device: "Насос-7", Via: "hub-north",
		Attributes: `{"iccid":8949000012345678901,"fw":"2.10","city":"K\u00f6ln \"Süd\"","radio":{"bands":[3,20]},"on":true}`,
		Listing:    wire.Listing{Name: "Feed pump ΟΔΟΣ", Labels: "customer\x00Acme\x00"},
	}
	for text, want := range map[string]bool{
		"": true, "насос": true, "НАС*7": true, "feed NORTH": true, "οδος": true, "hub-*": true, "customer=ac*": true, "acm*": true,
		"8949000012345678901": true, "iccid=8949*901": true, "fw=2.*": true, "2.*": true, "köln": true, `"süd"`: true,
		"bands=20": true, "on=true": true,
		"feed south": false, "ос*": false, "fw=2.*9": false, "u00f6": false, "7feed": false, "(.*": false, "8949000012345679000": false,
	} {
		if words, _ := Parse(text); words.Fit(rec) != want {
			t.Errorf("%q: got %v", text, !want)
		}
	}
	if _, ok := Parse(strings.Repeat("a ", MaxWords+1)); ok {
		t.Error("too many words were accepted")
	}
}

func pageOf(records []wire.Record, order Order, offset, limit int) (ids []string) {
	page := NewPage(order, offset, limit)
	for _, rec := range records {
		page.Add(rec)
	}
	kept, _ := page.Result()
	for _, rec := range kept {
		ids = append(ids, rec.Device)
	}
	return ids
}

func TestOrders(t *testing.T) {
	records := []wire.Record{
		{Device: "pump-10", IsReporting: true, Since: time.Unix(1, 0)},
		{Device: "Pump-9", IsReporting: true, Since: time.Unix(1, 5e8)},
		{Device: "z", IsReporting: true, Flapping: true, Since: time.Unix(2, 0), Listing: wire.Listing{Name: "Boiler"}},
		{Device: "new", Reason: wire.NeverSeen, Since: time.Unix(9, 0)},
		{Device: "early", Reason: wire.Silent, Since: time.Unix(3, 0)},
		{Device: "late", Reason: wire.Silent, Since: time.Unix(4, 0)},
		{Device: "behind", Reason: wire.HubLost, Since: time.Unix(5, 0)},
	}
	for order, want := range map[Order]string{
		Trouble:      "late early behind new z Pump-9 pump-10",
		Name:         "behind z early late new Pump-9 pump-10",
		NameReversed: "pump-10 Pump-9 new late early z behind",
		Oldest:       "Pump-9 pump-10 z early late behind new",
		Newest:       "new behind late early z Pump-9 pump-10",
	} {
		if got := strings.Join(pageOf(records, order, 0, 10), " "); got != want {
			t.Errorf("%s: got %s", order, got)
		}
	}
}

func fleet(size int) []wire.Record {
	random := rand.New(rand.NewPCG(1, 2))
	records := make([]wire.Record, size)
	for i, n := range random.Perm(size) {
		records[i] = wire.Record{
			Device: fmt.Sprint("pump-", n), IsReporting: n%7 > 0, Since: time.Unix(random.Int64N(50), 0),
			Via: "hub-1", Attributes: `{"fw":"1.2","iccid":8949000012345678901}`,
		}
	}
	return records
}

func TestAPageIsThatPartOfTheWholeList(t *testing.T) {
	records := fleet(500)
	for _, order := range []Order{Trouble, Name, NameReversed, Oldest, Newest} {
		var paged []string
		for offset := 0; offset < len(records)+60; offset += 30 {
			paged = append(paged, pageOf(records, order, offset, 30)...)
		}
		if !slices.Equal(paged, pageOf(records, order, 0, len(records))) {
			t.Errorf("%s: the pages differ from the whole list", order)
		}
	}
}

func BenchmarkSearchOf100000(b *testing.B) {
	records := fleet(100_000)
	for b.Loop() {
		words, _ := Parse("fw=1.* pump")
		page := NewPage(Trouble, 0, 50)
		for _, rec := range records {
			if words.Fit(rec) {
				page.Add(rec)
			}
		}
	}
}
