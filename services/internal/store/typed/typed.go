// Package typed maps MySQL's types to those of the stores that keep typed
// copies of tables.
//
// It has one rule. A value that the type cannot hold reads as NULL, and the store
// keeps its exact text beside it. It never becomes a neighbouring value.
package typed

import "github.com/tidemark-cdc/tidemark/sdk/change"

// family groups the MySQL types whose canonical texts have the same form.
type family int

const (
	// text is also what holds a type that this release does not know.
	text family = iota
	bytes
	integer
	year
	decimal
	float
	date
	dateTime
	duration
	uuid
	ipv4
)

func familyOf(c change.Column) family {
	switch c.Type {
	case change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt, change.Bit:
		return integer
	case change.Year:
		return year
	case change.Decimal:
		return decimal
	case change.Float, change.Double:
		return float
	case change.Date:
		return date
	case change.DateTime, change.Timestamp:
		return dateTime
	case change.Time:
		return duration
	case change.UUID:
		return uuid
	case change.INet4:
		return ipv4
	case change.Binary, change.VarBinary, change.TinyBlob, change.Blob, change.MediumBlob, change.LongBlob, change.Vector,
		change.Geometry, "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", "geomcollection":
		return bytes
	case change.Enum, change.Set:
		if c.Charset == "binary" {
			return bytes
		}
		return text
	default:
		return text
	}
}

// CanBeUnfit reports whether MySQL can store a value in the column that its
// typed copy cannot hold.
func CanBeUnfit(c change.Column) bool {
	f := familyOf(c)
	return f == date || f == dateTime
}

// integerRange is the width in bits and the sign of an integer, a BIT or a YEAR.
func integerRange(c change.Column) (bits int, unsigned bool) {
	switch c.Type {
	case change.Bit:
		return c.Length, true
	case change.Year:
		return 12, true
	default:
		return integerBits[c.Type], c.Unsigned
	}
}

var integerBits = map[change.Type]int{change.TinyInt: 8, change.SmallInt: 16, change.MediumInt: 24, change.Int: 32, change.BigInt: 64}
