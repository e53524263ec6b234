package catalog

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
)

// literal is a column's default, as it was written.
type literal struct {
	kind literalKind
	// label has a number as written, a string's value, or the digits that NOW asks for.
	label
	// introducer is the character set that a string is said to be in.
	introducer string
	// expression marks one in parentheses, which the server stores as text and reads again.
	expression bool
}

type literalKind uint8

const (
	none literalKind = iota
	// computed is anything that is not understood.
	computed
	null
	number
	quoted
	// bits is 0x41 or b'1', and hexString x'41', which MariaDB never takes for a number.
	bits
	hexString
	now
)

var numberSyntax = regexp.MustCompile(`\A[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?\z`)

// defaultValue passes what follows DEFAULT.
func (p *parser) defaultValue() literal {
	p.Accept("=")
	ahead := *p
	p.skipValue()
	depth := 0
	for ahead.Accept("(") {
		depth++
	}
	l := ahead.literal()
	for l.expression = depth > 0; depth > 0; depth-- {
		ahead.expect(")")
	}
	if ahead.err != nil || p.err != nil || ahead.Start != p.Start {
		return literal{kind: computed}
	}
	return l
}

func (p *parser) literal() (l literal) {
	switch {
	case p.Accept("NULL"):
		return literal{kind: null}
	case p.Accept("TRUE"):
		return literal{kind: number, label: label{text: "1"}}
	case p.Accept("FALSE"):
		return literal{kind: number, label: label{text: "0"}}
	case p.AcceptPhrase("JSON_ARRAY", "(", ")"):
		return literal{kind: quoted, label: label{text: "[]"}}
	case p.AcceptPhrase("JSON_OBJECT", "(", ")"):
		return literal{kind: quoted, label: label{text: "{}"}}
	case p.Accept("CURRENT_TIMESTAMP", "NOW", "LOCALTIME", "LOCALTIMESTAMP"):
		l = literal{kind: now, label: label{text: "0"}}
		if p.Accept("(") && !p.Accept(")") {
			l.text = string(p.Text)
			p.Advance()
			p.expect(")")
		}
		return l
	case p.Accept("N"):
		l.introducer = "utf8mb3"
	case p.Kind == lex.Word && p.Text[0] == '_':
		if l.introducer = canonicalCharset(string(p.Text[1:])); l.introducer == "" {
			return literal{kind: computed}
		}
		p.Advance()
	}
	switch {
	case p.IsString():
		for l.kind = quoted; p.IsString(); {
			part := p.label()
			l.text, l.questioned = l.text+part.text, l.questioned || part.questioned
		}
	case p.Is("X"):
		l.kind, l.label = hexString, p.label()
	case p.Is("B"), bytes.HasPrefix(p.Text, []byte("0x")), bytes.HasPrefix(p.Text, []byte("0b")):
		l.kind, l.label = bits, p.label()
	default:
		return p.numberLiteral()
	}
	return l
}

// numberLiteral joins the pieces of one such as -1.5e-3.
func (p *parser) numberLiteral() literal {
	var text strings.Builder
	if p.Is("+", "-") {
		text.Write(p.Text)
		p.Advance()
	}
	for end := p.Start; p.Start == end && (p.Kind == lex.Word || p.Is(".", "+", "-")); p.Advance() {
		text.Write(p.Text)
		end = p.End()
	}
	if !numberSyntax.MatchString(text.String()) {
		return literal{kind: computed}
	}
	return literal{kind: number, label: label{text: text.String()}}
}
