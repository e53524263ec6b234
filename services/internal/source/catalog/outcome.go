package catalog

import (
	"errors"
	"reflect"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

// Outcome is what one statement did. It holds until the catalogue changes again.
type Outcome struct {
	// Touched lists the tables whose definition or existence may have changed.
	Touched []change.Name

	catalog *Catalog
	step    *step
	before  map[change.Name]entry
	// sequence marks CREATE SEQUENCE, which the step becomes a CREATE TABLE for.
	sequence bool
}

// Fate is what a statement left under one name.
type Fate struct {
	// Gone says that there is no table, and Empty that there is a new one.
	Gone, Empty bool
	// From is the table whose rows it has, if there is one.
	From change.Name
	// Columns and Key are as its rows will be published. Columns is nil if that is not known.
	Columns []change.Column
	Key     []int
	Rows
}

// Rows is what became of a table's rows.
type Rows struct {
	// Values is nil if that is not known.
	Values   []change.ColumnEffect
	KeepsKey bool
}

// Follow is Apply for a caller that keeps rows.
func (c *Catalog) Follow(ddl DDL) *Outcome {
	o := &Outcome{catalog: c, step: c.newStep(ddl), before: map[change.Name]entry{}}
	for _, name := range o.step.Names {
		o.before[name] = c.entry(name)
	}
	o.sequence = o.step.Action == statement.CreateSequence
	o.Touched = c.apply(o.step)
	return o
}

// Of returns the fate of one of the statement's names.
func (o *Outcome) Of(name change.Name) Fate {
	s, folded := o.step, o.catalog.dialect.Fold(name)
	mayNotHaveRun := s.ddl.Session.ErrorCode != 0 || errors.Is(s.err, errTemporary) && !s.Creates
	if name.Table == "" {
		return Fate{Gone: !mayNotHaveRun && (s.Action == statement.DropDatabase || s.Replaces)}
	}
	renames, sure := o.renames()
	from, vacant := statement.FormerName(renames, folded)
	old, now := o.before[from], o.catalog.entry(folded)
	switch {
	case mayNotHaveRun, !sure:
		return Fate{From: name}
	case vacant, s.Drops, now.absent():
		return Fate{Gone: true}
	}
	fate := Fate{From: from}
	if from == folded {
		fate.From = name
	}
	if now.shape != nil {
		fate.Columns, fate.Key = now.shape.published(), now.shape.table.Key
	}
	switch {
	case s.Creates && (!s.Conditional || old.absent() || old.unknown() && o.catalog.dialect.MariaDB):
		// A sequence begins with a row that is not logged.
		fate.From, fate.Empty = change.Name{}, s.Kind == statement.DDL && !o.sequence
	case old.shape == nil, fate.Columns == nil, s.Action == statement.AlterSequence:
	case s.edit != nil && from == s.Names[0]:
		fate.Rows = o.rewrite(old.shape, now.shape).rows(s.edit.placed)
	default:
		fate.Rows = now.shape.untouched()
	}
	return fate
}

// renames leaves out those that IF EXISTS passed over. sure is false if it may have.
func (o *Outcome) renames() (done []statement.Rename, sure bool) {
	if !o.step.Conditional {
		return o.step.Renames, true
	}
	for _, r := range o.step.Renames {
		switch former, vacant := statement.FormerName(done, r.From); {
		case vacant, o.before[former].absent():
		case o.before[former].unknown():
			return nil, false
		default:
			done = append(done, r)
		}
	}
	return done, true
}

// published returns the columns as a table map gives them, or nil if only that can tell.
func (s *shape) published() []change.Column {
	if slices.ContainsFunc(s.Columns, column.lacksCharset) {
		return nil
	}
	columns := s.table.Columns
	if slices.ContainsFunc(columns, func(c change.Column) bool { return c.Charset == binaryCharset }) {
		columns = slices.Clone(columns)
		for i := range columns {
			if columns[i].Charset == binaryCharset {
				columns[i].Charset = ""
			}
		}
	}
	return columns
}

// Contradicts reports whether the catalogue has another definition than a table map with full metadata.
func (c *Catalog) Contradicts(name change.Name, columns []change.Column, key []int) bool {
	e := c.entry(c.dialect.Fold(name))
	if e.shape == nil {
		return e.absent()
	}
	own := e.shape.published()
	for i, c := range e.shape.Columns {
		if c.StandIns && i < min(len(own), len(columns)) {
			own = slices.Clone(own)
			own[i].Labels = columns[i].Labels
		}
	}
	return own != nil && (!reflect.DeepEqual(own, columns) || !slices.Equal(e.shape.table.Key, key))
}

func (s *shape) untouched() Rows {
	rows := Rows{Values: make([]change.ColumnEffect, len(s.table.Columns)), KeepsKey: true}
	for i, c := range s.table.Columns {
		rows.Values[i].Was = c.Name
	}
	return rows
}
