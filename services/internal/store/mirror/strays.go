package mirror

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

// Most damage to the storage goes when the row is published again. This file is for the rest.

// Unlisted returns the names that the view has rows under, and that are none of the table's shards.
func (s *Store) Unlisted(ctx context.Context, table Table) (shards []Shard, err error) {
	if table.state == nil || table.state.Storage == "" {
		return nil, nil
	}
	listed := listOf(append([]Shard{{Source: "/"}}, table.Shards...), func(_ int, s Shard) string { // no source has that name
		return fmt.Sprintf("(%s, %s, %s)", clickhouse.Quote(s.Source), clickhouse.Quote(s.Name.Database), clickhouse.Quote(s.Name.Table))
	})
	const names = "_source, _shard_database, _shard_table"
	var found Shard
	err = s.each(ctx, fmt.Sprintf("SELECT DISTINCT %s FROM %s WHERE (%[1]s) NOT IN [%[3]s]", names, table.Current(), listed),
		[]any{&found.Source, &found.Name.Database, &found.Name.Table}, func() error {
			shards = append(shards, found)
			return nil
		})
	return shards, table.explain(err)
}

// RestoreColumns adds, empty, the stored columns that someone has dropped.
func (s *Store) RestoreColumns(ctx context.Context, table Table) error {
	if table.state == nil || table.state.Storage == "" {
		return nil
	}
	return s.addColumns(ctx, table.place, table.state)
}

// RemoveStrays deletes the last versions that no change wrote and none could replace:
// a shard's that are filed under another key or are from the future, and those of no shard.
func (s *Store) RemoveStrays(ctx context.Context, table Table, of Shard) (removed uint64, err error) {
	t := table.state
	if t == nil || t.Storage == "" {
		return 0, nil
	}
	// A later row may be of a shard that the state is yet to list.
	settled := change.Micros(math.MaxInt64)
	for _, p := range table.Sources {
		if !p.Retired {
			settled = min(settled, p.Watermark)
		}
	}
	strays := []string{fmt.Sprintf("shard NOT IN %s AND copies > 0 AND time <= %s", idsOf(t.Shards), instant(settled))}
	if own := t.live(of.Source, of.Name); own != nil && own.layout() != 0 {
		wrong, err := s.futureVersions(ctx, table, own)
		if err != nil {
			return 0, err
		}
		if !t.Layouts[own.layout()].keyless() {
			wrong = append(wrong, "id != "+keyedID)
			for i, value := range t.orderValues("key") {
				wrong = append(wrong, fmt.Sprintf("ifNull(toString(%s), '') != ifNull(toString(%s), '')", orderColumn(i), value))
			}
		}
		if wrong != nil {
			strays = append(strays, among([]*shard{own})+" AND ("+strings.Join(wrong, " OR ")+")")
		}
	}
	where := " WHERE " + isLast + " AND (" + strings.Join(strays, " OR ") + ")"
	if err = s.one(ctx, "SELECT count() FROM "+table.Storage()+where, &removed); err == nil && removed > 0 {
		err = s.exec(ctx, "ALTER TABLE "+table.Storage()+" DELETE IN PARTITION (0, 0, 0)"+where+" SETTINGS mutations_sync = 1")
	}
	if err != nil {
		return 0, fmt.Errorf("remove stray rows from %s: %w", table.Storage(), err)
	}
	return removed, nil
}

// futureVersions returns a condition for a shard's last versions that are beyond all of history, if it has any.
func (s *Store) futureVersions(ctx context.Context, table Table, own *shard) (conditions []string, err error) {
	const most = 100_000
	applied := table.Sources[own.Source]
	known := mark{applied.Epoch, applied.GSN}
	var versions []mark
	var m mark
	query := fmt.Sprintf("SELECT toUInt64(bitShiftRight(version, 64)), toUInt64(version) FROM %s WHERE %s AND %s AND version > %s ORDER BY version DESC LIMIT %d",
		table.Storage(), isLast, among([]*shard{own}), known.sql(), most)
	if err := s.each(ctx, query, []any{&m.Epoch, &m.GSN}, func() error { versions = append(versions, m); return nil }); err != nil || versions == nil {
		return nil, table.explain(err)
	}
	// Asked second, history has every change that wrote one of them.
	query = fmt.Sprintf("SELECT epoch, gsn FROM %s WHERE source = %s ORDER BY source DESC, epoch DESC, gsn DESC LIMIT 1", s.cfg.Table("history_rows"), clickhouse.Quote(own.Source))
	if m = known; s.one(ctx, query, &m.Epoch, &m.GSN) != nil || m.compare(known) < 0 {
		return nil, nil //nolint:nilerr // in doubt, nothing is deleted
	}
	if versions = slices.DeleteFunc(versions, func(v mark) bool { return v.compare(m) <= 0 }); len(versions) == 0 {
		return nil, nil
	}
	return []string{"version IN [" + listOf(versions, func(_ int, v mark) string { return v.sql() }) + "]"}, nil
}
