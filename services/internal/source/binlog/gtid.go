package binlog

import (
	"encoding/hex"
	"math/bits"
	"strconv"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// GTID names a transaction. Number is zero where the server assigns none.
type GTID struct {
	Server [16]byte
	Tag    string
	Number int64
}

// String returns the GTID as MySQL prints it, or nothing if there is none.
func (g GTID) String() string {
	if g.Number == 0 {
		return ""
	}
	b := hex.AppendEncode(make([]byte, 0, 96), g.Server[:4])
	for _, group := range [...][]byte{g.Server[4:6], g.Server[6:8], g.Server[8:10], g.Server[10:]} {
		b = hex.AppendEncode(append(b, '-'), group)
	}
	if g.Tag != "" {
		b = append(append(b, ':'), g.Tag...)
	}
	return string(strconv.AppendInt(append(b, ':'), g.Number, 10))
}

// Commit is what the event that opens a transaction says of it.
type Commit struct {
	GTID GTID
	// Original is when the transaction first committed, and Immediate when it
	// did on this server. They differ only if it was replicated.
	Original, Immediate change.Micros
}

// Parse reads a GTID event of any of the three types.
func (t *Commit) Parse(e *Event) error {
	*t = Commit{}
	c := cursor{rest: e.Body}
	if e.Type == TaggedGTIDEvent {
		t.parseTagged(&c)
	} else {
		t.parsePlain(&c)
	}
	// Servers before 8.0 logged no commit times.
	logged := change.Micros(e.Timestamp) * 1e6
	if t.Immediate <= 0 {
		t.Immediate = logged
	}
	if t.Original <= 0 {
		t.Original = logged
	}
	return c.err()
}

func (t *Commit) parsePlain(c *cursor) {
	const clockSize, timeSize, hasOriginal = 17, 7, 1 << 55
	c.bytes(1)
	copy(t.GTID.Server[:], c.bytes(16))
	t.GTID.Number = int64(c.fixed(8))
	if len(c.rest) < clockSize+timeSize {
		return
	}
	c.bytes(clockSize)
	stamp := c.fixed(timeSize)
	t.Immediate = change.Micros(stamp &^ hasOriginal)
	t.Original = t.Immediate
	if stamp&hasOriginal != 0 {
		t.Original = change.Micros(c.fixed(timeSize))
	}
}

// parseTagged reads numbered fields, of which those not needed come last.
func (t *Commit) parseTagged(c *cursor) {
	const server, number, tag, immediate, original = 1, 2, 3, 6, 7
	for range 3 { // the encoding's version, its size, the last field that matters
		c.varying()
	}
	for len(c.rest) > 0 {
		switch field := c.varying(); {
		case field == server:
			for i := range t.GTID.Server {
				t.GTID.Server[i] = byte(c.varying())
			}
		case field == number:
			t.GTID.Number = int64(c.varying() >> 1) // the low bit is the sign
		case field == tag:
			t.GTID.Tag = string(c.bytes(c.varying()))
		case field == immediate:
			t.Immediate = change.Micros(c.varying())
			t.Original = t.Immediate
		case field == original:
			t.Original = change.Micros(c.varying())
		case field > original:
			return
		default:
			c.varying()
		}
	}
}

// varying reads a number whose first byte ends in a 1 for each byte that follows.
func (c *cursor) varying() uint64 {
	first := c.fixed(1)
	more := uint64(bits.TrailingZeros8(^uint8(first)))
	if more == 8 {
		return c.fixed(8)
	}
	return (c.fixed(more)<<8 | first) >> (more + 1)
}
