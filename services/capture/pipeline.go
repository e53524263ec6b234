package capture

import (
	"context"
	"runtime"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

const (
	// memoryBudget bounds the batches between the log and Kafka's acknowledgement.
	memoryBudget = 32 << 20
	// maxJobs bounds their number, as each keeps the memory of its largest use.
	maxJobs = 32
	// largeJob is the cost above which a job's memory is not kept.
	largeJob = 4 << 20
)

// job is one batch on its way to Kafka.
type job struct {
	batch   *ingest.Batch
	encoded chan error

	bytes   []byte
	headers []kgo.RecordHeader
	records []kgo.Record
	// ranges has, for each record, the account of its partition.
	ranges  []*partitionRange
	tallies []tableTally
	unacked int
}

// pipeline has batches encoded in parallel, and hands them on in order.
type pipeline struct {
	ctx      context.Context //nolint:containedctx // the sink's methods have no other
	budget   *semaphore.Weighted
	free     chan *job
	used     chan *ingest.Batch
	work     chan *job
	ordered  chan *job
	encoders sync.WaitGroup
}

func newPipeline(ctx context.Context, routes *router) *pipeline {
	p := &pipeline{
		ctx: ctx, budget: semaphore.NewWeighted(memoryBudget), used: make(chan *ingest.Batch, maxJobs),
		free: make(chan *job, maxJobs), work: make(chan *job, maxJobs), ordered: make(chan *job, maxJobs),
	}
	for range maxJobs {
		p.free <- &job{encoded: make(chan error, 1)}
	}
	for range min(runtime.GOMAXPROCS(0), maxJobs/2) {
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

// Send implements ingest.Sink.
func (p *pipeline) Send(b *ingest.Batch) error {
	if err := p.budget.Acquire(p.ctx, weight(b)); err != nil {
		return err
	}
	select {
	case j := <-p.free:
		j.batch = b
		p.work <- j
		p.ordered <- j
		return nil
	case <-p.ctx.Done():
		return p.ctx.Err()
	}
}

// weight lets a batch that is larger than the budget through, alone.
func weight(b *ingest.Batch) int64 { return int64(min(b.Cost(), memoryBudget)) }

// release takes back a job whose records Kafka's client has finished with.
func (p *pipeline) release(j *job) {
	b := j.batch
	p.budget.Release(weight(b))
	if b.Cost() > largeJob {
		*j = job{encoded: j.encoded}
	} else {
		select {
		case p.used <- b:
		default:
		}
	}
	p.free <- j
}

func (p *pipeline) close() {
	close(p.work)
	close(p.ordered)
}

func (p *pipeline) wait() { p.encoders.Wait() }
