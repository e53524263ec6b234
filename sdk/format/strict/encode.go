package strict

import (
	"bytes"
	"context"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// Encoder implements format.Encoder and format.KeyChangeEncoder.
type Encoder struct {
	settings Settings
	layouts  format.ByTable[*layout]
	details  format.Details
	records  [1]format.Record
	joined   change.Change
	// before and after are rows in Canal's texts.
	before, after                 change.Row
	message, respelled, canonical []byte
}

// NewEncoder returns an encoder.
func NewEncoder(settings Settings) *Encoder { return &Encoder{settings: settings} }

// Encode implements format.Encoder.
func (e *Encoder) Encode(_ context.Context, in *format.Input) ([]format.Record, error) {
	r := e.encode(in, in.Change)
	r.Details = e.details.Append(r.Details, in.Change)
	return e.records[:], nil
}

// EncodeKeyChange makes one UPDATE, which goes to the partition of the new key.
func (e *Encoder) EncodeKeyChange(_ context.Context, deleted, inserted *format.Input) ([]format.Record, error) {
	e.joined = format.Join(deleted.Change, inserted.Change)
	r := e.encode(inserted, &e.joined)
	r.Details = e.details.AppendJoined(r.Details, &e.joined, inserted.Change)
	return e.records[:], nil
}

// Stub makes a message of a type that Canal does not have, in the row's partition.
func (e *Encoder) Stub(_ context.Context, in *format.Input, _ []byte) ([]format.Record, error) {
	c := in.Change
	l := e.layout(c.Table)
	hash := l.placement.seed
	for _, i := range l.placement.columns {
		text := c.Row().Value(i)
		if conversion := l.conversions.of(c.Row(), i); conversion != nil {
			text = conversion.Append(nil, c.Row(), i)
		}
		hash ^= javaHash(text)
	}
	e.writeRowless(in, Statement{Type: "OVERFLOW", Name: c.Table.Shard})
	e.record(c.GSN, partitionOf(hash, in.Partitions))
	return e.records[:], nil
}

func (e *Encoder) layout(t *change.Table) *layout {
	return e.layouts.Get(t, func(t *change.Table) *layout { return newLayout(t, &e.settings) })
}

// record makes a record of the message, with empty details.
func (e *Encoder) record(gsn uint64, partition int32) *format.Record {
	r := &e.records[0]
	r.GSN, r.Value, r.Details, r.Placed, r.Partition = gsn, toCanal.apply(e.message, &e.respelled), r.Details[:0], true, partition
	return r
}

// encode takes the images from in, and all else about the change from c.
func (e *Encoder) encode(in *format.Input, c *change.Change) *format.Record {
	l, t := e.layout(c.Table), c.Table
	before, after := &c.Before, &c.After
	if l.conversions != nil || !c.Whole() {
		before, after = e.convert(l, c, before, &e.before), e.convert(l, c, after, &e.after)
	}
	row, image := after, in.Images.After
	if c.Op == change.Delete {
		row, image = before, in.Images.Before
	}
	b := e.message[:0]
	if b = append(b, `{"data":[`...); l.conversions == nil {
		b = append(b, image...)
	} else {
		b = appendCells(b, t, row, nil)
	}
	b = appendOrigin(append(append(b, `],"database":`...), l.database...), c)
	b = l.appendMySQLTypes(append(b, `,"isDdl":false,"mysqlType":`...), row)
	if c.Op == change.Update {
		b = append(appendCells(append(b, `,"old":[`...), t, before, after), ']')
	} else {
		b = append(b, `,"old":null`...)
	}
	b = l.appendKeyNames(append(b, `,"pkNames":`...), t, row)
	b = l.appendSQLTypes(append(b, `,"sql":"","sqlType":`...), row)
	b = appendBuilt(append(append(b, `,"table":`...), l.table...), in)
	b = append(b, endings[c.Op]...)
	e.message = b
	return e.record(c.GSN, partitionOf(l.placement.hash(row), in.Partitions))
}

// convert returns one of a change's rows in Canal's texts, and keeps in the details what
// the message will not give back.
func (e *Encoder) convert(l *layout, c *change.Change, row, into *change.Row) *change.Row {
	into.Reset()
	// "old" can say neither that a column is absent, nor anything of one that "data" lacks.
	partialOld := c.Op == change.Update && row == &c.Before && !c.Whole()
	for i := range row.Len() {
		lost := partialOld && (row.State(i) == change.Absent) != (c.After.State(i) == change.Absent)
		if conversion := l.conversions.of(row, i); conversion == nil {
			into.AddFrom(row, i)
		} else {
			into.Text = conversion.Append(into.Text, row, i)
			into.EndValue()
			e.canonical = conversion.AppendCanonical(e.canonical[:0], into.Value(i))
			lost = lost || !bytes.Equal(e.canonical, row.Value(i))
		}
		if lost {
			e.details.Keep(c, row, i)
		}
	}
	return into
}

// appendCells appends a row, or only those of its cells that have another value in later.
func appendCells(dst []byte, t *change.Table, row, later *change.Row) []byte {
	dst = append(dst, '{')
	for i := range row.Len() {
		if row.State(i) != change.Absent && (later == nil || later.State(i) != change.Absent && !row.Same(later, i)) {
			dst = append(row.AppendJSON(append(dst, t.Member(i)...), i, nil), ',')
		}
	}
	return jsontext.Close(dst, '}')
}

func appendOrigin(dst []byte, c *change.Change) []byte {
	dst = jsontext.AppendUint(append(dst, `,"es":`...), uint64(c.CommitTime)/1e6*1e3)
	dst = appendGTIDSet(append(dst, `,"gtid":`...), c.Origin.GTID)
	return jsontext.AppendUint(append(dst, `,"id":`...), c.UOW)
}

// appendGTIDSet appends the set of a server's transactions up to this one. A GTID of
// MariaDB's, which has no colon, stands for that set already.
func appendGTIDSet(dst []byte, gtid string) []byte {
	var room [128]byte
	number := strings.LastIndexByte(gtid, ':') + 1
	set := append(room[:0], gtid[:number]...)
	if number > 0 && gtid[number:] != "1" {
		set = append(set, "1-"...)
	}
	return jsontext.AppendString(dst, append(set, gtid[number:]...))
}

func appendBuilt(dst []byte, in *format.Input) []byte {
	return jsontext.AppendUint(append(dst, `,"ts":`...), uint64(in.Built)/1e3)
}
