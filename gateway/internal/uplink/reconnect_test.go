package uplink

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
)

func TestEachCauseOfAnOutageIsWarnedOfOnce(t *testing.T) {
	var log strings.Builder
	var warned causes
	u := &Uplink{cfg: Config{Log: slog.New(slog.NewTextHandler(&log, nil))}}
	expect := func(want int) {
		t.Helper()
		if got := strings.Count(log.String(), "level=WARN"); got != want {
			t.Fatalf("got %d warnings, want %d:\n%s", got, want, &log)
		}
	}
	for port := range 3 {
		u.reportDown(fmt.Errorf("read from port %d: %w", port, io.EOF), &warned)
		u.reportDown(errors.New("not authorized"), &warned)
	}
	expect(2)
	for i := range 2 * maxCauses {
		u.reportDown(fmt.Errorf("cause %d", i), &warned)
	}
	expect(maxCauses)
	u.reportUp()
	u.reportDown(io.EOF, &warned)
	expect(maxCauses + 1)
}
