package change

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Pattern matches table names. It is written database.table, where * stands for
// any run of characters and ? for any one.
type Pattern struct {
	text            string
	foldCase        bool
	database, table *regexp.Regexp
}

// ParsePattern reads a pattern. With foldCase, letters match in either case.
func ParsePattern(text string, foldCase bool) (Pattern, error) {
	database, table, _ := strings.Cut(text, ".")
	switch {
	// A mistyped exclusion would match nothing, and so publish what it was to hide.
	case strings.ContainsAny(text, "\\%`'\"“”‘’;|") || strings.ContainsFunc(text, unicode.IsSpace) || strings.Contains(table, ".*"):
		return Pattern{}, fmt.Errorf("pattern %q: write plain names with the wildcards * and ?, as in shop.order_*; put commas between patterns, and ? for a space or a symbol in a name", text)
	case database == "" || table == "":
		return Pattern{}, fmt.Errorf("pattern %q must be database.table, as in 'shop.*' or 'shop.orders'", text)
	}
	return Pattern{text, foldCase, glob(database, foldCase), glob(table, foldCase)}, nil
}

var wildcards = strings.NewReplacer(`\*`, ".*", `\?`, ".")

func glob(text string, foldCase bool) *regexp.Regexp {
	return anchored(wildcards.Replace(regexp.QuoteMeta(strings.ToValidUTF8(text, "?"))), foldCase)
}

func anchored(expression string, foldCase bool) *regexp.Regexp {
	flags := "(?s)"
	if foldCase {
		flags = "(?si)"
	}
	return regexp.MustCompile(flags + "^" + expression + "$")
}

func (p Pattern) String() string { return p.text }

// Literal returns the pattern's two parts, and whether they have no wildcard.
func (p Pattern) Literal() (Name, bool) {
	database, table, _ := strings.Cut(p.text, ".")
	return Name{database, table}, !strings.ContainsAny(p.text, "*?")
}

// Expressions returns the pattern's two parts in RE2 syntax.
func (p Pattern) Expressions() (database, table string) { return p.database.String(), p.table.String() }

// Match reports whether the pattern names the table.
func (p Pattern) Match(n Name) bool {
	return p.database.MatchString(n.Database) && p.table.MatchString(n.Table)
}

// Touches reports whether the pattern can name the table, or one in the database or the source.
func (p Pattern) Touches(n Name) bool {
	return n.Database == "" || p.database.MatchString(n.Database) && (n.Table == "" || p.table.MatchString(n.Table))
}

// Filter selects the tables that match an Include pattern, or all if there is
// none, and no Exclude pattern. A pattern may name a table by its physical or its
// logical name. MySQL's own databases are never selected, and the helper tables of
// online schema changes only by an Include with no wildcard in its table.
type Filter struct {
	Include, Exclude []Pattern
	Shards           Shards
}

// ParseFilter reads the patterns of a filter.
func ParseFilter(include, exclude []string, foldCase bool) (Filter, error) {
	var patterns []Pattern
	for _, text := range slices.Concat(include, exclude) {
		p, err := ParsePattern(text, foldCase)
		if err != nil {
			return Filter{}, err
		}
		patterns = append(patterns, p)
	}
	return Filter{Include: patterns[:len(include):len(include)], Exclude: patterns[len(include):]}, nil
}

// Match reports whether a physical table is selected. A whole database or source
// is selected if any of its tables could be.
func (f Filter) Match(n Name) bool {
	switch {
	case n.Database == "":
		return true
	case IsSystemDatabase(n.Database):
		return false
	case n.Table == "":
		return slices.ContainsFunc(f.Shards.databases(n.Database), func(logical string) bool { return f.matchDatabase(n.Database, logical) })
	}
	logical := f.Shards.Logical(n)
	names := func(p Pattern) bool { return p.Match(n) || p.Match(logical) }
	if slices.ContainsFunc(f.Exclude, names) {
		return false
	}
	if _, role := ShadowOf(n); role != NotShadow {
		return slices.ContainsFunc(f.Include, func(p Pattern) bool {
			written, _ := p.Literal()
			return names(p) && !strings.ContainsAny(written.Table, "*?") && p.table.MatchString(n.Table)
		})
	}
	return f.includes(names)
}

func (f Filter) includes(names func(Pattern) bool) bool {
	return len(f.Include) == 0 || slices.ContainsFunc(f.Include, names)
}

// matchDatabase takes an empty logical name for one that is unknown.
func (f Filter) matchDatabase(physical, logical string) bool {
	names := func(p Pattern) bool {
		return p.database.MatchString(physical) || logical != "" && p.database.MatchString(logical)
	}
	return (logical == "" || f.includes(names)) && !slices.ContainsFunc(f.Exclude, func(p Pattern) bool { return names(p) && p.takesEveryTable() })
}

func (p Pattern) takesEveryTable() bool { return strings.HasSuffix(p.text, ".*") }

// MayFeed reports whether a selected table, existing or not, could have a logical
// name, or be in a logical database. It may say yes in error, but never no.
func (f Filter) MayFeed(logical Name) bool {
	if f.Match(logical) && (logical.Table == "" || f.Shards.Logical(logical) == logical) {
		return true
	}
	names := func(p Pattern) bool { return p.Touches(logical) }
	if slices.ContainsFunc(f.Exclude, func(p Pattern) bool { return names(p) && (logical.Table != "" || p.takesEveryTable()) }) {
		return false
	}
	return slices.ContainsFunc(f.Shards.rules, func(rule shardRule) bool {
		databases, tables, ok := rule.origins(logical)
		relates := func(p Pattern, relation func(a, b nameSet, foldCase bool) bool, foldCase bool) bool {
			written, _ := p.Literal()
			return relation(globNames(written.Database), databases, foldCase) && relation(globNames(written.Table), tables, foldCase)
		}
		return ok && f.includes(func(p Pattern) bool { return names(p) || relates(p, nameSet.overlaps, p.foldCase || rule.foldCase) }) &&
			!slices.ContainsFunc(f.Exclude, func(p Pattern) bool { return (p.foldCase || !rule.foldCase) && relates(p, nameSet.covers, p.foldCase) })
	})
}

// IsSystemDatabase reports whether a database is MySQL's own.
func IsSystemDatabase(name string) bool {
	return slices.Contains([]string{"mysql", "sys", "information_schema", "performance_schema"}, name)
}
