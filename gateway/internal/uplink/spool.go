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

// A spool queues the messages to be forwarded, under the site's own topics. Each is one
// event of a log, in package pack's encoding:
//
//	retain flag | topic | payload
type spool struct {
	*eventlog.Reader // acknowledges what the centre has answered

	events *eventlog.Log
	ready  wakeup.Signal // says that next may have more to return
	log    *slog.Logger
}

func openSpool(cfg Config) (*spool, error) {
	events, err := eventlog.Open(eventlog.Config{Name: "spool", Dir: cfg.SpoolDir, MaxBytes: cfg.MaxSpoolBytes, Log: cfg.Log})
	if err != nil {
		return nil, err
	}
	return &spool{Reader: events.NewReader(0), events: events, ready: wakeup.New(), log: cfg.Log}, nil
}

func (s *spool) put(m message) {
	data := pack.AppendUint(make([]byte, 0, len(m.topic)+len(m.payload)+16), pack.Flags(m.retain))
	s.events.Append(pack.AppendString(pack.AppendString(data, m.topic), m.payload))
	s.ready.Notify()
}

// next returns the next message, and the number with which to acknowledge it.
func (s *spool) next() (m message, number uint64, ok bool) {
	for e, ok := s.Next(); ok; e, ok = s.Next() {
		r := pack.NewReader(e.Data)
		r.Flags(&m.retain)
		m.topic, m.payload = r.String(), r.Raw()
		if r.Err() == nil {
			return m, e.Number, true
		}
		s.log.Warn("part of the spool is lost", "lost", 1, "error", r.Err())
	}
	return message{}, 0, false
}

func (s *spool) close() {
	ctx, cancel := context.WithTimeout(context.Background(), spoolCloseTime)
	defer cancel()
	s.events.Close(ctx)
}
