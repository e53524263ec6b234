package value

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"math/bits"
	"slices"
	"strconv"

	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// Uint reads an integer, a BIT or a YEAR.
func Uint(text []byte) (uint64, bool) {
	const safeDigits = 19
	if len(text) == 0 || len(text) > safeDigits {
		n, err := strconv.ParseUint(string(text), 10, 64)
		return n, err == nil
	}
	var n uint64
	for _, b := range text {
		if b-'0' > 9 {
			return 0, false
		}
		n = n*10 + uint64(b-'0')
	}
	return n, true
}

// Int reads an integer, a BIT or a YEAR.
func Int(text []byte) (int64, bool) {
	if len(text) > 0 && text[0] == '-' {
		n, ok := Uint(text[1:])
		return -int64(n), ok && n <= -math.MinInt64
	}
	n, ok := Uint(text)
	return int64(n), ok && n <= math.MaxInt64
}

// AppendInt appends the text of an integer.
func AppendInt(dst []byte, n int64) []byte {
	if n < 0 {
		return jsontext.AppendUint(append(dst, '-'), -uint64(n))
	}
	return jsontext.AppendUint(dst, uint64(n))
}

// AppendYear appends the text of a YEAR.
func AppendYear(dst []byte, year int64) []byte {
	if year == 0 {
		return append(dst, "0000"...)
	}
	return AppendInt(dst, year)
}

// AppendFloat appends the fewest digits that identify a number at a width of 32 or
// 64 bits, by the rule of encoding/json. It reports false for one that is not finite.
func AppendFloat(dst []byte, number float64, width int) ([]byte, bool) {
	low, high := 1e-6, 1e21
	if width == 32 {
		low, high = float64(float32(low)), float64(float32(high))
	}
	size := math.Abs(number)
	if math.IsNaN(size) || math.IsInf(size, 1) {
		return dst, false
	}
	if size == 0 || size >= low && size < high {
		return strconv.AppendFloat(dst, number, 'f', -1, width), true
	}
	dst = strconv.AppendFloat(dst, number, 'e', -1, width)
	if n := len(dst); string(dst[n-3:n-1]) == "-0" {
		dst = append(dst[:n-2], dst[n-1])
	}
	return dst, true
}

// MaxUnscaledBytes is what the 65 digits of the widest DECIMAL take.
const MaxUnscaledBytes = 28

// Unscaled appends to dst a DECIMAL's digits, or an integer's, as one number: in two's
// complement, big-endian and in the fewest bytes. It cannot hold a negative zero.
func Unscaled(dst, text []byte) ([]byte, bool) {
	var room [80]byte
	whole, fraction, _ := bytes.Cut(text, []byte{'.'})
	digits := append(append(room[:0], whole...), fraction...)
	if n, ok := Int(digits); ok {
		size := bits.Len64(uint64(n^n>>63))/8 + 1
		dst = binary.BigEndian.AppendUint64(dst, uint64(n)<<(64-8*size))
		return dst[:len(dst)-8+size], n != 0 || digits[0] != '-'
	}
	n, ok := new(big.Int).SetString(string(digits), 10)
	if !ok || n.Sign() == 0 {
		return dst, false
	}
	negative := n.Sign() < 0
	if negative {
		n.Not(n)
	}
	start, size := len(dst), n.BitLen()/8+1
	dst = slices.Grow(dst, size)[:start+size]
	if n.FillBytes(dst[start:]); negative {
		for i := range size {
			dst[start+i] ^= 0xFF
		}
	}
	return dst, true
}

// AppendDecimal appends the text of what Unscaled gives, which must be 1 to
// MaxUnscaledBytes long.
func AppendDecimal(dst, unscaled []byte, scale int) []byte {
	var room [80]byte
	digits := room[:0]
	if len(unscaled) <= 8 {
		n := int64(int8(unscaled[0]))
		for _, b := range unscaled[1:] {
			n = n<<8 | int64(b)
		}
		digits = AppendInt(digits, n)
	} else {
		n := new(big.Int).SetBytes(unscaled)
		if int8(unscaled[0]) < 0 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
		}
		digits = append(digits, n.String()...)
	}
	if digits[0] == '-' {
		dst, digits = append(dst, '-'), digits[1:]
	}
	whole := len(digits) - scale
	switch {
	case scale == 0:
		return append(dst, digits...)
	case whole > 0:
		return append(append(append(dst, digits[:whole]...), '.'), digits[whole:]...)
	}
	dst = append(dst, '0', '.')
	for range -whole {
		dst = append(dst, '0')
	}
	return append(dst, digits...)
}
