package binlog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

// largestWindow is what zstd's highest level uses, in MySQL or by itself.
const largestWindow = 128 << 20

// Inflater reads the events inside compressed transactions, holding one at a
// time. The zero value is ready.
type Inflater struct {
	held  bytes.Reader
	zstd  *zstd.Decoder
	in    *bufio.Reader
	large holder
	inner Event
}

// Each visits the events in a payload event. They have the payload's offset,
// and sizes that share out the payload's own.
func (f *Inflater) Each(payload *Event, visit func(*Event) error) error {
	defer f.release()
	inflatedSize, err := f.open(payload)
	if err != nil {
		return inflating("transaction", err)
	}
	var inflated, shared uint64
	for inflated < inflatedSize {
		if err := f.next(inflatedSize - inflated); err != nil {
			return inflating("transaction", err)
		}
		inflated += f.inner.Size
		if inflated == inflatedSize { // the last event commits, so all must be well by then
			if err := f.large.requireEnd(f.in); err != nil {
				return inflating("transaction", err)
			}
		}
		share := uint64(float64(payload.Size) * (float64(inflated) / float64(inflatedSize)))
		f.inner.Offset, f.inner.Size, shared = payload.Offset, share-shared, share
		if err := visit(&f.inner); err != nil {
			return err
		}
	}
	return nil
}

// release lets go of the payload and of its last event, which may be large.
func (f *Inflater) release() {
	f.held.Reset(nil)
	f.inner.Body = nil
}

func (f *Inflater) open(payload *Event) (inflatedSize uint64, err error) {
	const zstandard, none, longestFields = 0, 255, 1024
	head := payload.Body
	if payload.Spooled() {
		head = make([]byte, longestFields)
		if _, err := payload.spooled.ReadAt(head, 0); err != nil {
			return 0, err
		}
	}
	c := cursor{rest: head}
	compression, inflatedSize := payloadFields(&c)
	if c.short {
		return 0, errTruncated
	}
	f.held.Reset(c.rest)
	source, size := io.Reader(&f.held), int64(len(c.rest))
	if payload.Spooled() {
		start := int64(len(head) - len(c.rest))
		size = payload.spooled.Size() - start
		source = io.NewSectionReader(payload.spooled, start, size)
	}
	if f.zstd == nil {
		if f.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(largestWindow)); err != nil {
			return 0, err
		}
		f.in = bufio.NewReaderSize(nil, 32<<10)
	}
	switch compression {
	case none:
		f.in.Reset(source)
		inflatedSize = uint64(size)
	case zstandard:
		f.in.Reset(f.zstd)
		err = f.zstd.Reset(source)
	default:
		return 0, fmt.Errorf("its method, %d, is unknown", compression)
	}
	if inflatedSize == 0 {
		return 0, errors.New("it says that it is empty")
	}
	return inflatedSize, err
}

func payloadFields(c *cursor) (compression, inflatedSize uint64) {
	const fieldCompression, fieldInflatedSize = 2, 3
	for field := c.packed(); field != 0; field = c.packed() {
		value := cursor{rest: c.bytes(c.packed())}
		switch field {
		case fieldCompression:
			compression = value.packed()
		case fieldInflatedSize:
			inflatedSize = value.packed()
		}
	}
	return compression, inflatedSize
}

func (f *Inflater) next(remaining uint64) error {
	header, err := f.in.Peek(headerSize)
	if err != nil {
		return err
	}
	f.inner.readHeader(header)
	if f.inner.Size < headerSize || f.inner.Size > remaining || f.inner.Type == PayloadEvent {
		return errors.New("it holds an impossible event")
	}
	var raw []byte
	// The last is copied, as looking beyond it would move the buffer.
	if f.inner.Size > uint64(f.in.Size()) || f.inner.Size == remaining {
		raw, err = f.large.read(nil, f.in, f.inner.Size)
	} else if raw, err = f.in.Peek(int(f.inner.Size)); err == nil {
		_, _ = f.in.Discard(len(raw))
	}
	if err == nil {
		f.inner.Body = raw[headerSize:]
	}
	return err
}
