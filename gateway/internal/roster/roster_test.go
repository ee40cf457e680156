package roster_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"example.com/rollcall/gateway/internal/config"
	"example.com/rollcall/gateway/internal/presence"
	"example.com/rollcall/gateway/internal/roster"
	"example.com/rollcall/gateway/internal/sitetest"
	"example.com/rollcall/internal/mqtttest"
	"example.com/rollcall/internal/report"
	"example.com/rollcall/internal/wire"
)

var (
	neverSeen = mqtttest.Offline(wire.NeverSeen, "")
	replace   = roster.ImportOptions{Replace: true}
)

type site struct{ *sitetest.Site }

func withSite(t *testing.T, test func(site), options ...sitetest.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(site{sitetest.Start(t, options...)}) })
}

// load imports a file, and returns the counts of what was added, changed, removed and unchanged.
func (s site) load(file string, o roster.ImportOptions) string {
	s.T.Helper()
	done, err := s.Roster.Import(s.T.Context(), []byte(file), o)
	if err != nil {
		s.T.Fatalf("import %.200q: %v", file, err)
	}
	return fmt.Sprint(done.Added, done.Changed, done.Removed, done.Unchanged)
}

func (s site) export() string {
	s.T.Helper()
	var entries []report.RosterEntry
	for r := range s.Records.Table.After("") {
		if r.Listed {
			entries = append(entries, report.EntryOf(r.Device, r.Listing))
		}
	}
	var file bytes.Buffer
	if err := roster.WriteCSV(&file, entries); err != nil {
		s.T.Fatal(err)
	}
	return file.String()
}

func (s site) expectRefused(file, cause string) {
	s.T.Helper()
	before := s.export()
	_, err := s.Roster.Import(s.T.Context(), []byte(file), replace)
	if err == nil || !strings.Contains(err.Error(), cause) {
		s.T.Errorf("%.100q: got %v, want an error with %q", file, err, cause)
	}
	mqtttest.Equal(s.T, "the roster after a refusal", s.export(), before)
}

func TestSpreadsheetsFileGivesTheSameAsACleanOne(t *testing.T) {
	const clean = "id,name,customer,parent,retired\n007,Pumpe Süd,acme,,\n8949000012345678901,\"Valve, 2\"\"\",,007,yes\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(
		"id\tname\tcustomer\tparent\tretired\r\n007\tPumpe Süd\tacme\t\t\r\n8949000012345678901\tValve, 2\"\t\t007\tTRUE\r\n")
	withSite(t, func(s site) {
		for _, file := range []string{
			clean, utf16, "```csv\n" + clean + "```\n",
			"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
			strings.TrimSuffix(strings.ReplaceAll(clean, "\n", "\r"), "\r"),
			"sep=;\n ID ;Name;CUSTOMER\u00a0;Parent;Retired\n007;Pumpe Süd;acme;;no\n8949000012345678901;Valve, 2\";;007;x\n",
			"\"Devices, by \"\"site\"\"\",,,\n,,,\n,id,,name,customer,parent,retired,\n\n,007,,Pumpe Süd,acme,,0,\n,,,\n,8949000012345678901,,\"Valve,\n2\"\"\",,007,1\n,,\n",
			"retired, id, name, customer, parent\nFalse, '007 , Pumpe Süd , acme\nYes, =\"8949000012345678901\", \"Valve, 2\"\"\", , =\"007\"\n",
		} {
			s.load("id\n", replace)
			s.load(file, replace)
			if got := s.export(); got != clean {
				t.Errorf("%q gives\n%s", file, got)
			}
		}
	})
}

func TestBadFileIsRefusedWithItsLineAndCause(t *testing.T) {
	withSite(t, func(s site) {
		s.load("id,parent\nrouter,\nswitch,router\n", replace)
		wide := "id"
		for i := range 17 {
			wide += fmt.Sprint(",k", i)
		}
		for file, cause := range map[string]string{
			"":                                       `no column is headed "id"`,
			"device,name\na,b\n":                     `no column is headed "id"`,
			"id\na\n\nb\na\n":                        `line 5: the id "a" is given twice, first on line 2`,
			"id\na\n8.949E+18\n":                     "line 3: a spreadsheet has turned an id into the number 8.949E+18",
			"id;parent\na;8,949E+18\n":               "line 2: a spreadsheet has turned",
			"id,name\na,b\nb,S\xfcd\n":               "line 3: this is not Unicode text",
			"i\x00d\x00\n\x00":                       "line 1: this is not Unicode text",
			"PK\x03\x04\x14\x00":                     "this is a workbook",
			"id,name\n,Pump\n":                       "line 2: the id is missing",
			"id,name\na,Pump,north\n":                `line 2: column 3 has the value "north", but no heading`,
			"id,name\na,\"Pump\nb,Valve\n":           "line 2: a cell begins with a quote that is never closed",
			"id,Line,line\n":                         `line 1: two columns are headed "line"`,
			"id,retired\na,maybe\n":                  `line 2: "retired" must be yes or no`,
			"id,parent\na,a\n":                       `line 2: the parents make a cycle: "a", then "a" again`,
			"id,parent\nx,a\na,b\nb,c\nc,a\n":        "line 5: the parents make a cycle",
			"id\n" + strings.Repeat("x", 257):        "line 2: a device id has 1 to 256 bytes",
			"id,name\na," + strings.Repeat("x", 257): "line 2: the name has 257 bytes",
			wide + "\na" + strings.Repeat(",v", 17):  "line 2: 17 labels",
		} {
			s.expectRefused(file, cause)
		}
		s.expectRefused(string(make([]byte, report.MaxRosterFile+1)), "larger than 64 MiB")
	})
}

func TestNoEntrysParentsLeadBackToIt(t *testing.T) {
	withSite(t, func(s site) {
		s.load("id,parent\nrouter,\nswitch,router\npump,switch\n", replace)
		if _, err := s.Roster.Set(report.RosterEntry{ID: "router", Parent: "pump"}); err == nil {
			t.Error("a cycle through entries that were there already was accepted")
		}
		mqtttest.Equal(t, "turning the chain around", s.load("id,parent\nrouter,switch\nswitch,\n", roster.ImportOptions{}), "0 2 0 0")
	})
}

func TestImportingAnExportChangesNothing(t *testing.T) {
	withSite(t, func(s site) {
		texts := []string{"=1+1", "-5", "@x", "'", "'=x", "'t Hooft", "a;=b", `"`, " spaced ", "a,b", "8.949E+18", "007", "'007", "id", "Süd"}
		for i, text := range texts {
			labels, err := wire.NewLabels(wire.Label{Key: "+key", Value: text + "\r\nx"})
			if err == nil {
				_, err = s.Roster.Set(report.RosterEntry{ID: text, Name: text, Labels: labels, Parent: append(texts, "")[i+1]})
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		file := s.export()
		mqtttest.Equal(t, "the import of\n"+file, s.load(file, replace), fmt.Sprint(0, 0, 0, len(texts)))
		if !strings.Contains(file, "\n'=1+1,'=1+1,'=1+1 x,'-5,") {
			t.Errorf("the export has formulas:\n%s", file)
		}
	})
}

func TestImportLeavesWhatTheFileLacksUnlessItReplaces(t *testing.T) {
	withSite(t, func(s site) {
		s.Connect("seen")
		s.Expect("seen", mqtttest.Online(""))
		s.load("id,name,customer,line\nseen,A,acme,north\nnew,B,acme,south\n", roster.ImportOptions{})
		s.Expect("new", neverSeen)
		mqtttest.Equal(t, "a merge", s.load("id,line\nseen,\nthird,west\n", roster.ImportOptions{}), "1 1 0 0")
		merged := "id,name,customer,line,parent,retired\nnew,B,acme,south,,\nseen,A,acme,,,\nthird,,,west,,\n"
		mqtttest.Equal(t, "the roster", s.export(), merged)

		mqtttest.Equal(t, "a dry run", s.load("id\nthird\n", roster.ImportOptions{Replace: true, DryRun: true}), "0 1 2 0")
		mqtttest.Equal(t, "the roster", s.export(), merged)
		mqtttest.Equal(t, "a replacement", s.load("id\nthird\n", replace), "0 1 2 0")
		s.Await("new", mqtttest.State{Deleted: true})
		if r := s.Record("seen"); !r.IsReporting || r.Name != "" || r.Labels != "" {
			t.Errorf("a device that was taken off has the record %s", r)
		}
	})
}

func TestRowsCountAgainstMaxDevices(t *testing.T) {
	withSite(t, func(s site) {
		s.Connect("seen")
		s.Expect("seen", mqtttest.Online(""))
		s.load("id\na\nb\n", replace)
		s.expectRefused("id\na\nb\nc\n", "presence.max_devices leaves no room for 1 more")
		mqtttest.Equal(t, "rows in the place of others", s.load("id\nseen\nc\nd\n", replace), "3 0 2 0")
	}, func(s *sitetest.Site) { s.Config.Presence.MaxDevices = 3 })
}

func TestLabelKeysAreLimited(t *testing.T) {
	withSite(t, func(s site) {
		header, rows := "id", ""
		for i := range 257 {
			header, rows = header+fmt.Sprint(",k", i), rows+fmt.Sprint("\nd", i, strings.Repeat(",", i+1), "v")
		}
		s.expectRefused(header+rows, "257 different label keys")
	})
}

// A crashingEngine copies the site's files, as a crash would leave them, before some of the changes.
type crashingEngine struct {
	site
	calls  int
	copies []string
}

func (e *crashingEngine) Room() int { return e.Engine.Room() }

func (e *crashingEngine) List(id string, listing wire.Listing) error {
	if e.calls%2 == 0 {
		e.crash()
	}
	e.calls++
	return e.Engine.List(id, listing)
}

func (e *crashingEngine) crash() {
	synctest.Wait()
	dir := e.T.TempDir()
	if err := os.CopyFS(dir, os.DirFS(filepath.Dir(e.Config.Storage.Path))); err != nil {
		e.T.Fatal(err)
	}
	e.copies = append(e.copies, filepath.Join(dir, filepath.Base(e.Config.Storage.Path)))
}

func TestImportIsWholeOrAbsentAfterACrash(t *testing.T) {
	withSite(t, func(s site) {
		const next = "id,name,parent,retired\nb,changed,,\nc,,b,yes\nd,,,\ne,,,\n"
		s.load("id\na\nb\n", replace)
		first := s.export()
		engine := &crashingEngine{site: s}
		r, err := roster.Open(roster.Config{Store: s.Store, Records: s.Records.Table, Engine: engine})
		if err == nil {
			_, err = r.Import(t.Context(), []byte(next), replace)
		}
		if err != nil {
			t.Fatal(err)
		}
		mqtttest.Equal(t, "crashes", len(engine.copies), 3)
		for _, path := range engine.copies {
			s.Stop()
			s.Config.Storage.Path = path
			s.Start()
			mqtttest.Equal(t, "the roster after a crash", s.export(), next)
			s.load(first, replace)
			s.Crash()
			mqtttest.Equal(t, "the roster after a later import and a crash", s.export(), first)
		}

		// These are the chunks of an import that a crash kept from counting.
		s.Store.Table("import").Put("00000000", "\x01\x01z\x00\x00\x00")
		s.Crash()
		mqtttest.Equal(t, "the roster after a crash while staging", s.export(), first)
		keys, _ := s.Store.Table("import").Size()
		mqtttest.Equal(t, "chunks left behind", keys, 0)
	})
}

func TestListedDeviceIsNeverForgotten(t *testing.T) {
	withSite(t, func(s site) {
		s.load("id\npump\n", replace)
		s.Expect("pump", neverSeen)
		s.Crash()
		s.Expect("pump", neverSeen)
		s.Connect("pump").Disconnect()
		s.Await("pump", mqtttest.Offline(wire.Disconnected, ""))
		if err := s.Engine.Forget("pump"); !errors.Is(err, presence.ErrListed) || s.Engine.ForgetIfUnchangedSince("pump", time.Hour) {
			t.Fatalf("forgetting a listed device: %v", err)
		}
		if err := s.Roster.Remove("pump"); err != nil || !errors.Is(s.Roster.Remove("pump"), roster.ErrNotListed) {
			t.Fatalf("taking it off: %v", err)
		}
		s.Expect("pump", mqtttest.Offline(wire.Disconnected, ""))
		s.Forget("pump")
	})
}

func TestChangeOfLabelChoosesTheRuleAtOnce(t *testing.T) {
	critical, _ := wire.NewLabels(wire.Label{Key: "class", Value: "crit*"})
	withSite(t, func(s site) {
		silent := mqtttest.State{Bound: true, Reason: wire.Silent}
		s.Connect("pump")
		time.Sleep(2 * time.Minute)
		s.load("id,class\npump,critical\nabsent,critical\n", replace)
		s.Await("pump", silent)
		s.load("id,class\npump,spare\n", roster.ImportOptions{})
		s.Await("pump", mqtttest.Online(""))

		s.Restart(time.Hour)
		s.Expect("absent", neverSeen)
		s.Connect("absent")
		time.Sleep(time.Minute)
		s.Await("absent", silent)
	}, sitetest.WithRule(config.Rule{Labels: critical, Strategy: config.Heartbeat, Timeout: time.Minute}))
}

func TestRetiredDeviceIsInNoCount(t *testing.T) {
	withSite(t, func(s site) {
		s.Connect("stranger")
		s.load("id,retired\na,\nb,yes\n", replace)
		synctest.Wait()
		c, _ := s.Records.Table.Census()
		mqtttest.Equal(t, "total, listed, retired, reasons", fmt.Sprint(c.Total, c.Listed, c.Retired, c.Reasons), "2 1 1 map[never_seen:1]")
	})
}

func TestHomeAssistantShowsTheNamesOfTheChosenDevices(t *testing.T) {
	withSite(t, func(s site) {
		const all = "homeassistant/#"
		s.load("id,name,room\nlamp,Hall lamp,hall\npump,Pump,\n", replace)
		if got := s.Retained(all); len(got) != 1 || !strings.Contains(got[0].Payload, `"name":"Hall lamp"`) {
			t.Errorf("got %v", got)
		}
		s.load("id,retired\nlamp,yes\n", roster.ImportOptions{})
		s.ExpectRetained(all, "")
	}, func(s *sitetest.Site) {
		s.Config.HomeAssistant.Discovery = true
		s.Config.HomeAssistant.Labels, _ = wire.NewLabels(wire.Label{Key: "room", Value: "*"})
	})
}

func TestExportKeepsAnOddParentThatHasNoRecord(t *testing.T) {
	withSite(t, func(s site) {
		for i, parent := range []string{" spaced ", "8.949E+18"} {
			if _, err := s.Roster.Set(report.RosterEntry{ID: fmt.Sprint("pump-", i), Parent: parent}); err != nil {
				t.Fatal(err)
			}
		}
		mqtttest.Equal(t, "the import of the export", s.load(s.export(), replace), "0 0 0 2")
		s.expectRefused("parent,id\n8.949E+18,pump-0\n", "a spreadsheet has turned")
	})
}

// An import would take the row of such an id for an empty one, and with Replace take it off.
func TestIDOfOnlySpacesIsRefused(t *testing.T) {
	withSite(t, func(s site) {
		if _, err := s.Roster.Set(report.RosterEntry{ID: " "}); err == nil {
			t.Error("an id of one space is on the roster")
		}
	})
}
