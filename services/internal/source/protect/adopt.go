package protect

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Adopt adds a rule for each column that some definitions protect, unless it is
// lifted or has one. So an import cannot put in clear what history has protected.
func (p *Policy) Adopt(definitions []*change.Table, selected func(change.Name) bool) error {
	type column struct {
		table change.Name
		name  string
	}
	adopted, tables := map[column]*Rule{}, map[column]map[change.Name]bool{}
	var keyIDs []string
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
	for _, r := range slices.SortedFunc(maps.Values(adopted), compareRules) {
		if r.Protection == change.Hashed && p.key == nil {
			return fmt.Errorf("history has %s hashed, and no hash-key is set: give capture's, leave the table out with --exclude, or import it in clear with --lift-rule %[1]s", r.text)
		}
		p.rules = append(p.rules, r)
	}
	if hashes(p.rules) && keyIDs != nil {
		return p.checkKey("history has hashes under", keyIDs...)
	}
	return nil
}
