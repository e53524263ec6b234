package protect

import (
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

// Follow has protection go where a statement takes columns.
func (p *Policy) Follow(m *statement.Moves) {
	if from := p.For(m.Table); from.Any() {
		for _, r := range m.RenamedColumns {
			p.passColumn(from, r.From, m.Table, r.To)
			p.depart(m.Table, r.From)
		}
		for _, column := range m.DroppedColumns {
			p.depart(m.Table, column)
		}
	}
	for _, c := range m.Copies {
		p.passTable(p.For(c.From), c.To)
	}
	if m.FromQuery {
		p.passNames(m.Table)
	}
	for _, r := range m.Renames {
		p.passTable(p.For(r.From), r.To)
		p.move(r.From, r.To)
	}
	for _, name := range m.Dropped {
		p.drop(name)
	}
}

func (p *Policy) depart(table change.Name, column string) {
	m := p.remember(table)
	m.Departed = union(m.Departed, strings.ToLower(column))
}

func union(set []string, more ...string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(set, more))))
}

// passNames protects, in a table that a query fills, each column that is named like
// a protected one. The log does not say which tables the query read.
func (p *Policy) passNames(to change.Name) {
	for _, r := range p.rules {
		if r.exactness > 0 {
			p.bequeath(r, to, "")
		}
	}
	for _, name := range p.remembered() {
		from, m := p.For(name), p.tables[name]
		columns := slices.Clone(m.Protected)
		for _, h := range m.Heirs {
			columns = append(columns, h.Column)
		}
		for _, column := range columns {
			if column != "" {
				p.passColumn(from, column, to, column)
			}
		}
	}
}

// move leaves the old name its columns, to be missed in a table that takes its place.
func (p *Policy) move(from, to change.Name) {
	old := p.tables[lowered(from)]
	if old == nil || lowered(from) == lowered(to) {
		return
	}
	m := p.remember(to)
	m.Protected, m.Clear, m.Departed = union(m.Protected, old.Protected...), union(m.Clear, old.Clear...), union(m.Departed, old.Departed...)
	m.Absent, old.Absent = false, true
	p.forgetHelper(from)
}

// drop takes a table or a database. What is remembered stays, as a dump may bring the table back.
func (p *Policy) drop(dropped change.Name) {
	dropped = lowered(dropped)
	for name, m := range p.tables {
		if name == dropped || dropped.Table == "" && name.Database == dropped.Database {
			m.Absent, p.unsaved = true, true
			p.forgetHelper(name)
		}
	}
}

// forgetHelper keeps what one schema change did from bearing on the next.
func (p *Policy) forgetHelper(name change.Name) {
	if m := p.tables[lowered(name)]; originalsOf(name) != nil {
		if m.Protected, m.Clear, m.Departed = nil, nil, nil; len(m.Heirs) == 0 {
			delete(p.tables, lowered(name))
		}
	}
}

// Foresee has some rules protect, from now on, the columns that later statements
// give the names which those rules have. The statements are in the log's order.
func (p *Policy) Foresee(later []statement.Moves, rules []*Rule) {
	of := func(table change.Name) TableRules {
		t := p.For(table)
		t.claims = slices.DeleteFunc(t.claims, func(c claim) bool { return !slices.Contains(rules, c.Rule) })
		return t
	}
	for _, m := range slices.Backward(later) {
		for _, r := range slices.Backward(m.Renames) {
			p.passTable(of(r.To), r.From)
		}
		after := of(m.Table)
		for _, r := range m.RenamedColumns {
			for _, table := range append(originalsOf(m.Table), m.Table) {
				p.passColumn(after, r.To, table, r.From)
			}
		}
	}
}
