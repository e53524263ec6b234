package jsonb

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

var errMisfit = errors.New("its path does not fit the document")

// Apply returns a document after the edits of a partial update, and changes
// neither. Each edit copies the document, so memory stays at twice its size
// however many elements it has.
func Apply(document, edits []byte) ([]byte, error) {
	var spare, previous []byte
	err := eachEdit(edits, func(e edit) error {
		legs, err := parsePath(e.path)
		if err != nil {
			return err
		}
		if len(document) == 0 {
			return errMisfit
		}
		// The first byte is for the type, and the room for entries that widen.
		const room = 1024
		edited := append(slices.Grow(spare[:0], len(document)+len(e.value)+room), 0)
		edited, kind, err := e.rewrite(edited, document[0], document[1:], legs)
		if err != nil {
			return err
		}
		edited[0] = kind
		document, previous, spare = edited, edited, previous
		return nil
	})
	return document, err
}

// find returns the position that a leg names, or else where it would be inserted.
func (c *container) find(l leg) (position int, exists bool, err error) {
	switch {
	case l.isMember != c.isObject:
		return 0, false, errMisfit
	case l.fromLast:
		return max(c.count-1-l.index, 0), l.index < c.count, nil
	case !l.isMember:
		return min(l.index, c.count), l.index < c.count, nil
	}
	for i := range c.count {
		key, err := c.key(i)
		// Members are in order of length, and then of bytes.
		if order := cmp.Or(cmp.Compare(len(key), len(l.member)), bytes.Compare(key, l.member)); err != nil || order >= 0 {
			return i, order == 0, err
		}
	}
	return c.count, false, nil
}

// rewrite appends a container with the edit made in it or below it, and returns
// its type. That is always a large one, which can hold anything.
func (e *edit) rewrite(dst []byte, kind byte, data []byte, legs []leg) (out []byte, newKind byte, err error) {
	if !isContainer(kind) {
		return nil, 0, errMisfit
	}
	var old container
	if err := old.open(kind, data); err != nil {
		return nil, 0, err
	}
	position, exists, err := old.find(legs[0])
	if err != nil {
		return nil, 0, err
	}
	isLast := len(legs) == 1
	inserts, removes := isLast && e.op == opInsert, isLast && e.op == opRemove
	if !inserts && !exists || inserts && exists && old.isObject || len(legs[0].member) >= 1<<(8*keyLengthBytes) {
		return nil, 0, errMisfit
	}
	// From the position on, element i is the old one at i+shift.
	shift := 0
	if inserts {
		shift = -1
	} else if removes {
		shift = 1
	}
	source := func(i int) int {
		if i < position {
			return i
		}
		return i + shift
	}

	b := newBuilder(dst, &old, old.count-shift)
	for i := 0; old.isObject && i < b.count && err == nil; i++ {
		if inserts && i == position {
			b.addKey(i, legs[0].member)
		} else {
			err = b.copyKey(i, source(i))
		}
	}
	for i := 0; i < b.count && err == nil; i++ {
		switch {
		case i != position || removes:
			err = b.copyValue(i, source(i))
		case isLast:
			err = b.addValue(i, e.value[0], e.value[1:])
		default:
			err = b.rewriteValue(i, e, legs[1:])
		}
	}
	if err != nil {
		return nil, 0, err
	}
	out, newKind = b.finish()
	return out, newKind, nil
}

// builder writes a large container from the parts of an old one.
type builder struct {
	container // only its shape
	out       []byte
	start     int
	old       *container
	// uncopied bounds the new container by the old one. Damaged offsets could
	// otherwise lead to the same bytes again and again.
	uncopied int
}

func newBuilder(dst []byte, old *container, count int) builder {
	b := builder{container: container{isObject: old.isObject, count: count, width: largeWidth}, out: dst, start: len(dst), old: old}
	b.out = append(b.out, make([]byte, b.headerSize())...)
	b.uncopied = len(old.data) - old.headerSize()
	return b
}

func (b *builder) size() uint32 { return uint32(len(b.out) - b.start) }

func (b *builder) addKey(i int, key []byte) {
	entry := b.out[b.start+b.keyEntryAt(i):]
	binary.LittleEndian.PutUint32(entry, b.size())
	binary.LittleEndian.PutUint16(entry[largeWidth:], uint16(len(key)))
	b.out = append(b.out, key...)
}

func (b *builder) copyKey(i, from int) error {
	key, err := b.old.key(from)
	b.addKey(i, key)
	return cmp.Or(err, b.spend(len(key)))
}

func (b *builder) point(i int, kind byte, offset uint32) {
	entry := b.out[b.start+b.valueEntryAt(i):]
	entry[0] = kind
	binary.LittleEndian.PutUint32(entry[1:], offset)
}

// addValue adds the value at the start of data.
func (b *builder) addValue(i int, kind byte, data []byte) error {
	size, err := valueSize(kind, data)
	if err != nil {
		return err
	}
	if b.inlines(kind) {
		b.point(i, kind, 0)
		copy(b.out[b.start+b.valueEntryAt(i)+1:], data[:size])
	} else {
		b.point(i, kind, b.size())
		b.out = append(b.out, data[:size]...)
	}
	return nil
}

func (b *builder) copyValue(i, from int) error {
	kind, data, inlined := b.old.element(from)
	if err := b.addValue(i, kind, data); err != nil || inlined {
		return err
	}
	return b.countCopied(kind, data)
}

// rewriteValue adds the container that an edit's path leads through.
func (b *builder) rewriteValue(i int, e *edit, legs []leg) error {
	kind, data, _ := b.old.element(i)
	out, newKind, err := e.rewrite(b.out, kind, data, legs)
	if err != nil {
		return err
	}
	offset := b.size()
	b.out = out
	b.point(i, newKind, offset)
	return b.countCopied(kind, data)
}

func (b *builder) countCopied(kind byte, data []byte) error {
	size, err := valueSize(kind, data)
	return cmp.Or(err, b.spend(size))
}

func (b *builder) spend(size int) error {
	if b.uncopied -= size; b.uncopied < 0 {
		return errOverlaps
	}
	return nil
}

func (b *builder) finish() (out []byte, kind byte) {
	binary.LittleEndian.PutUint32(b.out[b.start:], uint32(b.count))
	binary.LittleEndian.PutUint32(b.out[b.start+largeWidth:], b.size())
	if b.isObject {
		return b.out, typeLargeObject
	}
	return b.out, typeLargeArray
}

// valueSize returns how many bytes the value at the start of data takes.
func valueSize(kind byte, data []byte) (int, error) {
	size := fixedSize(kind)
	switch {
	case isContainer(kind):
		var c container
		err := c.open(kind, data)
		return len(c.data), err
	case kind == typeString || kind == typeOpaque:
		if kind == typeOpaque {
			size = 1 // its SQL type
		}
		length, n := binary.Uvarint(data[min(int(size), len(data)):])
		if n <= 0 || length > uint64(len(data)) {
			return 0, errCut
		}
		size += uint64(n) + length
	case size == 0:
		return 0, fmt.Errorf("unknown type %d", kind)
	}
	if size > uint64(len(data)) {
		return 0, errCut
	}
	return int(size), nil
}
