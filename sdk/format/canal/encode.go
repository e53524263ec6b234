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
	if c.Op.IsNotice() {
		dst = appendName(append(dst, noticeHead(c.Op)...), c.Table.Shard)
		dst = appendString(append(dst, `,"sql":`...), c.Statement)
	} else {
		dst = append(appendRows(dst, c, images), e.layouts.of(c.Table)...)
	}
	dst = append(dst, e.transaction(c, built)...)
	dst = jsontext.AppendUint(dst, c.Origin.Position)
	dst = jsontext.AppendUint(append(dst, `,"bytes":`...), c.Origin.Bytes)
	dst = jsontext.AppendUint(append(dst, `,"row":`...), uint64(c.Origin.Row))
	dst = jsontext.AppendUint(append(dst, `,"gsn":`...), c.GSN)
	if c.Op == change.Snapshot {
		dst = append(dst, `,"snapshot":true`...)
	}
	if c.KeyChange {
		dst = append(dst, `,"keyChange":true`...)
	}
	if len(images.Exact) > 0 {
		dst = append(append(dst, `,"exact":`...), images.Exact...)
	}
	if c.Op.IsNotice() {
		dst = appendName(appendString(append(dst, `,"op":`...), c.Op.String()), c.Table.Name)
	}
	return append(dst, "}}"...)
}

func appendRows(dst []byte, c *change.Change, images *change.Images) []byte {
	dst = append(dst, `{"data":[`...)
	if c.Op == change.Delete {
		return append(append(dst, images.Before...), `],"old":null,"type":"DELETE"`...)
	}
	dst = append(dst, images.After...)
	if c.Op != change.Update {
		return append(dst, `],"old":null,"type":"INSERT"`...)
	}
	dst = append(dst, `],"old":[{`...)
	for i := range c.Before.Len() {
		if !c.Before.Same(&c.After, i) {
			dst = append(c.Before.AppendJSON(append(dst, c.Table.Member(i)...), i), ',')
		}
	}
	return append(jsontext.Close(dst, '}'), `],"type":"UPDATE"`...)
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
