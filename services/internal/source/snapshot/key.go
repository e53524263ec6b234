package snapshot

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"
)

// A bound has the first cells of a key as they were selected, each after its length.
// With fewer cells than the key has parts, it stands for all keys that begin so.
type bound []byte

// boundFormat is the version of a stored bound. It is part of KeyOrder.
const boundFormat = 1

func (b bound) add(cell []byte) bound {
	return append(gomysql.AppendLengthEncodedInteger(b, uint64(len(cell))), cell...)
}

var errBadBound = errors.New("the stored progress of the snapshot does not fit the table's key: cancel the snapshot and ask for it again")

// part is a column of the key's index.
type part struct {
	*column
	// at is the column's place in the table.
	at         int
	descending bool
	// prefix is how much of the column the index holds, or zero for all of it.
	prefix  int
	mariaDB bool
}

type key []part

var (
	numberText  = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?$`)
	printedText = regexp.MustCompile(`^[-0-9a-f:. ]+$`)
)

// literal spells a selected cell so that it compares as the stored value does.
func (p part) literal(cell []byte) (text string, ok bool) {
	switch p.kind {
	case asText:
		// The column's collation wins over a literal's.
		return fmt.Sprintf("_%s x'%x'", p.charset.Name(), cell), true
	case asFloat:
		value, err := strconv.ParseFloat(string(cell), 64)
		text = strconv.FormatFloat(value, 'e', -1, 64)
		return text, err == nil && strings.Contains(text, "e")
	case asPrinted:
		return "'" + string(cell) + "'", printedText.Match(cell)
	default:
		return string(unpadded(cell)), numberText.Match(cell)
	}
}

// maxListed bounds the values that stand in for a comparison.
const maxListed = 4096

// compare returns the condition that the part lies on one side of a value. The server
// finds an ENUM or a SET in an index only by equality, so their values are listed.
func (p part) compare(s side, literal string) string {
	greater := (s == after) != p.descending
	if highest, listable := p.highest(); listable {
		value, _ := strconv.ParseUint(literal, 10, 64)
		var listed []string
		for n := range highest + 1 {
			if n == value && s == upTo || n != value && (n > value) == greater {
				listed = append(listed, strconv.FormatUint(n, 10))
			}
		}
		if listed == nil {
			return "FALSE"
		}
		return p.quoted + " IN (" + strings.Join(listed, ",") + ")"
	}
	operator := " <"
	if greater {
		operator = " >"
	}
	if s == upTo {
		operator += "="
	}
	return p.operand() + operator + " " + literal
}

func (p part) equals(literal string) string { return p.operand() + " = " + literal }

func (p part) operand() string {
	if p.kind == asSet && len(p.Labels) == 64 { // the last member would count as a sign
		return p.expression(p.mariaDB)
	}
	return p.quoted
}

func (p part) highest() (number uint64, listable bool) {
	switch number = uint64(len(p.Labels)); p.kind {
	case asEnum:
	case asSet:
		number = 1<<number - 1
	default:
		return 0, false
	}
	return number, number < maxListed
}

// side is where rows lie in the index, seen from a bound.
type side uint8

const (
	after side = iota
	before
	upTo
)

// condition is empty for an empty bound. It is spelt out part by part, because
// the server does not use an index to compare rows of values.
func (k key) condition(s side, b bound) (string, error) {
	var alternatives, equal []string
	for i := 0; len(b) > 0; i++ {
		cell, rest, ok := scalar.CutCounted(b)
		if !ok || i == len(k) {
			return "", errBadBound
		}
		literal, ok := k[i].literal(cell)
		if !ok {
			return "", errBadBound
		}
		here := s
		if s == upTo && len(rest) > 0 {
			here = before
		}
		alternatives = append(alternatives, strings.Join(append(equal, k[i].compare(here, literal)), " AND "))
		equal, b = append(equal, k[i].equals(literal)), rest
	}
	return strings.Join(alternatives, " OR "), nil
}

func (k key) orderBy(backwards bool) string {
	terms := make([]string, len(k))
	for i, p := range k {
		if terms[i] = p.quoted; p.descending != backwards {
			terms[i] += " DESC"
		}
	}
	return " ORDER BY " + strings.Join(terms, ", ")
}

// selection gives rows that are bounds.
func (k key) selection() string {
	expressions := make([]string, len(k))
	for i, p := range k {
		expressions[i] = p.expression(p.mariaDB)
	}
	return strings.Join(expressions, ", ")
}

func (p part) isInteger() bool {
	return p.kind == asNumber && p.Type != change.Decimal
}
