package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
)

const (
	// watermarkWait passes between looks at the loop's progress, and floorsAge between questions to Kafka.
	watermarkWait = 20 * time.Millisecond
	floorsAge     = 250 * time.Millisecond
)

// WatermarkHandler is a Handler that is also told of watermarks.
type WatermarkHandler interface {
	// Watermark adds a watermark to the open batch. Each change that it covers has been
	// given to this handler or rejected, or else stored by a member of its group. So it
	// stays true through a rebalance, and is no further on than the slowest member.
	Watermark(ctx context.Context, w Watermark) error
}

// watermarks follows the ledgers behind the loop of partition mode.
type watermarks struct {
	*consumer
	handler WatermarkHandler
	storing context.Context

	floorsMu sync.Mutex
	floors   floors
	asked    time.Time
}

// floors is what spares a consumer from reading. Its maps are replaced, never changed.
type floors struct {
	committed map[partition]kadm.Offset
	// starts has where reading will begin, in partitions without a committed offset.
	starts places
	// hidden has the topics that cannot be read at all.
	hidden map[string]bool
}

// run returns when ctx has ended, and calls fail before that if it must.
func (w *watermarks) run(ctx context.Context, fail func(error)) {
	var followers sync.WaitGroup
	defer followers.Wait()
	fail(w.discover(ctx, func(source string, late bool) {
		followers.Go(func() { fail(fmt.Errorf("source %s: %w", source, w.follow(ctx, source, late))) })
	}))
}

func (w *watermarks) follow(ctx context.Context, source string, late bool) error {
	l, err := w.openLedger(source)
	if err != nil {
		return err
	}
	defer l.close()
	var last Watermark
	for lost := false; ; lost = true {
		entries, offset, err := w.begin(ctx, l, late, lost)
		for err == nil {
			if err := w.await(ctx, entries, &last); err != nil {
				return err
			}
			entries, offset, err = l.read(ctx, offset, ledgerBytes)
		}
		// The loop reports the records that are gone. Entries that are only cost their watermarks.
		if !errors.Is(err, ErrExpired) {
			return err
		}
		if err := sleep(ctx, retryWait); err != nil {
			return err
		}
	}
}

// begin returns the offset from which to follow a ledger. Where that leaves out entries which may
// not be consumed, the last of them comes too, standing for all that the partitions now hold.
func (w *watermarks) begin(ctx context.Context, l *ledger, late, lost bool) ([]*entry, int64, error) {
	if offset, resumed := w.resumed.ledgers[l.source]; resumed && !lost {
		return nil, offset, nil
	}
	var committed map[partition]kadm.Offset
	if err := w.retry(ctx, func() (err error) { committed, err = w.groupOffsets(ctx); return err }); err != nil {
		return nil, 0, err
	}
	start, err := l.offset(ctx, logStarts)
	if err != nil || !lost && start == 0 && (late || len(committed) == 0 && w.cfg.Since.IsZero()) {
		return nil, 0, err
	}
	d, err := l.divide(ctx, func(*entry) bool { return true })
	if err != nil || d.lastEarly == nil {
		return nil, d.end, err
	}
	ends, err := w.changeOffsets(ctx, logEnds)
	for p, end := range ends {
		d.lastEarly.Partitions = append(d.lastEarly.Partitions, &tidemarkv1.PartitionRange{Topic: p.topic, Partition: p.number, LastOffset: end - 1})
	}
	return []*entry{d.lastEarly}, d.end, err
}

// await gives the watermarks of some entries as their records are consumed.
func (w *watermarks) await(ctx context.Context, entries []*entry, last *Watermark) error {
	for len(entries) > 0 {
		passed, err := w.give(ctx, entries, last)
		if entries = entries[passed:]; err != nil || len(entries) == 0 {
			return err
		}
		if err := sleep(ctx, watermarkWait); err != nil {
			return err
		}
		if err := w.retry(ctx, func() error { return w.refreshFloors(ctx, entries[0]) }); err != nil {
			return err
		}
	}
	return nil
}

// give returns how many entries are consumed, and gives the watermark of the last.
func (w *watermarks) give(ctx context.Context, entries []*entry, last *Watermark) (int, error) {
	w.floorsMu.Lock()
	floors := w.floors
	w.floorsMu.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	unread := func(r *tidemarkv1.PartitionRange) bool {
		p := partitionOf(r)
		read, begun := w.batches.read[p.topic][p.number]
		committed, stored := floors.committed[p]
		next := max(read.Offset, committed.At, w.resumed.starts[p])
		if !begun && !stored {
			next = max(next, floors.starts[p])
		}
		return next <= r.GetLastOffset() && !floors.hidden[p.topic] && w.wantsTopic(p.topic)
	}
	passed := slices.IndexFunc(entries, func(e *entry) bool { return slices.ContainsFunc(e.GetPartitions(), unread) })
	if passed < 0 {
		passed = len(entries)
	}
	if passed == 0 || ctx.Err() != nil || w.batches.err != nil {
		return passed, ctx.Err()
	}
	next := entries[passed-1].watermark()
	if next == *last || earlier(next.Position, w.resumed.positions[next.Position.Source]) {
		return passed, nil
	}
	*last = next
	if err := w.handler.Watermark(ctx, next); err != nil {
		w.batches.fail(err)
		return 0, err
	}
	w.batches.sealIfIdle(w.storing)
	return passed, nil
}

// refreshFloors learns what the group, Config.Since, retention and the ACLs spare this consumer.
func (w *watermarks) refreshFloors(ctx context.Context, waiting *entry) error {
	w.floorsMu.Lock()
	defer w.floorsMu.Unlock()
	if time.Since(w.asked) < floorsAge {
		return nil
	}
	topics, hidden, err := w.visible(ctx, waiting)
	if err != nil {
		return err
	}
	var starts places
	if since := w.cfg.Since; !since.IsZero() && w.resumed.starts == nil {
		starts, err = w.listOffsets(ctx, func(admin *kadm.Client, ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
			return admin.ListOffsetsAfterMilli(ctx, since.UnixMilli(), topics...)
		}, topics...)
	} else if w.cfg.Group == "" && w.resumed.starts == nil {
		starts, err = w.listOffsets(ctx, logStarts, topics...)
	}
	if err != nil {
		return err
	}
	committed, err := w.groupOffsets(ctx)
	if err != nil {
		return err
	}
	merged := places{}
	maps.Copy(merged, w.floors.starts)
	maps.Copy(merged, starts)
	w.floors, w.asked = floors{committed, merged, hidden}, time.Now()
	return nil
}

// visible sorts an entry's wanted topics into those that can be read, and those that are forbidden or long deleted.
func (w *watermarks) visible(ctx context.Context, e *entry) (topics []string, hidden map[string]bool, err error) {
	request, listed := kmsg.NewPtrMetadataRequest(), map[string]bool{}
	for _, r := range e.GetPartitions() {
		if name := r.GetTopic(); !listed[name] && w.wantsTopic(name) {
			listed[name], request.Topics = true, append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
		}
	}
	if len(listed) == 0 {
		return nil, w.floors.hidden, nil
	}
	response, err := request.RequestWith(ctx, w.session.client)
	if err != nil {
		return nil, nil, fmt.Errorf("list Kafka's topics: %w", err)
	}
	hidden = map[string]bool{}
	maps.Copy(hidden, w.floors.hidden)
	old := time.Since(time.UnixMicro(e.GetPublished())) > time.Minute
	for _, t := range response.Topics {
		if t.Topic == nil {
			continue
		}
		if t.ErrorCode == 0 {
			topics = append(topics, *t.Topic)
		}
		hidden[*t.Topic] = t.ErrorCode == kerr.TopicAuthorizationFailed.Code || old && t.ErrorCode == kerr.UnknownTopicOrPartition.Code
	}
	return topics, hidden, nil
}
