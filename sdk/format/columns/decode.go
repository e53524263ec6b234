package columns

import (
	"fmt"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/internal/details"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// NewDecoder returns a reader of what Encoder writes, in that spelling only.
func NewDecoder() format.Decoder { return format.DropIn(new(rowsReader)) }

type rowsReader struct {
	layouts format.ByTable[*layout]
	in      jsontext.Reader
}

func (r *rowsReader) ReadRows(c *change.Change, value []byte) error {
	in, l := &r.in, r.layouts.Get(c.Table, describe)
	in.Reset(value)
	defer in.Reset(nil)
	in.Expect(`{"binlog":"`)
	in.Until(`,"canalTime":`)
	details.Uint64(in, "")
	in.Expect(l.names)
	whole := !in.Accept(partialPrefix)
	in.Expect(events[c.Op])
	in.Expect(`","columns":[`)
	for i, head := range l.columns {
		r.readColumn(c, i, in.Accept(head), whole)
	}
	if whole != c.Whole() {
		in.Fail("the columns that the event promises")
	}
	in.Expect("]")
	in.Expect(l.keys)
	in.End()
	if err := in.Err(); err != nil {
		return fmt.Errorf("not %s: %w", Format, err)
	}
	return nil
}

func (r *rowsReader) readColumn(c *change.Change, i int, listed, whole bool) {
	in, row := &r.in, c.Row()
	if listed && in.Accept(`,"v":`) {
		details.ReadCell(in, row)
	} else {
		row.AddAbsent()
	}
	switch {
	case c.Op != change.Update:
	case listed && in.Accept(`,"origin_val":`):
		details.ReadCell(in, &c.Before)
	case whole:
		c.Before.AddFrom(row, i)
	default:
		c.Before.AddAbsent()
	}
	if !listed {
		return
	}
	if null := row.State(i) == change.Null; !in.Accept(flags(null, false)) {
		in.Expect(flags(null, true))
	}
	in.Accept(",")
}
