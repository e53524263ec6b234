package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// A partition's fetch has a share of the budget, within these limits.
const smallestFetch, largestFetch = 4 << 10, 2 << 20

// merger puts the records of a ledger entry back in order. One goroutine may use it at a time.
type merger struct {
	*fetcher
	decoder *Decoder
	// budget bounds the bytes that are held, over all partitions and sources.
	budget int

	// cursors keep what was fetched beyond an entry, for the next.
	cursors map[cursorKey]*cursor
	held    int
	// heap has the cursors of the entry in hand, with the lowest gsn first.
	heap     []*cursor
	requests []request
	asking   []*cursor
}

type cursorKey struct {
	source string
	partition
}

// passage is the part of an entry that is to be read, and how far that has come.
type passage struct {
	*entry
	// skip is the last gsn that is not wanted, and last the last that was read.
	skip, last uint64
	// gapless is set if every change is read, and given counts those that were.
	gapless bool
	given   uint64
	visit   func(*change.Change) error
}

// read visits the wanted changes of an entry that are after a position and at most
// upTo. It fails before it passes any that is missing.
func (m *merger) read(ctx context.Context, e *entry, after change.ID, upTo uint64, visit func(*change.Change) error) error {
	p := passage{entry: e, skip: e.GetFirstGsn() - 1, gapless: m.wantsAll(), visit: visit}
	if after.Epoch == e.epoch() {
		p.skip = max(p.skip, after.GSN)
	}
	if p.last = p.skip; after.Epoch > e.epoch() || p.skip >= upTo {
		return nil
	}
	ranges, count := m.wanted(e)
	if err := m.begin(ctx, e, ranges); err != nil {
		return err
	}
	for len(m.heap) > 0 && m.heap[0].gsn <= upTo {
		c := m.heap[0]
		if !c.loaded {
			if err := m.load(ctx, c); err != nil {
				return err
			}
		}
		if err := m.give(ctx, &p, c); err != nil {
			return err
		}
		c.pop()
		if err := m.load(ctx, c); err != nil {
			return err
		}
		m.sink()
	}
	whole := p.skip < e.GetFirstGsn() && upTo == e.end().GSN
	switch {
	case p.gapless && p.last != upTo:
		return fmt.Errorf("%w: the changes up to gsn %d should be where the ledger says, and those after %d are not", ErrExpired, upTo, p.last)
	case whole && len(m.cfg.Topics) == 0 && p.given != count:
		return fmt.Errorf("%w: the ledger counts %d changes of these tables up to %s, and their topics have %d", ErrExpired, count, e.end(), p.given)
	}
	return nil
}

// give decodes a cursor's head, and visits its changes.
func (m *merger) give(ctx context.Context, p *passage, c *cursor) error {
	if c.gsn < p.skip {
		return nil
	}
	changes, err := m.decoder.decode(ctx, &c.head)
	for err != nil {
		if _, unreadable := errors.AsType[*UnreadableError](err); unreadable && c.gsn == p.skip {
			return nil // it was read only in case it held the next change too
		} else if unreadable {
			return c.unreadable(fmt.Errorf("change %s: %w", c.head.id, err))
		}
		if err := m.retryAfter(ctx, err); err != nil {
			return err
		}
		changes, err = m.decoder.decode(ctx, &c.head)
	}
	defer m.decoder.release()
	for i := range changes {
		next := &changes[i]
		if next.GSN == p.skip && next.GSN >= p.GetFirstGsn() {
			continue
		}
		if next.GSN <= p.last || p.gapless && next.GSN != p.last+1 || next.Epoch != p.epoch() || next.Source != p.GetSource() {
			return fmt.Errorf("%w: offset %d of %s has %s, which is not what the ledger puts after gsn %d", ErrExpired, c.next, c.partition, next.ID, p.last)
		}
		p.last, p.given = next.GSN, p.given+1
		if err := p.visit(next); err != nil {
			return err
		}
	}
	return nil
}

func (m *merger) begin(ctx context.Context, e *entry, ranges []*tidemarkv1.PartitionRange) error {
	m.heap = m.heap[:0]
	ids := identities{fmt.Appendf(nil, "%s/%d/", e.GetSource(), e.epoch()), e.GetFirstGsn(), e.end().GSN}
	for _, r := range ranges {
		key := cursorKey{e.GetSource(), partitionOf(r)}
		if m.cursors[key] == nil {
			m.cursors[key] = &cursor{partition: key.partition}
		}
		m.cursors[key].begin(r, ids)
		m.heap = append(m.heap, m.cursors[key])
	}
	for _, c := range m.heap {
		if err := m.load(ctx, c); err != nil {
			return err
		}
	}
	m.heap = slices.DeleteFunc(m.heap, (*cursor).done)
	slices.SortFunc(m.heap, func(a, b *cursor) int { return cmp.Compare(a.gsn, b.gsn) })
	return nil
}

// sink restores the heap after its first cursor has moved.
func (m *merger) sink() {
	if last := len(m.heap) - 1; m.heap[0].done() {
		m.heap[0], m.heap = m.heap[last], m.heap[:last]
	}
	for h, at := m.heap, 0; 2*at+1 < len(h); {
		child := 2*at + 1
		if child+1 < len(h) && h[child+1].gsn < h[child].gsn {
			child++
		}
		if h[at].gsn <= h[child].gsn {
			return
		}
		h[at], h[child], at = h[child], h[at], child
	}
}

// load returns once the cursor is loaded or done.
func (m *merger) load(ctx context.Context, c *cursor) error {
	for {
		if err := c.step(); err != nil {
			return err
		}
		if m.count(c); m.held-c.counted > m.budget {
			m.evict(c)
		}
		if c.loaded || c.done() {
			return nil
		}
		if err := m.refill(ctx, c); err != nil {
			return err
		}
	}
}

func (m *merger) count(c *cursor) {
	size := c.size()
	m.held, c.counted = m.held+size-c.counted, size
}

// refill fetches for a cursor, and for the others whose first record is not yet known.
func (m *merger) refill(ctx context.Context, first *cursor) error {
	share := min(max(m.budget/4/max(len(m.heap), len(m.cursors)/2), smallestFetch), largestFetch)
	keep := func(c *cursor, answer *kmsg.FetchResponseTopicPartition, shared bool) {
		end := c.take(answer.RecordBatches, shared)
		if c.ahead = (prefetch{}); end > c.next && end < answer.HighWatermark && c.fetched > share/2 && c.fetched <= share {
			c.ahead = m.prefetch(ctx, c.partition, end, share)
		}
		m.count(c)
	}
	if ahead := first.ahead; ahead.answer != nil && ahead.offset <= first.next {
		if answer := <-ahead.answer; answer != nil {
			keep(first, answer, false)
			return nil
		}
	}
	m.asking, m.requests = append(m.asking[:0], first), m.requests[:0]
	for _, c := range m.heap {
		if c != first && c.gsn == 0 && c.dry() && c.ahead.answer == nil {
			m.asking = append(m.asking, c)
		}
	}
	for _, c := range m.asking {
		m.requests = append(m.requests, request{partition: c.partition, offset: c.next})
	}
	defer clear(m.requests)
	if err := m.fetch(ctx, m.requests, fetchOptions{bytes: int32(share)}); err != nil {
		return err
	}
	for i, c := range m.asking {
		if answer := m.requests[i].answer; answer != nil {
			keep(c, answer, len(m.asking) > 1)
		}
	}
	return nil
}

// evict drops what will be needed last. That ends without thrashing, since capture
// bounds the bytes of the batches whose changes interleave.
func (m *merger) evict(spared *cursor) {
	due := map[*cursor]uint64{}
	for _, c := range m.heap {
		due[c] = c.gsn
	}
	distance := func(key cursorKey) uint64 {
		if gsn, inHand := due[m.cursors[key]]; inHand && !m.cursors[key].done() {
			return gsn
		}
		return math.MaxUint64
	}
	for _, key := range slices.SortedFunc(maps.Keys(m.cursors), func(a, b cursorKey) int { return cmp.Compare(distance(b), distance(a)) }) {
		c := m.cursors[key]
		if m.held-spared.counted <= m.budget/4*3 {
			return
		} else if c == spared {
			continue
		}
		c.drop()
		m.count(c)
		if _, inHand := due[c]; !inHand {
			m.held -= c.counted
			delete(m.cursors, key)
		}
	}
}
