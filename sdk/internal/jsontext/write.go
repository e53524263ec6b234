// Package jsontext writes and reads the one spelling of JSON that Tidemark
// stores: compact, and with only the escapes that JSON requires. The ledger
// hashes these bytes, so the spelling must never change.
package jsontext

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

const (
	ones  = 0x0101010101010101
	highs = 0x8080808080808080
)

// special sets the high bit of the first byte of w that is a control character,
// a quote or a backslash. Bits above that one mean nothing.
func special(w uint64) uint64 {
	// Flipping bit 1 moves the quote to 0x20, next to the control characters.
	return (((w ^ ones*0x02) - ones*0x21) | ((w ^ ones*'\\') - ones)) &^ w & highs
}

// PlainPrefix returns how many leading bytes of text need no escape.
func PlainPrefix(text []byte) int {
	rest := text
	for len(rest) >= 32 {
		le := binary.LittleEndian
		if special(le.Uint64(rest))|special(le.Uint64(rest[8:]))|special(le.Uint64(rest[16:]))|special(le.Uint64(rest[24:])) != 0 {
			break
		}
		rest = rest[32:]
	}
	for len(rest) >= 8 {
		if found := special(binary.LittleEndian.Uint64(rest)); found != 0 {
			return len(text) - len(rest) + bits.TrailingZeros64(found)/8
		}
		rest = rest[8:]
	}
	for i, b := range rest {
		if needsEscape(b) {
			return len(text) - len(rest) + i
		}
	}
	return len(text)
}

func needsEscape(b byte) bool { return b < ' ' || b == '"' || b == '\\' }

// AppendString appends text, which must be valid UTF-8, as a JSON string.
func AppendString(dst, text []byte) []byte {
	return append(appendEscaped(append(dst, '"'), text), '"')
}

// Spill takes JSON a part at a time, so that a large text is never held whole.
// It must not keep the slice. A nil Spill leaves everything in the buffer.
type Spill func(part []byte)

// AppendString is the function of that name, but returns only what is left in
// dst after spilling. That is never nothing, so Close can follow.
func (spill Spill) AppendString(dst, text []byte) []byte {
	const partSize = 32 << 10
	dst = append(dst, '"')
	if spill == nil {
		return append(appendEscaped(dst, text), '"')
	}
	for part := range slices.Chunk(text, partSize) {
		dst = appendEscaped(dst, part)
		spill(dst)
		dst = dst[:0]
	}
	return append(dst, '"')
}

// EscapedLen returns the length of text in a JSON string.
func EscapedLen(text []byte) int {
	plain := PlainPrefix(text)
	size := plain
	for _, b := range text[plain:] {
		size += int(escapedLens[b])
	}
	return size
}

var escapedLens = func() (lens [256]uint8) {
	for b := range lens {
		lens[b] = uint8(len(appendEscaped(nil, []byte{byte(b)})))
	}
	return lens
}()

func appendEscaped(dst, text []byte) []byte {
	for len(text) > 0 {
		n := PlainPrefix(text)
		dst = append(dst, text[:n]...)
		for ; n < len(text) && needsEscape(text[n]); n++ {
			dst = appendEscape(dst, text[n])
		}
		text = text[n:]
	}
	return dst
}

func appendEscape(dst []byte, b byte) []byte {
	const hex = "0123456789abcdef"
	switch b {
	case '"', '\\':
		return append(dst, '\\', b)
	case '\n':
		return append(dst, '\\', 'n')
	case '\r':
		return append(dst, '\\', 'r')
	case '\t':
		return append(dst, '\\', 't')
	default:
		return append(dst, '\\', 'u', '0', '0', hex[b>>4], hex[b&15])
	}
}

// Close ends an object or array whose every element was written with a comma
// after it.
func Close(dst []byte, bracket byte) []byte {
	if last := len(dst) - 1; dst[last] == ',' {
		dst = dst[:last]
	}
	return append(dst, bracket)
}

// AppendUint appends n in decimal. A record has a dozen numbers, and this takes a
// third of the time that strconv does.
func AppendUint(dst []byte, n uint64) []byte {
	const zeros = ones * '0'
	if n >= 1e8 {
		return binary.LittleEndian.AppendUint64(AppendUint(dst, n/1e8), eightDigits(n%1e8)|zeros)
	}
	digits := eightDigits(n)
	leadingZeros := bits.TrailingZeros64(digits|1<<56) / 8
	dst = binary.LittleEndian.AppendUint64(dst, (digits|zeros)>>(8*leadingZeros))
	return dst[:len(dst)-leadingZeros]
}

// eightDigits spreads n over eight bytes, first digit lowest, by dividing all of
// a word's lanes at once: into fours, then twos, then ones.
func eightDigits(n uint64) uint64 {
	fours := n/1e4 | n%1e4<<32
	hundreds := fours * 10486 >> 20 & 0x7f_0000_007f
	twos := hundreds | (fours-100*hundreds)<<16
	tens := twos * 103 >> 10 & 0x000f_000f_000f_000f
	return tens | (twos-10*tens)<<8
}
