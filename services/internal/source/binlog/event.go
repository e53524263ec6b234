// Package binlog reads MySQL's binary log as a checked sequence of events, and
// takes apart the events that frame transactions and rows.
package binlog

import (
	"encoding/binary"
	"errors"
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

const (
	// FirstOffset is where a file's first event begins.
	FirstOffset = 4

	headerSize   = 19
	checksumSize = 4

	flagInUse      = 0x01
	flagArtificial = 0x20
	flagIgnorable  = 0x80
)

var errTruncated = errors.New("the event is cut short")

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
	return binary.LittleEndian.Uint32(header[13:])
}

// cursor reads the fields of a body. Past the end it gives zeros and sets short,
// so that a parser checks once.
type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) bytes(n uint64) []byte {
	if n > uint64(len(c.rest)) {
		c.rest, c.short = nil, true
		return nil
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

// fixed reads a little-endian number of at most eight bytes.
func (c *cursor) fixed(size uint64) uint64 {
	if len(c.rest) >= 8 {
		n := binary.LittleEndian.Uint64(c.rest) & (1<<(8*size) - 1)
		c.rest = c.rest[size:]
		return n
	}
	var padded [8]byte
	copy(padded[:], c.bytes(size))
	return binary.LittleEndian.Uint64(padded[:])
}

// packed reads the protocol's length-encoded number.
func (c *cursor) packed() uint64 {
	switch first := c.fixed(1); first {
	case 0xfc:
		return c.fixed(2)
	case 0xfd:
		return c.fixed(3)
	case 0xfe:
		return c.fixed(8)
	default:
		return first
	}
}

func (c *cursor) err() error {
	if c.short {
		return errTruncated
	}
	return nil
}
