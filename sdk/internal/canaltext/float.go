package canaltext

import (
	"bytes"
	"math"
	"math/bits"
	"strconv"

	"github.com/tidemark-cdc/tidemark/sdk/value"
)

// isPlainInJava reports whether a text is of zero, or of a size from 0.001 up to ten
// million, which Java prints in the same digits without an exponent.
func isPlainInJava(text []byte) bool {
	size := bytes.TrimPrefix(text, []byte{'-'})
	whole, _, _ := bytes.Cut(size, []byte{'.'})
	for _, b := range size {
		if b-'0' > 9 && b != '.' {
			return false
		}
	}
	return len(whole) > 0 && len(whole) <= len("9999999") && !bytes.HasPrefix(size, []byte("0.000"))
}

// appendScientific appends any other number of 32 or 64 bits as Java's toString does.
func appendScientific(dst []byte, number float64, width int) []byte {
	if number < 0 {
		dst, number = append(dst, '-'), -number
	}
	var room [32]byte
	digits, exponent := javaDigits(room[:0], number, width)
	if digits = bytes.TrimRight(digits, "0"); len(digits) == 1 {
		digits = append(digits, '0')
	}
	dst = append(append(dst, digits[0], '.'), digits[1:]...)
	return value.AppendInt(append(dst, 'E'), exponent)
}

// javaDigits returns the digits of a positive number, and the power of ten of the first.
func javaDigits(room []byte, number float64, width int) (digits []byte, exponent int64) {
	if number < 1<<63 && number == math.Trunc(number) {
		digits = strconv.AppendUint(room, roundAsOldJava(uint64(number), width), 10)
		return digits, int64(len(digits) - 1)
	}
	text := strconv.AppendFloat(room, number, 'e', -1, width)
	if text[1] != '.' {
		text = strconv.AppendFloat(room, number, 'e', 1, width) // the second digit is a true one: 4.9E-324
	}
	e := bytes.IndexByte(text, 'e')
	exponent, _ = value.Int(bytes.TrimPrefix(text[e+1:], []byte{'+'}))
	text[1] = text[0]
	return text[1:e], exponent
}

// roundAsOldJava keeps the digits of a whole number that Java prints up to release 18,
// on which Canal is run. They can be more than identify it: 1.23456792E8.
func roundAsOldJava(whole uint64, width int) uint64 {
	precision := 53
	if width == 32 {
		precision = 24
	}
	unit := uint64(1)
	for quarterStep := uint64(1) << max(bits.Len64(whole)-precision-2, 0); unit*10 <= quarterStep; {
		unit *= 10
	}
	return (whole + unit/2) / unit * unit
}
