package capture

import (
	"context"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka/produce"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

const (
	maxEncoders = 8
	// jobSpacing bounds the rate of Kafka transactions under a steady trickle.
	// Each costs a broker more than a thousand records do.
	jobSpacing = 10 * time.Millisecond
	// jobCost is the cost of an ordinary job. One that is larger takes the place
	// of several, and its memory is not kept.
	jobCost = 2 * ingest.BatchCost
	// hugeCost is passed only by a job with a huge row. Such a job has the pipeline
	// and a Kafka transaction to itself.
	hugeCost = 32 << 20
)

// job is one batch of changes on its way to Kafka.
type job struct {
	changes *ingest.Batch
	encoded chan error
	// pieces go to the publisher while the job is being encoded, and sent answers each.
	pieces chan *produce.Batch
	sent   chan error

	records []*produce.Batch
	tallies []tableTally
}

func (j *job) huge() bool { return j.changes.Cost() >= hugeCost }

// sendPiece waits for the job's turn, and until the batch is in its transaction.
func (j *job) sendPiece(ctx context.Context, piece *produce.Batch) error {
	select {
	case j.pieces <- piece:
		return <-j.sent
	case <-ctx.Done():
		return ctx.Err()
	}
}

// pipeline has batches encoded in parallel, and hands them on in order.
type pipeline struct {
	ctx context.Context // the sink's methods have no other
	// slots bounds the memory between the log and Kafka's acknowledgement.
	slots     *semaphore.Weighted
	slotCount int
	inFlight  atomic.Int32
	sent      time.Time

	free, work, ordered chan *job
	used                chan *ingest.Batch
	encoders            sync.WaitGroup
}

func newPipeline(ctx context.Context, routes *router) *pipeline {
	encoders := min(runtime.GOMAXPROCS(0), maxEncoders)
	slots := 2*encoders + 8 // enough to keep the encoders busy through a commit
	p := &pipeline{
		ctx: ctx, slots: semaphore.NewWeighted(int64(slots)), slotCount: slots, used: make(chan *ingest.Batch, slots+2),
		free: make(chan *job, slots), work: make(chan *job, slots), ordered: make(chan *job, slots),
	}
	for range slots {
		p.free <- &job{encoded: make(chan error, 1), pieces: make(chan *produce.Batch), sent: make(chan error)}
	}
	for range encoders {
		p.encoders.Go(func() {
			e := newEncoder(routes)
			for j := range p.work {
				j.encoded <- e.encode(ctx, j)
			}
		})
	}
	return p
}

// Empty implements ingest.Sink.
func (p *pipeline) Empty() *ingest.Batch {
	select {
	case b := <-p.used:
		return b
	default:
		return new(ingest.Batch)
	}
}

// Idle implements ingest.Sink.
func (p *pipeline) Idle() bool { return p.inFlight.Load() == 0 && time.Since(p.sent) >= jobSpacing }

// Send implements ingest.Sink.
func (p *pipeline) Send(b *ingest.Batch) error {
	weight, huge := p.weight(b), b.Cost() >= hugeCost
	if err := p.slots.Acquire(p.ctx, weight); err != nil {
		return err
	}
	p.inFlight.Add(1)
	p.sent = time.Now()
	j := <-p.free
	j.changes = b
	p.work <- j
	p.ordered <- j
	if !huge {
		return nil
	}
	// Reading on meanwhile could bring in another huge row.
	if err := p.slots.Acquire(p.ctx, weight); err != nil {
		return err
	}
	p.slots.Release(weight)
	debug.FreeOSMemory()
	return nil
}

func (p *pipeline) weight(b *ingest.Batch) int64 {
	if b.Cost() >= hugeCost {
		return int64(p.slotCount)
	}
	return int64(1 + b.Cost()/jobCost)
}

// release takes back a job that the publisher has finished with.
func (p *pipeline) release(j *job) {
	weight, kept := p.weight(j.changes), 0
	for _, records := range j.records[:cap(j.records)] {
		if records != nil {
			kept += records.Memory()
		}
	}
	if kept > jobCost {
		j.records = nil
	}
	if weight == 1 {
		p.used <- j.changes
	}
	j.changes = nil
	p.free <- j
	p.inFlight.Add(-1)
	p.slots.Release(weight)
}

func (p *pipeline) close() {
	close(p.work)
	close(p.ordered)
}

func (p *pipeline) wait() { p.encoders.Wait() }
