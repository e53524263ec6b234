package importer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

// errWriting stops the reader. The writer's finish gives the cause.
var errWriting = errors.New("the import has failed")

// writer is the ingest.Sink of one file. It gathers consecutive batches into
// jobs, so that each part in ClickHouse has a range of gsn to itself.
type writer struct {
	task
	ctx     context.Context // the sink's methods have no other
	workers *workers
	// landmark is history's last of the file. Nothing is added until the file has shown the same.
	landmark history.Landmark

	reached *tidemarkv1.Checkpoint
	open    *job
	jobs    []*job
	running sync.WaitGroup
	failed  atomic.Bool
	err     error
}

// Empty implements ingest.Sink.
func (w *writer) Empty() *ingest.Batch { return w.workers.emptyBatch() }

// Idle implements ingest.Sink. Nobody waits for a batch, so each may be full.
func (*writer) Idle() bool { return false }

// Send implements ingest.Sink.
func (w *writer) Send(b *ingest.Batch) error {
	if w.err == nil && !w.failed.Load() {
		w.err = w.take(b)
	}
	if w.err != nil || w.failed.Load() {
		return errWriting
	}
	return nil
}

func (w *writer) take(b *ingest.Batch) error {
	w.reached = b.Checkpoint
	if err := w.checkLandmark(b); err != nil {
		return err
	}
	if b.Changes() == 0 || w.reached.GetGsn() <= w.had {
		w.workers.recycle(b)
		return nil
	}
	if w.open == nil {
		w.open = &job{task: &w.task}
	}
	w.open.batches, w.open.cost = append(w.open.batches, b), w.open.cost+b.Cost()
	if w.open.cost < jobCost {
		return nil
	}
	return w.dispatch()
}

func (w *writer) checkLandmark(b *ingest.Batch) error {
	if w.landmark.GSN == 0 || b.Checkpoint.GetGsn() < w.landmark.GSN {
		return nil
	}
	want := w.landmark
	w.landmark = history.Landmark{}
	return b.Each(new(change.Change), func(c *change.Change) error {
		if c.GSN == want.GSN && history.LandmarkOf(c) != want {
			return fmt.Errorf("%s cannot be continued, as its changes are now numbered differently from those in history: "+
				"give the same schema and the same earlier files as before, or add the rest under another --name, with --skip-overlap", w.path)
		}
		return nil
	})
}

func (w *writer) dispatch() error {
	j := w.open
	w.open = nil
	worker, err := w.workers.take(w.ctx, j)
	if err != nil {
		return err
	}
	w.jobs = append(w.jobs, j)
	w.running.Go(func() {
		if j.err = worker.write(w.ctx, j); j.err != nil {
			w.failed.Store(true)
		}
		w.workers.giveBack(worker, j)
	})
	return nil
}

// finish writes the rest, and returns the failure that is earliest in the file.
func (w *writer) finish() error {
	if w.open != nil && w.err == nil && !w.failed.Load() {
		w.err = w.dispatch()
	}
	w.running.Wait()
	for _, j := range w.jobs {
		if j.err != nil {
			return j.err
		}
	}
	return w.err
}

func (w *writer) skipped() (changes uint64) {
	for _, j := range w.jobs {
		changes += j.skipped
	}
	return changes
}
