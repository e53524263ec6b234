package rows

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"
)

// The types of MariaDB's COMPRESSED columns.
const typeCompressedBlob, typeCompressedVarChar = 140, 141

// loggedTypes says how many bytes of parameters each type has, and describes the
// types whose size needs no parameter but a time's scale.
var loggedTypes = map[byte]struct {
	parameterBytes int
	name           change.Type
	encoding       encoding
	size           int
}{
	mysql.MYSQL_TYPE_TINY:       {0, change.TinyInt, asSigned, 1},
	mysql.MYSQL_TYPE_SHORT:      {0, change.SmallInt, asSigned, 2},
	mysql.MYSQL_TYPE_INT24:      {0, change.MediumInt, asSigned, 3},
	mysql.MYSQL_TYPE_LONG:       {0, change.Int, asSigned, 4},
	mysql.MYSQL_TYPE_LONGLONG:   {0, change.BigInt, asSigned, 8},
	mysql.MYSQL_TYPE_FLOAT:      {1, change.Float, asFloat, 4},
	mysql.MYSQL_TYPE_DOUBLE:     {1, change.Double, asFloat, 8},
	mysql.MYSQL_TYPE_YEAR:       {0, change.Year, asYear, 1},
	mysql.MYSQL_TYPE_DATE:       {0, change.Date, asDate, 3},
	mysql.MYSQL_TYPE_TIME2:      {1, change.Time, asTime, timeBytes},
	mysql.MYSQL_TYPE_DATETIME2:  {1, change.DateTime, asDateTime, dateTimeBytes},
	mysql.MYSQL_TYPE_TIMESTAMP2: {1, change.Timestamp, asTimestamp, timestampBytes},
	mysql.MYSQL_TYPE_TIME:       {name: change.Time, encoding: asOldTime},
	mysql.MYSQL_TYPE_DATETIME:   {name: change.DateTime, encoding: asOldDateTime},
	mysql.MYSQL_TYPE_TIMESTAMP:  {name: change.Timestamp, encoding: asOldTimestamp},
	mysql.MYSQL_TYPE_NEWDECIMAL: {parameterBytes: 2, name: change.Decimal, encoding: asDecimal},
	mysql.MYSQL_TYPE_BIT:        {parameterBytes: 2, name: change.Bit, encoding: asBit},
	mysql.MYSQL_TYPE_JSON:       {parameterBytes: 1, name: change.JSON, encoding: asJSON},
	mysql.MYSQL_TYPE_GEOMETRY:   {parameterBytes: 1, name: change.Geometry, encoding: asText},
	mysql.MYSQL_TYPE_VECTOR:     {parameterBytes: 1, name: change.Vector, encoding: asText},
	mysql.MYSQL_TYPE_BLOB:       {parameterBytes: 1, encoding: asText},
	mysql.MYSQL_TYPE_VARCHAR:    {parameterBytes: 2, encoding: asText},
	mysql.MYSQL_TYPE_STRING:     {parameterBytes: 2, encoding: asText},
	typeCompressedBlob:          {parameterBytes: 1, encoding: asCompressed},
	typeCompressedVarChar:       {parameterBytes: 2, encoding: asCompressed},
}

const geometryCollection change.Type = "geomcollection"

// These are indexed by the size of the length, and by the logged kind.
var (
	textTypes    = [...]change.Type{1: change.TinyText, change.Text, change.MediumText, change.LongText}
	spatialTypes = [...]change.Type{
		change.Geometry, "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", geometryCollection,
	}
)

// description is a column while it is being worked out.
type description struct {
	change.Column
	field
	meta *metadata
	// known is the catalogue's column, from which to borrow what was not logged.
	// It has no type if there is none.
	known change.Column
	// hidden says that the catalogue counts the column, but does not describe it.
	hidden bool
	// parameters is the column's one or two bytes of type metadata.
	parameters [2]byte
}

// describe must be called for each column in order.
func (m *metadata) describe(i int, known *Known) (change.Column, field, error) {
	d := description{meta: m}
	switch {
	case m.described() && !utf8.Valid(m.names[i]):
		return d.Column, d.field, fmt.Errorf("%w: the name of column %d is not UTF-8", errDamagedMap, i+1)
	case m.described():
		if d.Name = string(m.names[i]); m.mariaDB {
			d.known = known.named(d.Name)
		}
	case i < len(known.Columns):
		d.Name, d.known = known.Columns[i].Name, respell(known.Columns[i], m.mariaDB)
	default:
		d.Name, d.hidden = fmt.Sprint("#", i+1), true
	}
	d.Nullable, d.Invisible = isSet(m.nullable, i), d.known.Invisible
	if visible, logged := leadingBit(m.visibility, i); logged {
		d.Invisible = !visible
	}
	err := d.setType(m.types[i])
	d.column, d.name, d.length, d.scale = i, d.Name, d.Length, d.Scale
	if err == nil && m.mariaDB {
		d.setAddressType()
	}
	if err == nil && !m.described() {
		err = d.check()
	}
	return d.Column, d.field, err
}

// borrows reports whether the catalogue must stand in for a list of the map.
func (d *description) borrows(logged bool) bool { return !logged && !d.meta.described() }

func (d *description) setType(logged byte) error {
	t, ok := loggedTypes[logged]
	switch {
	case logged == mysql.MYSQL_TYPE_DECIMAL || logged == mysql.MYSQL_TYPE_VAR_STRING:
		return fmt.Errorf("binlog type %d is a storage format from before MySQL 5.0: rebuild the table with ALTER TABLE ... FORCE, or exclude it", logged)
	case !ok:
		return fmt.Errorf("binlog type %d is unknown to this release: upgrade Tidemark, or exclude the table", logged)
	case len(d.meta.parameters) < t.parameterBytes:
		return missing("type's parameters")
	}
	d.Type, d.encoding, d.size = t.name, t.encoding, t.size
	d.meta.parameters = d.meta.parameters[copy(d.parameters[:t.parameterBytes], d.meta.parameters):]
	first, second := int(d.parameters[0]), int(d.parameters[1])
	switch logged {
	case mysql.MYSQL_TYPE_DATE:
		return nil
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		return d.setDecimal(first, second)
	case mysql.MYSQL_TYPE_BIT:
		d.Length = second*8 + first
		d.size = bitmapBytes(d.Length)
		return d.require(d.Length >= 1 && d.Length <= 64)
	case mysql.MYSQL_TYPE_TIME2, mysql.MYSQL_TYPE_DATETIME2, mysql.MYSQL_TYPE_TIMESTAMP2:
		d.Scale = first
		d.size += (d.Scale + 1) / 2
		return d.require(d.Scale <= scalar.MaxScale)
	case mysql.MYSQL_TYPE_TIME, mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		return d.setOldTemporal()
	case mysql.MYSQL_TYPE_VARCHAR, typeCompressedVarChar:
		return d.setString(change.VarChar, second<<8|first)
	case mysql.MYSQL_TYPE_STRING:
		return d.setFixedString(first, second)
	case mysql.MYSQL_TYPE_BLOB, typeCompressedBlob, mysql.MYSQL_TYPE_JSON, mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_VECTOR:
		return d.setLarge(first)
	default:
		return d.setSignedness()
	}
}

func (d *description) require(possible bool) error {
	if !possible {
		return fmt.Errorf("%w: the type cannot have the parameters %x", errDamagedMap, d.parameters)
	}
	return nil
}

func (d *description) setSignedness() error {
	unsigned, ok := leadingBit(d.meta.signedness, d.meta.numbers)
	if d.borrows(d.meta.signedness != nil) {
		unsigned = d.known.Unsigned
	} else if !ok {
		return missing("signedness")
	}
	d.meta.numbers++
	// YEAR takes a bit too, though it cannot be declared unsigned.
	d.Unsigned = unsigned && d.Type != change.Year
	if unsigned && d.encoding == asSigned {
		d.encoding = asUnsigned
	}
	return nil
}

func (d *description) setDecimal(precision, scale int) error {
	d.Length, d.Scale = precision, scale
	if err := d.require(precision > 0 && scale <= precision); err != nil {
		return err
	}
	d.size = scalar.DecimalSize(precision, scale)
	return d.setSignedness()
}

// setLarge describes the types that are stored as a BLOB is. Of these, JSON has
// no entry among the character sets, and geometry has one only in MariaDB.
func (d *description) setLarge(prefix int) (err error) {
	d.prefix = prefix
	if err := d.require(prefix >= 1 && prefix <= 4); err != nil {
		return err
	}
	switch d.Type {
	case change.JSON:
		return nil
	case change.Geometry:
		return d.setGeometry()
	case change.Vector:
		d.Length = d.known.Length
		if !d.borrows(d.meta.dimensions != nil) {
			if d.Length, err = take(&d.meta.dimensions, "vector's dimensions"); err != nil {
				return err
			}
		}
		return d.skipCharset()
	default:
		return d.setText(textTypes[prefix], &d.meta.texts)
	}
}

func (d *description) setGeometry() (err error) {
	kind := max(0, slices.Index(spatialTypes[:], d.known.Type))
	if !d.borrows(d.meta.geometries != nil) {
		if kind, err = take(&d.meta.geometries, "kind of geometry"); err != nil {
			return err
		}
	}
	if d.charset = charset.Binary; kind < len(spatialTypes) {
		d.Type = spatialTypes[kind]
	}
	if d.meta.mariaDB {
		return d.skipCharset()
	}
	return nil
}
