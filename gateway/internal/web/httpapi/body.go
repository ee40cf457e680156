package httpapi

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"
)

// maxJSONBytes caps a request's JSON. Past it the answer is 413.
const maxJSONBytes = 64 << 10

// readJSON decodes a request's body, and refuses a field that T lacks.
func readJSON[T any](w http.ResponseWriter, r *request) (body T, err error) {
	in := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxJSONBytes))
	in.DisallowUnknownFields()
	err = in.Decode(&body)
	if err == nil && in.More() {
		err = errors.New("something follows the object")
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return body, refuse(http.StatusRequestEntityTooLarge, "the body is larger than %d KiB", maxJSONBytes>>10)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return body, refuse(http.StatusBadRequest, "the field %q cannot be a %s", wrong.Field, wrong.Value)
	}
	if errors.Is(err, io.EOF) {
		return body, refuse(http.StatusBadRequest, "the body must be a JSON object, and is empty")
	} else if err != nil {
		return body, refuse(http.StatusBadRequest, "the body is not a valid JSON object: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return body, nil
}

// A pacedReader lets an upload take any time, so long as the client keeps sending.
type pacedReader struct {
	body    io.Reader
	control *http.ResponseController
}

func (p pacedReader) Read(b []byte) (int, error) {
	// Setting a deadline fails only on a closed connection, which the read then reports.
	_ = p.control.SetReadDeadline(time.Now().Add(readTimeout))
	n, err := p.body.Read(b)
	if err != nil {
		_ = p.control.SetReadDeadline(time.Time{})
	}
	return n, err
}
