package change

import (
	"fmt"
	"strings"
)

// Type is a MySQL data type without its parameters, as
// information_schema.COLUMNS.DATA_TYPE spells it.
type Type string

// The types whose columns need telling apart. A spatial column has the name of
// its own kind, such as "point".
const (
	TinyInt    Type = "tinyint"
	SmallInt   Type = "smallint"
	MediumInt  Type = "mediumint"
	Int        Type = "int"
	BigInt     Type = "bigint"
	Decimal    Type = "decimal"
	Float      Type = "float"
	Double     Type = "double"
	Bit        Type = "bit"
	Year       Type = "year"
	Date       Type = "date"
	Time       Type = "time"
	DateTime   Type = "datetime"
	Timestamp  Type = "timestamp"
	Char       Type = "char"
	VarChar    Type = "varchar"
	TinyText   Type = "tinytext"
	Text       Type = "text"
	MediumText Type = "mediumtext"
	LongText   Type = "longtext"
	Binary     Type = "binary"
	VarBinary  Type = "varbinary"
	TinyBlob   Type = "tinyblob"
	Blob       Type = "blob"
	MediumBlob Type = "mediumblob"
	LongBlob   Type = "longblob"
	Enum       Type = "enum"
	Set        Type = "set"
	JSON       Type = "json"
	Geometry   Type = "geometry"
	Vector     Type = "vector"
	// Only MariaDB has these.
	UUID  Type = "uuid"
	INet4 Type = "inet4"
	INet6 Type = "inet6"
)

// Column describes one column of a table.
type Column struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
	// Length is in characters for CHAR and VARCHAR, bytes for BINARY and
	// VARBINARY, bits for BIT, digits for DECIMAL and dimensions for VECTOR.
	Length int `json:"length,omitempty"`
	// Scale is the number of fraction digits of a DECIMAL or a time.
	Scale    int  `json:"scale,omitempty"`
	Unsigned bool `json:"unsigned,omitempty"`
	Nullable bool `json:"nullable,omitempty"`
	// Charset is what MySQL stores the text in. Values are UTF-8 regardless.
	Charset   string   `json:"charset,omitempty"`
	Labels    []string `json:"labels,omitempty"`
	Invisible bool     `json:"invisible,omitempty"`
	// Protection is set if the values are not MySQL's. The column is then text,
	// whatever it is there.
	Protection Protection `json:"protection,omitempty"`
	// HashKey identifies the secret of a Hashed column. Only hashes with the same one can be compared.
	HashKey string `json:"hashKey,omitempty"`
}

// Protection is what a column rule has capture do to a column.
type Protection string

// The protections. NULL stays NULL under the first two.
const (
	Hashed Protection = "hashed"
	Masked Protection = "masked"
	// Dropped is in no Column: the definition has only the name, in Dropped.
	Dropped Protection = "dropped"
)

// ProtectedLike reports whether equal values in MySQL are protected alike in both columns.
func (c Column) ProtectedLike(other Column) bool {
	return c.Protection == other.Protection && c.HashKey == other.HashKey
}

// SQLType returns the type as a CREATE TABLE would give it, such as
// "decimal(10,2) unsigned". The log holds no display widths.
func (c Column) SQLType() string {
	text := string(c.Type)
	switch c.Type {
	case Char, VarChar, Binary, VarBinary, Bit, Vector:
		text += fmt.Sprintf("(%d)", c.Length)
	case Decimal:
		text += fmt.Sprintf("(%d,%d)", c.Length, c.Scale)
	case Time, DateTime, Timestamp:
		if c.Scale > 0 {
			text += fmt.Sprintf("(%d)", c.Scale)
		}
	case Enum, Set:
		quoted := make([]string, len(c.Labels))
		for i, label := range c.Labels {
			quoted[i] = "'" + labelEscapes.Replace(label) + "'"
		}
		text += "(" + strings.Join(quoted, ",") + ")"
	default:
	}
	if c.Unsigned {
		text += " unsigned"
	}
	return text
}

var labelEscapes = strings.NewReplacer(`'`, `''`, `\`, `\\`)
