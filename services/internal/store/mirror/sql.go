package mirror

import (
	"context"
	"fmt"
	"maps"
	"strings"

	driver "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/store/typed"
)

var identifierEscapes = strings.NewReplacer(`\`, `\\`, "`", "\\`")

// Identifier quotes the name of a ClickHouse database, table or column.
func Identifier(name string) string { return "`" + identifierEscapes.Replace(name) + "`" }

// querySettings are those of our own queries, which pass no arguments: the driver
// would look for their places within users' names.
var querySettings = func() driver.Settings {
	const spillBytes = 256 << 20
	settings := driver.Settings{
		// Thousands of columns or shards make long statements.
		"max_query_size": 256 << 20, "max_ast_elements": 10_000_000, "max_expanded_ast_elements": 100_000_000,
		"max_bytes_before_external_sort": spillBytes, "max_bytes_before_external_group_by": spillBytes,
		"do_not_merge_across_partitions_select_final": 1, "enable_shared_storage_snapshot_in_query": 1,
		"use_skip_indexes_if_final": 1, "use_skip_indexes_if_final_exact_mode": 0, "use_query_condition_cache": 0,
		"prefer_column_name_to_alias": 1, "transform_null_in": 1, "join_use_nulls": 0, "join_algorithm": "hash",
		"async_insert": 0, "insert_deduplicate": 0, "max_partitions_per_insert_block": 0, "max_partition_size_to_drop": 0,
	}
	maps.Copy(settings, typed.Settings())
	return settings
}()

func (s *Store) exec(ctx context.Context, query string) error {
	return s.conn.Exec(driver.Context(ctx, driver.WithSettings(maps.Clone(querySettings))), query)
}

func (s *Store) each(ctx context.Context, query string, targets []any, visit func() error) error {
	return clickhouse.Each(driver.Context(ctx, driver.WithSettings(maps.Clone(querySettings))), s.conn, targets, visit, query)
}

// one scans the last row of a result, if there is any.
func (s *Store) one(ctx context.Context, query string, targets ...any) error {
	return s.each(ctx, query, targets, func() error { return nil })
}

// listOf spells each item, with commas between.
func listOf[T any](items []T, spell func(i int, item T) string) string {
	spelled := make([]string, len(items))
	for i, item := range items {
		spelled[i] = spell(i, item)
	}
	return strings.Join(spelled, ", ")
}

func numbers(values []uint64) string {
	return "[" + listOf(values, func(_ int, n uint64) string { return fmt.Sprint(n) }) + "]"
}

func literals(values []string) string {
	return "[" + listOf(values, func(_ int, text string) string { return clickhouse.Quote(text) }) + "]"
}

func idsOf(shards []*shard) string {
	return "[" + listOf(shards, func(_ int, s *shard) string { return fmt.Sprint(s.ID) }) + "]"
}

// among returns the condition that a stored row is of one of some shards.
func among(shards []*shard) string { return "shard IN " + idsOf(shards) }

// byShard returns SQL for a value of each stored row's shard, and for any other's.
func byShard(shards []*shard, value func(*shard) string, other string) string {
	if len(shards) == 0 {
		return other
	}
	return fmt.Sprintf("transform(shard, CAST(%s AS Array(UInt64)), [%s], %s)", idsOf(shards), listOf(shards, func(_ int, s *shard) string { return value(s) }), other)
}

func instant(at change.Micros) string {
	return fmt.Sprintf("fromUnixTimestamp64Micro(toInt64(%d), 'UTC')", at)
}

// nested returns a SELECT from another.
func nested(columns, inner string) string { return "SELECT " + columns + " FROM (" + inner + ")" }
