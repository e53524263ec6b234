package ingest

import (
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
)

// cascade is one foreign key of a parent table, with the captured tables that
// it changes directly or through further keys.
type cascade struct {
	columns            []string
	watched            []bool // columns, in this shape of the parent; nil if unknown
	onDelete, onUpdate []change.Name
}

type cascaded struct{ parent, child change.Name }

// noteCascades remembers the tables that rows of a parent may have changed.
// reader is nil if the rows cannot be read.
func (t *openTransaction) noteCascades(parent *table, reader *rows.Reader, event *binlog.Rows) {
	for i := range parent.cascades {
		for _, child := range parent.cascades[i].reached(reader, event) {
			if !slices.ContainsFunc(t.cascaded, func(c cascaded) bool { return c.child == child }) {
				t.cascaded = append(t.cascaded, cascaded{parent.name, child})
			}
		}
	}
}

func (c *cascade) reached(reader *rows.Reader, event *binlog.Rows) []change.Name {
	switch {
	case !event.Cascades || event.Op == change.Insert:
		return nil
	case event.Op == change.Delete:
		return c.onDelete
	case c.watched == nil:
		return c.onUpdate
	}
	for data := event.Data; len(data) > 0 && c.onUpdate != nil; {
		size, changed, err := reader.Measure(data, c.watched)
		if changed || err != nil {
			return c.onUpdate
		}
		data = data[size:]
	}
	return nil
}

// foreignKeys holds the cascading keys, gathered when first needed: those of the
// catalogue's tables, and for other tables those that the server has now.
type foreignKeys struct {
	logs     *logs
	byParent map[change.Name][]mysql.ForeignKey
	present  []mysql.ForeignKey
}

func (k *foreignKeys) forget() { k.byParent, k.present = nil, nil }

// alteredBy reports whether a DDL statement may have changed the keys.
func (k *foreignKeys) alteredBy(statement string, names []change.Name) bool {
	involved := func(key mysql.ForeignKey) bool {
		return slices.Contains(names, key.Parent) || slices.Contains(names, key.Child) || slices.Contains(names, change.Name{Database: key.Child.Database})
	}
	altered := strings.Contains(strings.ToUpper(statement), "REFERENCES")
	for _, keys := range k.byParent {
		altered = altered || slices.ContainsFunc(keys, involved)
	}
	return altered || slices.ContainsFunc(k.present, involved)
}

func (k *foreignKeys) gather(known *catalog.Catalog) error {
	if k.logs.connect != nil {
		server, err := k.logs.connect(k.logs.ctx)
		if err != nil {
			return err
		}
		defer server.Close()
		if k.present, err = server.CascadingKeys(); err != nil {
			return err
		}
	}
	keys := known.ForeignKeys()
	for _, key := range k.present {
		if isUnknown(known, key.Child) {
			keys = append(keys, key)
		}
	}
	k.byParent = map[change.Name][]mysql.ForeignKey{}
	for _, key := range keys {
		k.byParent[key.Parent] = append(k.byParent[key.Parent], key)
	}
	return nil
}

// from returns the cascades of a parent that reach captured tables.
func (k *foreignKeys) from(parent change.Name, filter change.Filter, known *catalog.Catalog) ([]cascade, error) {
	if k.byParent == nil {
		if err := k.gather(known); err != nil {
			return nil, err
		}
	}
	var cascades []cascade
	for i := range k.byParent[parent] {
		key := &k.byParent[parent][i]
		c := cascade{columns: key.ParentColumns, onDelete: k.follow(key, change.Delete, filter), onUpdate: k.follow(key, change.Update, filter)}
		if c.onDelete != nil || c.onUpdate != nil {
			cascades = append(cascades, c)
		}
	}
	return cascades, nil
}

// follow returns the captured tables that op on a key's parent can change.
func (k *foreignKeys) follow(first *mysql.ForeignKey, op change.Op, filter change.Filter) []change.Name {
	type step struct {
		key *mysql.ForeignKey
		op  change.Op
	}
	var reached []change.Name
	steps := []step{{first, op}}
	for i := 0; i < len(steps); i++ {
		key, childOp := steps[i].key, change.Update
		switch deleted := steps[i].op == change.Delete; {
		case deleted && key.DeletesChild:
			childOp = change.Delete
		case deleted && !key.ClearsChild, !deleted && !key.UpdatesChild:
			continue
		}
		if filter.Match(key.Child) && !slices.Contains(reached, key.Child) {
			reached = append(reached, key.Child)
		}
		for j := range k.byParent[key.Child] {
			next := step{&k.byParent[key.Child][j], childOp}
			shared := slices.ContainsFunc(next.key.ParentColumns, func(column string) bool { return slices.Contains(key.ChildColumns, column) })
			if (childOp == change.Delete || shared) && !slices.Contains(steps, next) {
				steps = append(steps, next)
			}
		}
	}
	return reached
}
