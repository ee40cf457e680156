package httpapi

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"example.com/rollcall/internal/report"
)

const pingInterval = 15 * time.Second

// errRightsChanged makes a stream start afresh. Its client may hold devices that it
// may no longer see, and lack others that it now may.
var errRightsChanged = errors.New("a reload has changed what the viewer may see")

func (s *Server) events(w http.ResponseWriter, r *request) error {
	st := s.cfg.Backend.Status()
	// A browser that reconnects sends the header beside its first URL, so the header wins.
	last := r.Header.Get("Last-Event-ID")
	fromQuery := last == ""
	if fromQuery {
		last = r.query.Get("after")
	}
	store, seq, err := parseEventID(last)
	if err != nil && fromQuery {
		return badParam("after", "must be an event's id, or a seq")
	}

	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no") // Without this, nginx holds events back.
	f := &eventWriter{w: w, r: r, store: st.StoreID, seq: seq}
	if err != nil || store != "" && store != st.StoreID || seq > st.Storage.Seq || seq > 0 && f.goesByLabels() {
		f.reset()
	}
	for {
		if err := f.follow(s.cfg.Backend); !errors.Is(err, ErrLost) && !errors.Is(err, errRightsChanged) {
			return err
		}
		f.reset()
	}
}

// parseEventID reads "<store>:<seq>", a bare seq, or nothing.
func parseEventID(id string) (store string, seq uint64, err error) {
	if id == "" {
		return "", 0, nil
	}
	colon := strings.LastIndexByte(id, ':')
	seq, err = strconv.ParseUint(id[colon+1:], 10, 64)
	return id[:max(colon, 0)], seq, err
}

// An eventWriter writes one client's server-sent events.
type eventWriter struct {
	w      http.ResponseWriter
	r      *request
	store  string
	seq    uint64 // This is the seq of the last change read, whether or not it matched.
	unsent []byte

	// shown holds the devices that the client has been told of. It is nil unless labels can take
	// a device out of the stream.
	shown map[string]struct{}
}

// goesByLabels reports whether a change of label may take a device out of the stream. Such a
// stream cannot resume, since nobody knows which devices its client holds.
func (f *eventWriter) goesByLabels() bool {
	return len(f.r.selector.Labels) > 0 || f.r.viewer.Confined()
}

// follow sends the changes after f.seq. It returns nil when the viewer is no
// longer welcome.
func (f *eventWriter) follow(backend Backend) error {
	stream := backend.Follow(f.seq)
	defer stream.Close()
	ping := time.NewTicker(pingInterval)
	defer ping.Stop()

	generation := f.r.viewer.Generation()
	f.shown = nil
	if f.goesByLabels() {
		f.shown = map[string]struct{}{}
	}
	for ready := false; ; {
		reloaded := backend.Reloaded() // This comes first, so that no reload slips between the check and the wait.
		changes, err := stream.Next()
		if err != nil || !f.r.viewer.Welcome() {
			return err
		}
		if f.r.viewer.Generation() != generation {
			return errRightsChanged
		}
		for _, c := range changes {
			f.add(c)
		}
		caughtUp := len(changes) == 0
		if caughtUp && !ready {
			f.signal("ready")
			ready = true
		}
		if caughtUp || len(f.unsent) >= chunkBytes {
			if err := f.flush(); err != nil {
				return err
			}
		}
		if err := f.await(stream, ping.C, reloaded, caughtUp); err != nil {
			return err
		}
	}
}

// await returns when there may be more to send: at once, unless the stream has caught up.
func (f *eventWriter) await(stream Stream, ping <-chan time.Time, reloaded <-chan struct{}, caughtUp bool) error {
	if !caughtUp {
		select {
		case <-ping:
			f.signal("ping")
			return f.flush()
		default:
			return f.r.Context().Err()
		}
	}
	select {
	case <-ping:
		f.signal("ping")
	case <-stream.Ready():
	case <-reloaded:
	case <-f.r.Context().Done():
	}
	return f.r.Context().Err()
}

func (f *eventWriter) add(c report.Change) {
	f.seq = c.Seq
	selected := f.r.selects(c.Device, c.Labels)
	if f.shown != nil {
		_, wasShown := f.shown[c.Device]
		c.Forgotten = c.Forgotten || !selected
		if c.Forgotten {
			delete(f.shown, c.Device)
			selected = wasShown
		} else {
			f.shown[c.Device] = struct{}{}
		}
	}
	switch {
	case !selected:
		return
	case c.Forgotten:
		data, _ := json.Marshal(struct { // A string and a number always encode.
			Device string `json:"device"`
			Seq    uint64 `json:"seq"`
		}{c.Device, c.Seq})
		f.unsent = append(f.begin("forgotten"), data...)
	default:
		f.unsent = f.r.redact(c.Record).AppendJSON(f.begin("presence"))
	}
	f.unsent = append(f.unsent, "\n\n"...)
}

func (f *eventWriter) reset() {
	f.seq = 0
	f.signal("reset")
}

// signal adds an event that has nothing to say but its name. Browsers drop one without data.
func (f *eventWriter) signal(name string) { f.unsent = append(f.begin(name), "{}\n\n"...) }

// begin returns f.unsent with an event added, up to its data.
func (f *eventWriter) begin(name string) []byte {
	b := append(append(f.unsent, "event: "...), name...)
	b = append(append(append(b, "\nid: "...), f.store...), ':')
	return append(strconv.AppendUint(b, f.seq, 10), "\ndata: "...)
}

func (f *eventWriter) flush() error {
	if len(f.unsent) == 0 {
		return nil
	}
	if _, err := f.w.Write(f.unsent); err != nil {
		return err
	}
	f.unsent = f.unsent[:0]
	return http.NewResponseController(f.w).Flush()
}
