package avro

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"strconv"
	"time"

	hamba "github.com/hamba/avro/v2"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/value"
)

// Encoder writes records. One goroutine may use it.
type Encoder struct {
	publish Publish
	layouts format.ByTable[*layout]
	w       *hamba.Writer
	scratch []byte
	// starts has where each cell of the row before begins, and then where the row ends.
	starts  []int
	records [1]format.Record
}

// NewEncoder returns an encoder that has each schema published before its first record.
func NewEncoder(publish Publish) *Encoder {
	return &Encoder{publish: publish, w: hamba.NewWriter(nil, 0)}
}

// Encode implements format.Encoder.
func (e *Encoder) Encode(ctx context.Context, in *format.Input) ([]format.Record, error) {
	l, err := e.begin(ctx, in)
	if err != nil {
		return nil, err
	}
	if c := in.Change; c.Whole() {
		e.w.WriteInt(int32(c.Op - change.Insert))
		err = e.writeRows(l, c)
		e.writeNulls(1)
	} else {
		err = e.writePartial(l, c)
	}
	if err != nil {
		return nil, err
	}
	e.writeNulls(1)
	e.writeDetails(in.Change, in.Images.Exact, in.Change.Statement)
	return e.record(in), nil
}

// Stub implements format.Encoder.
func (e *Encoder) Stub(ctx context.Context, in *format.Input, overflow []byte) ([]format.Record, error) {
	if _, err := e.begin(ctx, in); err != nil {
		return nil, err
	}
	e.w.WriteInt(overflowOp)
	e.writeNulls(3)
	e.w.WriteInt(usualBranch)
	e.w.WriteBytes(overflow)
	e.writeDetails(in.Change, nil, "")
	return e.record(in), nil
}

func (e *Encoder) begin(ctx context.Context, in *format.Input) (*layout, error) {
	l := e.layouts.Get(in.Change.Table, newLayout)
	if l.frame == nil {
		schema, err := SchemaOf(in.Change.Table)
		if err != nil {
			return nil, err
		}
		frame, err := e.publish(ctx, in.Topic, schema)
		if err != nil {
			return nil, fmt.Errorf("publish the Avro schema of %s: %w", in.Change.Table.Name, err)
		}
		l.frame = frame
	}
	e.w.Reset(nil)
	_, _ = e.w.Write(l.frame) // it cannot fail
	_, _ = e.w.Write(l.head)
	return l, nil
}

func (e *Encoder) record(in *format.Input) []format.Record {
	r := &e.records[0]
	r.GSN, r.Key, r.Value = in.Change.GSN, in.Key, e.w.Buffer()
	return e.records[:]
}

func (e *Encoder) writeNulls(fields int) {
	for range fields {
		e.w.WriteInt(nullBranch)
	}
}

// writePartial keeps the rows out of before and after, where null always means NULL.
func (e *Encoder) writePartial(l *layout, c *change.Change) error {
	if c.Op == change.Snapshot {
		return fmt.Errorf("a snapshot's row of %s lacks columns", c.Table.Shard)
	}
	e.w.WriteInt(firstPartialOp + int32(c.Op-change.Insert))
	e.writeNulls(2)
	e.w.WriteInt(usualBranch)
	for _, row := range [...]*change.Row{&c.Before, &c.After} {
		names := e.scratch[:0]
		for i := range row.Len() {
			if row.State(i) == change.Absent {
				names = append(append(names, l.columns[i].name...), ',')
			}
		}
		e.w.WriteBytes(bytes.TrimSuffix(names, []byte{','}))
		e.scratch = names
	}
	return e.writeRows(l, c)
}

func (e *Encoder) writeRows(l *layout, c *change.Change) error {
	e.starts = e.starts[:0]
	if e.writePresence(c.Op.HasBefore()) {
		for i := range l.columns {
			if e.starts = append(e.starts, e.w.Buffered()); !e.writeCell(&l.columns[i], &c.Before, i) {
				return notOfItsType(c.Table, i)
			}
		}
		e.starts = append(e.starts, e.w.Buffered())
	}
	if !e.writePresence(c.Op.HasAfter()) {
		return nil
	}
	for i := range l.columns {
		if c.Op == change.Update && c.After.Same(&c.Before, i) {
			_, _ = e.w.Write(e.w.Buffer()[e.starts[i]:e.starts[i+1]]) // it cannot fail
		} else if !e.writeCell(&l.columns[i], &c.After, i) {
			return notOfItsType(c.Table, i)
		}
	}
	return nil
}

func notOfItsType(t *change.Table, column int) error {
	return fmt.Errorf("column %q of %s has a value that is no %s; another format can carry it", t.Columns[column].Name, t.Shard, t.Columns[column].SQLType())
}

// writePresence writes the branch of an optional field.
func (e *Encoder) writePresence(present bool) bool {
	if present {
		e.w.WriteInt(usualBranch)
	} else {
		e.w.WriteInt(nullBranch)
	}
	return present
}

// writeCell reports false for a text that is not of the column's type.
func (e *Encoder) writeCell(c *column, row *change.Row, i int) (ok bool) {
	if row.State(i) != change.Value {
		e.w.WriteInt(nullBranch)
		return true
	}
	switch text := row.Value(i); c.form {
	case textForm:
		e.writeBytes(usualBranch, text)
		return true
	case bytesForm:
		e.scratch, ok = value.Bytes(e.scratch[:0], text)
		e.writeBytes(usualBranch, e.scratch)
	case integerForm, yearForm, wideForm:
		return e.writeInteger(c, text)
	case decimalForm:
		return e.writeDecimal(c, text)
	case floatForm:
		number, err := strconv.ParseFloat(string(text), 32)
		e.w.WriteInt(usualBranch)
		e.w.WriteFloat(float32(number))
		return err == nil
	case doubleForm:
		number, err := strconv.ParseFloat(string(text), 64)
		e.w.WriteInt(usualBranch)
		e.w.WriteDouble(number)
		return err == nil
	default:
		if n, held := timeNumber(c.form, text); held {
			e.writeLong(n)
		} else {
			e.writeBytes(rareBranch, text)
		}
		return true
	}
	return ok
}

func (e *Encoder) writeInteger(c *column, text []byte) bool {
	n, ok := value.Int(text)
	if ok || c.form != wideForm {
		e.writeLong(n)
		return ok
	}
	u, ok := value.Uint(text)
	e.scratch = binary.BigEndian.AppendUint64(append(e.scratch[:0], 0), u) // the first byte is the sign
	e.writeBytes(rareBranch, e.scratch)
	return ok
}

func (e *Encoder) writeDecimal(c *column, text []byte) (ok bool) {
	if _, fraction, _ := bytes.Cut(text, []byte{'.'}); len(fraction) != c.scale {
		return false
	}
	if e.scratch, ok = value.Unscaled(e.scratch[:0], text); ok {
		e.writeBytes(usualBranch, e.scratch)
		return true
	}
	e.writeBytes(usualBranch, negativeZero)
	return string(bytes.TrimRight(text, "0.")) == "-"
}

// timeNumber reports false for a value that the form's logical type cannot hold.
func timeNumber(f form, text []byte) (int64, bool) {
	switch f {
	case dateForm:
		return value.Days(text)
	case timeForm:
		d, ok := value.Duration(text)
		return d.Microseconds(), ok && text[0] != '-' && d < 24*time.Hour
	default:
		instant, ok := value.Instant(text)
		return int64(instant), ok
	}
}

// writeLong serves for an int too, which is written in the same way.
func (e *Encoder) writeLong(n int64) {
	e.w.WriteInt(usualBranch)
	e.w.WriteLong(n)
}

// writeBytes serves for a string too.
func (e *Encoder) writeBytes(branch int32, b []byte) {
	e.w.WriteInt(branch)
	e.w.WriteBytes(b)
}

func (e *Encoder) writeDetails(c *change.Change, exact []byte, statement string) {
	w, o := e.w, &c.Origin
	w.WriteString(c.Source)
	w.WriteLong(int64(c.Epoch))
	w.WriteString(o.Host)
	w.WriteLong(int64(o.ServerID))
	w.WriteString(o.File)
	w.WriteString(o.GTID)
	w.WriteLong(int64(o.Thread))
	w.WriteLong(int64(c.UOW))
	w.WriteLong(int64(c.Time))
	w.WriteLong(int64(c.CommitTime))
	w.WriteLong(int64(o.Position))
	w.WriteLong(int64(o.Bytes))
	w.WriteLong(int64(o.Row))
	w.WriteLong(int64(c.GSN))
	w.WriteBool(c.KeyChange)
	if e.writePresence(len(exact) > 0) {
		w.WriteBytes(exact)
	}
	if e.writePresence(statement != "") {
		w.WriteString(statement)
	}
}
