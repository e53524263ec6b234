package rows

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/flate"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"
)

// A value of a COMPRESSED column begins with a byte that is zero if the rest is
// plain. Otherwise it gives the method, and the size of the plain length that follows.
const (
	compressionHeaderBytes = 1

	methodMask, zlibMethod = 0xF0, 0x80
	bareDeflateFlag        = 0x08
	lengthBytesMask        = 0x07
	zlibHeaderBytes        = 2
	// maxDeflateRatio is the most that the format can achieve.
	maxDeflateRatio = 1032
)

var errCompressed = errors.New("the compressed value is damaged")

// splitCompressed returns a value's plain size, and its bytes either plain or deflated.
func splitCompressed(stored []byte) (size int, body []byte, deflated bool, err error) {
	if len(stored) == 0 {
		return 0, nil, false, nil
	}
	header, body := stored[0], stored[compressionHeaderBytes:]
	if header&methodMask == 0 {
		return len(body), body, false, nil
	}
	lengthBytes := int(header & lengthBytesMask)
	start := lengthBytes
	if header&bareDeflateFlag == 0 {
		start += zlibHeaderBytes
	}
	if header&methodMask != zlibMethod || start > len(body) {
		return 0, nil, false, errCompressed
	}
	claimed := scalar.BigEndian(body[:lengthBytes])
	if claimed > maxDeflateRatio*uint64(len(body)) {
		return 0, nil, false, errCompressed
	}
	return int(claimed), body[start:], true, nil
}

type inflater struct {
	source bytes.Reader
	flate  io.ReadCloser
	plain  []byte
}

var inflaters = sync.Pool{New: func() any { return &inflater{flate: flate.NewReader(nil)} }}

// inflate returns bytes that are valid until the next call.
func (in *inflater) inflate(deflated []byte, size int) ([]byte, error) {
	in.source.Reset(deflated)
	defer in.source.Reset(nil)
	if err := in.flate.(flate.Resetter).Reset(&in.source, nil); err != nil {
		return nil, err
	}
	// Asking for one byte more shows that the value ends where it claims to.
	in.plain = slices.Grow(in.plain[:0], size+1)
	n, err := io.ReadFull(in.flate, in.plain[:size+1])
	if n != size {
		return nil, fmt.Errorf("%w: it does not inflate to its %d bytes", errCompressed, size)
	}
	if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("%w: %w", errCompressed, err)
	}
	return in.plain[:size], nil
}

func (f *field) addCompressed(row *change.Row, stored []byte) error {
	size, body, deflated, err := splitCompressed(stored)
	if deflated {
		in := inflaters.Get().(*inflater)
		if size < largeValue {
			defer inflaters.Put(in)
		}
		body, err = in.inflate(body, size)
	}
	if err != nil {
		return err
	}
	f.makeRoom(row, body)
	return f.addPlain(row, body)
}

// Inflation returns how many bytes the COMPRESSED values of the first row in
// data gain when they are decoded. The row must have been measured.
func (r *Reader) Inflation(data []byte) (gain int) {
	if !r.plan.compressed {
		return 0
	}
	for _, l := range [...]*layout{r.before, r.after} {
		if l == nil {
			continue
		}
		size, _ := l.measure(data)
		for f, stored := range l.values(data) {
			if f.encoding == asCompressed {
				plain, _, _, _ := splitCompressed(stored)
				gain += max(0, plain-len(stored))
			}
		}
		data = data[size:]
	}
	return gain
}
