package canal

import (
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// Encoder writes messages. The zero value is ready; one goroutine may use it.
type Encoder struct {
	layouts layouts

	streamKey streamKey
	stream    []byte
	sharedKey sharedKey
	shared    []byte
}

// streamKey holds what stays the same over many transactions.
type streamKey struct {
	source, host, file string
	epoch              uint64
	serverID           uint32
	built              uint64
}

// sharedKey tells one transaction of a stream from the next.
type sharedKey struct {
	uow    uint64
	thread uint32
}

// Append appends the message for c, whose images are given. built is the
// present time. The changes of one transaction must agree on its GTID and times.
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
	if c.KeyChange {
		dst = append(dst, `,"keyChange":true`...)
	}
	if c.HasExact() {
		dst = c.AppendExact(append(dst, `,"exact":`...), r.spill)
	}
	// Not in "sql": Canal's readers take a message with that for a statement, not a row.
	if c.Statement != "" {
		dst = appendString(append(dst, `,"statement":`...), c.Statement)
	}
	return append(dst, "}}"...)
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
	dst = append(dst, e.transaction(c, built)...)
	dst = jsontext.AppendUint(dst, c.Origin.Position)
	dst = jsontext.AppendUint(append(dst, `,"bytes":`...), c.Origin.Bytes)
	dst = jsontext.AppendUint(append(dst, `,"row":`...), uint64(c.Origin.Row))
	return jsontext.AppendUint(append(dst, `,"gsn":`...), c.GSN)
}

// transaction returns the members that c shares with the rest of its transaction.
func (e *Encoder) transaction(c *change.Change, built change.Micros) []byte {
	o := &c.Origin
	stream := streamKey{c.Source, o.Host, o.File, c.Epoch, o.ServerID, uint64(built) / 1000}
	shared := sharedKey{c.UOW, o.Thread}
	if stream != e.streamKey || e.stream == nil {
		b := jsontext.AppendUint(append(e.stream[:0], `,"ts":`...), stream.built)
		b = appendString(append(b, `,"_tidemark":{"source":`...), c.Source)
		b = jsontext.AppendUint(append(b, `,"epoch":`...), c.Epoch)
		b = appendString(append(b, `,"host":`...), o.Host)
		b = jsontext.AppendUint(append(b, `,"serverId":`...), uint64(o.ServerID))
		e.stream, e.streamKey = appendString(append(b, `,"file":`...), o.File), stream
	} else if shared == e.sharedKey {
		return e.shared
	}
	b := appendString(append(e.shared[:0], `,"gtid":`...), o.GTID)
	b = jsontext.AppendUint(append(b, `,"id":`...), c.UOW)
	b = jsontext.AppendUint(append(b, `,"es":`...), uint64(c.CommitTime)/1000)
	b = append(b, e.stream...)
	b = jsontext.AppendUint(append(b, `,"thread":`...), uint64(o.Thread))
	b = jsontext.AppendUint(append(b, `,"uow":`...), c.UOW)
	b = jsontext.AppendUint(append(b, `,"time":`...), uint64(c.Time))
	b = jsontext.AppendUint(append(b, `,"commitTime":`...), uint64(c.CommitTime))
	b = append(b, `,"position":`...)
	e.shared, e.sharedKey = b, shared
	return b
}
