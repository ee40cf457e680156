package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/eclipse/paho.golang/paho"
	"golang.org/x/sync/errgroup"

	"example.com/rollcall/internal/wire"
)

type simulateCmd struct {
	gatewayFlags
	Devices  int           `default:"20" placeholder:"N" help:"How many devices in all, hubs included. Default: ${default}."`
	Duration time.Duration `placeholder:"TIME" help:"Stop after this long, such as 30s. Default: run until Ctrl-C."`
}

func (s *simulateCmd) Validate() error {
	switch {
	case s.Devices < 1:
		return errors.New("--devices must be at least 1")
	case s.Duration < 0:
		return errors.New("--duration must not be negative")
	}
	return nil
}

func (s *simulateCmd) Run(ctx context.Context, con console) error {
	d, err := s.dialer(ctx, con)
	if err != nil {
		return err
	}
	if s.Duration > 0 {
		// Not a deadline, which a dial can notice before ctx itself has ended.
		var stop context.CancelFunc
		ctx, stop = context.WithCancel(ctx)
		defer stop()
		defer time.AfterFunc(s.Duration, stop).Stop()
	}

	f := planFleet(s.Devices)
	fmt.Fprintf(con.out, "Connecting to %s:\n%s", d.address, f)
	if s.User != "" || s.CertFile != "" {
		// An admin would be let in, but as a tool, which gets no record.
		fmt.Fprintln(con.err, `The user needs role = "hub", clients = ["sim-*"] and devices = ["sim-*"].`)
	}
	group, running := errgroup.WithContext(ctx)
	err = f.start(running, group, d)
	if err == nil {
		fmt.Fprintln(con.out, `All connected. See them with "rollcall watch". Ctrl-C disconnects them.`)
	} else {
		group.Go(func() error { return err }) // sends home those that did connect
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	fmt.Fprintln(con.out, "All disconnected.")
	return nil
}

// A fleet counts the devices of each kind.
type fleet struct{ steady, flaky, hubs, sensors int }

// planFleet divides n devices. However large n is, the connections stay under
// the usual limit of 1,024 open files; the rest go behind hubs.
func planFleet(n int) fleet {
	direct := n
	if n >= 4 {
		direct = min(n/2, 500)
	}
	f := fleet{hubs: min((n-direct+5)/6, 100), flaky: min((direct+3)/5, 5)}
	f.steady, f.sensors = direct-f.flaky, n-direct-f.hubs
	return f
}

func (f fleet) String() string {
	return fmt.Sprintf(`%7d sim-pump-*    stay connected
%7d sim-flaky-*   lose their connection every few seconds
%7d sim-hub-*     stay connected, and bind the sensors
%7d sim-sensor-*  sit behind the hubs
`, f.steady, f.flaky, f.hubs, f.sensors)
}

// start connects the fleet, and leaves each client to group until ctx ends.
func (f fleet) start(ctx context.Context, group *errgroup.Group, d *dialer) error {
	join := func(id string, live func(context.Context, *client) error) (*client, error) {
		c, err := d.connect(ctx, id)
		if err == nil {
			group.Go(func() error { return live(ctx, c) })
		}
		return c, err
	}
	for i := range f.steady {
		if _, err := join(simID("pump", i), stay); err != nil {
			return err
		}
	}
	for i := range f.hubs {
		hub, err := join(simID("hub", i), stay)
		if err != nil {
			return err
		}
		if err := f.bindSensors(ctx, hub, i); err != nil {
			return err
		}
	}
	for i := range f.flaky {
		if _, err := join(simID("flaky", i), flap); err != nil {
			return err
		}
	}
	return nil
}

func simID(kind string, i int) string { return fmt.Sprintf("sim-%s-%d", kind, i+1) }

// bindSensors binds the share of the hub with index first.
func (f fleet) bindSensors(ctx context.Context, hub *client, first int) error {
	for i := first; i < f.sensors; i += f.hubs {
		id := simID("sensor", i)
		bind := &paho.Publish{
			Topic:   wire.DeviceTopic(id, wire.VerbBind),
			QoS:     1,
			Payload: fmt.Appendf(nil, `{"attributes":{"fw":"1.%d"}}`, i%3),
		}
		if _, err := hub.Publish(ctx, bind); err != nil {
			return fmt.Errorf("bind %s: %w", id, err)
		}
	}
	return nil
}

// stay holds a connection until ctx ends.
func stay(ctx context.Context, c *client) error {
	select {
	case <-ctx.Done():
		c.leave()
		return nil
	case <-c.Done():
		return fmt.Errorf("%s lost its connection: the gateway stopped, or another simulation took its id", c.ClientID())
	}
}

// flap drops a connection and makes it again until ctx ends.
func flap(ctx context.Context, c *client) (err error) {
	id, d := c.ClientID(), c.dialer
	for pause(ctx, time.Second+rand.N(4*time.Second)) {
		c.drop()
		if !pause(ctx, time.Second+rand.N(2*time.Second)) {
			return nil
		}
		if c, err = d.connect(ctx, id); err != nil {
			return err
		}
	}
	c.leave()
	return nil
}
