package statement

import "github.com/tidemark-cdc/tidemark/sdk/change"

// otherObjects are the words after CREATE, ALTER or DROP that lead to something
// other than a lasting table. Only views and stored programs have an ALGORITHM,
// a DEFINER or an SQL SECURITY there.
var otherObjects = []string{
	"TEMPORARY", "USER", "ROLE", "SERVER", "INSTANCE", "RESOURCE", "TABLESPACE", "UNDO", "LOGFILE", "SPATIAL",
	"VIEW", "JSON", "TRIGGER", "EVENT", "PROCEDURE", "FUNCTION", "AGGREGATE", "LIBRARY", "PACKAGE",
	"ALGORITHM", "DEFINER", "SQL",
}

// databaseOptions begin the options of ALTER DATABASE.
var databaseOptions = []string{"DEFAULT", "CHARACTER", "CHAR", "CHARSET", "COLLATE", "ENCRYPTION", "READ"}

func (p *parser) skipCondition() {
	_ = p.acceptPhrase("IF", "NOT", "EXISTS") || p.acceptPhrase("IF", "EXISTS")
}

// skipWait passes MariaDB's limit on waiting for a lock.
func (p *parser) skipWait() {
	if p.accept("WAIT") {
		p.advance()
	}
	p.accept("NOWAIT")
}

func (p *parser) create() Kind {
	p.acceptPhrase("OR", "REPLACE")
	if p.accept("TABLE") {
		return p.createTable()
	}
	if p.acceptPhrase("SPATIAL", "REFERENCE") {
		return Ignored
	}
	p.accept("UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR")
	return p.otherObject()
}

// otherObject reads what CREATE and DROP have in common.
func (p *parser) otherObject() Kind {
	switch {
	case p.accept("INDEX"):
		return kindIf(p.skipPast("ON") && p.addTable(), DDL)
	case p.accept("DATABASE", "SCHEMA"):
		p.skipCondition()
		return p.namedDatabase()
	default:
		return kindIf(p.is(otherObjects...), Ignored)
	}
}

func (p *parser) namedDatabase() Kind {
	database, ok := p.identifier()
	p.add(change.Name{Database: database})
	return kindIf(ok, DDL)
}

// createTable looks for a query, whose rows are not logged. In row format the
// server logs the definition alone, with START TRANSACTION after it.
func (p *parser) createTable() Kind {
	p.skipCondition()
	if !p.addTable() {
		return Unknown
	}
	for ; p.kind != endOfText; p.step() {
		if p.is("SELECT", "TABLE") || p.acceptPhrase("VALUES", "ROW") {
			return Unlogged
		}
		if p.acceptPhrase("START", "TRANSACTION") {
			p.opensTransaction = true
		}
	}
	return DDL
}

func (p *parser) drop() Kind {
	if !p.accept("TABLE", "TABLES") {
		return p.otherObject()
	}
	p.skipCondition()
	for p.addTable() {
		if !p.accept(",") {
			return DDL
		}
	}
	return Unknown
}

func (p *parser) rename() Kind {
	if !p.accept("TABLE", "TABLES") {
		return kindIf(p.is("USER"), Ignored)
	}
	p.skipCondition()
	for p.addTable() {
		if p.skipWait(); !p.accept("TO") || !p.addTable() {
			break
		}
		if !p.accept(",") {
			return DDL
		}
	}
	return Unknown
}

func (p *parser) alter() Kind {
	p.accept("ONLINE")
	// ALTER IGNORE deletes the rows that a new unique key would reject.
	dropsRows := p.accept("IGNORE")
	switch {
	case p.accept("TABLE"):
		return p.alterTable(dropsRows)
	case p.accept("DATABASE", "SCHEMA"):
		return p.alterDatabase()
	default:
		return kindIf(p.is(otherObjects...), Ignored)
	}
}

func (p *parser) alterDatabase() Kind {
	// The name may be left out, and two of the options are also legal names.
	ahead := p.lexer
	namedLikeOption := ahead.accept("CHARSET", "ENCRYPTION") && ahead.is(databaseOptions...)
	if namedLikeOption || !p.is(databaseOptions...) {
		return p.namedDatabase()
	}
	p.add(change.Name{Database: p.database})
	return DDL
}

func (p *parser) alterTable(changesRows bool) Kind {
	p.skipCondition()
	if !p.addTable() {
		return Unknown
	}
	p.skipWait()
	for p.kind != endOfText {
		byAction := p.alterAction()
		byOption := p.finishAlterClause()
		changesRows = changesRows || byAction || byOption
	}
	if changesRows {
		return Unlogged
	}
	return DDL
}

// alterAction reads the start of a clause, and reports whether it changes rows.
// Most of these words are not reserved, so anywhere else they name columns.
func (p *parser) alterAction() bool {
	switch {
	case p.accept("RENAME"):
		if !p.is("COLUMN", "INDEX", "KEY") {
			p.accept("TO", "AS", "=")
			p.addTable()
		}
		return false
	case p.acceptPhrase("EXCHANGE", "PARTITION"), p.acceptPhrase("CONVERT", "PARTITION"):
		if p.skipPast("TABLE") {
			p.addTable()
		}
		return true
	case p.acceptPhrase("CONVERT", "TABLE"):
		p.addTable()
		return true
	case p.acceptPhrase("REORGANIZE", "PARTITION"):
		// Rows whose value is in none of the new lists are dropped in silence.
		return p.skipPast("VALUES", "IN")
	default:
		return p.acceptPhrase("DROP", "PARTITION") || p.acceptPhrase("TRUNCATE", "PARTITION") || p.accept("DISCARD", "IMPORT")
	}
}

// finishAlterClause passes the rest of a clause and its comma, and reports
// whether it moves the table to the engine that keeps no rows.
func (p *parser) finishAlterClause() (emptied bool) {
	for depth := 0; p.kind != endOfText; {
		switch {
		case depth == 0 && p.accept(","):
			return emptied
		case depth == 0 && p.accept("ENGINE"):
			p.accept("=")
			emptied = emptied || p.is("BLACKHOLE", "`BLACKHOLE`", "'BLACKHOLE'", `"BLACKHOLE"`)
		case p.accept("("):
			depth++
		case p.accept(")"):
			depth--
		default:
			p.step()
		}
	}
	return emptied
}
