package jsontext

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/bits"
	"unicode/utf8"
)

// Reader reads JSON whose members come in a known order. After the first
// mismatch every call does nothing, and Err says where it was.
type Reader struct {
	data []byte
	at   int
	want string
}

// Reset starts on data.
func (r *Reader) Reset(data []byte) { *r = Reader{data: data} }

// Fail records that something else was wanted at the current place.
func (r *Reader) Fail(want string) {
	if r.want == "" {
		r.want, r.data = want, r.data[:r.at]
	}
}

// Err returns the first mismatch.
func (r *Reader) Err() error {
	if r.want == "" {
		return nil
	}
	return fmt.Errorf("expected %.80s at byte %d", r.want, r.at)
}

// Offset returns how many bytes have been read.
func (r *Reader) Offset() int { return r.at }

// Left returns how many bytes have not been read.
func (r *Reader) Left() int { return len(r.data) - r.at }

// End requires that nothing is left.
func (r *Reader) End() {
	if r.at < len(r.data) {
		r.Fail("the end")
	}
}

// Accept passes over text if it comes next.
func (r *Reader) Accept(text string) bool {
	rest := r.data[r.at:]
	if len(rest) < len(text) || string(rest[:len(text)]) != text {
		return false
	}
	r.at += len(text)
	return true
}

// Remember calls read unless what comes next is the text that it read last
// time, which is kept in last. That text must end where no value can go on.
func (r *Reader) Remember(last *[]byte, read func()) {
	if len(*last) > 0 && bytes.HasPrefix(r.data[r.at:], *last) {
		r.at += len(*last)
		return
	}
	start := r.at
	read()
	if *last = (*last)[:0]; r.want == "" {
		*last = append(*last, r.data[start:r.at]...)
	}
}

// Expect passes over text, which must come next.
func (r *Reader) Expect(text string) {
	if !r.Accept(text) {
		r.Fail(text)
	}
}

// Uint reads a whole number of at most limit.
func (r *Reader) Uint(limit uint64) uint64 {
	var n uint64
	rest, digits := r.data[r.at:], 0
	if len(rest) >= 16 {
		var more int
		if n, digits = leadingDigits(binary.LittleEndian.Uint64(rest)); digits == 8 {
			var low uint64
			low, more = leadingDigits(binary.LittleEndian.Uint64(rest[8:]))
			n = n*powersOfTen[more] + low
		}
		digits += more
	}
	for ; digits < len(rest) && rest[digits]-'0' <= 9; digits++ {
		n = n*10 + uint64(rest[digits]-'0')
	}
	// Nineteen digits cannot overflow, and no number that we write has more.
	if digits == 0 || digits > 19 || n > limit {
		r.Fail("a number in range")
		return 0
	}
	r.at += digits
	return n
}

var powersOfTen = [...]uint64{1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// leadingDigits reads the digits with which eight bytes of text begin.
func leadingDigits(w uint64) (n uint64, count int) {
	w ^= ones * '0'
	count = bits.TrailingZeros64((w|(w+ones*(0x80-10)))&highs) / 8
	w <<= 64 - 8*count
	w = (w*10 + w>>8) & 0x00ff_00ff_00ff_00ff
	w = (w*100 + w>>16) & 0x0000_ffff_0000_ffff
	return (w*10000 + w>>32) & 0xffff_ffff, count
}

// StringLen returns the length of the text of the string that comes next, without
// reading or checking it.
func (r *Reader) StringLen() int {
	size := 0
	for at := r.at + 1; at < len(r.data); size++ {
		plain := PlainPrefix(r.data[at:])
		size, at = size+plain, at+plain
		switch {
		case at+1 >= len(r.data) || r.data[at] != '\\':
			return size
		case r.data[at+1] == 'u':
			at += 6
		default:
			at += 2
		}
	}
	return size
}

// ASCII reads a string if it is ASCII with no escape, as most are, and returns its
// text in place. It may refuse one that is near the end.
func (r *Reader) ASCII() (text []byte, ok bool) {
	rest := r.data[r.at:]
	if len(rest) == 0 || rest[0] != '"' {
		return nil, false
	}
	for at := 1; at+8 <= len(rest); at += 8 {
		w := binary.LittleEndian.Uint64(rest[at:])
		if found := special(w) | w&highs; found != 0 {
			if at += bits.TrailingZeros64(found) / 8; rest[at] != '"' {
				break
			}
			r.at += at + 1
			return rest[1:at], true
		}
	}
	return nil, false
}

// AppendString reads a string and appends its text to dst.
func (r *Reader) AppendString(dst []byte) []byte {
	if text, ok := r.ASCII(); ok {
		return append(dst, text...)
	}
	r.Expect(`"`)
	start := len(dst)
	for r.want == "" {
		rest := r.data[r.at:]
		n := PlainPrefix(rest)
		dst = append(dst, rest[:n]...)
		r.at += n
		if n < len(rest) && rest[n] == '"' {
			r.at++
			break
		}
		dst = r.appendEscaped(dst)
	}
	if !utf8.Valid(dst[start:]) {
		r.Fail("UTF-8 in the string that ends")
	}
	return dst
}

func (r *Reader) appendEscaped(dst []byte) []byte {
	var code [1]byte
	switch rest := r.data[r.at:]; {
	case len(rest) >= 6 && string(rest[:4]) == `\u00`:
		if _, err := hex.Decode(code[:], rest[4:6]); err == nil && code[0] < ' ' {
			r.at += 6
			return append(dst, code[0])
		}
	case len(rest) >= 2 && rest[0] == '\\' && shortEscapes[rest[1]] != 0:
		r.at += 2
		return append(dst, shortEscapes[rest[1]])
	}
	r.Fail("the rest of a string")
	return dst
}

var shortEscapes = [256]byte{'"': '"', '\\': '\\', 'n': '\n', 'r': '\r', 't': '\t'}
