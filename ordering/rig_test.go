package ordering

import (
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

const rigKeys = 12

// rig does the same random things to a pool and to a model. Each task waits
// to be told how to end.
type rig struct {
	pool     *Pool[int, int]
	model    *model
	endings  [rigKeys]chan func()
	accepted int

	mu      sync.Mutex
	running map[int][]int // by key; more than one would be an overlap
}

func drawConfig(t *rapid.T) Config {
	minWorkers := rapid.IntRange(1, 3).Draw(t, "MinWorkers")
	return Config{
		MinWorkers:       minWorkers,
		MaxWorkers:       rapid.IntRange(minWorkers, 7).Draw(t, "MaxWorkers"),
		MaxQueued:        rapid.IntRange(1, 5).Draw(t, "MaxQueued"),
		MaxBlocked:       rapid.IntRange(1, 8).Draw(t, "MaxBlocked"),
		MaxBlockedPerKey: rapid.IntRange(0, 3).Draw(t, "MaxBlockedPerKey"),
		GrowAfter:        tick * time.Duration(rapid.IntRange(0, 4).Draw(t, "GrowAfter")),
		IdleTimeout:      tick * time.Duration(rapid.IntRange(1, 6).Draw(t, "IdleTimeout")),
		OnPanic:          func(any, []byte) {},
	}
}

func newRig(t *rapid.T) *rig {
	cfg := drawConfig(t)
	r := &rig{
		model:   &model{cfg: cfg, tasks: map[int][]int{}, running: map[int]time.Duration{}},
		running: map[int][]int{},
	}
	for key := range r.endings {
		r.endings[key] = make(chan func())
	}
	var err error
	r.pool, err = New(cfg, r.run)
	if err != nil {
		t.Fatal(err)
	}
	r.model.applyRules()
	return r
}

func (r *rig) run(key, id int) {
	r.mu.Lock()
	r.running[key] = append(r.running[key], id)
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.running[key] = r.running[key][1:]
	}()
	if end, ok := <-r.endings[key]; ok {
		end()
	}
}

func (r *rig) step(t *rapid.T) {
	rapid.SampledFrom([]func(*rapid.T){
		r.submit, r.finish, r.submit, r.wait, r.submit, r.finish, r.resize,
	}).Draw(t, "action")(t)
}

func (r *rig) submit(t *rapid.T) {
	key := rapid.IntRange(0, rigKeys-1).Draw(t, "submit to key")
	got, want := r.pool.Submit(key, r.accepted), r.model.submit(key, r.accepted)
	if got == nil {
		r.accepted++
	}
	if !errors.Is(got, want) {
		t.Fatalf("Submit = %v, want %v", got, want)
	}
}

func (r *rig) finish(t *rapid.T) {
	if len(r.model.running) == 0 {
		return
	}
	key := rapid.SampledFrom(slices.Sorted(maps.Keys(r.model.running))).Draw(t, "finish key")
	how := rapid.IntRange(0, 2).Draw(t, "return, panic or Goexit")
	r.endings[key] <- []func(){nothing, explode, runtime.Goexit}[how]
	r.model.finish(key)
	if how > 0 {
		r.model.totals.Panics++
	}
}

func (r *rig) wait(t *rapid.T) {
	for range rapid.IntRange(1, 5).Draw(t, "ticks") {
		time.Sleep(tick)
		r.model.now += tick
		r.model.applyRules()
	}
}

func (r *rig) resize(t *rapid.T) {
	cfg := drawConfig(t)
	// New workers race the growth that a shorter GrowAfter makes due, so change
	// one thing at a time.
	for _, growAfter := range []time.Duration{0, cfg.GrowAfter} {
		cfg.GrowAfter = growAfter
		if err := r.pool.Resize(cfg); err != nil {
			t.Fatal(err)
		}
		r.model.cfg = cfg
		r.model.applyRules()
		synctest.Wait()
	}
}

func (r *rig) compare(t *rapid.T) {
	if got, want := r.pool.Stats(), r.model.stats(); got != want {
		t.Fatalf("stats:\n got %+v\nwant %+v", got, want)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range rigKeys {
		var want []int
		if _, ok := r.model.running[key]; ok {
			want = r.model.tasks[key][:1]
		}
		if got := r.running[key]; !slices.Equal(got, want) {
			t.Fatalf("key %d runs %v, want %v", key, got, want)
		}
		if got := r.pool.HasRoom(key); got != r.model.hasRoom(key) {
			t.Fatalf("HasRoom(%d) = %v", key, got)
		}
	}
}

func (r *rig) drain(t *rapid.T) {
	for _, c := range r.endings {
		close(c)
	}
	r.pool.Close()
	if s := r.pool.Stats(); s.Completed != uint64(r.accepted) || s.Workers+s.Ready+s.Blocked != 0 {
		t.Errorf("after Close: %+v, with %d tasks accepted", s, r.accepted)
	}
}
