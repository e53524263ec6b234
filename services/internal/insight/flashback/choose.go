package flashback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

const (
	rowChanges = "op IN ('INSERT', 'UPDATE', 'DELETE')"
	// foundGone is what a repair or a healing published, and so has no share of the log. It
	// has neither the time of the deletion nor, for sure, the row that was deleted.
	foundGone       = "(op = 'DELETE' AND bytes = 0)"
	listedConflicts = 10
)

type history struct {
	cfg  clickhouse.Config
	conn clickhouse.Conn
	// from reads the view, and is followed by conditions.
	from   string
	tables map[uint64]*change.Table
}

func openHistory(ctx context.Context, cfg clickhouse.Config) (*history, error) {
	conn, err := clickhouse.Connect(ctx, cfg)
	return &history{cfg, conn, " FROM " + cfg.Table("history") + " WHERE ", map[uint64]*change.Table{}}, err
}

func (h *history) each(ctx context.Context, query string, visit func() error, targets ...any) error {
	var refusal error
	err := clickhouse.Each(ctx, h.conn, targets, func() error { refusal = visit(); return refusal }, query)
	if err != nil && refusal == nil {
		return fmt.Errorf("search history: %w", err)
	}
	return refusal
}

func (h *history) definition(ctx context.Context, version uint64) (t *change.Table, err error) {
	if h.tables[version] == nil {
		var stored string
		err = h.each(ctx, fmt.Sprint("SELECT definition FROM ", h.cfg.Table("definitions"), " WHERE version = ", version), func() (err error) {
			h.tables[version], err = change.ParseTable([]byte(stored))
			return err
		}, &stored)
	}
	if t = h.tables[version]; t == nil && err == nil {
		err = fmt.Errorf("history lacks the table definition %s", change.Version(version))
	}
	return t, err
}

// named is the condition that a change's logical table is among those asked for.
func (r *Request) named() string {
	conditions := make([]string, len(r.Tables))
	for i, pattern := range r.Tables {
		database, table := pattern.Expressions()
		conditions[i] = "match(database, " + clickhouse.Quote(database) + ") AND match(table, " + clickhouse.Quote(table) + ")"
	}
	return "(" + strings.Join(conditions, " OR ") + ")"
}

// during is the request's conditions but for the tables and the keys.
func (r *Request) during() string {
	conditions := []string{"true"}
	add := func(given bool, condition string, args ...any) {
		if given {
			conditions = append(conditions, fmt.Sprintf(condition, args...))
		}
	}
	add(r.From != 0, "time >= fromUnixTimestamp64Micro(%d)", r.From)
	add(r.To != 0, "time <= fromUnixTimestamp64Micro(%d)", r.To)
	add(r.GTID != "", "lower(gtid) = lower(%s)", clickhouse.Quote(r.GTID))
	add(r.UOW != 0, "uow = %d", r.UOW)
	add(r.Source != "", "source = %s", clickhouse.Quote(r.Source))
	return strings.Join(conditions, " AND ")
}

// choose adds to a row with one of the keys the other half of its key change.
func (p *Plan) choose(ctx context.Context) error {
	r, h := &p.request, p.history
	if p.chosen = rowChanges + " AND NOT " + foundGone + " AND " + r.named() + " AND " + r.during(); r.Keys == nil {
		return nil
	}
	var tables, newest uint64
	err := h.each(ctx, "SELECT uniqExact(database, table), argMax(table_version, time)"+h.from+p.chosen, func() error { return nil }, &tables, &newest)
	switch {
	case err != nil || tables == 0:
		return err
	case tables > 1:
		return fmt.Errorf("a key chooses rows of one table, and %d have changes", tables)
	}
	t, err := h.definition(ctx, newest)
	if err != nil {
		return err
	}
	var columns []string
	for _, i := range t.Key {
		columns = append(columns, t.Columns[i].Name)
	}
	keys, err := r.Keys(columns)
	for i, key := range keys {
		keys[i] = clickhouse.Quote(key)
	}
	const pair = "(source, epoch, gsn - (op = 'INSERT'))"
	keyed := "key IN (" + strings.Join(keys, ", ") + ")"
	p.chosen += " AND (" + keyed + " OR key_change AND " + pair + " IN (SELECT " + pair + h.from + p.chosen + " AND key_change AND " + keyed + "))"
	return err
}

// count fills the plan's scripts.
func (p *Plan) count(ctx context.Context) error {
	if err := p.choose(ctx); err != nil {
		return err
	}
	type group struct {
		source                                     string
		first                                      position
		version, inserts, updates, deletes, rekeys uint64
		from, to                                   int64
	}
	var g group
	var groups []group
	err := p.history.each(ctx, `SELECT source, epoch, min(gsn), table_version, countIf(op = 'INSERT' AND NOT key_change), countIf(op = 'UPDATE'),
		countIf(op = 'DELETE' AND NOT key_change), countIf(op = 'DELETE' AND key_change), toUnixTimestamp64Micro(min(time)), toUnixTimestamp64Micro(max(time))`+
		p.history.from+p.chosen+" GROUP BY source, epoch, table_version ORDER BY source, epoch, min(gsn)", func() error {
		groups = append(groups, g)
		return nil
	}, &g.source, &g.first.epoch, &g.first.gsn, &g.version, &g.inserts, &g.updates, &g.deletes, &g.rekeys, &g.from, &g.to)
	if err != nil || len(groups) == 0 {
		return cmp.Or(err, ErrNothing)
	}
	p.Scripts, p.First, p.Last = nil, change.Micros(groups[0].from), 0
	for _, g := range groups {
		if p.request.UOW != 0 && (g.source != groups[0].source || g.first.epoch != groups[0].first.epoch) {
			return errors.New("more than one stream has that uow: give a period or the source's name too")
		}
		t, err := p.history.definition(ctx, g.version)
		if err != nil {
			return err
		}
		s := p.shard(g.source, t)
		s.Inserts, s.Updates, s.Deletes = s.Inserts+g.inserts, s.Updates+g.updates+g.rekeys, s.Deletes+g.deletes
		s.versions = append(s.versions, &version{Table: t, first: g.first, rewrites: g.inserts+g.deletes+g.rekeys > 0})
		p.First, p.Last = min(p.First, change.Micros(g.from)), max(p.Last, change.Micros(g.to))
	}
	return nil
}

func (p *Plan) shard(source string, t *change.Table) *Shard {
	if n := len(p.Scripts); n == 0 || p.Scripts[n-1].Source != source {
		p.Scripts = append(p.Scripts, &Script{Source: source, tables: map[change.Version]*table{}})
	}
	script := p.Scripts[len(p.Scripts)-1]
	at, found := slices.BinarySearchFunc(script.Shards, t.Shard, func(s *Shard, name change.Name) int {
		return cmp.Or(cmp.Compare(s.Database, name.Database), cmp.Compare(s.Table, name.Table))
	})
	if !found {
		script.Shards = slices.Insert(script.Shards, at, &Shard{Name: t.Shard})
	}
	return script.Shards[at]
}

// since is the condition that a change is to a shard, and no earlier than its first chosen one.
func (s *Shard) since(source string) string {
	return fmt.Sprintf("source = %s AND shard_database = %s AND shard_table = %s AND (epoch, gsn) >= (%d, %d)",
		clickhouse.Quote(source), clickhouse.Quote(s.Database), clickhouse.Quote(s.Table), s.versions[0].first.epoch, s.versions[0].first.gsn)
}

func (p *Plan) warnOfGoneRows(ctx context.Context) error {
	var name change.Name
	var rows uint64
	return p.history.each(ctx, "SELECT database, table, count()"+p.history.from+foundGone+" AND "+p.request.named()+" AND "+p.request.during()+" GROUP BY 1, 2 ORDER BY 1, 2", func() error {
		p.warn("MySQL did not log the deletion of rows that a repair or a healing found gone from %s (%d), so they are left out", name, rows)
		return nil
	}, &name.Database, &name.Table, &rows)
}

// countConflicts finds the keys with a change that is not chosen after one that is.
func (p *Plan) countConflicts(ctx context.Context, source string, s *Shard) error {
	later := s.since(source) + " AND key != '' AND " + rowChanges
	return p.history.each(ctx, fmt.Sprintf(`SELECT count(), groupArraySorted(%d)(key) FROM (
		SELECT key%s%s AND key IN (SELECT key%[2]s%[3]s AND NOT (%[4]s)) GROUP BY key
		HAVING countIf(%[4]s) > 0 AND maxIf((epoch, gsn), NOT (%[4]s)) > minIf((epoch, gsn), %[4]s))
		SETTINGS max_bytes_before_external_group_by = 500000000`, listedConflicts, p.history.from, later, p.chosen),
		func() error { return nil }, &s.Conflicts, &s.ConflictKeys)
}
