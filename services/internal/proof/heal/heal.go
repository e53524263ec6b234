// Package heal finds in history the rows that capture has to read again: those
// that a snapshot did not find, and those that the log gave only in part.
package heal

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

// Finder is safe to share.
type Finder struct {
	cfg  clickhouse.Config
	conn clickhouse.Conn
}

// Open connects.
func Open(ctx context.Context, cfg clickhouse.Config) (*Finder, error) {
	conn, err := clickhouse.Connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return &Finder{cfg, conn}, nil
}

// Close ends the connections.
func (f *Finder) Close() { _ = f.conn.Close() }

// Place is a place in a source's stream. The zero value is before all.
type Place struct{ Epoch, GSN uint64 }

// between is written so that ClickHouse can use history's sort key.
func between(after, upTo Place) string {
	return fmt.Sprintf("(epoch > %d OR epoch = %[1]d AND gsn > %d) AND (epoch < %d OR epoch = %[3]d AND gsn <= %d)", after.Epoch, after.GSN, upTo.Epoch, upTo.GSN)
}

func ofShard(shard change.Name) string {
	return "shard_database = " + clickhouse.Quote(shard.Database) + " AND shard_table = " + clickhouse.Quote(shard.Table)
}

const (
	isRowChange = "op IN ('INSERT', 'UPDATE', 'DELETE', 'SNAPSHOT')"
	// Users' queries come first, and a table of any size spills to disk.
	settings = " SETTINGS max_threads = 1, max_block_size = 8192, max_bytes_before_external_group_by = 268435456, max_bytes_before_external_sort = 268435456"
)

// from selects from a source's history.
func (f *Finder) from(source string, conditions ...string) string {
	return " FROM " + f.cfg.Table("history") + " WHERE source = " + clickhouse.Quote(source) + " AND " + strings.Join(conditions, " AND ")
}

func (f *Finder) each(ctx context.Context, query string, visit func() error, targets ...any) error {
	if err := clickhouse.Each(ctx, f.conn, targets, visit, query+settings); err != nil {
		return fmt.Errorf("search history: %w", err)
	}
	return nil
}

// definitions returns those of the rows that a FROM clause selects.
func (f *Finder) definitions(ctx context.Context, from string) (tables []*change.Table, err error) {
	var stored string
	err = f.each(ctx, "SELECT definition FROM "+f.cfg.Table("definitions")+" WHERE version IN (SELECT table_version"+from+") ORDER BY version", func() error {
		table, err := change.ParseTable([]byte(stored))
		tables = append(tables, table)
		return err
	}, &stored)
	return tables, err
}
