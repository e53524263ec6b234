package mirror

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

const (
	// inspectionPeriod is how often one query checks that every view is as it should be.
	inspectionPeriod = 10 * time.Second
	// minSweep is the fewest rows that are gone for which their table is rewritten.
	minSweep = 1000
)

// scheduleUpkeep finds the tables whose views are amiss or whose past is due to expire.
func (k *Keeper) scheduleUpkeep(lasting, ctx context.Context) error {
	now := time.Now()
	if now.Before(k.nextInspection) {
		return nil
	}
	k.mu.Lock()
	k.nextInspection = now.Add(min(inspectionPeriod, expiryStep(k.state.KeepChanges), expiryStep(k.state.KeepVersions)))
	tables := maps.Clone(k.state.tables)
	k.mu.Unlock()
	found, err := k.store.objects(ctx, "startsWith(database, "+clickhouse.Quote(k.store.cfg.Database+"_")+")")
	if err != nil {
		return fmt.Errorf("list the mirrors' views: %w", err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for name, t := range tables {
		if t.Storage == "" || t != k.state.tables[name] {
			continue
		}
		_, hooked := k.cfg.Hook.Wants[name]
		if changes, versions := k.horizons(t); hooked || changes > t.ChangesFrom || versions > t.VersionsFrom || !t.hasViews(placeOf(k.store.cfg, name), found) {
			k.workerOf(name).upkeep = true
			k.start(lasting, name)
		}
	}
	return nil
}

// expiryStep is how far a horizon moves at a time, since each move makes the views anew.
func expiryStep(keep time.Duration) time.Duration {
	return min(max(keep/10, time.Second), 24*time.Hour)
}

// horizons returns the instants before which a table's changes and closed versions are
// to expire. Neither passes what is applied. It needs the lock.
func (k *Keeper) horizons(t *tableState) (changes, versions change.Micros) {
	applied := change.MicrosOf(time.Now())
	for source, p := range k.state.positions(k.state.work[t.Name]) {
		if t.isFedBy(source) && !p.Retired {
			applied = min(applied, p.Watermark)
		}
	}
	horizon := func(keep time.Duration, old change.Micros) change.Micros {
		if at := min(change.MicrosOf(time.Now().Add(-keep)), applied).Time().Truncate(expiryStep(keep)); change.MicrosOf(at) > max(old, t.Start) {
			return change.MicrosOf(at)
		}
		return old
	}
	return horizon(k.state.KeepChanges, t.ChangesFrom), horizon(k.state.KeepVersions, t.VersionsFrom)
}

// upkeep removes what had expired by the last time, which no reader still asks for,
// and then moves the horizons on.
func (a *applier) upkeep(ctx context.Context) error {
	t := a.table
	a.worker.prepared = 0
	if err := a.prepare(ctx); err != nil {
		return err
	}
	if err := a.callHook(ctx); err != nil {
		return err
	}
	a.mu.Lock()
	changes, versions := a.horizons(t)
	a.mu.Unlock()
	if t.Storage == "" || changes == t.ChangesFrom && versions == t.VersionsFrom {
		return nil
	}
	expired := min(t.ChangesFrom, t.VersionsFrom)
	if err := a.dropExpired(ctx, expired); err != nil {
		return fmt.Errorf("remove what has expired: %w", err)
	}
	t.ChangesFrom, t.VersionsFrom = changes, versions
	t.forget(expired)
	return a.prepare(ctx)
}

func (a *applier) dropExpired(ctx context.Context, expired change.Micros) error {
	storage := a.place.storage()
	var partition string
	var partitions []string
	err := a.store.each(ctx, fmt.Sprintf("SELECT DISTINCT _partition_id FROM %s WHERE sign = 1 AND _partition_value.3 < toYYYYMMDD(%s) OR sign = -1 AND _partition_value.3 < toYYYYMMDD(%s)",
		storage, instant(a.table.ChangesFrom), instant(expired)), []any{&partition}, func() error {
		partitions = append(partitions, partition)
		return nil
	})
	if err != nil || len(partitions) == 0 {
		return err
	}
	if err := a.sweep(ctx, expired); err != nil {
		return err
	}
	return a.store.exec(ctx, "ALTER TABLE "+storage+" "+listOf(partitions, func(_ int, id string) string { return "DROP PARTITION ID " + clickhouse.Quote(id) }))
}

// sweep forgets the rows that are long gone, once they are a tenth of the last versions.
// Each hides older versions until merges have met them all, so those go first.
func (a *applier) sweep(ctx context.Context, expired change.Micros) error {
	if slices.ContainsFunc(a.table.Shards, func(s *shard) bool { return s.Unseen && s.End == nil }) {
		return nil // a row that is gone would be taken for news
	}
	storage, old := a.place.storage(), isLast+" AND since < "+instant(expired)+" AND time < "+instant(expired)
	var gone, all uint64
	if err := a.store.one(ctx, fmt.Sprintf("SELECT countIf(copies = 0 AND %s), count() FROM %s WHERE %s", old, storage, isLast), &gone, &all); err != nil || gone < max(minSweep, all/10) {
		return err
	}
	for _, which := range []string{"copies > 0", "copies = 0"} {
		err := a.store.exec(ctx, fmt.Sprintf("ALTER TABLE %s DELETE IN PARTITION (0, 0, 0) WHERE %s AND %s AND id IN "+
			"(SELECT id FROM %[1]s WHERE %[4]s GROUP BY id HAVING argMax(copies = 0 AND %[3]s, version)) SETTINGS mutations_sync = 1", storage, which, old, isLast))
		if err != nil {
			return err
		}
	}
	return nil
}

// forget drops the shards, layouts and doubts that only what has expired had a use for.
func (t *tableState) forget(before change.Micros) {
	present := t.present()
	t.Shards = slices.DeleteFunc(t.Shards, func(s *shard) bool {
		return s.End != nil && s.End.Time < before && (len(present) != 1 || present[0].shards[0] != s)
	})
	used := map[uint64]bool{}
	for _, s := range t.Shards {
		s.forget(before)
		for _, id := range t.lineage(s.layout()) {
			used[id] = true
		}
	}
	maps.DeleteFunc(t.Layouts, func(id uint64, _ *layout) bool { return !used[id] })
}
