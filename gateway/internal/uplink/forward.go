package uplink

import "example.com/rollcall/internal/report"

// A forwarder reads the spool from its oldest message that has no answer.
type forwarder struct {
	*link
	echoes *echoes
	sent   uint64
}

func (f *forwarder) next() *parcel {
	if f.cfg.Protocol == MQTT311 && f.echoes.full() {
		return nil
	}
	queued, ok := f.spool.Next(f.sent)
	if !ok {
		return nil
	}
	f.sent = queued.Number
	m := message{f.topics.prefix + queued.Topic, queued.Payload, queued.Retain}
	echoed := f.cfg.Protocol == MQTT311 && matchAny(f.cfg.Receive, queued.Topic)
	if echoed {
		f.echoes.expect(m)
	}
	return &parcel{message: m, answered: func(refusal error, _ bool) {
		if f.spool.Ack(queued.Number); refusal == nil {
			f.update(func(s *report.Uplink) { s.Forwarded++ })
		} else if echoed {
			f.echoes.take(m)
		}
	}}
}
