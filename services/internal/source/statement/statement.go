// Package statement says what the SQL in a binlog's query events does to rows
// and tables. It reads only the words that decide that, so syntax it has never
// seen elsewhere in a statement does no harm.
package statement

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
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
	// Foreign is a CREATE, ALTER or DROP of a kind that is not known. It concerns
	// no table but the one in Names, if there is one.
	Foreign
)

var kindNames = [...]string{
	Unknown: "Unknown", Begin: "Begin", Commit: "Commit", Rollback: "Rollback", Savepoint: "Savepoint",
	RollbackTo: "RollbackTo", XAStart: "XAStart", XAEnd: "XAEnd", XACommit: "XACommit", XARollback: "XARollback",
	DDL: "DDL", Truncate: "Truncate", Unlogged: "Unlogged", DML: "DML", Ignored: "Ignored", Foreign: "Foreign",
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
	// is empty for Begin, Commit and Rollback, and for Ignored, Foreign and Unknown,
	// which may hold passwords.
	Text string
	// OpensTransaction marks CREATE TABLE ... START TRANSACTION, which takes
	// the place of BEGIN before the rows of a CREATE TABLE ... SELECT.
	OpensTransaction bool
	// Renames lists what RENAME TABLE or ALTER TABLE renames, in order.
	Renames []Rename
	// Alteration is the text after the table's name in ALTER TABLE, without secrets.
	Alteration string
	// Creates marks CREATE TABLE, and Drops marks DROP TABLE. To both, one of
	// MariaDB's sequences is a table.
	Creates, Drops bool
	// Savepoint is the name, in lower case, that SAVEPOINT sets or ROLLBACK TO
	// returns to. It is empty for RELEASE.
	Savepoint string
}

// Rename is one change of a table's name.
type Rename struct{ From, To change.Name }

// FormerName returns the name that the table now called name had before some
// renames. A name that they leave vacant is returned as it is.
func FormerName(renames []Rename, name change.Name) (former change.Name, vacant bool) {
	former = name
	for _, r := range slices.Backward(renames) {
		switch former {
		case r.To:
			former = r.From
		case r.From:
			return name, true
		}
	}
	return former, false
}

// MariaDB is added to the sql_mode of a statement that MariaDB ran, which takes
// what /*M! ... */ holds for code.
const MariaDB = lex.MariaDB

// Classify reads a statement, which must be UTF-8. sqlMode is the query event's
// bit mask.
func Classify(sql []byte, defaultDatabase string, sqlMode uint64) Statement {
	s, _ := Dissect(sql, defaultDatabase, sqlMode)
	return s
}

// Dissect is Classify for a caller that goes on to read the rest of DDL.
func Dissect(sql []byte, defaultDatabase string, sqlMode uint64) (Statement, Head) {
	p := parser{Lexer: lex.New(sql, sqlMode), database: defaultDatabase}
	s := Statement{Kind: p.statement()}
	switch s.Kind {
	case DDL, Truncate, Unlogged:
		s.Names, s.Text, s.OpensTransaction = p.names, withoutSecrets(sql, sqlMode), p.opensTransaction
		s.Renames = p.renames
		s.Creates, s.Drops = p.head.Action == CreateTable || p.head.Action == CreateSequence, p.head.Action == DropTables
		if p.head.Action == AlterTable {
			// No secret comes before the name, so the offset holds in Text.
			s.Alteration = strings.TrimSpace(s.Text[min(p.nameEnd, len(s.Text)):])
		}
	case DML:
		s.Names, s.Text = p.names, string(sql)
	case Savepoint, RollbackTo:
		s.Savepoint, s.Text = strings.ToLower(p.savepoint), string(sql)
	case Foreign:
		s.Names = p.names
	case XAStart, XAEnd, XACommit, XARollback:
		s.Text = p.xid(sql)
	default:
	}
	return s, p.head
}

type parser struct {
	lex.Lexer
	head             Head
	renames          []Rename
	savepoint        string
	nameEnd          int // of the table that is altered
	database         string
	names            []change.Name
	named            map[change.Name]bool
	opensTransaction bool
}

func (p *parser) statement() Kind {
	// MariaDB logs a statement's own settings before it.
	if p.AcceptPhrase("SET", "STATEMENT") {
		for ; p.Kind != lex.EndOfText && !p.Is("FOR"); p.Step() {
			p.head.SetsMode = p.head.SetsMode || p.Is("SQL_MODE")
		}
		if !p.Accept("FOR") {
			return Unknown
		}
	}
	switch {
	case p.Accept("BEGIN"), p.AcceptPhrase("START", "TRANSACTION"):
		return Begin
	case p.Accept("COMMIT"):
		return Commit
	case p.Accept("ROLLBACK"):
		if p.Accept("WORK"); p.Accept("TO") {
			// A savepoint may itself be called savepoint.
			if p.savepoint, _ = p.Identifier(); p.Kind == lex.Word || p.Kind == lex.Quoted {
				p.savepoint, _ = p.Identifier()
			}
			return RollbackTo
		}
		return Rollback
	case p.Accept("SAVEPOINT"):
		p.savepoint, _ = p.Identifier()
		return Savepoint
	case p.AcceptPhrase("RELEASE", "SAVEPOINT"):
		return Savepoint
	case p.Accept("XA"):
		return p.xa()
	case p.Accept("CREATE"):
		return p.create()
	case p.Accept("ALTER"):
		return p.alter()
	case p.Accept("DROP"):
		return p.drop()
	case p.Accept("RENAME"):
		return p.rename()
	case p.Accept("TRUNCATE"):
		p.Accept("TABLE")
		return kindIf(p.addTable(), Truncate)
	case p.Kind == lex.EndOfText,
		p.Is("GRANT", "REVOKE", "FLUSH", "ANALYZE", "OPTIMIZE", "REPAIR", "INSTALL", "UNINSTALL"),
		p.AcceptPhrase("SET", "PASSWORD"), p.AcceptPhrase("SET", "DEFAULT", "ROLE"):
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
	case p.Accept("START", "BEGIN"):
		return XAStart
	case p.Accept("END"):
		return XAEnd
	case p.Accept("COMMIT"):
		return XACommit
	default:
		return kindIf(p.Accept("ROLLBACK"), XARollback)
	}
}

func (p *parser) xid(sql []byte) string {
	start, end := p.Start, p.Start
	for ; p.Kind != lex.EndOfText && !p.Is("ONE", "JOIN", "RESUME", "SUSPEND", ";"); p.Advance() {
		end = p.End()
	}
	return string(sql[start:end])
}

// table passes a table's name, which may have its database before it.
func (p *parser) table() (change.Name, bool) {
	database, table, ok := p.QualifiedName(p.database)
	return change.Name{Database: database, Table: table}, ok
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
