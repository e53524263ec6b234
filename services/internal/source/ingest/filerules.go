package ingest

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
)

// protectFiles is takeUpRules for an import, which has no earlier run but history.
func (s *sequencer) protectFiles(cfg *FilesConfig) (err error) {
	ts := &s.tables
	policy, err := protect.New(cfg.Columns, s.filter.Shards)
	if err != nil {
		return err
	}
	if err := policy.Adopt(cfg.Precedent, s.filter.Match); err != nil || !policy.Active() {
		return err
	}
	ts.policy = policy
	columns, end, err := ts.definitions.latestColumns()
	if err != nil {
		return err
	}
	if err := ts.foresee(policy.Rules(), columns, cfg.Files[0].start(), end); isUnreadable(err) {
		return fmt.Errorf("column rules need the log searched for renamed columns, and that failed: %s. Import each unbroken run of sound files by itself, with --schema FILE if the server's log does not carry on from it", err.Error())
	} else if err != nil {
		return err
	}
	for _, r := range policy.Rules() {
		if !r.Optional && !columns.Matches(r, s.filter.Shards) {
			err = errors.Join(err, errors.New(columns.Within(s.filter.Match).Unmatched(r, s.filter.Shards, "")))
		}
	}
	if err != nil && cfg.Schema == "" && cfg.MySQL == nil {
		return fmt.Errorf("%w\nOnly the tables that the files create are known. %s", err, ts.remedy)
	}
	return err
}

// latestColumns returns those of the server or of a dump from the end, and where the server's log ends.
func (d *definitions) latestColumns() (columns protect.Inventory, end mysql.Position, err error) {
	if d.logs.connect != nil {
		server, err := d.logs.connect(d.logs.ctx)
		if err != nil {
			return nil, end, err
		}
		defer server.Close()
		if columns, err = server.Columns(); err == nil {
			end, err = server.End()
		}
		return columns, end, err
	}
	if columns = (protect.Inventory{}); d.atEnd != nil {
		last, err := d.atEnd()
		if err != nil {
			return nil, end, err
		}
		takeStock(columns, last, slices.Collect(maps.Keys(maps.Collect(last.Tables()))))
	}
	return columns, end, nil
}
