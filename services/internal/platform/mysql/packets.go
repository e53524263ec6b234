package mysql

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

// The sizes of the protocol's packets. A full one is followed by more of its message.
const (
	PacketHeaderSize = 4
	MaxPacketSize    = 1<<24 - 1
)

// PacketSize reads a packet's header.
func PacketSize(header []byte) int { return int(binary.LittleEndian.Uint32(header) & MaxPacketSize) }

// Lost words a failure to read from a socket.
func Lost(err error) error { return fmt.Errorf("the connection to MySQL was lost: %w", err) }

// Refusal reads an error packet, after its first byte.
func Refusal(packet []byte) *gomysql.MyError {
	const codeSize, stateSize = 2, 6
	var code [codeSize]byte
	copy(code[:], packet)
	return gomysql.NewError(binary.LittleEndian.Uint16(code[:]), string(packet[min(codeSize+stateSize, len(packet)):]))
}

// Message joins the packets of one message.
type Message struct {
	in   *bufio.Reader
	left int  // in this packet
	more bool // another follows
}

// NextMessage reads the message whose first header comes next.
func NextMessage(in *bufio.Reader) *Message { return &Message{in: in, more: true} }

// Ended reports whether all of the message has been read.
func (m *Message) Ended() bool { return m.left == 0 && !m.more }

func (m *Message) Read(p []byte) (int, error) {
	if m.left == 0 && m.more {
		header, err := m.in.Peek(PacketHeaderSize)
		if err != nil {
			return 0, Lost(err)
		}
		m.left = PacketSize(header)
		m.more = m.left == MaxPacketSize
		_, _ = m.in.Discard(PacketHeaderSize)
	}
	if m.Ended() {
		return 0, io.EOF
	}
	n, err := m.in.Read(p[:min(len(p), m.left)])
	if m.left -= n; err != nil {
		return n, Lost(err)
	}
	return n, nil
}

// PatientSocket gives each read its own time limit.
type PatientSocket struct {
	Conn     net.Conn
	Patience time.Duration
}

func (s *PatientSocket) Read(p []byte) (int, error) {
	if err := s.Conn.SetReadDeadline(time.Now().Add(s.Patience)); err != nil {
		return 0, err
	}
	return s.Conn.Read(p)
}
