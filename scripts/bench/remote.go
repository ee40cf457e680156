package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"example.com/rollcall/internal/report"
)

// remote has a gateway attach to a Mosquitto that retains the statuses of 100,000 plugs. It compares that
// with the broker's replay to a client that does nothing with the messages.
func remote(unattached *server) {
	const plugs = 100_000
	b := unattached.bench
	unattached.kill()
	broker := b.startMosquitto()
	broker.connect("").pipeline(plugs, func(m *message, i int) {
		m.topic, m.payload, m.qos, m.retain = fmt.Appendf(m.topic[:0], "tele/plug-%07d/LWT", scatter(i)), []byte("Online"), 1, true
	})
	var replays [2]time.Duration
	for qos := range replays {
		reader, start := broker.connect("").wide(), time.Now()
		reader.subscribe("tele/+/LWT", byte(qos))
		for range plugs {
			reader.receive()
		}
		replays[qos] = time.Since(start)
		reader.reset()
	}

	s := b.startGateway(fmt.Sprintf("remotes = [{name = 'bench', url = 'mqtt://%s', sources = ['tasmota']}]", broker.address))
	url := s.api() + "status"
	status := awaitStatus(url, func(st report.Status) bool { return st.Devices.Reporting == plugs })
	took := status.Now.Sub(status.Remotes[0].Since)
	s.report("100,000 devices on a remote: from connecting until all are on disk", took.Seconds(), "s")
	for qos, replay := range replays {
		s.report(fmt.Sprint("100,000 devices on a remote: the broker replays them at QoS ", qos), replay.Seconds(), "s")
		s.report(fmt.Sprint("100,000 devices on a remote: the gateway's time, in replays at QoS ", qos), took.Seconds()/replay.Seconds(), "")
	}
	awaitStatus(url, func(st report.Status) bool { return st.Remotes[0].CaughtUp })
	s.report("100,000 devices on a remote: peak memory", s.peak(), "MB")
}

func awaitStatus(url string, ok func(report.Status) bool) report.Status {
	for start := time.Now(); time.Since(start) < answerTimeout; time.Sleep(20 * time.Millisecond) {
		var status report.Status
		resp := must(http.Get(url)) //nolint:bodyclose // It is closed below.
		check(json.NewDecoder(resp.Body).Decode(&status))
		check(resp.Body.Close())
		if ok(status) {
			return status
		}
	}
	panic(failure{fmt.Errorf("%s does not come to what is wanted", url)})
}
