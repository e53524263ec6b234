package history

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

// tableWrite is what one transaction did to one table, named so that it is the
// same in a primary's log, in a replica's and in a copy of either. GTIDs alone
// would not do: they start again after a reset.
type tableWrite struct {
	table    change.Name
	gtid     string
	serverID uint32
	commit   change.Micros
	file     string
	position uint64
}

// normal drops the place in the log, unless nothing else tells apart the
// transactions of one second.
func (w tableWrite) normal() tableWrite {
	if w.gtid != "" || w.commit%1e6 != 0 {
		w.file, w.position = "", 0
	}
	return w
}

// Overlap says which source already has a transaction's changes to a table.
type Overlap map[tableWrite]string

// Holder returns the source that has a change, if any.
func (o Overlap) Holder(c *change.Change) (source string, held bool) {
	source, held = o[tableWrite{c.Table.Shard, c.Origin.GTID, c.Origin.ServerID, c.CommitTime, c.Origin.File, c.Origin.Position}.normal()]
	return source, held
}

// Overlap returns what other epochs hold of a block's tables, servers and period.
// The block's changes must be of one epoch.
func (s *Store) Overlap(ctx context.Context, b *Block) (Overlap, error) {
	if b.Rows() == 0 {
		return nil, nil
	}
	servers := slices.Compact(slices.Sorted(slices.Values(slices.Compact(slices.Clone(b.serverID)))))
	query := fmt.Sprintf(`SELECT source, shard_database, shard_table, gtid, server_id, toUnixTimestamp64Micro(commit_time), file, position FROM %s
		WHERE commit_time BETWEEN fromUnixTimestamp64Micro(toInt64(%d)) AND fromUnixTimestamp64Micro(toInt64(%d))
		AND server_id IN %s AND (source != %s OR epoch != %d) AND op != 'SNAPSHOT'`,
		s.table("history_rows"), slices.Min(b.commitTime), slices.Max(b.commitTime),
		strings.ReplaceAll(fmt.Sprint(servers), " ", ","), clickhouse.Quote(b.source.last), b.epoch[0])
	overlap := Overlap{}
	var source string
	var w tableWrite
	targets := []any{&source, &w.table.Database, &w.table.Table, &w.gtid, &w.serverID, (*int64)(&w.commit), &w.file, &w.position}
	err := clickhouse.Each(ctx, s.conn, targets, func() error {
		if b.shardDatabase.has(w.table.Database) && b.shardTable.has(w.table.Table) {
			overlap[w.normal()] = source
		}
		return nil
	}, query)
	if err != nil {
		return nil, fmt.Errorf("look for the same transactions in history: %w", err)
	}
	return overlap, nil
}
