package jsontext

import (
	"encoding/hex"
	"fmt"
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

// AppendString reads a string and appends its text to dst.
func (r *Reader) AppendString(dst []byte) []byte {
	r.Expect(`"`)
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
