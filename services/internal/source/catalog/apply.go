package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

// Apply follows a statement, and returns the tables whose definition or
// existence it may have changed.
func (c *Catalog) Apply(ddl DDL) []change.Name { return c.apply(c.newStep(ddl)) }

func (c *Catalog) apply(s *step) []change.Name {
	switch s.Action {
	case 0:
		return nil
	case statement.CreateTemporary:
		if e := c.tables[s.Names[0]]; e.shape != nil && !e.shadowed && c.dialect.MariaDB {
			e.shadowed = true
			c.put(s.Names[0], e)
		}
		return nil
	default:
	}
	if s.err = s.unreliable(); s.err != nil {
		return c.doubt(s, s.err)
	}
	switch name := s.Names[0]; s.Action {
	case statement.CreateDatabase, statement.AlterDatabase:
		return c.defineDatabase(s)
	case statement.DropDatabase:
		return c.resetDatabase(name.Database, absentDatabase)
	case statement.CreateTable, statement.CreateSequence:
		c.create(s)
	case statement.CreateView:
		if !s.Conditional || c.entry(name).absent() {
			c.Forget(name, isView)
		}
	case statement.DropTables:
		for _, name := range s.Names {
			c.put(name, entry{})
		}
	case statement.DropViews:
		for _, name := range s.Names {
			if c.entry(name).why == isView { // IF EXISTS would leave a table alone
				c.put(name, entry{})
			}
		}
	case statement.RenameTables:
		if slices.ContainsFunc(s.Names, func(n change.Name) bool { return c.tables[n].shadowed }) {
			s.err = errTemporary
			return c.doubt(s, s.err)
		}
		for _, r := range s.Renames {
			c.rename(s, r.From, r.To)
		}
	case statement.AlterSequence:
	default:
		c.alter(s)
	}
	return s.Names
}

const isView = "it is a view"

func (c *Catalog) defineDatabase(s *step) (gone []change.Name) {
	name := s.Names[0].Database
	d := c.database(name)
	var charset string
	p := c.parser(s)
	for p.err == nil && !p.atEnd() {
		if !p.charsetClause(&charset) {
			p.Advance()
		}
	}
	if s.Action == statement.CreateDatabase && charset == "" || charset == inherited {
		charset = s.ddl.Session.ServerCharset
	} else if charset == "" && p.err == nil {
		return nil
	}
	if p.err != nil {
		charset = ""
	}
	switch {
	case s.Action == statement.AlterDatabase:
		c.putDatabase(name, database{Exists: true, Charset: charset, Complete: d.Exists && d.Complete})
	case !s.Conditional || d == absentDatabase:
		return c.resetDatabase(name, database{Exists: true, Charset: charset, Complete: true})
	case !d.Exists:
		c.putDatabase(name, database{Exists: true})
	}
	return nil
}

// sequenceColumns are those of the table that MariaDB keeps a sequence in.
const sequenceColumns = `CREATE TABLE s (next_not_cached_value BIGINT NOT NULL, minimum_value BIGINT NOT NULL,
	maximum_value BIGINT NOT NULL, start_value BIGINT NOT NULL, increment BIGINT NOT NULL, cache_size BIGINT UNSIGNED NOT NULL,
	cycle_option TINYINT UNSIGNED NOT NULL, cycle_count BIGINT NOT NULL)`

func (c *Catalog) create(s *step) {
	name := s.Names[0]
	if c.database(name.Database) == absentDatabase {
		c.putDatabase(name.Database, database{Exists: true}) // the log lacks its creation
	}
	old := c.entry(name)
	if s.Conditional && (old.shape != nil || old.why == isView) {
		return
	}
	created, err := c.created(s)
	// MariaDB logs the statement only if it created the table.
	if s.Conditional && old.unknown() && !c.dialect.MariaDB {
		created, err = entry{keys: unionOfKeys(old.keys, created.keys)}, errors.New("a table of that name may have existed already")
	}
	if s.err = err; err != nil {
		created.shape, created.why = nil, s.because(err)
	}
	c.put(name, created)
}

func (c *Catalog) created(s *step) (entry, error) {
	p := c.parser(s)
	if s.Action == statement.CreateSequence {
		if p.SkipPast("AS") {
			return entry{}, errors.New("sequences of a chosen type are unknown to this release")
		}
		p.Lexer, s.Action = c.newStep(DDL{SQL: []byte(sequenceColumns)}).Rest, statement.CreateTable
	}
	e, err := p.edit(s.Head, s.ddl.Database)
	switch {
	case s.Kind == statement.Unlogged:
		return entry{}, errors.New("its columns come from a query")
	case err != nil:
		return entry{}, err
	case e.like == change.Name{}:
		return c.edited(s, entry{shape: &shape{Charset: inherited}}, e)
	case s.ddl.Session.ThreadSpecific:
		return entry{}, errTemporary
	}
	if model := c.entry(e.like).shape; model != nil {
		return c.edited(s, entry{shape: model}, e)
	}
	return entry{}, fmt.Errorf("it is a copy of %s, which is not known", e.like)
}

// edited returns a table after an edit. With an error it has only the foreign keys.
func (c *Catalog) edited(s *step, old entry, e *edit) (entry, error) {
	name := s.Names[0]
	next := entry{why: old.why, shadowed: old.shadowed}
	var err error
	if old.shape != nil {
		if err := e.resolveConstraints(old); err != nil {
			return entry{keys: old.keys}, err
		}
		if old.shape.hasChosenHash() && !e.surelyRebuilds() {
			return entry{keys: old.keys}, errors.New("MariaDB may or may not have dropped USING HASH from a unique key")
		}
		in := scope{c.dialect, s.ddl.Session, name, c.database(name.Database).Charset, s.shown(), s.live}
		if next.shape, err = in.reshape(old.shape, e); err != nil {
			next.shape = nil
		}
	}
	var keysErr error
	next.keys, keysErr = c.editKeys(name, old.keys, e, next.shape)
	return next, cmp.Or(err, keysErr)
}

func (c *Catalog) alter(s *step) {
	name := s.Names[0]
	old := c.entry(name)
	if old.absent() && s.Conditional {
		return
	}
	e, err := c.parser(s).edit(s.Head, s.ddl.Database)
	if err == nil && old.absent() {
		err = errors.New("the log lacks the table's creation")
	}
	if s.err = err; err != nil {
		c.doubt(s, err)
		return
	}
	if e.renamesColumns() {
		c.updateReferences(name, func(k *foreignKey) { k.ParentColumns = e.newNames(k.ParentColumns) })
	}
	next, err := c.edited(s, c.entry(name), e)
	if err != nil && !old.unknown() {
		s.err, next.shape, next.why = err, nil, s.because(err)
	}
	if next.shape != nil {
		s.edit = e
	}
	c.put(name, next)
	c.forgetOthers(s, e)
	for _, r := range s.Renames {
		if c.rename(s, r.From, r.To); c.dialect.MariaDB && e.surelyRebuilds() && r.From != r.To {
			c.Forget(r.From, s.because(errors.New("MariaDB at times leaves a table behind when it both rebuilds and renames it")))
		}
	}
}

// forgetOthers forgets a table that a partition becomes, or that becomes a partition.
func (c *Catalog) forgetOthers(s *step, e *edit) {
	if s.Renames == nil && !e.keepsOthers {
		for _, other := range s.Names[1:] {
			c.Forget(other, s.because(errors.New("it was converted to or from a partition")))
		}
	}
}

func (c *Catalog) rename(s *step, from, to change.Name) {
	e := c.entry(from)
	switch {
	case from == to, e.absent() && s.Conditional:
		return
	case e.absent():
		e.why = s.because(fmt.Errorf("the log lacks the creation of %s", from))
	case c.tables[to].shape != nil:
		e.shape, e.why = nil, s.because(fmt.Errorf("the log lacks the end of the earlier %s", to))
	}
	e.keys = movedKeys(e.keys, from, to)
	c.put(from, entry{})
	c.put(to, e)
	c.updateReferences(from, func(k *foreignKey) { k.Parent = to })
}
