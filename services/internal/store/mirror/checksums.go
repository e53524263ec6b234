package mirror

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

// A row's hash is of its key, and then of each text with one of two bytes that UTF-8 never has.
const (
	afterValue = 0xFF
	afterNull  = afterValue - 1
)

// Hasher hashes rows as ClickHouse does those of the views.
type Hasher struct{ buffer []byte }

// Hash takes history's key, which is empty in a table with none.
func (h *Hasher) Hash(key []byte, row *change.Row) uint64 {
	b := h.buffer[:0]
	b = append(b, key...)
	for i := range row.Len() {
		if row.State(i) == change.Value {
			b = append(append(b, row.Value(i)...), afterValue)
		} else {
			b = append(b, afterNull)
		}
	}
	h.buffer = b
	return xxh3.Hash(b)
}

func (t Table) rowHash(shard Shard) string {
	return "xxh3(concat(_key, " + listOf(t.Texts(shard), func(_ int, text string) string {
		return fmt.Sprintf("ifNull(%s, ''), char(%d - isNull(%[1]s))", text, afterValue)
	}) + "))"
}

// KeyHash puts a row in the chunk KeyHash % chunks. One with no key goes by its hash.
func KeyHash(key []byte, rowHash uint64) uint64 {
	if len(key) == 0 {
		return rowHash
	}
	return xxh3.Hash(key)
}

func (t Table) chunkOf(shard Shard, chunks int) string {
	if len(shard.Definition.Key) == 0 {
		return fmt.Sprintf("toUInt64(%s %% %d)", t.rowHash(shard), chunks)
	}
	return fmt.Sprintf("toUInt64(xxh3(_key) %% %d)", chunks)
}

// Checksum sums up a chunk's rows. Unlike XOR, a sum does not let equal rows cancel.
type Checksum struct{ Rows, Sum uint64 }

// Add takes in a row's hash.
func (c *Checksum) Add(hash uint64) { c.Rows, c.Sum = c.Rows+1, c.Sum+hash }

// Checksums returns those of a shard's current rows, as the view shows them to users.
func (s *Store) Checksums(ctx context.Context, table Table, shard Shard, chunks int) ([]Checksum, error) {
	sums := make([]Checksum, chunks)
	var chunk uint64
	var sum Checksum
	query := fmt.Sprintf("SELECT %s, count(), sum(%s) FROM %s WHERE %s GROUP BY 1", table.chunkOf(shard, chunks), table.rowHash(shard), table.Current(), table.InShard(shard))
	return sums, table.explain(s.each(ctx, query, []any{&chunk, &sum.Rows, &sum.Sum}, func() error {
		sums[chunk] = sum
		return nil
	}))
}

func (t Table) explain(err error) error {
	if err != nil {
		return fmt.Errorf("read the mirror of %s: %w", t.Name, err)
	}
	return nil
}

// Hashed is a current row if Sign is zero, and otherwise a row of the changelog.
type Hashed struct {
	Key       string
	Hash, GSN uint64
	Sign      int8
}

// Hashes visits the current rows in the marked chunks, and then their changes after a
// position. The log is written first, so it has whatever the rows reflect.
func (s *Store) Hashes(ctx context.Context, table Table, shard Shard, marked []bool, since Position, visit func(*Hashed) error) error {
	where := table.InShard(shard)
	if slices.Contains(marked, false) {
		var chunks []uint64
		for i, wanted := range marked {
			if wanted {
				chunks = append(chunks, uint64(i))
			}
		}
		where += " AND " + table.chunkOf(shard, len(marked)) + " IN " + numbers(chunks)
	}
	var h Hashed
	read := func(sign, view, where string) error {
		query := fmt.Sprintf("SELECT _key, %s, _gsn, toInt8(%s) FROM %s WHERE %s", table.rowHash(shard), sign, view, where)
		return table.explain(s.each(ctx, query, []any{&h.Key, &h.Hash, &h.GSN, &h.Sign}, func() error { return visit(&h) }))
	}
	if err := read("0", table.Current(), where); err != nil {
		return err
	}
	return read("sign(_sign)", table.Changes(), where+" AND "+since.after())
}

func (p Position) after() string { return fmt.Sprintf("_epoch = %d AND _gsn > %d", p.Epoch, p.GSN) }

// RowsSince visits the key and the values of each version that some rows have had since a position.
func (s *Store) RowsSince(ctx context.Context, table Table, shard Shard, keys []string, since Position, visit func(*Row) error) error {
	if len(keys) == 0 {
		return nil
	}
	row := Row{Values: make([]*string, len(shard.Definition.Columns))}
	for _, from := range []string{table.Current() + " WHERE ", table.Changes() + " WHERE " + since.after() + " AND "} {
		query := "SELECT _key, " + strings.Join(table.Texts(shard), ", ") + " FROM " + from + table.InShard(shard) + " AND _key IN " + literals(keys)
		err := s.each(ctx, query, append([]any{&row.Key}, pointersTo(row.Values)...), func() error {
			defer clear(row.Values)
			return visit(&row)
		})
		if err != nil {
			return table.explain(err)
		}
	}
	return nil
}

// RowsByHash visits the current rows that have some hashes.
func (s *Store) RowsByHash(ctx context.Context, table Table, shard Shard, hashes []uint64, visit func(*change.Row) error) error {
	if len(hashes) == 0 {
		return nil
	}
	return s.Rows(ctx, table, shard, Filter{Where: table.rowHash(shard) + " IN " + numbers(hashes)}, func(row *Row) error { return visit(new(rowOf(row.Values))) })
}

// Mismatches says how a shard's columns and key differ from MySQL's, where that shows in its rows.
func (s Shard) Mismatches(def *change.Definition) (found []string) {
	for _, c := range def.Columns {
		if i := indexOf(s.Definition.Columns, c.Name); i < 0 {
			found = append(found, "the mirror lacks the column "+c.Name)
		} else if own := s.Definition.Columns[i]; formOf(own) != formOf(c) {
			found = append(found, fmt.Sprintf("the column %s is %s in MySQL and %s in the mirror", c.Name, c.SQLType(), own.SQLType()))
		}
	}
	for _, c := range s.Definition.Columns {
		if indexOf(def.Columns, c.Name) < 0 {
			found = append(found, "MySQL lacks the column "+c.Name)
		}
	}
	keyOf := func(def *change.Definition) string {
		return listOf(def.Key, func(_, column int) string { return def.Columns[column].Name })
	}
	if keyOf(def) != keyOf(s.Definition) {
		found = append(found, fmt.Sprintf("the key is (%s) in MySQL and (%s) in the mirror", keyOf(def), keyOf(s.Definition)))
	}
	return found
}

// Reading reports whether a snapshot of a shard is running.
func (t Table) Reading(shard Shard) bool {
	if t.state == nil {
		return false
	}
	s := t.state.live(shard.Source, shard.Name)
	return s != nil && s.Reading
}

// Selection returns which tables a source captured, as of the last Overview.
func (s *Store) Selection(source string) (filter change.Filter, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seen.Sources[source] == nil {
		return filter, false
	}
	return s.seen.Sources[source].filter()
}

// AlteredSince reports whether history has DDL that may concern a table, after some
// positions. History is ahead of the views, and they of what Overview says.
func (s *Store) AlteredSince(ctx context.Context, name change.Name, positions map[string]Position) (altered bool, err error) {
	var after []string
	for source, p := range positions {
		after = append(after, fmt.Sprintf("source = %s AND epoch = %d AND gsn > %d", clickhouse.Quote(source), p.Epoch, p.GSN))
	}
	query := fmt.Sprintf("SELECT toBool(count()) FROM %s WHERE (%s) AND op IN ('DDL', 'TRUNCATE') AND database IN ('', %s) AND table IN ('', %s)",
		s.cfg.Table("history_rows"), strings.Join(after, " OR "), clickhouse.Quote(name.Database), clickhouse.Quote(name.Table))
	if err := s.one(ctx, query, &altered); err != nil {
		return false, fmt.Errorf("read history: %w", err)
	}
	return altered, nil
}
