package notify

import (
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"example.com/rollcall/internal/report"
)

func TestMessageReadsWellOnAPhone(t *testing.T) {
	at := place{site: "plant-1", publicURL: "https://gw.example", location: time.FixedZone("CEST", 2*60*60)}
	read := func(n report.Notification) string {
		m := at.message(&entry{Notification: n})
		return m.title + "\n" + m.body() + "\n" + m.link
	}
	hub := notification("opened 17")
	in := &hub.Data
	in.Kind, in.Subject, in.Name, in.Severity, in.Down = report.KindHub, "hub-3", "North hub", report.Critical, 501
	in.Devices = strings.Fields("hub-3 pump-1 pump-2 pump-3 pump-4 pump-5")
	in.Summary, in.Cause = "North hub lost its connection.", "Its power or its network failed."
	equal(t, "opening", read(hub), `[plant-1] Down: North hub (501 devices)
North hub lost its connection.
Since: Sun 5 Jul 03:02 CEST
Likely cause: Its power or its network failed.
Devices: hub-3, pump-1, pump-2, pump-3, pump-4 and 496 more
Incident 17 at plant-1, critical
https://gw.example/#/incidents/17`)

	in.Devices, in.Down = in.Devices[1:], 500 // The hub itself is there.
	contains(t, read(hub), "] Down: 500 devices behind North hub\n")
	in.Subject, in.Name, in.Devices, in.Down = "", "", in.Devices[:1], 1 // The channel may not know the hub.
	contains(t, read(hub), "] Down: pump-1 behind a hub\n")

	contains(t, read(notification("repeated 1")), "] Still down: pump-1\n", "Since: Sun 5 Jul 03:02 CEST (1 h 15 min)\n")
	end := notification("resolved 1")
	contains(t, read(end), "] Resolved: pump-1\n", "Resolved: Sun 5 Jul 04:17 CEST (1 h 15 min)\n")
	end.Data.Resolved = end.Data.Since.Add(-time.Hour) // The clock was set back.
	contains(t, read(end), "Resolved: Sun 5 Jul 02:02 CEST\n")
}

func FuzzNamesStayOneShortLine(f *testing.F) {
	f.Add(markup)
	f.Add(strings.Repeat("é\xff", 500))
	f.Fuzz(func(t *testing.T, text string) {
		n := notification("opened 1")
		n.Data.Name, n.Data.Summary, n.Data.Cause, n.Data.Devices = text, text, text, []string{text}
		at, e := place{site: text, location: time.UTC}, &entry{Notification: n}
		for _, m := range []message{at.message(e), at.summary([]*entry{e})} {
			for _, line := range append(m.lines, m.title) {
				if !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl) || len(line) > maxLineBytes+20 {
					t.Errorf("a line reads %q", line)
				}
			}
		}
	})
}
