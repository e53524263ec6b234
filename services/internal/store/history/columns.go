package history

import (
	"encoding/binary"
	"sync"

	"github.com/ClickHouse/ch-go/proto"
)

const chunkSize = 256 << 10

// chunks are shared by all columns and blocks, so the memory follows the load.
var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// stringColumn holds strings as the wire does, in chunks, so that neither growing
// nor sending copies anything.
type stringColumn struct {
	full [][]byte
	open []byte
	rows int
}

func (c *stringColumn) add(value []byte) {
	c.rows++
	if cap(c.open)-len(c.open) < binary.MaxVarintLen64 {
		c.nextChunk()
	}
	c.open = binary.AppendUvarint(c.open, uint64(len(value)))
	for len(value) > cap(c.open)-len(c.open) {
		room := cap(c.open) - len(c.open)
		c.open, value = append(c.open, value[:room]...), value[room:]
		c.nextChunk()
	}
	c.open = append(c.open, value...)
}

func (c *stringColumn) nextChunk() {
	if c.open != nil {
		c.full = append(c.full, c.open)
	}
	c.open = chunks.Get().(*[chunkSize]byte)[:0]
}

func (c *stringColumn) Type() proto.ColumnType { return proto.ColumnTypeString }
func (c *stringColumn) Rows() int              { return c.rows }

func (c *stringColumn) Reset() {
	for _, chunk := range c.full {
		chunks.Put((*[chunkSize]byte)(chunk[:chunkSize]))
	}
	*c = stringColumn{open: c.open[:0]}
}

func (c *stringColumn) EncodeColumn(b *proto.Buffer) {
	for _, chunk := range append(c.full, c.open) {
		b.PutRaw(chunk)
	}
}

func (c *stringColumn) WriteColumn(w *proto.Writer) {
	for _, chunk := range append(c.full, c.open) {
		w.ChainWrite(chunk)
	}
}

// dictionaryColumn is a LowCardinality(String) whose keys are found as rows are
// added, which is nearly free when a value repeats.
type dictionaryColumn struct {
	proto.ColLowCardinalityRaw
	values  proto.ColStr
	keys    map[string]uint32
	last    string
	lastKey uint32
}

func (c *dictionaryColumn) key(value string) uint32 {
	if value == c.last && len(c.keys) > 0 {
		return c.lastKey
	}
	key, known := c.keys[value]
	if !known {
		key = uint32(len(c.keys))
		c.keys[value] = key
		c.values.Append(value)
	}
	c.last, c.lastKey = value, key
	return key
}

func (c *dictionaryColumn) add(value string) { c.Keys32 = append(c.Keys32, c.key(value)) }

func (c *dictionaryColumn) has(value string) bool {
	_, known := c.keys[value]
	return known
}

func (c *dictionaryColumn) Reset() {
	c.values.Reset()
	c.Index, c.Key, c.Keys32, c.keys = &c.values, proto.KeyUInt32, c.Keys32[:0], map[string]uint32{}
}

// typedColumn sends plain numbers as a type that is stored as those numbers.
type typedColumn struct {
	proto.Column
	as proto.ColumnType
}

func (c typedColumn) Type() proto.ColumnType { return c.as }
