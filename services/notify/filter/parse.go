package filter

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
)

const maxDepth = 50

// condition is a parsed part of where.
type condition interface{ bind(*binder) test }

type (
	junction struct {
		all   bool
		parts []condition
	}
	negation struct{ of condition }
	isNull   struct{ reference }
	// comparison holds where the column is below, at or above the literal, as holds says.
	comparison struct {
		reference
		holds   [3]bool
		literal string
		quoted  bool
	}
)

// reference is a column, in the image before or after if it names one.
type reference struct{ image, column string }

var (
	operatorText = regexp.MustCompile(`^(<=|>=|<>|!=|=|<|>)`)
	numberText   = regexp.MustCompile(`^-?\d+(\.\d+)?`)
	operators    = map[string][3]bool{
		"=": {false, true, false}, "<>": {true, false, true}, "!=": {true, false, true},
		"<": {true, false, false}, "<=": {true, true, false}, ">": {false, false, true}, ">=": {false, true, true},
	}
)

// parser keeps its first error, after which its results mean nothing.
type parser struct {
	lex.Lexer
	text  string
	depth int
	err   error
}

func parseCondition(text string) (condition, error) {
	p := &parser{Lexer: lex.New([]byte(text), 0), text: text}
	c := p.either()
	if p.Kind != lex.EndOfText {
		p.expected("AND, OR or the end")
	}
	return c, p.err
}

func (p *parser) expected(what string) {
	if p.err == nil && p.Kind == lex.EndOfText {
		p.err = fmt.Errorf("expected %s at the end", what)
	} else if p.err == nil {
		p.err = fmt.Errorf("expected %s at %.30q", what, p.text[p.Start:])
	}
}

func (p *parser) expect(word string) {
	if !p.Accept(word) {
		p.expected(word)
	}
}

func (p *parser) list(separator string, all bool, part func() condition) condition {
	j := junction{all, []condition{part()}}
	for p.err == nil && p.Accept(separator) {
		j.parts = append(j.parts, part())
	}
	if len(j.parts) == 1 {
		return j.parts[0]
	}
	return j
}

func (p *parser) either() condition {
	return p.list("OR", false, func() condition { return p.list("AND", true, p.factor) })
}

func (p *parser) factor() condition {
	p.depth++
	defer func() { p.depth-- }()
	switch {
	case p.depth > maxDepth:
		p.expected("less nesting")
		return nil
	case p.Accept("NOT"):
		return negation{p.factor()}
	case p.Accept("("):
		c := p.either()
		p.expect(")")
		return c
	default:
		return p.predicate(p.reference())
	}
}

func (p *parser) reference() (r reference) {
	if p.AcceptPhrase("BEFORE", ".") {
		r.image = "before"
	} else if p.AcceptPhrase("AFTER", ".") {
		r.image = "after"
	}
	var ok bool
	if r.column, ok = p.Identifier(); !ok {
		p.expected("a column")
	}
	return r
}

func (p *parser) predicate(r reference) condition {
	oneOf := func() condition {
		p.expect("(")
		defer p.expect(")")
		return p.list(",", false, func() condition { return p.comparison(r, "=") })
	}
	switch {
	case p.AcceptPhrase("IS", "NULL"):
		return isNull{r}
	case p.AcceptPhrase("IS", "NOT", "NULL"):
		return negation{isNull{r}}
	case p.Accept("IN"):
		return oneOf()
	case p.AcceptPhrase("NOT", "IN"):
		return negation{oneOf()}
	}
	operator := p.match(operatorText)
	if operator == "" {
		p.expected("=, !=, <, <=, >, >=, IN or IS NULL")
	}
	return p.comparison(r, operator)
}

func (p *parser) comparison(r reference, operator string) condition {
	c := comparison{reference: r, holds: operators[operator]}
	if p.Is("TRUE", "FALSE") {
		c.literal = map[string]string{"TRUE": "1", "FALSE": "0"}[strings.ToUpper(string(p.Text))]
		p.Advance()
	} else if c.literal, c.quoted = p.Literal(); !c.quoted {
		if c.literal = p.match(numberText); c.literal == "" {
			p.expected("a number or a 'quoted' text")
		}
	}
	return c
}

// match passes the tokens that make up a match of an expression, and returns their text.
func (p *parser) match(expression *regexp.Regexp) string {
	text, ahead := expression.FindString(p.text[p.Start:]), p.Lexer
	for end := p.Start + len(text); ahead.Start < end; ahead.Advance() {
		if ahead.End() > end {
			return ""
		}
	}
	p.Lexer = ahead
	return text
}
