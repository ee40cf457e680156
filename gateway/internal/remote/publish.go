package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/rollcall/gateway/internal/mqttclient"
	"example.com/rollcall/gateway/internal/records"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wakeup"
	"example.com/rollcall/internal/wire"
)

// drainTime is how long the last records get at a stop.
const drainTime = 3 * time.Second

// publish keeps presence/<id> on the broker until the connection ends or the gateway stops, and returns which.
// Each connection sends every record, since the broker may have lost them.
func (s *session) publish() error {
	defer context.AfterFunc(s.stopping, func() { time.AfterFunc(drainTime, func() { s.conn.End(errStopped) }) })()
	for {
		if err := s.publishFromStart(); !errors.Is(err, records.ErrLost) {
			return err
		}
	}
}

func (s *session) publishFromStart() error {
	changed := wakeup.New()
	cursor := s.cfg.Records.Follow(records.Position{DeletedAfter: s.cfg.Records.Head()}, changed.Notify)
	defer cursor.Close()
	var forgotten []report.Change
	for id := range s.written {
		if _, exists := s.cfg.Records.Get(id); !exists {
			forgotten = append(forgotten, report.Change{Record: wire.Record{Device: id}, Forgotten: true})
		}
	}
	if err := s.send(forgotten); err != nil {
		return err
	}
	for {
		stopping := s.stopping.Err() != nil // The gateway commits its last records before it stops the remote.
		changes, err := cursor.Next()
		if err == nil {
			err = s.send(changes)
		}
		switch {
		case err != nil:
			return err
		case len(changes) > 0:
			continue
		case stopping:
			s.conn.Disconnect()
			return errStopped
		}
		select {
		case <-changed:
		case <-s.stopping.Done():
		case <-s.conn.Context().Done():
			return context.Cause(s.conn.Context())
		}
	}
}

// send publishes those of the changes that are this remote's, and waits for the answers. The record
// of a device that has been forgotten, or has moved to another broker, is cleared.
func (s *session) send(changes []report.Change) error {
	var pending []delivery
	for _, c := range changes {
		m := mqttclient.Message{Topic: wire.PresenceRoot + "/" + wire.EscapeForAnyBroker(c.Device), Retain: true}
		if _, wasWritten := s.written[c.Device]; !c.Forgotten && c.Origin.Remote == s.cfg.Name {
			m.Payload, s.written[c.Device] = c.AppendJSON(nil), struct{}{}
		} else if !wasWritten {
			continue
		}
		pending = append(pending, delivery{c.Device, m.Payload == nil, s.conn.Publish(m)})
		if len(pending) >= s.conn.Window() {
			if err := s.await(pending[0]); err != nil {
				return err
			}
			pending = pending[1:]
		}
	}
	for _, d := range pending {
		if err := s.await(d); err != nil {
			return err
		}
	}
	return nil
}

// A delivery is a record or a deletion that the broker has yet to answer.
type delivery struct {
	device  string
	clears  bool
	receipt mqttclient.Receipt
}

var errNoAnswer = fmt.Errorf("no answer from the broker for %v", mqttclient.AnswerTimeout)

func (s *session) await(d delivery) error {
	ctx, cancel := context.WithTimeoutCause(s.conn.Context(), mqttclient.AnswerTimeout, errNoAnswer)
	defer cancel()
	switch err := d.receipt(ctx); {
	case errors.Is(err, mqttclient.ErrRefused):
		s.log.Warn("remote refuses a record; its account needs to publish to presence/+", "device", d.device, "error", err)
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return err
	default:
		s.published.Add(1)
	}
	if d.clears {
		if r, exists := s.cfg.Records.Get(d.device); !exists || r.Origin.Remote != s.cfg.Name {
			delete(s.written, d.device)
		}
	}
	return nil
}
