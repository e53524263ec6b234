package aggregate

import (
	"regexp"
	"strings"

	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
)

// condition is a junction, a negation or a comparison.
type condition interface{ sql(*binder) string }

type junction struct {
	operator string // and, or
	parts    []condition
}

type negation struct{ of condition }

// comparison has one of the keys of comparators, or <=> or LIKE.
type comparison struct {
	operator    string
	left, right operand
}

// operand is a term, or else a literal.
type operand struct {
	term
	kind literalKind
	text string
}

type literalKind uint8

const (
	notLiteral literalKind = iota
	nullLiteral
	numberLiteral
	stringLiteral
)

var (
	null = operand{kind: nullLiteral}
	zero = operand{kind: numberLiteral, text: "0"}

	numberSyntax = regexp.MustCompile(`\A[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?\z`)
)

func (p *parser) condition() condition {
	return p.joined("OR", func() condition { return p.joined("AND", p.negated) })
}

func (p *parser) joined(operator string, part func() condition) condition {
	j := junction{strings.ToLower(operator), []condition{part()}}
	for p.Accept(operator) {
		j.parts = append(j.parts, part())
	}
	return j
}

func (p *parser) negated() condition {
	const deepest = 30
	if p.depth++; p.depth > deepest {
		p.fail("the filter is nested more than %d deep", deepest)
	}
	defer func() { p.depth-- }()
	switch {
	case p.Accept("NOT"):
		return negation{p.negated()}
	case p.Accept("("):
		inner := p.condition()
		p.expect(")")
		return inner
	default:
		return p.predicate(p.operand())
	}
}

func negatedIf(not bool, c condition) condition {
	if not {
		return negation{c}
	}
	return c
}

func (p *parser) predicate(left operand) condition {
	if p.Accept("IS") {
		return negatedIf(p.Accept("NOT"), p.truth(left))
	}
	switch not := p.Accept("NOT"); {
	case p.Accept("IN"):
		choices := junction{operator: "or"}
		p.expect("(")
		for more := true; more; more = p.Accept(",") {
			choices.parts = append(choices.parts, p.compare("=", left))
		}
		p.expect(")")
		return negatedIf(not, choices)
	case p.Accept("BETWEEN"):
		low := p.compare(">=", left)
		p.expect("AND")
		return negatedIf(not, junction{"and", []condition{low, p.compare("<=", left)}})
	case p.Accept("LIKE"):
		if !p.IsString() {
			p.expected("a pattern in quotes")
		}
		return negatedIf(not, p.compare("LIKE", left))
	case not:
		p.expected("IN, BETWEEN or LIKE")
	}
	operator := p.touching(func() bool { return p.Is("<", ">", "=", "!") })
	switch {
	case operator == "" && left.kind == notLiteral:
		return comparison{"<>", left, zero}
	case comparators[operator] == "" && operator != "<=>":
		p.expected("a comparison")
	}
	return p.compare(operator, left)
}

// truth reads what follows IS.
func (p *parser) truth(of operand) condition {
	if of.kind != notLiteral {
		p.fail("IS must follow a column")
	}
	isNull := comparison{"<=>", of, null}
	switch {
	case p.Accept("TRUE"):
		return junction{"and", []condition{negation{isNull}, comparison{"<>", of, zero}}}
	case p.Accept("FALSE"):
		return comparison{"<=>", of, zero}
	case !p.Accept("NULL"):
		p.expected("NULL, TRUE or FALSE")
	}
	return isNull
}

// compare reads the right side, and puts a column on the left.
func (p *parser) compare(operator string, left operand) condition {
	right := p.operand()
	switch {
	case left.kind == notLiteral:
		return comparison{operator, left, right}
	case right.kind != notLiteral:
		p.fail("a comparison must have a column on one side")
	case operator != "<=>":
		operator = strings.NewReplacer("<>", "<>", "<", ">", ">", "<").Replace(operator)
	}
	return comparison{operator, right, left}
}

// touching joins the tokens that have no space between them.
func (p *parser) touching(belongs func() bool) string {
	var text strings.Builder
	for end := p.Start; p.Start == end && belongs(); p.Advance() {
		text.Write(p.Text)
		end = p.End()
	}
	return text.String()
}

func (p *parser) atNumber() bool {
	return p.Is("-", "+", ".") || p.Kind == lex.Word && numberSyntax.MatchString(strings.TrimRight(string(p.Text), "eE"))
}

func (p *parser) operand() operand {
	switch {
	case p.Accept("NULL"):
		return null
	case p.Accept("TRUE"):
		return operand{kind: numberLiteral, text: "1"}
	case p.Accept("FALSE"):
		return zero
	case p.IsString():
		text, closed := p.Literal()
		if !closed {
			p.fail("a string has no closing quote")
		}
		return operand{kind: stringLiteral, text: text}
	case p.atNumber():
		text := p.touching(func() bool { return p.Kind == lex.Word || p.Is("-", "+", ".") })
		if !numberSyntax.MatchString(text) {
			p.fail("%.40q is not a number", text)
		}
		return operand{kind: numberLiteral, text: text}
	default:
		return operand{term: p.term()}
	}
}
