package statement

import "github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"

// Action is what DDL does, and to what.
type Action uint8

// The actions. Zero is for any other statement.
const (
	CreateTable Action = iota + 1
	AlterTable
	DropTables
	RenameTables
	CreateIndex
	DropIndex
	CreateSequence
	AlterSequence
	CreateDatabase
	AlterDatabase
	DropDatabase
	CreateView
	DropViews
	CreateTemporary
)

// Head is the beginning of DDL. Its Action is set even where a name cannot be
// read, so that the statement is Unknown.
type Head struct {
	Action Action
	// Conditional marks IF EXISTS or IF NOT EXISTS before the name of a table,
	// a view or a database, and Replaces marks OR REPLACE.
	Conditional, Replaces bool
	// SetsMode marks a statement that sets its own sql_mode. That one is logged,
	// though the server read the text under the session's.
	SetsMode bool
	// Rest is after the name of a table or a database, at the name of a view or a
	// temporary table, and at the word INDEX or the kind before it. It refers to the statement.
	Rest lex.Lexer
}
