package broker

import (
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/mochi-mqtt/server/v2/packets"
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
	connectTimedOut Refusal = "connect_timeout"
	writeTimedOut   Refusal = "write_timeout"
	protocolError   Refusal = "protocol_error"
)

// A LimitError refuses what would go past a setting.
type LimitError struct {
	Setting Refusal
	Limit   int
}

func (e *LimitError) Error() string { return fmt.Sprintf("%s (%d) is reached", e.Setting, e.Limit) }

// classify returns err's kind, and its reason code in MQTT 5 and in an MQTT 3 CONNACK.
func classify(err error) (kind Refusal, v5, v3 packets.Code) {
	if limit, ok := errors.AsType[*LimitError](err); ok {
		return limit.Setting, packets.ErrQuotaExceeded, packets.Err3ServerUnavailable
	}
	switch {
	case errors.Is(err, ErrBadID):
		return "bad_client_id", packets.ErrClientIdentifierNotValid, packets.Err3ClientIdentifierNotValid
	case errors.Is(err, ErrBadLogin):
		return "bad_login", packets.ErrBadUsernameOrPassword, packets.ErrMalformedUsernameOrPassword
	case errors.Is(err, errAuthMethod):
		return "bad_login", packets.ErrBadAuthenticationMethod, packets.Err3NotAuthorized
	case errors.Is(err, ErrNotAuthorized):
		return "not_authorized", packets.ErrNotAuthorized, packets.Err3NotAuthorized
	case errors.Is(err, ErrBadTopic):
		return "bad_topic", packets.ErrTopicNameInvalid, packets.Err3NotAuthorized
	case errors.Is(err, ErrBadPayload):
		return "bad_payload", packets.ErrPayloadFormatInvalid, packets.Err3NotAuthorized
	case errors.Is(err, ErrUnavailable):
		return "unavailable", packets.ErrServerUnavailable, packets.Err3ServerUnavailable
	case errors.Is(err, errStalled):
		return writeTimedOut, packets.ErrQuotaExceeded, packets.Err3ServerUnavailable
	}
	v5 = packets.ErrProtocolViolation // mochi has no code for some
	errors.As(err, &v5)
	return protocolError, v5, packets.Err3UnsupportedProtocolVersion
}

// refusals counts by kind.
type refusals struct {
	mu     sync.Mutex // taken under any other lock
	counts map[Refusal]uint64
}

func newRefusals() map[Refusal]uint64 {
	counts := map[Refusal]uint64{}
	// At zero from the start, so that the first of each shows as an increase.
	for _, kind := range []Refusal{
		"bad_client_id", "bad_login", "not_authorized", "unavailable", "bad_topic", "bad_payload", protocolError,
		"max_packet_size", "max_connections", "max_pending_connections", connectTimedOut, writeTimedOut,
		"max_subscriptions", "max_sessions", "session_expiry", "max_retained_messages", "max_retained_bytes",
	} {
		counts[kind] = 0
	}
	return counts
}

func (r *refusals) add(kind Refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts[kind]++
}

func (r *refusals) count(err error) {
	kind, _, _ := classify(err)
	r.add(kind)
}

// answer counts err, and returns its reason codes.
func (r *refusals) answer(err error) (v5, v3 packets.Code) {
	kind, v5, v3 := classify(err)
	r.add(kind)
	v5.Reason = err.Error()
	return v5, v3
}

func (r *refusals) snapshot() map[Refusal]uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.counts)
}
