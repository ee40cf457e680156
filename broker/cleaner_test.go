package broker_test

import (
	"fmt"
	"testing"
	"time"

	"example.com/rollcall/internal/mqtttest"
)

func TestShortQueueOutlastsOthersThatFillTheLog(t *testing.T) {
	const limit = 1 << 20
	for name, tt := range map[string]struct{ sessions, topics, messages, size int }{
		"large messages for one":     {1, 1, 8, limit / 3},
		"large messages for each":    {20, 20, 40, limit / 8},
		"large messages for all":     {20, 1, 10, limit / 8},
		"many queues of some length": {mqtttest.ShortOr(50, 100), mqtttest.ShortOr(50, 100), mqtttest.ShortOr(2000, 4000), 1000},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				r := startWithLog(t, withDisk(limit))
				for i := range tt.sessions {
					r.leave(fmt.Sprint("busy-", i), fmt.Sprint("busy/", i%tt.topics), 1)
				}
				r.leave("quiet", "quiet", 1)
				for round := range 4 {
					for i := range tt.messages / 4 {
						r.send(fmt.Sprint("busy/", i%tt.topics), i, i+1, tt.size)
					}
					r.send("quiet", 5*round, 5*round+5, 100)
					time.Sleep(2 * time.Second)
				}

				atMost(t, "bytes in the files", r.queues.Stats().Bytes, limit)
				atMost(t, "bytes in the files at their peak", r.queues.peak.Load(), int64(limit+limit/4+2*tt.size))
				r.expectNumbers(r.connect(persistent("quiet")), 0, 20)
			})
		})
	}
}
