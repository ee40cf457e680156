package codec

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

// An aliasedLink sends messages from an Encoder to a Decoder, which have the same number of aliases.
type aliasedLink struct {
	t       *testing.T
	encoder Encoder
	decoder Decoder
}

func newAliasedLink(t *testing.T, limit int) *aliasedLink {
	return &aliasedLink{t, Encoder{Version: V5, Aliases: NewOutboundAliases(limit)}, Decoder{Version: V5, MaxTopicAliases: limit}}
}

// send checks that each topic arrives. It returns how many messages set an alias, and how many had only that.
func (l *aliasedLink) send(topics ...string) (set, used int) {
	l.t.Helper()
	for _, topic := range topics {
		packet, _ := l.encoder.AppendPublish(nil, &Publish{Topic: topic})
		r := bytes.NewBuffer(packet)
		h, _ := ReadHeader(r)
		got, err := l.decoder.Publish(h, r.Bytes())
		if err != nil || got.Topic != topic {
			l.t.Fatalf("%q arrived as %q, with error %v", topic, got.Topic, err)
		}
		switch plain := 2 + len(topic) + 1; {
		case h.BodySize > plain:
			set++
		case h.BodySize < plain:
			used++
		}
	}
	return set, used
}

// rounds returns n topics in turn, a number of times.
func rounds(prefix string, n, times int) (topics []string) {
	for i := range n * times {
		topics = append(topics, fmt.Sprint(prefix, i%n))
	}
	return topics
}

func TestAliasesAreUsedOnlyWhereTheyPay(t *testing.T) {
	for name, tt := range map[string]struct {
		topics    []string
		set, used int
	}{
		"one topic":                {rounds("pump/", 1, 10), 1, 8},
		"distinct topics":          {rounds("pump/", 100_000, 1), 0, 0},
		"more topics than aliases": {rounds("pump/", 40, 100), 16, 16 * 98},
		"a short topic":            {rounds("a/", 1, 10), 0, 0},
		"a very long topic":        {rounds(strings.Repeat("x", maxAliasedTopic), 1, 10), 0, 0},
	} {
		l := newAliasedLink(t, 16)
		set, used := l.send(tt.topics...)
		if set != tt.set || used != tt.used || len(l.encoder.Aliases.recent) > 16*recentPerAlias {
			t.Errorf("%s: %d aliases were set and %d used, want %d and %d", name, set, used, tt.set, tt.used)
		}
	}
}

func TestIdleAliasesPassToOtherTopics(t *testing.T) {
	l := newAliasedLink(t, 4)
	l.send(rounds("old/", 4, 3)...)
	l.send(rounds("new/", 4, 2*idlePerAlias)...)
	if set, used := l.send(append(rounds("new/", 4, 1), "old/0")...); set != 0 || used != 4 || len(l.encoder.Aliases.byTopic) != 4 {
		t.Errorf("%d aliases were set and %d used, want 0 and 4", set, used)
	}
}

func TestDistinctTopicsTakeNoAliasAway(t *testing.T) {
	l := newAliasedLink(t, 1)
	l.send(rounds("pump/", 1, 2)...)
	l.send(rounds("record/", 1000, 1)...)
	if _, used := l.send("pump/0"); used != 1 {
		t.Error("the topic has lost its alias")
	}
}

func TestMessageThatIsNotSentSetsNoAlias(t *testing.T) {
	l := newAliasedLink(t, 1)
	l.encoder.MaxPacketSize = 20
	for range 3 {
		_, justFits := l.encoder.AppendPublish(nil, &Publish{Topic: "pump/0", Payload: make([]byte, 9)})
		_, tooLargeFits := l.encoder.AppendPublish(nil, &Publish{Topic: "pump/0", Payload: make([]byte, 10)})
		if !justFits || tooLargeFits {
			t.Fatalf("20 bytes fit: %v; 21 bytes fit: %v", justFits, tooLargeFits)
		}
	}
	if set, used := l.send(rounds("pump/", 1, 3)...); set != 1 || used != 1 {
		t.Errorf("%d aliases were set and %d used, want 1 and 1", set, used)
	}
}

// BenchmarkDistinctTopics shows what aliases cost where they cannot pay.
func BenchmarkDistinctTopics(b *testing.B) {
	topics := rounds("presence/pump-", 100_000, 1)
	for _, retain := range []bool{true, false} {
		for _, limit := range []int{0, 16} {
			b.Run(fmt.Sprintf("retain=%v/aliases=%d", retain, limit), func(b *testing.B) {
				e, buf := Encoder{Version: V5, Aliases: NewOutboundAliases(limit)}, make([]byte, 0, 64)
				for i := 0; b.Loop(); i++ {
					e.AppendPublish(buf, &Publish{Topic: topics[i%len(topics)], Retain: retain})
				}
			})
		}
	}
}
