package ingest

import (
	"slices"
	"strings"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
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
	return slices.ContainsFunc(all, func(s *tidemarkv1.ShadowTable) bool {
		return isShadow(change.Name{Database: s.GetDatabase(), Table: s.GetTable()}, original, change.ShadowCopy)
	})
}

// isShadow allows for the tools' shortening of long names, and for the
// underscores that they put first.
func isShadow(name, original change.Name, role change.ShadowRole) bool {
	guess, found := change.ShadowOf(name)
	stem, whole := strings.TrimLeft(guess.Table, "_"), strings.TrimLeft(original.Table, "_")
	const nearlyLongest = 60
	return found == role && name.Database == original.Database && (stem == whole || len(name.Table) >= nearlyLongest && strings.HasPrefix(whole, stem))
}

func (all *shadows) follow(st *logged, filter change.Filter) {
	for _, name := range st.Names {
		if _, role := change.ShadowOf(name); role != change.ShadowCopy || filter.Match(name) {
			continue
		}
		next, rest := &tidemarkv1.ShadowTable{Database: name.Database, Table: name.Table}, slices.Clone(*all)
		i := all.index(name)
		if i >= 0 {
			next.Alterations = slices.Clip(rest[i].GetAlterations())
			rest = slices.Delete(rest, i, i+1)
		}
		switch {
		case st.Drops || len(st.Renames) > 0:
		case st.Creates:
			next.Alterations = nil
			rest = append(rest, next)
		case i >= 0 && st.Alteration != "":
			next.Alterations = append(next.Alterations, st.Alteration)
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
		n += len(s.GetDatabase()) + len(s.GetTable()) + len(strings.Join(s.GetAlterations(), ""))
	}
	return n
}

// swaps returns the text to announce for each table whose shadow takes its place.
// It is empty where a table steps aside for a shadow that has yet to follow.
func (all shadows) swaps(st *logged, filter change.Filter) map[change.Name]string {
	texts := map[change.Name]string{}
	for _, r := range st.Renames {
		switch {
		case isShadow(r.To, r.From, change.ShadowOld) && !filter.Match(r.To) && all.has(r.From):
			texts[r.From] = ""
		case isShadow(r.From, r.To, change.ShadowCopy) && !filter.Match(r.From):
			texts[r.To] = st.Text
			if i := all.index(r.From); i >= 0 && len(all[i].GetAlterations()) > 0 {
				texts[r.To] = alterText(r.To, all[i].GetAlterations())
			}
		}
	}
	return texts
}

func alterText(name change.Name, alterations []string) string {
	alter := "ALTER TABLE " + mysql.QuoteTable(name) + " "
	// On a line of its own, the semicolon cannot fall into a comment.
	return alter + strings.Join(alterations, "\n;\n"+alter)
}
