// Package columns is the format canal-columns: one row, as a list of columns
// that each have a name, a type, a value and, if it was updated, the value before.
package columns

import (
	"context"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// Format is the value of a record's format header.
const Format = "canal-columns/1"

// An event that is not a whole row has a name that no stock reader knows.
const (
	partialPrefix = "partial_"
	stubEvent     = "overflow"
)

var events = [...]string{change.Insert: "i", change.Update: "u", change.Delete: "d", change.Snapshot: "i"}

// layout is the text that all the messages of a table share.
type layout struct {
	// names leads up to the event, and keys follows the last column.
	names, keys string
	// columns has how each column's object begins.
	columns []string
}

func describe(t *change.Table) *layout {
	quote := func(text string) string { return string(jsontext.AppendString(nil, []byte(text))) }
	l := &layout{names: `,"db":` + quote(t.Shard.Database) + `,"table":` + quote(t.Shard.Table) + `,"event":"`}
	for _, c := range t.Columns {
		l.columns = append(l.columns, `{"n":`+quote(c.Name)+`,"t":`+quote(c.SQLType()))
	}
	keys := []byte(`,"keys":[`)
	for _, column := range t.Key {
		keys = append(append(keys, quote(t.Columns[column].Name)...), ',')
	}
	l.keys = string(jsontext.Close(keys, ']')) + "}"
	return l
}

// Encoder implements format.Encoder. The zero value is ready.
type Encoder struct {
	layouts format.ByTable[*layout]
	details format.Details
	binlog  []byte
	records [1]format.Record
}

// Encode implements format.Encoder.
func (e *Encoder) Encode(_ context.Context, in *format.Input) ([]format.Record, error) {
	c, r := in.Change, &e.records[0]
	l, whole := e.layouts.Get(c.Table, describe), c.Whole()
	dst := e.begin(in, l)
	if !whole {
		dst = append(dst, partialPrefix...)
	}
	dst = append(append(dst, events[c.Op]...), `","columns":[`...)
	for i, head := range l.columns {
		dst = appendColumn(dst, head, c, i, whole)
	}
	r.Value, r.Details = append(jsontext.Close(dst, ']'), l.keys...), e.details.Append(r.Details[:0], c)
	return e.records[:], nil
}

// Stub implements format.Encoder.
func (e *Encoder) Stub(_ context.Context, in *format.Input, _ []byte) ([]format.Record, error) {
	r, l := &e.records[0], e.layouts.Get(in.Change.Table, describe)
	r.Value, r.Details = append(append(e.begin(in, l), stubEvent+`","columns":null`...), l.keys...), r.Details[:0]
	return e.records[:], nil
}

func (e *Encoder) begin(in *format.Input, l *layout) []byte {
	c, r := in.Change, &e.records[0]
	r.GSN, r.Key = c.GSN, in.Key
	e.binlog = append(append(jsontext.AppendUint(e.binlog[:0], c.Origin.Position), '@'), c.Origin.File...)
	dst := jsontext.AppendString(append(r.Value[:0], `{"binlog":`...), e.binlog)
	dst = jsontext.AppendUint(append(dst, `,"time":`...), uint64(c.CommitTime)/1000)
	dst = jsontext.AppendUint(append(dst, `,"canalTime":`...), uint64(in.Built)/1000)
	return append(dst, l.names...)
}

// appendColumn gives a partial change all that was logged of the old row, since a
// missing origin_val has to mean absent there, and not unchanged.
func appendColumn(dst []byte, head string, c *change.Change, i int, whole bool) []byte {
	row := c.Row()
	known, updated, showOld := row.State(i) != change.Absent, c.Op != change.Delete, false
	if c.Op == change.Update {
		updated = known && !c.Before.Same(row, i)
		showOld = c.Before.State(i) != change.Absent && (updated || !whole)
	}
	if !known && !showOld {
		return dst
	}
	dst = append(dst, head...)
	if known {
		dst = row.AppendJSON(append(dst, `,"v":`...), i, nil)
	}
	if showOld {
		dst = c.Before.AppendJSON(append(dst, `,"origin_val":`...), i, nil)
	}
	return append(append(dst, flags(row.State(i) == change.Null, updated)...), ',')
}

func flags(null, updated bool) string {
	switch {
	case null && updated:
		return `,"null":true,"updated":true}`
	case null:
		return `,"null":true,"updated":false}`
	case updated:
		return `,"null":false,"updated":true}`
	default:
		return `,"null":false,"updated":false}`
	}
}
