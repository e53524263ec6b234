package change

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	autoShards = "auto"
	noShards   = "off"
)

// autoRules are what "auto" stands for.
var autoRules = []string{"{d}_#.{t}_#={d}.{t}", "{d}_#.{t}={d}.{t}", "{d}.{t}_#={d}.{t}"}

// Shards gives physical tables their logical names. The zero value leaves every
// name as it is.
type Shards struct {
	texts []string
	rules []shardRule
}

// ParseShards reads rules, of which the first that matches a table names it:
//
//	auto                             order_db_03.orders_017 is order_db.orders
//	shop#.orders_*=shop.orders       # is a number; * and ? are as in a Pattern
//	tenant_*.{table}=tenant.{table}  a part in braces is kept
//	shop.sales_20??=off              these keep their names
//
// With foldCase, letters match in either case. No rule, or "off" alone, maps nothing.
func ParseShards(rules []string, foldCase bool) (Shards, error) {
	if len(rules) == 0 || len(rules) == 1 && (rules[0] == noShards || rules[0] == "") {
		return Shards{}, nil
	}
	s := Shards{texts: slices.Clone(rules)}
	for _, written := range rules {
		texts := []string{written}
		if written == autoShards {
			texts = autoRules
		}
		for _, text := range texts {
			rule, err := parseShardRule(text, foldCase)
			if err != nil {
				return Shards{}, fmt.Errorf("shard rule %q: %w", written, err)
			}
			s.rules = append(s.rules, rule)
		}
	}
	return s, nil
}

// Rules returns what ParseShards was given, or nil if nothing is mapped.
func (s Shards) Rules() []string { return slices.Clone(s.texts) }

// Logical returns the name that a table shares with its fellow shards. For a
// whole database it returns the logical database of its tables or, if the rules
// can spread them over several, the empty name of the whole source.
func (s Shards) Logical(physical Name) Name {
	if physical.Database == "" {
		return physical
	}
	if physical.Table == "" {
		if databases := s.databases(physical.Database); len(databases) == 1 {
			return Name{Database: databases[0]}
		}
		return Name{}
	}
	for _, rule := range s.rules {
		if logical, ok := rule.apply(physical); ok {
			return logical
		}
	}
	return physical
}

// databases returns the logical databases that a physical one's tables can be
// in. An empty one stands for any.
func (s Shards) databases(physical string) (logical []string) {
	last := physical
	for _, rule := range s.rules {
		database, ok := rule.applyToDatabase(physical)
		if !ok {
			continue
		}
		if rule.takesEveryTable() {
			last = database
			break
		}
		logical = append(logical, database)
	}
	return slices.Compact(slices.Sorted(slices.Values(append(logical, last))))
}

// SuggestShards looks for tables that the rule "auto" would merge. It describes
// the largest group, as in "db_0.t_0 and 15 more as db.t".
func SuggestShards(tables []Name) (example string, ok bool) {
	auto, _ := ParseShards([]string{autoShards}, false) // a constant that parses
	groups, best := map[Name][]Name{}, Name{}
	for _, table := range slices.Compact(slices.SortedFunc(slices.Values(tables), Name.Compare)) {
		logical := auto.Logical(table)
		if groups[logical] = append(groups[logical], table); len(groups[logical]) > len(groups[best]) {
			best = logical
		}
	}
	if len(groups[best]) < 2 {
		return "", false
	}
	shard := groups[best][slices.IndexFunc(groups[best], func(n Name) bool { return n != best })]
	return fmt.Sprintf("%s and %d more as %s", shard, len(groups[best])-1, best), true
}

// Compare orders names by database, and then by table.
func (n Name) Compare(other Name) int {
	return cmp.Or(strings.Compare(n.Database, other.Database), strings.Compare(n.Table, other.Table))
}
