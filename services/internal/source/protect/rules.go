// Package protect keeps the values of chosen columns out of all that is published.
// Rules name the columns, a Policy follows them through DDL, and a Guard rewrites
// one table's definition and rows.
package protect

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Config is the settings of column rules. Every list is of database.table.column patterns.
type Config struct {
	Drop, Mask, Hash []string
	// Key is nil if none is set.
	Key *Key
	// Lifted are the rules that are meant to have been taken out, and Gone the
	// protected columns that are known not to live on under another name.
	Lifted, Gone []string
	// AcceptKey is the id of a key that is meant to replace an earlier one.
	AcceptKey string
	// Borrowed are other settings, whose rules hold too and need not match.
	Borrowed []Config
}

// Rule protects the columns that its pattern names.
type Rule struct {
	Pattern
	Protection change.Protection
	// Optional says that it need not match any column.
	Optional bool
}

var flagOf = map[change.Protection]string{change.Dropped: "drop-column", change.Masked: "mask-column", change.Hashed: "hash-column"}

// strength orders protections by how little they tell.
var strength = map[change.Protection]int{change.Hashed: 1, change.Masked: 2, change.Dropped: 3}

func (r *Rule) String() string { return flagOf[r.Protection] + " " + r.text }

// Pattern matches columns. Letters match in either case on every server, since a
// rule that missed its column by a capital would publish it.
type Pattern struct {
	text   string
	table  func(change.Name) bool
	column func(string) bool
	// exactness is zero if the column's part has a wildcard.
	exactness int
}

const (
	exactColumn = 1 + iota
	exactName
)

var wildcards = strings.NewReplacer(`\*`, ".*", `\?`, ".")

// ParsePattern reads database.table.column, where * stands for any run of characters and ? for any one.
func ParsePattern(text string) (Pattern, error) {
	// Folding alone would not do, as it differs from lower case for letters such as İ.
	parts := strings.Split(strings.ToLower(text), ".")
	if len(parts) != 3 || slices.Contains(parts, "") || !utf8.ValidString(text) {
		return Pattern{}, fmt.Errorf("%.200q must be database.table.column, as in shop.users.email or 'shop.*.card_*', with ? for a dot in a name", text)
	}
	table, err := change.ParsePattern(parts[0]+"."+parts[1], true)
	if err == nil {
		_, err = change.ParsePattern("d."+parts[2], true)
	}
	if err != nil {
		return Pattern{}, fmt.Errorf("%.200q must have plain names with the wildcards * and ?: put commas between patterns, and ? for a space or a symbol in a name", text)
	}
	column, err := regexp.Compile("(?si)^" + wildcards.Replace(regexp.QuoteMeta(parts[2])) + "$")
	p := Pattern{
		text:   text,
		table:  func(name change.Name) bool { return table.Match(lowered(name)) },
		column: func(name string) bool { return column.MatchString(strings.ToLower(name)) },
	}
	if !strings.ContainsAny(text, "*?") {
		p.exactness = exactName
	} else if !strings.ContainsAny(parts[2], "*?") {
		p.exactness = exactColumn
	}
	return p, err
}

// id is the same for patterns that differ only in case.
func (p *Pattern) id() string { return strings.ToLower(p.text) }

// namesTable goes by the physical name and the logical one.
func (p *Pattern) namesTable(name change.Name, shards change.Shards) bool {
	return p.table(name) || p.table(shards.Logical(name)) || p.table(shards.Logical(lowered(name)))
}

func lowered(n change.Name) change.Name {
	return change.Name{Database: strings.ToLower(n.Database), Table: strings.ToLower(n.Table)}
}

var unwritable = regexp.MustCompile("[.,*\\\\%`'\"“”‘’;|\\s\\p{Z}]")

// spell returns a pattern that names a column.
func spell(table change.Name, column string) string {
	parts := []string{table.Database, table.Table, column}
	for i, part := range parts {
		parts[i] = unwritable.ReplaceAllString(part, "?")
	}
	return strings.Join(parts, ".")
}

func parsePatterns(setting string, texts []string) (patterns []Pattern, err error) {
	for _, text := range texts {
		p, err := ParsePattern(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", setting, err)
		}
		patterns = append(patterns, p)
	}
	return patterns, nil
}

const howToGiveKey = "set TIDEMARK_HASH_KEY, or hash-key in the file, to a secret such as `openssl rand -hex 32` prints"

// rules leaves out those that repeat.
func (c *Config) rules() (rules []*Rule, err error) {
	for i, texts := range [][]string{c.Drop, c.Mask, c.Hash} {
		protection := []change.Protection{change.Dropped, change.Masked, change.Hashed}[i]
		patterns, err := parsePatterns(flagOf[protection], texts)
		if err != nil {
			return nil, err
		}
		for _, p := range patterns {
			switch same := findRule(rules, p.id()); {
			case same == nil:
				rules = append(rules, &Rule{Pattern: p, Protection: protection})
			case same.Protection != protection:
				return nil, fmt.Errorf("%s is in both %s and %s: keep one", p.text, flagOf[same.Protection], flagOf[protection])
			}
		}
	}
	for _, other := range c.Borrowed {
		more, err := other.rules()
		if err != nil {
			return nil, err
		}
		for _, r := range more {
			if r.Optional = true; findRule(rules, r.id()) == nil {
				rules = append(rules, r)
			}
		}
	}
	return rules, nil
}

func findRule(rules []*Rule, id string) *Rule {
	if i := slices.IndexFunc(rules, func(r *Rule) bool { return r.id() == id }); i >= 0 {
		return rules[i]
	}
	return nil
}

// Check refuses settings that are wrong whatever the tables are. A missing key is
// not among them, as only those who hash need it.
func (c *Config) Check() error {
	_, err := parse(*c)
	return err
}

// CheckKey fails if a rule needs a key and there is none.
func (c *Config) CheckKey() error {
	if rules, _ := c.rules(); hashes(rules) && c.Key == nil {
		return errors.New("hash-column needs a key: " + howToGiveKey)
	}
	return nil
}

func hashes(rules []*Rule) bool {
	return slices.ContainsFunc(rules, func(r *Rule) bool { return r.Protection == change.Hashed })
}

// HasRules reports whether any column is to be protected.
func (c *Config) HasRules() bool { return len(c.Drop)+len(c.Mask)+len(c.Hash) > 0 }

// Describe spells the rules, and the id of the key if they use it. The result is
// equal for settings that protect alike.
func (c *Config) Describe() (lines []string) {
	rules, _ := c.rules() // they were checked
	for _, r := range rules {
		lines = append(lines, strings.ToLower(r.String()))
	}
	if slices.Sort(lines); hashes(rules) {
		lines = append(lines, "the hash key "+c.Key.ID())
	}
	return lines
}
