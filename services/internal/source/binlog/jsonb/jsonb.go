// Package jsonb prints MySQL's binary JSON exactly as CAST(j AS CHAR) does.
package jsonb

import (
	"errors"
	"fmt"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"
)

// The type of a value precedes it, or is in its container's entry for it.
const (
	typeSmallObject = 0x00
	typeLargeObject = 0x01
	typeSmallArray  = 0x02
	typeLargeArray  = 0x03
	typeLiteral     = 0x04
	typeInt16       = 0x05
	typeUint16      = 0x06
	typeInt32       = 0x07
	typeUint32      = 0x08
	typeInt64       = 0x09
	typeUint64      = 0x0A
	typeDouble      = 0x0B
	typeString      = 0x0C
	typeOpaque      = 0x0F
)

// maxDepth is above MySQL's own limit of 100, and keeps the stack small.
const maxDepth = 128

const keyLengthBytes = 2

var (
	errCut      = errors.New("a value runs past its container")
	errTooDeep  = fmt.Errorf("containers nest more than %d deep", maxDepth)
	errOverlaps = errors.New("values overlap")
)

// Append appends a document's text, which is valid UTF-8. exact is false where
// parsing that text would give another document: it does not tell a date from
// a string, or a decimal from a double.
func Append(dst, document []byte) (out []byte, exact bool, err error) {
	if len(document) == 0 {
		// NULL forced into a NOT NULL column is stored as no bytes.
		return append(dst, "null"...), true, nil
	}
	p := printer{out: dst, unread: len(document), exact: true}
	if err := p.value(document[0], document[1:], 0); err != nil {
		return dst, false, fmt.Errorf("damaged JSON: %w", err)
	}
	return p.out, p.exact, nil
}

type printer struct {
	out []byte
	// unread bounds the text by the document's size. Damaged offsets could
	// otherwise lead to the same bytes exponentially often.
	unread int
	exact  bool
}

// take returns size bytes from an offset, and counts them as read.
func (p *printer) take(data []byte, offset, size uint64) ([]byte, error) {
	if offset+size > uint64(len(data)) {
		return nil, errCut
	}
	if p.unread -= int(size); p.unread < 0 {
		return nil, errOverlaps
	}
	return data[offset : offset+size], nil
}

func (p *printer) value(kind byte, data []byte, depth int) error {
	switch kind {
	case typeSmallObject, typeSmallArray:
		return p.container(data, kind == typeSmallObject, 2, depth+1)
	case typeLargeObject, typeLargeArray:
		return p.container(data, kind == typeLargeObject, 4, depth+1)
	case typeString:
		text, err := p.takeCounted(data)
		p.quote(text)
		return err
	case typeOpaque:
		return p.opaque(data)
	}
	size := fixedSize(kind)
	if size == 0 {
		return fmt.Errorf("unknown type %d", kind)
	}
	stored, err := p.take(data, 0, size)
	if err != nil {
		return err
	}
	return p.fixed(kind, stored)
}

// container prints an object or an array. Both begin with their count and their
// size; an object's key entries come next, then the value entries. width is the
// size of those numbers and of every offset.
func (p *printer) container(data []byte, isObject bool, width uint64, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	header, err := p.take(data, 0, 2*width)
	if err != nil {
		return err
	}
	count, size := scalar.LittleEndian(header[:width]), scalar.LittleEndian(header[width:])
	if size > uint64(len(data)) {
		return errCut
	}
	data = data[:size]
	brackets, keyEntry, valueEntry := "[]", uint64(0), 1+width
	if isObject {
		brackets, keyEntry = "{}", width+keyLengthBytes
	}
	entries, err := p.take(data, 2*width, count*(keyEntry+valueEntry))
	if err != nil {
		return err
	}
	keys, values := entries[:count*keyEntry], entries[count*keyEntry:]
	p.out = append(p.out, brackets[0])
	for i := range count {
		if i > 0 {
			p.out = append(p.out, ", "...)
		}
		if isObject {
			if err := p.key(data, keys[i*keyEntry:][:keyEntry]); err != nil {
				return err
			}
		}
		if err := p.element(data, values[i*valueEntry:][:valueEntry], depth); err != nil {
			return err
		}
	}
	p.out = append(p.out, brackets[1])
	return nil
}

func (p *printer) key(container, entry []byte) error {
	split := len(entry) - keyLengthBytes
	key, err := p.take(container, scalar.LittleEndian(entry[:split]), scalar.LittleEndian(entry[split:]))
	p.quote(key)
	p.out = append(p.out, ": "...)
	return err
}

// element prints the value that an entry points to, or holds where it fits.
func (p *printer) element(container, entry []byte, depth int) error {
	kind, slot := entry[0], entry[1:]
	if size := fixedSize(kind); size > 0 && size <= uint64(len(slot)) {
		return p.fixed(kind, slot[:size])
	}
	offset := scalar.LittleEndian(slot)
	if offset > uint64(len(container)) {
		return errCut
	}
	return p.value(kind, container[offset:], depth)
}
