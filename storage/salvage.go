package storage

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
)

// salvage fills the image from the seals in a file, wherever they lie. Free
// pages add old frames to the live ones, which does no harm, since a key's
// newest entry wins.
func (img *image) salvage(file *io.SectionReader) error {
	var u unsealer
	// The manifests are read first, since they say which frames to ignore.
	err := scanSeals(file, func(sealed []byte) error {
		m, err := u.openManifest(sealed)
		if errors.Is(err, errNewer) {
			return err
		}
		if err == nil {
			img.addManifest(m)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return scanSeals(file, func(sealed []byte) error {
		if f, ok := u.openFrame(sealed); ok {
			img.addFrame(&f)
		}
		return nil
	})
}

func (img *image) addManifest(m manifest) {
	img.ours, img.seq = true, max(img.seq, m.seq)
	for name, found := range m.summaries {
		s := img.summaries[name]
		for _, p := range found.purges {
			s.addPurge(p)
		}
		img.summaries[name] = s
	}
}

func (img *image) addFrame(f *frame) {
	t, s := img.tables[string(f.table)], img.summaries[string(f.table)]
	for f.next() {
		img.ours, img.seq = true, max(img.seq, f.seq)
		if t != nil && !s.purged(f) {
			t.add(f.entry())
		}
	}
}

// scanSeals visits whatever has a seal's shape. It does not verify them.
func scanSeals(file *io.SectionReader, visit func(sealed []byte) error) error {
	scanner := bufio.NewScanner(io.NewSectionReader(zeroFilling{file}, 0, file.Size()))
	scanner.Buffer(make([]byte, 64<<10), math.MaxInt)
	scanner.Split(splitSeals)
	for scanner.Scan() {
		if err := visit(scanner.Bytes()); err != nil {
			return err
		}
	}
	return scanner.Err()
}

// splitSeals is a [bufio.SplitFunc]. It never skips by a length, which may itself be damaged.
// No body holds sealStart, so a wrong length is found out by the next seal at the latest.
func splitSeals(data []byte, atEOF bool) (advance int, sealed []byte, err error) {
	for at := 0; ; at++ {
		i := bytes.Index(data[at:], []byte(sealMagic))
		if i < 0 {
			return max(at, len(data)-len(sealMagic)), nil, nil
		}
		at += i
		rest := data[at:]
		if len(rest) < sealHeader {
			return at, nil, nil
		}
		n := min(sealLen(rest), int64(len(rest)))
		switch {
		case bytes.IndexByte(rest[sealHeader:n], sealStart) >= 0:
		case n == sealLen(rest):
			return at + 1, rest[:n], nil
		case !atEOF:
			return at, nil, nil
		}
	}
}

// zeroFilling reads bad sectors as zeros, so that what follows them is still found.
type zeroFilling struct{ io.ReaderAt }

func (f zeroFilling) ReadAt(b []byte, offset int64) (int, error) {
	for done := 0; done < len(b); {
		n, err := f.ReaderAt.ReadAt(b[done:], offset+int64(done))
		done += n
		if err != nil {
			bad := min(len(b)-done, pageSize-int((offset+int64(done))%pageSize))
			clear(b[done:][:bad])
			done += bad
		}
	}
	return len(b), nil
}
