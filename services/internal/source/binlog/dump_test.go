package binlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

// recorded is a connection on which a server has sent these bytes.
type recorded struct {
	net.Conn
	sent io.Reader
}

func (r recorded) Read(p []byte) (int, error)    { return r.sent.Read(p) }
func (recorded) SetReadDeadline(time.Time) error { return nil }

func dumpOf(packets ...[]byte) *Dump {
	return newDump(recorded{sent: bytes.NewReader(slices.Concat(packets...))})
}

func rawEvent(kind EventType, flags uint16, end uint64, body []byte, checksum bool) []byte {
	size := headerSize + len(body)
	if checksum {
		size += checksumSize
	}
	raw := []byte{7, 0, 0, 0, byte(kind), 1, 0, 0, 0}
	raw = binary.LittleEndian.AppendUint32(raw, uint32(size))
	raw = binary.LittleEndian.AppendUint32(raw, uint32(end))
	raw = append(binary.LittleEndian.AppendUint16(raw, flags), body...)
	if checksum {
		raw = binary.LittleEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw))
	}
	return raw
}

func packets(event []byte) (sent []byte) {
	for rest := append([]byte{0}, event...); ; rest = rest[mysql.MaxPacketSize:] {
		size := min(len(rest), mysql.MaxPacketSize)
		sent = append(binary.LittleEndian.AppendUint32(sent, uint32(size)), rest[:size]...)
		if size < mysql.MaxPacketSize {
			return sent
		}
	}
}

// opening is what a server sends when reading begins inside a file.
func opening(file string, offset uint64, checksum bool) []byte {
	rotate := rawEvent(RotateEvent, flagArtificial, 0, append(binary.LittleEndian.AppendUint64(nil, offset), file...), checksum)
	return append(packets(rotate), packets(rawEvent(FormatEvent, 0, 0, []byte{1}, true))...)
}

func eventAt(offset uint64, body []byte) []byte {
	return packets(rawEvent(XIDEvent, 0, offset+headerSize+checksumSize+uint64(len(body)), body, true))
}

func drain(d *Dump, visit func(*Event)) error {
	for {
		var e Event
		if err := d.Next(&e); err != nil {
			return err
		}
		visit(&e)
	}
}

func TestEventsOfAnySizeArriveWholeAndOffsetsPass4GiB(t *testing.T) {
	const framing = 1 + headerSize + checksumSize
	offset := uint64(1<<32 - 100)
	sent := opening("b.000001", offset, false)
	var want [][]byte
	for _, size := range []int{0, bufferSize - framing - mysql.PacketHeaderSize, bufferSize, mysql.MaxPacketSize - framing, mysql.MaxPacketSize, 5} {
		body := bytes.Repeat([]byte{byte(len(want))}, size)
		sent, want = append(sent, eventAt(offset, body)...), append(want, body)
		offset += uint64(size) + framing - 1
	}
	d := dumpOf(sent)
	var got [][]byte
	err := drain(d, func(e *Event) { got = append(got, slices.Clone(e.Body)) })
	if !errors.Is(err, io.EOF) || !slices.EqualFunc(got[2:], want, bytes.Equal) || d.Place().Offset != offset {
		t.Errorf("read %d events up to %d, want %d up to %d: %v", len(got)-2, d.Place().Offset, len(want), offset, err)
	}
}

func TestDamageIsToldFromALostConnection(t *testing.T) {
	start, flipped := opening("b.999999", 100, false), eventAt(100, []byte("x"))
	flipped[len(flipped)-5] ^= 1
	announce := packets(rawEvent(RotateEvent, 0, 140, append(make([]byte, 8), "b.1000000"...), true))
	for want, sent := range map[string][]byte{
		"checksum is wrong":       flipped,
		"events are missing":      eventAt(101, nil),
		"is shorter than":         packets(rawEvent(XIDEvent, 0, 100+23+2*bufferSize, make([]byte, 2*bufferSize), true)[:bufferSize+9]),
		"more than it says":       packets(append(rawEvent(XIDEvent, 0, 100+23+bufferSize, make([]byte, bufferSize), true), 0)),
		"with b.000001":           opening("b.000001", 4, true),
		"with b.1000001":          append(slices.Clone(announce), opening("b.1000001", 4, true)...),
		"cannot send its log: no": append([]byte{11, 0, 0, 0, 0xff, 0xd4, 0x04}, "#HY000no"...),
	} {
		if err := drain(dumpOf(start, sent), func(*Event) {}); !errors.As(err, new(DamageError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("want damage with %q, got %v", want, err)
		}
	}
	if err := drain(dumpOf(start, announce, opening("b.1000000", 4, true), flipped[:9]), func(*Event) {}); errors.As(err, new(DamageError)) {
		t.Errorf("a cut connection gave %v", err)
	}
}

func TestOnlyTheFileThatFollowsIsAccepted(t *testing.T) {
	for _, c := range []struct {
		announced, next string
		follows         bool
	}{
		{"", "b.000006", true}, {"", "b.000007", false}, {"", "b.000005", false},
		{"b.000009", "b.000009", true}, {"b.000006", "b.000007", false}, {"b.000006", "c.000006", false}, {"b.000002", "b.000002", false},
	} {
		sent := opening("b.000005", 100, false)
		if c.announced != "" {
			sent = append(sent, packets(rawEvent(RotateEvent, 0, 139, append(make([]byte, 8), c.announced...), true))...)
		}
		d := dumpOf(sent, opening(c.next, 4, true))
		err := drain(d, func(*Event) {})
		broken, isBreak := errors.AsType[BreakError](err)
		if isBreak == c.follows || (d.Place().File == c.next) != (c.follows || c.next == "b.000005") ||
			isBreak && (broken.Next != c.next || !errors.As(err, new(DamageError))) {
			t.Errorf("%+v: reached %v with %v", c, d.Place(), err)
		}
	}
}

func TestAConnectionLostInALargeEventIsNoDamage(t *testing.T) {
	event := eventAt(100, make([]byte, mysql.MaxPacketSize))
	for _, size := range []int{bufferSize + 1, mysql.PacketHeaderSize + mysql.MaxPacketSize, len(event) - 1} {
		err := drain(dumpOf(opening("b.000001", 100, false), event[:size]), func(*Event) {})
		if errors.As(err, new(DamageError)) || !strings.Contains(err.Error(), "connection") {
			t.Errorf("after %d bytes: %v", size, err)
		}
	}
}

func FuzzDump(f *testing.F) {
	f.Add(append(opening("b.000001", 4, false), eventAt(4, []byte("body"))...))
	f.Fuzz(func(t *testing.T, sent []byte) {
		_ = drain(dumpOf(sent), func(e *Event) {
			if uint64(len(e.Body)) > e.Size {
				t.Fatalf("an event of %d bytes has a body of %d", e.Size, len(e.Body))
			}
		})
	})
}

func FuzzInflater(f *testing.F) {
	inner := slices.Concat(rawEvent(QueryEvent, 0, 0, make([]byte, 40), false), rawEvent(XIDEvent, 0, 0, make([]byte, 8), false))
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(encoder.EncodeAll(inner, []byte{2, 1, 0, 3, 1, byte(len(inner)), 0}))
	f.Add(append([]byte{2, 3, 0xfc, 255, 0, 0}, inner...))
	var inflater Inflater
	f.Fuzz(func(t *testing.T, body []byte) {
		var shares uint64
		err := inflater.Each(&Event{Size: 1000, Body: body}, func(e *Event) error { shares += e.Size; return nil })
		if err == nil && shares != 0 && shares != 1000 {
			t.Fatalf("the inner events share out %d bytes of 1000", shares)
		}
	})
}
