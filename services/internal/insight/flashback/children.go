package flashback

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

// cascades are a server's foreign keys through which one row changes others.
type cascades []mysql.Cascade

// updated returns the keys that act when the columns that one refers to are updated.
func (keys cascades) updated(first *mysql.Cascade) (acting []*mysql.Cascade) {
	if first.UpdatesChild {
		acting = append(acting, first)
	}
	for i := 0; i < len(acting); i++ {
		changed := func(column string) bool { return slices.ContainsFunc(acting[i].ChildColumns, named(column)) }
		for j := range keys {
			if next := &keys[j]; next.UpdatesChild && next.Parent == acting[i].Child && slices.ContainsFunc(next.ParentColumns, changed) && !slices.Contains(acting, next) {
				acting = append(acting, next)
			}
		}
	}
	return acting
}

func named(column string) func(string) bool {
	return func(name string) bool { return strings.EqualFold(name, column) }
}

// lose refuses an undo that leaves a child as a foreign key made it, unless that was asked for.
func (p *Plan) lose(parent, child change.Name) error {
	if p.request.WithoutChildren {
		p.warn("what changing %s did to %s through a foreign key is not undone", parent, child)
		return nil
	}
	return fmt.Errorf("changing its rows also changed %s through a foreign key, which MySQL may not have logged; "+
		"--without-children restores the parents alone, and `tidemark asof` shows the children as they were", child)
}

// checkChildren goes by the keys of today and, for those that have been dropped
// since, by history's notices. Children that followed an update follow it back.
func (p *Plan) checkChildren(ctx context.Context, source string, s *Shard, keys cascades) error {
	if p.Redo {
		return nil
	}
	following := map[change.Name]bool{}
	for i, key := range keys {
		if key.Parent != s.Name {
			continue
		}
		if s.Deletes > 0 && (key.DeletesChild || key.ClearsChild) {
			if err := p.lose(s.Name, key.Child); err != nil {
				return err
			}
		}
		for _, acting := range keys.updated(&keys[i]) {
			following[acting.Child] = s.Updates > 0
		}
	}
	var child change.Name
	h := p.history
	return h.each(ctx, fmt.Sprintf(`SELECT DISTINCT shard_database, shard_table%s op = 'STATEMENT' AND source = %s AND statement = %s AND %s
		AND (epoch, uow) IN (SELECT epoch, uow%[1]s %[5]s AND op != 'INSERT' AND %s) ORDER BY 1, 2`,
		h.from, clickhouse.Quote(source), clickhouse.Quote(ingest.CascadeNotice(s.Name)), p.request.during(), p.chosen, s.since(source)), func() error {
		if following[child] {
			return nil
		}
		return p.lose(s.Name, child)
	}, &child.Database, &child.Table)
}

// child is a foreign key through which a statement could lose other rows, or their references.
type child struct {
	*mysql.Cascade
	// parents are the columns that it refers to, and own those that refer, if they
	// are of the same table. One that the changes lack is nil.
	parents, own []*column
	// cleared is a table in which updating the parents sets NULL, if there is one.
	cleared change.Name
}

func (p *Plan) children(t *table, keys cascades) (children []child) {
	if p.Redo && p.request.WithoutChildren {
		return nil
	}
	for i, key := range keys {
		if key.Parent != t.Shard {
			continue
		}
		c := child{Cascade: &keys[i], parents: t.named(key.ParentColumns)}
		if key.Child == t.Shard {
			c.own = t.named(key.ChildColumns)
		}
		for _, acting := range keys.updated(c.Cascade) {
			if acting.ClearsOnUpdate {
				c.cleared = acting.Child
			}
		}
		children = append(children, c)
	}
	return children
}

func (t *table) named(names []string) []*column {
	columns := make([]*column, len(names))
	for i, name := range names {
		if at := slices.IndexFunc(t.columns, func(c *column) bool { return named(name)(c.Name) }); at >= 0 {
			columns[i] = t.columns[at]
		}
	}
	return columns
}

// clears reports whether turning one row into another sets NULL in the children.
func (c *child) clears(from, to *change.Row) bool {
	return c.cleared != change.Name{} && from.Len() > 0 && to.Len() > 0 &&
		slices.ContainsFunc(c.parents, func(parent *column) bool { return parent != nil && !parent.same(from, to) })
}

// childless keeps a statement from deleting or clearing children.
func (t *table) childless(s *statement, from, to *change.Row) {
	for _, c := range t.children {
		if deletes := to.Len() == 0 && (c.DeletesChild || c.ClearsChild); !deletes && !c.clears(from, to) {
			continue
		}
		if slices.Contains(c.parents, nil) {
			s.set(s.text, fmt.Errorf("%s refers to a column that was added since, so the script could lose its rows; choose later changes", c.Child))
			return
		}
		// The inner table lets a key refer to its own.
		s.add(" AND NOT EXISTS (SELECT 1 FROM (SELECT 1 FROM ", mysql.QuoteTable(c.Child))
		separator, ownChild := " WHERE ", c.own != nil
		for i, parent := range c.parents {
			s.add(separator, mysql.QuoteName(c.ChildColumns[i]), " = ")
			s.set(parent.appendValue(s.text, from))
			separator = " AND "
			ownChild = ownChild && c.own[i] != nil && from.State(c.own[i].index) == change.Value && string(from.Value(c.own[i].index)) == string(from.Value(parent.index))
		}
		if s.add(" LIMIT 1"); ownChild {
			s.add(" OFFSET 1")
		}
		s.add(") AS children)")
	}
}
