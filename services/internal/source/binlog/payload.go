package binlog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

// Inflater reads the events inside compressed transactions, holding one at a
// time. The zero value is ready.
type Inflater struct {
	zstd  *zstd.Decoder
	in    *bufio.Reader
	body  bytes.Buffer
	inner Event
}

// Each visits the events in a payload event. They have the payload's offset,
// and sizes that share out the payload's own.
func (f *Inflater) Each(payload *Event, visit func(*Event) error) error {
	inflatedSize, err := f.open(payload.Body)
	if err != nil {
		return fmt.Errorf("a compressed transaction: %w", err)
	}
	var inflated, shared uint64
	for inflated < inflatedSize {
		if err := f.next(inflatedSize - inflated); err != nil {
			return fmt.Errorf("a compressed transaction: %w", err)
		}
		inflated += f.inner.Size
		share := uint64(float64(payload.Size) * (float64(inflated) / float64(inflatedSize)))
		f.inner.Offset, f.inner.Size, shared = payload.Offset, share-shared, share
		if err := visit(&f.inner); err != nil {
			return err
		}
	}
	if f.body.Cap() > bufferSize || len(payload.Body) > bufferSize {
		*f = Inflater{} // or it would keep all that memory alive
	}
	return nil
}

func (f *Inflater) open(body []byte) (inflatedSize uint64, err error) {
	const fieldCompression, fieldInflatedSize, none = 2, 3, 255
	const largestWindow = 128 << 20 // what MySQL's highest level uses
	c := cursor{rest: body}
	compression := uint64(0)
	for field := c.packed(); field != 0; field = c.packed() {
		value := cursor{rest: c.bytes(c.packed())}
		switch field {
		case fieldCompression:
			compression = value.packed()
		case fieldInflatedSize:
			inflatedSize = value.packed()
		}
	}
	if c.short {
		return 0, errTruncated
	}
	if f.zstd == nil {
		if f.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(largestWindow)); err != nil {
			return 0, err
		}
		f.in = bufio.NewReaderSize(nil, 32<<10)
	}
	if compression == none {
		f.in.Reset(bytes.NewReader(c.rest))
		return uint64(len(c.rest)), nil
	}
	f.in.Reset(f.zstd)
	return inflatedSize, f.zstd.Reset(bytes.NewReader(c.rest))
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
	size := int(f.inner.Size)
	raw, err := f.in.Peek(min(size, f.in.Size()))
	switch {
	case err != nil:
		return err
	case len(raw) == size:
		_, _ = f.in.Discard(size)
	default:
		// Memory grows with the bytes that really come, not with the stated size.
		f.body.Reset()
		if _, err := io.CopyN(&f.body, f.in, int64(size)); err != nil {
			return err
		}
		raw = f.body.Bytes()
	}
	f.inner.Body = raw[headerSize:]
	return nil
}
