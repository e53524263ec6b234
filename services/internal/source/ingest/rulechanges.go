package ingest

import (
	"errors"
	"maps"
	"slices"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
)

// rulesChangedText is a comment, so that a consumer which runs DDL comes to no harm.
const rulesChangedText = "/* the column rules of this table changed */"

// reviewTables fails for the tables that the rules do not suit. If the stream has
// published before, it prepares a notice for each that is now protected otherwise.
func (st *stream) reviewTables(earlier *protect.Policy, columns protect.Inventory, published bool) (failures error) {
	ts, c := &st.tables, st.tables.definitions.catalog
	names := map[change.Name]bool{}
	for name := range c.Tables() {
		names[name] = true
	}
	for _, name := range st.source.tables {
		names[st.dialect.Fold(name)] = names[st.dialect.Fold(name)] || isUnknown(c, name)
	}
	for _, name := range slices.SortedFunc(maps.Keys(names), change.Name.Compare) {
		if !names[name] || !st.filter.Match(name) {
			continue
		}
		if earlier.Active() {
			earlier.Derive(name, c.Inputs(name))
		}
		former, effect := ts.former(earlier, name), effectOf(name, c.Untouched(name), st.filter)
		failures = errors.Join(failures, ts.protectEffect(effect, former))
		if takeStock(columns, c, []change.Name{name}); published && ts.policy.For(name).Differs(former.Rules, columns[name]) {
			ts.policy.Announce(protect.Announcement{Table: name, Effect: effect})
		}
	}
	return failures
}

// announceRules tells consumers of a change of rules as if it were DDL.
func (s *sequencer) announceRules() error {
	for a, ok := s.tables.policy.TakeAnnouncement(); ok; a, ok = s.tables.policy.TakeAnnouncement() {
		if !s.filter.Match(a.Table) {
			continue
		}
		it := s.noticeItem(change.DDL, a.Table, s.done.place.Offset)
		it.effect = a.Effect
		s.beginOwn(s.ownTime())
		s.add(it, 1, recordCost+dataCost*a.Effect.Size(), []byte(rulesChangedText))
		s.endOwn()
		unstated := a.Effect.Columns == nil || slices.ContainsFunc(a.Effect.Columns, func(c change.ColumnEffect) bool { return c.Unstated })
		if s.snapshots.streamed(a.Table); unstated && s.snapshots.automatic {
			s.queueSnapshot(a.Table, &tidemarkv1.Snapshot{Reason: "its column rules changed"})
		}
		if s.batch.Cost() >= s.fullCost {
			if err := s.send(s.checkpoint(), true); err != nil {
				return err
			}
		}
	}
	return nil
}

// withoutValues forgets the clauses of the shadows that now have rules.
func (all shadows) withoutValues(policy *protect.Policy) shadows {
	all = slices.Clone(all)
	for i, s := range all {
		if policy.For(change.Name{Database: s.GetDatabase(), Table: s.GetTable()}).Any() {
			all[i] = &tidemarkv1.ShadowTable{Database: s.GetDatabase(), Table: s.GetTable(), OriginalAside: s.GetOriginalAside()}
		}
	}
	return all
}

// checkAfterGap fails if a protected table may have been renamed in what was lost.
func (s *sequencer) checkAfterGap() error {
	if !s.tables.policy.Active() {
		return nil
	}
	server, err := s.logs.connect(s.logs.ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	names, err := server.Tables()
	if err == nil {
		err = s.scanToEnd(server)
	}
	if err != nil {
		return err
	}
	existing := map[change.Name]bool{}
	for _, name := range names {
		existing[lowered(name)] = true
	}
	for _, ddl := range slices.Backward(s.tables.definitions.later) {
		moves := s.dialect.Moves(ddl.DDL)
		for _, r := range slices.Backward(moves.Renames) {
			existing[lowered(r.To)], existing[lowered(r.From)] = false, true
		}
		for _, name := range moves.Dropped {
			existing[lowered(name)] = true
		}
	}
	if err := s.tables.policy.CheckTables(func(name change.Name) bool { return existing[name] || existing[change.Name{Database: name.Database}] }); err != nil {
		return refusal("%w", err)
	}
	return nil
}
