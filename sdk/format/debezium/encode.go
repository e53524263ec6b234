package debezium

import (
	"cmp"
	"context"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// A record that is not a whole row has an op that no stock reader knows.
const (
	partialPrefix = "partial_"
	stubOp        = "overflow"
)

// tableMember keeps the keys of a topic's tables apart, as Debezium's own routing does.
const tableMember = "__dbz__physicalTableIdentifier"

var ops = [...]string{change.Insert: "c", change.Update: "u", change.Delete: "d", change.Snapshot: "r"}

// layout is what all the records of a table share.
type layout struct {
	fields []field
	// The heads have the schemas, if they are wanted, and tail closes them.
	valueHead, keyHead, primaryHead, tail string
	// The rest are the parts of the source and of the key that have names in them.
	connector, database, table, keyEnd string
}

// Encoder implements format.KeyChangeEncoder, for one source.
type Encoder struct {
	cells   cellWriter
	layouts format.ByTable[*layout]
	details format.Details
	halves  [2]format.Record
	headers [2]format.Header
	records []format.Record
}

// NewEncoder returns an encoder.
func NewEncoder(options Options) *Encoder { return &Encoder{cells: cellWriter{Options: options}} }

func (e *Encoder) layout(in *format.Input) *layout {
	return e.layouts.Get(in.Change.Table, func(t *change.Table) *layout {
		prefix := cmp.Or(e.cells.Prefix, in.Change.Source)
		name := prefix + "." + t.Shard.Database + "." + t.Shard.Table
		l := &layout{
			fields: fieldsOf(t), keyEnd: quote(tableMember) + ":" + quote(name),
			connector: `,"source":{"version":"tidemark","connector":"mysql","name":` + quote(prefix) + `,"ts_ms":`,
			database:  `,"db":` + quote(t.Shard.Database) + `,"sequence":null,"ts_us":`,
			table:     `,"table":` + quote(t.Shard.Table) + `,"server_id":`,
		}
		if e.cells.Schemas {
			primary, key, value := e.cells.schemas(name, l.fields, t.Key)
			l.primaryHead, l.keyHead = schemaHead+primary+payloadHead, schemaHead+key+payloadHead
			l.valueHead, l.tail = schemaHead+value+payloadHead, "}"
		}
		return l
	})
}

const schemaHead, payloadHead = `{"schema":`, `,"payload":`

func quote(text string) string { return string(jsontext.AppendString(nil, []byte(text))) }

// Encode implements format.Encoder.
func (e *Encoder) Encode(_ context.Context, in *format.Input) ([]format.Record, error) {
	e.records = e.withTombstone(e.records[:0], in, e.fill(&e.halves[0], in))
	return e.records, nil
}

// EncodeKeyChange gives each half the key of the other.
func (e *Encoder) EncodeKeyChange(_ context.Context, deleted, inserted *format.Input) ([]format.Record, error) {
	old, created := e.fill(&e.halves[0], deleted), e.fill(&e.halves[1], inserted)
	l := e.layout(deleted)
	e.headers = [2]format.Header{
		{Key: "__debezium.newkey", Value: e.key(e.headers[0].Value, l, inserted.Change, l.primaryHead, "")},
		{Key: "__debezium.oldkey", Value: e.key(e.headers[1].Value, l, deleted.Change, l.primaryHead, "")},
	}
	old.Headers, created.Headers = e.headers[:1], e.headers[1:]
	e.records = append(e.withTombstone(e.records[:0], deleted, old), created)
	return e.records, nil
}

// Stub implements format.Encoder.
func (e *Encoder) Stub(_ context.Context, in *format.Input, _ []byte) ([]format.Record, error) {
	l, r := e.layout(in), &e.halves[0]
	r.Value = append(append(r.Value[:0], l.valueHead...), `{"before":null,"after":null`...)
	r.Value = appendEnd(append(appendSource(r.Value, l, in.Change), stubOp...), l, in.Built)
	r.Key = e.key(r.Key, l, in.Change, l.keyHead, l.keyEnd)
	e.records = e.withTombstone(e.records[:0], in, format.Record{GSN: in.Change.GSN, Key: r.Key, Value: r.Value})
	return e.records, nil
}

func (e *Encoder) withTombstone(records []format.Record, in *format.Input, r format.Record) []format.Record {
	if records = append(records, r); in.Change.Op == change.Delete && !e.cells.NoTombstones {
		records = append(records, format.Record{Key: r.Key, Headers: r.Headers})
	}
	return records
}

// fill returns a change's record, in the memory of r.
func (e *Encoder) fill(r *format.Record, in *format.Input) format.Record {
	c, l := in.Change, e.layout(in)
	dst := e.appendRow(append(append(r.Value[:0], l.valueHead...), `{"before":`...), l, c, &c.Before)
	dst = e.appendRow(append(dst, `,"after":`...), l, c, &c.After)
	if dst = appendSource(dst, l, c); !c.Whole() {
		dst = append(dst, partialPrefix...)
	}
	r.Value, r.Details = appendEnd(append(dst, ops[c.Op]...), l, in.Built), e.details.Append(r.Details[:0], c)
	r.GSN, r.Key = c.GSN, e.key(r.Key, l, c, l.keyHead, l.keyEnd)
	return *r
}

// key returns nil for a table without one, and where the log left part of it out.
func (e *Encoder) key(room []byte, l *layout, c *change.Change, head, lastMember string) []byte {
	if len(c.Table.Key) == 0 {
		return nil
	}
	dst := append(append(room[:0], head...), '{')
	for _, column := range c.Table.Key {
		row := c.KeyRow(column)
		if row == nil {
			return nil
		}
		dst, _ = e.appendCell(append(dst, c.Table.Member(column)...), l, row, column)
		dst = append(dst, ',')
	}
	return append(jsontext.Close(append(dst, lastMember...), '}'), l.tail...)
}

func (e *Encoder) appendRow(dst []byte, l *layout, c *change.Change, row *change.Row) []byte {
	if row.Len() == 0 {
		return append(dst, "null"...)
	}
	dst = append(dst, '{')
	for i := range l.fields {
		if row.State(i) == change.Absent {
			continue
		}
		var exact bool
		if dst, exact = e.appendCell(append(dst, c.Table.Member(i)...), l, row, i); !exact {
			e.details.Keep(c, row, i)
		}
		dst = append(dst, ',')
	}
	return jsontext.Close(dst, '}')
}

func (e *Encoder) appendCell(dst []byte, l *layout, row *change.Row, column int) (_ []byte, exact bool) {
	if row.State(column) == change.Null {
		return append(dst, "null"...), true
	}
	return e.cells.append(dst, &l.fields[column], row.Value(column))
}

// opHead is what the source is followed by.
const opHead = `},"transaction":null,"op":"`

// appendSource ends where the op begins.
func appendSource(dst []byte, l *layout, c *change.Change) []byte {
	o, snapshot := &c.Origin, `,"snapshot":"false"`
	if c.Op == change.Snapshot {
		snapshot = `,"snapshot":"true"`
	}
	dst = jsontext.AppendUint(append(dst, l.connector...), uint64(c.CommitTime)/1000)
	dst = appendFineTimes(append(append(dst, snapshot...), l.database...), c.CommitTime)
	dst = append(jsontext.AppendUint(append(dst, l.table...), uint64(o.ServerID)), `,"gtid":`...)
	if o.GTID == "" {
		dst = append(dst, "null"...)
	} else {
		dst = jsontext.AppendString(dst, []byte(o.GTID))
	}
	dst = jsontext.AppendString(append(dst, `,"file":`...), []byte(o.File))
	dst = jsontext.AppendUint(append(dst, `,"pos":`...), o.Position)
	dst = jsontext.AppendUint(append(dst, `,"row":`...), uint64(o.Row))
	dst = appendOptional(append(dst, `,"thread":`...), uint64(o.Thread))
	return append(dst, `,"query":null`+opHead...)
}

func appendEnd(dst []byte, l *layout, built change.Micros) []byte {
	dst = jsontext.AppendUint(append(dst, `","ts_ms":`...), uint64(built)/1000)
	return append(append(appendFineTimes(append(dst, `,"ts_us":`...), built), '}'), l.tail...)
}

// appendFineTimes appends the value of ts_us, and the member ts_ns.
func appendFineTimes(dst []byte, instant change.Micros) []byte {
	return jsontext.AppendUint(append(jsontext.AppendUint(dst, uint64(instant)), `,"ts_ns":`...), uint64(instant)*1000)
}
