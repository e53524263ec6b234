package binlog

import (
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/zlib"
)

// MariaDB's log_bin_compress gives these types to the events in expandedTypes.
const firstCompressedEvent, lastCompressedEvent EventType = 165, 171

var expandedTypes = [...]EventType{
	QueryEvent, WriteRowsV1Event, UpdateRowsV1Event, DeleteRowsV1Event, WriteRowsEvent, UpdateRowsEvent, DeleteRowsEvent,
}

// expander turns MariaDB's compressed events into plain ones.
type expander struct {
	source bytes.Reader
	zlib   io.Reader
	body   holder
}

func (x *expander) expand(e *Event) (err error) {
	const marker, sizeBytesMask = 0x80, 0x07
	e.Type = expandedTypes[e.Type-firstCompressedEvent]
	c := cursor{rest: e.Body}
	passPlainPart(&c, e.Type)
	plain := e.Body[:len(e.Body)-len(c.rest)]
	first, size := c.fixed(1), uint64(0)
	for range first & sizeBytesMask {
		size = size<<8 | c.fixed(1)
	}
	if c.short {
		return errTruncated
	}
	if first&^sizeBytesMask != marker || first&sizeBytesMask > 4 {
		return errors.New("its method is unknown")
	}
	x.source.Reset(c.rest)
	defer x.source.Reset(nil) // or it would keep a large event alive
	if used, ok := x.zlib.(zlib.Resetter); ok {
		err = used.Reset(&x.source, nil)
	} else {
		x.zlib, err = zlib.NewReader(&x.source)
	}
	if err != nil {
		x.zlib = nil
		return err
	}
	if e.Body, err = x.body.read(plain, x.zlib, size); err != nil {
		return err
	}
	return x.body.requireEnd(x.zlib)
}

// passPlainPart moves to the statement or the rows, which alone are compressed.
func passPlainPart(c *cursor, kind EventType) {
	c.bytes(8) // the thread and the duration, or the table and the flags
	if kind == QueryEvent {
		databaseSize := c.fixed(1)
		c.bytes(2)
		c.bytes(c.fixed(2) + databaseSize + 1)
		return
	}
	if kind >= WriteRowsEvent {
		c.bytes(c.fixed(2) - 2)
	}
	bitmapSize := (c.packed() + 7) / 8
	c.bytes(bitmapSize)
	if kind == UpdateRowsV1Event || kind == UpdateRowsEvent {
		c.bytes(bitmapSize)
	}
}
