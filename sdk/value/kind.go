// Package value converts the canonical text of a column to and from typed values.
//
// A function that reads text reports false where its type cannot hold the value
// exactly. It never gives a neighbouring one.
package value

import "github.com/tidemark-cdc/tidemark/sdk/change"

// Kind groups the MySQL types whose canonical texts have the same form.
type Kind int

// Text is also the kind of a type that this release does not know. Among numbers and
// among dates, the kind that holds more comes later.
const (
	Text Kind = iota
	Binary
	Integer
	Year
	Decimal
	Float
	Date
	DateTime
	Time
	UUID
	IPv4
)

// KindOf returns the kind of a column.
func KindOf(c change.Column) Kind {
	switch c.Type {
	case change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt, change.Bit:
		return Integer
	case change.Year:
		return Year
	case change.Decimal:
		return Decimal
	case change.Float, change.Double:
		return Float
	case change.Date:
		return Date
	case change.DateTime, change.Timestamp:
		return DateTime
	case change.Time:
		return Time
	case change.UUID:
		return UUID
	case change.INet4:
		return IPv4
	case change.Binary, change.VarBinary, change.TinyBlob, change.Blob, change.MediumBlob, change.LongBlob, change.Vector:
		return Binary
	case change.Enum, change.Set:
		if c.Charset == "binary" {
			return Binary
		}
		return Text
	default:
		if IsSpatial(c) {
			return Binary
		}
		return Text
	}
}

// IsSpatial reports whether a column's bytes are a four-byte SRID and then WKB.
func IsSpatial(c change.Column) bool {
	switch c.Type {
	case change.Geometry, "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", "geomcollection":
		return true
	default:
		return false
	}
}
