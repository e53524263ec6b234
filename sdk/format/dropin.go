package format

import (
	"errors"
	"fmt"
	"math"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/internal/details"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

// Details writes Record.Details for a drop-in format: one that is another
// program's, and so has no room for a change's identity or for some exact values.
type Details struct {
	origin        details.Writer
	before, after []int
}

// Keep adds to the next details the text of a cell of that change's Before or After,
// which the format cannot give back. Call it in the order of each row's columns.
func (d *Details) Keep(c *change.Change, row *change.Row, column int) {
	kept := &d.after
	if row == &c.Before {
		kept = &d.before
	}
	if n := len(*kept); n == 0 || (*kept)[n-1] < column {
		*kept = append(*kept, column)
	}
}

// Append appends the details of a change, or of what Join returns.
func (d *Details) Append(dst []byte, c *change.Change) []byte {
	return d.appendRest(d.appendHead(dst, c), c)
}

// Join returns both halves of a key change as one update, which shares their rows.
func Join(deleted, inserted *change.Change) change.Change {
	joined := *deleted
	joined.Op, joined.After = change.Update, inserted.After
	return joined
}

// AppendJoined appends the details of a record that holds what Join returned.
func (d *Details) AppendJoined(dst []byte, joined, inserted *change.Change) []byte {
	dst = jsontext.AppendUint(append(d.appendHead(dst, joined), `,"insertBytes":`...), inserted.Origin.Bytes)
	return d.appendRest(dst, joined)
}

func (d *Details) appendHead(dst []byte, c *change.Change) []byte {
	dst = append(append(append(d.origin.Append(dst, c), `,"op":"`...), c.Op.String()...), `","gtid":`...)
	return jsontext.AppendString(dst, []byte(c.Origin.GTID))
}

func (d *Details) appendRest(dst []byte, c *change.Change) []byte {
	if len(d.before)+len(d.after) > 0 {
		dst = appendTexts(append(dst, `,"text":{"before":`...), c.Table, &c.Before, d.before)
		dst = append(appendTexts(append(dst, `,"after":`...), c.Table, &c.After, d.after), '}')
		d.before, d.after = d.before[:0], d.after[:0]
	}
	return append(details.AppendMarks(dst, c, nil), '}')
}

// absentCell is the kept text of a column that the log left out.
const absentCell = "false"

func appendTexts(dst []byte, t *change.Table, row *change.Row, columns []int) []byte {
	dst = append(dst, '{')
	for _, i := range columns {
		if dst = append(dst, t.Member(i)...); row.State(i) == change.Absent {
			dst = append(dst, absentCell+","...)
		} else {
			dst = append(row.AppendJSON(dst, i, nil), ',')
		}
	}
	return jsontext.Close(dst, '}')
}

// RowsReader reads the value of a drop-in format.
type RowsReader interface {
	// ReadRows adds a cell for each column to the images that c.Op has, which are
	// empty. What it adds for a cell that was kept in the details does not matter.
	ReadRows(c *change.Change, value []byte) error
}

// DropIn returns the decoder of a drop-in format.
func DropIn(rows RowsReader) Decoder { return &dropIn{rows: rows} }

type dropIn struct {
	rows   RowsReader
	in     jsontext.Reader
	origin details.Reader
	gtid   string
	spare  change.Row
}

func (d *dropIn) Read(into *Changes, m *Message) (int, error) {
	c, in := &into[0], &d.in
	in.Reset(m.Details)
	defer in.Reset(nil)
	c.Before.Reset()
	c.After.Reset()
	c.Table, c.Effect = m.Table, nil
	d.origin.Read(in, c)
	c.Op = readOp(in)
	d.gtid = d.origin.String(in, `,"gtid":`, d.gtid)
	c.Origin.GTID = d.gtid
	joined, insertBytes := c.Op == change.Update && in.Accept(`,"insertBytes":`), uint64(0)
	if joined {
		insertBytes = in.Uint(math.MaxInt64)
	}
	if in.Err() == nil {
		if err := d.readRows(c, m.Value); err != nil {
			return 0, err
		}
		d.readRest(c)
	}
	if err := in.Err(); err != nil {
		return 0, fmt.Errorf("the header %s is damaged: %w", topic.HeaderDetails, err)
	}
	if !joined {
		return 1, nil
	}
	inserted := &into[1]
	spareBefore, spareAfter := inserted.Before, inserted.After
	spareBefore.Reset()
	spareAfter.Reset()
	*inserted = *c
	inserted.Op, inserted.Before, inserted.GSN, inserted.Origin.Bytes = change.Insert, spareBefore, c.GSN+1, insertBytes
	c.Op, c.After = change.Delete, spareAfter
	return 2, nil
}

func readOp(in *jsontext.Reader) change.Op {
	in.Expect(`,"op":"`)
	for op := change.Insert; !op.IsNotice(); op++ {
		if in.Accept(op.String()) {
			in.Expect(`"`)
			return op
		}
	}
	in.Fail("the kind of a row change")
	return change.Insert
}

func (d *dropIn) readRows(c *change.Change, value []byte) error {
	if err := d.rows.ReadRows(c, value); err != nil {
		return err
	}
	fits := func(row *change.Row, has bool) bool {
		return has && row.Len() == len(c.Table.Columns) || !has && row.Len() == 0
	}
	if !fits(&c.Before, c.Op.HasBefore()) || !fits(&c.After, c.Op.HasAfter()) {
		return errors.New("the value does not have the rows that its header speaks of")
	}
	return nil
}

func (d *dropIn) readRest(c *change.Change) {
	in := &d.in
	if in.Accept(`,"text":{"before":`) {
		d.readTexts(c.Table, &c.Before)
		in.Expect(`,"after":`)
		d.readTexts(c.Table, &c.After)
		in.Expect("}")
	}
	d.origin.ReadMarks(in, c)
	in.Expect("}")
	in.End()
}

// readTexts puts the cells that were kept in the place of a row's own.
func (d *dropIn) readTexts(t *change.Table, row *change.Row) {
	if d.in.Accept("{}") {
		return
	}
	d.in.Expect("{")
	d.spare.Reset()
	for i := range row.Len() {
		switch {
		case !d.in.Accept(t.Member(i)):
			d.spare.AddFrom(row, i)
			continue
		case d.in.Accept(absentCell):
			d.spare.AddAbsent()
		default:
			details.ReadCell(&d.in, &d.spare)
		}
		d.in.Accept(",")
	}
	d.in.Expect("}")
	if *row, d.spare = d.spare, *row; cap(d.spare.Text) >= change.LargeSize {
		d.spare = change.Row{}
	}
}
