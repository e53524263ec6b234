// Package scalar reads the integers, decimals and times that MySQL stores alike
// in rows and inside JSON documents.
package scalar

import "encoding/binary"

// BigEndian reads an unsigned integer of up to eight bytes.
func BigEndian(stored []byte) uint64 {
	var n uint64
	for _, b := range stored {
		n = n<<8 | uint64(b)
	}
	return n
}

// LittleEndian reads an unsigned integer of up to eight bytes.
func LittleEndian(stored []byte) uint64 {
	switch len(stored) {
	case 1:
		return uint64(stored[0])
	case 4:
		return uint64(binary.LittleEndian.Uint32(stored))
	case 8:
		return binary.LittleEndian.Uint64(stored)
	}
	var n uint64
	for i := len(stored) - 1; i >= 0; i-- {
		n = n<<8 | uint64(stored[i])
	}
	return n
}

// CutPacked reads the protocol's length-encoded integer. ok is false if it is
// cut short.
func CutPacked(data []byte) (n uint64, rest []byte, ok bool) {
	if len(data) == 0 {
		return 0, nil, false
	}
	var size int
	switch data[0] {
	case 0xFC:
		size = 2
	case 0xFD:
		size = 3
	case 0xFE:
		size = 8
	default:
		return uint64(data[0]), data[1:], true
	}
	if len(data) <= size {
		return 0, nil, false
	}
	return LittleEndian(data[1 : 1+size]), data[1+size:], true
}

// CutCounted reads the bytes that follow their length-encoded length.
func CutCounted(data []byte) (counted, rest []byte, ok bool) {
	size, rest, ok := CutPacked(data)
	if !ok || size > uint64(len(rest)) {
		return nil, nil, false
	}
	return rest[:size], rest[size:], true
}

// SignExtend reads the low size bytes of n as a signed integer.
func SignExtend(n uint64, size int) int64 {
	unused := uint(64-8*size) & 63
	return int64(n<<unused) >> unused
}

var powersOfTen = [...]uint32{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}

// AppendDigits appends n with leading zeros. It must fit in width digits, which
// are at most nine.
func AppendDigits(dst []byte, n uint32, width int) []byte {
	start := len(dst)
	dst = append(dst, "000000000"[:width]...)
	for i := len(dst) - 1; i >= start && n > 0; i-- {
		dst[i] = '0' + byte(n%10)
		n /= 10
	}
	return dst
}
