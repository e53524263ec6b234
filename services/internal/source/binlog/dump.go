package binlog

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

const (
	// heartbeatPeriod is how often a server with nothing to send says so.
	heartbeatPeriod = 200 * time.Millisecond
	// silenceLimit is how long a server may say nothing before the link counts as dead.
	silenceLimit = 10 * time.Second
	// stallLimit is how long a server waits for a reader that Kafka holds up.
	stallLimit = 24 * time.Hour

	bufferSize       = 256 << 10
	packetHeaderSize = 4
	maxPacketSize    = 1<<24 - 1
)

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
	flags, err := prepareDump(conn)
	if err != nil {
		return nil, err
	}
	if from.Offset > math.MaxUint32 {
		from.Offset = FirstOffset
	}
	command := binary.LittleEndian.AppendUint32([]byte{gomysql.COM_BINLOG_DUMP}, uint32(from.Offset))
	command = binary.LittleEndian.AppendUint16(command, flags)
	// The server drops another reader that has the same id.
	command = binary.LittleEndian.AppendUint32(command, rand.Uint32()|1<<31)
	socket, err := conn.Command(append(command, from.File...))
	if err != nil {
		return nil, err
	}
	return newDump(socket), nil
}

// prepareDump sets up the session, and returns the flags for its request.
func prepareDump(conn *mysql.Conn) (flags uint16, err error) {
	// Without these MariaDB rewrites its own events or leaves them out.
	const knowsMariaGTIDs, sendAnnotations = 4, 2
	_, err = conn.Query(fmt.Sprintf("SET @source_binlog_checksum = 'NONE', @master_binlog_checksum = 'NONE', "+
		"@source_heartbeat_period = %[1]d, @master_heartbeat_period = %[1]d, @mariadb_slave_capability = %d, SESSION net_write_timeout = %d",
		heartbeatPeriod.Nanoseconds(), knowsMariaGTIDs, stallLimit/time.Second))
	if err != nil {
		return 0, err
	}
	rows, err := conn.Query("SELECT VERSION() AS version")
	if len(rows) > 0 && isMariaDB(rows[0]["version"]) {
		flags = sendAnnotations
	}
	return flags, err
}

func newDump(socket net.Conn) *Dump {
	d := &Dump{socket: &patientSocket{socket, silenceLimit}}
	d.in = bufio.NewReaderSize(d.socket, bufferSize)
	return d
}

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
	d.spool.release()
	header, err := d.in.Peek(packetHeaderSize)
	if err != nil {
		return lost(err)
	}
	size := packetHeaderSize + packetSize(header)
	packet, err := d.in.Peek(min(size, bufferSize))
	if err != nil {
		return lost(err)
	}
	switch message := packet[packetHeaderSize:]; {
	case len(message) > 0 && message[0] == gomysql.OK_HEADER:
		if size > bufferSize {
			return d.nextLarge(e, message[1:])
		}
		_, _ = d.in.Discard(size)
		return d.frame(e, message[1:])
	case len(message) > 0 && message[0] == gomysql.ERR_HEADER:
		return serverError(message[1:])
	default:
		return errors.New("MySQL ended the stream")
	}
}

// nextLarge reads an event that may span packets, none of them consumed yet.
func (d *Dump) nextLarge(e *Event, header []byte) error {
	end := e.readHeader(header)
	message := &messageReader{in: d.in, more: true}
	if _, err := io.CopyN(io.Discard, message, 1); err != nil {
		return err
	}
	err := d.frameLarge(e, end, message)
	if endedEarly(err) && message.ended() {
		return damagef("an event is shorter than the %d bytes that it says it has", e.Size)
	}
	if err != nil {
		return err
	}
	return d.large.requireEnd(message)
}

func lost(err error) error { return fmt.Errorf("the connection to MySQL was lost: %w", err) }

func serverError(packet []byte) error {
	const stateSize = 6
	c := cursor{rest: packet}
	code := uint16(c.fixed(2))
	c.bytes(stateSize)
	switch {
	case code != gomysql.ER_MASTER_FATAL_ERROR_READING_BINLOG:
		return gomysql.NewError(code, string(c.rest))
	case bytes.Contains(c.rest, []byte("truncated in the middle of event")):
		return damagef("MySQL cannot send its log, as %w: %s", ErrCut, c.rest)
	default:
		return damagef("MySQL cannot send its log: %s", c.rest)
	}
}

func packetSize(header []byte) int { return int(binary.LittleEndian.Uint32(header) & maxPacketSize) }

// messageReader joins the packets of one message.
type messageReader struct {
	in   *bufio.Reader
	left int  // in this packet
	more bool // another follows
}

func (m *messageReader) ended() bool { return m.left == 0 && !m.more }

func (m *messageReader) Read(p []byte) (int, error) {
	if m.left == 0 && m.more {
		header, err := m.in.Peek(packetHeaderSize)
		if err != nil {
			return 0, lost(err)
		}
		m.left = packetSize(header)
		m.more = m.left == maxPacketSize
		_, _ = m.in.Discard(packetHeaderSize)
	}
	if m.ended() {
		return 0, io.EOF
	}
	n, err := m.in.Read(p[:min(len(p), m.left)])
	if m.left -= n; err != nil {
		return n, lost(err)
	}
	return n, nil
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
