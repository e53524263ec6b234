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
	return Pattern{text, glob(database, foldCase), glob(table, foldCase)}, nil
}

var wildcards = strings.NewReplacer(`\*`, ".*", `\?`, ".")

func glob(text string, foldCase bool) *regexp.Regexp {
	flags := "(?s)"
	if foldCase {
		flags = "(?si)"
	}
	return regexp.MustCompile(flags + "^" + wildcards.Replace(regexp.QuoteMeta(strings.ToValidUTF8(text, "?"))) + "$")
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

// Filter selects the tables that match an Include pattern, or all if there is
// none, and no Exclude pattern. MySQL's own databases are never selected.
type Filter struct {
	Include, Exclude []Pattern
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
	return Filter{patterns[:len(include):len(include)], patterns[len(include):]}, nil
}

// Match reports whether a table is selected. A whole database or source is
// selected if any of its tables could be.
func (f Filter) Match(n Name) bool {
	if n.Database == "" {
		return true
	}
	includes := func(p Pattern) bool { return p.Match(n) }
	excludes := includes
	if n.Table == "" {
		includes = func(p Pattern) bool { return p.database.MatchString(n.Database) }
		excludes = func(p Pattern) bool { return includes(p) && strings.HasSuffix(p.text, ".*") }
	}
	return !IsSystemDatabase(n.Database) &&
		(len(f.Include) == 0 || slices.ContainsFunc(f.Include, includes)) &&
		!slices.ContainsFunc(f.Exclude, excludes)
}

// IsSystemDatabase reports whether a database is MySQL's own.
func IsSystemDatabase(name string) bool {
	return slices.Contains([]string{"mysql", "sys", "information_schema", "performance_schema"}, name)
}
