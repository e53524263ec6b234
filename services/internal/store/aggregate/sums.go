package aggregate

import (
	"fmt"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// total is a stored sum over a group's rows. Each is of integers, so that what is
// taken away again leaves no trace.
type total struct {
	// each is SQL for a row's share, for the `times` that it counts.
	each string
	// floats marks a map of partial sums.
	floats bool
}

func (t total) columnType() string {
	if t.floats {
		return "Map(UInt8, Int256)"
	}
	return "Int256"
}

func (t total) sum(values string) string {
	if t.floats {
		return "sumMap(" + values + ")"
	}
	return "sum(" + values + ")"
}

func (t total) add(a, b string) string {
	if t.floats {
		return fmt.Sprintf("mapAdd(%s, %s)", a, b)
	}
	return a + " + " + b
}

var rowCount = total{each: "times"}

func countOf(v bound) total {
	if !v.Nullable && classOf(v.Column) != instant {
		return rowCount
	}
	return total{each: "if(isNull(" + v.text + "), 0, times)"}
}

// A double is an integer of 53 bits times one of 2,046 powers of two. Those that
// share a band of powers add up exactly in 256 bits.
const (
	bandPowers    = 128
	smallestPower = -1074
)

func sumOf(v bound) total {
	value := "ifNull(" + v.value + ", 0)"
	switch {
	case classOf(v.Column) == approximate:
		bits := "reinterpretAsUInt64(toFloat64(" + value + "))"
		exponent := "bitAnd(bitShiftRight(" + bits + ", 52), 2047)"
		power := "toUInt16(greatest(" + exponent + ", 1) - 1)"
		integer := fmt.Sprintf("toInt256(bitAnd(%s, 0xFFFFFFFFFFFFF) + if(%s = 0, 0, 0x10000000000000))", bits, exponent)
		return total{floats: true, each: fmt.Sprintf("map(toUInt8(intDiv(%s, %d)), bitShiftLeft(%s, toUInt8(%[1]s %% %[2]d)) * if(%[4]s < 0, -times, times))",
			power, bandPowers, integer, value)}
	case v.Type == change.Decimal:
		return total{each: fmt.Sprintf("reinterpretAsInt256(toDecimal256(%s, %d)) * times", value, v.Scale)}
	default:
		return total{each: "toInt128(" + value + ") * times"}
	}
}

// sumResult returns SQL for SUM, given SQL for what sumOf has added up.
func sumResult(v bound, sum string) string {
	switch {
	case classOf(v.Column) == approximate:
		return fmt.Sprintf("arraySum(arrayMap((band, part) -> toFloat64(part) * exp2(toInt32(band) * %d + %d), mapKeys(%s), mapValues(%[3]s)))", bandPowers, smallestPower, sum)
	case v.Type == change.Decimal:
		return scaled(sum, v.Scale)
	default:
		return "toInt128(" + sum + ")"
	}
}

// averageResult gives exact numbers the digits that MySQL does. It divides to a
// whole number of words and then rounds, which it cannot do if no digit is left over.
func averageResult(v bound, sum, count string) string {
	const moreDigits, mostDigits, wordDigits = 4, 30, 9
	count = "greatest(" + count + ", 1)"
	if classOf(v.Column) == approximate {
		return sumResult(v, sum) + " / toFloat64(" + count + ")"
	}
	scale := max(v.Scale, min(v.Scale+moreDigits, mostDigits))
	half := count
	if scale%wordDigits == 0 {
		half = "0"
	}
	// Dividing first keeps the largest sums within 256 bits.
	factor, size := "1"+strings.Repeat("0", scale-v.Scale), "toInt256(abs("+sum+"))"
	return scaled(fmt.Sprintf("(intDiv(%s, %s) * %s + intDiv(%[1]s %% %[2]s * %[3]s * 2 + %s, %[2]s * 2)) * if(%[5]s < 0, -1, 1)", size, count, factor, half, sum), scale)
}

func scaled(integer string, scale int) string {
	return fmt.Sprintf("reinterpret(toInt256(%s), 'Decimal(76, %d)')", integer, scale)
}
