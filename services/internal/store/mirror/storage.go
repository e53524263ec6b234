package mirror

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/store/typed"
)

// storageSQL makes the table beneath a mirror's views. Its rows are of three kinds,
// so that one query sees them all at one moment:
//
//	sign  1  a version of a row, at the change that opened it
//	sign -1  the same version, at the change that closed it
//	sign  0  the last version of a row; with no copies, the row is gone
//
// The first two are the log, in order of gsn. The last are in order of key. Whoever
// writes a row of the log writes the same one, so repeats merge away.
//
// A filter on a column of the partition key skips parts before FINAL compares them,
// so the views take nothing of a last version from those.
const storageSQL = `CREATE TABLE IF NOT EXISTS %s
(
    sign        Int8,
    epoch       UInt64 COMMENT 'Zero for a last version',
    place       UInt64 COMMENT 'The gsn; zero for a last version' CODEC(Delta, LZ4),
    %s,
    id          UInt128 COMMENT 'A hash of shard, key and twin; without a key, of shard and values' CODEC(NONE),
    version     UInt128 COMMENT 'Epoch and gsn',
    time        DateTime64(6, 'UTC'),
    commit_time DateTime64(6, 'UTC'),
    uow         UInt64,
    op          UInt8,
    origin      UInt128 COMMENT 'The version that opened it',
    since       DateTime64(6, 'UTC'),
    shard       UInt64,
    layout      UInt64,
    key         String,
    twin        String COMMENT 'The exact values of the key',
    copies      UInt32,
    weight      UInt32 COMMENT 'How many times the changelog shows it',
    ends        Bool COMMENT 'No version follows',
    partial     Bool,
    unfit       Map(String, String),
    INDEX by_key key TYPE bloom_filter(0.005) GRANULARITY 8,
    INDEX by_time time TYPE minmax GRANULARITY 8
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY (sign, epoch, if(sign = 0, 0, toYYYYMMDD(time)))
ORDER BY (place, %s, id, sign)
SETTINGS allow_nullable_key = 1, index_granularity = 1024, min_bytes_for_wide_part = 134217728, auto_statistics_types = '',
    old_parts_lifetime = 60, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1
COMMENT %s`

const (
	isLast = "sign = 0 AND place = 0"
	// maxOrder bounds the key columns that are copied to sort by.
	maxOrder = 4
)

// place is where a logical table's mirror is.
type place struct {
	owner    owner
	database string
}

// owner tells our tables and views from others of the same name.
type owner struct {
	Deployment string      `json:"tidemark"`
	Table      change.Name `json:"mirrors"`
}

// label is the comment of a table or a view of ours.
type label struct {
	owner
	Order  []change.Column `json:"order,omitempty"`
	Digest uint64          `json:"digest,omitempty"`
}

func placeOf(cfg clickhouse.Config, name change.Name) place {
	return place{owner{cfg.Database, name}, cfg.Database + "_" + name.Database}
}

func (p place) qualify(name string) string { return Identifier(p.database) + "." + Identifier(name) }
func (p place) view(suffix string) string  { return p.qualify(p.viewName(suffix)) }
func (p place) storage() string            { return p.qualify(p.storageName()) }
func (p place) storageName() string {
	return fmt.Sprintf("_rows_%016x", xxh3.HashString(encode(p.owner)))
}

func orderColumn(i int) string { return fmt.Sprint("k", i) }

// orderFor chooses the types of the columns that rows are sorted by. Each is computed
// from the text of a row's key alone, so it stays right whatever the key becomes,
// and an integer is given room to grow.
func orderFor(l *layout) (order []change.Column) {
	for _, i := range l.Key[:min(len(l.Key), maxOrder)] {
		c := l.Columns[i]
		if strings.HasSuffix(string(c.Type), "blob") || strings.HasSuffix(string(c.Type), "text") {
			break // too long for an index that is held in memory
		}
		if isInteger(c) {
			c = change.Column{Type: change.BigInt, Unsigned: strings.HasPrefix(typed.Bare(c), "U")}
		}
		c.Name, c.Labels = "", nil
		order = append(order, orNull(c))
	}
	if order == nil {
		return []change.Column{{Type: change.BigInt, Nullable: true}}
	}
	return order
}

func (t *tableState) orderColumns() string {
	return listOf(t.Order, func(i int, _ change.Column) string { return orderColumn(i) })
}

// orderValues returns SQL for the sort columns, given SQL for a key.
func (t *tableState) orderValues(key string) []string {
	values := make([]string, len(t.Order))
	for i, c := range t.Order {
		values[i] = typed.FromText(c, fmt.Sprintf("JSONExtractString(%s, %d)", key, i+1))
	}
	return values
}

// object is a table or a view that ClickHouse has.
type object struct {
	uuid  string
	label label
}

// objects returns those that a condition on system.tables selects, by database and name.
func (s *Store) objects(ctx context.Context, where string) (map[change.Name]object, error) {
	found := map[change.Name]object{}
	var name change.Name
	var uuid, comment string
	return found, s.each(ctx, "SELECT database, name, toString(uuid), comment FROM system.tables WHERE "+where,
		[]any{&name.Database, &name.Table, &uuid, &comment}, func() error {
			o := object{uuid: uuid}
			_ = json.Unmarshal([]byte(comment), &o.label) // any other comment leaves it unowned
			found[name] = o
			return nil
		})
}

func (s *Store) objectsOf(ctx context.Context, p place) (map[change.Name]object, error) {
	names := []string{p.storageName()}
	for _, suffix := range viewSuffixes {
		names = append(names, p.viewName(suffix))
	}
	return s.objects(ctx, "database = "+clickhouse.Quote(p.database)+" AND name IN "+literals(names))
}

// createStorage returns the table that is there afterwards, which another loader may have made.
func (s *Store) createStorage(ctx context.Context, p place, order []change.Column) (object, error) {
	if err := s.exec(ctx, "CREATE DATABASE IF NOT EXISTS "+Identifier(p.database)); err != nil {
		return object{}, err
	}
	columns := listOf(order, func(i int, c change.Column) string { return orderColumn(i) + " " + typed.ClickHouse(c) })
	names := (&tableState{Order: order}).orderColumns()
	if err := s.exec(ctx, fmt.Sprintf(storageSQL, p.storage(), columns, names, clickhouse.Quote(encode(label{owner: p.owner, Order: order})))); err != nil {
		return object{}, err
	}
	found, err := s.objectsOf(ctx, p)
	return found[change.Name{Database: p.database, Table: p.storageName()}], err
}

// addColumns is the only change that the storage ever needs.
func (s *Store) addColumns(ctx context.Context, p place, t *tableState) error {
	missing := t.storedColumns(slices.Collect(maps.Keys(t.Layouts)))
	var name string
	err := s.each(ctx, fmt.Sprintf("SELECT name FROM system.columns WHERE database = %s AND table = '%s'", clickhouse.Quote(p.database), p.storageName()),
		[]any{&name}, func() error { delete(missing, name); return nil })
	if err != nil || len(missing) == 0 {
		return err
	}
	return s.exec(ctx, "ALTER TABLE "+p.storage()+" "+listOf(slices.Sorted(maps.Keys(missing)), func(_ int, name string) string {
		return fmt.Sprintf("ADD COLUMN IF NOT EXISTS %s %s COMMENT %s", name, typed.ClickHouse(missing[name]), clickhouse.Quote(missing[name].Name))
	}))
}
