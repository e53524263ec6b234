package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// scope is what an edit is carried out under.
type scope struct {
	dialect Dialect
	session binlog.Session
	table   change.Name
	// databaseCharset is the default of the table's database, or empty.
	databaseCharset string
	// shown says that the server may have written the text, as for SHOW CREATE TABLE.
	shown bool
	// live is the server, where the text is its account of a table that it has now.
	live *reader
}

// placed is a column of the new shape, with the name that it had. That is
// empty for one that is added.
type placed struct {
	column
	was string
	// draft is its definition, if the edit gives one.
	draft *columnDraft
}

// reshape returns the shape that an edit gives.
func (s *scope) reshape(old *shape, e *edit) (*shape, error) {
	next := &shape{
		Charset: cmp.Or(e.charset, e.conversion, old.Charset), Engine: cmp.Or(e.engine, old.Engine),
		Versioned: (old.Versioned || e.addsVersioning) && !e.dropsVersioning,
	}
	if next.Charset == inherited {
		next.Charset = s.databaseCharset
	}
	switch {
	case e.conversion == inherited:
		return nil, errors.New("servers differ in what CONVERT TO CHARACTER SET DEFAULT means")
	case e.conversion != "" && e.conversion != next.Charset:
		return nil, errors.New("it converts the table to one character set and makes another the default")
	case e.period != nil:
		next.Period = e.period
	case !e.dropsPeriod:
		next.Period = e.newNames(old.Period)
	}
	columns, err := s.editColumns(old, e, next.Charset)
	if err != nil {
		return nil, err
	}
	if !s.dialect.MariaDB && old.hasGeneratedKey() && next.mayBeInnoDB() {
		// It stays first, even if another column is told to be.
		if at := slices.IndexFunc(columns, func(c placed) bool { return sameName(c.was, old.Columns[0].Name) }); at > 0 {
			columns = slices.Concat(columns[at:at+1], columns[:at], columns[at+1:])
		}
	}
	for _, c := range columns {
		if c.draft == nil {
			c.Inputs = e.newNames(c.Inputs)
		}
		if more := e.defaultInputs[strings.ToLower(cmp.Or(c.was, c.Name))]; c.draft != nil || more != nil {
			c.Inputs = slices.DeleteFunc(slices.Concat(c.Inputs, more), func(name string) bool {
				return !slices.ContainsFunc(columns, func(other placed) bool { return sameName(other.Name, name) })
			})
		}
		next.Columns = append(next.Columns, c.column)
	}
	e.placed = columns
	if next.Indexes, err = editIndexes(old, e, columns, next.Period); err != nil {
		return nil, err
	}
	declared := slices.Clone(next.Columns)
	if err := s.settle(next); err != nil {
		return nil, err
	}
	if s.live == nil && (!s.dialect.MariaDB || resortsOnMariaDB(old, next, e)) {
		next.sortIndexes(declared)
	}
	if s.dialect.MariaDB && old.hasPrimaryKey() && next.keyDependsOnOrder() {
		return nil, errors.New("MariaDB may take any of several unique keys in place of the primary one, or none")
	}
	if restoresKey(old, next, e) {
		return nil, errors.New("it drops the unique key that serves as the primary one and adds it again, which the server may take for no change")
	}
	return next, next.seal(s.dialect)
}

// restoresKey reports whether the index that gave the table its key is dropped, and added again behind another.
func restoresKey(old, next *shape, e *edit) bool {
	if old.table == nil || old.table.Key == nil || old.hasPrimaryKey() || next.hasPrimaryKey() || len(old.Indexes) == 0 {
		return false
	}
	key := old.Indexes[0]
	return slices.ContainsFunc(e.droppedIndexes, func(t target) bool { return key.mayBeNamed(t.name) }) &&
		slices.IndexFunc(next.Indexes, func(x index) bool {
			return x.Kind == unique && slices.EqualFunc(x.Parts, key.Parts, func(a, b part) bool { return sameName(a.Column, b.Column) })
		}) > 0
}

// resortsOnMariaDB reports whether an edit adds an index or takes away from the
// key. Otherwise MariaDB leaves the indexes in the order that they had.
func resortsOnMariaDB(old, next *shape, e *edit) bool {
	if old.table == nil || e.like != (change.Name{}) || e.addsIndex {
		return true
	}
	if old.table.Key == nil {
		return false
	}
	key := old.Indexes[0]
	dropped := slices.ContainsFunc(e.droppedIndexes, func(t target) bool { return key.mayBeNamed(t.name) })
	return dropped || slices.ContainsFunc(key.Parts, func(p part) bool {
		at := findColumn(next.Columns, e.newNames([]string{p.Column})[0])
		return at < 0 || next.Columns[at].Nullable
	})
}

func (s *scope) editColumns(old *shape, e *edit, tableCharset string) ([]placed, error) {
	columns, err := s.keptColumns(old, e)
	if err != nil {
		return nil, err
	}
	// Columns are redefined where they are, and only then moved or added, in turn.
	var arrivals []placed
	for i := range e.columns {
		draft := &e.columns[i]
		defined, err := s.define(draft, tableCharset, e.conversion != "")
		if err != nil {
			return nil, fmt.Errorf("column `%s`: %w", draft.Name, err)
		}
		c := placed{defined, draft.replaces, draft}
		named := func(other placed) bool { return sameName(other.Name, c.Name) }
		existed := findColumn(old.Columns, cmp.Or(c.was, c.Name)) >= 0
		switch at := slices.IndexFunc(columns, func(other placed) bool { return sameName(other.was, c.was) }); {
		case c.was == "" && draft.conditional && (existed || slices.ContainsFunc(arrivals, named)):
			continue
		case c.was == "":
		case at >= 0 && !slices.ContainsFunc(arrivals, func(other placed) bool { return sameName(other.was, c.was) }):
			columns[at] = c
		case draft.conditional && !existed:
			continue
		default:
			return nil, errNoColumn(c.was)
		}
		arrivals = append(arrivals, c)
	}
	for _, c := range arrivals {
		draft := c.draft
		if c.was != "" && !draft.first && draft.after == "" {
			continue
		}
		if c.was != "" {
			columns = slices.DeleteFunc(columns, func(other placed) bool { return sameName(other.was, c.was) })
		}
		at := len(columns)
		if draft.first {
			at = 0
		} else if draft.after != "" {
			if at = 1 + slices.IndexFunc(columns, func(other placed) bool { return sameName(other.Name, draft.after) }); at == 0 {
				return nil, errNoColumn(draft.after)
			}
		}
		columns = slices.Insert(columns, at, c)
	}
	return columns, nil
}

// keptColumns returns the old columns that are not dropped, with all that
// happens to them short of a new definition.
func (s *scope) keptColumns(old *shape, e *edit) (columns []placed, err error) {
	for _, c := range old.Columns {
		redefined := slices.ContainsFunc(e.columns, func(draft columnDraft) bool { return sameName(draft.replaces, c.Name) })
		if e.conversion != "" && !redefined {
			if err := s.dialect.convert(&c, e.conversion); err != nil {
				return nil, fmt.Errorf("column `%s`: %w", c.Name, err)
			}
		}
		columns = append(columns, placed{column: c, was: c.Name})
	}
	with := func(t target, do func(at int)) {
		if at := slices.IndexFunc(columns, func(c placed) bool { return sameName(c.was, t.name) }); at >= 0 {
			do(at)
		} else if !t.conditional {
			err = errNoColumn(t.name)
		}
	}
	for _, t := range e.droppedColumns {
		with(t, func(at int) { columns = slices.Delete(columns, at, at+1) })
	}
	for _, r := range e.renamedColumns {
		with(r.target, func(at int) { columns[at].Name = r.to })
	}
	for _, t := range e.hiddenColumns {
		with(t, func(at int) { columns[at].Invisible = true })
	}
	for _, t := range e.shownColumns {
		with(t, func(at int) { columns[at].Invisible = false })
	}
	return columns, err
}

func editIndexes(old *shape, e *edit, columns []placed, period []string) (indexes []index, err error) {
	indexes = slices.Clone(old.Indexes)
	for _, t := range e.droppedIndexes {
		if indexes, _, _, err = takeIndex(indexes, t); err != nil {
			return nil, err
		}
	}
	if indexes, err = renameIndexes(indexes, e.renamedIndexes); err != nil {
		return nil, err
	}
	kept := indexes[:0]
	for _, x := range indexes {
		onlyNamed := x.Parts == nil
		if x.Parts, err = followColumns(old, x.Parts, columns); err != nil {
			return nil, err
		}
		x.Hash = false // it is decided anew
		x.Doubtful = x.Doubtful || slices.ContainsFunc(e.indexes, func(added indexDraft) bool { return x.mayGiveWayTo(added.index) })
		if x.Parts != nil || onlyNamed {
			kept = append(kept, x)
		}
	}
	indexes = kept
	for _, draft := range e.indexes {
		x := draft.index
		if x.Parts = slices.Clone(x.Parts); draft.withoutOverlaps && len(period) == 2 {
			x.Parts = append(x.Parts, part{Column: period[1]}, part{Column: period[0]})
		}
		if draft.conditional {
			surely := func(o index) bool { return o.isSurelyNamed(x.stem()) }
			maybe := func(o index) bool { return o.mayBeNamed(x.stem()) }
			if slices.ContainsFunc(old.Indexes, surely) && slices.ContainsFunc(indexes, surely) {
				continue
			}
			x.Doubtful = slices.ContainsFunc(old.Indexes, maybe) || slices.ContainsFunc(indexes, maybe)
		}
		indexes, e.addsIndex = addIndex(indexes, x), true
	}
	return indexes, nil
}

// renameIndexes renames all at once, so that two can swap names.
func renameIndexes(indexes []index, renamings []renaming) ([]index, error) {
	renamed := slices.Clone(indexes)
	for _, r := range renamings {
		_, taken, at, err := takeIndex(slices.Clone(indexes), r.target)
		switch {
		case err != nil:
			return nil, err
		case taken != nil:
			renamed[at].Name, renamed[at].Guessed = r.to, false
		case slices.ContainsFunc(indexes, func(x index) bool { return x.mayBeNamed(r.name) }):
			return nil, fmt.Errorf("it renames the index `%s`, and the catalogue cannot tell which that is", r.name)
		}
	}
	return renamed, nil
}

// followColumns returns the parts of an old index under their new names. A
// column that is dropped and added again in one statement stays in it.
func followColumns(old *shape, parts []part, columns []placed) (followed []part, err error) {
	for _, p := range parts {
		if p.Column == "" {
			followed = append(followed, p)
			continue
		}
		at := slices.IndexFunc(columns, func(c placed) bool { return sameName(cmp.Or(c.was, c.Name), p.Column) })
		if at < 0 {
			continue
		}
		before, after := old.Columns[findColumn(old.Columns, p.Column)], columns[at]
		if after.was == "" && isString(after.Type) && p.Prefix == 0 {
			if before.Type != change.Char && before.Type != change.VarChar {
				return nil, fmt.Errorf("it replaces the indexed column `%s` by one of another type", p.Column)
			}
			p.Prefix = before.Length
		}
		followed = append(followed, part{after.Name, p.Prefix})
	}
	return followed, nil
}

// settle applies what columns and indexes imply for each other.
func (s *scope) settle(next *shape) (err error) {
	required := slices.Clone(next.Period)
	for i := range next.Indexes {
		x := &next.Indexes[i]
		for j, p := range x.Parts {
			if at := findColumn(next.Columns, p.Column); at >= 0 && !isText(next.Columns[at].Type) {
				if c := next.Columns[at]; !isString(c.Type) || p.Prefix >= c.Length {
					x.Parts[j].Prefix = 0
				}
			}
			if x.Kind == primary {
				required = append(required, p.Column)
			}
		}
		hashes := s.dialect.MariaDB && x.Kind == unique && next.Engine != "memory" && next.Engine != "heap"
		if x.Hash = x.Hash && hashes; hashes && !x.Hash && s.live == nil {
			if x.Hash, err = next.outgrowsTree(*x); err != nil {
				return err
			}
		}
	}
	for _, name := range required {
		if at := findColumn(next.Columns, name); at >= 0 {
			next.Columns[at].Nullable = false
		}
	}
	return nil
}
