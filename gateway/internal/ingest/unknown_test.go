package ingest_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
)

func unknownPayloads(s *sitetest.Site) (status report.Status) {
	synctest.Wait()
	s.Ingest.UnknownPayloads().FillStatus(&status)
	return status
}

func TestUnknownPayloadsAndWillsAreCountedAndLoggedOnce(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		c := s.Firmware("DVES_1", sitetest.PlugLWT, "Online", "Hors ligne")
		c.Retain(sitetest.PlugLWT, "")
		c.Tell("tele/plug1/STATE", "{}")
		mqtttest.Equal(t, "count of known payloads", unknownPayloads(s).Broker.UnknownPayloads, 0)

		c.Retain(sitetest.PlugLWT, "En ligne")
		c.Reset()
		status := unknownPayloads(s)
		mqtttest.Equal(t, "count", status.Broker.UnknownPayloads, 2)
		mqtttest.Equal(t, "entries", len(status.UnknownPayloads), 1)
		got := *s.Ingest.UnknownPayloads().Of(sitetest.Plug)
		mqtttest.Equal(t, "entry", got, report.UnknownPayload{
			Device: sitetest.Plug, Topic: sitetest.PlugLWT, Payload: "Hors ligne", Bytes: 10, Count: 2, Time: status.UnknownPayloads[0].Time,
		})
		mqtttest.Equal(t, "log lines", strings.Count(s.Log.String(), "its source does not know"), 1)
	})
}

func TestUnknownPayloadsAreBounded(t *testing.T) {
	withPresets(t, func(s *sitetest.Site) {
		c := s.Tool()
		for i := range report.MaxListed + 1 {
			c.Tell(fmt.Sprintf("tele/plug%d/LWT", i), "\xff"+strings.Repeat("x", 1000))
		}
		status := unknownPayloads(s)
		mqtttest.Equal(t, "count", status.Broker.UnknownPayloads, report.MaxListed+1)
		mqtttest.Equal(t, "entries", len(status.UnknownPayloads), report.MaxListed)
		newest := status.UnknownPayloads[0]
		mqtttest.Equal(t, "newest", newest.Device, "plug100")
		mqtttest.Equal(t, "payload", newest.Payload, "\uFFFD"+strings.Repeat("x", report.MaxUnknownPayload-1))
		mqtttest.Equal(t, "size", newest.Bytes, 1001)
		mqtttest.Equal(t, "oldest", s.Ingest.UnknownPayloads().Of("plug0"), nil)
		s.ExpectDevices(s.Live)
	})
}
