package canal

import (
	"bytes"
	"fmt"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/internal/details"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// Decoder reads the messages that Encoder writes, in that spelling and order
// only. The zero value is ready; one goroutine may use it.
type Decoder struct {
	layouts layouts
	in      jsontext.Reader
	details details.Reader
	// gtid is the last message's, and sharedText has it with the members that follow.
	gtid       string
	sharedText []byte
}

// Decode fills c from a message, and keeps no reference to it. table is the
// definition that the record's header names, or nil for a notice.
func (d *Decoder) Decode(c *change.Change, message []byte, table *change.Table) error {
	in := &d.in
	in.Reset(message)
	c.Before.Reset()
	c.After.Reset()
	c.Table, c.Statement, c.Effect = table, "", nil
	if table == nil {
		d.readNotice(c, message)
	} else {
		d.readRowChange(c)
	}
	in.Expect("}}")
	in.End()
	err := in.Err()
	in.Reset(nil)
	if err != nil {
		return fmt.Errorf("not %s: %w", Format, err)
	}
	return nil
}

func (d *Decoder) readRowChange(c *change.Change) {
	in := &d.in
	if in.Accept(`{"data":[{`) {
		d.readWhole(c)
	} else {
		d.readPartial(c)
	}
	in.Expect(d.layouts.of(c.Table))
	d.readOrigin(c)
	if c.Op == change.Insert && in.Accept(`,"snapshot":true`) {
		c.Op = change.Snapshot
	}
	d.details.ReadMarks(in, c)
}

func (d *Decoder) readWhole(c *change.Change) {
	in := &d.in
	for i := range c.Table.Columns {
		if i > 0 && !in.Accept(",") || !in.Accept(c.Table.Member(i)) {
			in.Fail(c.Table.Member(i))
		}
		details.ReadCell(&d.in, &c.After)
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
				details.ReadCell(&d.in, &c.Before)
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
	details.ReadRow(in, c.Table, c.Row())
	if c.Op == change.Update {
		in.Expect(`],"old":[`)
		details.ReadRow(in, c.Table, &c.Before)
		in.Expect("]")
	} else {
		in.Expect(`],"old":null`)
	}
	if c.Whole() {
		in.Fail("a column to be left out of the rows that end")
	}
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
	in := &d.in
	in.Remember(&d.sharedText, func() {
		d.gtid = d.readString(`,"gtid":`, d.gtid)
		details.Uint64(in, `,"id":`)
		details.Uint64(in, `,"es":`)
		details.Uint64(in, `,"ts":`)
		in.Expect(`,"_tidemark":`)
	})
	c.Origin.GTID = d.gtid
	d.details.Read(in, c)
}

func (d *Decoder) readString(member, likely string) string {
	return d.details.String(&d.in, member, likely)
}
