package uplink

import (
	"context"
	"net/url"
	"sync"
	"time"

	"example.com/rollcall/gateway/internal/mqttclient"
	"example.com/rollcall/internal/wakeup"
)

// A connection is one MQTT connection to the centre, and the goroutines that work over it.
type connection struct {
	*Uplink
	address    *url.URL
	client     *mqttclient.Conn
	ctx        context.Context // ctx ends with the connection.
	wake       wakeup.Signal   // wake tells the session to look for work.
	goroutines sync.WaitGroup  // These end with ctx.
}

func newConnection(ctx context.Context, u *Uplink, address *url.URL) *connection {
	client := mqttclient.NewConn(ctx)
	return &connection{Uplink: u, address: address, client: client, ctx: client.Context(), wake: wakeup.New()}
}

// options adds those that every connection shares.
func (c *connection) options(o mqttclient.Options) mqttclient.Options {
	o.Login, o.MaxPacketSize, o.Peer, o.Dial = c.cfg.Login, c.cfg.MaxPacketSize, "centre", c.cfg.dial
	return o
}

// connect dials the centre and logs in.
func (c *connection) connect(o mqttclient.Options) error {
	return c.client.Connect(c.stopping, c.address, c.options(o))
}

func (c *connection) end(cause error) { c.client.End(cause) }

// close ends the connection at once, and waits for its goroutines.
func (c *connection) close() {
	c.client.Close()
	c.goroutines.Wait()
}

func (c *connection) wakeAfter(d time.Duration) { time.AfterFunc(d, c.wake.Notify) }
