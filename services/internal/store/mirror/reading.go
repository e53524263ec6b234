package mirror

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/store/typed"
)

const nullText = "CAST(NULL AS Nullable(String))"

// reading is how the stored rows of one layout give a column of the same or a later one.
type reading struct {
	// text is SQL for the canonical text in column.
	text   string
	column change.Column
	// stored holds the same value as the type storedAs. It is empty if no column does.
	stored   string
	storedAs change.Column
	// keyPart is the value's place in the row's key, or -1.
	keyPart   int
	mayBeNull bool
}

// read returns how rows written in one layout give a column of a target that descends from it.
func (t *tableState) read(written, target uint64, column int) reading {
	l := t.Layouts[target]
	c, cell := l.Columns[column], l.Cells[column]
	if written == target {
		r := reading{text: typed.ToText(c, cell.Stored), column: c, stored: cell.Stored, storedAs: c, keyPart: slices.Index(l.Key, column)}
		r.mayBeNull = c.Nullable || t.Partial && r.keyPart < 0
		if typed.CanBeUnfit(c) {
			r.text = fmt.Sprintf("coalesce(%s, %s)", r.text, unfitText(cell.Stored))
		}
		return r
	}
	switch {
	case cell.Was == nil && cell.Fill == nil:
		return reading{text: nullText, column: c, keyPart: -1, mayBeNull: true}
	case cell.Was == nil:
		return reading{text: "toNullable(" + clickhouse.Quote(*cell.Fill) + ")", column: c, keyPart: -1}
	}
	r := t.read(written, l.Parent, *cell.Was)
	switch {
	case formOf(r.column) == formOf(c):
	case cell.Unstated && !holds(c, r.column):
		// Until the row is read again, a value that MySQL must have changed is unknown.
		r = reading{text: fmt.Sprintf("if(%s, %s, NULL)", survives(r.text, r.column, c), retext(r.text, c)), keyPart: -1, mayBeNull: true}
	default:
		if r.text = typed.Pad(r.column, c, r.text); !isInteger(r.column) || !isInteger(c) {
			r.stored = ""
		}
	}
	r.column = c
	return r
}

// unfitText relies on the empty text being one that every type with unfit values lacks.
func unfitText(stored string) string { return "nullIf(unfit['" + stored + "'], '')" }

func isInteger(c change.Column) bool {
	return strings.Contains(typed.Bare(c), "Int") && c.Type != change.Year
}

// retext returns the text of the value that a column takes for some text.
func retext(text string, c change.Column) string {
	return typed.ToText(c, typed.FromText(orNull(c), text))
}

// survives returns SQL for whether a value of one column is also a value of another.
func survives(text string, from, to change.Column) string {
	wide := typed.Widen(from, to)
	return fmt.Sprintf("ifNull(%s = %s, 0)", typed.Pad(to, wide, retext(text, to)), typed.Pad(from, wide, text))
}

// as returns SQL for the reading's value in a column of the views, and for its
// text where that column cannot hold it.
func (r reading) as(shown change.Column) (value, unfit string) {
	shown = orNull(shown)
	switch {
	case r.stored != "" && formOf(r.storedAs) == formOf(shown):
		if typed.CanBeUnfit(shown) {
			return r.stored, unfitText(r.stored)
		}
		return r.stored, nullText
	case !holds(shown, r.column):
		value = fmt.Sprintf("if(%s, %s, NULL)", survives(r.text, r.column, shown), typed.FromText(shown, r.text))
	case r.stored != "" && isInteger(r.storedAs) && isInteger(shown):
		return "to" + typed.Bare(shown) + "(" + r.stored + ")", nullText
	default:
		if value = typed.FromText(shown, r.text); !typed.CanBeUnfit(shown) {
			return value, nullText
		}
	}
	return value, fmt.Sprintf("if(isNull(%s), %s, NULL)", value, r.text)
}

// choice is SQL that depends on a stored row's shard and layout.
type choice struct {
	values []string
	// rows has, for each value, the layouts that give it in each group.
	rows []map[int][]uint64
}

func (c *choice) add(group int, written uint64, value string) {
	i := slices.Index(c.values, value)
	if i < 0 {
		i, c.values, c.rows = len(c.values), append(c.values, value), append(c.rows, map[int][]uint64{})
	}
	c.rows[i][group] = append(c.rows[i][group], written)
}

// sql gives the first value, which is that of a newest layout, to any row that it does not know.
func (c *choice) sql(groups []group) string {
	if len(c.values) == 1 {
		return c.values[0]
	}
	var cases []string
	for i := 1; i < len(c.values); i++ {
		var conditions []string
		for n, g := range groups {
			if layouts := c.rows[i][n]; layouts != nil && len(groups) == 1 {
				conditions = append(conditions, "layout IN "+numbers(layouts))
			} else if layouts != nil {
				conditions = append(conditions, "layout IN "+numbers(layouts)+" AND "+among(g.shards))
			}
		}
		cases = append(cases, strings.Join(conditions, " OR "), c.values[i])
	}
	return "multiIf(" + strings.Join(cases, ", ") + ", " + c.values[0] + ")"
}

// eachReading visits every way in which the rows of some groups give a column.
func (t *tableState) eachReading(groups []group, column change.Column, visit func(group int, written uint64, r reading)) {
	for n, g := range groups {
		i := t.Layouts[g.layout].index(column.Name)
		for _, written := range t.lineage(cmp.Or(g.newest, g.layout)) {
			if i < 0 {
				visit(n, written, reading{text: nullText, column: column, keyPart: -1, mayBeNull: true})
			} else {
				visit(n, written, t.read(written, g.layout, i))
			}
		}
	}
}

// textOf returns SQL for a column's canonical text, in each group's own type.
func (t *tableState) textOf(groups []group, column change.Column) string {
	var texts choice
	t.eachReading(groups, column, func(n int, written uint64, r reading) { texts.add(n, written, r.text) })
	return texts.sql(groups)
}

// textsOf returns SQL for each column of one group.
func (t *tableState) textsOf(g group) (texts []string) {
	for _, c := range t.Layouts[g.layout].Columns {
		texts = append(texts, t.textOf([]group{g}, c))
	}
	return texts
}

// valueOf returns SQL for a column of the views, and for its text where it is unfit.
func (t *tableState) valueOf(groups []group, shown change.Column) (value, unfit string) {
	var values, unfits choice
	t.eachReading(groups, shown, func(n int, written uint64, r reading) {
		// Only the sorted copy of a key column is indexed.
		if i := r.keyPart; r.stored != "" && i >= 0 && i < len(t.Order) {
			if order := t.Order[i]; isInteger(order) && isInteger(r.storedAs) && holds(order, r.storedAs) && holds(shown, r.column) && isInteger(shown) {
				r.stored, r.storedAs = orderColumn(i), order
			} else if formOf(order) == formOf(r.storedAs) && formOf(order) == formOf(shown) {
				_, unfit := r.as(shown)
				values.add(n, written, orderColumn(i))
				unfits.add(n, written, unfit)
				return
			}
		}
		value, unfit := r.as(shown)
		values.add(n, written, value)
		unfits.add(n, written, unfit)
	})
	if value = values.sql(groups); !typed.Nullable(shown) {
		value = "assumeNotNull(" + value + ")"
	}
	return value, unfits.sql(groups)
}

// shownColumns returns the columns of views over some groups' rows.
func (t *tableState) shownColumns(groups []group) []change.Column {
	columns := t.merge(t.present())
	for i, c := range columns {
		t.eachReading(groups, c, func(_ int, _ uint64, r reading) {
			columns[i].Nullable = columns[i].Nullable || r.mayBeNull || !holds(c, r.column)
		})
	}
	return columns
}

// columns returns those of the view of current rows.
func (t *tableState) columns() []change.Column { return t.shownColumns(t.present()) }

func (t *tableState) shape() uint64 {
	var altered []any
	for _, s := range t.Shards {
		if len(s.Eras) > 1 {
			altered = append(altered, s.ID, s.layout())
		}
	}
	return xxh3.HashString(encode([]any{t.Storage, t.columns(), altered}))
}

// isOddDate reports whether text begins as a date does, and is neither on the calendar nor all zero.
func isOddDate(text string) bool {
	date := text[:min(len(text), len(time.DateOnly))]
	_, err := time.Parse(time.DateOnly, date)
	return err != nil && strings.Count(date, "-") == 2 && date != "0000-00-00"
}
