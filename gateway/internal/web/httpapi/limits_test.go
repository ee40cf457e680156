package httpapi

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func isClosed(c net.Conn) bool { return c.SetDeadline(time.Time{}) != nil }

func TestSilentSocketsKeepNobodyOut(t *testing.T) {
	for name, says := range map[string]string{
		"nothing":          "",
		"half a request":   "GET /healthz HTTP/1.1\r\n",
		"and reads no end": "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
		"but no body":      "GET /healthz HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				f := r.follow("")
				f.expect("ready store:0")
				var conns []net.Conn
				for range 2 * maxConnections {
					c := r.dial()
					_, err := io.WriteString(c, says)
					must(t, err)
					conns = append(conns, c)
				}
				synctest.Wait()
				open := func() int { return len(keep(conns, func(c net.Conn) bool { return !isClosed(c) })) }
				equal(t, "open sockets", open(), maxConnections-1)

				began := time.Now()
				r.expect(200, "GET /healthz")
				equal(t, "wait", time.Since(began), 0)
				r.put(up("a"))
				f.expect("presence store:1")

				time.Sleep(readTimeout + writeTimeout + time.Second)
				equal(t, "open sockets, later", open(), 0)
			})
		})
	}
}

func TestWorkUnderWayIsBounded(t *testing.T) {
	for line, limit := range map[string]int{
		"GET /api/v1/events": maxStreams, "GET /api/v1/uptime": maxUptimes,
		"GET /api/v1/backup": maxBackups, "GET /api/v1/devices": maxRequests,
	} {
		t.Run(line, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				large := strings.Repeat("x", 2*chunkBytes) // This is too large for any buffer.
				r.put(up(large))
				r.backup = writing(large, nil)
				var stalled answer
				for range limit {
					stalled = r.open(line)
					equal(t, "status", stalled.StatusCode, 200)
				}
				r.expect(503, line)
				r.expect(200, "GET /healthz")
				stalled.Body.Close()
				equal(t, "status once there is room", r.open(line).StatusCode, 200)
			})
		})
	}
}

func TestLargeHeadersAreRefused(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		equal(t, "status", r.open("GET /", header("Cookie", strings.Repeat("x", 2*maxHeaderBytes))).StatusCode, 431)
		time.Sleep(time.Second) // net/http keeps a closed connection for a moment.
	})
}

func TestSlowWorkAndSlowReadersAreNotCutOff(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const chunks = 10
		r.backup = func(w io.Writer) error {
			time.Sleep(10 * writeTimeout)
			_, err := w.Write(make([]byte, chunks*chunkBytes))
			return err
		}
		a := r.open("GET /api/v1/backup")
		for range chunks {
			time.Sleep(writeTimeout / 3)
			_, err := io.ReadFull(a.Body, make([]byte, chunkBytes))
			must(t, err)
		}
	})
}

func TestFailedBackupIsNoCompleteDownload(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.backup = writing("", errors.New("disk full"))
		equal(t, "attachment", r.expect(500, "GET /api/v1/backup").Header.Get("Content-Disposition"), "")

		r.backup = writing(strings.Repeat("x", chunkBytes), errors.New("disk full"))
		if _, err := io.ReadAll(r.open("GET /api/v1/backup").Body); err == nil {
			t.Error("the download ended as if it were whole")
		}
	})
}
