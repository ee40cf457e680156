package uplink

import (
	"example.com/rollcall/gateway/internal/mqttclient"
	"example.com/rollcall/internal/report"
)

// A forwarder reads the spool from its oldest message that has no answer.
type forwarder struct {
	*connection
	echoes *echoes
}

func newForwarder(c *connection, e *echoes) *forwarder {
	c.spool.Rewind()
	return &forwarder{connection: c, echoes: e}
}

func (f *forwarder) next() *delivery {
	if f.cfg.Protocol == mqttclient.MQTT311 && f.echoes.full() {
		return nil
	}
	queued, number, ok := f.spool.next()
	if !ok {
		return nil
	}
	m := queued
	m.Topic = f.topics.prefix + queued.Topic
	echoed := f.cfg.Protocol == mqttclient.MQTT311 && matchAny(f.cfg.Receive, queued.Topic)
	if echoed {
		f.echoes.expect(m)
	}
	return &delivery{message: m, answered: func(refusal error) {
		f.spool.Ack(number)
		if refusal == nil {
			f.update(func(s *report.Uplink) { s.Forwarded++ })
		} else if echoed {
			f.echoes.take(m)
		}
	}}
}
