package strict

import (
	"bytes"
	"fmt"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/internal/details"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// NewDecoder returns a decoder, which needs none of the encoder's settings.
func NewDecoder() format.Decoder { return format.DropIn(new(rowsReader)) }

// rowsReader reads "data", "old" and "type". The other members repeat what the
// table's definition and the details say.
type rowsReader struct {
	conversions     format.ByTable[conversions]
	in              jsontext.Reader
	respelled, cell []byte
}

// oldMember cannot be found inside a string, where a quote has a backslash before it.
var oldMember = []byte(`},"old":`)

func (r *rowsReader) ReadRows(c *change.Change, value []byte) error {
	all := r.conversions.Get(c.Table, func(t *change.Table) conversions { return conversionsOf(t, nil) })
	in := &r.in
	defer in.Reset(nil)
	value = fromCanal.apply(value, &r.respelled)
	in.Reset(value)
	in.Expect(`{"data":[`)
	r.readRow(c.Table, all, c.Row(), nil)
	in.Expect(`],"database":`)
	if in.Err() == nil {
		_, rest, _ := bytes.Cut(value[in.Offset():], oldMember)
		if in.Reset(rest); c.Op == change.Update {
			in.Expect("[")
			r.readRow(c.Table, all, &c.Before, &c.After)
			in.Expect(`],"pkNames":`)
		} else {
			in.Expect(`null,"pkNames":`)
		}
	}
	if err := in.Err(); err != nil {
		return fmt.Errorf("not %s: %w", Format, err)
	}
	if ending := endings[c.Op]; !bytes.HasSuffix(value, []byte(ending)) {
		return fmt.Errorf("not %s: expected %s at the end", Format, ending)
	}
	return nil
}

// readRow takes a cell that is left out from unchanged, and without that for absent.
func (r *rowsReader) readRow(t *change.Table, all conversions, row, unchanged *change.Row) {
	in := &r.in
	in.Expect("{")
	more := true
	for i := range t.Columns {
		switch {
		case more && in.Accept(t.Member(i)):
			r.readCell(all, row, i)
			more = in.Accept(",")
		case unchanged != nil:
			row.AddFrom(unchanged, i)
		default:
			row.AddAbsent()
		}
	}
	in.Expect("}")
}

func (r *rowsReader) readCell(all conversions, row *change.Row, column int) {
	switch {
	case all == nil || all[column] == nil:
		details.ReadCell(&r.in, row)
	case r.in.Accept("null"):
		row.AddNull()
	default:
		r.cell = r.in.AppendString(r.cell[:0])
		row.Text = all[column].AppendCanonical(row.Text, r.cell)
		row.EndValue()
	}
}
