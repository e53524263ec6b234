// Package jsonb prints MySQL's binary JSON exactly as CAST(j AS CHAR) does, and
// applies the edits that a partial update logs.
package jsonb

import (
	"errors"
	"fmt"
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

// TextSize returns about how much Append would append, without holding it.
func TextSize(document []byte) int {
	p := printer{unread: len(document), sizing: true}
	if len(document) == 0 || p.value(document[0], document[1:], 0) != nil {
		return 0
	}
	return p.spilled + len(p.out)
}

type printer struct {
	out []byte
	// unread bounds the text by the document's size. Damaged offsets could
	// otherwise lead to the same bytes exponentially often.
	unread int
	exact  bool
	// While sizing, text is counted in spilled and not kept.
	sizing  bool
	spilled int
}

// take returns size bytes from an offset, and counts them as read.
func (p *printer) take(data []byte, offset, size uint64) ([]byte, error) {
	if offset+size > uint64(len(data)) {
		return nil, errCut
	}
	return data[offset : offset+size], p.count(int(size))
}

func (p *printer) count(read int) error {
	if p.unread -= read; p.unread < 0 {
		return errOverlaps
	}
	return nil
}

// spill drops the text so far, if only its size is wanted.
func (p *printer) spill() {
	if p.sizing {
		p.spilled, p.out = p.spilled+len(p.out), p.out[:0]
	}
}

func (p *printer) value(kind byte, data []byte, depth int) error {
	switch kind {
	case typeSmallObject, typeLargeObject, typeSmallArray, typeLargeArray:
		return p.container(kind, data, depth+1)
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

// container prints an object or an array.
func (p *printer) container(kind byte, data []byte, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	var c container
	if err := c.open(kind, data); err != nil {
		return err
	}
	if err := p.count(c.headerSize()); err != nil {
		return err
	}
	brackets := "[]"
	if c.isObject {
		brackets = "{}"
	}
	p.out = append(p.out, brackets[0])
	for i := range c.count {
		if i > 0 {
			p.out = append(p.out, ", "...)
		}
		if c.isObject {
			if err := p.key(&c, i); err != nil {
				return err
			}
		}
		if err := p.element(&c, i, depth); err != nil {
			return err
		}
		p.spill()
	}
	p.out = append(p.out, brackets[1])
	return nil
}

func (p *printer) key(c *container, i int) error {
	key, err := c.key(i)
	if err != nil {
		return err
	}
	p.quote(key)
	p.out = append(p.out, ": "...)
	return p.count(len(key))
}

func (p *printer) element(c *container, i, depth int) error {
	kind, data, inlined := c.element(i)
	if inlined {
		return p.fixed(kind, data)
	}
	return p.value(kind, data, depth)
}
