package gateway

import (
	"example.com/rollcall/broker"
	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/notify"
)

// openNotifier makes the notifier, which takes notifications at once and sends them once it is started.
func (p *parts) openNotifier() error {
	plan, err := notify.Load(config.ForNotify(p.cfg))
	if err != nil {
		return err
	}
	p.notifier, err = notify.Open(notify.Config{
		Dir: config.ForOutbox(p.cfg), StoreID: p.store.ID(), Publish: p.publishNotification, Log: p.log,
		Problem: func() error { return p.store.Stats().Err },
	}, plan)
	return err
}

// publishNotification publishes as a client at the site would, so that the uplink can forward the message.
func (p *parts) publishNotification(topic string, payload []byte) error {
	m := &broker.Message{Topic: topic, Payload: payload, QoS: 1}
	if err := p.server.Deliver(m); err != nil {
		return err
	}
	p.observe(m)
	return nil
}
