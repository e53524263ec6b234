// Package aggregate keeps COUNT, SUM and AVG of a mirrored table's groups up to
// date, at a cost that follows the table's changes.
package aggregate

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
)

const maxQueryBytes = 16 << 10

// Declaration is an aggregate as the configuration gives it.
type Declaration struct {
	// Name is that of its view.
	Name string
	// Table is the logical table.
	Table change.Name

	query   string
	outputs []output
	// filter is nil if every row counts.
	filter condition
}

// output is a column of the result: one that names the group, or a total of it.
type output struct {
	name string
	// function is COUNT, SUM or AVG, or empty. COUNT(*) has no term.
	function string
	term
}

func (o output) isGroup() bool { return o.function == "" }

// term is a column, or a part of its date.
type term struct {
	column string
	// part is a key of dateParts, or empty.
	part      string
	collation collation
}

func (t term) same(other term) bool {
	return strings.EqualFold(t.column, other.column) && t.part == other.part && t.collation == other.collation
}

var plainName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*(?:_[A-Za-z0-9]+)*$`)

// Parse reads a query in MySQL's dialect, and refuses whatever it cannot maintain.
func Parse(name, query string) (*Declaration, error) {
	const longestName = 64
	switch {
	case !plainName.MatchString(name) || len(name) > longestName:
		return nil, fmt.Errorf("the name %.80q of an aggregate must be up to %d letters and digits, begin with a letter, and have only single underscores within", name, longestName)
	case len(query) > maxQueryBytes || !utf8.ValidString(query):
		return nil, fmt.Errorf("aggregate %s: its query must be UTF-8 of at most %d KiB", name, maxQueryBytes>>10)
	}
	d := &Declaration{Name: name, query: query}
	p := &parser{Lexer: lex.New([]byte(query), 0)}
	if p.declaration(d); d.Table.Table == name {
		p.fail("the mirror of its table has that name: choose another")
	}
	if p.err != nil {
		return nil, fmt.Errorf("aggregate %s: %w", name, p.err)
	}
	return d, nil
}

// parser is at the end of the text after its first failure.
type parser struct {
	lex.Lexer
	err   error
	depth int
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
	p.Lexer = lex.New(nil, 0)
}

func (p *parser) expected(what string) {
	if p.Kind == lex.EndOfText {
		p.fail("expected %s, but the query ends", what)
	} else {
		p.fail("expected %s, but found %.40q", what, p.Text)
	}
}

func (p *parser) expect(word string) {
	if !p.Accept(word) {
		p.expected(word)
	}
}

// reserved are the words that a name needs backticks to be, of those that could be taken for one here.
var reserved = strings.Fields(`SELECT FROM WHERE GROUP BY HAVING ORDER LIMIT JOIN UNION WITH AS AND OR XOR NOT IS IN LIKE BETWEEN NULL TRUE FALSE
	DISTINCT COLLATE BINARY CASE INTERVAL CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP`)

func (p *parser) atName() bool {
	return p.Kind == lex.Quoted && !p.IsString() || p.Kind == lex.Word && !p.Is(reserved...) && !p.atNumber()
}

func (p *parser) name(what string) string {
	if p.atName() {
		if name, ok := p.Identifier(); ok {
			return name
		}
	}
	p.expected(what)
	return ""
}

// call passes the name of one of some functions, and its parenthesis.
func (p *parser) call(functions ...string) string {
	for _, function := range functions {
		if p.AcceptPhrase(function, "(") {
			return function
		}
	}
	return ""
}

func (p *parser) declaration(d *Declaration) {
	p.expect("SELECT")
	for more := true; more; more = p.Accept(",") {
		d.outputs = append(d.outputs, p.output())
	}
	p.expect("FROM")
	if d.Table.Database = p.name("database.table"); !p.Accept(".") {
		p.fail("name the table with its database, as in shop.%s", d.Table.Database)
	}
	d.Table.Table = p.name("a table")
	if p.Accept("WHERE") {
		d.filter = p.condition()
	}
	grouped := make([]bool, len(d.outputs))
	for more := p.AcceptPhrase("GROUP", "BY"); more; more = p.Accept(",") {
		p.group(d.outputs, grouped)
	}
	if p.Is("HAVING", "ORDER", "LIMIT") {
		p.fail("%s cannot be part of an aggregate: use it in queries of the view", strings.ToUpper(string(p.Text)))
	}
	if p.Accept(";"); p.Kind != lex.EndOfText {
		p.expected("WHERE, GROUP BY or the end")
	}
	if p.err == nil {
		p.err = checkOutputs(d.outputs, grouped)
	}
}

func checkOutputs(outputs []output, grouped []bool) error {
	for i, o := range outputs {
		switch {
		case o.isGroup() && !grouped[i]:
			return fmt.Errorf("%q is selected, so it must be in GROUP BY or inside COUNT, SUM or AVG", o.name)
		case o.name == unfitColumn, strings.HasPrefix(o.name, innerPrefix):
			return fmt.Errorf("the name %q is kept for Tidemark's own use: choose another with AS", o.name)
		case slices.ContainsFunc(outputs[:i], func(other output) bool { return strings.EqualFold(other.name, o.name) }):
			return fmt.Errorf("two columns are named %q: rename one with AS", o.name)
		}
	}
	if !slices.ContainsFunc(outputs, func(o output) bool { return !o.isGroup() }) {
		return errors.New("it selects no COUNT, SUM or AVG")
	}
	return nil
}

func (p *parser) output() (o output) {
	o.function = p.call("COUNT", "SUM", "AVG")
	switch {
	case p.Is("DISTINCT"):
		p.fail("DISTINCT cannot be maintained: group by that column too, and count the view's rows")
	case o.function == "COUNT" && p.Accept("*", "1"):
	default:
		o.term = p.term()
	}
	if !o.isGroup() && !p.Accept(")") {
		p.expected("one column and then ) in " + o.function)
	}
	words := []string{strings.ToLower(o.function), strings.ToLower(o.part), o.column}
	o.name = strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), "_")
	if p.Accept("AS") || p.atName() {
		o.name = p.name("a name")
	}
	return o
}

func (p *parser) term() (t term) {
	t.part = p.call("DATE", "YEAR", "MONTH", "HOUR")
	if t.column = p.name("a column"); p.Is("(") {
		p.fail("the function %.40s cannot be used here: there are COUNT, SUM and AVG, and DATE, YEAR, MONTH and HOUR of a column", t.column)
	}
	if t.part != "" {
		p.expect(")")
	}
	if p.Accept("COLLATE") {
		name := p.name("a collation")
		if t.collation = collations[strings.ToLower(name)]; t.collation == byDefault {
			p.fail("the collation %.40s is not one of %s", name, strings.Join(slices.Sorted(maps.Keys(collations)), ", "))
		}
	}
	return t
}

// group marks what an item of GROUP BY means. As in MySQL, a column wins over an alias.
func (p *parser) group(outputs []output, grouped []bool) {
	var t term
	var at int
	if place, err := strconv.Atoi(string(p.Text)); err == nil {
		p.Advance()
		at, t.column = place-1, strconv.Itoa(place)
	} else {
		t = p.term()
		if at = slices.IndexFunc(outputs, func(o output) bool { return o.isGroup() && o.same(t) }); at < 0 {
			at = slices.IndexFunc(outputs, func(o output) bool { return t.same(term{column: o.name}) })
		}
	}
	if at < 0 || at >= len(outputs) || !outputs[at].isGroup() {
		p.fail("GROUP BY has %.40q, which must also be selected, outside COUNT, SUM and AVG", t.column)
		return
	}
	for i, o := range outputs {
		grouped[i] = grouped[i] || o.isGroup() && o.same(outputs[at].term)
	}
}
