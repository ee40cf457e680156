package accounts

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"
)

const (
	// maxWaiting caps the logins that wait for a hash. Past it, the host with
	// the most of them gets [ErrBusy].
	maxWaiting = 4096
	// maxProofs caps what is remembered of right logins. Past it one is
	// forgotten at random, which costs its user a hash.
	maxProofs = 65_536
)

var (
	// ErrBadLogin means an unknown user or a wrong password, and does not say which.
	ErrBadLogin = errors.New("wrong user name or password")
	// ErrBusy means that the password was not checked; the client may try again.
	ErrBusy = errors.New("too many logins are waiting")
)

// A Login is a user whose password was right. See [Policy.Honours].
type Login struct {
	User string
	hash hashID
}

// A proof stands for a password that fitted a hash. It is a MAC under a key
// that only this process has.
type proof [sha256.Size]byte

// A Checker verifies passwords on at most half of the cores and in bounded
// memory. One serves every [Policy] of a process.
type Checker struct {
	secret  [sha256.Size]byte
	line    *line
	memory  *semaphore.Weighted // in KiB
	matches func(*hash, []byte) bool

	mu     sync.Mutex
	proofs map[proof]struct{} // at most maxProofs
}

// NewChecker returns a Checker. It starts no goroutine and needs no closing.
func NewChecker() *Checker {
	c := &Checker{
		line:    newLine(max(1, runtime.GOMAXPROCS(0)/2), maxWaiting),
		memory:  semaphore.NewWeighted(maxMemoryKiB),
		matches: (*hash).matches,
		proofs:  map[proof]struct{}{},
	}
	rand.Read(c.secret[:])
	return c
}

// Verify checks a password, waiting in line if it must. Hosts take turns, so
// remoteHost has no port. The error is [ErrBadLogin], [ErrBusy], or that of
// ctx if it ends during the wait.
func (c *Checker) Verify(ctx context.Context, p *Policy, user string, password []byte, remoteHost string) (Login, error) {
	if !p.HasPasswords() || len(p.passwords.all) == 0 {
		return Login{}, ErrBadLogin
	}
	a, known := p.passwords.byUser[user]
	if decoy := c.decoy(p.passwords, user); !known {
		a = decoy
	}
	login := Login{User: user, hash: a.hash.id}
	anywhere := c.mac(a.hash.id[:], password)
	here := c.mac(anywhere[:], []byte(remoteHost))

	// Only a host that has had this password right skips the line. Otherwise a
	// stranger could guess without limit, by watching for a quick answer.
	if c.remembers(here) && known {
		return login, nil
	}
	if err := c.line.enter(ctx, remoteHost); err != nil {
		return Login{}, err
	}
	defer c.line.leave()

	// This is asked after the wait, so that a fleet with one password costs one hash.
	if !c.remembers(anywhere) || !known {
		ok, err := c.compute(ctx, &a.hash, password)
		if err != nil {
			return Login{}, err
		}
		if !ok || !known {
			return Login{}, ErrBadLogin
		}
	}
	c.remember(anywhere, here)
	return login, nil
}

// decoy picks the account whose hash is computed if user is unknown. It is
// the same each time, so a made-up name costs what some real name does.
func (c *Checker) decoy(p *passwords, user string) *account {
	sum := c.mac(nil, []byte(user))
	return p.all[binary.BigEndian.Uint64(sum[:])%uint64(len(p.all))]
}

func (c *Checker) compute(ctx context.Context, h *hash, password []byte) (bool, error) {
	if size := int64(h.memoryKiB); size > 0 {
		if err := c.memory.Acquire(ctx, size); err != nil {
			return false, err
		}
		defer c.memory.Release(size)
	}
	return c.matches(h, password), nil
}

func (c *Checker) mac(head, tail []byte) proof {
	m := hmac.New(sha256.New, c.secret[:])
	m.Write(head)
	m.Write(tail)
	return proof(m.Sum(nil))
}

func (c *Checker) remembers(p proof) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, ok := c.proofs[p]
	return ok
}

func (c *Checker) remember(proofs ...proof) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for old := range c.proofs {
		if len(c.proofs)+len(proofs) <= maxProofs {
			break
		}
		delete(c.proofs, old)
	}
	for _, p := range proofs {
		c.proofs[p] = struct{}{}
	}
}
