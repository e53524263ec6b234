package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

const (
	ledgerBytes = 256 << 10
	probeBytes  = 4 << 10
	ledgerWait  = 500 * time.Millisecond
)

// entry is a ledger entry with its offset.
type entry struct {
	*tidemarkv1.LedgerEntry
	offset int64
}

func (e *entry) epoch() uint64 { return e.GetCheckpoint().GetEpoch() }

// start returns the position before the entry.
func (e *entry) start() change.ID {
	return change.ID{Source: e.GetSource(), Epoch: e.epoch(), GSN: e.GetFirstGsn() - 1}
}

// end returns the position after the entry.
func (e *entry) end() change.ID {
	return change.ID{Source: e.GetSource(), Epoch: e.epoch(), GSN: e.GetCheckpoint().GetGsn()}
}

// unfinished reports whether the entry ends in a transaction that may go on.
func (e *entry) unfinished() bool {
	return e.GetCheckpoint().GetUnfinished() != nil && e.GetCheckpoint().GetRetired() == 0
}

// boundary returns the position after the last whole transaction, which may be in an earlier entry.
func (e *entry) boundary() change.ID {
	at := e.end()
	if e.unfinished() {
		at.GSN -= e.GetCheckpoint().GetUnfinished().GetChanges()
	}
	return at
}

func (e *entry) watermark() Watermark {
	cp := e.GetCheckpoint()
	return Watermark{Position: e.boundary(), Time: change.Micros(max(cp.GetWatermark(), cp.GetRetired())), Retired: cp.GetRetired() != 0}
}

// ledger reads one source's ledger. One goroutine may use it.
type ledger struct {
	*fetcher
	source string
	partition
}

func (s *session) openLedger(source string) (*ledger, error) {
	f, err := s.newFetcher()
	return &ledger{f, source, partition{topic: s.cfg.Namespace.Ledger(source)}}, err
}

func (l *ledger) close() { l.link.Close() }

// offset returns one of the ledger's bounds.
func (l *ledger) offset(ctx context.Context, list offsetLister) (offset int64, err error) {
	err = l.retry(ctx, func() error {
		found, err := l.listOffsets(ctx, list, l.topic)
		offset = found[l.partition]
		return err
	})
	return offset, err
}

// records returns some committed records of a partition, and the offset after them.
// It waits a short while for one.
func (f *fetcher) records(ctx context.Context, p partition, from int64, bytes int32) ([]*kgo.Record, int64, error) {
	requests := []request{{partition: p, offset: from}}
	if err := f.fetch(ctx, requests, fetchOptions{bytes: bytes, committed: true, wait: ledgerWait}); err != nil {
		return nil, 0, err
	}
	options := kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: kgo.ReadCommitted(), Topic: p.topic, Partition: p.number}
	fetched, next := kgo.ProcessFetchPartition(options, requests[0].answer, decompressor, nil)
	if fetched.Err != nil {
		return nil, 0, &UnreadableError{fmt.Errorf("offset %d of %s cannot be read: %w", next, p, fetched.Err)}
	}
	return fetched.Records, next, nil
}

// read is records for entries.
func (l *ledger) read(ctx context.Context, from int64, bytes int32) ([]*entry, int64, error) {
	records, next, err := l.records(ctx, l.partition, from, bytes)
	entries := make([]*entry, len(records))
	for i, r := range records {
		e := &entry{new(tidemarkv1.LedgerEntry), r.Offset}
		if err := topic.ReadMessage(r, e.LedgerEntry); err != nil {
			return nil, 0, &UnreadableError{err}
		}
		if cp := e.GetCheckpoint(); e.GetSource() != l.source || e.GetFirstGsn()-1 > cp.GetGsn() || cp.GetUnfinished().GetChanges() > cp.GetGsn() {
			return nil, 0, &UnreadableError{fmt.Errorf("offset %d of %s is no entry of source %s", r.Offset, l.topic, l.source)}
		}
		entries[i] = e
	}
	return entries, next, err
}

// scan visits the entries from one offset up to another, until visit returns false.
func (l *ledger) scan(ctx context.Context, from, to int64, visit func(*entry) (more bool, err error)) error {
	for bytes := int32(probeBytes); from < to; bytes = ledgerBytes {
		entries, next, err := l.read(ctx, from, bytes)
		if err != nil {
			return err
		}
		for _, e := range entries {
			if e.offset >= to {
				return nil
			}
			if more, err := visit(e); !more || err != nil {
				return err
			}
		}
		from = next
	}
	return nil
}

// first returns the first entry from one offset up to another, or nil.
func (l *ledger) first(ctx context.Context, from, to int64) (found *entry, err error) {
	err = l.scan(ctx, from, to, func(e *entry) (bool, error) {
		found = e
		return false, nil
	})
	return found, err
}

// division is where a ledger's entries stop being early. Either entry may be nil.
type division struct {
	lastEarly, firstLate *entry
	// start and end are the offsets between which the ledger was searched.
	start, end int64
}

// divide finds the division by halving, so that a long ledger takes little longer than a short one.
func (l *ledger) divide(ctx context.Context, early func(*entry) bool) (d division, err error) {
	if d.start, err = l.offset(ctx, logStarts); err != nil {
		return d, err
	}
	if d.end, err = l.offset(ctx, stableEnds); err != nil {
		return d, err
	}
	for low, high := d.start, d.end; low < high; {
		middle := low + (high-low)/2
		switch e, err := l.first(ctx, middle, high); {
		case err != nil:
			return d, err
		case e == nil:
			high = middle
		case early(e):
			d.lastEarly, low = e, e.offset+1
		default:
			d.firstLate, high = e, middle
		}
	}
	return d, nil
}
