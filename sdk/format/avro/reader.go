package avro

import (
	"encoding/binary"
	"fmt"
	"unicode/utf8"
)

// reader takes Avro's scalars from a value, without copying. After its first
// failure it has no input left, and gives zeros.
type reader struct {
	in  []byte
	at  int
	err error
}

func (r *reader) fail(wanted string) {
	if r.err == nil {
		r.err = fmt.Errorf("expected %s at byte %d of %d", wanted, r.at, len(r.in))
	}
	r.at = len(r.in)
}

func (r *reader) accept(b []byte) bool {
	found := len(r.in)-r.at >= len(b) && string(r.in[r.at:r.at+len(b)]) == string(b)
	if found {
		r.at += len(b)
	}
	return found
}

// index reads the branch of a union, or the symbol of an enum, of under 64 choices.
func (r *reader) index(choices byte) byte {
	if r.at == len(r.in) || r.in[r.at]&1 != 0 || r.in[r.at]>>1 >= choices {
		r.fail("a branch or a symbol")
		return 0
	}
	r.at++
	return r.in[r.at-1] >> 1
}

// optional reads the branch of an optional field, which must be as is wanted.
func (r *reader) optional(present bool) bool {
	if (r.index(2) == usualBranch) != present {
		r.fail("the fields that go with op")
	}
	return present
}

func (r *reader) long() int64 {
	n, size := binary.Varint(r.in[r.at:])
	if size <= 0 {
		r.fail("a long")
		return 0
	}
	r.at += size
	return n
}

func (r *reader) unsigned(most int64) uint64 {
	n := r.long()
	if n < 0 || n > most {
		r.fail("a number in range before that")
		return 0
	}
	return uint64(n)
}

func (r *reader) boolean() bool {
	b := r.fixed(1)[0]
	if b > 1 {
		r.fail("a boolean before that")
	}
	return b == 1
}

var zeros [8]byte

// fixed reads up to 8 bytes.
func (r *reader) fixed(size int) []byte {
	if len(r.in)-r.at < size {
		r.fail("more bytes")
		return zeros[:size]
	}
	r.at += size
	return r.in[r.at-size : r.at]
}

func (r *reader) bytes() []byte {
	size := r.long()
	if size < 0 || size > int64(len(r.in)-r.at) {
		r.fail("as many bytes as their length says")
		return nil
	}
	r.at += int(size)
	return r.in[r.at-int(size) : r.at]
}

func (r *reader) text() []byte {
	b := r.bytes()
	if !utf8.Valid(b) {
		r.fail("UTF-8 before that")
		return nil
	}
	return b
}

// string reads a string into last, which is likely to hold it already.
func (r *reader) string(last *string) string {
	if b := r.bytes(); string(b) != *last {
		if !utf8.Valid(b) {
			r.fail("UTF-8 before that")
			return ""
		}
		*last = string(b)
	}
	return *last
}
