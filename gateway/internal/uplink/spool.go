package uplink

import (
	"context"
	"log/slog"
	"time"

	"example.com/rollcall/internal/eventlog"
	"example.com/rollcall/internal/pack"
	"example.com/rollcall/internal/wakeup"
)

// spoolCloseTime is how long a stop waits for the disk to take the spool's last messages.
const spoolCloseTime = 10 * time.Second

// spoolVersion keeps a rollcall that knows only format 1 from sending messages without their
// properties, or after their expiry.
const spoolVersion = 2

// A spool queues the messages to be forwarded, under the site's own topics. Each is one
// event of a log, in package pack's encoding:
//
//	flags: retain, has properties, UTF-8 | topic | payload
//
// A message without properties or expiry ends there, as all do in format 1. Any other
// continues with:
//
//	expiry interval | date of expiry | content type | response topic | correlation data | (name | value)...
//
// The times are milliseconds. The interval is 0 for a message that never expires.
type spool struct {
	*eventlog.Reader // A message is acknowledged once the centre has answered it.

	events *eventlog.Log
	ready  wakeup.Signal // ready says that next may have more to return.
	log    *slog.Logger

	// A stored date is that of opened plus the time since on the monotonic clock, so
	// setting the system's date does not affect the messages of this run.
	opened time.Time
}

func openSpool(cfg Config) (*spool, error) {
	events, err := eventlog.Open(eventlog.Config{
		Name: "spool", Dir: cfg.SpoolDir, MaxBytes: cfg.MaxSpoolBytes, Version: spoolVersion, Log: cfg.Log,
	})
	if err != nil {
		return nil, err
	}
	return &spool{Reader: events.NewReader(0), events: events, ready: wakeup.New(), log: cfg.Log, opened: time.Now()}, nil
}

func (s *spool) put(m message) {
	s.events.Append(s.encode(m))
	s.ready.Notify()
}

// next returns the next message, and the number with which to acknowledge it.
func (s *spool) next() (m message, number uint64, ok bool) {
	for e, ok := s.Next(); ok; e, ok = s.Next() {
		m, err := s.decode(e.Data)
		if err == nil {
			return m, e.Number, true
		}
		s.log.Warn("part of the spool is lost", "lost", 1, "error", err)
	}
	return message{}, 0, false
}

func (s *spool) encode(m message) []byte {
	p, hasProperties := m.Properties, m.PropertiesSize() > 0
	b := pack.AppendUint(make([]byte, 0, m.Size()+16), pack.Flags(m.Retain, hasProperties, p.UTF8))
	b = pack.AppendString(pack.AppendString(b, m.Topic), m.Payload)
	if !hasProperties {
		return b
	}
	var interval, date int64
	if !m.Expires.IsZero() {
		interval, date = max(m.Expiry().Milliseconds(), 1), s.opened.UnixMilli()+m.Expires.Sub(s.opened).Milliseconds()
	}
	b = pack.AppendInt(pack.AppendInt(b, interval), date)
	b = pack.AppendString(pack.AppendString(pack.AppendString(b, p.ContentType), p.ResponseTopic), p.CorrelationData)
	for _, pair := range p.User {
		b = pack.AppendString(pack.AppendString(b, pair[0]), pair[1])
	}
	return b
}

func (s *spool) decode(data []byte) (m message, err error) {
	var hasProperties bool
	r, p := pack.NewReader(data), &m.Properties
	r.Flags(&m.Retain, &hasProperties, &p.UTF8)
	m.Topic, m.Payload = r.String(), r.Raw()
	if !hasProperties {
		return m, r.Err()
	}
	if interval, date := r.Int(), r.Int(); interval > 0 {
		// The interval caps the time left, in case the machine has started with an old date.
		left := min(date-s.opened.UnixMilli()-time.Since(s.opened).Milliseconds(), interval)
		m.Expires = time.Now().Add(time.Duration(left) * time.Millisecond)
	}
	p.ContentType, p.ResponseTopic, p.CorrelationData = r.String(), r.String(), r.Raw()
	for r.More() {
		p.User = append(p.User, [2]string{r.String(), r.String()})
	}
	return m, r.Err()
}

func (s *spool) close() {
	ctx, cancel := context.WithTimeout(context.Background(), spoolCloseTime)
	defer cancel()
	s.events.Close(ctx)
}
