package storage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math"
)

// bbolt trusts its pages, and on bad ones panics where nobody can recover. So
// they are read here first, without mapping them. This is its layout, version 2,
// in the machine's byte order:
//
//	page:           id 8 | type 2 | count 2 | further pages 4 | elements | their keys and values
//	branch element: offset 4 | key length 4 | child page 8
//	leaf element:   is a bucket 4 | offset 4 | key length 4 | value length 4
//	bucket:         root page 8 | sequence 8 | a leaf page, if there is no root
//	meta:           magic 4 | version 4 | page size 4 | 4 | bucket 16 | free list 8 | pages 8 | commit 8 | FNV-1a 8
const (
	boltMagic   = 0xED0CDAED
	boltVersion = 2

	branchPage   = 0x01
	leafPage     = 0x02
	freeListPage = 0x10

	pageHeader   = 16
	elementSize  = 16
	bucketHeader = 16
	metaSize     = 64

	maxPageDepth = 256
)

var native = binary.NativeEndian

// A pageWalk checks everything about a file that bbolt relies on.
type pageWalk struct {
	file     *io.SectionReader
	visit    func(bucket, key, value []byte)
	pageSize int64
	claimed  []bool               // marks the pages reached; none may be reached twice, which rules out cycles
	buffers  [maxPageDepth][]byte // holds a page for each depth
}

// walkPages returns the bytes in use, or what is wrong with the file. It passes
// visit each bucket's values in key order, in memory that it then reuses.
func walkPages(file *io.SectionReader, visit func(bucket, key, value []byte)) (used int64, err error) {
	w := &pageWalk{file: file, visit: visit}
	meta, err := w.newestMeta()
	if err != nil {
		return 0, err
	}
	root, freeList, pages := native.Uint64(meta[16:]), native.Uint64(meta[32:]), native.Uint64(meta[40:])
	if pages > uint64(file.Size()/w.pageSize) {
		return 0, fmt.Errorf("the file ends after %d of its %d pages", file.Size()/w.pageSize, pages)
	}
	w.claimed = make([]bool, pages)
	err = w.tree(root, treePlace{})
	if err == nil && freeList != math.MaxUint64 {
		err = w.freeList(freeList)
	}
	return int64(pages) * w.pageSize, err
}

// newestMeta returns the newer of the two header pages, and fails unless both are valid. A bad
// one may have been the newer, and bbolt would silently go back to the commit before.
func (w *pageWalk) newestMeta() (newest []byte, err error) {
	for i := range int64(2) {
		meta := make([]byte, metaSize)
		if _, err := w.file.ReadAt(meta, i*w.pageSize+pageHeader); errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("the file ends after %d bytes", w.file.Size())
		} else if err != nil {
			return nil, err
		}
		sum := fnv.New64a()
		sum.Write(meta[:56])
		size := int64(native.Uint32(meta[8:]))
		if native.Uint32(meta) != boltMagic || native.Uint32(meta[4:]) != boltVersion ||
			native.Uint64(meta[56:]) != sum.Sum64() || size < 512 || i > 0 && size != w.pageSize {
			return nil, fmt.Errorf("header page %d is not valid", i)
		}
		w.pageSize = size
		if i == 0 || native.Uint64(meta[48:]) > native.Uint64(newest[48:]) {
			newest = meta
		}
	}
	return newest, nil
}

func (w *pageWalk) claim(id uint64) error {
	if id < 2 || id >= uint64(len(w.claimed)) || w.claimed[id] {
		return fmt.Errorf("page %d is out of range or used twice", id)
	}
	w.claimed[id] = true
	return nil
}

// read claims a page and those that continue it.
func (w *pageWalk) read(id uint64, depth int) ([]byte, error) {
	if depth >= maxPageDepth {
		return nil, fmt.Errorf("page %d lies too deep", id)
	}
	page := w.buffers[depth][:0]
	for i, further := uint64(0), uint64(0); i <= further; i++ {
		if err := w.claim(id + i); err != nil {
			return nil, err
		}
		page = append(page, make([]byte, w.pageSize)...)
		if _, err := w.file.ReadAt(page[int64(i)*w.pageSize:], int64(id+i)*w.pageSize); err != nil {
			return nil, fmt.Errorf("page %d: %w", id+i, err)
		}
		if native.Uint64(page) != id {
			return nil, fmt.Errorf("page %d is overwritten", id)
		}
		further = uint64(native.Uint32(page[12:]))
	}
	w.buffers[depth] = page
	return page, nil
}

// A treePlace is a page's place in the tree.
type treePlace struct {
	bucket      []byte
	first, next []byte // its first key, and the first after it; nil if unknown
	depth       int
}

func (w *pageWalk) tree(id uint64, at treePlace) error {
	page, err := w.read(id, at.depth)
	if err != nil {
		return err
	}
	return w.node(id, page, at)
}

func (w *pageWalk) node(id uint64, page []byte, at treePlace) error {
	elements, ok := parseElements(page, at)
	if !ok {
		return fmt.Errorf("page %d is malformed", id)
	}
	for i, e := range elements {
		var err error
		switch {
		case e.isBranch:
			child := treePlace{at.bucket, e.key, at.next, at.depth + 1}
			if i+1 < len(elements) {
				child.next = elements[i+1].key
			}
			err = w.tree(e.child, child)
		case e.isBucket:
			err = w.bucket(id, e.value, treePlace{bucket: e.key, depth: at.depth + 1})
		default:
			w.visit(at.bucket, e.key, e.value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *pageWalk) bucket(id uint64, value []byte, at treePlace) error {
	if len(value) == bucketHeader {
		return w.tree(native.Uint64(value), at)
	}
	if len(value) < bucketHeader+pageHeader || native.Uint64(value) != 0 ||
		native.Uint16(value[bucketHeader+8:]) != leafPage || at.depth >= maxPageDepth {
		return fmt.Errorf("page %d has a malformed bucket", id)
	}
	return w.node(id, value[bucketHeader:], at)
}

type element struct {
	key, value         []byte
	child              uint64
	isBranch, isBucket bool
}

// parseElements fails unless the keys and values lie end to end and in order, as bbolt writes
// them.
func parseElements(page []byte, at treePlace) (elements []element, ok bool) {
	kind, count := native.Uint16(page[8:]), int(native.Uint16(page[10:]))
	end := uint64(pageHeader + count*elementSize)
	if kind != leafPage && kind != branchPage || end > uint64(len(page)) {
		return nil, false
	}
	if count == 0 {
		return nil, kind == leafPage && at.first == nil
	}
	elements = make([]element, count)
	var previous []byte
	for i := range elements {
		e, start := &elements[i], pageHeader+i*elementSize
		field := func(n int) uint64 { return uint64(native.Uint32(page[start+4*n:])) }
		flags, offset, keyLen, valueLen := field(0), field(1), field(2), field(3)
		e.isBranch = kind == branchPage
		if e.isBranch {
			flags, offset, keyLen, valueLen, e.child = 0, field(0), field(1), 0, native.Uint64(page[start+8:])
		}
		if flags > 1 || uint64(start)+offset != end || end+keyLen+valueLen > uint64(len(page)) {
			return nil, false
		}
		e.isBucket, e.key, e.value = flags == 1, page[end:][:keyLen], page[end+keyLen:][:valueLen]
		if bytes.Compare(previous, e.key) >= 0 {
			return nil, false
		}
		previous, end = e.key, end+keyLen+valueLen
	}
	return elements, (at.first == nil || bytes.Equal(at.first, elements[0].key)) &&
		(at.next == nil || bytes.Compare(previous, at.next) < 0)
}

// freeList checks a list that another program, such as bbolt's own command, left.
func (w *pageWalk) freeList(id uint64) error {
	page, err := w.read(id, 0)
	if err != nil {
		return err
	}
	ids, count := page[pageHeader:], uint64(native.Uint16(page[10:]))
	if count == math.MaxUint16 {
		ids, count = ids[8:], native.Uint64(ids)
	}
	if native.Uint16(page[8:]) != freeListPage || count > uint64(len(ids)/8) {
		return fmt.Errorf("page %d is not a free list", id)
	}
	for i := range count {
		if err := w.claim(native.Uint64(ids[8*i:])); err != nil {
			return err
		}
	}
	return nil
}
