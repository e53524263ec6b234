package statement

import (
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
)

// otherObjects are the words after CREATE, ALTER or DROP that lead to something
// other than a lasting table. Only views and stored programs have an ALGORITHM,
// a DEFINER or an SQL SECURITY there.
var otherObjects = []string{
	"TEMPORARY", "USER", "ROLE", "SERVER", "INSTANCE", "RESOURCE", "TABLESPACE", "UNDO", "LOGFILE", "SPATIAL",
	"VIEW", "JSON", "TRIGGER", "EVENT", "PROCEDURE", "FUNCTION", "AGGREGATE", "LIBRARY", "PACKAGE",
	"ALGORITHM", "DEFINER", "SQL",
}

// databaseOptions begin the options of ALTER DATABASE.
var databaseOptions = []string{"DEFAULT", "CHARACTER", "CHAR", "CHARSET", "COLLATE", "ENCRYPTION", "READ", "COMMENT"}

func (p *parser) skipCondition() {
	p.head.Conditional = p.AcceptPhrase("IF", "NOT", "EXISTS") || p.AcceptPhrase("IF", "EXISTS")
}

// skipWait passes MariaDB's limit on waiting for a lock.
func (p *parser) skipWait() {
	if p.Accept("WAIT") {
		p.Advance()
	}
	p.Accept("NOWAIT")
}

func (p *parser) create() Kind {
	p.head.Replaces = p.AcceptPhrase("OR", "REPLACE")
	if p.Accept("TABLE") {
		return p.createTable()
	}
	if p.AcceptPhrase("TEMPORARY", "TABLE") {
		p.skipCondition()
		p.head.Action, p.head.Rest = CreateTemporary, p.Lexer
		return Ignored
	}
	if p.Accept("SEQUENCE") {
		return kindIf(p.begin(CreateSequence), DDL)
	}
	if p.AcceptPhrase("SPATIAL", "REFERENCE") {
		return Ignored
	}
	p.head.Rest = p.Lexer
	p.Accept("UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR")
	return p.otherObject(CreateIndex, CreateDatabase, CreateView)
}

// begin reads the condition and the name with which DDL on one table begins.
func (p *parser) begin(action Action) bool {
	p.head.Action = action
	p.skipCondition()
	// The name's last token is the first one, or the one after a dot.
	last := p.Lexer
	last.Accept(".")
	p.nameEnd = last.End()
	if last.Advance(); last.Accept(".") {
		p.nameEnd = last.End()
	}
	named := p.addTable()
	if action == AlterTable {
		p.skipWait()
	}
	p.head.Rest = p.Lexer
	return named
}

// otherObject reads what CREATE and DROP have in common.
func (p *parser) otherObject(onIndex, onDatabase, onView Action) Kind {
	switch {
	case p.Accept("INDEX"):
		p.head.Action = onIndex
		return kindIf(p.SkipPast("ON") && p.addTable(), DDL)
	case p.Accept("DATABASE", "SCHEMA"):
		p.head.Action = onDatabase
		p.skipCondition()
		return p.namedDatabase()
	case !p.Is(otherObjects...):
		return p.foreign()
	}
	if p.Is("ALGORITHM", "DEFINER", "SQL") {
		for p.Kind != lex.EndOfText && !p.Is("VIEW", "TRIGGER", "EVENT", "PROCEDURE", "FUNCTION", "PACKAGE") {
			p.Accept("=", "@") // an account may be called anything
			p.Advance()
		}
	}
	if p.Accept("VIEW") {
		p.skipCondition()
		p.head.Action, p.head.Rest = onView, p.Lexer
	}
	return Ignored
}

func (p *parser) namedDatabase() Kind {
	database, ok := p.Identifier()
	p.add(change.Name{Database: database})
	p.head.Rest = p.Lexer
	return kindIf(ok, DDL)
}

// createTable looks for a query, whose rows are not logged. In row format the
// server logs the definition alone, with START TRANSACTION after it.
func (p *parser) createTable() Kind {
	if !p.begin(CreateTable) {
		return Unknown
	}
	for ; p.Kind != lex.EndOfText; p.Step() {
		if p.Is("SELECT", "TABLE") || p.AcceptPhrase("VALUES", "ROW") || p.AcceptPhrase("VALUES", "(") {
			return Unlogged
		}
		if p.AcceptPhrase("START", "TRANSACTION") {
			p.opensTransaction = true
		}
	}
	return DDL
}

func (p *parser) drop() Kind {
	if !p.Accept("TABLE", "TABLES", "SEQUENCE") {
		p.head.Rest = p.Lexer
		return p.otherObject(DropIndex, DropDatabase, DropViews)
	}
	p.head.Action = DropTables
	p.skipCondition()
	for p.addTable() {
		if !p.Accept(",") {
			return DDL
		}
	}
	return Unknown
}

func (p *parser) rename() Kind {
	if !p.Accept("TABLE", "TABLES") {
		return kindIf(p.Is("USER"), Ignored)
	}
	p.head.Action = RenameTables
	p.skipCondition()
	for {
		from, ok := p.table()
		if p.skipWait(); !ok || !p.Accept("TO") || !p.addRename(from) {
			return Unknown
		}
		if !p.Accept(",") {
			return DDL
		}
	}
}

// addRename passes a table's new name.
func (p *parser) addRename(from change.Name) bool {
	to, ok := p.table()
	if ok {
		p.add(from)
		p.add(to)
		p.renames = append(p.renames, Rename{from, to})
	}
	return ok
}

func (p *parser) alter() Kind {
	p.Accept("ONLINE")
	// ALTER IGNORE deletes the rows that a new unique key would reject.
	dropsRows := p.Accept("IGNORE")
	p.Accept("ONLINE")
	switch {
	case p.Accept("TABLE"):
		return p.alterTable(dropsRows)
	case p.Accept("SEQUENCE"):
		return kindIf(p.begin(AlterSequence), DDL)
	case p.Accept("DATABASE", "SCHEMA"):
		p.head.Action, p.head.Rest = AlterDatabase, p.Lexer
		return p.alterDatabase()
	case p.Is(otherObjects...):
		return Ignored
	default:
		return p.foreign()
	}
}

// foreign looks for a table behind words that are not known, as in CREATE EXTERNAL TABLE.
func (p *parser) foreign() Kind {
	const mostWords = 4
	for range mostWords {
		if p.Accept("TABLE") {
			return kindIf(p.begin(AlterTable), Foreign)
		}
		p.Advance()
	}
	return Foreign
}

func (p *parser) alterDatabase() Kind {
	// The name may be left out, and some of the options are also legal names.
	ahead := p.Lexer
	namedLikeOption := ahead.Accept("CHARSET", "ENCRYPTION", "COMMENT") && ahead.Is(databaseOptions...)
	if namedLikeOption || !p.Is(databaseOptions...) {
		return p.namedDatabase()
	}
	p.add(change.Name{Database: p.database})
	return DDL
}

func (p *parser) alterTable(changesRows bool) Kind {
	if !p.begin(AlterTable) {
		return Unknown
	}
	for p.Kind != lex.EndOfText {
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
	case p.Accept("RENAME"):
		if !p.Is("COLUMN", "INDEX", "KEY") {
			p.Accept("TO", "AS", "=")
			p.renames = nil // of several, the last one counts
			p.addRename(p.names[0])
		}
		return false
	case p.AcceptPhrase("EXCHANGE", "PARTITION"), p.AcceptPhrase("CONVERT", "PARTITION"):
		if p.SkipPast("TABLE") {
			p.addTable()
		}
		return true
	case p.AcceptPhrase("CONVERT", "TABLE"):
		p.addTable()
		return true
	case p.AcceptPhrase("REORGANIZE", "PARTITION"):
		// Rows whose value is in none of the new lists are dropped in silence.
		return p.SkipPast("VALUES", "IN")
	case p.AcceptPhrase("DROP", "SYSTEM", "VERSIONING"):
		return true // the rows of the past go with it
	default:
		return p.AcceptPhrase("DROP", "PARTITION") || p.AcceptPhrase("TRUNCATE", "PARTITION") || p.Accept("DISCARD", "IMPORT")
	}
}

// finishAlterClause passes the rest of a clause and its comma, and reports
// whether it moves the table to the engine that keeps no rows.
func (p *parser) finishAlterClause() (emptied bool) {
	for depth := 0; p.Kind != lex.EndOfText; {
		switch {
		case depth == 0 && p.Accept(","):
			return emptied
		case depth == 0 && p.Accept("ENGINE"):
			p.Accept("=")
			emptied = emptied || p.Is("BLACKHOLE", "`BLACKHOLE`", "'BLACKHOLE'", `"BLACKHOLE"`)
		case p.Accept("("):
			depth++
		case p.Accept(")"):
			depth--
		default:
			p.Step()
		}
	}
	return emptied
}
