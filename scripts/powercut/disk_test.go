package main

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"
)

func sectors(n int, fill byte) []byte { return bytes.Repeat([]byte{fill}, n*sectorSize) }

func TestCutKeepsWhatWasFlushedAndTearsTheRest(t *testing.T) {
	torn := false
	for range 100 {
		d := &disk{data: sectors(16, 0)}
		d.write(0, sectors(16, 1))
		d.flush()
		d.write(0, sectors(8, 2))
		lost := d.cut()
		if kept := bytes.Count(d.data, sectors(1, 2)); kept != 8-lost || bytes.Count(d.data, sectors(1, 1)) != 16-kept {
			t.Fatalf("%d sectors were lost and %d kept, or a flushed one is gone", lost, kept)
		}
		torn = torn || 0 < lost && lost < 8
	}
	if !torn {
		t.Error("no write was torn")
	}
}

func TestLyingDiskGoesBackInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &disk{data: sectors(1, 0), lie: time.Second}
		for fill := range byte(3) {
			d.write(0, sectors(1, 1+fill))
			d.flush()
			time.Sleep(600 * time.Millisecond)
		}
		if lost := d.cut(); lost != 2 || d.data[0] != 1 {
			t.Errorf("%d sectors were lost, and write %d is left", lost, d.data[0])
		}
	})
}
