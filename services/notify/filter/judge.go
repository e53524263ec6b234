package filter

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strconv"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/value"
)

// truth is the set of SQL's truth values that a condition may have. There are several
// where it needs a column that is not known.
type truth uint8

const (
	no truth = 1 << iota
	null
	yes
	unknown = no | null | yes
)

func truthOf(holds bool) truth {
	if holds {
		return yes
	}
	return no
}

func not(t truth) truth { return t&null | t&no<<2 | t&yes>>2 }

// or is the greater of any two members, as no < null < yes.
func or(a, b truth) truth {
	floor := max(a&-a, b&-b)
	return (a | b) &^ (floor - 1)
}

// test judges a change. Columns that name no image are those of row.
type test func(c *change.Change, row *change.Row) truth

type binder struct {
	table *change.Table
	unfit error
}

func (b *binder) fail(format string, args ...any) test {
	b.unfit = cmp.Or(b.unfit, fmt.Errorf(format, args...))
	return func(*change.Change, *change.Row) truth { return unknown }
}

func (j junction) bind(b *binder) test {
	if j.all {
		negated := make([]condition, len(j.parts))
		for i, part := range j.parts {
			negated[i] = negation{part}
		}
		return negation{junction{parts: negated}}.bind(b)
	}
	tests := make([]test, len(j.parts))
	for i, part := range j.parts {
		tests[i] = part.bind(b)
	}
	return func(c *change.Change, row *change.Row) truth {
		result := no
		for i := 0; i < len(tests) && result != yes; i++ {
			result = or(result, tests[i](c, row))
		}
		return result
	}
}

func (n negation) bind(b *binder) test {
	of := n.of.bind(b)
	return func(c *change.Change, row *change.Row) truth { return not(of(c, row)) }
}

// cell tests a column. In an image that the change does not have, it is NULL.
func (r reference) cell(column int, ifNull truth, holds func(text []byte) bool) test {
	before, after := r.image == "before", r.image == "after"
	return func(c *change.Change, row *change.Row) truth {
		if before {
			row = &c.Before
		} else if after {
			row = &c.After
		}
		switch {
		case before && !c.Op.HasBefore(), after && !c.Op.HasAfter(), row.State(column) == change.Null:
			return ifNull
		case row.State(column) == change.Absent:
			return unknown
		default:
			return truthOf(holds(row.Value(column)))
		}
	}
}

func (n isNull) bind(b *binder) test {
	column := columnIndex(b.table, n.column)
	if column < 0 {
		return b.fail("it has no column %s", n.column)
	}
	return n.cell(column, yes, func([]byte) bool { return false })
}

func (c comparison) bind(b *binder) test {
	column := columnIndex(b.table, c.column)
	if column < 0 {
		return b.fail("it has no column %s", c.column)
	}
	if protection := b.table.Columns[column].Protection; protection != "" {
		return b.fail("its column %s is %s", c.column, protection)
	}
	compare, wanted := c.comparer(b.table.Columns[column])
	if compare == nil {
		return b.fail("its column %s must be compared with %s, not with %s", c.column, wanted, c.literal)
	}
	return c.cell(column, null, func(text []byte) bool { return c.holds[compare(text)+1] })
}

const midnight = "0000-00-00 00:00:00.000000"

var instantText = regexp.MustCompile(`^\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d{1,6})?)?$`)

// comparer returns what orders a column's texts against the literal, or else what
// the literal should have been.
func (c comparison) comparer(column change.Column) (compare func(text []byte) int, wanted string) {
	literal, isNumber := []byte(c.literal), c.literal != "" && numberText.FindString(c.literal) == c.literal
	var fits bool
	switch value.KindOf(column) {
	case value.Integer, value.Year, value.Decimal:
		fits, wanted = isNumber, "a number"
		compare = func(text []byte) int { return compareDecimals(text, literal) }
	case value.Float:
		number, _ := strconv.ParseFloat(c.literal, 64) // one that is too large is infinite
		fits, wanted = isNumber, "a number"
		compare = func(text []byte) int {
			stored, _ := strconv.ParseFloat(string(text), 64) // canonical text always parses
			return cmp.Compare(stored, number)
		}
	case value.Date, value.DateTime:
		fits, wanted = instantText.MatchString(c.literal), "a date such as '2027-01-31' or '2027-01-31 23:59:59'"
		compare = func(text []byte) int { return comparePadded(text, literal, midnight) }
	case value.Time:
		duration, ok := value.Duration(literal)
		fits, wanted = ok, "a time such as '23:59:59'"
		compare = func(text []byte) int {
			stored, _ := value.Duration(text) // likewise
			return cmp.Compare(stored, duration)
		}
	default:
		fits, wanted = c.quoted, "a 'quoted' text"
		compare = func(text []byte) int { return bytes.Compare(text, literal) }
	}
	if !fits {
		return nil, wanted
	}
	return compare, wanted
}

// comparePadded compares texts as if each went on as padding does.
func comparePadded(a, b []byte, padding string) int {
	at := func(text []byte, i int) byte {
		if i < len(text) {
			return text[i]
		}
		return padding[min(i, len(padding)-1)]
	}
	for i := range max(len(a), len(b)) {
		if order := cmp.Compare(at(a, i), at(b, i)); order != 0 {
			return order
		}
	}
	return 0
}

func compareDecimals(a, b []byte) int {
	signA, wholeA, fractionA := splitDecimal(a)
	signB, wholeB, fractionB := splitDecimal(b)
	size := cmp.Or(cmp.Compare(len(wholeA), len(wholeB)), bytes.Compare(wholeA, wholeB), bytes.Compare(fractionA, fractionB))
	return cmp.Or(cmp.Compare(signA, signB), signA*size)
}

func splitDecimal(text []byte) (sign int, whole, fraction []byte) {
	text, negative := bytes.CutPrefix(text, []byte{'-'})
	whole, fraction, _ = bytes.Cut(text, []byte{'.'})
	switch whole, fraction = bytes.TrimLeft(whole, "0"), bytes.TrimRight(fraction, "0"); {
	case len(whole)+len(fraction) == 0:
		return 0, nil, nil
	case negative:
		return -1, whole, fraction
	default:
		return 1, whole, fraction
	}
}
