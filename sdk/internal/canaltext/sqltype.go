// Package canaltext describes and spells values as Canal does, for the formats that
// come from it.
package canaltext

import (
	"math"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Codes of java.sql.Types.
const (
	Bit       = -7
	TinyInt   = -6
	BigInt    = -5
	Char      = 1
	Decimal   = 3
	Integer   = 4
	SmallInt  = 5
	Real      = 7
	Double    = 8
	VarChar   = 12
	Date      = 91
	Time      = 92
	Timestamp = 93
	Other     = 1111
	Blob      = 2004
	Clob      = 2005
)

// SQLTypes are the codes that Canal gives a column, which depend on its value.
type SQLTypes struct {
	Usual, Null int
	// Large is that of an unsigned number above Limit, which the signed type cannot hold.
	Large int
	Limit uint64
}

var usualTypes = map[change.Type]int{
	change.TinyInt: TinyInt, change.SmallInt: SmallInt, change.MediumInt: Integer, change.Int: Integer, change.BigInt: BigInt,
	change.Decimal: Decimal, change.Float: Real, change.Double: Double, change.Bit: Bit,
	change.Year: VarChar, change.Date: Date, change.Time: Time, change.DateTime: Timestamp, change.Timestamp: Timestamp,
	change.Char: Char, change.VarChar: VarChar, change.JSON: VarChar, change.Enum: Integer, change.Set: Bit,
	change.UUID: VarChar, change.INet4: VarChar, change.INet6: VarChar,
	change.TinyText: Clob, change.Text: Clob, change.MediumText: Clob, change.LongText: Clob,
}

var unsignedTypes = map[change.Type]SQLTypes{
	change.TinyInt:  {TinyInt, TinyInt, SmallInt, math.MaxInt8},
	change.SmallInt: {SmallInt, SmallInt, Integer, math.MaxInt16},
	change.Int:      {Integer, Integer, BigInt, math.MaxInt32},
	change.BigInt:   {BigInt, BigInt, Decimal, math.MaxInt64},
}

// SQLTypesOf returns the codes of a column.
func SQLTypesOf(c change.Column) SQLTypes {
	if types, ok := unsignedTypes[c.Type]; ok && c.Unsigned {
		return types
	}
	usual, ok := usualTypes[c.Type]
	if !ok {
		usual = Blob
	}
	types := SQLTypes{Usual: usual, Null: usual, Large: usual}
	switch c.Type {
	case change.Set:
		types.Null = Blob
	case change.JSON:
		types.Null = Other
	default:
	}
	return types
}
