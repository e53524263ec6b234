package verify

import (
	"context"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
	"github.com/tidemark-cdc/tidemark/services/internal/source/snapshot"
)

const (
	readRows  = 50_000
	readBytes = 4 << 20
	// readsPerSecond divides a limited rate into reads.
	readsPerSecond = 10
)

// rowVisitor takes a row with its key, as history has it. Both are valid only during the call.
type rowVisitor func(key []byte, row *change.Row) error

// scan visits every row that MySQL has in a shard.
func (s *source) scan(ctx context.Context, c *comparison, visit rowVisitor) (err error) {
	defer func() { err = c.discreet(err) }()
	limit := snapshot.Limit{Rows: readRows, Bytes: readBytes}
	if s.RowsPerSecond > 0 {
		limit.Rows = min(readRows, max(1, int(s.RowsPerSecond/readsPerSecond)))
	}
	var chunk snapshot.Chunk
	progress := Progress{Doing: "reading", Shard: c.job.Name, Estimated: c.described.EstimatedRows}
	take := func() error {
		progress.Rows += uint64(chunk.Rows)
		s.tell(progress)
		if err := eachRow(c.guard, &chunk, visit); err != nil {
			return err
		}
		return s.pace(ctx, chunk.Rows)
	}
	s.nextRead = time.Now()
	if !c.keyed() {
		return s.scanWhole(ctx, c.described, limit, &chunk, take)
	}
	ranges, err := s.reader.Split(c.described, 1)
	for _, rest := range ranges {
		for rest != nil && err == nil {
			if rest, err = s.reader.Read(c.described, rest, limit, &chunk); err == nil {
				err = take()
			}
		}
	}
	return err
}

func (s *source) scanWhole(ctx context.Context, table *snapshot.Table, limit snapshot.Limit, chunk *snapshot.Chunk, take func() error) error {
	// The view may have any place in the log.
	view, err := s.reader.OpenWhole(ctx, table, func() (mysql.Position, error) { return mysql.Position{}, nil })
	if err != nil {
		return err
	}
	defer view.Close()
	for more := true; more && err == nil; {
		if more, err = view.Next(limit, chunk); err == nil {
			err = take()
		}
	}
	return err
}

// pace waits out the time that some rows are allowed.
func (s *source) pace(ctx context.Context, rows int) error {
	if s.RowsPerSecond == 0 {
		return ctx.Err()
	}
	// A slow read earns no burst.
	due := s.nextRead.Add(time.Duration(rows) * time.Second / time.Duration(s.RowsPerSecond))
	err := run.Sleep(ctx, time.Until(due))
	s.nextRead = time.Now()
	return err
}

func eachRow(g *protect.Guard, chunk *snapshot.Chunk, visit rowVisitor) (err error) {
	c := change.Change{Op: change.Snapshot, Table: g.Table}
	var scratch protect.Scratch
	var key []byte
	for data := chunk.Data; len(data) > 0 && err == nil; {
		data = data[snapshot.Unpack(&c.After, data):]
		if g.Protects() {
			g.Apply(&c, &scratch)
		}
		key = c.AppendKey(key[:0])
		err = visit(key, &c.After)
	}
	return err
}
