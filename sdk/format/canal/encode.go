package canal

import (
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/internal/details"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// Encoder writes messages. The zero value is ready; one goroutine may use it.
type Encoder struct {
	layouts layouts

	records [1]format.Record
	details details.Writer
	// shared is the members that the changes with sharedKey have in common.
	sharedKey sharedKey
	shared    []byte
}

type sharedKey struct {
	gtid                  string
	uow, committed, built uint64
}

// Append appends the message for c, whose images are given. built is the
// present time.
func (e *Encoder) Append(dst []byte, c *change.Change, images *change.Images, built change.Micros) []byte {
	return e.appendMessage(dst, rows{c, images, nil}, built)
}

// Stream gives spill the message that Append would make, a part at a time.
func (e *Encoder) Stream(spill change.Spill, c *change.Change, built change.Micros) {
	spill(e.appendMessage(nil, rows{c, nil, spill}, built))
}

// AppendStub appends the message that stands in for one which is too large for
// its topic. key is the record's key, and overflow its header of that name.
func (e *Encoder) AppendStub(dst []byte, c *change.Change, key, overflow []byte, built change.Micros) []byte {
	dst = appendName(append(dst, stubHead...), c.Table.Shard)
	dst = e.appendOrigin(append(dst, `,"sql":""`...), c, built)
	dst = appendString(append(dst, `,"op":`...), c.Op.String())
	dst = append(append(dst, `,"key":`...), key...)
	return append(append(append(dst, `,"overflow":`...), overflow...), "}}"...)
}

func (e *Encoder) appendMessage(dst []byte, r rows, built change.Micros) []byte {
	c := r.change
	if c.Op.IsNotice() {
		dst = appendName(append(dst, noticeHead(c.Op)...), c.Table.Shard)
		dst = e.appendOrigin(appendString(append(dst, `,"sql":`...), c.Statement), c, built)
		dst = appendName(appendString(append(dst, `,"op":`...), c.Op.String()), c.Table.Name)
		if c.Effect != nil {
			dst = c.AppendExact(append(dst, `,"effect":`...), r.spill)
		}
		return append(dst, "}}"...)
	}
	if c.Whole() {
		dst = r.appendWhole(dst)
	} else {
		dst = r.appendPartial(dst)
	}
	dst = e.appendOrigin(append(dst, e.layouts.of(c.Table)...), c, built)
	if c.Op == change.Snapshot {
		dst = append(dst, `,"snapshot":true`...)
	}
	// The statement is not in "sql": Canal's readers take a message with that for no row.
	return append(details.AppendMarks(dst, c, r.spill), "}}"...)
}

// rows writes a change's rows from its images, or else through spill.
type rows struct {
	change *change.Change
	images *change.Images
	spill  change.Spill
}

func (r rows) appendBefore(dst []byte) []byte {
	if r.images == nil {
		return r.change.AppendBefore(dst, r.spill)
	}
	return append(dst, r.images.Before...)
}

func (r rows) appendAfter(dst []byte) []byte {
	if r.images == nil {
		return r.change.AppendAfter(dst, r.spill)
	}
	return append(dst, r.images.After...)
}

func (r rows) appendWhole(dst []byte) []byte {
	c := r.change
	dst = append(dst, `{"data":[`...)
	if c.Op == change.Delete {
		return append(r.appendBefore(dst), `],"old":null,"type":"DELETE"`...)
	}
	dst = r.appendAfter(dst)
	if c.Op != change.Update {
		return append(dst, `],"old":null,"type":"INSERT"`...)
	}
	dst = append(dst, `],"old":[{`...)
	for i := range c.Before.Len() {
		if !c.Before.Same(&c.After, i) {
			dst = append(c.Before.AppendJSON(append(dst, c.Table.Member(i)...), i, r.spill), ',')
		}
	}
	return append(jsontext.Close(dst, '}'), `],"type":"UPDATE"`...)
}

// appendPartial puts all that was logged of the old row in "old", since a column
// missing from it has to mean absent and not unchanged.
func (r rows) appendPartial(dst []byte) []byte {
	switch r.change.Op {
	case change.Delete:
		return append(r.appendBefore(append(dst, partialDeleteHead...)), `],"old":null`...)
	case change.Update:
		dst = r.appendAfter(append(dst, partialUpdateHead...))
		return append(r.appendBefore(append(dst, `],"old":[`...)), ']')
	default:
		return append(r.appendAfter(append(dst, partialInsertHead...)), `],"old":null`...)
	}
}

func (e *Encoder) appendOrigin(dst []byte, c *change.Change, built change.Micros) []byte {
	key := sharedKey{c.Origin.GTID, c.UOW, uint64(c.CommitTime) / 1000, uint64(built) / 1000}
	if key != e.sharedKey || e.shared == nil {
		b := appendString(append(e.shared[:0], `,"gtid":`...), key.gtid)
		b = jsontext.AppendUint(append(b, `,"id":`...), key.uow)
		b = jsontext.AppendUint(append(b, `,"es":`...), key.committed)
		b = jsontext.AppendUint(append(b, `,"ts":`...), key.built)
		b = append(b, `,"_tidemark":`...)
		e.shared, e.sharedKey = b, key
	}
	return e.details.Append(append(dst, e.shared...), c)
}
