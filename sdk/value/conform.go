package value

import (
	"bytes"
	"regexp"
	"strconv"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// shapes has the kinds whose texts a pattern settles, without any fraction.
var shapes = map[Kind]*regexp.Regexp{
	Year:     regexp.MustCompile(`^(0000|19\d\d|2[01]\d\d)$`),
	Decimal:  regexp.MustCompile(`^-?(0|[1-9]\d{0,64})$`),
	Date:     regexp.MustCompile(`^\d{4}-\d\d-\d\d$`),
	DateTime: regexp.MustCompile(`^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$`),
}

var integerBits = map[change.Type]int{change.TinyInt: 8, change.SmallInt: 16, change.MediumInt: 24, change.Int: 32, change.BigInt: 64}

// Conform returns a text from elsewhere, such as from before an ALTER, as a column
// now spells that value. It reports false if the column's type has no such value.
// The formats with typed values take only texts that conform.
func Conform(c change.Column, text []byte) ([]byte, bool) {
	switch kind := KindOf(c); kind {
	case Binary:
		_, ok := Bytes(nil, text)
		return text, ok
	case Integer:
		return conformInteger(c, string(text))
	case Float:
		width := 64
		if c.Type == change.Float {
			width = 32
		}
		number, err := strconv.ParseFloat(string(text), width)
		out, finite := AppendFloat(nil, number, width)
		return out, finite && err == nil
	case Time:
		duration, isTime := Duration(text)
		out, fits := AppendDuration(nil, duration.Microseconds(), c.Scale)
		return out, isTime && fits
	case Year, Date:
		return text, shapes[kind].Match(text)
	case Decimal, DateTime:
		whole, fraction, _ := bytes.Cut(text, []byte{'.'})
		out, fits := withFraction(whole, fraction, c.Scale)
		return out, fits && shapes[kind].Match(whole) && (kind != Decimal || len(bytes.TrimLeft(whole, "-0")) <= c.Length-c.Scale)
	default:
		return text, true
	}
}

func conformInteger(c change.Column, text string) ([]byte, bool) {
	bits := integerBits[c.Type]
	if c.Type == change.Bit {
		bits = c.Length
	} else if !c.Unsigned {
		n, err := strconv.ParseInt(text, 10, bits)
		return AppendInt(nil, n), err == nil
	}
	n, err := strconv.ParseUint(text, 10, bits)
	return strconv.AppendUint(nil, n, 10), err == nil
}

// withFraction adds or takes away only zeros.
func withFraction(whole, fraction []byte, scale int) ([]byte, bool) {
	fraction = bytes.TrimRight(fraction, "0")
	if len(fraction) > scale || len(bytes.Trim(fraction, "0123456789")) > 0 {
		return nil, false
	}
	if scale == 0 {
		return whole, true
	}
	return bytes.Join([][]byte{whole, {'.'}, fraction, bytes.Repeat([]byte{'0'}, scale-len(fraction))}, nil), true
}
