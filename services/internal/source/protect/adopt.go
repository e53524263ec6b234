package protect

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Precedent is what history shows of the rules that it was written under.
type Precedent struct {
	// Rules are as Config.Describe gave them.
	Rules []string
	// Definitions are those that have protected columns.
	Definitions []*change.Table
}

// Adopt takes up what is not lifted of a precedent, so that an import cannot put
// in clear what history has protected.
func (p *Policy) Adopt(precedent Precedent, selected func(change.Name) bool) error {
	for _, line := range precedent.Rules {
		if r := parseDescribed(line); r != nil && findRule(p.rules, r.id()) == nil && !p.lifts(r) {
			p.rules = append(p.rules, r)
		}
	}
	keyIDs := p.adoptColumns(precedent.Definitions, selected)
	for _, r := range p.rules {
		if r.Protection == change.Hashed && p.key == nil {
			return fmt.Errorf("history has %s hashed, and no hash-key is set: give the one that it was hashed with, or import it in clear with --lift-rule '%[1]s'", r.text)
		}
	}
	if hashes(p.rules) && keyIDs != nil {
		return p.checkKey("history has hashes under", keyIDs...)
	}
	return nil
}

// parseDescribed returns nil for the line about the key.
func parseDescribed(line string) *Rule {
	for protection, flag := range flagOf {
		text, found := strings.CutPrefix(line, flag+" ")
		if pattern, err := ParsePattern(text); found && err == nil {
			return &Rule{Pattern: pattern, Protection: protection, Optional: true}
		}
	}
	return nil
}

// Unlifted returns those of Describe's lines that the settings do not lift.
func (c *Config) Unlifted(lines []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		r := parseDescribed(line)
		return r != nil && r.IsAmong(c.Lifted)
	})
}

// adoptColumns adds a rule for each protected column that has none, and returns the ids of their keys.
func (p *Policy) adoptColumns(definitions []*change.Table, selected func(change.Name) bool) (keyIDs []string) {
	type column struct {
		table change.Name
		name  string
	}
	adopted, tables := map[column]*Rule{}, map[column]map[change.Name]bool{}
	for _, def := range definitions {
		for name, protection := range def.Protections() {
			if !selected(def.Shard) || slices.ContainsFunc(p.lifted, func(l Pattern) bool { return (l.table(def.Name) || l.table(def.Shard)) && l.column(name) }) {
				continue
			}
			at := slices.IndexFunc(def.Columns, func(c change.Column) bool { return c.Name == name })
			if protection == change.Hashed {
				keyIDs = union(keyIDs, def.Columns[at].HashKey)
			}
			if p.For(def.Shard).Of(name) != "" {
				continue
			}
			c := column{def.Name, name}
			if adopted[c] == nil {
				names := map[change.Name]bool{lowered(def.Name): true}
				matches := func(n change.Name) bool { return names[lowered(n)] }
				named := func(other string) bool { return strings.EqualFold(other, name) }
				adopted[c], tables[c] = &Rule{Optional: true, Pattern: Pattern{spell(def.Name, name), matches, named, exactName}}, names
			}
			// Where the rule has changed over time, hashing is the one that suits any column.
			if tables[c][lowered(def.Shard)] = true; adopted[c].Protection == "" || strength[protection] < strength[adopted[c].Protection] {
				adopted[c].Protection = protection
			}
		}
	}
	p.rules = append(p.rules, slices.SortedFunc(maps.Values(adopted), compareRules)...)
	return keyIDs
}
