package eventlog

import (
	"errors"
	"sort"
	"syscall"
)

// landmarkBytes is about how far apart a segment's landmarks are, and so how much Read
// has to pass over. The landmarks take 4 bytes of memory for each KiB of the files.
const landmarkBytes = 4 << 10

// Read reads ahead if it is asked for one of the nearEvents that follow those it last read.
const nearEvents = 4

// A landmark says at which offset of a segment's file an event begins.
type landmark struct {
	number uint64
	offset int64
}

// appendLandmark adds an event, unless it is near the last landmark.
func appendLandmark(landmarks []landmark, number uint64, offset int64) []landmark {
	var last int64
	if len(landmarks) > 0 {
		last = landmarks[len(landmarks)-1].offset
	}
	if offset-last < landmarkBytes {
		return landmarks
	}
	return append(landmarks, landmark{number, offset})
}

// bookmarkBefore returns a bookmark at an event of seg, or not far before it.
func bookmarkBefore(seg *segment, number uint64) bookmark {
	i := sort.Search(len(seg.landmarks), func(i int) bool { return seg.landmarks[i].number > number })
	if i == 0 {
		return bookmark{segment: seg, number: seg.first}
	}
	return bookmark{segment: seg, number: seg.landmarks[i-1].number, offset: seg.landmarks[i-1].offset}
}

// outOfFiles reports whether err says nothing about the file, which may be tried again.
func outOfFiles(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// Read returns the Data of one event, or nil if the log does not have it. It fails only
// while the process is out of file descriptors.
func (l *Log) Read(number uint64) ([]byte, error) {
	if number == 0 {
		return nil, nil
	}
	r := &Reader{log: l, returned: number - 1}
	if recent := l.recent.Load(); recent != nil {
		r.ahead = *recent
		if number-r.ahead[len(r.ahead)-1].Number <= nearEvents {
			r.aheadBytes = readAheadBytes
		}
	}
	e, _, err := r.next()
	if ahead := r.ahead; len(ahead) > 0 {
		l.recent.Store(&ahead)
	}
	if e.Number != number {
		return nil, err
	}
	return e.Data, nil
}

// Scan shows visit the events after a number, until it returns false. It fails only while
// the process is out of file descriptors.
func (l *Log) Scan(after uint64, visit func(number uint64, data []byte) bool) error {
	r := &Reader{log: l, returned: after, aheadBytes: readAheadBytes}
	for {
		e, ok, err := r.next()
		if !ok || !visit(e.Number, e.Data) {
			return err
		}
	}
}
