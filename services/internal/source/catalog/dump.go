package catalog

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
)

// dumpCommands begin the statements of a dump that the log never has.
var dumpCommands = []string{"SET", "LOCK", "UNLOCK", "CHANGE", "START", "STOP", "RESET", "EXECUTE", "PREPARE", "DEALLOCATE"}

var modeBits = map[string]uint64{
	"ANSI_QUOTES": lex.ANSIQuotes, "NO_BACKSLASH_ESCAPES": lex.NoBackslashEscapes, "REAL_AS_FLOAT": modeRealAsFloat,
	"ANSI": lex.ANSIQuotes | modeRealAsFloat, "ORACLE": lex.ANSIQuotes | modeOracle, "MAXDB": lex.ANSIQuotes | modeMaxDB,
}

// dump is the state of a client that runs a file on an empty server.
type dump struct {
	script
	catalog  *Catalog
	database string
	// firstDoubt is why the first table that is unknown is so.
	firstDoubt error
}

// ParseDump reads what mysqldump or mariadb-dump writes, with or without rows,
// or DDL that was typed. A mistake in the latter is an error. A table in the
// former that cannot be proved is only unknown, as are those that the file lacks.
func ParseDump(r io.Reader, d Dialect, defaultDatabase string) (*Catalog, error) {
	text := transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	file := &dump{script: script{source: text, delimiter: []byte(";"), line: 1}, catalog: New(d), database: defaultDatabase}
	file.catalog.complete = true
	file.setMode("")
	if err := file.fill(); err != nil {
		return nil, err
	}
	if bytes.IndexByte(file.unread[:min(len(file.unread), 16)], 0) >= 0 {
		return nil, errors.New("line 1: the file is compressed, binary, or UTF-16 without a byte order mark: give it as SQL in UTF-8")
	}
	if bytes.Contains(file.unread, []byte("\r")) && !bytes.Contains(file.unread, []byte("\n")) {
		return nil, errors.New("line 1: lines end with a carriage return alone, which does not end a comment: save the file with LF or CRLF")
	}
	for {
		p, err := file.next()
		if errors.Is(err, io.EOF) {
			return file.finish()
		}
		if err == nil {
			err = file.run(p)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (f *dump) setMode(names string) {
	if f.mode = 0; f.catalog.dialect.MariaDB {
		f.mode = lex.MariaDB
	}
	for name := range strings.SplitSeq(strings.ToUpper(names), ",") {
		f.mode |= modeBits[name]
	}
}

func (f *dump) run(p piece) error {
	c := f.catalog
	l := lex.New(p.sql, f.mode)
	for rest := l; p.last && rest.Kind != lex.EndOfText; rest.Advance() {
		if closed := len(rest.Text) > 1 && rest.Text[0] == rest.Text[len(rest.Text)-1]; rest.Kind == lex.Quoted && !closed {
			return fmt.Errorf("line %d: a quote is not closed before the file ends", p.lineAt(rest.Start))
		}
	}
	switch {
	case l.Accept("USE"):
		var ok bool
		if f.database, ok = l.Identifier(); !ok || l.Kind != lex.EndOfText {
			return fmt.Errorf("line %d: USE must be followed by the name of a database", p.lineAt(0))
		}
		return nil
	case l.Is(dumpCommands...) && !l.AcceptPhrase("SET", "STATEMENT"):
		if err := checkSeparated(p, l); err != nil {
			return err
		}
		for l.SkipPast("SQL_MODE", "=") {
			names, _ := l.Literal()
			f.setMode(names)
		}
		return nil
	}
	s := c.newStep(DDL{SQL: p.sql, Database: f.database, Session: binlog.Session{SQLMode: f.mode, ExplicitTimestamps: binlog.On}})
	if err := checkPiece(p, s, lex.New(p.sql, f.mode)); err != nil {
		return err
	}
	if s.Action == statement.CreateTable && c.entry(s.Names[0]).shape == nil || s.Action == statement.CreateDatabase && !c.database(s.Names[0].Database).Exists {
		s.Conditional = false // the file is all that there is
	}
	if c.apply(s); s.err == nil {
		return nil
	}
	syntax, isSyntax := errors.AsType[syntaxError](s.err)
	err := fmt.Errorf("line %d: %s: %w", p.lineAt(syntax.at), s.Names[0], s.err)
	if errors.Is(err, errNotUTF8) {
		return fmt.Errorf("%w: save the file as UTF-8", err)
	}
	if isSyntax && (p.last || !s.shown()) {
		return err
	}
	f.firstDoubt = cmp.Or(f.firstDoubt, err)
	if s.Names[0].Table != "" {
		c.Forget(s.Names[0], fmt.Sprintf("line %d of the schema file: %v", p.lineAt(syntax.at), s.err))
	}
	return nil
}

// checkPiece finds the mistakes that would hide a table.
func checkPiece(p piece, s *step, l lex.Lexer) error {
	if s.Kind == statement.Unknown || s.Kind == statement.Foreign {
		return fmt.Errorf("line %d: the statement that begins with %.20q is not understood", p.lineAt(0), l.Text)
	}
	if s.Kind != statement.DDL && s.Kind != statement.Unlogged {
		return nil
	}
	for _, name := range s.Names {
		if name.Database == "" {
			return fmt.Errorf("line %d: the table `%s` has no database: put USE and the database's name before it, or dump with --databases",
				p.lineAt(0), name.Table)
		}
	}
	return checkSeparated(p, l)
}

func checkSeparated(p piece, l lex.Lexer) error {
	for l.Advance(); l.Kind != lex.EndOfText; l.Step() {
		if l.Is("CREATE") {
			return fmt.Errorf("line %d: a semicolon is missing before CREATE", p.lineAt(l.Start))
		}
	}
	return nil
}

// finish drops all knowledge of absence, since a file may have only some tables.
func (f *dump) finish() (*Catalog, error) {
	c := f.catalog
	c.complete = false
	known := false
	for name, e := range c.tables {
		if known = known || e.shape != nil; e.absent() {
			c.unlist(name)
		}
	}
	for name, d := range c.databases {
		d.Complete = false
		c.putDatabase(name, d)
	}
	if !known {
		return nil, cmp.Or(f.firstDoubt, errors.New("the file defines no table: it needs CREATE TABLE statements, as mysqldump --no-data writes"))
	}
	return c, nil
}
