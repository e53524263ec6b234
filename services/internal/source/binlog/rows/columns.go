package rows

import (
	"fmt"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"
)

// sized describes the types whose size needs no parameter but a time's scale.
var sized = map[byte]struct {
	name     change.Type
	encoding encoding
	size     int
}{
	mysql.MYSQL_TYPE_TINY:       {change.TinyInt, asSigned, 1},
	mysql.MYSQL_TYPE_SHORT:      {change.SmallInt, asSigned, 2},
	mysql.MYSQL_TYPE_INT24:      {change.MediumInt, asSigned, 3},
	mysql.MYSQL_TYPE_LONG:       {change.Int, asSigned, 4},
	mysql.MYSQL_TYPE_LONGLONG:   {change.BigInt, asSigned, 8},
	mysql.MYSQL_TYPE_FLOAT:      {change.Float, asFloat, 4},
	mysql.MYSQL_TYPE_DOUBLE:     {change.Double, asFloat, 8},
	mysql.MYSQL_TYPE_YEAR:       {change.Year, asYear, 1},
	mysql.MYSQL_TYPE_DATE:       {change.Date, asDate, 3},
	mysql.MYSQL_TYPE_TIME2:      {change.Time, asTime, timeBytes},
	mysql.MYSQL_TYPE_DATETIME2:  {change.DateTime, asDateTime, dateTimeBytes},
	mysql.MYSQL_TYPE_TIMESTAMP2: {change.Timestamp, asTimestamp, timestampBytes},
}

// These are indexed by the size of the length, and by the logged kind.
var (
	textTypes    = [...]change.Type{1: change.TinyText, change.Text, change.MediumText, change.LongText}
	blobTypes    = [...]change.Type{1: change.TinyBlob, change.Blob, change.MediumBlob, change.LongBlob}
	spatialTypes = [...]change.Type{
		change.Geometry, "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", "geomcollection",
	}
)

// description is a column while it is being worked out.
type description struct {
	change.Column
	field
	meta *metadata
	// parameters is the column's two bytes of type metadata, as go-mysql packs them.
	parameters int
}

// describe must be called for each column in order.
func (m *metadata) describe(i int) (change.Column, field, error) {
	d := description{meta: m, parameters: int(m.ColumnMeta[i])}
	if !utf8.Valid(m.ColumnName[i]) {
		return d.Column, d.field, fmt.Errorf("%w: the name of column %d is not UTF-8", errDamagedMap, i+1)
	}
	visible, logged := leadingBit(m.VisibilityBitmap, i)
	d.Name, d.Nullable, d.Invisible = string(m.ColumnName[i]), isSet(m.NullBitmap, i), logged && !visible
	err := d.setType(m.ColumnType[i])
	d.length, d.scale = d.Length, d.Scale
	return d.Column, d.field, err
}

func (d *description) setType(logged byte) error {
	if known, ok := sized[logged]; ok {
		d.Type, d.encoding, d.size = known.name, known.encoding, known.size
	}
	switch logged {
	case mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_SHORT, mysql.MYSQL_TYPE_INT24, mysql.MYSQL_TYPE_LONG,
		mysql.MYSQL_TYPE_LONGLONG, mysql.MYSQL_TYPE_FLOAT, mysql.MYSQL_TYPE_DOUBLE, mysql.MYSQL_TYPE_YEAR:
		return d.setSignedness()
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		return d.setDecimal()
	case mysql.MYSQL_TYPE_BIT:
		d.Type, d.encoding, d.Length = change.Bit, asBit, d.parameters>>8*8+d.parameters&0xFF
		d.size = (d.Length + 7) / 8
		return d.require(d.Length >= 1 && d.Length <= 64)
	case mysql.MYSQL_TYPE_DATE:
		return nil
	case mysql.MYSQL_TYPE_TIME2, mysql.MYSQL_TYPE_DATETIME2, mysql.MYSQL_TYPE_TIMESTAMP2:
		d.Scale = d.parameters
		d.size += (d.Scale + 1) / 2
		return d.require(d.Scale <= scalar.MaxScale)
	case mysql.MYSQL_TYPE_VARCHAR:
		return d.setString(change.VarChar, change.VarBinary, d.parameters)
	case mysql.MYSQL_TYPE_STRING:
		return d.setFixedString()
	case mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_JSON, mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_VECTOR:
		return d.setLarge(logged)
	case mysql.MYSQL_TYPE_TIME, mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP, mysql.MYSQL_TYPE_DECIMAL, mysql.MYSQL_TYPE_VAR_STRING:
		return fmt.Errorf("binlog type %d is a storage format from before MySQL 5.6: rebuild the table with ALTER TABLE ... FORCE, or exclude it", logged)
	default:
		return fmt.Errorf("binlog type %d is unknown to this release: upgrade Tidemark, or exclude the table", logged)
	}
}

func (d *description) require(possible bool) error {
	if !possible {
		return fmt.Errorf("%w: the type cannot have the parameters %#04x", errDamagedMap, d.parameters)
	}
	return nil
}

func (d *description) setSignedness() error {
	unsigned, err := d.meta.takeUnsigned()
	// YEAR takes a bit too, though it cannot be declared unsigned.
	d.Unsigned = unsigned && d.Type != change.Year
	if unsigned && d.encoding == asSigned {
		d.encoding = asUnsigned
	}
	return err
}

func (d *description) setDecimal() error {
	d.Type, d.encoding, d.Length, d.Scale = change.Decimal, asDecimal, d.parameters>>8, d.parameters&0xFF
	if err := d.require(d.Length > 0 && d.Scale <= d.Length); err != nil {
		return err
	}
	d.size = scalar.DecimalSize(d.Length, d.Scale)
	return d.setSignedness()
}

// setFixedString describes CHAR, BINARY, ENUM and SET, which are logged as one
// type with the real one in the parameters.
func (d *description) setFixedString() error {
	// Two bits that are set in each real type hold, inverted, the top of the size.
	const borrowed = 0x30
	high := d.parameters >> 8
	size := d.parameters&0xFF | (^high&borrowed)<<4
	switch byte(high | borrowed) {
	case mysql.MYSQL_TYPE_ENUM:
		d.Type, d.encoding, d.size = change.Enum, asEnum, size
		return d.setLabels(&d.meta.EnumStrValue)
	case mysql.MYSQL_TYPE_SET:
		d.Type, d.encoding, d.size = change.Set, asSet, size
		return d.setLabels(&d.meta.SetStrValue)
	case mysql.MYSQL_TYPE_STRING:
		return d.setString(change.Char, change.Binary, size)
	default:
		return d.require(false)
	}
}

func (d *description) setString(text, binary change.Type, maxBytes int) error {
	if err := d.setText(text, binary); err != nil {
		return err
	}
	d.Length, d.prefix = maxBytes/d.charset.MaxBytes(), 1
	if maxBytes > 255 {
		d.prefix = 2
	}
	if d.Type == change.Binary {
		d.encoding = asPaddedBytes
	}
	return nil
}

// setText chooses between two types that only their character set tells apart.
func (d *description) setText(text, binary change.Type) error {
	err := d.setCharset(&d.meta.texts)
	d.Type, d.encoding = text, asText
	if d.charset == charset.Binary {
		d.Type = binary
	}
	return err
}

func (d *description) setCharset(from *collations) error {
	id, err := from.take()
	if err != nil {
		return err
	}
	var known bool
	if d.charset, known = charset.ByCollation(id); !known {
		return fmt.Errorf("collation %d is unknown to this release: give the column a collation of MySQL 8.4, or exclude the table", id)
	}
	if d.charset != charset.Binary {
		d.Charset = d.charset.Name()
	}
	return nil
}

func (d *description) setLabels(lists *[][][]byte) error {
	stored, err := take(lists, "labels")
	if err != nil {
		return err
	}
	if err := d.require(d.size >= 1 && d.size <= 8 && (d.Type == change.Enum || len(stored) <= 8*d.size)); err != nil {
		return err
	}
	if err := d.setCharset(&d.meta.labelled); err != nil {
		return err
	}
	for _, label := range stored {
		text, _ := d.charset.AppendUTF8(nil, label)
		d.Labels = append(d.Labels, string(text))
	}
	d.labels = newLabels(d.Labels, d.Type == change.Set)
	return nil
}

// setLarge describes the types that are stored as a BLOB is. Of these, JSON and
// geometry have no entry among the character sets, and VECTOR has one.
func (d *description) setLarge(logged byte) error {
	d.prefix = d.parameters
	if err := d.require(d.prefix >= 1 && d.prefix <= 4); err != nil {
		return err
	}
	switch logged {
	case mysql.MYSQL_TYPE_JSON:
		d.Type, d.encoding = change.JSON, asJSON
		return nil
	case mysql.MYSQL_TYPE_GEOMETRY:
		kind, err := take(&d.meta.GeometryType, "kind of geometry")
		d.Type, d.encoding, d.charset = change.Geometry, asText, charset.Binary
		if kind < uint64(len(spatialTypes)) {
			d.Type = spatialTypes[kind]
		}
		return err
	case mysql.MYSQL_TYPE_VECTOR:
		dimensions, err := take(&d.meta.vectorDimensions, "vector's dimensions")
		if err != nil {
			return err
		}
		d.Length = int(uint16(dimensions))
		return d.setText(change.Vector, change.Vector)
	default:
		return d.setText(textTypes[d.prefix], blobTypes[d.prefix])
	}
}
