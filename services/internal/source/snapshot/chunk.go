package snapshot

import (
	"encoding/binary"
	"math"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Chunk holds packed rows, back to back. It is reusable.
type Chunk struct {
	Data []byte
	Rows int
}

func (c *Chunk) reset() { c.Data, c.Rows = c.Data[:0], 0 }

// Limit bounds a chunk. A chunk of one row may exceed Bytes.
type Limit struct{ Rows, Bytes int }

// A packed row is never stored. It has the numbers of its cells and of its exact
// values, then each cell as a length and text, then each exact value as a column,
// a length and text. Lengths have a fixed size, to be filled in after the text.
const (
	countSize, lengthSize = 2, 4

	nullLength   = math.MaxUint32
	absentLength = math.MaxUint32 - 1
)

var le = binary.LittleEndian

// Pack appends a row in the form that a Chunk holds.
func Pack(dst []byte, row *change.Row) []byte {
	start := len(dst)
	dst = beginRow(dst, row.Len())
	for i := range row.Len() {
		switch row.State(i) {
		case change.Value:
			dst = append(le.AppendUint32(dst, uint32(len(row.Value(i)))), row.Value(i)...)
		case change.Null:
			dst = le.AppendUint32(dst, nullLength)
		case change.Absent:
			dst = le.AppendUint32(dst, absentLength)
		}
	}
	return endRow(dst, start, row.Exact())
}

func beginRow(dst []byte, cells int) []byte {
	return le.AppendUint16(le.AppendUint16(dst, uint16(cells)), 0)
}

func endRow(dst []byte, start int, exact []change.Exact) []byte {
	le.PutUint16(dst[start+countSize:], uint16(len(exact)))
	for _, e := range exact {
		dst = append(le.AppendUint32(le.AppendUint16(dst, uint16(e.Column)), uint32(len(e.Stored))), e.Stored...)
	}
	return dst
}

// Unpack resets a row, fills it from the first packed row in data, and returns
// that one's size. The row does not refer to data afterwards. Once it has room,
// only an exact value is allocated.
func Unpack(into *change.Row, data []byte) (size int) {
	into.Reset()
	cells, exact := le.Uint16(data), le.Uint16(data[countSize:])
	rest := data[2*countSize:]
	for range cells {
		length := le.Uint32(rest)
		switch rest = rest[lengthSize:]; length {
		case nullLength:
			into.AddNull()
		case absentLength:
			into.AddAbsent()
		default:
			into.AddValue(rest[:length])
			rest = rest[length:]
		}
	}
	for range exact {
		column, length := le.Uint16(rest), le.Uint32(rest[countSize:])
		rest = rest[countSize+lengthSize:]
		into.AddExact(int(column), string(rest[:length]))
		rest = rest[length:]
	}
	return len(data) - len(rest)
}
