package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

// refusal is a stop for the sake of a column rule, which no gap may get around.
func refusal(format string, args ...any) error { return run.Stopf(format, args...) }

// CheckRules fails if the settings would let protection lapse. stored is a State's ColumnRules.
func (s *Source) CheckRules(stored []byte) error {
	_, _, err := s.policy(stored)
	return err
}

// policy returns nil for a source that has never had rules.
func (s *Source) policy(stored []byte) (*protect.Policy, protect.Succession, error) {
	if !s.cfg.Columns.HasRules() && len(stored) == 0 {
		return nil, protect.Succession{}, nil
	}
	var succession protect.Succession
	policy, err := protect.New(s.cfg.Columns, s.filter.Shards)
	if err == nil {
		succession, err = policy.Restore(stored, s.server.FoldsCase())
	}
	if err != nil {
		return nil, succession, refusal("%w", err)
	}
	return policy, succession, nil
}

// takeUpRules prepares for rules that differ from those of the last run.
func (st *stream) takeUpRules(succession protect.Succession, published bool) error {
	server, ts := st.source.server, &st.tables
	ts.definitions.catalog.ForgetStandIns() // their columns may now be hashed, or clear
	columns, err := server.Columns()
	if err != nil {
		return err
	}
	if len(succession.Added) > 0 {
		end, err := server.End()
		if err == nil {
			err = ts.foresee(succession.Added, columns, st.done.place, end)
		}
		if isUnreadable(err) {
			return refusal("a new column rule needs the rest of the log searched for renamed columns, and that failed: %s. Leave its tables out with --exclude until capture has passed that place", err.Error())
		} else if err != nil {
			return err
		}
		if err := st.source.checkMatches(st.logs.ctx, succession.Added, columns); err != nil {
			return err
		}
	}
	if err := ts.fill(st.done.place, st.ahead); err != nil && !isUnreadable(err) {
		return err
	}
	ts.definitions.catalog.SaveAnew()
	st.shadows = st.shadows.withoutValues(ts.policy)
	return st.reviewTables(succession.Earlier, columns, published)
}

// foresee has new rules protect their columns under the names that those had
// earlier in the log, and adds to an inventory the columns that the log shows.
func (ts *tables) foresee(rules []*protect.Rule, columns protect.Inventory, from binlog.Place, end mysql.Position) error {
	d := &ts.definitions
	if err := d.scanAhead(from, end); err != nil {
		return err
	}
	replayed := catalog.New(d.dialect)
	takeStock(columns, replayed, replayed.Override(d.catalog))
	later := make([]statement.Moves, len(d.later))
	for i, ddl := range d.later {
		later[i] = d.dialect.Moves(ddl.DDL)
		takeStock(columns, replayed, replayed.Apply(ddl.DDL))
	}
	columns.AddFormer(later)
	ts.policy.Foresee(later, rules)
	return nil
}

// included returns the tables in which a new rule must match. An excluded one counts,
// so that a table can be left out for a while and keep its rules.
func included(columns protect.Inventory, filter change.Filter) protect.Inventory {
	filter.Exclude = nil
	return columns.Within(filter.Match)
}

// checkMatches fails for each rule that names no column here nor, if it is shared, in another source.
func (s *Source) checkMatches(ctx context.Context, rules []*protect.Rule, columns protect.Inventory) error {
	var failures []error
	columns = included(columns, s.filter)
	for _, r := range rules {
		if columns.Matches(r, s.filter.Shards) {
			continue
		}
		problem := columns.Within(s.filter.Match).Unmatched(r, s.filter.Shards, " of an included table")
		if r.IsAmong(s.cfg.SharedRules) {
			if matched, err := s.matchesElsewhere(ctx, r); matched {
				continue
			} else if err != nil {
				return fmt.Errorf("%s matches no column of this source, and another must answer for it (or move it to that source's entry): %s", r, err.Error())
			}
		}
		failures = append(failures, refusal("%s", problem))
	}
	return errors.Join(failures...)
}

func (s *Source) matchesElsewhere(ctx context.Context, r *protect.Rule) (matched bool, failure error) {
	for _, peer := range s.cfg.Peers {
		server, err := choose(ctx, peer.MySQL, nil)
		if err != nil {
			failure = err
			continue
		}
		columns, err := server.Columns()
		filter, filterErr := ParseFilter(peer.Include, nil, peer.Shards, server.FoldsCase())
		if server.Close(); included(columns, filter).Matches(r, filter.Shards) {
			return true, nil
		}
		failure = cmp.Or(err, filterErr, failure)
	}
	return false, failure
}

// SurveyRules warns of the rules that protect nothing which is captured now, and
// of foreign keys through which a protected column's values are in a clear one.
func (s *Source) SurveyRules(stored []byte) (found run.Findings) {
	policy, _, err := s.policy(stored)
	if err != nil || !policy.Active() {
		return nil // CheckStart reports it
	}
	columns, err := s.server.Columns()
	if found.Add(err); err != nil {
		return found
	}
	for _, r := range policy.Idle(protect.Inventory(columns).Within(s.filter.Match)) {
		if !r.IsAmong(s.cfg.SharedRules) {
			found.Warn("check it against --include; if its column is gone for good, replace it with --lift-rule", "%s protects no column that is captured now", r)
		}
	}
	references, err := s.server.References()
	found.Add(err)
	for _, pair := range references {
		for i, c := range pair {
			if other := pair[1-i]; s.filter.Match(c.Table) && policy.For(c.Table).Of(c.Column) == "" && policy.For(other.Table).Of(other.Column) != "" {
				found.Warn("give it the same rule", "%s.%s has no column rule, and through a foreign key it holds values of %s.%s, which has", c.Table, c.Column, other.Table, other.Column)
			}
		}
	}
	return found
}

func takeStock(into protect.Inventory, c *catalog.Catalog, names []change.Name) {
	for _, name := range names {
		if t, err := c.Table(name); err == nil {
			for _, column := range t.Columns {
				into.Add(name, column.Name)
			}
		}
	}
}
