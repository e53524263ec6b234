package scalar

import (
	"errors"
	"strconv"
)

// A decimal is stored in groups of nine digits, counted outwards from the
// point. The group at either end takes only the bytes that it needs.
const groupDigits = 9

var groupBytes = [groupDigits + 1]int{0, 1, 1, 2, 2, 3, 3, 4, 4, 4}

var errDecimal = errors.New("the bytes are not a decimal")

// DecimalSize returns how many bytes a DECIMAL(precision, scale) takes. The
// scale must not exceed the precision.
func DecimalSize(precision, scale int) int {
	return digitsSize(precision-scale) + digitsSize(scale)
}

func digitsSize(digits int) int {
	return digits/groupDigits*groupBytes[groupDigits] + groupBytes[digits%groupDigits]
}

// AppendDecimal appends a decimal with every digit of its scale.
func AppendDecimal(dst, stored []byte, precision, scale int) ([]byte, error) {
	if precision == 0 || scale > precision || len(stored) != DecimalSize(precision, scale) {
		return dst, errDecimal
	}
	groups := groupReader{rest: stored, signBit: 0x80}
	if stored[0]&0x80 == 0 {
		groups.invert = 0xFF
		dst = append(dst, '-')
	}
	start := len(dst)
	for left := precision - scale; left > 0; {
		digits := (left-1)%groupDigits + 1
		left -= digits
		if n := groups.next(digits); len(dst) > start {
			dst = AppendDigits(dst, n, digits)
		} else if n > 0 {
			dst = strconv.AppendUint(dst, uint64(n), 10)
		}
	}
	if len(dst) == start {
		dst = append(dst, '0')
	}
	if scale > 0 {
		dst = append(dst, '.')
	}
	for left := scale; left > 0; left -= groupDigits {
		digits := min(left, groupDigits)
		dst = AppendDigits(dst, groups.next(digits), digits)
	}
	if groups.overflowed {
		return dst, errDecimal
	}
	return dst, nil
}

// groupReader undoes what makes decimals sort as bytes: the first bit is
// flipped, and a negative number has every bit inverted.
type groupReader struct {
	rest            []byte
	signBit, invert byte
	overflowed      bool
}

func (g *groupReader) next(digits int) uint32 {
	size := groupBytes[digits]
	var n uint32
	for _, b := range g.rest[:size] {
		n = n<<8 | uint32(b^g.invert^g.signBit)
		g.signBit = 0
	}
	g.rest = g.rest[size:]
	g.overflowed = g.overflowed || n >= powersOfTen[digits]
	return n
}
