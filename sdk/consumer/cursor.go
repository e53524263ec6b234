package consumer

import (
	"bytes"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/sdk/value"
)

// cursorBytes is about what an empty cursor takes.
const cursorBytes = 512

// identities are those of an entry's changes.
type identities struct {
	prefix      []byte
	first, last uint64
}

// cursor reads one source's records in one partition, a range of the ledger at a time.
//
// A range's records are those of the producer that wrote its first. The ledger proves
// that they are committed, so no other source's open transaction need be waited for.
type cursor struct {
	partition
	// next is the first offset that is not consumed, and last the range's last.
	next, last int64
	// owed is how many more records the ledger counts.
	owed     int64
	producer int64
	started  bool
	ids      identities

	// head is the record at next, while loaded is set. Its gsn outlasts it.
	head   record
	gsn    uint64
	loaded bool

	// batches are fetched and not yet opened. at is the offset of reader's next record.
	batches []byte
	reader  batchReader
	at      int64
	// ahead is for what follows batches, if its answer is set.
	ahead prefetch

	// fetched is the size of the memory that batches is in, and counted what merger.held has of the cursor.
	fetched, counted int
}

func (c *cursor) begin(r *tidemarkv1.PartitionRange, ids identities) {
	if r.GetFirstOffset() < c.next || c.reader.left > 0 || c.loaded {
		c.drop()
	}
	c.next, c.last, c.owed, c.started, c.gsn = r.GetFirstOffset(), r.GetLastOffset(), int64(r.GetCount()), false, 0
	c.ids = ids
}

func (c *cursor) done() bool { return c.next > c.last }

// dry reports whether the cursor needs a fetch to go on.
func (c *cursor) dry() bool {
	return !c.done() && !c.loaded && c.reader.left == 0 && len(c.batches) == 0
}

func (c *cursor) size() int { return cursorBytes + c.fetched + c.ahead.bytes + cap(c.reader.buffer) }

// drop gives up all that can be fetched again.
func (c *cursor) drop() {
	c.head, c.loaded, c.batches, c.fetched, c.reader, c.ahead = record{}, false, nil, 0, batchReader{}, prefetch{}
}

// take keeps the whole batches of an answer, in a copy if other cursors share its memory.
// It returns the offset after them, or zero if there is none.
func (c *cursor) take(batches []byte, shared bool) (end int64) {
	batch, rest := cutBatch(batches)
	for ; batch != nil; batch, rest = cutBatch(rest) {
		var header kmsg.RecordBatch
		if header.ReadFrom(batch) == nil {
			end = header.FirstOffset + int64(header.LastOffsetDelta) + 1
		}
	}
	if c.batches, c.fetched = batches[:len(batches)-len(rest)], len(batches); shared {
		c.batches = bytes.Clone(c.batches)
	}
	return end
}

// pop consumes the head.
func (c *cursor) pop() { c.next, c.owed, c.loaded = c.next+1, c.owed-1, false }

// step goes on until the cursor is loaded, dry or done.
func (c *cursor) step() error {
	for !c.loaded && !c.done() && !c.dry() {
		if c.reader.left == 0 {
			if err := c.openBatch(); err != nil {
				return err
			}
			continue
		}
		raw, err := c.reader.next()
		if c.at++; err == nil && c.at > c.next {
			err = c.load(raw)
		}
		if err != nil {
			return c.unreadable(err)
		}
		// A reader of some tables has no run of gsns that would show it in time.
		if c.loaded && (c.gsn < c.ids.first || c.gsn > c.ids.last || !bytes.HasPrefix(c.head.id, c.ids.prefix)) {
			return fmt.Errorf("%w: offset %d of %s has %.60q, which the ledger does not put there; was the topic made again, or copied?", ErrExpired, c.next, c.partition, c.head.id)
		}
	}
	if !c.done() {
		return nil
	}
	c.head = record{}
	c.reader.close()
	if c.owed != 0 {
		return fmt.Errorf("%w: up to offset %d, %s differs from the ledger's count by %d records; was the topic made again, or copied?", ErrExpired, c.last, c.partition, c.owed)
	}
	return nil
}

func (c *cursor) load(raw []byte) error {
	if err := c.head.parse(raw); err != nil {
		return err
	}
	if string(c.head.format) == topic.CompanionFormat {
		c.pop()
		return nil
	}
	id := c.head.id
	if c.gsn, c.loaded = value.Uint(id[bytes.LastIndexByte(id, '/')+1:]); !c.loaded {
		return fmt.Errorf("the header %s is %.60q, which is no identity", topic.HeaderID, id)
	}
	return nil
}

func (c *cursor) openBatch() error {
	var header kmsg.RecordBatch
	var batch []byte
	batch, c.batches = cutBatch(c.batches)
	if header.ReadFrom(batch) != nil {
		return c.unreadable(errDamagedBatch)
	}
	end := header.FirstOffset + int64(header.LastOffsetDelta) + 1
	if end <= c.next {
		return nil
	}
	if !c.started {
		c.producer, c.started = header.ProducerID, true
	}
	foreign := header.ProducerID != c.producer || header.Attributes&controlBit != 0
	if header.FirstOffset > c.next || !foreign && header.NumRecords != header.LastOffsetDelta+1 {
		return fmt.Errorf("%w: records are missing from offset %d of %s; a topic of changes must not be compacted", ErrExpired, c.next, c.partition)
	}
	if foreign {
		c.next = end
		return nil
	}
	c.at = header.FirstOffset
	if err := c.reader.open(&header, batch); err != nil {
		return c.unreadable(err)
	}
	return nil
}

func (c *cursor) unreadable(cause error) error {
	return &UnreadableError{fmt.Errorf("offset %d of %s cannot be read: %w", c.next, c.partition, cause)}
}
