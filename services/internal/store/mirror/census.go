package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

// errIncomplete says that history does not hold a task's changes, or not yet.
var errIncomplete = errors.New("history does not hold what the ledger lists")

// census is what a range of history has for one table.
type census struct {
	count, identity uint64
	runs            []rowRun
	notices         []notice
}

// rowRun is the row changes that name one definition.
type rowRun struct {
	definition  change.Version
	first       moment
	last, count uint64
	hasBefores  bool
}

type notice struct {
	moment
	shard  change.Name
	effect string
}

// survey reads only history's narrow columns, but for the notices. Without final, which
// costs several times as much, a row change that was loaded twice counts twice.
func (a *applier) survey(ctx context.Context, first, last uint64, final bool) (census, error) {
	var c census
	if first > last {
		return c, nil
	}
	name := a.table.Name
	from, dedupe := " FROM "+a.store.cfg.Table("history_rows"), ""
	if final {
		dedupe = " FINAL"
	}
	where := fmt.Sprintf(" WHERE source = %s AND epoch = %d AND gsn BETWEEN %d AND %d AND (database = %s AND table = %s OR table = '' AND has(CAST(%s AS Array(String)), database))",
		clickhouse.Quote(a.task.Source), a.task.Epoch, first, last, clickhouse.Quote(name.Database), clickhouse.Quote(name.Table), literals(a.task.Wide))
	var identity uint64
	var hasNotices bool
	r := rowRun{first: moment{mark: mark{Epoch: a.task.Epoch}, Op: change.DDL}}
	err := a.store.each(ctx, "SELECT table_version, min(gsn), min(uow), toUnixTimestamp64Micro(min(time)), max(gsn), toBool(countIf(op IN ('UPDATE', 'DELETE'))), count(), sum("+history.IdentityHash+")"+from+dedupe+where+
		" GROUP BY table_version ORDER BY min(gsn)"+oneCore,
		[]any{(*uint64)(&r.definition), &r.first.GSN, &r.first.UOW, (*int64)(&r.first.Time), &r.last, &r.hasBefores, &r.count, &identity}, func() error {
			c.count, c.identity, r.first.CommitTime = c.count+r.count, c.identity+identity, r.first.Time
			if hasNotices = hasNotices || r.definition == 0; r.definition != 0 {
				c.runs = append(c.runs, r)
			}
			return nil
		})
	if err == nil && hasNotices {
		n := notice{moment: r.first}
		err = a.store.each(ctx, "SELECT gsn, uow, toUnixTimestamp64Micro(time), toUnixTimestamp64Micro(commit_time), toUInt8(op), shard_database, shard_table, exact"+from+where+
			" AND table_version = 0 ORDER BY gsn LIMIT 1 BY gsn",
			[]any{&n.GSN, &n.UOW, (*int64)(&n.Time), (*int64)(&n.CommitTime), (*uint8)(&n.Op), &n.shard.Database, &n.shard.Table, &n.effect}, func() error {
				c.notices = append(c.notices, n)
				return nil
			})
	}
	if err != nil {
		return c, fmt.Errorf("read history: %w", err)
	}
	return c, nil
}

// runsWithin surveys again only if a run reaches beyond the range.
func (a *applier) runsWithin(ctx context.Context, first, last uint64) ([]rowRun, error) {
	runs := slices.DeleteFunc(slices.Clone(a.census.runs), func(r rowRun) bool { return r.last < first || r.first.GSN > last })
	if !slices.ContainsFunc(runs, func(r rowRun) bool { return r.first.GSN < first || r.last > last }) {
		return runs, nil
	}
	c, err := a.survey(ctx, first, last, false)
	return c.runs, err
}

// definition returns one that a row of history names.
func (k *Keeper) definition(ctx context.Context, version change.Version) (*change.Table, error) {
	if table, found := k.definitions.Load(version); found {
		return table.(*change.Table), nil
	}
	var stored string
	if err := k.store.one(ctx, fmt.Sprintf("SELECT definition FROM %s WHERE version = %d", k.store.cfg.Table("definitions_rows"), uint64(version)), &stored); err != nil {
		return nil, fmt.Errorf("read the table definition %s: %w", version, err)
	}
	if stored == "" {
		return nil, fmt.Errorf("%w: the table definition %s is missing", errIncomplete, version)
	}
	table, err := change.ParseTable([]byte(stored))
	if err == nil {
		k.definitions.Store(version, table)
	}
	return table, err
}
