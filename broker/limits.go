package broker

import (
	"math"
	"time"
)

// Limits bounds what clients can make the broker hold.
type Limits struct {
	// MaxPacketSize is the largest packet accepted, in bytes. A larger one ends
	// its connection.
	MaxPacketSize int

	// MaxConnections caps the connected clients. One more is refused, unless it
	// takes over a client id.
	MaxConnections int

	// MaxPendingConnections caps the sockets that have yet to send CONNECT. To
	// make room the oldest is closed, once it has had a second.
	MaxPendingConnections int

	// ConnectTimeout is how long a socket may take to send CONNECT.
	ConnectTimeout time.Duration

	// WriteTimeout is how long a client may leave a full socket unread before
	// it is closed.
	WriteTimeout time.Duration

	// MaxSubscriptions caps one client's filters. Further ones are refused.
	MaxSubscriptions int

	// MaxSessions caps the sessions that outlive their connection. A CONNECT
	// that asks for one more is refused.
	MaxSessions int

	// SessionExpiry is the longest that a session outlives its connection.
	SessionExpiry time.Duration

	// MaxQueuedMessages caps the messages that wait for one subscriber. Past it,
	// or past a quarter of MaxQueuedBytes, new messages for that subscriber are
	// dropped, retained or not. The Feed's messages, and the retained ones for a
	// new subscription, are read when their turn comes and do not wait in the queue.
	//
	// MaxQueuedBytes caps the memory of the messages for all subscribers, in which
	// each counts once. When it is used up, the subscribers that are stalled or
	// away lose their newest messages, beginning with those who hold most. One
	// that is stalled in the middle of a large message may be disconnected.
	//
	// MaxQueuedBytes also sizes two budgets of their own. The packets over 4 KiB that are being
	// read may take half of MaxQueuedBytes, or twice MaxPacketSize if that is more. A packet that
	// does not fit waits in its socket, and after a minute its client is disconnected. While any
	// packet waits, a client that needs more than ten seconds to send its own is disconnected.
	//
	// The bytes that wait for sockets, and the lists of unacknowledged messages, may take half of
	// MaxQueuedBytes, or 4 MiB if that is more. Past that, every client is sent less at a time.
	MaxQueuedMessages int
	MaxQueuedBytes    int

	// MaxRetainedMessages and MaxRetainedBytes cap the retained messages that
	// clients publish. Past either, expired ones are deleted. If that makes no
	// room, a message that would add to them is refused.
	MaxRetainedMessages int
	MaxRetainedBytes    int

	// MaxTopicAliases caps the topic aliases of an MQTT 5 connection, in each
	// direction. A client that uses a higher one is closed. Zero turns them off.
	MaxTopicAliases int

	// MaxKeepalive replaces a client's keepalive if that is longer, or if the client
	// has none. Only an MQTT 5 client can be told. Zero is no limit.
	MaxKeepalive time.Duration

	// MaxPublishRate caps the messages a second on each connection, which may send
	// a second's worth at once. Past it, the client is read more slowly. Zero is no limit.
	MaxPublishRate int

	// MaxStoredBytes caps [Config].Queues, and is 256 MiB if it is zero. Past it, the
	// sessions with long queues lose their oldest messages. Messages that are in the log
	// count against MaxQueuedMessages, and not against MaxQueuedBytes.
	MaxStoredBytes int64
}

// DefaultLimits returns limits above what a site of 10,000 connections needs.
func DefaultLimits() Limits {
	return Limits{
		MaxPacketSize:         2 << 20,
		MaxConnections:        20_000,
		MaxPendingConnections: 4096,
		MaxSessions:           50_000,
		ConnectTimeout:        10 * time.Second,
		WriteTimeout:          time.Minute,
		MaxSubscriptions:      10_000,
		SessionExpiry:         7 * 24 * time.Hour,
		MaxQueuedMessages:     100_000,
		MaxQueuedBytes:        64 << 20,
		MaxRetainedMessages:   250_000,
		MaxRetainedBytes:      64 << 20,
		MaxTopicAliases:       16,
		MaxStoredBytes:        256 << 20,
	}
}

// topicAliases returns MaxTopicAliases within what a CONNACK can say.
func (l *Limits) topicAliases() int { return min(max(l.MaxTopicAliases, 0), math.MaxUint16) }

// keepAlive returns the keepalive that holds for a client that asks for requested. It is
// one that a CONNACK can say: whole seconds, in 16 bits.
func (l *Limits) keepAlive(requested time.Duration) time.Duration {
	if l.MaxKeepalive <= 0 || requested > 0 && requested <= l.MaxKeepalive {
		return requested
	}
	return min(max(l.MaxKeepalive.Truncate(time.Second), time.Second), math.MaxUint16*time.Second)
}
