package mysql

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

const resultBufferSize = 256 << 10

// NullCell stands in a row of a Result for NULL. Any other cell is its length,
// in the protocol's packed form, and then its bytes.
const NullCell = 0xFB

var (
	errNotRows = errors.New("the server's answer is not a set of rows")
	errBusy    = errors.New("the connection to MySQL was left in the middle of an answer")
)

// Result gives the rows of a statement as they arrive, in place in the socket's
// buffer. The connection is good for nothing else until it has Ended.
type Result struct {
	socket PatientSocket
	in     *bufio.Reader
	// command begins a query, and endsColumns says that a packet follows the list of columns.
	command     []byte
	endsColumns bool
	ended       bool
	// large holds a row that the buffer cannot.
	large []byte
}

// Select starts a statement that returns rows. The server may be silent for as
// long as patience. The Result is valid until the next call.
func (c *Conn) Select(statement string, patience time.Duration) (*Result, error) {
	if c.busy() {
		return nil, errBusy
	}
	if c.result == nil {
		c.result = newResult(c.client.CapabilityString())
	}
	r := c.result
	socket, err := c.Command(append(slices.Clip(r.command), statement...))
	if err != nil {
		return nil, err
	}
	r.socket, r.ended = PatientSocket{socket, patience}, false
	if err := r.skipColumns(); err != nil {
		return nil, err
	}
	return r, nil
}

func (c *Conn) busy() bool { return c.result != nil && !c.result.ended }

func newResult(capabilities string) *Result {
	r := &Result{ended: true, command: []byte{gomysql.COM_QUERY}, endsColumns: !strings.Contains(capabilities, "CLIENT_DEPRECATE_EOF")}
	if strings.Contains(capabilities, "CLIENT_QUERY_ATTRIBUTES") {
		r.command = append(r.command, 0, 1) // no attributes, in one set
	}
	r.in = bufio.NewReaderSize(&r.socket, resultBufferSize)
	return r
}

func (r *Result) skipColumns() error {
	packet, err := r.Next()
	if err != nil {
		return err
	}
	if len(packet) == 0 || packet[0] == gomysql.OK_HEADER || len(packet) != 1+lengthBytes(packet[0]) {
		return errNotRows
	}
	columns, _, _ := gomysql.LengthEncodedInt(packet)
	for range columns {
		if packet, err = r.Next(); err != nil {
			return err
		} else if packet == nil {
			return errNotRows
		}
	}
	if r.endsColumns {
		_, err = r.Next()
		r.ended = r.ended && err != nil
	}
	return err
}

// Ended reports whether the server has sent its last row, or an error.
func (r *Result) Ended() bool { return r.ended }

// Next returns a row, which is valid until the next call, or nil after the last.
func (r *Result) Next() ([]byte, error) {
	row, fits, err := r.nextInPlace()
	if fits || err != nil {
		return row, err
	}
	if err := r.readLarge(); err != nil {
		return nil, err
	}
	return r.large, nil
}

// Discard passes over the remaining rows.
func (r *Result) Discard() error {
	for !r.ended {
		_, fits, err := r.nextInPlace()
		if err == nil && !fits {
			_, err = io.Copy(io.Discard, NextMessage(r.in))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// nextInPlace consumes nothing if the row does not fit the buffer.
func (r *Result) nextInPlace() (row []byte, fits bool, err error) {
	if r.ended {
		return nil, true, nil
	}
	header, err := r.in.Peek(PacketHeaderSize)
	if err != nil {
		return nil, false, Lost(err)
	}
	size := PacketHeaderSize + PacketSize(header)
	if size > resultBufferSize {
		return nil, false, nil
	}
	packet, err := r.in.Peek(size)
	if err != nil {
		return nil, false, Lost(err)
	}
	_, _ = r.in.Discard(size)
	switch row = packet[PacketHeaderSize:]; {
	case len(row) == 0:
		return nil, false, errNotRows
	case row[0] == gomysql.EOF_HEADER: // a cell that begins so is too large to fit
		r.ended, r.large = true, nil
		return nil, true, nil
	case row[0] == gomysql.ERR_HEADER:
		r.ended, r.large = true, nil
		return nil, true, Refusal(row[1:])
	}
	return row, true, nil
}

// readLarge goes cell by cell, as only their lengths tell how much room to make.
func (r *Result) readLarge() error {
	const maxCell = 4 << 30
	message := NextMessage(r.in)
	r.large = r.large[:0]
	take := func(size int) error {
		start := len(r.large)
		if size > cap(r.large)-start {
			r.large = append(make([]byte, 0, start+size+max(start/4, resultBufferSize)), r.large...)
		}
		r.large = r.large[:start+size]
		_, err := io.ReadFull(message, r.large[start:])
		return err
	}
	for {
		cell := len(r.large)
		err := take(1)
		if err != nil && message.Ended() {
			r.large = r.large[:cell]
			return nil
		}
		if err == nil {
			err = take(lengthBytes(r.large[cell]))
		}
		if err == nil {
			size, _, _ := gomysql.LengthEncodedInt(r.large[cell:])
			if size >= maxCell {
				return errNotRows
			}
			err = take(int(size))
		}
		if err != nil {
			return fmt.Errorf("read a large row: %w", err)
		}
	}
}

// lengthBytes returns how many bytes follow the first of a packed number.
func lengthBytes(first byte) int {
	switch first {
	case 0xFC:
		return 2
	case 0xFD:
		return 3
	case 0xFE:
		return 8
	default:
		return 0
	}
}
