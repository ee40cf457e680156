package httpapi

import (
	"context"
	"net/http"
	"slices"
	"time"
)

const (
	// maxConnections caps open connections. Past it, the one that has gone
	// longest without being served is closed. It is well over maxRequests, so
	// that there always is such a one.
	maxConnections = 256

	// These cap the answers under way: all but those that need no login, and some kinds among
	// them. Past one, a request waits for slotTimeout and then gets a 503.
	maxRequests    = 128
	maxStreams     = 64
	maxUptimes     = 2 // Each report holds a row for every device.
	maxExports     = 2 // So does each export of the roster.
	maxOutageLists = 4
	maxTrends      = 2
	maxSearches    = 8 // Each goes through every record.
	maxImports     = 1
	maxBackups     = 1
	slotTimeout    = 10 * time.Second

	// maxHeaderBytes caps a request's line and headers. Past it the answer is 431.
	maxHeaderBytes = 16 << 10

	// A connection is closed when it takes longer to send a request, to take
	// chunkBytes of an answer, or to begin its next request.
	readTimeout  = 10 * time.Second
	writeTimeout = 20 * time.Second
	idleTimeout  = time.Minute
	chunkBytes   = 32 << 10
)

// slots limits how many of something are under way.
type slots struct {
	taken chan struct{}
	what  string
}

func newSlots(n int, what string) slots { return slots{make(chan struct{}, n), what} }

func (s slots) take(ctx context.Context) error {
	select {
	case s.taken <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(slotTimeout):
		return refuse(http.StatusServiceUnavailable, "too many %s at once (the limit is %d); try again later", s.what, cap(s.taken))
	}
}

func (s slots) release() { <-s.taken }

// A pacedWriter lets an answer take any time, so long as the client keeps reading.
type pacedWriter struct {
	http.ResponseWriter
	begun bool // Once this is set, the status can no longer be changed.
}

func (w *pacedWriter) WriteHeader(status int) {
	w.extend()
	w.ResponseWriter.WriteHeader(status)
}

func (w *pacedWriter) Write(p []byte) (written int, err error) {
	for chunk := range slices.Chunk(p, chunkBytes) {
		w.extend()
		n, err := w.ResponseWriter.Write(chunk)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (w *pacedWriter) extend() {
	w.begun = true
	// It fails only on a closed connection, which the write then reports.
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(writeTimeout))
}

// Unwrap serves [http.ResponseController].
func (w *pacedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
