package ingest

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

// maxShadowBytes bounds what is remembered of shadow tables, as every checkpoint
// holds it. The swap of one that is forgotten is announced as its RENAME.
const maxShadowBytes = 64 << 10

// shadows are the copies that online schema changes are preparing. Checkpoints
// share the list and its entries, so neither is changed in place.
type shadows []*tidemarkv1.ShadowTable

func (all shadows) index(name change.Name) int {
	return slices.IndexFunc(all, func(s *tidemarkv1.ShadowTable) bool {
		return s.GetDatabase() == name.Database && s.GetTable() == name.Table
	})
}

func (all shadows) has(original change.Name) bool {
	return slices.ContainsFunc(all, func(s *tidemarkv1.ShadowTable) bool { return isCopyOf(s, original) })
}

// awaits reports whether a table has stepped aside for a shadow that has yet to follow.
func (all shadows) awaits(original change.Name) bool {
	return slices.ContainsFunc(all, func(s *tidemarkv1.ShadowTable) bool { return isCopyOf(s, original) && s.GetOriginalAside() != "" })
}

func isCopyOf(s *tidemarkv1.ShadowTable, original change.Name) bool {
	return isShadow(change.Name{Database: s.GetDatabase(), Table: s.GetTable()}, original, change.ShadowCopy)
}

// stepsAside recognises the first half of a swap, which is not announced.
func (all shadows) stepsAside(r statement.Rename, filter change.Filter) bool {
	return isShadow(r.To, r.From, change.ShadowOld) && !filter.Match(r.To) && all.has(r.From)
}

// isShadow allows for the tools' shortening of long names, and for the
// underscores that they put first.
func isShadow(name, original change.Name, role change.ShadowRole) bool {
	guess, found := change.ShadowOf(name)
	stem, whole := strings.TrimLeft(guess.Table, "_"), strings.TrimLeft(original.Table, "_")
	const nearlyLongest = 60
	return found == role && name.Database == original.Database && (stem == whole || len(name.Table) >= nearlyLongest && strings.HasPrefix(whole, stem))
}

func (all *shadows) follow(st *logged, filter change.Filter, policy *protect.Policy, outcome *catalog.Outcome) {
	all.followOriginals(st, filter)
	for _, name := range st.Names {
		if _, role := change.ShadowOf(name); role != change.ShadowCopy || filter.Match(name) {
			continue
		}
		next, rest := &tidemarkv1.ShadowTable{Database: name.Database, Table: name.Table}, slices.Clone(*all)
		i := all.index(name)
		if i >= 0 {
			next.Alterations, next.Copy = slices.Clip(rest[i].GetAlterations()), rest[i].GetCopy()
			rest = slices.Delete(rest, i, i+1)
		}
		switch {
		case st.Drops || len(st.Renames) > 0:
		case st.Creates:
			next.Alterations, next.Copy = nil, catalog.NewCopy()
			rest = append(rest, next)
		case i >= 0 && st.Alteration != "":
			next.Alterations, next.Copy = append(next.Alterations, st.Alteration), outcome.Alter(next.Copy)
			if rules := policy.For(name); rules.Any() {
				next.Copy = catalog.Copy(next.Copy).Without(func(column string) bool { return rules.Of(column) != "" })
			}
			rest = append(rest, next)
		}
		for rest.bytes() > maxShadowBytes {
			rest = rest[1:]
		}
		*all = rest
	}
}

func (all shadows) bytes() (n int) {
	for _, s := range all {
		n += len(s.GetDatabase()) + len(s.GetTable()) + len(s.GetCopy()) + len(strings.Join(s.GetAlterations(), ""))
	}
	return n
}

// followOriginals notes where an original has stepped aside to, until other DDL
// names either of the two.
func (all *shadows) followOriginals(st *logged, filter change.Filter) {
	for i, s := range *all {
		aside := s.GetOriginalAside()
		if slices.ContainsFunc(st.Names, func(n change.Name) bool {
			return isCopyOf(s, n) || n == change.Name{Database: s.GetDatabase(), Table: aside}
		}) {
			aside = ""
		}
		if len(st.Renames) == 1 && isCopyOf(s, st.Renames[0].From) && all.stepsAside(st.Renames[0], filter) {
			aside = st.Renames[0].To.Table
		}
		if aside != s.GetOriginalAside() {
			*all = slices.Clone(*all)
			(*all)[i] = proto.CloneOf(s)
			(*all)[i].OriginalAside = aside
		}
	}
}

// swap is a shadow's taking the place of its original.
type swap struct {
	// text is to be announced. It is empty where a table steps aside for a shadow that has yet to follow.
	text string
	// inherits says that consumers still have the original's rows, and rows what became of them.
	inherits bool
	rows     catalog.Rows
}

// fate corrects that of a renamed table, whose rows are copies of those that had its name.
func (s swap) fate(name change.Name, renamed catalog.Fate) catalog.Fate {
	if s.inherits && !renamed.Gone {
		renamed.From, renamed.Rows = name, catalog.Rows{}
		if len(s.rows.Values) == len(renamed.Columns) {
			renamed.Rows = s.rows
		}
	}
	return renamed
}

// swaps returns those of a statement that the catalogue has yet to follow, by the original's name.
func (all shadows) swaps(st *logged, filter change.Filter, before *catalog.Catalog) map[change.Name]swap {
	swaps := map[change.Name]swap{}
	for n, r := range st.Renames {
		switch {
		case all.stepsAside(r, filter):
			swaps[r.From] = swap{}
		case isShadow(r.From, r.To, change.ShadowCopy) && !filter.Match(r.From):
			var shadow *tidemarkv1.ShadowTable
			if i := all.index(r.From); i >= 0 {
				shadow = all[i]
			}
			s, original := swap{text: st.Text}, r.To
			if len(shadow.GetAlterations()) > 0 {
				s.text = alterText(r.To, shadow.GetAlterations())
			}
			if _, s.inherits = statement.FormerName(st.Renames[:n], r.To); shadow.GetOriginalAside() != "" {
				s.inherits, original.Table = true, shadow.GetOriginalAside()
			}
			// With a comma, ALTER TABLE ... RENAME may do more.
			if former, _ := statement.FormerName(st.Renames, r.To); former == r.From && !strings.ContainsAny(st.Alteration, ","+statement.Cut) {
				s.rows = before.Copied(original, r.From, shadow.GetCopy())
			}
			swaps[r.To] = s
		}
	}
	return swaps
}

func alterText(name change.Name, alterations []string) string {
	alter := "ALTER TABLE " + mysql.QuoteTable(name) + " "
	// On a line of its own, the semicolon cannot fall into a comment.
	return alter + strings.Join(alterations, "\n;\n"+alter)
}
