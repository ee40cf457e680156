package uplink_test

import (
	"fmt"
	"testing"
	"time"

	"example.com/rollcall/broker"
	"example.com/rollcall/internal/mqtttest"
)

func TestExpiryCountsDownInTheSpoolAndOverARestart(t *testing.T) {
	withRig(t, quirks{}, func(t *testing.T, r *rig) {
		r.open()
		for _, seconds := range []int{10, 100, 60, 0, 5} {
			m := &broker.Message{Topic: fmt.Sprintf("data/%d", seconds)}
			m.SetExpiry(time.Duration(seconds) * time.Second)
			r.must(m.SetProperties(broker.Properties{ContentType: "text/plain"}))
			r.link.Observe(m)
		}
		time.Sleep(20 * time.Second)
		r.close()
		time.Sleep(40 * time.Second)
		r.connect()
		time.Sleep(time.Minute)

		var got []string
		r.centre.whenIdle(func() {
			for _, m := range r.centre.forwarded {
				got = append(got, m.Topic, m.Properties.ContentType)
				if left := m.Properties.MessageExpiry; left != nil {
					got = append(got, fmt.Sprint(*left))
				}
			}
		})
		// Three more seconds pass while the uplink looks for a checkpoint and audits the centre.
		mqtttest.Equal(t, "messages", fmt.Sprint(got), "[sites/plant/data/100 text/plain 37 sites/plant/data/0 text/plain]")
		s := r.link.Status()
		mqtttest.Equal(t, "forwarded, expired, refused and waiting", fmt.Sprint(s.Forwarded, s.Expired, s.Refused, s.SpoolMessages), "2 3 0 0")
	})
}
