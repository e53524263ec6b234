package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
)

// DDL is a logged statement. One that defines nothing is passed over.
type DDL struct {
	// SQL is in UTF-8.
	SQL []byte
	// Database is the session's default.
	Database string
	Session  binlog.Session
}

// step is a statement that is being applied or reverted. Its names are folded.
type step struct {
	statement.Statement
	statement.Head
	ddl     DDL
	dialect Dialect
	live    *reader
	// err is why a table that the statement defines became unknown.
	err error
	// edit is what ALTER TABLE or DDL on an index did, if it could be carried out.
	edit *edit
}

func (c *Catalog) newStep(ddl DDL) *step {
	s := &step{ddl: ddl, dialect: c.dialect}
	s.Statement, s.Head = statement.Dissect(ddl.SQL, ddl.Database, c.dialect.modeOf(ddl))
	if s.Kind == statement.Ignored && s.Action != 0 {
		for p := c.parser(s); p.err == nil && (s.Names == nil || s.Action == statement.DropViews && p.Accept(",")); {
			if name := p.tableName(ddl.Database); p.err == nil {
				s.Names = append(s.Names, name)
			}
		}
	}
	for i, name := range s.Names {
		s.Names[i] = c.dialect.Fold(name)
	}
	for i, r := range s.Renames {
		s.Renames[i] = statement.Rename{From: c.dialect.Fold(r.From), To: c.dialect.Fold(r.To)}
	}
	if s.Kind == statement.Ignored && s.Names == nil {
		s.Action = 0
	}
	return s
}

func (c *Catalog) parser(s *step) *parser {
	p := &parser{Lexer: s.Rest, dialect: c.dialect, session: s.ddl.Session, live: s.live != nil}
	if len(s.Names) > 0 {
		p.table = s.Names[0]
	}
	return p
}

// because words why a table is unknown. It quotes the statement without its values, which may be protected.
func (s *step) because(cause error) string {
	const most = 120
	text, _ := s.dialect.Redact(s.ddl)
	if len(text) > most {
		text = text[:most] + " …"
	}
	return strings.ToValidUTF8(fmt.Sprintf("%v, in: %s", cause, cmp.Or(text, "a statement on tables")), "")
}

// serverLayout follows the name in a definition that the server wrote: for SHOW CREATE TABLE,
// or for the log in place of CREATE TABLE ... SELECT and some others.
var serverLayout = regexp.MustCompile("\\A\\(\r?\n  (?:(?:`[^`]*`)+|(?:\"[^\"]*\")+|[^ ]+) [a-z]")

func (s *step) shown() bool {
	return s.live != nil || s.Action == statement.CreateTable && serverLayout.Match(s.ddl.SQL[s.Rest.Start:])
}

// unreliable returns why the text of a statement may not be what took effect.
func (s *step) unreliable() error {
	session := s.ddl.Session
	switch {
	case s.Kind == statement.Unknown, s.Kind == statement.Foreign:
		return errors.New("a name cannot be read")
	case session.ErrorCode != 0:
		return fmt.Errorf("the statement failed part of the way, with error %d", session.ErrorCode)
	case s.SetsMode:
		return errors.New("the statement sets its own sql_mode")
	case !s.ddl.isFromUTF8() && s.shown() && !isASCII(s.Text):
		return fmt.Errorf("the text may be in UTF-8 or in %s", session.ClientCharset)
	case session.SQLMode&lex.NoBackslashEscapes != 0 && s.shown() && strings.Contains(s.Text, `\`):
		return errors.New("a backslash may or may not escape, since the server ignores NO_BACKSLASH_ESCAPES in what it writes itself")
	case slices.ContainsFunc(s.Names, func(n change.Name) bool { return !utf8.ValidString(n.String()) }):
		return errNotUTF8
	}
	switch s.Action {
	case statement.AlterTable, statement.RenameTables, statement.CreateIndex, statement.DropIndex:
		if session.ThreadSpecific {
			return errTemporary
		}
	default:
	}
	return nil
}

var errTemporary = errors.New("the statement may have meant a temporary table of that name")
