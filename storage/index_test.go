package storage

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestIndexAgreesWithAMap(t *testing.T) {
	t.Parallel()
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	key := func() (key string) {
		for range random.IntN(6) {
			key += []string{"\x00", "a", "\xFF", "presence/"}[random.IntN(4)]
		}
		return key
	}
	var x index
	model := map[string]*Entry{}
	for round := range 12 {
		for range 3000 {
			e := &Entry{Key: key()}
			if x.get(e.Key) != model[e.Key] {
				t.Fatalf("get %q", e.Key)
			}
			if round%3 == 2 {
				x.delete(e.Key)
				delete(model, e.Key)
			} else if x.put(e) != model[e.Key] {
				t.Fatalf("put %q", e.Key)
			} else {
				model[e.Key] = e
			}
		}
		if round%4 == 3 { // Whole chunks go, from the start or from the middle.
			keys := slices.Sorted(maps.Keys(model))
			for _, key := range keys[round%3*len(keys)/4:][:len(keys)/2] {
				x.delete(key)
				delete(model, key)
			}
		}
		if round%4 == 1 {
			x = newIndex(slices.Collect(maps.Values(model)))
		}
		var got []string
		first := key()
		x.ascend(first, func(e *Entry) bool { got = append(got, e.Key); return true })
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(key string) bool { return key < first })
		if !slices.Equal(got, want) || x.len != len(model) {
			t.Fatalf("round %d: %d keys from %q, want %d", round, len(got), first, len(want))
		}
	}
	for key := range model {
		x.delete(key)
	}
	x.ascend("", nil)
	if len(x.chunks) > 0 {
		t.Errorf("%d chunks hold nothing", len(x.chunks))
	}
}

func BenchmarkIndexPut(b *testing.B) {
	for _, n := range []int{100_000, 1_000_000} {
		entries := make([]*Entry, n)
		for i, id := range rand.Perm(n) {
			entries[i] = &Entry{Key: fmt.Sprintf("presence/dev-%08d", id)}
		}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				var x index
				for _, e := range entries {
					x.put(e)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/put")
		})
	}
}
