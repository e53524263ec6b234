package history

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

// IdentityHash and ContentHash are expressions over the view `history` whose
// sums equal those of topic.Tally.
var (
	IdentityHash = hashOf("epoch", "gsn")
	ContentHash  = hashOf("epoch", "gsn", "uow", "toUnixTimestamp64Micro(time)", "toUnixTimestamp64Micro(commit_time)",
		"toInt8(op) + 256 * key_change", hashOf("table_version", "xxh3(shard_database)", "xxh3(shard_table)"),
		"xxh3(key)", "xxh3(before)", "xxh3(after)", "xxh3(exact)", "xxh3(statement)")
)

// hashOf hashes numbers as eight little-endian bytes each.
func hashOf(numbers ...string) string {
	for i, number := range numbers {
		numbers[i] = "reinterpretAsFixedString(toUInt64(" + number + "))"
	}
	return "xxh3(concat(" + strings.Join(numbers, ", ") + "))"
}

// Range is the changes of one epoch from First to Last.
type Range struct {
	Source      string
	Epoch       uint64
	First, Last uint64
}

func (r Range) String() string { return fmt.Sprintf("%s/%d/%d-%d", r.Source, r.Epoch, r.First, r.Last) }

// where names no time, so that a row whose time is wrong is found too.
func (r Range) where() string {
	return fmt.Sprintf(" WHERE source = %s AND epoch = %d AND gsn BETWEEN %d AND %d", clickhouse.Quote(r.Source), r.Epoch, r.First, r.Last)
}

// scan reads from a range of the view, on one thread so that users' queries come first.
func (s *Store) scan(ctx context.Context, r Range, columns, rest string, targets []any, visit func()) error {
	query := "SELECT " + columns + " FROM " + s.table("history") + r.where() + rest + " SETTINGS max_threads = 1"
	if err := clickhouse.Each(ctx, s.conn, targets, func() error { visit(); return nil }, query); err != nil {
		return fmt.Errorf("read %s from history: %w", r, err)
	}
	return nil
}

// Tallies recomputes each table's tally from what users see.
func (s *Store) Tallies(ctx context.Context, r Range) (map[change.Name]topic.Tally, error) {
	tallies := map[change.Name]topic.Tally{}
	var name change.Name
	var t topic.Tally
	return tallies, s.scan(ctx, r, "database, table, count(), sum("+IdentityHash+"), sum("+ContentHash+")", " GROUP BY database, table",
		[]any{&name.Database, &name.Table, &t.Count, &t.Identity, &t.Content}, func() { tallies[name] = t })
}

// EachHash visits the content hash of every row.
func (s *Store) EachHash(ctx context.Context, r Range, visit func(gsn uint64, name change.Name, content uint64)) error {
	var name change.Name
	var gsn, content uint64
	return s.scan(ctx, r, "gsn, database, table, "+ContentHash, "", []any{&gsn, &name.Database, &name.Table, &content}, func() { visit(gsn, name, content) })
}

// Delete removes every copy of some changes within a range.
func (s *Store) Delete(ctx context.Context, r Range, gsns []uint64) error {
	const perStatement = 10_000
	for some := range slices.Chunk(gsns, perStatement) {
		list := strings.ReplaceAll(fmt.Sprint(some), " ", ",")
		if err := s.conn.Exec(ctx, "DELETE FROM "+s.table("history_rows")+r.where()+" AND gsn IN "+list); err != nil {
			return fmt.Errorf("remove damaged rows of %s from history: %w", r, err)
		}
	}
	return nil
}
