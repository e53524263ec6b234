package mirror

import (
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/store/typed"
)

// layout says where the rows written under one definition have their values. Each
// stored row names its layout and is never rewritten for DDL: it is read through
// the chain of layouts that came after. Shards with the same past share layouts.
type layout struct {
	Parent  uint64 `json:",omitempty"`
	Columns []change.Column
	Key     []int
	Dropped []string `json:",omitempty"`
	Cells   []cell
}

// cell is one column of a layout.
type cell struct {
	Stored string
	// Was is the column's index in the parent. Without one, older rows hold Fill.
	Was  *int    `json:",omitempty"`
	Fill *string `json:",omitempty"`
	// Unstated says that MySQL converted the values, which may have changed them.
	Unstated bool `json:",omitempty"`
}

func (l *layout) index(column string) int { return indexOf(l.Columns, column) }

func indexOf(columns []change.Column, name string) int {
	return slices.IndexFunc(columns, func(c change.Column) bool { return c.Name == name })
}

func (l *layout) keyless() bool { return len(l.Key) == 0 }

// formOf is equal for columns whose values are stored and printed alike.
func formOf(c change.Column) string { return typed.Bare(c) + " " + typed.ToText(c, "") }

func orNull(c change.Column) change.Column {
	c.Nullable = true
	return c
}

// holds reports whether every value of narrow is one of wide.
func holds(wide, narrow change.Column) bool {
	return formOf(wide) == formOf(narrow) || formOf(typed.Widen(wide, narrow)) == formOf(wide)
}

// fits reports whether rows of a definition can be written in the layout.
func (l *layout) fits(def *change.Definition) bool {
	return slices.Equal(l.Key, def.Key) && slices.Equal(l.Dropped, def.Dropped) && slices.EqualFunc(l.Columns, def.Columns, func(a, b change.Column) bool {
		return a.Name == b.Name && formOf(a) == formOf(b) && a.ProtectedLike(b) && (a.Nullable || !b.Nullable)
	})
}

// keepsKey guesses whether a definition that came with no effect gives rows the keys that they have.
func (l *layout) keepsKey(def *change.Definition) bool {
	return slices.EqualFunc(l.Key, def.Key, func(a, b int) bool {
		return l.Columns[a].Name == def.Columns[b].Name && l.Columns[a].ProtectedLike(def.Columns[b])
	})
}

// guess stands in for an effect that is not known, by matching names.
func (l *layout) guess(def *change.Definition) []change.ColumnEffect {
	effects := make([]change.ColumnEffect, len(def.Columns))
	for i, c := range def.Columns {
		effects[i].Unstated = true
		if was := l.index(c.Name); was >= 0 && l.Columns[was].ProtectedLike(c) {
			effects[i].Was = c.Name
		}
	}
	return effects
}

// derive returns the layout that follows parent, which is zero for a shard's first.
func (t *tableState) derive(parent uint64, def *change.Definition, effects []change.ColumnEffect) uint64 {
	old := t.Layouts[parent]
	l := &layout{Parent: parent, Columns: def.Columns, Key: def.Key, Dropped: def.Dropped, Cells: make([]cell, len(def.Columns))}
	taken := map[string]bool{}
	unchanged := old != nil && slices.Equal(old.Key, def.Key) && slices.Equal(old.Dropped, def.Dropped) && encode(old.Columns) == encode(def.Columns)
	for i, e := range effects {
		was := old.index(e.Was)
		if unchanged = unchanged && was == i; was < 0 {
			l.Cells[i].Fill = e.Fill
			continue
		}
		l.Cells[i].Was = &was
		if stored := old.Cells[was].Stored; formOf(old.Columns[was]) == formOf(def.Columns[i]) && !taken[stored] {
			l.Cells[i].Stored, taken[stored] = stored, true
		} else {
			l.Cells[i].Unstated = e.Unstated
		}
	}
	if unchanged {
		return parent
	}
	for i, c := range def.Columns {
		for n := 0; l.Cells[i].Stored == ""; n++ {
			if stored := fmt.Sprintf("c%016x", xxh3.HashString(fmt.Sprint(n, " ", formOf(c), " ", c.Name))); !taken[stored] {
				l.Cells[i].Stored, taken[stored] = stored, true
			}
		}
	}
	id := xxh3.HashString(encode(l)) | 1
	t.Layouts[id] = l
	return id
}

// adopt gives a shard its next layout.
func (s *shard) adopt(id uint64, from change.Micros) {
	if id != s.layout() {
		s.Eras = append(s.Eras, era{from, id})
	}
}

// lineage returns a layout and those before it.
func (t *tableState) lineage(id uint64) (ids []uint64) {
	for ; id != 0; id = t.Layouts[id].Parent {
		ids = append(ids, id)
	}
	return ids
}

// storedColumns returns the type of each stored column that some layouts use.
func (t *tableState) storedColumns(ids []uint64) map[string]change.Column {
	columns := map[string]change.Column{}
	for _, id := range ids {
		l := t.Layouts[id]
		for i, c := range l.Cells {
			columns[c.Stored] = orNull(l.Columns[i])
		}
	}
	return columns
}

// group is the shards that are read in one layout.
type group struct {
	layout uint64
	shards []*shard
	// newest, if set, is the last layout before that one in which rows were written.
	newest uint64
}

// groupBy leaves out the shards for which layoutOf gives zero.
func groupBy(shards []*shard, layoutOf func(*shard) uint64) (groups []group) {
	for _, s := range shards {
		id := layoutOf(s)
		if id == 0 {
			continue
		}
		i := slices.IndexFunc(groups, func(g group) bool { return g.layout == id })
		if i < 0 {
			i, groups = len(groups), append(groups, group{layout: id})
		}
		groups[i].shards = append(groups[i].shards, s)
	}
	return groups
}

// merge returns the columns that hold the values of some groups.
func (t *tableState) merge(groups []group) (columns []change.Column) {
	for n, g := range groups {
		l := t.Layouts[g.layout]
		for i := range columns {
			columns[i].Nullable = columns[i].Nullable || l.index(columns[i].Name) < 0
		}
		for _, c := range l.Columns {
			if i := indexOf(columns, c.Name); i >= 0 {
				columns[i] = typed.Widen(columns[i], c)
			} else {
				c.Nullable = c.Nullable || n > 0
				columns = append(columns, c)
			}
		}
	}
	return columns
}

// present returns the live shards' groups or, if the table is gone, that of the last one to go.
func (t *tableState) present() []group {
	var last *shard
	groups := groupBy(t.Shards, func(s *shard) uint64 {
		if s.End == nil {
			return s.layout()
		}
		if s.layout() != 0 && (last == nil || s.End.Time >= last.End.Time) {
			last = s
		}
		return 0
	})
	if groups == nil && last != nil {
		return []group{{layout: last.layout(), shards: []*shard{last}}}
	}
	return groups
}
