// Package statement says what the SQL in a binlog's query events does to rows
// and tables. It reads only the words that decide that, so syntax it has never
// seen elsewhere in a statement does no harm.
package statement

import (
	"strconv"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Kind is what a statement does.
type Kind uint8

// The kinds of statement.
const (
	// Unknown is anything that is not recognised.
	Unknown Kind = iota
	Begin
	Commit
	Rollback
	// Savepoint sets or releases a savepoint.
	Savepoint
	RollbackTo
	XAStart
	XAEnd
	XACommit
	XARollback
	// DDL creates, alters, drops or renames tables, indexes or a database.
	DDL
	Truncate
	// Unlogged is DDL that changes which rows a table holds, without row events.
	Unlogged
	// DML changes rows, and was logged in statement format.
	DML
	// Ignored changes neither rows nor the shape of a table.
	Ignored
)

var kindNames = [...]string{
	Unknown: "Unknown", Begin: "Begin", Commit: "Commit", Rollback: "Rollback", Savepoint: "Savepoint",
	RollbackTo: "RollbackTo", XAStart: "XAStart", XAEnd: "XAEnd", XACommit: "XACommit", XARollback: "XARollback",
	DDL: "DDL", Truncate: "Truncate", Unlogged: "Unlogged", DML: "DML", Ignored: "Ignored",
}

func (k Kind) String() string {
	if int(k) >= len(kindNames) {
		return "Kind(" + strconv.Itoa(int(k)) + ")"
	}
	return kindNames[k]
}

// Statement is a classified statement. It does not refer to the bytes it came from.
type Statement struct {
	Kind Kind
	// Names lists, once each, the tables that DDL, Truncate or Unlogged affects,
	// under old and new names; a database has an empty Table. For DML it has the
	// target if there is plainly only one, though a trigger may write elsewhere.
	Names []change.Name
	// Text is the statement without secrets, or the xid of an XA statement. It
	// is empty for Begin, Commit and Rollback, and for Ignored and Unknown,
	// which may hold passwords.
	Text string
	// OpensTransaction marks CREATE TABLE ... START TRANSACTION, which takes
	// the place of BEGIN before the rows of a CREATE TABLE ... SELECT.
	OpensTransaction bool
}

// Classify reads a statement, which must be UTF-8. sqlMode is the query event's
// bit mask.
func Classify(sql []byte, defaultDatabase string, sqlMode uint64) Statement {
	p := parser{lexer: newLexer(sql, sqlMode), database: defaultDatabase}
	s := Statement{Kind: p.statement()}
	switch s.Kind {
	case DDL, Truncate, Unlogged:
		s.Names, s.Text, s.OpensTransaction = p.names, withoutSecrets(sql, sqlMode), p.opensTransaction
	case DML, Savepoint, RollbackTo:
		s.Names, s.Text = p.names, string(sql)
	case XAStart, XAEnd, XACommit, XARollback:
		s.Text = p.xid()
	default:
	}
	return s
}

type parser struct {
	lexer
	database         string
	names            []change.Name
	named            map[change.Name]bool
	opensTransaction bool
}

func (p *parser) statement() Kind {
	// MariaDB logs a statement's own settings before it.
	if p.acceptPhrase("SET", "STATEMENT") && !p.skipPast("FOR") {
		return Unknown
	}
	switch {
	case p.accept("BEGIN"), p.acceptPhrase("START", "TRANSACTION"):
		return Begin
	case p.accept("COMMIT"):
		return Commit
	case p.accept("ROLLBACK"):
		if p.accept("WORK"); p.is("TO") {
			return RollbackTo
		}
		return Rollback
	case p.accept("SAVEPOINT"), p.acceptPhrase("RELEASE", "SAVEPOINT"):
		return Savepoint
	case p.accept("XA"):
		return p.xa()
	case p.accept("CREATE"):
		return p.create()
	case p.accept("ALTER"):
		return p.alter()
	case p.accept("DROP"):
		return p.drop()
	case p.accept("RENAME"):
		return p.rename()
	case p.accept("TRUNCATE"):
		p.accept("TABLE")
		return kindIf(p.addTable(), Truncate)
	case p.kind == endOfText,
		p.is("GRANT", "REVOKE", "FLUSH", "ANALYZE", "OPTIMIZE", "REPAIR", "INSTALL", "UNINSTALL"),
		p.acceptPhrase("SET", "PASSWORD"), p.acceptPhrase("SET", "DEFAULT", "ROLE"):
		return Ignored
	default:
		return p.dml()
	}
}

func kindIf(recognised bool, kind Kind) Kind {
	if !recognised {
		return Unknown
	}
	return kind
}

func (p *parser) xa() Kind {
	switch {
	case p.accept("START", "BEGIN"):
		return XAStart
	case p.accept("END"):
		return XAEnd
	case p.accept("COMMIT"):
		return XACommit
	default:
		return kindIf(p.accept("ROLLBACK"), XARollback)
	}
}

func (p *parser) xid() string {
	start, end := p.start, p.start
	for ; p.kind != endOfText && !p.is("ONE", "JOIN", "RESUME", "SUSPEND", ";"); p.advance() {
		end = p.end()
	}
	return string(p.sql[start:end])
}

// table passes a table's name, which may have its database before it.
func (p *parser) table() (change.Name, bool) {
	first, ok := p.identifier()
	if !ok || !p.accept(".") {
		return change.Name{Database: p.database, Table: first}, ok
	}
	second, ok := p.identifier()
	return change.Name{Database: first, Table: second}, ok
}

func (p *parser) addTable() bool {
	name, ok := p.table()
	if ok {
		p.add(name)
	}
	return ok
}

func (p *parser) add(name change.Name) {
	if p.named == nil {
		p.named = make(map[change.Name]bool)
	}
	if !p.named[name] {
		p.named[name], p.names = true, append(p.names, name)
	}
}
