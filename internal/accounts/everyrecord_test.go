package accounts

import "testing"

func TestReadsEveryRecordUnlessADenyMayCoverOne(t *testing.T) {
	for acl, want := range map[string]bool{
		"topic read devices/#":            true,
		"user ops\ntopic deny secrets/#":  true,
		"user other\ntopic deny #":        true,
		"user ops\ntopic deny #":          false,
		"user ops\ntopic deny +/pump":     false,
		"user ops\ntopic deny presence/#": false,
		"user ops\ntopic deny presence/a": false,
		"pattern deny presence/%u":        false,
		"pattern deny %u/#":               false,
		"pattern deny pre%u/#":            false,
	} {
		if got := plant(t, acl).HTTPGrant("ops").ReadsEveryRecord(); got != want {
			t.Errorf("with %q: got %v, want %v", acl, got, want)
		}
	}
	if plant(t, "").HTTPGrant("pump-1").ReadsEveryRecord() {
		t.Error("a device reads every record")
	}
}
