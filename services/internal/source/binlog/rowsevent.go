package binlog

import (
	"math/bits"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// TableMap splits a table map event into the id that rows events will use and
// the description of the table.
func TableMap(e *Event) (id uint64, description []byte, err error) {
	c := cursor{rest: e.Body}
	id = c.fixed(6)
	c.bytes(2)
	return id, c.rest, c.err()
}

// Rows is an event that holds row images.
type Rows struct {
	TableID uint64
	Op      change.Op
	Columns int
	// Whole is set if every image holds every column's full value.
	Whole bool
	// Cascades is set unless foreign_key_checks was off.
	Cascades bool
	// EndsStatement says that the table maps so far are no longer needed.
	EndsStatement bool
	// Data is the images back to back, in pairs for an update.
	Data []byte
}

// Parse reads a rows event of any type.
func (r *Rows) Parse(e *Event) error {
	const flagEndsStatement, flagNoForeignKeyChecks = 0x01, 0x02
	c := cursor{rest: e.Body}
	r.TableID = c.fixed(6)
	flags := c.fixed(2)
	r.EndsStatement, r.Cascades = flags&flagEndsStatement != 0, flags&flagNoForeignKeyChecks == 0
	if e.Type >= WriteRowsEvent {
		c.bytes(c.fixed(2) - 2) // extra data, whose size includes itself
	}
	columns := c.packed()
	r.Columns, r.Whole = int(columns), allSet(&c, columns)
	switch e.Type {
	case WriteRowsEvent, WriteRowsV1Event:
		r.Op = change.Insert
	case DeleteRowsEvent, DeleteRowsV1Event:
		r.Op = change.Delete
	default:
		r.Op = change.Update
		r.Whole = allSet(&c, columns) && r.Whole && e.Type != PartialUpdateEvent
	}
	r.Data = c.rest
	return c.err()
}

// allSet reads a bitmap of n bits, whose padding may hold anything.
func allSet(c *cursor, n uint64) bool {
	set := 0
	for _, b := range c.bytes(n / 8) {
		set += bits.OnesCount8(b)
	}
	if n%8 != 0 {
		set += bits.OnesCount64(c.fixed(1) & (1<<(n%8) - 1))
	}
	return uint64(set) == n
}
