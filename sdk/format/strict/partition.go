package strict

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Rule is one entry of Canal's setting canal.mq.partitionHash.
type Rule struct {
	tables         *regexp.Regexp
	byTable, byKey bool
	columns        []string
}

// ParseRules reads a value of canal.mq.partitionHash, such as
// `shop.orders:id^region,.*\..*:$pk$`. Backslashes may be doubled, as a properties file has them.
func ParseRules(text string) (rules []Rule, err error) {
	for entry := range strings.FieldsFuncSeq(strings.ReplaceAll(text, `\\`, `\`), func(r rune) bool { return r == ',' || r == ';' }) {
		tables, rule := strings.TrimSpace(entry), Rule{byTable: true}
		if at := strings.LastIndexByte(tables, ':'); at >= 0 {
			columns := tables[at+1:]
			tables, rule = tables[:at], Rule{byKey: strings.EqualFold(columns, "$pk$"), columns: strings.Split(columns, "^")}
			// A shell makes "$" of an unquoted $pk$, and every row would go to one partition.
			if columns == "" || columns == "$" {
				return nil, fmt.Errorf("%q names no column: end it in :$pk$ or :column^column, in single quotes on a command line", entry)
			}
		}
		if !strings.ContainsAny(tables, `*?+|(){}[]\$^`) {
			if !strings.Contains(tables, ".") {
				return nil, fmt.Errorf("%q matches no table: it must begin with database.table, or a regular expression for that", entry)
			}
			tables = regexp.QuoteMeta(tables)
		}
		if _, err := regexp.Compile(tables); err != nil {
			return nil, fmt.Errorf("%q must begin with a regular expression for database.table: %w", entry, err)
		}
		if rule.tables, err = regexp.Compile(`(?is)^(?:` + tables + `)$`); err != nil {
			return nil, fmt.Errorf("%q: %w", entry, err)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// placement says which hash decides the partition of a table's rows.
type placement struct {
	seed    int32
	columns []int
}

// placementOf follows the first rule that matches. As in Canal, a column that the table
// lacks counts for nothing.
func (s *Settings) placementOf(t *change.Table) (p placement) {
	i := slices.IndexFunc(s.Rules, func(r Rule) bool { return r.tables.MatchString(t.Shard.String()) })
	if i < 0 {
		return p
	}
	rule := s.Rules[i]
	if rule.byTable {
		return placement{seed: javaHash([]byte(t.Shard.Table))}
	}
	if !s.NoDatabaseHash {
		p.seed = javaHash([]byte(t.Shard.Database))
	}
	if rule.byKey {
		return placement{p.seed, t.Key}
	}
	for _, name := range rule.columns {
		if i := slices.IndexFunc(t.Columns, func(c change.Column) bool { return c.Name == name }); i >= 0 {
			p.columns = append(p.columns, i)
		}
	}
	return p
}

// hash takes a row in Canal's texts.
func (p *placement) hash(row *change.Row) int32 {
	hash := p.seed
	for _, i := range p.columns {
		hash ^= javaHash(row.Value(i))
	}
	return hash
}

func partitionOf(hash, partitions int32) int32 {
	rest := hash % partitions
	return max(rest, -rest)
}

// javaHash is String.hashCode, which is over UTF-16.
func javaHash(text []byte) (hash int32) {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if text = text[size:]; utf16.RuneLen(r) == 2 {
			high, low := utf16.EncodeRune(r)
			hash, r = 31*hash+high, low
		}
		hash = 31*hash + r
	}
	return hash
}
