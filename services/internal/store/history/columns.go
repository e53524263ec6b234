package history

import (
	"encoding/binary"

	"github.com/ClickHouse/ch-go/proto"
)

// stringColumn holds strings as the wire does, so that sending copies nothing.
type stringColumn struct {
	wire []byte
	rows int
}

func (c *stringColumn) add(value []byte) {
	c.wire = append(binary.AppendUvarint(c.wire, uint64(len(value))), value...)
	c.rows++
}

func (c *stringColumn) addString(value string) {
	c.wire = append(binary.AppendUvarint(c.wire, uint64(len(value))), value...)
	c.rows++
}

func (c *stringColumn) Type() proto.ColumnType       { return proto.ColumnTypeString }
func (c *stringColumn) Rows() int                    { return c.rows }
func (c *stringColumn) Reset()                       { c.wire, c.rows = c.wire[:0], 0 }
func (c *stringColumn) EncodeColumn(b *proto.Buffer) { b.PutRaw(c.wire) }
func (c *stringColumn) WriteColumn(w *proto.Writer)  { w.ChainWrite(c.wire) }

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
