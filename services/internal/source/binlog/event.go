// Package binlog reads the binary log of MySQL or MariaDB, from a server or a
// file, as a checked sequence of events, and takes apart the events that frame
// transactions and rows.
package binlog

import (
	"encoding/binary"
	"io"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

// EventType is the kind of an event.
type EventType uint8

// The types of event that MySQL 8 writes or sends.
const (
	QueryEvent              EventType = 2
	StopEvent               EventType = 3
	RotateEvent             EventType = 4
	IntVarEvent             EventType = 5
	AppendBlockEvent        EventType = 9
	DeleteFileEvent         EventType = 11
	RandEvent               EventType = 13
	UserVarEvent            EventType = 14
	FormatEvent             EventType = 15
	XIDEvent                EventType = 16
	BeginLoadEvent          EventType = 17
	ExecuteLoadEvent        EventType = 18
	TableMapEvent           EventType = 19
	WriteRowsV1Event        EventType = 23
	UpdateRowsV1Event       EventType = 24
	DeleteRowsV1Event       EventType = 25
	IncidentEvent           EventType = 26
	HeartbeatEvent          EventType = 27
	RowsQueryEvent          EventType = 29
	WriteRowsEvent          EventType = 30
	UpdateRowsEvent         EventType = 31
	DeleteRowsEvent         EventType = 32
	GTIDEvent               EventType = 33
	AnonymousGTIDEvent      EventType = 34
	PreviousGTIDsEvent      EventType = 35
	TransactionContextEvent EventType = 36
	ViewChangeEvent         EventType = 37
	XAPrepareEvent          EventType = 38
	PartialUpdateEvent      EventType = 39
	PayloadEvent            EventType = 40
	HeartbeatV2Event        EventType = 41
	TaggedGTIDEvent         EventType = 42
)

// The types that MariaDB adds. Its compressed events are read as plain ones.
const (
	MariaAnnotateEvent   EventType = 160
	MariaCheckpointEvent EventType = 161
	MariaGTIDEvent       EventType = 162
	MariaGTIDListEvent   EventType = 163
	MariaEncryptionEvent EventType = 164
)

const (
	// FirstOffset is where a file's first event begins.
	FirstOffset = mysql.FirstOffset

	headerSize   = 19
	checksumSize = 4

	flagInUse      = 0x01
	flagArtificial = 0x20
	flagRelayLog   = 0x40
	flagIgnorable  = 0x80
)

// Event is one event. Body is valid until the next is read.
type Event struct {
	Type      EventType
	Timestamp uint32 // in seconds; follows SET timestamp
	ServerID  uint32
	Flags     uint16
	// Offset is where the event begins in its file, and Size what it takes there.
	Offset, Size uint64
	// Checksum is the CRC-32 of the event, whether or not the log holds one.
	Checksum uint32
	Body     []byte
	// spooled stands in for the Body of a large compressed transaction.
	spooled *io.SectionReader
}

// Spooled reports whether the event's body is on disk, so that AppendTo cannot
// hold it. Only a payload event can be, and the events inside it never are.
func (e *Event) Spooled() bool { return e.spooled != nil }

// AppendTo appends a copy of the event, for ReadFrom in the same process.
func (e *Event) AppendTo(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint16(append(dst, byte(e.Type)), e.Flags)
	for _, n := range [...]uint32{e.Timestamp, e.ServerID, e.Checksum} {
		dst = binary.LittleEndian.AppendUint32(dst, n)
	}
	for _, n := range [...]uint64{e.Offset, e.Size, uint64(len(e.Body))} {
		dst = binary.LittleEndian.AppendUint64(dst, n)
	}
	return append(dst, e.Body...)
}

// ReadFrom becomes the first event that AppendTo left in src, and returns the
// others. Body is part of src.
func (e *Event) ReadFrom(src []byte) (rest []byte) {
	c := cursor{rest: src}
	e.Type, e.Flags = EventType(c.fixed(1)), uint16(c.fixed(2))
	e.Timestamp, e.ServerID, e.Checksum = uint32(c.fixed(4)), uint32(c.fixed(4)), uint32(c.fixed(4))
	e.Offset, e.Size = c.fixed(8), c.fixed(8)
	e.Body, e.spooled = c.bytes(c.fixed(8)), nil
	return c.rest
}

// NextFile returns the file that a rotate event names.
func NextFile(e *Event) string {
	c := cursor{rest: e.Body}
	c.bytes(8) // the offset in it
	return string(c.rest)
}

// RowsQuery returns the statement behind the rows events that follow, from a
// RowsQueryEvent or a MariaAnnotateEvent. It is part of the event.
func RowsQuery(e *Event) []byte {
	if e.Type == RowsQueryEvent && len(e.Body) > 0 {
		return e.Body[1:] // after the low byte of its length
	}
	return e.Body
}

// Ignorable reports whether the server says that the event may be passed over.
func (e *Event) Ignorable() bool { return e.Flags&flagIgnorable != 0 }

// readHeader fills e from a header, and returns the low 32 bits of its end offset.
func (e *Event) readHeader(header []byte) uint32 {
	_ = header[headerSize-1]
	e.Timestamp = binary.LittleEndian.Uint32(header)
	e.Type = EventType(header[4])
	e.ServerID = binary.LittleEndian.Uint32(header[5:])
	e.Size = uint64(binary.LittleEndian.Uint32(header[9:]))
	e.Flags = binary.LittleEndian.Uint16(header[17:])
	e.Body, e.spooled = nil, nil
	return binary.LittleEndian.Uint32(header[13:])
}
