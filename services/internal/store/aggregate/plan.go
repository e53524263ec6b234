package aggregate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
	"github.com/tidemark-cdc/tidemark/services/internal/store/typed"
)

const (
	// innerPrefix begins the only names that the view's outermost SELECT reads.
	innerPrefix = "_tidemark_"
	unfitColumn = "_unfit"
)

// plan is a declaration fitted to its table's columns.
//
// Its table of totals has a row for each source and group, which holds the group's
// totals as of a version: a place in that source's stream. Whoever writes such a
// row writes the same one and the latest wins, so an insert may be repeated, cut
// short or late. Groups are stored as they are spelt, and the view joins those that
// a collation takes for one.
type plan struct {
	// columns are those that are read from the mirror.
	columns []change.Column
	filter  string
	groups  []bound
	// totals begins with rowCount.
	totals []total
	// results has SQL over the groups and totals for each of the view's columns.
	names, results []string
}

func (d *Declaration) plan(columns []change.Column) (*plan, error) {
	b, p := &binder{table: d.Table, columns: columns}, &plan{filter: "1", totals: []total{rowCount}}
	if d.filter != nil {
		p.filter = d.filter.sql(b)
	}
	var unfits []string
	for _, o := range d.outputs {
		p.names, p.results = append(p.names, o.name), append(p.results, p.result(b, o))
		if n := len(p.groups) - 1; o.isGroup() && typed.CanBeUnfit(p.groups[n].Column) {
			unfits = append(unfits, clickhouse.Quote(o.name), fmt.Sprintf("if(%s, min(g%d), NULL)", typed.Unfit(p.groups[n].Column, fmt.Sprintf("min(g%d)", n)), n))
		}
	}
	if unfits != nil {
		p.names = append(p.names, unfitColumn)
		p.results = append(p.results, "CAST(mapFilter((name, text) -> isNotNull(text), map("+strings.Join(unfits, ", ")+")) AS Map(String, String))")
	}
	p.columns = b.used
	return p, b.err
}

func (p *plan) result(b *binder, o output) string {
	if o.column == "" {
		return "toUInt64(" + p.stored(rowCount) + ")"
	}
	v := b.bind(o.term)
	switch {
	case o.isGroup():
		return p.group(b, v, o.collation.given)
	case o.function == "COUNT":
		return "toUInt64(" + p.stored(countOf(v)) + ")"
	case !isNumber(classOf(v.Column)):
		b.needClear(v)
		return b.fail("%s needs a number, and `%s` is %s", o.function, v.Name, v.Type)
	}
	count, sum := p.stored(countOf(v)), p.stored(sumOf(v))
	result := sumResult(v, sum)
	if o.function == "AVG" {
		result = averageResult(v, sum, count)
	}
	return fmt.Sprintf("if(%s = 0, NULL, %s)", count, result)
}

func (p *plan) group(b *binder, v bound, collated bool) string {
	switch kind := classOf(v.Column); {
	case v.Protection == change.Masked:
		b.needClear(v)
	case kind == opaque:
		b.fail("`%s` is %s, which cannot be grouped by", v.Name, v.Type)
	case kind == approximate:
		v.text = fmt.Sprintf("if(%s = '-0', '0', %[1]s)", v.text)
	case !collated && (v.Type == change.Enum || v.Type == change.Set):
		v.collation = collation{} // labels that differ are different values
	}
	p.groups = append(p.groups, v)
	return typed.FromText(v.Column, fmt.Sprintf("min(g%d)", len(p.groups)-1))
}

// stored returns SQL for a total of one of the view's rows.
func (p *plan) stored(t total) string {
	if !slices.Contains(p.totals, t) {
		p.totals = append(p.totals, t)
	}
	return t.sum(fmt.Sprint("t", slices.Index(p.totals, t)))
}

// each spells the items, each followed by a comma.
func each[T any](items []T, spell func(i int, item T) string) string {
	var text strings.Builder
	for i, item := range items {
		text.WriteString(spell(i, item) + ", ")
	}
	return text.String()
}

func list[T any](items []T, spell func(i int, item T) string) string {
	return strings.TrimSuffix(each(items, spell), ", ")
}

// createSQL keeps the rows of groups that have emptied, or a late insert would bring them back.
func (p *plan) createSQL(table, comment string) string {
	return fmt.Sprintf("CREATE TABLE %s (source LowCardinality(String), id UInt128, version UInt128, %s%s) ENGINE = ReplacingMergeTree(version) ORDER BY (source, id) "+
		"SETTINGS index_granularity = 256, min_bytes_for_wide_part = 134217728, old_parts_lifetime = 60, fsync_after_insert = 1, fsync_part_directory = 1, "+
		"min_rows_to_fsync_after_merge = 1 COMMENT %s", table,
		each(p.groups, func(i int, _ bound) string { return fmt.Sprintf("g%d Nullable(String)", i) }),
		list(p.totals, func(i int, t total) string { return fmt.Sprintf("t%d %s", i, t.columnType()) }), clickhouse.Quote(comment))
}

// shares selects the group of each of the mirror's rows that counts, and what it adds.
func (p *plan) shares(rows string) string {
	texts := each(p.groups, func(_ int, v bound) string { return v.text })
	return fmt.Sprintf("SELECT reinterpretAsUInt128(sipHash128(toString(tuple(%s'')))) AS id, version AS changed, %s%s FROM (%s) WHERE %s", texts,
		each(p.groups, func(i int, v bound) string { return fmt.Sprintf("%s AS text%d", v.text, i) }),
		list(p.totals, func(i int, t total) string { return fmt.Sprintf("%s AS share%d", t.each, i) }), rows, p.filter)
}

func (p *plan) insertSQL(table, source string, at mirror.Position, from string, sum func(i int, t total) string) string {
	return fmt.Sprintf("INSERT INTO %s SELECT %s, id, %s, %s%s FROM %s GROUP BY id", table, clickhouse.Quote(source), at.Version(),
		each(p.groups, func(i int, _ bound) string { return fmt.Sprintf("any(text%d)", i) }), list(p.totals, sum), from)
}

// fillSQL stores the totals of a source's rows.
func (p *plan) fillSQL(table, source string, at mirror.Position, rows string) string {
	return p.insertSQL(table, source, at, "("+p.shares(rows)+")", func(i int, t total) string { return t.sum(fmt.Sprint("share", i)) })
}

// advanceSQL adds to each group the changes that its stored totals lack.
func (p *plan) advanceSQL(table, source string, to mirror.Position, changes string) string {
	shares := p.shares(changes)
	from := fmt.Sprintf("(%s) AS shares LEFT JOIN (SELECT id, version, %s FROM %s FINAL WHERE source = %s AND id IN (SELECT id FROM (%[1]s))) AS held USING id WHERE changed > version",
		shares, list(p.totals, func(i int, _ total) string { return fmt.Sprint("t", i) }), table, clickhouse.Quote(source))
	return p.insertSQL(table, source, to, from, func(i int, t total) string {
		return t.add(fmt.Sprintf("any(t%d)", i), t.sum(fmt.Sprint("share", i)))
	}) + " SETTINGS join_use_nulls = 0"
}

// cursorSQL notes that all groups have a source's changes up to a place. It takes the id 0, and counts no rows.
func cursorSQL(table, source string, at mirror.Position) string {
	return fmt.Sprintf("INSERT INTO %s (source, version) SELECT %s, %s", table, clickhouse.Quote(source), at.Version())
}

// failingSQL is the view of an aggregate that cannot be computed.
func (d *Declaration) failingSQL(cause error) string {
	failure := "throwIf(materialize(1), " + clickhouse.Quote(fmt.Sprintf("aggregate %s: %v", d.Name, cause)) + ")"
	return "SELECT " + list(d.outputs, func(_ int, o output) string { return "NULL AS " + mirror.Identifier(o.name) }) + " WHERE NOT " + failure
}

// viewSQL carries its settings, as it runs under those of the user.
func (p *plan) viewSQL(table string) string {
	var groupBy string
	if p.groups != nil {
		groupBy = " GROUP BY " + list(p.groups, func(i int, v bound) string { return v.collation.key(fmt.Sprint("g", i)) })
	}
	return fmt.Sprintf("SELECT %s FROM (SELECT %s FROM %s FINAL WHERE t0 != 0%s SETTINGS precise_float_parsing = 1, empty_result_for_aggregation_by_empty_set = 0)",
		list(p.names, func(i int, name string) string { return fmt.Sprint(innerPrefix, i, " AS ", mirror.Identifier(name)) }),
		list(p.results, func(i int, result string) string { return fmt.Sprint(result, " AS ", innerPrefix, i) }), table, groupBy)
}
