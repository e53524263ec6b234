package snapshot

import (
	"errors"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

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

type key []part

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
		alternatives = append(alternatives, strings.Join(append(equal, k[i].widened(k[i].compare(here, literal), cell)), " AND "))
		equal, b = append(equal, k[i].widened(k[i].equals(literal), cell)), rest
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
