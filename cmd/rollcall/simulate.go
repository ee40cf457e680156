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
		// A timer cancels ctx. A dial could notice a deadline before ctx itself has ended.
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
		group.Go(func() error { return err }) // this disconnects those that did connect
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	fmt.Fprintln(con.out, "All disconnected.")
	return nil
}

// A fleet counts the devices of each kind.
type fleet struct{ steady, flaky, dying, hubs, sensors int }

// planFleet divides n devices. However large n is, the connections stay under
// the usual limit of 1,024 open files; the rest go behind hubs.
func planFleet(n int) fleet {
	direct := n
	if n >= 4 {
		direct = min(n/2, 500)
	}
	rest := n - direct
	f := fleet{hubs: min((rest+5)/6, max(4, rest/500), 100), flaky: min((direct+3)/5, 5), dying: min(direct/3, 3)}
	f.steady, f.sensors = direct-f.flaky-f.dying, rest-f.hubs
	return f
}

func (f fleet) String() string {
	return fmt.Sprintf(`%7d sim-pump-*    stay connected
%7d sim-flaky-*   lose their connection every few seconds
%7d sim-meter-*   go down, each in its own way, and stay down
%7d sim-hub-*     bind the sensors; the last is lost now and then
%7d sim-sensor-*  sit behind the hubs
`, f.steady, f.flaky, f.dying, f.hubs, f.sensors)
}

// A behaviour is what a client does once connected. It ends the connection.
type behaviour func(context.Context, *client) error

// start connects the fleet, and leaves each client to group until ctx ends.
func (f fleet) start(ctx context.Context, group *errgroup.Group, d *dialer) error {
	for _, m := range f.members() {
		c, err := m.join(ctx, d)
		if err != nil {
			return err
		}
		group.Go(func() error { return m.behave(ctx, c) })
	}
	return nil
}

// A member is a device with a connection of its own.
type member struct {
	id      string
	sensors []int // the sensors that it binds
	behave  behaviour
}

func (f fleet) members() (all []member) {
	for i := range f.steady {
		all = append(all, member{id: simID("pump", i), behave: stay})
	}
	for i := range f.hubs {
		hub := member{id: simID("hub", i), behave: stay}
		for sensor := i; sensor < f.sensors; sensor += f.hubs {
			hub.sensors = append(hub.sensors, sensor)
		}
		if i == f.hubs-1 {
			hub.behave = hub.comeAndGo(10*time.Second, interval{40 * time.Second, time.Minute}, interval{45 * time.Second, 90 * time.Second})
		}
		all = append(all, hub)
	}
	for i := range f.flaky {
		m := member{id: simID("flaky", i)}
		up := interval{time.Second, 5 * time.Second}
		m.behave = m.comeAndGo(up.draw(), interval{time.Second, 3 * time.Second}, up)
		all = append(all, m)
	}
	for i, death := range []behaviour{breakOff, signOff, letLeaseExpire}[:f.dying] {
		all = append(all, member{id: simID("meter", i), behave: death})
	}
	return all
}

func simID(kind string, i int) string { return fmt.Sprintf("sim-%s-%d", kind, i+1) }

// join connects m and binds its sensors.
func (m member) join(ctx context.Context, d *dialer) (*client, error) {
	c, err := d.connect(ctx, m.id)
	if err != nil {
		return nil, err
	}
	for _, i := range m.sensors {
		if err := c.bind(ctx, simID("sensor", i), fmt.Sprintf(`{"attributes":{"fw":"1.%d"}}`, i%3)); err != nil {
			c.leave()
			return nil, err
		}
	}
	return c, nil
}

func (c *client) bind(ctx context.Context, id, payload string) error {
	bind := &paho.Publish{Topic: wire.DeviceTopic(id, wire.VerbBind), QoS: 1, Payload: []byte(payload)}
	if _, err := c.Publish(ctx, bind); err != nil {
		return fmt.Errorf("bind %s: %w", id, err)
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

// An interval is a range of durations to draw from.
type interval struct{ least, most time.Duration }

func (i interval) draw() time.Duration { return i.least + rand.N(i.most-i.least) }

// comeAndGo drops m's connection after first, and from then on has it down and
// up in turn until ctx ends.
func (m member) comeAndGo(first time.Duration, down, up interval) behaviour {
	return func(ctx context.Context, c *client) (err error) {
		for wait := first; pause(ctx, wait); wait = up.draw() {
			c.drop()
			if !pause(ctx, down.draw()) {
				return nil
			}
			c, err = m.join(ctx, c.dialer)
			if err != nil {
				return err
			}
		}
		c.leave()
		return nil
	}
}

func breakOff(ctx context.Context, c *client) error {
	pause(ctx, time.Second)
	c.drop()
	return nil
}

func signOff(ctx context.Context, c *client) error {
	pause(ctx, 2*time.Second)
	c.leave()
	return nil
}

func letLeaseExpire(ctx context.Context, c *client) error {
	defer c.leave()
	return c.bind(ctx, c.ClientID(), `{"ttl":3}`)
}
