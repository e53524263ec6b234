package binlog

import (
	"errors"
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

// Rows is an event that holds row images. Its slices are part of the event.
type Rows struct {
	TableID uint64
	Op      change.Op
	Columns int
	// Before and After have a bit for each column that those images hold. They
	// are nil for an image that Op lacks.
	Before, After []byte
	// PartialJSON says that after images may hold edits in place of documents.
	PartialJSON bool
	// Cascades says that foreign keys may have changed other rows unlogged:
	// their checks were on, and the storage engine made them.
	Cascades bool
	// EndsStatement says that the table maps so far are no longer needed.
	EndsStatement bool
	// Data is the images back to back, in pairs for an update. An insert of
	// nothing but defaults can log one row with no columns and so no bytes. A
	// byte stands in for it here, so that no row is ever empty.
	Data []byte
}

var rowOfDefaults = []byte{0}

// Parse reads a rows event of any type.
func (r *Rows) Parse(e *Event) error {
	// With the last, which MySQL 9.6 added, cascaded rows have events of their own.
	const flagEndsStatement, flagNoForeignKeyChecks, flagSQLForeignKeys = 0x01, 0x02, 0x10
	c := cursor{rest: e.Body}
	r.TableID = c.fixed(6)
	flags := c.fixed(2)
	r.EndsStatement, r.Cascades = flags&flagEndsStatement != 0, flags&(flagNoForeignKeyChecks|flagSQLForeignKeys) == 0
	if e.Type >= WriteRowsEvent {
		c.bytes(c.fixed(2) - 2) // extra data, whose size includes itself
	}
	columns := c.packed()
	first, held := columnBitmap(&c, columns)
	r.Columns, r.PartialJSON = int(columns), e.Type == PartialUpdateEvent
	switch e.Type {
	case WriteRowsEvent, WriteRowsV1Event:
		r.Op, r.Before, r.After = change.Insert, nil, first
	case DeleteRowsEvent, DeleteRowsV1Event:
		r.Op, r.Before, r.After = change.Delete, first, nil
	default:
		second, _ := columnBitmap(&c, columns)
		r.Op, r.Before, r.After = change.Update, first, second
	}
	r.Data = c.rest
	if r.Op == change.Insert && held == 0 {
		if len(r.Data) > 0 {
			return errors.New("the event has values but no columns")
		}
		r.Data = rowOfDefaults
	}
	return c.err()
}

// columnBitmap reads a bitmap of n bits, whose padding may hold anything, and
// counts those that are set.
func columnBitmap(c *cursor, n uint64) (bitmap []byte, set uint64) {
	bitmap = c.bytes(n/8 + min(n%8, 1))
	for i, b := range bitmap {
		if uint64(i) == n/8 {
			b &= 1<<(n%8) - 1
		}
		set += uint64(bits.OnesCount8(b))
	}
	return bitmap, set
}
