package accounts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// A rig is a Checker whose hash costs nothing, and for which every user's password is "right".
type rig struct {
	*Checker
	t      *testing.T
	policy *Policy
	gate   chan struct{} // a hash ends when it can receive
	hashes atomic.Int64
}

func newRig(t *testing.T, users, slots, limit int) *rig {
	r := &rig{Checker: NewChecker(), t: t, policy: &Policy{passwords: newPasswords()}, gate: make(chan struct{})}
	for i := range users {
		line := fmt.Sprintf("u%d:$argon2id$v=19$m=47104,t=1,p=1$%016d$%s", i, i, strings.Repeat("A", 24))
		if err := r.policy.passwords.add(i+1, line); err != nil {
			t.Fatal(err)
		}
	}
	r.line = newLine(slots, limit)
	r.matches = func(_ *hash, password []byte) bool {
		r.hashes.Add(1)
		<-r.gate
		return string(password) == "right"
	}
	return r
}

// start returns once the login is answered, hashing or in line.
func (r *rig) start(ctx context.Context, user, password, host string) chan error {
	answer := make(chan error, 1)
	go func() {
		_, err := r.Verify(ctx, r.policy, user, []byte(password), host)
		answer <- err
	}()
	synctest.Wait()
	return answer
}

func (r *rig) finishHashes(n int) {
	for range n {
		r.gate <- struct{}{}
	}
	synctest.Wait()
}

func (r *rig) expect(answer chan error, want error) {
	r.t.Helper()
	select {
	case err := <-answer:
		if !errors.Is(err, want) {
			r.t.Errorf("got %v; want %v", err, want)
		}
	default:
		r.t.Errorf("no answer; want %v", want)
	}
}

func (r *rig) expectHashes(want int64) {
	r.t.Helper()
	if got := r.hashes.Load(); got != want {
		r.t.Errorf("%d hashes started; want %d", got, want)
	}
}

func TestUnknownUserAndWrongPasswordLookAlike(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1, 1)
		close(r.gate)
		r.expect(r.start(t.Context(), "u0", "right", "h"), nil)
		r.expect(r.start(t.Context(), "u0", "wrong", "h"), ErrBadLogin)
		// The decoy's own password, which is remembered, must not let a stranger in.
		r.expect(r.start(t.Context(), "nobody", "right", "h"), ErrBadLogin)
		r.expect(r.start(t.Context(), "", "right", "h"), ErrBadLogin)
		r.expectHashes(4)
	})
}

func TestHashingIsBounded(t *testing.T) {
	// With eight slots there is still only the memory for two hashes.
	for slots, want := range map[int]int64{1: 1, 8: 2} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, 1, slots, 100)
			defer close(r.gate)
			for i := range 20 {
				r.start(t.Context(), "u0", "wrong", fmt.Sprint(i))
			}
			r.expectHashes(want)
		})
	}
}

func TestFloodingHostCannotLockOutAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1, 10)
		defer close(r.gate)
		var last chan error
		for range 11 {
			last = r.start(t.Context(), "u0", "wrong", "flood")
		}
		r.expect(r.start(t.Context(), "u0", "wrong", "flood"), ErrBusy)

		honest := r.start(t.Context(), "u0", "right", "honest")
		r.expect(last, ErrBusy)
		r.expect(r.start(t.Context(), "u0", "wrong", "flood"), ErrBusy)
		r.finishHashes(3) // the running one, the flood's turn, and its own
		r.expect(honest, nil)
	})
}

func TestLineFullOfSingleLoginsKeepsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1, 2)
		defer close(r.gate)
		for _, host := range []string{"a", "b", "c"} {
			r.start(t.Context(), "u0", "wrong", host)
		}
		r.expect(r.start(t.Context(), "u0", "right", "d"), ErrBusy)
	})
}

func TestFleetBehindOneHostGetsThrough(t *testing.T) {
	const fleet = maxWaiting
	for _, users := range []int{fleet, 1} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, users, 1, maxWaiting)
			var wg sync.WaitGroup
			for i := range fleet {
				wg.Go(func() {
					if _, err := r.Verify(t.Context(), r.policy, fmt.Sprint("u", i%users), []byte("right"), "nat"); err != nil {
						t.Error(err)
					}
				})
			}
			synctest.Wait()
			close(r.gate)
			wg.Wait()
			r.expectHashes(int64(users))
		})
	}
}

func TestLoginThatGivesUpLeavesTheLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, 1, 1)
		r.start(t.Context(), "u0", "wrong", "h")
		ctx, cancel := context.WithCancel(t.Context())
		gone := r.start(ctx, "u0", "wrong", "h")
		cancel()
		synctest.Wait()
		r.expect(gone, context.Canceled)
		next := r.start(t.Context(), "u0", "right", "h")
		r.finishHashes(2)
		r.expect(next, nil)
	})
}

func TestNoSlotIsLostToCancellations(t *testing.T) {
	l := newLine(2, 8)
	var wg sync.WaitGroup
	for i := range 32 {
		wg.Go(func() {
			for range 200 {
				ctx, cancel := context.WithCancel(t.Context())
				wg.Go(cancel)
				if l.enter(ctx, fmt.Sprint(i%3)) == nil {
					<-ctx.Done()
					l.leave()
				}
			}
		})
	}
	wg.Wait()
	if got := []int{l.free, l.waiting, len(l.lanes), l.turns.Len()}; !slices.Equal(got, []int{2, 0, 0, 0}) {
		t.Errorf("free, waiting, lanes and turns are %v", got)
	}
}

func TestKnownPasswordCostsNoHash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 2, 1, 1)
		defer close(r.gate)
		r.start(t.Context(), "u0", "right", "home")
		r.finishHashes(1)
		r.start(t.Context(), "u1", "right", "home") // another hash, so it holds the slot

		r.expect(r.start(t.Context(), "u0", "right", "home"), nil)
		elsewhere := r.start(t.Context(), "u0", "right", "elsewhere")
		if len(elsewhere) > 0 {
			t.Error("a new host learnt that its guess was right without waiting")
		}
		r.finishHashes(1)
		r.expect(elsewhere, nil)
		r.expectHashes(2)
	})
}

func TestProofsAreCapped(t *testing.T) {
	c := NewChecker()
	for i := range maxProofs + 100 {
		c.remember(proof{byte(i), byte(i >> 8), byte(i >> 16)})
	}
	if len(c.proofs) != maxProofs {
		t.Errorf("%d proofs", len(c.proofs))
	}
}

func TestReloadEndsChangedLoginsOnly(t *testing.T) {
	c, same := NewChecker(), entry("same", "pw")
	before := must(Load(Roles, write(t, same+entry("changed", "pw")+entry("gone", "pw")), "", nil))
	after := must(Load(Roles, write(t, entry("changed", "new")+same), "", nil))
	for user, want := range map[string]bool{"same": true, "changed": false, "gone": false} {
		login := must(c.Verify(t.Context(), before, user, []byte("pw"), "h"))
		_, err := c.Verify(t.Context(), after, user, []byte("pw"), "h")
		if !before.Honours(login) || after.Honours(login) != want || (err == nil) != want {
			t.Errorf("%s: honoured %v, and a new login gives %v", user, after.Honours(login), err)
		}
	}
	if after.Honours(Login{User: "same"}) || must(Load(Roles, "", "", nil)).Honours(Login{}) {
		t.Error("a login that was never verified is honoured")
	}
}
