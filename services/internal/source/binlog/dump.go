package binlog

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

const (
	// heartbeatPeriod is how often a server with nothing to send says so.
	heartbeatPeriod = 200 * time.Millisecond
	// silenceLimit is how long a server may say nothing before the link counts as dead.
	silenceLimit = 10 * time.Second

	bufferSize       = 256 << 10
	packetHeaderSize = 4
	maxPacketSize    = 1<<24 - 1
)

// DamageError says that the log itself is at fault, and not the connection.
type DamageError struct{ Cause error }

func (e DamageError) Error() string { return e.Cause.Error() }
func (e DamageError) Unwrap() error { return e.Cause }

// Dump follows a server's log. Events are read in place from the socket's
// buffer, as their number and not their size sets the cost of a busy log.
type Dump struct {
	framer
	socket *patientSocket
	in     *bufio.Reader
}

// StartDump takes over conn and asks for the log from a position. Beyond 4 GiB,
// which the protocol cannot name, it begins at the start of the file.
func StartDump(conn *mysql.Conn, from mysql.Position) (*Dump, error) {
	_, err := conn.Query(fmt.Sprintf(
		"SET @source_binlog_checksum = 'NONE', @master_binlog_checksum = 'NONE', @source_heartbeat_period = %[1]d, @master_heartbeat_period = %[1]d",
		heartbeatPeriod.Nanoseconds()))
	if err != nil {
		return nil, err
	}
	if from.Offset > math.MaxUint32 {
		from.Offset = FirstOffset
	}
	command := binary.LittleEndian.AppendUint32([]byte{gomysql.COM_BINLOG_DUMP}, uint32(from.Offset))
	command = binary.LittleEndian.AppendUint16(command, 0)
	// The server drops another reader that has the same id.
	command = binary.LittleEndian.AppendUint32(command, rand.Uint32()|1<<31)
	socket, err := conn.Command(append(command, from.File...))
	if err != nil {
		return nil, err
	}
	return newDump(socket), nil
}

func newDump(socket net.Conn) *Dump {
	d := &Dump{socket: &patientSocket{socket, silenceLimit}}
	d.in = bufio.NewReaderSize(d.socket, bufferSize)
	return d
}

// Place returns the end of the last event read.
func (d *Dump) Place() *Place { return &d.place }

// Buffered reports whether more of the log has already arrived.
func (d *Dump) Buffered() bool { return d.in.Buffered() > 0 }

// Await reports whether Next has something to return within wait.
func (d *Dump) Await(wait time.Duration) bool {
	d.socket.patience = wait
	_, err := d.in.Peek(1)
	d.socket.patience = silenceLimit
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// Next reads one event.
func (d *Dump) Next(e *Event) error {
	packet, err := d.readPacket()
	if err != nil {
		return fmt.Errorf("the connection to MySQL was lost: %w", err)
	}
	switch {
	case len(packet) > 0 && packet[0] == gomysql.OK_HEADER:
		if err := d.frame(e, packet[1:]); err != nil {
			return DamageError{err}
		}
		return nil
	case len(packet) > 0 && packet[0] == gomysql.ERR_HEADER:
		return serverError(packet[1:])
	default:
		return errors.New("MySQL ended the stream")
	}
}

func serverError(packet []byte) error {
	const stateSize = 6
	c := cursor{rest: packet}
	code := uint16(c.fixed(2))
	c.bytes(stateSize)
	if code == gomysql.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return DamageError{fmt.Errorf("MySQL cannot send its log: %s", c.rest)}
	}
	return gomysql.NewError(code, string(c.rest))
}

func (d *Dump) readPacket() ([]byte, error) {
	var large []byte
	for {
		header, err := d.in.Peek(packetHeaderSize)
		if err != nil {
			return nil, err
		}
		size := int(binary.LittleEndian.Uint32(header) & maxPacketSize)
		if large == nil && packetHeaderSize+size <= bufferSize {
			packet, err := d.in.Peek(packetHeaderSize + size)
			if err != nil {
				return nil, err
			}
			_, _ = d.in.Discard(len(packet))
			return packet[packetHeaderSize:], nil
		}
		_, _ = d.in.Discard(packetHeaderSize)
		at := len(large)
		large = slices.Grow(large, size)[:at+size]
		if _, err := io.ReadFull(d.in, large[at:]); err != nil || size < maxPacketSize {
			return large, err
		}
	}
}

// patientSocket gives each read its own time limit.
type patientSocket struct {
	conn     net.Conn
	patience time.Duration
}

func (s *patientSocket) Read(p []byte) (int, error) {
	if err := s.conn.SetReadDeadline(time.Now().Add(s.patience)); err != nil {
		return 0, err
	}
	return s.conn.Read(p)
}
