package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

var (
	// ErrExpired says that changes which were to be read have expired from Kafka or are lost.
	ErrExpired = errors.New("changes are no longer in Kafka")
	// ErrUnknownPosition says that a position is not of this source's stream as Kafka has it.
	ErrUnknownPosition = errors.New("the position is not in the source's stream")
)

// Resumer is a Plugin or a Handler that stores its position with its own data.
type Resumer interface {
	// Resume returns the position that was stored last for a source: a Transaction's or
	// a Watermark's. Only later changes are then given. Where none is stored, it returns
	// the zero ID, and reading begins as for a new group.
	Resume(ctx context.Context, source string) (change.ID, error)
}

// Watermark says how far one source's changes have been given.
type Watermark struct {
	// Position is the end of a transaction. No change at or before it is still to come.
	Position change.ID
	// Time says the same of changes by their Time. It moves even while the source is idle.
	Time change.Micros
	// Retired says that the source has no more changes at all.
	Retired bool
}

// earlier orders the positions of one source.
func earlier(a, b change.ID) bool { return a.Epoch < b.Epoch || a.Epoch == b.Epoch && a.GSN < b.GSN }

func later(a, b change.ID) change.ID {
	if earlier(a, b) {
		return b
	}
	return a
}

// storedPosition asks a Resumer. A position without an epoch is none.
func storedPosition(ctx context.Context, r Resumer, source string) (change.ID, error) {
	at, err := r.Resume(ctx, source)
	if err == nil && (at.Source != source && at.Source != "" || at.Epoch == 0 && at.GSN != 0) {
		err = fmt.Errorf("%w: Resume gave %s for source %s", ErrUnknownPosition, at, source)
	}
	at.Source = source
	return at, err
}

// follows fails unless an entry goes on from a position. ended says that the
// position is known to be where the entry before ended.
func (e *entry) follows(at change.ID, ended bool) error {
	switch {
	case at.Epoch == e.epoch() && e.start().GSN <= at.GSN, e.GetFirstGsn() == 1 && at.Epoch < e.epoch() && (ended || at.Epoch == 0):
		return nil
	case at.Epoch > e.epoch():
		return fmt.Errorf("the ledger goes back from %s to epoch %d; were the clocks of two captures far apart?", at, e.epoch())
	}
	return fmt.Errorf("%w: after %s, the ledger has only what follows %s; clear the stored position or use a new group, and take a snapshot", ErrExpired, at, e.start())
}

// seek returns an offset of the ledger from which it has all that follows a position.
func (l *ledger) seek(ctx context.Context, at change.ID) (int64, error) {
	if at.Epoch == 0 {
		return l.offset(ctx, logStarts)
	}
	// Records can be seen a moment before the entry that was committed with them.
	for waited := false; ; waited = true {
		d, err := l.divide(ctx, func(e *entry) bool { return !earlier(at, e.end()) })
		switch before, after := d.lastEarly, d.firstLate; {
		case err != nil:
			return 0, err
		case before != nil && before.end() == at:
			return before.offset, nil
		case after != nil && after.epoch() == at.Epoch:
			return after.offset, after.follows(at, false)
		case after != nil && before == nil && d.start > 0:
			return 0, after.follows(at, false)
		case after != nil:
			return 0, unknownPosition(at, "the ledger has no such change before epoch %d", after.epoch())
		case before == nil && d.start > 0:
			return d.end, l.checkIsEnd(ctx, at)
		case waited && before == nil:
			return 0, unknownPosition(at, "the ledger is empty")
		case waited:
			return 0, unknownPosition(at, "the ledger ends at %s", before.end())
		}
		if err := sleep(ctx, retryWait); err != nil {
			return 0, err
		}
	}
}

func unknownPosition(at change.ID, format string, args ...any) error {
	return fmt.Errorf("%w: it is %s, and %s; is it from another namespace, or did Kafka lose data?", ErrUnknownPosition, at, fmt.Sprintf(format, args...))
}

// lastCheckpoint returns where the source ended, for when its whole ledger has expired,
// as that of a retired source does.
func (l *ledger) lastCheckpoint(ctx context.Context) (change.ID, error) {
	state := partition{topic: l.cfg.Namespace.State(l.source)}
	var ends places
	if err := l.retry(ctx, func() (err error) { ends, err = l.listOffsets(ctx, stableEnds, state.topic); return err }); err != nil {
		return change.ID{}, err
	}
	var cp *tidemarkv1.Checkpoint
	for span, end := int64(64), ends[state]; cp == nil && end > 0; span, end = 16*span, end-span {
		for from := max(0, end-span); from < end; {
			records, next, err := l.records(ctx, state, from, ledgerBytes)
			if err != nil {
				return change.ID{}, err
			}
			for _, r := range records {
				if found := new(tidemarkv1.Checkpoint); string(r.Key) == topic.KeyCheckpoint && topic.ReadMessage(r, found) == nil {
					cp = found
				}
			}
			from = next
		}
	}
	return change.ID{Source: l.source, Epoch: cp.GetEpoch(), GSN: cp.GetGsn()}, nil
}

func (l *ledger) checkIsEnd(ctx context.Context, at change.ID) error {
	switch last, err := l.lastCheckpoint(ctx); {
	case err != nil, last == at:
		return err
	case last.Epoch != 0 && earlier(last, at):
		return unknownPosition(at, "the source ends at %s", last)
	default:
		return fmt.Errorf("%w: the whole ledger has expired, and %s is not where it ended; clear the stored position or use a new group, and take a snapshot", ErrExpired, at)
	}
}

// positionAt returns the position of a reader that has read the ledger up to an offset.
func (l *ledger) positionAt(ctx context.Context, offset int64) (change.ID, error) {
	switch d, err := l.divide(ctx, func(e *entry) bool { return e.offset < offset }); {
	case err != nil:
		return change.ID{}, err
	case offset < d.start:
		return change.ID{}, fmt.Errorf("%w: the group is at offset %d of %s, which now begins at %d; use a new group, and take a snapshot", ErrExpired, offset, l.topic, d.start)
	case d.lastEarly != nil:
		return d.lastEarly.boundary(), nil
	default:
		return l.oldest(ctx, d)
	}
}

// beginning returns the position of a consumer that has none. It lacks an epoch if
// all that the ledger has, or will have, is to be read.
func (l *ledger) beginning(ctx context.Context) (change.ID, error) {
	since := l.cfg.Since
	d, err := l.divide(ctx, func(e *entry) bool { return !since.IsZero() && e.GetPublished() < since.UnixMicro() })
	switch {
	case err != nil:
		return change.ID{}, err
	case d.lastEarly != nil:
		return d.lastEarly.boundary(), nil
	}
	at, err := l.oldest(ctx, d)
	if err == nil && at.Epoch != 0 {
		l.cfg.OnTrouble(fmt.Errorf("reading begins after %s, as earlier changes have expired; `tidemark snapshot` publishes a table's rows again", at))
	}
	return at, err
}

// oldest returns the first boundary of transactions after which nothing has expired.
func (l *ledger) oldest(ctx context.Context, d division) (change.ID, error) {
	if d.firstLate == nil && d.start > 0 {
		return l.lastCheckpoint(ctx)
	}
	starts, err := l.changeOffsets(ctx, logStarts)
	if err != nil {
		return change.ID{}, err
	}
	// doubtful has the partitions that may lack the records of a later entry.
	doubtful := places{}
	for p, start := range starts {
		if start > 0 {
			doubtful[p] = start
		}
	}
	at, broken := change.ID{Source: l.source}, d.start > 0
	for from := d.start; ; from, d.end = d.end, d.end+1 {
		err := l.scan(ctx, from, d.end, func(e *entry) (bool, error) {
			if broken && at.Epoch == 0 && e.GetFirstGsn() == 1 {
				broken = false
			}
			wanted, _ := l.wanted(e)
			for _, r := range e.GetPartitions() {
				if r.GetFirstOffset() < doubtful[partitionOf(r)] {
					broken = broken || slices.Contains(wanted, r)
				} else {
					delete(doubtful, partitionOf(r))
				}
			}
			if broken {
				at, broken = e.end(), e.unfinished()
			}
			return broken || len(doubtful) > 0, nil
		})
		if err != nil || !broken {
			return at, err
		}
	}
}
