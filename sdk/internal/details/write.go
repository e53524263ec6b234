// Package details is the JSON of what Tidemark knows about a change beside its
// rows. It is the member "_tidemark" of canal-json, and a header of the drop-in formats.
//
// What a stream's changes share stands first, and then what a transaction's do, so
// that each is copied, compared and compressed in one piece.
package details

import (
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// Writer writes details. The zero value is ready.
type Writer struct {
	stream      stream
	transaction transaction
	// shared has the stream's members in its first streamSize bytes.
	shared     []byte
	streamSize int
}

type stream struct {
	source, host, file string
	epoch              uint64
	serverID           uint32
}

type transaction struct {
	uow              uint64
	time, commitTime change.Micros
	thread           uint32
}

// Append opens an object, and appends a change's identity, times and origin but for its GTID.
func (w *Writer) Append(dst []byte, c *change.Change) []byte {
	o := &c.Origin
	s, t := stream{c.Source, o.Host, o.File, c.Epoch, o.ServerID}, transaction{c.UOW, c.Time, c.CommitTime, o.Thread}
	newStream := s != w.stream || w.shared == nil
	if newStream {
		b := jsontext.AppendString(append(w.shared[:0], `{"source":`...), []byte(s.source))
		b = jsontext.AppendUint(append(b, `,"epoch":`...), s.epoch)
		b = jsontext.AppendString(append(b, `,"host":`...), []byte(s.host))
		b = jsontext.AppendUint(append(b, `,"serverId":`...), uint64(s.serverID))
		b = jsontext.AppendString(append(b, `,"file":`...), []byte(s.file))
		w.stream, w.shared, w.streamSize = s, b, len(b)
	}
	if newStream || t != w.transaction {
		b := jsontext.AppendUint(append(w.shared[:w.streamSize], `,"thread":`...), uint64(t.thread))
		b = jsontext.AppendUint(append(b, `,"uow":`...), t.uow)
		b = jsontext.AppendUint(append(b, `,"time":`...), uint64(t.time))
		b = jsontext.AppendUint(append(b, `,"commitTime":`...), uint64(t.commitTime))
		b = append(b, `,"position":`...)
		w.transaction, w.shared = t, b
	}
	dst = jsontext.AppendUint(append(dst, w.shared...), o.Position)
	dst = jsontext.AppendUint(append(dst, `,"bytes":`...), o.Bytes)
	dst = jsontext.AppendUint(append(dst, `,"row":`...), uint64(o.Row))
	return jsontext.AppendUint(append(dst, `,"gsn":`...), c.GSN)
}

// AppendMarks appends the members that only some row changes have.
func AppendMarks(dst []byte, c *change.Change, spill change.Spill) []byte {
	if c.KeyChange {
		dst = append(dst, `,"keyChange":true`...)
	}
	if c.HasExact() {
		dst = c.AppendExact(append(dst, `,"exact":`...), spill)
	}
	if c.Statement != "" {
		dst = jsontext.AppendString(append(dst, `,"statement":`...), []byte(c.Statement))
	}
	return dst
}
