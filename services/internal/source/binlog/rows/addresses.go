package rows

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"strconv"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// addressTypes are MariaDB's types that it logs as BINARY of a fixed length.
var addressTypes = map[change.Type]struct {
	encoding encoding
	length   int
}{
	change.UUID:  {asUUID, 16},
	change.INet4: {asINet4, 4},
	change.INet6: {asINet6, 16},
}

// setAddressType renames a BINARY that the catalogue knows as one of those.
func (d *description) setAddressType() {
	if t, ok := addressTypes[d.known.Type]; ok && d.Type == change.Binary && d.Length == t.length {
		d.Type, d.encoding, d.Length = d.known.Type, t.encoding, 0
	}
}

func (f *field) appendAddress(dst, stored []byte) ([]byte, error) {
	if len(stored) > f.length {
		return dst, fmt.Errorf("the value has %d bytes, and the type %d", len(stored), f.length)
	}
	// The log leaves out trailing zero bytes.
	var b [16]byte
	copy(b[:], stored)
	switch f.encoding {
	case asINet4:
		return appendINet4(dst, b[:4]), nil
	case asINet6:
		return appendINet6(dst, &b), nil
	default:
		dst = hex.AppendEncode(dst, b[:4])
		for _, group := range [...][]byte{b[4:6], b[6:8], b[8:10], b[10:]} {
			dst = hex.AppendEncode(append(dst, '-'), group)
		}
		return dst, nil
	}
}

func appendINet4(dst, address []byte) []byte { return netip.AddrFrom4([4]byte(address)).AppendTo(dst) }

// appendINet6 follows MariaDB, which unlike netip shortens even a single group
// of zeros, and ends with an IPv4 address after six such groups too.
func appendINet6(dst []byte, address *[16]byte) []byte {
	const groups = 8
	group := func(i int) uint64 { return uint64(binary.BigEndian.Uint16(address[2*i:])) }
	gap, gapEnd := groups, groups // the first of the longest runs of zeros
	for i, run := 0, 0; i < groups; i++ {
		if group(i) != 0 {
			run = 0
		} else if run++; run > gapEnd-gap {
			gap, gapEnd = i+1-run, i+1
		}
	}
	switch {
	case gap == 0 && gapEnd == 6:
		return appendINet4(append(dst, "::"...), address[12:])
	case gap == 0 && gapEnd == 5 && group(5) == 0xFFFF:
		return appendINet4(append(dst, "::ffff:"...), address[12:])
	}
	for i := 0; i < groups; i++ {
		if i == gap {
			dst, i = append(dst, "::"...), gapEnd-1
			continue
		}
		if i > 0 && i != gapEnd {
			dst = append(dst, ':')
		}
		dst = strconv.AppendUint(dst, group(i), 16)
	}
	return dst
}
