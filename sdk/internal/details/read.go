package details

import (
	"math"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// Reader reads what Writer writes. The zero value is ready.
type Reader struct {
	stream      stream
	transaction transaction
	// The texts are where those were read from.
	streamText, transactionText []byte
	// statement is the last row change's, which the next is likely to share.
	statement string
	scratch   []byte
}

// Read reads what Writer.Append writes.
func (r *Reader) Read(in *jsontext.Reader, c *change.Change) {
	s, t := &r.stream, &r.transaction
	in.Remember(&r.streamText, func() {
		s.source = r.String(in, `{"source":`, s.source)
		s.epoch = Uint64(in, `,"epoch":`)
		s.host = r.String(in, `,"host":`, s.host)
		s.serverID = uint32Member(in, `,"serverId":`)
		s.file = r.String(in, `,"file":`, s.file)
	})
	in.Remember(&r.transactionText, func() {
		t.thread = uint32Member(in, `,"thread":`)
		t.uow = Uint64(in, `,"uow":`)
		t.time = change.Micros(Uint64(in, `,"time":`))
		t.commitTime = change.Micros(Uint64(in, `,"commitTime":`))
		in.Expect(`,"position":`)
	})
	o := &c.Origin
	c.Source, c.Epoch, c.UOW, c.Time, c.CommitTime = s.source, s.epoch, t.uow, t.time, t.commitTime
	o.Host, o.ServerID, o.File, o.Thread = s.host, s.serverID, s.file, t.thread
	o.Position = in.Uint(math.MaxInt64)
	o.Bytes = Uint64(in, `,"bytes":`)
	o.Row = uint32Member(in, `,"row":`)
	c.GSN = Uint64(in, `,"gsn":`)
}

// ReadMarks reads what AppendMarks writes, once the change has its rows.
func (r *Reader) ReadMarks(in *jsontext.Reader, c *change.Change) {
	c.KeyChange, c.Statement = in.Accept(`,"keyChange":true`), ""
	if in.Accept(`,"exact":`) {
		r.ReadExact(in, c)
	}
	if in.Accept(`,"statement":`) {
		r.statement = r.String(in, "", r.statement)
		c.Statement = r.statement
	}
}

// ReadExact reads what Change.AppendExact writes, once the change has its rows.
func (r *Reader) ReadExact(in *jsontext.Reader, c *change.Change) {
	read := func(member string, row *change.Row) {
		in.Expect(member)
		for i := range row.Len() {
			if in.Accept(c.Table.Member(i)) {
				row.AddExact(i, r.String(in, "", ""))
				in.Accept(",")
			}
		}
	}
	read(`{"before":{`, &c.Before)
	read(`},"after":{`, &c.After)
	in.Expect("}}")
}

// String reads a member's text. It returns likely itself when they are equal, to save allocating.
func (r *Reader) String(in *jsontext.Reader, member, likely string) string {
	in.Expect(member)
	text, ok := in.ASCII()
	if !ok {
		if text = in.AppendString(r.scratch[:0]); cap(text) < change.LargeSize {
			r.scratch = text
		}
	}
	if string(text) == likely {
		return likely
	}
	return string(text)
}

// Uint64 reads a member's number.
func Uint64(in *jsontext.Reader, member string) uint64 {
	in.Expect(member)
	return in.Uint(math.MaxInt64)
}

func uint32Member(in *jsontext.Reader, member string) uint32 {
	in.Expect(member)
	return uint32(in.Uint(math.MaxUint32))
}

// ReadCell adds to a row what Row.AppendJSON writes.
func ReadCell(in *jsontext.Reader, row *change.Row) {
	if text, ok := in.ASCII(); ok {
		row.AddValue(text)
		return
	}
	if in.Accept("null") {
		row.AddNull()
		return
	}
	if in.Left() >= change.LargeSize {
		row.Grow(in.StringLen())
	}
	row.Text = in.AppendString(row.Text)
	row.EndValue()
}
