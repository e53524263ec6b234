package protect

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

// Inventory is the columns that tables have, or have had.
type Inventory map[change.Name][]string

// Add takes columns that it may have already.
func (in Inventory) Add(table change.Name, columns ...string) {
	in[table] = union(in[table], columns...)
}

// AddFormer adds the names that its columns had before some statements.
func (in Inventory) AddFormer(later []statement.Moves) {
	for _, m := range slices.Backward(later) {
		for _, r := range slices.Backward(m.Renames) {
			in.Add(r.From, in[r.To]...)
		}
		for _, table := range append(originalsOf(m.Table), m.Table) {
			in.Add(table, m.DroppedColumns...)
			for _, r := range m.RenamedColumns {
				in.Add(table, r.From)
			}
		}
	}
}

// Within returns the part about some tables.
func (in Inventory) Within(selected func(change.Name) bool) Inventory {
	part := maps.Clone(in)
	maps.DeleteFunc(part, func(table change.Name, _ []string) bool { return !selected(table) })
	return part
}

// Matches reports whether a rule names any of the columns.
func (in Inventory) Matches(r *Rule, shards change.Shards) bool {
	for table, columns := range in {
		if r.namesTable(table, shards) && slices.ContainsFunc(columns, r.column) {
			return true
		}
	}
	return false
}

// Unmatched words the error of a rule that matches nothing, with the nearest that would.
// where follows "matches no column".
func (in Inventory) Unmatched(r *Rule, shards change.Shards, where string) string {
	const farthest = 3
	parts := strings.Split(r.id(), ".")
	best, nearest := "", math.MaxInt
	for table, columns := range in {
		for _, name := range []change.Name{table, shards.Logical(table)} {
			tableDistance := 0
			if !r.table(name) {
				tableDistance = levenshtein.ComputeDistance(parts[0]+"."+parts[1], lowered(name).String())
			}
			for i := 0; i < len(columns) && tableDistance <= farthest; i++ {
				distance := tableDistance
				if !r.column(columns[i]) {
					distance += levenshtein.ComputeDistance(parts[2], strings.ToLower(columns[i]))
				}
				if text := spell(name, columns[i]); distance < nearest || distance == nearest && text < best {
					best, nearest = text, distance
				}
			}
		}
	}
	if nearest > farthest {
		return fmt.Sprintf("%s matches no column%s", r, where)
	}
	return fmt.Sprintf("%s matches no column%s; did you mean %s?", r, where, best)
}

// Idle returns the rules that protect none of some columns, by any name.
func (p *Policy) Idle(in Inventory) []*Rule {
	idle := slices.Clone(p.rules)
	for table, columns := range in {
		for _, c := range p.For(table).claims {
			if slices.ContainsFunc(columns, c.covers) {
				idle = slices.DeleteFunc(idle, func(r *Rule) bool { return r == c.Rule })
			}
		}
	}
	return idle
}

// IsAmong reports whether a rule has one of some patterns.
func (r *Rule) IsAmong(patterns []string) bool {
	return slices.ContainsFunc(patterns, func(text string) bool { return strings.EqualFold(text, r.text) })
}

func compareRules(a, b *Rule) int { return strings.Compare(a.text, b.text) }
