package typed

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/value"
)

// Settings returns what a ClickHouse query needs if it has this package's types
// or expressions. Older servers have other defaults, and misread a third of all floats.
func Settings() map[string]any {
	return map[string]any{"precise_float_parsing": 1, "enable_time_time64_type": 1, "date_time_output_format": "simple"}
}

// ClickHouse returns the column's type there.
func ClickHouse(c change.Column) string {
	if Nullable(c) {
		return "Nullable(" + Bare(c) + ")"
	}
	return Bare(c)
}

// Nullable reports whether the typed column can read as NULL.
func Nullable(c change.Column) bool { return c.Nullable || CanBeUnfit(c) }

// Bare returns the column's ClickHouse type without Nullable.
func Bare(c change.Column) string {
	switch value.KindOf(c) {
	case value.Integer, value.Year:
		bits, unsigned := integerRange(c)
		width := 8
		for width < bits {
			width *= 2
		}
		if unsigned {
			return fmt.Sprint("UInt", width)
		}
		return fmt.Sprint("Int", width)
	case value.Decimal:
		return fmt.Sprintf("Decimal(%d, %d)", c.Length, c.Scale)
	case value.Float:
		if c.Type == change.Float {
			return "Float32"
		}
		return "Float64"
	case value.Date:
		return "Date32"
	case value.DateTime:
		return fmt.Sprintf("DateTime64(%d, 'UTC')", c.Scale)
	case value.Time:
		return fmt.Sprintf("Time64(%d)", c.Scale)
	case value.UUID:
		return "UUID"
	case value.IPv4:
		return "IPv4"
	default:
		return "String"
	}
}

// FromText returns SQL of the type ClickHouse(c), given SQL for canonical text
// as a String or a Nullable(String). It never throws, and also reads the text that
// another type has for the same value, such as 5.00 for an integer. Where the
// type has no NULL, a NULL gives its zero.
func FromText(c change.Column, expr string) string {
	if CanBeUnfit(c) {
		return fmt.Sprintf("if(%s, %s, NULL)", fits(c, expr), parseInstant(c, expr))
	}
	orElse := "OrNull"
	if !c.Nullable {
		orElse, expr = "OrZero", "ifNull("+expr+", '')"
	}
	switch value.KindOf(c) {
	case value.Integer, value.Year:
		return fmt.Sprintf("to%s%s(substringIndex(%s, '.', 1))", Bare(c), orElse, expr)
	case value.Decimal:
		return cast(fmt.Sprintf("toDecimal%d%s(%s, %d)", decimalWidth(c.Length), orElse, expr, c.Scale), ClickHouse(c))
	case value.Float, value.UUID, value.IPv4:
		return fmt.Sprintf("to%s%s(%s)", Bare(c), orElse, expr)
	case value.Time:
		// At scale 0 the parser refuses a fraction, even of zeros.
		return cast(fmt.Sprintf("toTime64%s(%s, %d)", orElse, expr, max(c.Scale, 1)), ClickHouse(c))
	case value.Binary:
		return cast("convertCharset("+expr+", 'UTF-8', 'ISO-8859-1')", ClickHouse(c))
	default:
		return cast(expr, ClickHouse(c))
	}
}

// Unfit returns SQL that is 1 where the text is a value that ClickHouse(c) cannot
// hold, and otherwise 0. It is the constant "0" unless CanBeUnfit.
func Unfit(c change.Column, expr string) string {
	if !CanBeUnfit(c) {
		return "0"
	}
	return fmt.Sprintf("(isNotNull(%s) AND NOT ifNull(%s, 0))", expr, fits(c, expr))
}

// ToText returns SQL for the canonical text of a value of the type ClickHouse(c),
// as a Nullable(String).
func ToText(c change.Column, expr string) string {
	printed := "toString(" + expr + ")"
	switch value.KindOf(c) {
	case value.Year:
		printed = "leftPad(" + printed + ", 4, '0')"
	case value.Decimal:
		printed = fmt.Sprintf("toDecimalString(%s, %d)", expr, c.Scale)
	case value.Float:
		// ClickHouse has the same digits and the same range for exponents, but no plus sign.
		printed = "replaceOne(replaceOne(" + printed + ", 'e', 'e+'), '+-', '-')"
		if c.Type == change.Float {
			// This one value is halfway between two shortest texts, and Go may take the odd one.
			printed = fmt.Sprintf("replaceOne(%s, '0.00024414062', '%s')", printed, strconv.FormatFloat(0x1p-12, 'f', -1, 32))
		}
	case value.Binary:
		printed = "convertCharset(" + expr + ", 'ISO-8859-1', 'UTF-8')"
	default:
	}
	return "toNullable(" + printed + ")"
}

// parseInstant gives some neighbour for a date that it cannot hold. The parsers
// of Date32 and of DateTime64(0) reach fewer years than the types do.
func parseInstant(c change.Column, expr string) string {
	return cast("toDateTime64OrNull("+expr+", 6, 'UTC')", ClickHouse(c))
}

// fits tests a date by printing it again, which is right for any server's range.
func fits(c change.Column, expr string) string {
	finest := change.Column{Type: change.DateTime, Scale: 6}
	printed := "toString(" + parseInstant(c, expr) + ")"
	if zeros := padding(c, finest); zeros != "" {
		printed = "concat(" + printed + ", '" + zeros + "')"
	}
	return "startsWith(" + printed + ", " + expr + ")"
}

// Narrow returns SQL for the canonical text that column c has for a value, given
// the text that wide has for it, where wide came from Widen(c, ...). Text that
// stands for no value of c stays as it is, and so does c's own.
func Narrow(c, wide change.Column, expr string) string {
	if c.Type == change.Year && value.KindOf(wide) != value.Year && value.KindOf(wide) != value.Text {
		number := Narrow(change.Column{Type: change.Int}, wide, expr)
		return fmt.Sprintf("if(%[1]s = '0', '0000', %[1]s)", number)
	}
	zeros := padding(c, wide)
	if zeros == "" {
		return expr
	}
	// An unfit value's text is c's own, and too short to have the whole of wide's fraction.
	isPadded := fmt.Sprintf("endsWith(%s, '%s')", expr, zeros)
	if wide.Scale > 0 {
		isPadded += fmt.Sprintf(" AND substring(%s, -%d, 1) = '.'", expr, wide.Scale+1)
	}
	return fmt.Sprintf("if(%s, left(%s, -%d), %[2]s)", isPadded, expr, len(zeros))
}

// padding returns what the text of wide has after the text of c, for one value.
func padding(c, wide change.Column) string {
	var zeros string
	switch f := value.KindOf(wide); {
	case f != value.Decimal && f != value.DateTime && f != value.Time:
		return ""
	case f == value.DateTime && c.Type == change.Date:
		zeros = " 00:00:00"
	}
	if c.Scale == 0 && wide.Scale > 0 {
		zeros += "."
	}
	return zeros + strings.Repeat("0", max(wide.Scale-c.Scale, 0))
}

func decimalWidth(digits int) int {
	switch {
	case digits <= 9:
		return 32
	case digits <= 18:
		return 64
	case digits <= 38:
		return 128
	default:
		return 256
	}
}

func cast(expr, to string) string { return "CAST(" + expr + " AS " + to + ")" }
