package canal

import (
	"bytes"
	"fmt"
	"math"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// Decoder reads the messages that Encoder writes, in that spelling and order
// only. The zero value is ready; one goroutine may use it.
type Decoder struct {
	layouts  layouts
	in       jsontext.Reader
	scratch  []byte
	large    bool
	rowBytes int
	// statement is the last row change's, which the next is likely to share.
	statement string

	// transaction is what the last message shares with its neighbours, and the
	// texts are where that was read from.
	transaction struct {
		id               change.ID
		uow              uint64
		time, commitTime change.Micros
		origin           change.Origin
	}
	transactionText, streamText []byte
}

// Decode fills c from a message, and keeps no reference to it. table is the
// definition that the record's header names, or nil for a notice.
func (d *Decoder) Decode(c *change.Change, message []byte, table *change.Table) error {
	in := &d.in
	in.Reset(message)
	d.large = len(message) >= change.LargeSize
	c.Before.Reset()
	c.After.Reset()
	c.Table, c.Statement, c.Effect, d.rowBytes = table, "", nil, 0
	if table == nil {
		d.readNotice(c, message)
	} else {
		d.readRowChange(c)
	}
	in.Expect("}}")
	in.End()
	err := in.Err()
	in.Reset(nil)
	if d.large {
		d.scratch = nil
	}
	if err != nil {
		return fmt.Errorf("not %s: %w", Format, err)
	}
	return nil
}

// RowBytes returns how much of the last message was its rows.
func (d *Decoder) RowBytes() int { return d.rowBytes }

func (d *Decoder) readRowChange(c *change.Change) {
	in := &d.in
	if in.Accept(`{"data":[{`) {
		d.readWhole(c)
	} else {
		d.readPartial(c)
	}
	d.rowBytes = in.Offset()
	in.Expect(d.layouts.of(c.Table))
	d.readOrigin(c)
	if c.Op == change.Insert && in.Accept(`,"snapshot":true`) {
		c.Op = change.Snapshot
	}
	c.KeyChange = in.Accept(`,"keyChange":true`)
	if in.Accept(`,"exact":{"before":`) {
		d.readExact(c.Table, &c.Before)
		in.Expect(`,"after":`)
		d.readExact(c.Table, &c.After)
		in.Expect("}")
	}
	if in.Accept(`,"statement":`) {
		d.statement = d.readString("", d.statement)
		c.Statement = d.statement
	}
}

func (d *Decoder) readWhole(c *change.Change) {
	in := &d.in
	for i := range c.Table.Columns {
		if i > 0 {
			in.Expect(",")
		}
		in.Expect(c.Table.Member(i))
		d.readCell(&c.After)
	}
	switch {
	case in.Accept(`}],"old":null,"type":"INSERT"`):
		c.Op = change.Insert
	case in.Accept(`}],"old":null,"type":"DELETE"`):
		c.Op, c.Before, c.After = change.Delete, c.After, c.Before
	default:
		c.Op = change.Update
		in.Expect(`}],"old":[{`)
		for i := range c.Table.Columns {
			if in.Accept(c.Table.Member(i)) {
				d.readCell(&c.Before)
				in.Accept(",")
			} else {
				c.Before.AddFrom(&c.After, i)
			}
		}
		in.Expect(`}],"type":"UPDATE"`)
	}
}

func (d *Decoder) readPartial(c *change.Change) {
	in := &d.in
	switch {
	case in.Accept(partialInsertHead):
		c.Op = change.Insert
	case in.Accept(partialUpdateHead):
		c.Op = change.Update
	case in.Accept(partialDeleteHead):
		c.Op = change.Delete
	default:
		in.Fail("the start of a row change")
		return
	}
	d.readSome(c.Table, c.Row())
	if c.Op == change.Update {
		in.Expect(`],"old":[`)
		d.readSome(c.Table, &c.Before)
		in.Expect("]")
	} else {
		in.Expect(`],"old":null`)
	}
	if c.Whole() {
		in.Fail("a column to be left out of the rows that end")
	}
}

// readSome reads a row that may lack columns.
func (d *Decoder) readSome(t *change.Table, row *change.Row) {
	d.in.Expect("{")
	more := true
	for i := range t.Columns {
		if more && d.in.Accept(t.Member(i)) {
			d.readCell(row)
			more = d.in.Accept(",")
		} else {
			row.AddAbsent()
		}
	}
	d.in.Expect("}")
}

func (d *Decoder) readCell(row *change.Row) {
	if d.in.Accept("null") {
		row.AddNull()
		return
	}
	if d.large {
		row.Grow(d.in.StringLen())
	}
	row.Text = d.in.AppendString(row.Text)
	row.EndValue()
}

func (d *Decoder) readExact(t *change.Table, row *change.Row) {
	d.in.Expect("{")
	for i := range row.Len() {
		if d.in.Accept(t.Member(i)) {
			row.AddExact(i, d.readString("", ""))
			d.in.Accept(",")
		}
	}
	d.in.Expect("}")
}

func (d *Decoder) readNotice(c *change.Change, message []byte) {
	in := &d.in
	if !in.Accept(noticeHead(change.DDL)) && !in.Accept(noticeHead(change.Truncate)) {
		in.Expect(noticeHead(change.Statement))
	}
	shard := d.readName()
	c.Statement = d.readString(`,"sql":`, "")
	d.readOrigin(c)
	c.Op, c.KeyChange = change.DDL, false
	for name := d.readString(`,"op":`, ""); name != c.Op.String() || !bytes.HasPrefix(message, []byte(noticeHead(c.Op))); c.Op++ {
		if c.Op == change.Gap {
			in.Fail("the kind of the notice")
			break
		}
	}
	c.Table = change.NoticeTable(d.readName(), shard)
	if in.Accept(`,"effect":`) {
		d.readEffect(c, bytes.TrimSuffix(message[in.Offset():], []byte("}}")))
	}
}

// readEffect insists on its own spelling, since the ledger's sums are over that.
func (d *Decoder) readEffect(c *change.Change, text []byte) {
	var err error
	if c.Effect, err = change.ParseEffect(text); err != nil || !d.in.Accept(string(c.Effect.JSON())) {
		d.in.Fail("the effect of DDL")
	}
}

func (d *Decoder) readName() change.Name {
	return change.Name{Database: d.readString(`,"database":`, ""), Table: d.readString(`,"table":`, "")}
}

func (d *Decoder) readOrigin(c *change.Change) {
	d.in.Remember(&d.transactionText, d.readTransaction)
	t := &d.transaction
	c.ID, c.UOW, c.Time, c.CommitTime, c.Origin = t.id, t.uow, t.time, t.commitTime, t.origin
	c.Origin.Position = d.in.Uint(math.MaxInt64)
	c.Origin.Bytes = d.readUint64(`,"bytes":`)
	c.Origin.Row = d.readUint32(`,"row":`)
	c.GSN = d.readUint64(`,"gsn":`)
}

func (d *Decoder) readTransaction() {
	t := &d.transaction
	t.origin.GTID = d.readString(`,"gtid":`, t.origin.GTID)
	d.readUint64(`,"id":`)
	d.readUint64(`,"es":`)
	d.in.Remember(&d.streamText, d.readStream)
	t.origin.Thread = d.readUint32(`,"thread":`)
	t.uow = d.readUint64(`,"uow":`)
	t.time = change.Micros(d.readUint64(`,"time":`))
	t.commitTime = change.Micros(d.readUint64(`,"commitTime":`))
	d.in.Expect(`,"position":`)
}

func (d *Decoder) readStream() {
	t := &d.transaction
	d.readUint64(`,"ts":`)
	t.id.Source = d.readString(`,"_tidemark":{"source":`, t.id.Source)
	t.id.Epoch = d.readUint64(`,"epoch":`)
	t.origin.Host = d.readString(`,"host":`, t.origin.Host)
	t.origin.ServerID = d.readUint32(`,"serverId":`)
	t.origin.File = d.readString(`,"file":`, t.origin.File)
}

// readString returns likely itself when the text equals it, to save allocating.
func (d *Decoder) readString(member, likely string) string {
	d.in.Expect(member)
	d.scratch = d.in.AppendString(d.scratch[:0])
	if string(d.scratch) == likely {
		return likely
	}
	return string(d.scratch)
}

func (d *Decoder) readUint64(member string) uint64 {
	d.in.Expect(member)
	return d.in.Uint(math.MaxInt64)
}

func (d *Decoder) readUint32(member string) uint32 {
	d.in.Expect(member)
	return uint32(d.in.Uint(math.MaxUint32))
}
