// Package oracle says what a table should hold, without using Tidemark's own
// decoder: from MySQL's SELECT, from recorded cases, or by replaying changes.
package oracle

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Row maps each column to its canonical text, or to nil for NULL.
type Row map[string]*string

// String spells a row so that only equal rows read alike.
func (r Row) String() string {
	var text []byte
	for _, column := range slices.Sorted(maps.Keys(r)) {
		text = append(append(strconv.AppendQuote(text, column), '='), spell(r[column])...)
		text = append(text, ' ')
	}
	return "{" + strings.TrimSuffix(string(text), " ") + "}"
}

func spell(value *string) string {
	if value == nil {
		return "NULL"
	}
	return strconv.Quote(*value)
}

// Limits that keep a report readable.
const (
	maxRowsShown  = 5
	maxCharsShown = 2000
)

// Diff describes how two sets of tables differ, and is empty if they do not.
// Order means nothing and duplicates count. A table that is missing equals one
// that is empty, since a stream of changes cannot tell them apart.
func Diff(want, got map[string][]Row) string {
	tables := slices.AppendSeq(slices.Collect(maps.Keys(want)), maps.Keys(got))
	slices.Sort(tables)
	var report strings.Builder
	for _, table := range slices.Compact(tables) {
		missing, unexpected := without(want[table], got[table]), without(got[table], want[table])
		if len(missing)+len(unexpected) == 0 {
			continue
		}
		fmt.Fprintf(&report, "table %s: %d rows missing, %d unexpected\n", table, len(missing), len(unexpected))
		for _, row := range missing[:min(len(missing), maxRowsShown)] {
			fmt.Fprintf(&report, "  missing    %s\n", beside(row, unexpected))
		}
		for _, row := range unexpected[:min(len(unexpected), maxRowsShown)] {
			fmt.Fprintf(&report, "  unexpected %.*s\n", maxCharsShown, row)
		}
	}
	return report.String()
}

// without removes one of rows for each equal one of others.
func without(rows, others []Row) (rest []Row) {
	counts := make(map[string]int, len(others))
	for _, row := range others {
		counts[row.String()]++
	}
	for _, row := range rows {
		key := row.String()
		if counts[key]--; counts[key] < 0 {
			rest = append(rest, row)
		}
	}
	return rest
}

// beside spells a row and how the most similar of some others differs from it,
// since one wrong value is hard to find in a wide row.
func beside(row Row, others []Row) string {
	var nearest []string
	for _, other := range others {
		var differences []string
		for _, column := range slices.Sorted(maps.Keys(row)) {
			if value, present := other[column]; !present {
				differences = append(differences, "no "+column)
			} else if want, got := spell(row[column]), spell(value); want != got {
				differences = append(differences, fmt.Sprintf("%s=%.*s instead of %.*s", column, maxCharsShown, got, maxCharsShown, want))
			}
		}
		if nearest == nil || len(differences) < len(nearest) {
			nearest = differences
		}
	}
	text := fmt.Sprintf("%.*s", maxCharsShown, row)
	if nearest != nil {
		text += "\n    the nearest has " + strings.Join(nearest, ", ")
	}
	return text
}
