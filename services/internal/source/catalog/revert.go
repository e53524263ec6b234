package catalog

import (
	"errors"
	"slices"

	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

var errIrreversible = errors.New("it was changed later in the log, and what it was before cannot be told from that")

// Revert takes c from the state after a statement to the state before it. The
// tables for which that cannot be proved become unknown.
//
// CREATE ... IF NOT EXISTS is left standing: its table either was the same
// before, or had no rows to log. The one thing that Revert cannot see is a USING
// HASH that MariaDB has since forgotten; Hidden is then too low for the table
// map, which rows.Compile refuses.
func (c *Catalog) Revert(ddl DDL) {
	s := c.newStep(ddl)
	if s.Action == 0 {
		return
	}
	if err := s.unreliable(); err != nil {
		c.doubt(s, err)
		return
	}
	creates := s.Creates || s.Action == statement.CreateDatabase
	switch name := s.Names[0]; {
	case creates && s.Conditional, s.Action == statement.AlterSequence:
	case creates && s.Replaces, s.Conditional:
		c.doubt(s, errIrreversible)
	case s.Action == statement.CreateDatabase:
		c.resetDatabase(name.Database, absentDatabase)
	case creates:
		c.put(name, entry{})
	case s.Action == statement.RenameTables:
		c.revertRenames(s)
	case s.Action == statement.AlterTable, s.Action == statement.CreateIndex, s.Action == statement.DropIndex:
		c.revertEdit(s)
	default:
		c.doubt(s, errIrreversible)
	}
}

func (c *Catalog) revertRenames(s *step) {
	for _, r := range slices.Backward(s.Renames) {
		c.rename(s, r.To, r.From)
	}
}

func (c *Catalog) revertEdit(s *step) {
	e, err := c.parser(s).edit(s.Head, s.ddl.Database)
	if err != nil {
		c.doubt(s, err)
		return
	}
	c.revertRenames(s)
	c.forgetOthers(s, e)
	name := s.Names[0]
	if e.renamesColumns() {
		back := e.namesReversed()
		c.updateReferences(name, func(k *foreignKey) { k.ParentColumns = back.newNames(k.ParentColumns) })
	}
	after := c.entry(name)
	if after.unknown() {
		return
	}
	if before, ok := c.before(after, e); ok {
		c.put(name, before)
	} else {
		c.Forget(name, s.because(errIrreversible))
	}
}

// namesReversed returns an edit that gives columns their old names again.
func (e *edit) namesReversed() *edit {
	back := &edit{}
	for _, r := range e.renamedColumns {
		back.renamedColumns = append(back.renamedColumns, renaming{target{name: r.to}, r.name})
	}
	for _, c := range e.columns {
		if c.replaces != "" {
			back.renamedColumns = append(back.renamedColumns, renaming{target{name: c.Name}, c.replaces})
		}
	}
	return back
}

// losesFacts reports whether an edit overwrites something that it does not
// state. Even RENAME COLUMN does: the old name may have been in another case.
func (e *edit) losesFacts() bool {
	return e.droppedColumns != nil || e.renamedColumns != nil || e.hiddenColumns != nil || e.shownColumns != nil ||
		e.droppedKeys != nil || e.droppedConstraints != nil || e.conversion != "" ||
		e.period != nil || e.dropsPeriod || e.addsVersioning || e.dropsVersioning ||
		slices.ContainsFunc(e.columns, func(c columnDraft) bool { return c.replaces != "" || c.conditional }) ||
		slices.ContainsFunc(e.keys, func(k keyDraft) bool { return k.conditional }) ||
		slices.ContainsFunc(e.renamedIndexes, func(r renaming) bool { return r.conditional }) ||
		slices.ContainsFunc(e.droppedIndexes, func(t target) bool { return sameName(t.name, primaryName) })
}

// before returns a table as it was before an edit, if that can be proved.
func (c *Catalog) before(after entry, e *edit) (entry, bool) {
	if after.shape == nil || e.losesFacts() || c.dialect.MariaDB && mayChangeHashes(after.shape, e) {
		return entry{}, false
	}
	start := *after.shape
	start.table = &Table{} // its key may be among what is taken away
	if e.charset != "" {
		start.Charset = ""
	}
	if e.engine != "" {
		start.Engine = ""
	}
	back := &edit{}
	for _, added := range e.columns {
		back.droppedColumns = append(back.droppedColumns, target{name: added.Name})
	}
	for _, r := range e.renamedIndexes {
		back.renamedIndexes = append(back.renamedIndexes, renaming{target{name: r.to}, r.name})
	}
	for _, t := range e.droppedIndexes {
		back.indexes = append(back.indexes, indexDraft{index: index{Name: t.name, Kind: unique, Doubtful: true}})
	}
	keys, ok := keysBefore(after.keys, e)
	if !ok {
		return entry{}, false
	}
	if start.Indexes, ok = indexesBefore(start.Indexes, keys, e); !ok {
		return entry{}, false
	}
	previous, err := (&scope{dialect: c.dialect}).reshape(&start, back)
	if err != nil || c.dialect.MariaDB && e.indexes != nil && previous.keyDependsOnOrder() {
		return entry{}, false // adding an index made MariaDB sort them
	}
	return entry{shape: previous, keys: keys}, true
}

// mayChangeHashes reports whether MariaDB may have had other hidden columns before an edit.
func mayChangeHashes(after *shape, e *edit) bool {
	inMyISAM := *after
	inMyISAM.Engine = "myisam"
	return e.droppedIndexes != nil || e.engine != "" && slices.ContainsFunc(after.Indexes, func(x index) bool {
		long, err := inMyISAM.outgrowsTree(x)
		return x.Kind == unique && (long || err != nil)
	})
}

func keysBefore(keys []foreignKey, e *edit) ([]foreignKey, bool) {
	keys = slices.Clone(keys)
	for _, added := range slices.Backward(e.keys) {
		isAdded := func(k foreignKey) bool {
			return sameName(k.Name, added.Name) || added.Name == "" && k.actsLike(added.foreignKey)
		}
		i := slices.IndexFunc(keys, isAdded)
		if i < 0 {
			continue // the engine passed over it, or it stays and is reported in vain
		}
		if keys = slices.Delete(keys, i, i+1); slices.ContainsFunc(keys, isAdded) {
			return nil, false
		}
	}
	return keys, true
}

// indexesBefore removes the unique indexes that an edit added. Of the others
// only the names matter, so it is enough to doubt them.
func indexesBefore(indexes []index, keys []foreignKey, e *edit) ([]index, bool) {
	indexes = slices.Clone(indexes)
	if e.indexes == nil {
		return indexes, true
	}
	isNew := func(p part) bool {
		return slices.ContainsFunc(e.columns, func(c columnDraft) bool { return sameName(c.Name, p.Column) })
	}
	for _, added := range e.indexes {
		if added.Kind == plain {
			continue
		}
		isAdded := func(x index) bool {
			if added.Name != "" || added.Kind == primary {
				return x.isSurelyNamed(added.stem())
			}
			return x.Kind == unique && slices.EqualFunc(x.Parts, added.Parts, func(a, b part) bool { return sameName(a.Column, b.Column) })
		}
		// A primary key also makes its columns NOT NULL.
		altersColumns := added.Kind == primary && slices.ContainsFunc(added.Parts, func(p part) bool { return !isNew(p) })
		i := slices.IndexFunc(indexes, isAdded)
		if i < 0 || added.conditional || altersColumns {
			return nil, false
		}
		if indexes = slices.Delete(indexes, i, i+1); slices.ContainsFunc(indexes, isAdded) {
			return nil, false
		}
	}
	for i := range indexes {
		indexes[i].Doubtful = indexes[i].Doubtful || indexes[i].Kind == plain
	}
	// An index that the server had added for a foreign key may have given way.
	for _, k := range keys {
		for _, x := range []index{k.impliedIndex(k.Name), k.impliedIndex(k.Columns[0])} {
			if x.Guessed = true; !slices.ContainsFunc(indexes, func(o index) bool { return o.Kind == plain && o.Guessed && o.Name == x.Name }) {
				indexes = append(indexes, x)
			}
		}
	}
	return indexes, true
}
