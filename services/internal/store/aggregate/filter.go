package aggregate

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/store/typed"
)

var comparators = map[string]string{
	"=": "equals", "<>": "notEquals", "!=": "notEquals", "<": "less", "<=": "lessOrEquals", ">": "greater", ">=": "greaterOrEquals",
}

// ClickHouse's and, or and not treat NULL as MySQL's do.
func (j junction) sql(b *binder) string {
	parts := make([]string, len(j.parts))
	for i, part := range j.parts {
		parts[i] = part.sql(b)
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return j.operator + "(" + strings.Join(parts, ", ") + ")"
}

func (n negation) sql(b *binder) string { return "not(" + n.of.sql(b) + ")" }

func (c comparison) sql(b *binder) string {
	left := b.bind(c.left.term)
	switch {
	case c.right.kind == nullLiteral && c.operator == "<=>":
		return "isNull(" + left.text + ")"
	case c.right.kind == nullLiteral:
		return "CAST(NULL AS Nullable(UInt8))"
	case c.operator == "LIKE":
		b.needClear(left)
		return b.like(left, c.right.text)
	}
	var right bound
	if c.right.kind == notLiteral {
		right = b.bind(c.right.term)
		b.checkProtections(left, right, c)
	} else {
		b.checkProtections(left, left, c)
		right = b.literal(c.right, left)
	}
	l, r := b.comparable(left, right, c.operator)
	if c.operator == "<=>" {
		return fmt.Sprintf("ifNull(equals(%s, %s), isNull(%[1]s) AND isNull(%[2]s))", l, r)
	}
	return fmt.Sprintf("%s(%s, %s)", comparators[c.operator], l, r)
}

func isNumber(c class) bool { return c == exact || c == approximate }

// comparable returns SQL for two values that ClickHouse compares as MySQL would.
func (b *binder) comparable(left, right bound, operator string) (l, r string) {
	both := func(convert func(bound) string) (string, string) { return convert(left), convert(right) }
	switch kind, other := classOf(left.Column), classOf(right.Column); {
	case kind == exact && other == exact:
		if left.Type != change.Decimal && right.Type != change.Decimal {
			return left.value, right.value
		}
		wide := typed.Widen(left.Column, right.Column)
		if wide.Type != change.Decimal {
			b.fail("the comparison of `%s` needs more than 76 digits", left.Name)
		}
		return both(func(v bound) string { return fmt.Sprintf("toDecimal256(%s, %d)", v.value, wide.Scale) })
	case isNumber(kind) && isNumber(other):
		return both(func(v bound) string {
			if v.Type == change.Decimal {
				return "toFloat64(" + v.text + ")" // which gives the nearest
			}
			return "toFloat64(" + v.value + ")"
		})
	case kind != other, kind == opaque:
		return b.fail("`%s` is %s, and cannot be compared with %s", left.Name, left.Type, right.Type), ""
	case kind == instant:
		return both(func(v bound) string { return wholeInstant(v.text) })
	case kind == duration:
		return both(func(v bound) string {
			return typed.FromText(change.Column{Type: change.Time, Scale: 6, Nullable: true}, v.text)
		})
	case kind == octets:
		return left.value, right.value
	}
	by := left.collation
	if right.collation.given {
		by = right.collation
	}
	if strings.ContainsAny(operator, "<>") && operator != "<>" && operator != "<=>" && (by.loose || by.padded) {
		b.fail("the order of text depends on its collation: write `%s` COLLATE utf8mb4_0900_bin", left.Name)
	}
	return both(func(v bound) string { return by.key(v.text) })
}

var (
	instantSyntax  = regexp.MustCompile(`\A\d{4}-(?:0\d|1[0-2])-(?:[0-2]\d|3[01])(?: (?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,6})?)?)?\z`)
	durationSyntax = regexp.MustCompile(`\A-?[0-8]?\d\d:[0-5]\d:[0-5]\d(?:\.\d{1,6})?\z`)
)

// literal gives a literal the type of what it is compared with. MySQL's guesses at other meanings are refused.
func (b *binder) literal(o operand, other bound) bound {
	kind, quoted := classOf(other.Column), clickhouse.Quote(o.text)
	switch {
	case isNumber(kind) && numberSyntax.MatchString(o.text):
		return b.number(o.text, other)
	case isNumber(kind):
		b.fail("`%s` is %s, and %.40q is not a number", other.Name, other.Type, o.text)
	case o.kind == numberLiteral:
		b.fail("`%s` is %s, so it must be compared with a value in quotes", other.Name, other.Type)
	case kind == instant && !instantSyntax.MatchString(o.text):
		b.fail("`%s` is %s, and %.40q is not written as 2027-01-31 or 2027-01-31 23:59:59", other.Name, other.Type, o.text)
	case kind == duration && !durationSyntax.MatchString(o.text):
		b.fail("`%s` is time, and %.40q is not written as 23:59:59", other.Name, o.text)
	}
	return bound{Column: other.Column, value: quoted, text: quoted}
}

func (b *binder) number(text string, other bound) bound {
	const lastShortYear = 99
	if strings.ContainsAny(text, "eE") {
		value, err := strconv.ParseFloat(text, 64)
		if err != nil {
			b.fail("the number %.40s is too large", text)
		}
		return bound{Column: change.Column{Type: change.Double}, value: "'" + strconv.FormatFloat(value, 'e', -1, 64) + "'"}
	}
	value, _ := new(big.Rat).SetString(text) // it has the syntax of one
	if n := value.Num(); value.IsInt() && n.IsInt64() {
		if other.Type == change.Year && n.Sign() > 0 && n.Int64() <= lastShortYear {
			b.fail("`%s` is a year, so write %s with four digits", other.Name, text)
		}
		return bound{Column: change.Column{Type: change.BigInt}, value: n.String()}
	}
	_, digits, _ := strings.Cut(text, ".")
	plain := value.FloatString(len(digits))
	c := change.Column{Type: change.Decimal, Length: len(strings.Replace(strings.TrimPrefix(plain, "-"), ".", "", 1)), Scale: len(digits)}
	return bound{Column: c, value: "'" + plain + "'", text: "'" + plain + "'"}
}

var likeEscape = regexp.MustCompile(`(?s)\\.?`)

// like never ignores spaces at the end, whatever the collation.
func (b *binder) like(v bound, pattern string) string {
	if classOf(v.Column) != characters {
		return b.fail("LIKE needs text, and `%s` is %s", v.Name, v.Type)
	}
	// ClickHouse keeps a backslash that stands before an ordinary character.
	pattern = likeEscape.ReplaceAllStringFunc(pattern, func(escape string) string {
		switch escape {
		case `\`, `\\`:
			return `\\`
		case `\%`, `\_`:
			return escape
		default:
			return escape[1:]
		}
	})
	by := collation{loose: v.collation.loose}
	return fmt.Sprintf("like(%s, %s)", by.key(v.text), by.key(clickhouse.Quote(pattern)))
}
