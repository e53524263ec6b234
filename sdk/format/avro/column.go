package avro

import (
	"fmt"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/value"
)

// form is how a column's values are written.
type form uint8

const (
	textForm form = iota
	bytesForm
	integerForm
	wideForm // an integer that may be too large for a long
	yearForm
	decimalForm
	floatForm
	doubleForm
	dateForm
	timeForm
	dateTimeForm
	timestampForm
)

// The branches of a column's union. Only some forms have the last, for the values
// that the usual one cannot hold.
const (
	nullBranch = iota
	usualBranch
	rareBranch
)

// A DECIMAL has one of two precisions, so that widening it seldom changes the
// schema. The first is the most that many SQL engines take.
const (
	usualPrecision = 38
	fullPrecision  = 65
	// widePrecision holds any unsigned integer.
	widePrecision = 20
)

// column is a column as Avro has it.
type column struct {
	name             string
	form             form
	precision, scale int
}

func columnsOf(t *change.Table) []column {
	columns := make([]column, len(t.Columns))
	for i, c := range t.Columns {
		columns[i] = column{name: Name(c.Name), form: formOf(c), precision: usualPrecision, scale: c.Scale}
		if c.Length > usualPrecision {
			columns[i].precision = fullPrecision
		}
	}
	return columns
}

func formOf(c change.Column) form {
	switch kind := value.KindOf(c); {
	case c.Type == change.BigInt && c.Unsigned, c.Type == change.Bit && c.Length == 64:
		return wideForm
	case c.Type == change.Float:
		return floatForm
	case c.Type == change.Timestamp:
		return timestampForm
	default:
		return formOfKind[kind]
	}
}

// formOfKind leaves out the kinds that are text.
var formOfKind = map[value.Kind]form{
	value.Binary: bytesForm, value.Integer: integerForm, value.Year: yearForm, value.Decimal: decimalForm,
	value.Float: doubleForm, value.Date: dateForm, value.Time: timeForm, value.DateTime: dateTimeForm,
}

var meanings = [...]string{
	textForm: "TEXT", bytesForm: "BYTES", integerForm: "INTEGER", wideForm: "INTEGER", yearForm: "INTEGER",
	floatForm: "REAL", doubleForm: "REAL", dateForm: "DATE", timeForm: "TIME", dateTimeForm: "DATETIME", timestampForm: "TIMESTAMP",
}

// meaning is the same for two columns if whatever Avro lets a reader of one take
// from the other is the right value.
func (c *column) meaning() string {
	if c.form == decimalForm {
		return fmt.Sprintf("DECIMAL_%d_%d", c.precision, c.scale)
	}
	return meanings[c.form]
}

// negativeZero stands for a DECIMAL such as -0.00. It is zero to any reader, and
// no other value has a byte to spare.
var negativeZero = []byte{0, 0}
