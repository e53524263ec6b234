package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	shortFetchWait = 100 * time.Millisecond
	// drainTime is how long the last batch may take to store once Run's context ends.
	drainTime = 10 * time.Second
	// pollRecords keeps a rebalance from waiting long for the loop.
	pollRecords = 4096
	// changeBytes is what a change counts for beside its rows and its statement.
	changeBytes = 64
	// keptBytes is the largest change whose memory is kept for the next.
	keptBytes = 16 << 20
)

type consumer struct {
	*session
	handler Handler
	client  *kgo.Client
	decoder *Decoder
	resumed resumption

	// mu keeps the group's callbacks out while the loop uses the handler.
	mu      sync.Mutex
	batches batcher
}

// Run delivers changes to handler, each partition's in order, until ctx ends or something
// fails. When ctx ends it stores the open batch, commits its offsets and returns nil.
// A group's members share out the partitions.
func Run(ctx context.Context, cfg Config, handler Handler) error {
	resumer, resumes := handler.(Resumer)
	if resumes && cfg.Group != "" {
		return errors.New("a Handler that is a Resumer cannot be in a group, as a source's position covers all partitions: leave Config.Group empty, or use RunTransactions")
	}
	s, err := newSession(cfg)
	if err != nil {
		return err
	}
	defer s.client.Close()
	c := &consumer{session: s, handler: handler, decoder: s.newDecoder()}
	if err = s.reach(ctx); err == nil && resumes {
		c.resumed, err = s.resumption(ctx, resumer)
	}
	if err == nil {
		return c.run(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (c *consumer) run(ctx context.Context) error {
	polling, stop := context.WithCancel(ctx)
	defer stop()
	storing, abandon := withGrace(polling)
	defer abandon()
	fail := func(err error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if polling.Err() == nil {
			abandon()
			c.batches.fail(err)
			stop()
		}
	}

	// The group's callbacks can run before the client is returned.
	c.mu.Lock()
	client, err := c.dial(c.options(storing)...)
	if err != nil {
		c.mu.Unlock()
		return err
	}
	c.client = client
	c.batches = batcher{cfg: c.cfg, handler: c.handler, stored: client.MarkCommitOffsets, failed: stop}
	c.mu.Unlock()
	defer client.CloseAllowingRebalance()

	var following sync.WaitGroup
	if handler, ok := c.handler.(WatermarkHandler); ok {
		following.Go(func() { (&watermarks{consumer: c, handler: handler, storing: storing}).run(polling, fail) })
	}
	for polling.Err() == nil {
		if err := c.poll(polling, storing); err != nil {
			fail(err)
		}
	}
	following.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.batches.drain(storing)
}

func (c *consumer) options(storing context.Context) []kgo.Opt {
	start := kgo.NewOffset().AtStart()
	if !c.cfg.Since.IsZero() && c.resumed.starts == nil {
		start = kgo.NewOffset().AfterMilli(c.cfg.Since.UnixMilli())
	} else if c.cfg.Group != "" {
		start = kgo.NewOffset().At(0) // so that what expired before the group came is reported
	}
	opts := []kgo.Opt{
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // so that the group's offsets reach the partitions' ends
		kgo.ConsumeStartOffset(start),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxBytes(4 << 20),
		kgo.MaxConcurrentFetches(4),
		// Batches wait anyway, so the broker need not answer for every transaction.
		kgo.FetchMinBytes(256 << 10),
		kgo.FetchMaxWait(max(c.cfg.BatchWait/2, 10*time.Millisecond)),
		kgo.WithPools(new(fetchPool)),
	}
	if len(c.cfg.Topics) > 0 {
		opts = append(opts, kgo.ConsumeTopics(c.cfg.Topics...))
	} else {
		opts = append(opts, kgo.ConsumeRegex(), kgo.ConsumeTopics(c.cfg.Namespace.ChangesPattern()))
	}
	if c.cfg.Group != "" {
		opts = append(append(opts, groupOptions(c.cfg.Group)...),
			kgo.BlockRebalanceOnPoll(),
			kgo.AutoCommitMarks(),
			kgo.AutoCommitInterval(150*time.Millisecond),
			kgo.OnPartitionsRevoked(func(context.Context, *kgo.Client, map[string][]int32) { c.handOver(storing) }),
			kgo.OnPartitionsLost(func(context.Context, *kgo.Client, map[string][]int32) { c.settle(storing) }),
		)
	}
	return opts
}

// handOver stores and commits what was read, so that the partitions' next owner
// does not repeat it.
func (c *consumer) handOver(ctx context.Context) {
	c.settle(ctx)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime/2)
	defer cancel()
	if err := c.client.CommitMarkedOffsets(ctx); err != nil {
		c.cfg.OnTrouble(fmt.Errorf("commit the offsets of group %s: %w", c.cfg.Group, err))
	}
}

func (c *consumer) settle(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.batches.drain(ctx) // a failure stops the loop, and Run returns it
}

func (c *consumer) poll(polling, storing context.Context) error {
	c.mu.Lock()
	waiting, cancel := c.batches.untilDue(polling)
	c.mu.Unlock()
	fetches := c.client.PollRecords(waiting, pollRecords)
	cancel()
	defer c.client.AllowRebalance()

	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	behind, seeks := false, places{}
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if n := len(p.Records); n > 0 && p.LastStableOffset-p.Records[n-1].Offset > pollRecords {
			behind = true
		}
		if err == nil {
			_, begun := c.batches.read[p.Topic][p.Partition]
			err = c.resumed.trim(&p, seeks, begun)
		}
		if err == nil {
			err = c.deliver(polling, storing, p)
		}
		if err == nil {
			err = c.fetchFailed(polling, storing, p)
		}
	})
	if err != nil {
		return err
	}
	if len(seeks) > 0 {
		c.client.SetOffsets(seeks.offsets())
	}
	c.batches.sealIfDue(storing, behind)
	return nil
}

func (c *consumer) deliver(ctx, storing context.Context, p kgo.FetchTopicPartition) (err error) {
	size := 0
	for i, record := range p.Records {
		last := 0
		if !record.Attrs.IsControl() {
			if last, err = c.deliverRecord(ctx, record); err != nil {
				return err
			}
		}
		size += last
		next := kgo.EpochOffset{Epoch: record.LeaderEpoch, Offset: record.Offset + 1}
		record.Recycle()
		// A few records can be any number of bytes, once their pieces are joined.
		if c.batches.size+size >= c.cfg.BatchBytes || i == len(p.Records)-1 {
			c.batches.add(p.Topic, p.Partition, next, size)
			size = 0
			if err := c.batches.sealIfFull(storing, last); err != nil {
				return err
			}
		}
	}
	return nil
}

// deliverRecord returns what the record counts for in its batch.
func (c *consumer) deliverRecord(ctx context.Context, record *kgo.Record) (int, error) {
	for {
		changes, err := c.decoder.Decode(ctx, record)
		if err == nil {
			for i := 0; i < len(changes) && err == nil; i++ {
				if next := &changes[i]; c.resumed.positions == nil || earlier(c.resumed.positions[next.Source], next.ID) {
					err = c.handler.Change(next)
				}
			}
			size := changeBytes + c.decoder.size
			c.decoder.release()
			return size, err
		}
		if _, unreadable := errors.AsType[*UnreadableError](err); unreadable {
			return changeBytes + len(record.Value), c.handler.Reject(&Rejection{Range{record.Topic, record.Partition, record.Offset, record.Offset + 1}, record, err})
		}
		if err := c.retryAfter(ctx, err); err != nil {
			return 0, err
		}
	}
}
