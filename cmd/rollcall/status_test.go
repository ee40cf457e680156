package main

import (
	"strings"
	"testing"

	"example.com/rollcall/internal/report"
)

func TestUnknownPayloadIsShownAsText(t *testing.T) {
	p := report.UnknownPayload{Device: "plug1", Topic: "tele/\x1b[2J/LWT", Payload: "off\n\x1b[2J\x00", Bytes: 500, Count: 3}
	status := report.Status{UnknownPayloads: []report.UnknownPayload{p}, Broker: report.Broker{UnknownPayloads: 7}}
	var out strings.Builder
	err := show(console{out: &out}, jsonFlag{}, status, func(t *table) {
		statusRows(t, status)
		deviceRows(t, report.Device{UnknownPayload: &p})
	})
	if err != nil {
		t.Fatal(err)
	}
	const row = `"off\n\x1b[2J\x00"... (500 bytes) on tele/\u001b[2J/LWT`
	if text := out.String(); strings.Count(text, row) != 2 || !strings.Contains(text, "7 of the payloads") {
		t.Errorf("got\n%s", text)
	}
}
