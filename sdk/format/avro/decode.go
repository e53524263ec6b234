package avro

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/internal/details"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
	"github.com/tidemark-cdc/tidemark/sdk/value"
)

// Decoder reads what Encoder writes, in either frame. The zero value is ready;
// one goroutine may use it.
type Decoder struct {
	layouts format.ByTable[*layout]
	in      reader
	// starts has where each cell of the first row begins, and then where the row ends.
	// An update repeats most of them, which are then not converted again.
	starts []int
	// last has the strings of the last record, which the next is likely to share.
	last  struct{ source, host, file, gtid, statement string }
	exact details.Reader
}

// Read implements format.Decoder.
func (d *Decoder) Read(into *format.Changes, m *format.Message) (int, error) {
	c, in, l := &into[0], &d.in, d.layouts.Get(m.Table, newLayout)
	*in = reader{in: m.Value}
	c.Before.Reset()
	c.After.Reset()
	c.Table, c.Effect = m.Table, nil
	d.readFrame(l, m.Table)
	if !in.accept(l.head) {
		in.fail("the columns and the name of the table that the header gives")
	}
	d.readRows(l, c)
	in.optional(false)
	d.readDetails(c)
	if in.at != len(in.in) {
		in.fail("the end")
	}
	err := in.err
	if *in = (reader{}); err != nil {
		return 0, fmt.Errorf("not %s: %w", Format, err)
	}
	return 1, nil
}

func (d *Decoder) readFrame(l *layout, t *change.Table) {
	in := &d.in
	if in.accept([]byte(confluentMagic)) {
		in.fixed(4)
		return
	}
	if l.frame == nil {
		schema, err := SchemaOf(t)
		if err != nil {
			in.err = err
			return
		}
		l.frame = schema.SingleObjectFrame()
	}
	if !in.accept(l.frame) {
		in.fail("a schema id, or the fingerprint of the table that the header gives,")
	}
}

func (d *Decoder) readRows(l *layout, c *change.Change) {
	in := &d.in
	op := in.index(overflowOp)
	c.Op = change.Insert + change.Op(op%firstPartialOp)
	partial := op >= firstPartialOp
	var absentBefore, absentAfter []byte
	if partial {
		in.optional(false)
		in.optional(false)
		in.optional(true)
		absentBefore, absentAfter = in.bytes(), in.bytes()
	}
	if in.optional(c.Op.HasBefore()) {
		absentBefore = d.readRow(l, c, &c.Before, absentBefore)
	}
	if in.optional(c.Op.HasAfter()) {
		absentAfter = d.readRow(l, c, &c.After, absentAfter)
	}
	if !partial {
		in.optional(false)
	} else if c.Whole() || len(absentBefore)+len(absentAfter) > 0 {
		in.fail("the names of absent columns before that")
	}
}

// readRow returns the names in absent that it did not meet.
func (d *Decoder) readRow(l *layout, c *change.Change, row *change.Row, absent []byte) []byte {
	in, follows := &d.in, row == &c.After && c.Op == change.Update
	if !follows {
		d.starts = append(d.starts[:0], in.at)
	}
	for i := range l.columns {
		var name, rest []byte
		if len(absent) > 0 {
			name, rest, _ = bytes.Cut(absent, []byte{','})
		}
		switch {
		case len(name) > 0 && string(name) == l.columns[i].name:
			in.optional(false)
			row.AddAbsent()
			absent = rest
		case follows && c.Before.State(i) == change.Value && in.accept(in.in[d.starts[i]:d.starts[i+1]]):
			row.AddFrom(&c.Before, i)
		default:
			d.readCell(&l.columns[i], row)
		}
		if !follows {
			d.starts = append(d.starts, in.at)
		}
	}
	return absent
}

func (d *Decoder) readCell(c *column, row *change.Row) {
	branch := d.in.index(rareBranch + 1)
	if branch == nullBranch {
		row.AddNull()
		return
	}
	if branch == usualBranch && !d.readUsual(c, row) || branch == rareBranch && !d.readRare(c, row) {
		d.in.fail("a value of the column " + c.name + " before that")
	}
	row.EndValue()
}

// readUsual appends a value's text to the row's, and reports whether MySQL has such a value.
func (d *Decoder) readUsual(c *column, row *change.Row) (ok bool) {
	in := &d.in
	switch c.form {
	case textForm:
		text := in.text()
		row.Grow(len(text))
		row.Text, ok = append(row.Text, text...), true
	case bytesForm:
		stored := in.bytes()
		row.Grow(len(stored))
		row.Text, ok = value.AppendBinary(row.Text, stored), true
	case integerForm, wideForm:
		row.Text, ok = value.AppendInt(row.Text, in.long()), true
	case yearForm:
		row.Text, ok = value.AppendYear(row.Text, in.long()), true
	case decimalForm:
		row.Text, ok = appendDecimal(row.Text, in.bytes(), c.scale)
	case floatForm:
		row.Text, ok = value.AppendFloat(row.Text, float64(math.Float32frombits(binary.LittleEndian.Uint32(in.fixed(4)))), 32)
	case doubleForm:
		row.Text, ok = value.AppendFloat(row.Text, math.Float64frombits(binary.LittleEndian.Uint64(in.fixed(8))), 64)
	case dateForm:
		row.Text, ok = value.AppendDate(row.Text, in.long())
	case timeForm:
		row.Text, ok = value.AppendDuration(row.Text, in.long(), c.scale)
	case dateTimeForm, timestampForm:
		row.Text, ok = value.AppendInstant(row.Text, change.Micros(in.long()), c.scale)
	}
	return ok
}

func (d *Decoder) readRare(c *column, row *change.Row) bool {
	switch c.form {
	case wideForm:
		signed := d.in.bytes()
		if len(signed) != 9 || signed[0] != 0 {
			return false
		}
		row.Text = jsontext.AppendUint(row.Text, binary.BigEndian.Uint64(signed[1:]))
	case dateForm, timeForm, dateTimeForm, timestampForm:
		row.Text = append(row.Text, d.in.text()...)
	default:
		return false
	}
	return true
}

func appendDecimal(dst, unscaled []byte, scale int) ([]byte, bool) {
	if len(unscaled) == 0 || len(unscaled) > value.MaxUnscaledBytes {
		return dst, false
	}
	if bytes.Equal(unscaled, negativeZero) {
		dst = append(dst, '-')
	}
	return value.AppendDecimal(dst, unscaled, scale), true
}

func (d *Decoder) readDetails(c *change.Change) {
	in, o, last := &d.in, &c.Origin, &d.last
	c.Source = in.string(&last.source)
	c.Epoch = in.unsigned(math.MaxInt64)
	o.Host = in.string(&last.host)
	o.ServerID = uint32(in.unsigned(math.MaxUint32))
	o.File = in.string(&last.file)
	o.GTID = in.string(&last.gtid)
	o.Thread = uint32(in.unsigned(math.MaxUint32))
	c.UOW = in.unsigned(math.MaxInt64)
	c.Time = change.Micros(in.unsigned(math.MaxInt64))
	c.CommitTime = change.Micros(in.unsigned(math.MaxInt64))
	o.Position = in.unsigned(math.MaxInt64)
	o.Bytes = in.unsigned(math.MaxInt64)
	o.Row = uint32(in.unsigned(math.MaxUint32))
	c.GSN = in.unsigned(math.MaxInt64)
	c.KeyChange = in.boolean()
	if in.index(2) == usualBranch {
		d.readExact(c)
	}
	if c.Statement = ""; in.index(2) == usualBranch {
		c.Statement = in.string(&last.statement)
	}
}

func (d *Decoder) readExact(c *change.Change) {
	var text jsontext.Reader
	text.Reset(d.in.text())
	d.exact.ReadExact(&text, c)
	if text.End(); text.Err() != nil {
		d.in.fail("exact values before that")
	}
}
