// Package history keeps every change in ClickHouse.
package history

import (
	"context"
	"fmt"
	"strings"

	"github.com/ClickHouse/ch-go"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

// Store is Tidemark's database. One goroutine may write through it.
type Store struct {
	cfg  clickhouse.Config
	conn clickhouse.Conn
	bulk *ch.Client
	// defined has the definitions that this store has written.
	defined map[change.Version]bool
	// resumeMerges ends DeferMerges.
	resumeMerges func()
}

// Open connects, and changes nothing.
func Open(ctx context.Context, cfg clickhouse.Config) (*Store, error) {
	conn, err := clickhouse.Connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return &Store{cfg: cfg, conn: conn, defined: map[change.Version]bool{}, resumeMerges: func() {}}, nil
}

// Close ends the connections.
func (s *Store) Close() {
	s.closeBulk()
	_ = s.conn.Close()
}

func (s *Store) closeBulk() {
	if s.bulk != nil {
		_ = s.bulk.Close()
		s.bulk = nil
	}
}

// Identity changes when history's table is dropped and made again.
func (s *Store) Identity(ctx context.Context) (identity string, err error) {
	err = s.conn.QueryRow(ctx, "SELECT toString(uuid) FROM system.tables WHERE database = ? AND name = 'history_rows'", s.cfg.Database).Scan(&identity)
	if err != nil {
		return "", fmt.Errorf("find the table %s.history_rows: %w", s.cfg.Database, err)
	}
	return identity, nil
}

func (s *Store) table(name string) string { return s.cfg.Table(name) }

// Insert returns once a block is on disk, after its tables' definitions so that
// no row names one that is missing. Inserting it again does no harm.
func (s *Store) Insert(ctx context.Context, b *Block) (err error) {
	if b.Rows() == 0 {
		return nil
	}
	if err := s.insertDefinitions(ctx, b.definitions); err != nil {
		return err
	}
	if s.bulk == nil {
		if s.bulk, err = clickhouse.DialBulk(ctx, s.cfg); err != nil {
			return err
		}
	}
	input := b.input()
	err = s.bulk.Do(ctx, ch.Query{
		Body:  "INSERT INTO " + s.table("history_rows") + " " + input.Columns() + " VALUES",
		Input: input,
		Settings: []ch.Setting{
			{Key: "async_insert", Value: "0", Important: true},
			// Old logs can span any number of days.
			{Key: "max_partitions_per_insert_block", Value: "0", Important: true},
			// A block holds no copies for the engine to drop.
			{Key: "optimize_on_insert", Value: "0", Important: true},
			// A block that is sent again after a repair must not be taken for a repeat.
			{Key: "insert_deduplicate", Value: "0", Important: true},
		},
	})
	if err != nil {
		s.closeBulk()
		return fmt.Errorf("insert into %s.history_rows: %w", s.cfg.Database, err)
	}
	return nil
}

func (s *Store) insertDefinitions(ctx context.Context, tables map[change.Version]*change.Table) error {
	var rows [][]any
	for version, t := range tables {
		if !s.defined[version] {
			rows = append(rows, []any{uint64(version), t.Name.Database, t.Name.Table, t.Shard.Database, t.Shard.Table, string(t.Stored())})
		}
	}
	if err := s.insertRows(ctx, "definitions_rows", "version, database, table, shard_database, shard_table, definition", rows); err != nil {
		return err
	}
	for version := range tables {
		s.defined[version] = true
	}
	return nil
}

// Reject is a row of the rejects table.
type Reject struct {
	consumer.Range
	id, reason, key, value string
	headers                [][]any
}

// NewReject copies a rejection.
func NewReject(r *consumer.Rejection) Reject {
	reject := Reject{Range: r.Range, reason: r.Reason.Error()}
	if record := r.Record; record != nil {
		reject.id, reject.key, reject.value = string(topic.Header(record, topic.HeaderID)), string(record.Key), string(record.Value)
		for _, h := range record.Headers {
			reject.headers = append(reject.headers, []any{strings.Clone(h.Key), string(h.Value)})
		}
	}
	return reject
}

// InsertRejects stores what could not be loaded.
func (s *Store) InsertRejects(ctx context.Context, rejects []Reject) error {
	rows := make([][]any, len(rejects))
	for i, r := range rejects {
		rows[i] = []any{r.Topic, r.Partition, r.Start, r.End - 1, r.id, r.reason, r.key, r.value, r.headers}
	}
	return s.insertRows(ctx, "rejects_rows", "topic, partition, first_offset, last_offset, id, reason, key, value, headers", rows)
}

func (s *Store) insertRows(ctx context.Context, table, columns string, rows [][]any) error {
	if err := clickhouse.Insert(ctx, s.conn, s.table(table), columns, rows); err != nil {
		return fmt.Errorf("insert into %s.%s: %w", s.cfg.Database, table, err)
	}
	return nil
}
