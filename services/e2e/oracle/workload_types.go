package oracle

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// columnType is a data type with its parameters, and a source of its values as SQL.
type columnType struct {
	sql       string
	value     func() string
	keyPrefix string
	unkeyable bool
}

func (d dice) columnType() columnType {
	switch {
	case d.flavour == testbed.MariaDB && d.oneIn(5):
		return pick(d, d.addressType, d.compressedType)()
	case d.flavour == testbed.MySQL9 && d.oneIn(15):
		return d.vectorType()
	}
	return pick(d, d.integerType, d.integerType, d.decimalType, d.floatType, d.bitType, d.timeType, d.timeType,
		d.textType, d.textType, d.textType, d.bytesType, d.enumType, d.setType, d.jsonType, d.spatialType)()
}

func (d dice) signedness() string { return pick(d, "", "", "", " UNSIGNED", " UNSIGNED", " ZEROFILL") }

// bits returns a number of that width: at a boundary, or of any magnitude.
func (d dice) bits(width int) uint64 {
	return pick(d, 0, math.MaxUint64, 1<<63, math.MaxInt64, d.Uint64(), d.Uint64()>>d.IntN(width)) >> (64 - width)
}

func (d dice) integerType() columnType {
	i, signedness := d.IntN(5), d.signedness()
	name, width := [...]string{"TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT"}[i], [...]int{8, 16, 24, 32, 64}[i]
	return columnType{sql: name + signedness, value: func() string {
		if signedness == "" {
			return strconv.FormatInt(int64(d.bits(width)<<(64-width))>>(64-width), 10)
		}
		return strconv.FormatUint(d.bits(width), 10)
	}}
}

func (d dice) bitType() columnType {
	width := d.between(1, 64)
	return columnType{sql: fmt.Sprintf("BIT(%d)", width), value: func() string { return fmt.Sprintf("b'%b'", d.bits(width)) }}
}

func (d dice) digits(most int) string {
	alphabet := pick(d, "9", "0", "0000001", "0123456789", "0123456789")
	digits := make([]byte, d.between(0, most))
	for i := range digits {
		digits[i] = alphabet[d.IntN(len(alphabet))]
	}
	return string(digits)
}

func (d dice) decimalType() columnType {
	precision := d.between(1, 65)
	scale := d.between(0, min(precision, 30))
	return columnType{
		sql:   fmt.Sprintf("DECIMAL(%d,%d)", precision, scale) + d.signedness(),
		value: func() string { return d.decimal(precision, scale) },
	}
}

func (d dice) decimal(precision, scale int) string {
	return pick(d, "", "-") + "0" + d.digits(precision-scale) + "." + d.digits(scale) + "0"
}

func (d dice) floatType() columnType {
	return columnType{sql: pick(d, "FLOAT", "FLOAT", "DOUBLE", "DOUBLE", "FLOAT(9,3)", "DOUBLE(20,6)") + d.signedness(), value: d.double}
}

func (d dice) double() string {
	power := math.Pow10(d.IntN(50) - 25)
	value := pick(d,
		math.Float64frombits(d.Uint64()), float64(math.Float32frombits(d.Uint32())), d.Float64()*power, d.Float64()*power,
		power, math.Nextafter(power, 0), float64(d.bits(64)), float64(d.IntN(1e6))/100,
		pick(d, 0, 1<<24-1, math.MaxFloat32, math.MaxFloat64, math.SmallestNonzeroFloat32, math.SmallestNonzeroFloat64))
	if math.IsNaN(value) || math.IsInf(value, 0) {
		value = 0
	}
	return pick(d, "", "-") + strconv.FormatFloat(math.Abs(value), 'e', -1, 64)
}

func (d dice) timeType() columnType {
	scale := fmt.Sprintf("(%d)", d.between(0, 6))
	return pick(d,
		columnType{sql: "YEAR", value: func() string { return strconv.Itoa(pick(d, 0, d.between(1901, 2155), d.between(1901, 2155))) }},
		columnType{sql: "DATE", value: func() string { return "'" + d.date(0, 9999) + "'" }},
		columnType{sql: "TIME" + scale, value: d.duration},
		columnType{sql: "DATETIME" + scale, value: func() string { return d.dateTime(0, 9999) }},
		columnType{sql: "TIMESTAMP" + scale, value: func() string {
			return pick(d, "'1970-01-01 00:00:01'", "'2038-01-19 03:14:07'", d.dateTime(1970, 2037), d.dateTime(1970, 2037), d.dateTime(1970, 2037))
		}},
	)
}

func (d dice) date(firstYear, lastYear int) string {
	return fmt.Sprintf("%04d-%02d-%02d", d.between(firstYear, lastYear), d.IntN(13), d.IntN(32))
}

func (d dice) clock(lastHour int) string {
	return fmt.Sprintf("%02d:%02d:%02d.%s", d.between(0, lastHour), d.between(0, 59), d.between(0, 59), (d.digits(6) + "000000")[:6])
}

func (d dice) duration() string { return "'" + pick(d, "", "-") + d.clock(pick(d, 0, 838)) + "'" }

func (d dice) dateTime(firstYear, lastYear int) string {
	return "'" + d.date(firstYear, lastYear) + " " + d.clock(23) + "'"
}

func (d dice) jsonType() columnType {
	return columnType{sql: "JSON", unkeyable: true, value: d.document}
}

func (d dice) spatialType() columnType {
	shape := pick(d, "POINT(@)", "LINESTRING(@, @)", "POLYGON((0 0, @, @, 0 0))", "MULTIPOINT(@, @)",
		"MULTILINESTRING((@, @))", "MULTIPOLYGON(((0 0, @, @, 0 0)))", "GEOMETRYCOLLECTION(POINT(@))")
	kind, _, _ := strings.Cut(shape, "(")
	return columnType{sql: pick(d, kind, "GEOMETRY"), unkeyable: true, value: func() string {
		text := shape
		for strings.Contains(text, "@") {
			text = strings.Replace(text, "@", fmt.Sprintf("%.6f %.6f", d.Float64()*180-90, d.Float64()*180-90), 1)
		}
		return fmt.Sprintf("ST_GeomFromText('%s', %d)", text, pick(d, 0, 4326))
	}}
}
