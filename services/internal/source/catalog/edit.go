package catalog

import (
	"errors"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
)

// edit is what one statement does to one table. CREATE TABLE edits an empty
// one. The server sorts clauses by kind like this, and does not run them in turn.
type edit struct {
	columns []columnDraft
	indexes []indexDraft
	keys    []keyDraft
	period  []string

	droppedColumns, droppedIndexes, droppedKeys, droppedConstraints []target
	renamedColumns, renamedIndexes                                  []renaming
	hiddenColumns, shownColumns, redefaulted                        []target

	// defaultInputs has, by column, the names in a default that a clause of its own sets.
	defaultInputs map[string][]string

	// charset is the new default, and conversion what CONVERT TO names.
	charset, conversion, engine string

	addsVersioning, dropsVersioning, dropsPeriod bool
	// like is the table that CREATE TABLE copies.
	like change.Name
	// keepsOthers says that another table that the statement names stays as it is.
	keepsOthers bool
	// restrictsRows marks a check, or partitions, that not every row need satisfy.
	restrictsRows bool
	asksForCopy   bool
	// placed is set when the edit is carried out, to the columns that it gives.
	placed []placed
	// addsIndex is set while the edit is carried out, if IF NOT EXISTS leaves any to add.
	addsIndex bool
}

// target is what a clause names, perhaps with IF EXISTS.
type target struct {
	name        string
	conditional bool
}

type renaming struct {
	target
	to string
}

// newNames returns what an edit calls columns.
func (e *edit) newNames(names []string) []string {
	names = slices.Clone(names)
	for i, name := range names {
		if at := slices.IndexFunc(e.columns, func(c columnDraft) bool { return sameName(c.replaces, name) }); at >= 0 {
			names[i] = e.columns[at].Name
		} else if at := slices.IndexFunc(e.renamedColumns, func(r renaming) bool { return sameName(r.name, name) }); at >= 0 {
			names[i] = e.renamedColumns[at].to
		}
	}
	return names
}

func (e *edit) renamesColumns() bool {
	return e.renamedColumns != nil || slices.ContainsFunc(e.columns, func(c columnDraft) bool { return c.replaces != "" && c.replaces != c.Name })
}

// resolveConstraints finds the indexes that DROP CONSTRAINT means.
func (e *edit) resolveConstraints(old entry) error {
	for _, t := range e.droppedConstraints {
		at := slices.IndexFunc(old.shape.Indexes, func(x index) bool { return x.Kind != plain && x.mayBeNamed(t.name) })
		switch {
		case at < 0 || findKey(old.keys, t.name) >= 0:
		case old.shape.Indexes[at].Hash:
			return errors.New("MariaDB may not take a unique key with a hash for a constraint")
		default:
			e.droppedIndexes = append(e.droppedIndexes, t)
		}
	}
	return nil
}

// surelyRebuilds reports whether the server must work out the whole definition anew.
func (e *edit) surelyRebuilds() bool {
	sure := func(t target) bool { return !t.conditional }
	return e.like != change.Name{} || slices.ContainsFunc(e.droppedColumns, sure) || slices.ContainsFunc(e.droppedIndexes, sure) ||
		slices.ContainsFunc(e.columns, func(c columnDraft) bool { return !c.conditional }) ||
		slices.ContainsFunc(e.indexes, func(x indexDraft) bool { return !x.conditional && !x.Doubtful })
}

// edit reads a statement from where its head ends.
func (p *parser) edit(head statement.Head, defaultDatabase string) (*edit, error) {
	e := &edit{defaultInputs: map[string][]string{}}
	switch head.Action {
	case statement.CreateTable:
		p.createTable(e, defaultDatabase)
	case statement.CreateIndex:
		p.createIndex(e, head.Replaces)
	case statement.DropIndex:
		p.expect("INDEX")
		e.droppedIndexes = append(e.droppedIndexes, p.target())
	default:
		for !p.atEnd() {
			if !p.Accept(",") && !p.alterClause(e) && !p.tableOption(e) {
				p.unexpected()
			}
		}
	}
	return e, p.err
}

func (p *parser) createTable(e *edit, defaultDatabase string) {
	switch {
	case p.Accept("LIKE"), p.AcceptPhrase("(", "LIKE"):
		e.like = p.tableName(defaultDatabase)
		return
	case p.Is("("):
		p.list(func() { p.element(e, false) })
	}
	for !p.atEnd() {
		if !p.Accept(",") && !p.AcceptPhrase("START", "TRANSACTION") && !p.tableOption(e) {
			p.unexpected()
		}
	}
	e.addsVersioning = e.addsVersioning || slices.ContainsFunc(e.columns, func(c columnDraft) bool { return c.versioned })
}

// element reads a column or a constraint.
func (p *parser) element(e *edit, conditional bool) {
	if !p.constraint(e) {
		c := columnDraft{conditional: conditional}
		c.Name = p.columnName()
		p.column(e, c)
	}
}

func (p *parser) createIndex(e *edit, replaces bool) {
	var x indexDraft
	if p.Is("UNIQUE") {
		x.Kind = unique
	}
	p.SkipPast("INDEX")
	p.indexName(&x)
	p.expect("ON")
	p.tableName("")
	for !p.Is("(") && !p.atEnd() {
		p.Advance() // a limit on waiting
	}
	p.indexParts(&x)
	if e.indexes = append(e.indexes, x); replaces {
		e.droppedIndexes = append(e.droppedIndexes, target{x.Name, true})
	}
}

// valuedOptions are the options of tables that need no = before their value.
var valuedOptions = strings.Fields(`LOCK AUTO_INCREMENT AUTOEXTEND_SIZE AVG_ROW_LENGTH CHECKSUM TABLE_CHECKSUM COMMENT
	COMPRESSION CONNECTION DELAY_KEY_WRITE ENCRYPTION ENGINE_ATTRIBUTE INSERT_METHOD KEY_BLOCK_SIZE MAX_ROWS MIN_ROWS PACK_KEYS
	PAGE_CHECKSUM PASSWORD ROW_FORMAT SECONDARY_ENGINE SECONDARY_ENGINE_ATTRIBUTE SEQUENCE STATS_AUTO_RECALC STATS_PERSISTENT
	STATS_SAMPLE_PAGES STORAGE TABLESPACE TRANSACTIONAL UNION`)

func (p *parser) tableOption(e *edit) bool {
	p.Accept("DEFAULT")
	switch {
	case p.charsetClause(&e.charset):
	case p.Accept("ENGINE"), p.AcceptPhrase("STORAGE", "ENGINE"):
		p.Accept("=")
		if e.engine = strings.ToLower(p.nameOrString()); e.engine == "innobase" {
			e.engine = "innodb"
		}
	case p.AcceptPhrase("WITH", "SYSTEM", "VERSIONING"):
		e.addsVersioning = true
	case p.AcceptPhrase("PARTITION", "BY"), p.AcceptPhrase("REMOVE", "PARTITIONING"):
		e.restrictsRows = true
		p.skipRest()
	case p.Accept("ALGORITHM"):
		p.Accept("=")
		e.asksForCopy = p.Is("COPY")
		p.skipValue()
	case p.Accept(valuedOptions...), p.AcceptPhrase("DATA", "DIRECTORY"), p.AcceptPhrase("INDEX", "DIRECTORY"):
		p.Accept("=")
		p.skipValue()
	default:
		return p.skipAssignment()
	}
	return true
}

// skipRest passes a clause that can only come last.
func (p *parser) skipRest() { p.Lexer = lex.New(nil, 0) }
