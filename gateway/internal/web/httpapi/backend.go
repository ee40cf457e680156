package httpapi

import (
	"context"
	"errors"
	"io"
	"iter"

	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

// The errors of a [Backend] that have a status of their own.
var (
	ErrUnknownDevice = errors.New("no such device")
	ErrBound         = errors.New("device is bound")
	ErrNotBound      = errors.New("device is neither connected nor bound")
	ErrListed        = errors.New("device is on the roster or blocked; retire it, or take it off the roster or unblock it first")
	ErrNoRoom        = errors.New("no room for another device")
	ErrBadLogin      = errors.New("wrong user name or password")
	ErrForbidden     = errors.New(`only observers and admins may use the API; [[auth.users]] gives a user its role`)
	ErrUnavailable   = errors.New("unavailable")
	ErrLost          = errors.New("too far behind")
)

// A Backend is the gateway, as the API needs it. No method holds up presence.
type Backend interface {
	// NeedsLogin reports whether there is a password file. A reload can change it.
	NeedsLogin() bool

	// Reloaded returns a channel that is closed by the next reload.
	Reloaded() <-chan struct{}

	// LogIn checks a password that came from a host and port.
	LogIn(ctx context.Context, user, password, from string) (Viewer, error)

	// Health is cheap, and returns why commits or writes to the queue log fail, or nil.
	Health() error

	// Withheld reports whether the records are out of date and cannot be shown,
	// since the gateway has not been able to commit since its start.
	Withheld() bool

	Status() report.Status

	// StatusOf is the status for a confined viewer. It counts and lists only the devices
	// that match, and leaves out all that is the whole gateway's.
	StatusOf(match Match) report.Status

	// Records yields the records in a fixed order, from the one after a device on.
	Records(after string) iter.Seq[wire.Record]

	// Labels returns a device's labels. An unknown device has none.
	Labels(id string) wire.Labels

	// Device explains a device. It names a hub, a parent or a tool only if mayName allows that id.
	Device(ctx context.Context, id string, mayName func(id string) bool) (report.Device, error)

	// History returns a device's latest records, newest first.
	History(ctx context.Context, id string, limit int) ([]wire.Record, error)

	// Forget returns once the deletion is accepted in order, and Sync once all
	// that was accepted is on disk.
	Forget(id string) error
	Sync(ctx context.Context) error

	// Kick ends a device's bindings, and closes its connection.
	Kick(id string) error

	// Block does so too, and keeps the id out until it is called without blocked.
	Block(id string, blocked bool) error

	// Follow opens a stream of the changes after a seq. After 0 it begins with
	// every current record.
	Follow(after uint64) Stream

	// Backup writes a zip archive.
	Backup(w io.Writer) error
}

// A Match chooses devices by their ids and labels.
type Match = func(id string, labels wire.Labels) bool

// A Viewer is a user who has logged in.
type Viewer interface {
	// User is empty while there is no password file.
	User() string

	Admin() bool

	// Sees reports whether the user may read the presence of a device that has these labels.
	Sees(id string, labels wire.Labels) bool

	// Unlimited reports whether Sees is true of every device that there could be.
	Unlimited() bool

	// Confined reports whether the user is an observer with devices or labels, such as a
	// customer. No answer may tell such a user anything of other devices, not even a count.
	Confined() bool

	// Welcome turns false when a reload takes the user's rights away.
	Welcome() bool

	// Generation rises when a reload changes what the user may see.
	Generation() int

	// Copy returns the same user for another goroutine.
	Copy() Viewer
}

// A Stream reads changes in the order of their seq. When it falls behind, it
// skips to each device's newest.
type Stream interface {
	// Next returns some changes, which are valid until the next call, or none if
	// it has caught up. After ErrLost the reader has to start afresh.
	Next() ([]report.Change, error)

	// Ready receives when Next may have more.
	Ready() <-chan struct{}

	Close()
}
