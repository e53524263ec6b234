package binlog

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

var errTruncated = errors.New("the event is cut short")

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

// varying reads a number whose first byte ends in a 1 for each byte that follows.
func (c *cursor) varying() uint64 {
	first := c.fixed(1)
	more := uint64(bits.TrailingZeros8(^uint8(first)))
	if more == 8 {
		return c.fixed(8)
	}
	return (c.fixed(more)<<8 | first) >> (more + 1)
}

func (c *cursor) err() error {
	if c.short {
		return errTruncated
	}
	return nil
}
