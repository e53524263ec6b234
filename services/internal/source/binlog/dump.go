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
	"strings"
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

	bufferSize = 256 << 10
)

// Dump follows a server's log. Events are read in place from the socket's
// buffer, as their number and not their size sets the cost of a busy log.
type Dump struct {
	framer
	socket *mysql.PatientSocket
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
	d := &Dump{socket: &mysql.PatientSocket{Conn: socket, Patience: silenceLimit}}
	d.in = bufio.NewReaderSize(d.socket, bufferSize)
	return d
}

// Buffered reports whether more of the log has already arrived.
func (d *Dump) Buffered() bool { return d.in.Buffered() > 0 }

// Await reports whether Next has something to return within wait.
func (d *Dump) Await(wait time.Duration) bool {
	d.socket.Patience = wait
	_, err := d.in.Peek(1)
	d.socket.Patience = silenceLimit
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// Next reads one event.
func (d *Dump) Next(e *Event) error {
	d.spool.release()
	header, err := d.in.Peek(mysql.PacketHeaderSize)
	if err != nil {
		return mysql.Lost(err)
	}
	size := mysql.PacketHeaderSize + mysql.PacketSize(header)
	packet, err := d.in.Peek(min(size, bufferSize))
	if err != nil {
		return mysql.Lost(err)
	}
	switch message := packet[mysql.PacketHeaderSize:]; {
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
	message := mysql.NextMessage(d.in)
	if _, err := io.CopyN(io.Discard, message, 1); err != nil {
		return err
	}
	err := d.frameLarge(e, end, message)
	if endedEarly(err) && message.Ended() {
		return damagef("an event is shorter than the %d bytes that it says it has", e.Size)
	}
	if err != nil {
		return err
	}
	return d.large.requireEnd(message)
}

func serverError(packet []byte) error {
	switch refusal := mysql.Refusal(packet); {
	case refusal.Code != gomysql.ER_MASTER_FATAL_ERROR_READING_BINLOG:
		return refusal
	case strings.Contains(refusal.Message, "truncated in the middle of event"):
		return damagef("MySQL cannot send its log, as %w: %s", ErrCut, refusal.Message)
	default:
		return damagef("MySQL cannot send its log: %s", refusal.Message)
	}
}
