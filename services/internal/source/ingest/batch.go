package ingest

import (
	"fmt"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows"
)

// Batch is a run of changes that are numbered but not yet decoded, so that
// batches can be decoded in parallel.
type Batch struct {
	// Checkpoint holds once this batch and those before it are published.
	Checkpoint *tidemarkv1.Checkpoint
	// Backlog says that more of the log was waiting when the batch was closed.
	Backlog bool
	// Shapes and AllShapes are for the ledger entry.
	Shapes    []*tidemarkv1.Shape
	AllShapes bool

	source, host string
	size         batchSize
	data         []byte
	transactions []transaction
	items        []item
}

// batchSize is also a mark to which a batch can be cut back.
type batchSize struct {
	items, changes, cost int
}

// transaction is what the changes of one transaction share.
type transaction struct {
	uow              uint64
	time, commitTime change.Micros
	gtid             binlog.GTID
	file             string
	serverID, thread uint32
}

// item is the rows of one event, or one notice.
type item struct {
	table       *table
	reader      *rows.Reader
	op          change.Op
	transaction int
	gsn         uint64
	offset      uint64
	// framing is the bytes of the log that the item accounts for beside its rows.
	framing        uint64
	firstRow, rows uint32
	// start and end delimit its images, or its statement, in the batch's data.
	start, end int
}

// Changes returns the number of changes.
func (b *Batch) Changes() int { return b.size.changes }

// Cost estimates the memory that the batch and its encoded records take.
func (b *Batch) Cost() int { return b.size.cost }

func (b *Batch) reset() {
	*b = Batch{data: b.data[:0], transactions: b.transactions[:0], items: b.items[:0]}
}

// Each decodes the changes into c one after another, and visits each.
func (b *Batch) Each(c *change.Change, visit func(*change.Change) error) error {
	c.Source, c.Epoch, c.Origin.Host = b.source, b.Checkpoint.GetEpoch(), b.host
	current := -1
	for i := range b.items {
		it := &b.items[i]
		if it.transaction != current {
			current = it.transaction
			t := &b.transactions[current]
			c.UOW, c.Time, c.CommitTime = t.uow, t.time, t.commitTime
			c.Origin.GTID, c.Origin.File, c.Origin.ServerID, c.Origin.Thread = t.gtid.String(), t.file, t.serverID, t.thread
		}
		c.Table, c.GSN, c.Origin.Position = it.table.definition, it.gsn, it.offset
		c.Statement, c.KeyChange = "", false
		if err := it.each(c, b.data[it.start:it.end], visit); err != nil {
			return fmt.Errorf("at %s:%d: %w", c.Origin.File, it.offset, err)
		}
	}
	return nil
}

func (it *item) each(c *change.Change, data []byte, visit func(*change.Change) error) error {
	c.Before.Reset()
	c.After.Reset()
	if it.op.IsNotice() {
		c.Op, c.Statement, c.Origin.Row, c.Origin.Bytes = it.op, string(data), 0, it.framing
		return visit(c)
	}
	share := it.framing / uint64(it.rows)
	for row, extra := uint32(0), it.framing%uint64(it.rows); row < it.rows; row, extra = row+1, 0 {
		c.Origin.Row, c.Origin.Bytes = it.firstRow+row, share+extra
		size, err := it.row(c, data, visit)
		if err != nil {
			return err
		}
		data = data[size:]
	}
	return nil
}

// row visits the change of the first row in data, or the two of a key change.
func (it *item) row(c *change.Change, data []byte, visit func(*change.Change) error) (int, error) {
	before, after, err := it.reader.Decode(&c.Before, &c.After, data)
	if err != nil {
		return 0, unreadable("a row of %s cannot be decoded: %w", it.table.name, err)
	}
	if c.KeyChange = false; it.op == change.Update {
		_, c.KeyChange, _ = it.reader.Measure(data, it.table.key) // it has just been decoded
	}
	if !c.KeyChange {
		return before + after, one(c, it.op, before+after, visit)
	}
	inserted := c.After
	c.After = change.Row{}
	err = one(c, change.Delete, before, visit)
	if c.After = inserted; err != nil {
		return 0, err
	}
	c.Before.Reset()
	c.Origin.Bytes = 0
	return before + after, one(c, change.Insert, after, visit)
}

func one(c *change.Change, op change.Op, size int, visit func(*change.Change) error) error {
	c.Op = op
	c.Origin.Bytes += uint64(size)
	err := visit(c)
	c.GSN++
	return err
}
