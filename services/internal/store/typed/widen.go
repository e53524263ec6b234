package typed

import (
	"slices"
	"strconv"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/value"
)

const (
	// maxDigits is the most that ClickHouse's Decimal has, which is more than MySQL's.
	maxDigits = 76
	// doubleDigits is how many decimal digits of an integer a DOUBLE always keeps.
	doubleDigits = 15
)

// Widen returns a column, named as a is, whose type holds the values of both.
// Types with nothing in common give a text column, which has each value's
// canonical text. The type does not depend on the order of a and b.
func Widen(a, b change.Column) change.Column {
	wide := commonType(a, b)
	wide.Name, wide.Nullable, wide.Invisible = a.Name, a.Nullable || b.Nullable, a.Invisible && b.Invisible
	return wide
}

func commonType(a, b change.Column) change.Column {
	fa, fb := value.KindOf(a), value.KindOf(b)
	if fa > fb {
		a, b, fa, fb = b, a, fb, fa
	}
	whole := fa == value.Integer || fa == value.Year
	switch {
	case fa == fb && a.Type == b.Type && a.Length == b.Length && a.Scale == b.Scale && a.Unsigned == b.Unsigned && slices.Equal(a.Labels, b.Labels):
		return a
	case whole && fb <= value.Year:
		return commonInteger(a, b)
	case (whole || fa == value.Decimal) && fb == value.Decimal:
		return commonDecimal(a, b)
	case fb == value.Float && (fa == value.Float || whole && wholeDigits(a) <= doubleDigits):
		return change.Column{Type: change.Double}
	case (fa == value.Date || fa == value.DateTime) && fb == value.DateTime:
		wide := change.Column{Type: change.DateTime, Scale: max(a.Scale, b.Scale)}
		if a.Type == b.Type {
			wide.Type = a.Type
		}
		return wide
	case fa == value.Time && fb == value.Time:
		return change.Column{Type: change.Time, Scale: max(a.Scale, b.Scale)}
	case fa == value.Binary && fb == value.Binary:
		return change.Column{Type: change.LongBlob}
	default:
		return anyText
	}
}

var anyText = change.Column{Type: change.LongText, Charset: "utf8mb4"}

func commonInteger(a, b change.Column) change.Column {
	aBits, aUnsigned := integerRange(a)
	bBits, bUnsigned := integerRange(b)
	switch {
	case aUnsigned && !bUnsigned:
		aBits++
	case bUnsigned && !aUnsigned:
		bBits++
	}
	for _, t := range []change.Type{change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt} {
		if integerBits[t] >= max(aBits, bBits) {
			return change.Column{Type: t, Unsigned: aUnsigned && bUnsigned}
		}
	}
	return commonDecimal(a, b)
}

func commonDecimal(a, b change.Column) change.Column {
	scale := max(a.Scale, b.Scale)
	digits := max(wholeDigits(a), wholeDigits(b)) + scale
	if digits > maxDigits {
		return anyText
	}
	return change.Column{Type: change.Decimal, Length: digits, Scale: scale}
}

// wholeDigits is how many digits an exact number can have before the point.
func wholeDigits(c change.Column) int {
	if c.Type == change.Decimal {
		return c.Length - c.Scale
	}
	bits, unsigned := integerRange(c)
	if !unsigned {
		bits--
	}
	return len(strconv.FormatUint(1<<bits-1, 10))
}
