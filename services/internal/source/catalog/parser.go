package catalog

import (
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
)

// The bits of sql_mode that change what a type's name means.
const (
	modeRealAsFloat = 1 << 0
	modeOracle      = 1 << 9
	modeMaxDB       = 1 << 12
)

// parser reads what decides a definition, and passes over expressions and
// options that cannot. A word that it does not know might matter, so it fails.
// After the first failure it is at the end of the text.
type parser struct {
	lex.Lexer
	dialect Dialect
	session binlog.Session
	// table is the one that is created or altered.
	table change.Name
	// live says that the text is the server's account of a table that it has now.
	live bool
	err  error
}

// syntaxError is a failure to read a statement, at an offset in it.
type syntaxError struct {
	error
	at int
}

func (e syntaxError) Unwrap() error { return e.error }

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = syntaxError{fmt.Errorf(format, args...), p.Start}
	}
	p.Lexer = lex.New(nil, 0)
}

func (p *parser) unexpected() {
	switch {
	case p.atEnd():
		p.fail("it ends too soon")
	case p.IsString():
		p.fail("a string is not understood") // it may be a secret
	case '0' <= p.Text[0] && p.Text[0] <= '9':
		p.fail("a number is not understood")
	default:
		p.fail("%.40q is not understood", p.Text)
	}
}

func (p *parser) atEnd() bool { return p.Kind == lex.EndOfText || p.Is(";") }

// atItemEnd reports whether a column, a key or a clause ends here.
func (p *parser) atItemEnd() bool { return p.atEnd() || p.Is(",", ")") }

func (p *parser) expect(choices ...string) {
	if !p.Accept(choices...) {
		p.unexpected()
	}
}

func (p *parser) ifExists() bool    { return p.AcceptPhrase("IF", "EXISTS") }
func (p *parser) ifNotExists() bool { return p.AcceptPhrase("IF", "NOT", "EXISTS") }

var errNotUTF8 = errors.New("a name or a label is not UTF-8")

func (p *parser) name() string {
	name, ok := p.Identifier()
	if !ok {
		p.unexpected()
	} else if !utf8.ValidString(name) {
		p.fail("%w", errNotUTF8)
	}
	return name
}

// columnName allows for MariaDB, where a table's name may come before it.
func (p *parser) columnName() string {
	p.Accept(".")
	name := p.name()
	for p.Accept(".") {
		name = p.name()
	}
	return name
}

func (p *parser) tableName(defaultDatabase string) change.Name {
	database, table, ok := p.QualifiedName(defaultDatabase)
	if !ok {
		p.unexpected()
	}
	return p.dialect.Fold(change.Name{Database: database, Table: table})
}

func (p *parser) nameOrString() string {
	if text, ok := p.Literal(); ok {
		return text
	}
	return p.name()
}

func (p *parser) number() int {
	n, err := strconv.ParseUint(string(p.Text), 10, 32)
	if err != nil {
		p.unexpected()
	}
	p.Advance()
	return int(n)
}

// list reads items between parentheses.
func (p *parser) list(item func()) {
	p.expect("(")
	for item(); p.Accept(","); {
		item()
	}
	p.expect(")")
}

func (p *parser) nameList() (names []string) {
	p.list(func() { names = append(names, p.name()) })
	return names
}

// skipGroup passes parentheses and all that they hold.
func (p *parser) skipGroup() {
	p.expect("(")
	for depth := 1; depth > 0 && p.err == nil; p.Advance() {
		switch {
		case p.Kind == lex.EndOfText:
			p.unexpected()
		case p.Is("("):
			depth++
		case p.Is(")"):
			depth--
		}
	}
}

// namesInGroup passes parentheses, and returns all in them that may be a column's name.
func (p *parser) namesInGroup() []string {
	inside := p.Lexer
	p.skipGroup()
	return p.namesSince(inside)
}

// namesSince returns all that may be a column's name between a bookmark and here.
func (p *parser) namesSince(inside lex.Lexer) (names []string) {
	for p.err == nil && inside.Start < p.Start {
		if name, ok := inside.Identifier(); ok {
			names = append(names, name)
		} else {
			inside.Advance()
		}
	}
	return names
}

// skipItem passes the rest of a column, a key or a clause.
func (p *parser) skipItem() {
	for !p.atItemEnd() {
		if p.Is("(") {
			p.skipGroup()
		} else {
			p.Advance()
		}
	}
}

// skipValue passes a literal, a call or an expression in parentheses.
func (p *parser) skipValue() {
	p.SkipAll("+", "-", "@", ".")
	switch {
	case p.Is("("):
		p.skipGroup()
		return
	case p.Accept("{"):
		p.SkipPast("}")
		return
	case p.AcceptPhrase("NEXT", "VALUE", "FOR"), p.AcceptPhrase("PREVIOUS", "VALUE", "FOR"):
		p.tableName("")
		return
	case p.Kind != lex.Word && p.Kind != lex.Quoted:
		p.unexpected()
	}
	// The pieces of 1.5e-3, x'00' or db.f touch each other.
	for touching := true; touching; {
		end, wasSymbol := p.End(), p.Kind == lex.Symbol
		p.Advance()
		touching = p.Start == end && (p.Is(".", "+", "-") || wasSymbol && p.Kind != lex.Symbol && !p.atEnd())
	}
	if p.Is("X", "B") { // after a character set's name
		p.Advance()
	} else if p.Kind == lex.Word && len(p.Text) > 2 && p.Text[0] == '0' {
		p.Advance()
	}
	for p.IsString() {
		p.Advance()
	}
	if p.Is("(") {
		p.skipGroup()
	}
}

// skipAssignment passes an option that an engine defines, as name = value.
func (p *parser) skipAssignment() bool {
	ahead := p.Lexer
	if _, ok := ahead.Identifier(); !ok || !ahead.Accept("=") {
		return false
	}
	p.Lexer = ahead
	p.skipValue()
	return true
}
