package consumer

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// shortPartition is a length that is quicker to read than to find a place in, and
// shortLedger one that is read whole in any case.
const shortPartition, shortLedger = 10_000, 10_000

// resumption is where partition mode goes on from a Resumer's positions. It is empty without one.
type resumption struct {
	// positions and the offsets of the ledgers are by source.
	positions map[string]change.ID
	ledgers   map[string]int64
	// starts has the first offset in each partition that may follow a position.
	starts places
}

func (s *session) resumption(ctx context.Context, resumer Resumer) (r resumption, err error) {
	logStart, err := s.changeOffsets(ctx, logStarts)
	if err != nil {
		return r, err
	}
	// Listed before the ledgers are, so that those have an entry for every record below.
	starts, err := s.changeOffsets(ctx, stableEnds)
	if err != nil {
		return r, err
	}
	var sources []string
	if err := s.retry(ctx, func() (err error) { sources, _, err = s.list(ctx); return err }); err != nil {
		return r, err
	}
	r = resumption{map[string]change.ID{}, map[string]int64{}, starts}
	for _, source := range sources {
		if err := s.resumeSource(ctx, &r, resumer, source, logStart); err != nil {
			return r, fmt.Errorf("source %s: %w", source, err)
		}
	}
	return r, nil
}

// resumeSource lowers the starts to the first records that follow a source's position.
func (s *session) resumeSource(ctx context.Context, r *resumption, resumer Resumer, source string, logStart places) error {
	l, err := s.openLedger(source)
	if err != nil {
		return err
	}
	defer l.close()
	at, err := storedPosition(ctx, resumer, source)
	if err == nil && at.Epoch == 0 {
		at, err = l.beginning(ctx)
	}
	if err != nil {
		return err
	}
	from, err := l.seek(ctx, at)
	if err != nil {
		return err
	}
	to, err := l.offset(ctx, logEnds)
	if err != nil {
		return err
	}
	r.positions[source], r.ledgers[source] = at, from

	// unseen has the partitions in which no later record has been found, and long those of them that are worth the search.
	unseen, long := map[partition]bool{}, map[partition]bool{}
	for p, start := range r.starts {
		if unseen[p] = true; logStart[p] > 0 || start > shortPartition {
			long[p] = true
		}
	}
	return l.scan(ctx, from, to, func(e *entry) (bool, error) {
		wanted, _ := s.wanted(e)
		for _, written := range wanted {
			p, first := partitionOf(written), written.GetFirstOffset()
			if !unseen[p] || !earlier(at, e.end()) {
				continue
			}
			if first < logStart[p] {
				return false, fmt.Errorf("%w: what follows %s is at offset %d of %s, which now begins at %d; clear the stored position, and take a snapshot", ErrExpired, at, first, p, logStart[p])
			}
			r.starts[p] = min(r.starts[p], first)
			delete(unseen, p)
			delete(long, p)
		}
		if len(long) > 0 || e.offset-from < shortLedger {
			return true, nil
		}
		for p := range unseen {
			r.starts[p] = logStart[p]
		}
		return false, nil
	})
}

// trim leaves out the records before the partition's start. It notes in seeks a partition that is still short of it.
func (r *resumption) trim(p *kgo.FetchTopicPartition, seeks places, begun bool) error {
	at := partition{p.Topic, p.Partition}
	start, resumed := r.starts[at]
	if !resumed || len(p.Records) == 0 {
		return nil
	}
	if !begun && p.LogStartOffset > start {
		return fmt.Errorf("%w: offset %d of %s expired as reading began", ErrExpired, start, at)
	}
	for len(p.Records) > 0 && p.Records[0].Offset < start {
		p.Records = p.Records[1:]
	}
	if len(p.Records) == 0 {
		seeks[at] = start
	}
	return nil
}
