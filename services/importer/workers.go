package importer

import (
	"context"
	"errors"
	"runtime"

	"golang.org/x/sync/semaphore"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

const (
	// maxWorkers can take more than one reader gives.
	maxWorkers = 4
	// jobCost makes a block of about 50,000 narrow rows. One job that is much
	// larger takes the place of several.
	jobCost = 16 * ingest.BatchCost
	// blockSize splits a job whose text is far longer than its bytes in the log.
	blockSize = 24 << 20
)

// task is what the jobs of one file share.
type task struct {
	path        string
	begins      change.Micros
	skipOverlap bool
	// had is the last gsn imported earlier.
	had uint64
}

// job is consecutive batches on their way to ClickHouse, as a rule in one block.
type job struct {
	*task
	batches []*ingest.Batch
	cost    int

	skipped uint64
	err     error
}

// workers bounds the jobs in hand, and keeps their memory for the next.
type workers struct {
	all   []*worker
	idle  chan *worker
	slots *semaphore.Weighted
	used  chan *ingest.Batch
}

func openWorkers(ctx context.Context, cfg clickhouse.Config) (*workers, error) {
	count := min(runtime.GOMAXPROCS(0), maxWorkers)
	ws := &workers{
		idle: make(chan *worker, count), slots: semaphore.NewWeighted(int64(count)),
		used: make(chan *ingest.Batch, (count+1)*(jobCost/ingest.BatchCost+1)),
	}
	for range count {
		store, err := history.Open(ctx, cfg)
		if err != nil {
			ws.close()
			return nil, err
		}
		w := &worker{store: store, block: history.NewBlock()}
		ws.all = append(ws.all, w)
		ws.idle <- w
	}
	return ws, nil
}

func (ws *workers) close() {
	for _, w := range ws.all {
		w.store.Close()
	}
}

func (ws *workers) weight(j *job) int64 { return int64(min(max(1, j.cost/jobCost), len(ws.all))) }

func (ws *workers) take(ctx context.Context, j *job) (*worker, error) {
	if err := ws.slots.Acquire(ctx, ws.weight(j)); err != nil {
		return nil, err
	}
	return <-ws.idle, nil
}

func (ws *workers) giveBack(w *worker, j *job) {
	for _, b := range j.batches {
		ws.recycle(b)
	}
	if j.batches = nil; j.cost >= 2*jobCost { // it had a huge row, whose buffers are not worth keeping
		w.block, w.change = history.NewBlock(), change.Change{}
	}
	ws.idle <- w
	ws.slots.Release(ws.weight(j))
}

func (ws *workers) emptyBatch() *ingest.Batch {
	select {
	case b := <-ws.used:
		return b
	default:
		return new(ingest.Batch)
	}
}

func (ws *workers) recycle(b *ingest.Batch) {
	if b.Cost() <= 2*ingest.BatchCost {
		select {
		case ws.used <- b:
		default:
		}
	}
}

// worker decodes and inserts one job at a time.
type worker struct {
	store  *history.Store
	block  *history.Block
	change change.Change
}

// write asks history about a block before inserting it, so that no change is
// ever there twice. Only a block with something in common is decoded again.
func (w *worker) write(ctx context.Context, j *job) error {
	for rest := j.batches; len(rest) > 0; {
		taken, err := w.fill(j, rest, nil)
		if err != nil {
			return err
		}
		overlap, err := w.store.Overlap(ctx, w.block)
		if err == nil && len(overlap) > 0 {
			_, err = w.fill(j, rest[:taken], overlap)
		}
		if err != nil {
			return err
		}
		if err := w.store.Insert(ctx, w.block); err != nil {
			return err
		}
		rest = rest[taken:]
	}
	return nil
}

// fill decodes batches until the block is full, and returns how many it took.
func (w *worker) fill(j *job, batches []*ingest.Batch, overlap history.Overlap) (taken int, err error) {
	w.block.Reset()
	visit := func(c *change.Change) error {
		if c.GSN <= j.had {
			return nil
		}
		if len(overlap) > 0 {
			if source, held := overlap.Holder(c); held {
				return j.meetHeld(c, source)
			}
		}
		w.block.Add(c)
		return nil
	}
	for ; taken < len(batches) && w.block.Size() < blockSize && err == nil; taken++ {
		err = batches[taken].Each(&w.change, visit)
	}
	if refusal, ok := errors.AsType[overlapError](err); ok {
		return taken, refusal
	}
	return taken, err
}
