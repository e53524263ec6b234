package capture

import (
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/format/strict"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
)

// strictEncoder adds to canal-json-strict what takes reading SQL.
type strictEncoder struct {
	*strict.Encoder
	// last is the statement of the last message, which the topics in told have had. Only
	// DDL names several tables, and its notices are never split between jobs.
	last loggedStatement
	told []string
}

type loggedStatement struct {
	epoch, uow, position uint64
	text                 string
}

func newStrictEncoder(r *router) format.Encoder {
	return &strictEncoder{Encoder: strict.NewEncoder(r.cfg.Formats.Canal)}
}

// EncodeNotice gives a topic one message for a statement, however many tables it names.
func (e *strictEncoder) EncodeNotice(in *format.Input) []format.Record {
	c := in.Change
	logged := loggedStatement{c.Epoch, c.UOW, c.Origin.Position, c.Statement}
	if logged == e.last && slices.Contains(e.told, in.Topic) {
		return nil
	}
	s := canalStatement(c)
	if s.Type == "" {
		return nil
	}
	if logged != e.last {
		e.last, e.told = logged, e.told[:0]
	}
	if s.DDL { // DML can repeat at one position, in a compressed transaction
		e.told = append(e.told, in.Topic)
	}
	return e.EncodeStatement(in, s)
}

// canalStatement has no Type where Canal would send nothing, as for a notice that is
// Tidemark's own explanation.
func canalStatement(c *change.Change) strict.Statement {
	sql := []byte(c.Statement)
	st, head := statement.Dissect(sql, c.Table.Shard.Database, 0)
	s := strict.Statement{DDL: st.Kind != statement.DML, Name: c.Table.Shard, SQL: c.Statement}
	// The default database is not known, so another table that seems to be in this one may not be.
	if len(st.Names) > 0 && (st.Names[0].Database != s.Name.Database || strings.EqualFold(st.Names[0].Table, s.Name.Table)) {
		s.Name = st.Names[0]
	}
	switch {
	case c.Op == change.Truncate:
		s.Type, s.LeadsRows = "TRUNCATE", strings.HasSuffix(c.Statement, ingest.SnapshotFollows)
	case st.Kind == statement.DML:
		if first := lex.New(sql, 0); first.Is("INSERT", "UPDATE", "DELETE") {
			s.Type = strings.ToUpper(string(first.Text))
		}
	case head.Action == statement.AlterTable:
		s.Type = canalAlterType(head.Rest)
	default:
		s.Type = canalTypes[head.Action]
	}
	if s.Type == "RENAME" && len(st.Renames) > 0 {
		s.Name = st.Renames[0].To
	}
	return s
}

var canalTypes = map[statement.Action]string{
	statement.CreateTable: "CREATE", statement.DropTables: "ERASE", statement.RenameTables: "RENAME",
	statement.CreateIndex: "CINDEX", statement.DropIndex: "DINDEX", statement.CreateDatabase: "QUERY", statement.DropDatabase: "QUERY",
}

// canalAlterType goes by the first clause that Canal takes note of, unless there is a table option.
func canalAlterType(l lex.Lexer) (kind string) {
	for l.Kind != lex.EndOfText {
		if l.Is("ENGINE", "COMMENT", "AUTO_INCREMENT", "ROW_FORMAT") {
			return "ALTER"
		}
		if kind == "" {
			kind = canalClauseType(l)
		}
		for depth := 0; l.Kind != lex.EndOfText && (depth > 0 || !l.Accept(",")); l.Advance() {
			if l.Is("(") {
				depth++
			} else if l.Is(")") {
				depth--
			}
		}
	}
	return kind
}

func canalClauseType(l lex.Lexer) string {
	constraints := []string{"PRIMARY", "UNIQUE", "FOREIGN", "CHECK"}
	switch {
	case l.Accept("ADD"):
		if l.Accept("CONSTRAINT") && !l.Is(constraints...) {
			l.Advance()
		}
		if l.Is("FOREIGN", "CHECK") {
			return ""
		}
		if l.Is("INDEX", "KEY", "FULLTEXT", "SPATIAL", "PRIMARY", "UNIQUE") {
			return "CINDEX"
		}
	case l.Accept("DROP"):
		if l.Is("INDEX", "KEY", "CONSTRAINT") {
			return "DINDEX"
		}
	case l.Accept("RENAME") && !l.Is("COLUMN", "INDEX", "KEY"):
		return "RENAME"
	}
	return "ALTER"
}
