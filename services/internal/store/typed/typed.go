// Package typed maps MySQL's types to those of the stores that keep typed
// copies of tables.
//
// It has one rule. A value that the type cannot hold reads as NULL, and the store
// keeps its exact text beside it. It never becomes a neighbouring value.
package typed

import (
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/value"
)

// CanBeUnfit reports whether MySQL can store a value in the column that its
// typed copy cannot hold.
func CanBeUnfit(c change.Column) bool {
	f := value.KindOf(c)
	return f == value.Date || f == value.DateTime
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
