package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
)

const (
	// patience is how long the gateway gets to answer, or to deliver what it should have kept.
	patience = 30 * time.Second

	// The pause between batches leaves the guest's one processor time to commit.
	batchSize, batchPause = 16, 20 * time.Millisecond

	devicesPerHub  = 500
	retainedTopics = 200
	sessionID      = "absent"
	queueTopic     = "queue"

	// The devices of the first hub hold leases. Those of the second depend on its connection.
	leasedPrefix, heldPrefix = "leased-", "held-"
)

// clients are the connections to one run of the gateway. They tell a witness all that they see.
type clients struct {
	address string
	witness *witness
	all     []mqtt.Client
}

func wait(ctx context.Context, t mqtt.Token) error {
	select {
	case <-t.Done():
		return t.Error()
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(patience):
		return errors.New("the gateway does not answer")
	}
}

// connect makes a tool if the options have no client id.
func (c *clients) connect(ctx context.Context, o *mqtt.ClientOptions) (_ mqtt.Client, resumed bool, _ error) {
	client := mqtt.NewClient(o.AddBroker("tcp://" + c.address).SetAutoReconnect(false).SetWriteTimeout(patience).SetProtocolVersion(4))
	c.all = append(c.all, client)
	token, _ := client.Connect().(*mqtt.ConnectToken)
	if err := wait(ctx, token); err != nil {
		return nil, false, fmt.Errorf("connect: %w", err)
	}
	return client, token.SessionPresent(), nil
}

func (c *clients) close() {
	for _, client := range c.all {
		client.Disconnect(0)
	}
}

// watch subscribes to the records and the retained messages, for the rest of the run.
func (c *clients) watch(ctx context.Context) error {
	for filter, see := range map[string]func(topic string, payload []byte){"presence/#": c.witness.sawRecord, "state/#": c.witness.sawState} {
		client, _, err := c.connect(ctx, mqtt.NewClientOptions())
		if err != nil {
			return err
		}
		if err := wait(ctx, client.Subscribe(filter, 1, func(_ mqtt.Client, m mqtt.Message) { see(m.Topic(), m.Payload()) })); err != nil {
			return err
		}
	}
	return nil
}

// emptyQueue resumes the persistent session, reads what waits for it, and leaves it absent again.
func (c *clients) emptyQueue(ctx context.Context) (resumed bool, err error) {
	end, ended := fmt.Sprint("end ", c.witness.next()), make(chan struct{})
	client, resumed, err := c.connect(ctx, mqtt.NewClientOptions().SetClientID(sessionID).SetCleanSession(false).
		SetDefaultPublishHandler(func(_ mqtt.Client, m mqtt.Message) {
			if n, err := strconv.Atoi(string(m.Payload())); err == nil {
				c.witness.sawQueued(n)
			} else if string(m.Payload()) == end {
				close(ended)
			}
		}))
	if err != nil {
		return false, err
	}
	defer client.Disconnect(uint(patience.Milliseconds()))
	if !resumed {
		if err := wait(ctx, client.Subscribe(queueTopic, 1, nil)); err != nil {
			return false, err
		}
	}
	if err := wait(ctx, client.Publish(queueTopic, 1, false, end)); err != nil {
		return false, err
	}
	select {
	case <-ended:
		return resumed, nil
	case <-time.After(patience):
		return false, errors.New("the persistent session does not get a new message")
	}
}

// load publishes on four connections, until ctx ends or the gateway is gone.
func (c *clients) load(ctx context.Context, running *sync.WaitGroup) error {
	device := func(prefix string) string { return fmt.Sprint("devices/", prefix, rand.N(devicesPerHub)) }
	for id, next := range map[string]func(n int) message{
		"hub-1": func(n int) message {
			return message{topic: device(leasedPrefix) + "/bind", payload: fmt.Sprintf(`{"ttl":86400,"attributes":{"n":%d}}`, n)}
		},
		"hub-2": func(n int) message {
			if n%4 == 0 {
				return message{topic: device(heldPrefix) + "/unbind"}
			}
			return message{topic: device(heldPrefix) + "/bind", payload: fmt.Sprintf(`{"attributes":{"n":%d}}`, n)}
		},
		"retainer": func(n int) message {
			return message{topic: fmt.Sprint("state/", rand.N(retainedTopics)), payload: strconv.Itoa(n), retain: true}
		},
		"sender": func(n int) message { return message{topic: queueTopic, payload: strconv.Itoa(n)} },
	} {
		client, _, err := c.connect(ctx, mqtt.NewClientOptions().SetClientID(id))
		if err != nil {
			return err
		}
		running.Go(func() {
			for c.publishBatch(ctx, client, next) == nil {
				time.Sleep(batchPause)
			}
		})
	}
	return nil
}

type message struct {
	topic, payload string
	retain         bool
}

// publishBatch sends messages at QoS 1, and then waits for their acknowledgements.
func (c *clients) publishBatch(ctx context.Context, client mqtt.Client, next func(n int) message) error {
	var batch [batchSize]struct {
		message
		n     int
		token mqtt.Token
	}
	for i := range batch {
		m := &batch[i]
		m.n = c.witness.next()
		m.message = next(m.n)
		m.token = client.Publish(m.topic, 1, m.retain, m.payload)
	}
	for _, m := range batch {
		if err := wait(ctx, m.token); err != nil {
			return err
		}
		if m.topic == queueTopic {
			c.witness.sawAck(m.n)
		}
	}
	return nil
}
