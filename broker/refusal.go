package broker

import (
	"errors"
	"fmt"
	"maps"
	"sync"

	"example.com/rollcall/broker/internal/codec"
)

// A Handler or Peer refuses with an error that wraps one of these, or a
// [LimitError]. MQTT 5 clients get the reason code, and the error's text.
var (
	ErrBadID         = errors.New("client id not valid")
	ErrBadLogin      = errors.New("login refused")
	ErrNotAuthorized = errors.New("not authorized")
	ErrUnavailable   = errors.New("unavailable")
	ErrBadTopic      = errors.New("topic not valid")
	ErrBadPayload    = errors.New("payload not valid")
)

var errAuthMethod = errors.New("enhanced authentication is not supported")

// A Refusal is a kind of thing that the broker refuses: the setting whose limit
// was reached, or one of "bad_client_id", "bad_login", "not_authorized",
// "unavailable", "bad_topic", "bad_payload" and "protocol_error".
type Refusal string

const (
	refusalConnectTimeout Refusal = "connect_timeout"
	refusalWriteTimeout   Refusal = "write_timeout"
	refusalProtocolError  Refusal = "protocol_error"
)

// A LimitError refuses what would go past a setting.
type LimitError struct {
	Setting Refusal
	Limit   int
}

func (e *LimitError) Error() string { return fmt.Sprintf("%s (%d) is reached", e.Setting, e.Limit) }

// classify returns the kind of refusal that err is, and its reason code.
func classify(err error) (Refusal, codec.Code) {
	if limit, ok := errors.AsType[*LimitError](err); ok {
		return limit.Setting, codec.QuotaExceeded
	}
	switch {
	case errors.Is(err, ErrBadID):
		return "bad_client_id", codec.ClientIDNotValid
	case errors.Is(err, ErrBadLogin):
		return "bad_login", codec.BadUserOrPassword
	case errors.Is(err, errAuthMethod):
		return "bad_login", codec.BadAuthMethod
	case errors.Is(err, ErrNotAuthorized):
		return "not_authorized", codec.NotAuthorized
	case errors.Is(err, ErrBadTopic):
		return "bad_topic", codec.TopicNameInvalid
	case errors.Is(err, ErrBadPayload):
		return "bad_payload", codec.PayloadFormatInvalid
	case errors.Is(err, ErrUnavailable):
		return "unavailable", codec.ServerUnavailable
	case errors.Is(err, errWriteTimeout):
		return refusalWriteTimeout, codec.QuotaExceeded
	}
	return refusalProtocolError, codec.CodeOf(err)
}

func reasonCode(err error) codec.Code {
	_, code := classify(err)
	return code
}

// refusalCounts counts refusals by their kind, and passes them on.
type refusalCounts struct {
	onRefusal func(Refused) // onRefusal may be nil.

	mu     sync.Mutex
	counts map[Refusal]uint64
}

func newRefusalCounts(onRefusal func(Refused)) *refusalCounts {
	r := &refusalCounts{onRefusal: onRefusal, counts: map[Refusal]uint64{}}
	// Each kind is there from the start, so that its first refusal shows as an increase.
	for _, kind := range []Refusal{
		"bad_client_id", "bad_login", "not_authorized", "unavailable", "bad_topic", "bad_payload", refusalProtocolError,
		"max_packet_size", "max_connections", "max_pending_connections", refusalConnectTimeout, refusalWriteTimeout,
		"max_subscriptions", "max_sessions", "session_expiry", "max_queued_bytes", "max_retained_messages", "max_retained_bytes",
	} {
		r.counts[kind] = 0
	}
	return r
}

func (r *refusalCounts) add(kind Refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts[kind]++
}

// note counts a refusal, and reports it unless a stop or the client's own next connection caused it.
func (r *refusalCounts) note(refused Refused) {
	r.add(refused.Kind)
	if r.onRefusal != nil && !errors.Is(refused.Err, errClosed) && !errors.Is(refused.Err, errOvertaken) {
		r.onRefusal(refused)
	}
}

func (r *refusalCounts) snapshot() map[Refusal]uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.counts)
}
