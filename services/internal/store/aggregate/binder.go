package aggregate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/store/typed"
)

// class groups the types that compare alike.
type class uint8

const (
	opaque class = iota
	exact
	approximate
	instant
	duration
	characters
	octets
)

func classOf(c change.Column) class {
	switch c.Type {
	case change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt, change.Decimal, change.Bit, change.Year:
		return exact
	case change.Float, change.Double:
		return approximate
	case change.Date, change.DateTime, change.Timestamp:
		return instant
	case change.Time:
		return duration
	case change.Char, change.VarChar, change.TinyText, change.Text, change.MediumText, change.LongText, change.Enum, change.Set,
		change.UUID, change.INet4, change.INet6:
		return characters
	case change.Binary, change.VarBinary, change.TinyBlob, change.Blob, change.MediumBlob, change.LongBlob:
		return octets
	default:
		return opaque
	}
}

// dateParts say where each is in a DATETIME's text.
var dateParts = map[string]struct {
	start, length int
	of            change.Type
}{"DATE": {1, 10, change.Date}, "YEAR": {1, 4, change.SmallInt}, "MONTH": {6, 2, change.TinyInt}, "HOUR": {12, 2, change.TinyInt}}

// bound is a term of a table as it is now.
type bound struct {
	change.Column
	collation collation
	// value is SQL of the column's type, and text its canonical text, which a zero date has too.
	value, text string
}

// binder turns terms into SQL over the rows that mirror.Applied.RowsAt selects.
type binder struct {
	table   change.Name
	columns []change.Column
	// used are the columns that the rows must have.
	used []change.Column
	err  error
}

func (b *binder) fail(format string, args ...any) string {
	if b.err == nil {
		b.err = fmt.Errorf(format, args...)
	}
	return "NULL"
}

func (b *binder) bind(t term) bound {
	named := func(c change.Column) bool { return strings.EqualFold(c.Name, t.column) }
	at := slices.IndexFunc(b.columns, named)
	if at < 0 {
		b.fail("%s has no column `%s`", b.table, t.column)
		return bound{}
	}
	c := b.columns[at]
	if slices.ContainsFunc(b.columns[at+1:], named) {
		b.fail("the shards of %s spell the column `%s` in different cases", b.table, t.column)
	}
	if !slices.ContainsFunc(b.used, named) {
		b.used = append(b.used, c)
	}
	n := slices.IndexFunc(b.used, named)
	v := bound{Column: c, collation: defaultCollation(c), value: fmt.Sprint("v", n)}
	if v.text = typed.ToText(c, v.value); typed.CanBeUnfit(c) {
		v.text = fmt.Sprintf("coalesce(%s, u%d)", v.text, n)
	}
	if t.part != "" {
		v = b.partOf(v, t.part)
	}
	if t.collation.given {
		if v.collation = t.collation; classOf(v.Column) != characters {
			b.fail("COLLATE needs text, and `%s` is %s", c.Name, v.Type)
		}
	}
	return v
}

func (b *binder) partOf(v bound, name string) bound {
	if b.needClear(v); classOf(v.Column) != instant {
		b.fail("%s needs a DATE, a DATETIME or a TIMESTAMP, and `%s` is %s", name, v.Name, v.Type)
	}
	part := dateParts[name]
	c := change.Column{Name: v.Name, Type: part.of, Nullable: v.Nullable}
	text := fmt.Sprintf("substring(%s, %d, %d)", wholeInstant(v.text), part.start, part.length)
	value := typed.FromText(c, text)
	if part.of != change.Date {
		text = typed.ToText(c, value)
	}
	return bound{Column: c, value: value, text: text}
}

// wholeInstant pads the text of a date or a time of day, so that texts sort as their values do.
func wholeInstant(text string) string {
	return fmt.Sprintf("concat(%s, substring('0000-00-00 00:00:00.000000', length(%[1]s) + 1))", text)
}
