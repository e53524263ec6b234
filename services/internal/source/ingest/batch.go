package ingest

import (
	"fmt"
	"strings"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
	"github.com/tidemark-cdc/tidemark/services/internal/source/snapshot"
)

const (
	// A statement of more than maxRepeatedBytes is whole on its first row only, or
	// a bulk insert would grow with the square of its size.
	maxRepeatedBytes = 1 << 10
	shortenedBytes   = 128
)

// Batch is a run of changes that are numbered but not yet decoded, so that
// batches can be decoded in parallel.
type Batch struct {
	// Checkpoint holds once this batch and those before it are published.
	Checkpoint *tidemarkv1.Checkpoint
	// Backlog says that more of the log was waiting when the batch was closed.
	Backlog bool
	// Catalog is to be stored with the checkpoint, in place of the last of its
	// kind. A whole one also replaces CatalogChanges.
	Catalog, CatalogChanges []byte
	// ColumnRules, unless nil, is to be stored like Catalog, and kept from one epoch to the next.
	ColumnRules []byte
	// Shapes and AllShapes are for the ledger entry.
	Shapes    []*tidemarkv1.Shape
	AllShapes bool
	// SnapshotQueue, unless nil, is to be stored like Catalog. Snapshots and Answers
	// are for the ledger entry, and with AllShapes the former has all that are not over.
	SnapshotQueue []byte
	Snapshots     []*tidemarkv1.Snapshot
	Answers       []*tidemarkv1.SnapshotAnswer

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
	// after is where the stream stood before it.
	after binlog.Place
}

// item is the rows of one event, or one notice.
type item struct {
	table *table
	// reader is nil for rows that a SELECT gave, which are packed and already protected.
	reader *rows.Reader
	effect *change.Effect
	op     change.Op
	// rekeys says that some of its updates change the key.
	rekeys bool
	// shown says that an earlier row carried its statement.
	shown       bool
	transaction int
	gsn         uint64
	offset      uint64
	// framing is the bytes of the log that the item accounts for beside its rows.
	framing        uint64
	firstRow, rows uint32
	// start and end delimit its images, or a notice's text, in the batch's data.
	// The rows' statement lies just before.
	start, end, statementSize int
}

// Changes returns the number of changes.
func (b *Batch) Changes() int { return b.size.changes }

// Cost estimates the memory that the batch and its encoded records take.
func (b *Batch) Cost() int { return b.size.cost }

// Tables visits the table of each event's rows, and of each notice.
func (b *Batch) Tables(visit func(*change.Table) bool) {
	for i := range b.items {
		if !visit(b.items[i].table.definition) {
			return
		}
	}
}

func (b *Batch) reset() {
	*b = Batch{data: b.data[:0], transactions: b.transactions[:0], items: b.items[:0]}
}

// Each decodes the changes into c one after another, and visits each.
func (b *Batch) Each(c *change.Change, visit func(*change.Change) error) error {
	c.Source, c.Epoch, c.Origin.Host = b.source, b.Checkpoint.GetEpoch(), b.host
	current := -1
	var scratch protect.Scratch
	for i := range b.items {
		it := &b.items[i]
		t := &b.transactions[it.transaction]
		if it.transaction != current {
			current = it.transaction
			c.UOW, c.Time, c.CommitTime = t.uow, t.time, t.commitTime
			c.Origin.GTID, c.Origin.File, c.Origin.ServerID, c.Origin.Thread = t.gtid.String(), t.file, t.serverID, t.thread
		}
		c.Table, c.GSN, c.Origin.Position, c.KeyChange = it.table.definition, it.gsn, it.offset, false
		c.Effect = it.effect
		if err := it.each(c, &scratch, b.data[it.start-it.statementSize:it.start], b.data[it.start:it.end], visit); err != nil {
			return stoppedAfter(t.after, fmt.Errorf("at %s:%d: %w", c.Origin.File, it.offset, err))
		}
	}
	return nil
}

func (it *item) each(c *change.Change, scratch *protect.Scratch, statement, data []byte, visit func(*change.Change) error) error {
	if it.op.IsNotice() {
		c.Before.Reset()
		c.After.Reset()
		c.Op, c.Statement, c.Origin.Row, c.Origin.Bytes = it.op, string(data), 0, it.framing
		return visit(c)
	}
	first, later := statementTexts(statement)
	if c.Statement = first; it.shown {
		c.Statement = later
	}
	share := it.framing / uint64(it.rows)
	for row, extra := uint32(0), it.framing%uint64(it.rows); row < it.rows; row, extra = row+1, 0 {
		c.Origin.Row, c.Origin.Bytes = it.firstRow+row, share+extra
		size, err := it.row(c, scratch, data, visit)
		if err != nil {
			return err
		}
		data, c.Statement = data[size:], later
	}
	return nil
}

// statementTexts returns what a statement's first row and its others carry. The
// log does not say which character set it is in.
func statementTexts(statement []byte) (first, later string) {
	if len(statement) == 0 {
		return "", ""
	}
	first = strings.ToValidUTF8(string(statement), "\uFFFD")
	if len(statement) <= maxRepeatedBytes {
		return first, first
	}
	return first, strings.ToValidUTF8(string(statement[:shortenedBytes]), "") + ellipsis
}

// row visits the change of the first row in data, or the two of a key change.
func (it *item) row(c *change.Change, scratch *protect.Scratch, data []byte, visit func(*change.Change) error) (int, error) {
	if it.reader == nil {
		c.Before.Reset()
		c.After.Reset()
		c.Op = it.op
		size := snapshot.Unpack(c.Row(), data)
		err := visit(c)
		c.GSN++
		return size, err
	}
	before, after, err := it.reader.Decode(&c.Before, &c.After, data)
	if c.KeyChange = false; err == nil && it.rekeys {
		_, c.KeyChange, err = it.reader.Measure(data, it.table.key)
	}
	if err != nil {
		return 0, unreadable("a row of %s cannot be decoded: %w", it.table.name, err)
	}
	if it.table.guard.Protects() {
		it.table.guard.Apply(c, scratch)
	}
	if !c.KeyChange {
		c.Op = it.op
		c.Origin.Bytes += uint64(before + after)
		err = visit(c)
		c.GSN++
		return before + after, err
	}
	inserted := c.After
	c.Op, c.After = change.Delete, change.Row{}
	c.Origin.Bytes += uint64(before)
	if err := visit(c); err != nil {
		return 0, err
	}
	c.Before.Reset()
	c.Op, c.After, c.GSN, c.Origin.Bytes = change.Insert, inserted, c.GSN+1, uint64(after)
	err = visit(c)
	c.GSN++
	return before + after, err
}
