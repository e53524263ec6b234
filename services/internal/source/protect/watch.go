package protect

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Observe notes the columns with which a table is about to be published. It fails
// if one of them may be a protected column under a name that no DDL gave it.
func (p *Policy) Observe(table change.Name, columns []change.Column) error {
	rules, last := p.For(table), p.tables[lowered(table)]
	var protected, bare []string
	for _, c := range columns {
		if rules.Of(c.Name) != "" {
			protected = append(protected, strings.ToLower(c.Name))
		} else {
			bare = append(bare, strings.ToLower(c.Name))
		}
	}
	protected, bare = union(protected), union(bare)
	if last != nil {
		lost, gained := p.unexplained(table, last, protected), without(bare, last.Clear)
		if len(lost) > 0 && len(gained) > 0 {
			return fmt.Errorf("%s has lost the protected column %s and gained %s, and no DDL in the log says that it was renamed or dropped. "+
				"If its values are in a new column, add a rule for that, such as --%s %s; if they are not, give --column-gone %s",
				table, lost[0], strings.Join(gained, ", "), flagOf[rules.Of(lost[0])], spell(table, gained[0]), spell(table, lost[0]))
		}
	}
	if last == nil && protected == nil ||
		last != nil && slices.Equal(last.Protected, protected) && slices.Equal(last.Clear, bare) && last.Departed == nil && !last.Absent {
		return nil
	}
	m := p.remember(table)
	m.Protected, m.Clear, m.Departed, m.Absent = protected, bare, nil, false
	return nil
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(some, name) })
}

// unexplained returns the protected columns that a table had and now lacks, for no known reason.
func (p *Policy) unexplained(table change.Name, last *memory, protected []string) []string {
	rules := p.For(table)
	lost := slices.DeleteFunc(without(last.Protected, slices.Concat(protected, last.Departed)), func(column string) bool {
		return rules.Of(column) == "" || slices.ContainsFunc(p.gone, func(g Pattern) bool { return g.namesTable(table, p.shards) && g.column(column) })
	})
	// A rule that spells out a new column says where one of them went. A wildcard may match by chance.
	named := slices.DeleteFunc(without(protected, slices.Concat(last.Protected, last.Clear)), func(column string) bool {
		return !slices.ContainsFunc(rules.claims, func(c claim) bool { return c.exactness == exactName && c.covers(column) })
	})
	if len(named) >= len(lost)+len(last.Departed) {
		return nil
	}
	return lost
}

// CheckTables fails if a protected table no longer exists, after a part of the log
// was lost in which it may have been renamed. exists is given names in lower case.
func (p *Policy) CheckTables(exists func(change.Name) bool) error {
	for _, name := range p.remembered() {
		m := p.tables[name]
		if exists(name) || m.Absent {
			continue
		}
		if lost := p.unexplained(name, m, nil); len(lost) > 0 {
			return fmt.Errorf("%s had protected columns before the gap, and is gone after it. If it was renamed, add rules for its new name; then give --column-gone '%s'",
				name, strings.TrimSuffix(spell(name, "c"), "c")+"*")
		}
		m.Absent, p.unsaved = true, true
	}
	return nil
}

func (p *Policy) remembered() []change.Name {
	return slices.SortedFunc(maps.Keys(p.tables), change.Name.Compare)
}
