package importer

import (
	"context"
	"errors"
	"fmt"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

func (im *importer) readFile(ctx context.Context, index int, f *file, sink ingest.Sink) error {
	return im.reader.Read(ctx, index, f.record.Epoch, sink, func(read, _ int64) {
		im.cfg.OnProgress(f.Path, im.read+min(read, f.Size), im.total)
	})
}

// followFile reads a file that adds nothing, for the sake of those after it.
func (im *importer) followFile(ctx context.Context, index int, f *file) error {
	return f.judgeEnd(im.readFile(ctx, index, f, nil))
}

// judgeEnd forgives a cut in a file that its server had not closed.
func (f *file) judgeEnd(err error) error {
	if f.InUse && errors.Is(err, binlog.ErrCut) {
		f.warn("it ends part-way through a transaction, which was left out: the server was still writing the file, or had crashed")
		return nil
	}
	return err
}

// importFile adds what history lacks of a file. If the file cannot be read to
// its end, history keeps the whole transactions before that place; if what was
// read cannot be written, history keeps what it had.
func (im *importer) importFile(ctx context.Context, index int, f *file) error {
	w, err := im.begin(ctx, f)
	if err != nil {
		return err
	}
	readErr := im.readFile(ctx, index, f, w)
	if err := w.finish(); ctx.Err() != nil {
		return fmt.Errorf("interrupted in %s: the same command carries on", f.Path)
	} else if err != nil {
		return errors.Join(err, im.settle(ctx, f))
	}
	if err := im.account(ctx, f, w); err != nil {
		return err
	}
	if readErr == nil && im.cfg.Until == 0 && w.reached.GetGsn() >= f.record.GSN {
		f.record.WholeSize = f.Size
	}
	if err := im.settle(ctx, f); err != nil {
		return err
	}
	if err = f.judgeEnd(readErr); err != nil && f.record.Changes > 0 {
		return fmt.Errorf("%w\nHistory has the %d changes of %s before that, and the next import carries on from there", err, f.record.Changes, f.Path)
	}
	return err
}

// begin removes what an interrupted run left, which other settings may have
// numbered differently, and records that this one may leave some too.
func (im *importer) begin(ctx context.Context, f *file) (w *writer, err error) {
	r := &f.record
	interrupted := r.Writing
	r.Writing, r.WholeSize = true, 0
	if err := im.store.SaveImport(ctx, r); err != nil {
		return nil, err
	}
	if interrupted {
		if err := im.store.DeleteAfter(ctx, r.Range()); err != nil {
			return nil, err
		}
	}
	w = &writer{ctx: ctx, workers: im.workers, task: task{path: f.Path, begins: f.begins(), had: r.GSN, skipOverlap: im.cfg.SkipOverlap}}
	if f.had > 0 {
		w.landmark, err = im.store.LastLandmark(ctx, r.Range())
	}
	return w, err
}

// account has ClickHouse count what was written, and moves the record to the
// last whole transaction.
func (im *importer) account(ctx context.Context, f *file, w *writer) error {
	r := &f.record
	whole := w.reached.GetGsn() - w.reached.GetUnfinished().GetChanges()
	if w.reached == nil || whole < r.GSN {
		return nil
	}
	written := r.Range()
	written.Last = w.reached.GetGsn()
	held, err := im.store.Extent(ctx, written)
	if err != nil {
		return err
	}
	f.skipped = w.skipped()
	if want := r.Changes + written.Last - r.GSN - f.skipped; held.Changes != want {
		return fmt.Errorf("history has %d changes of %s where %d were written: see that no other import of it is running, and run this one again",
			held.Changes, f.Path, want)
	}
	if r.GSN = whole; whole < written.Last {
		if held, err = im.store.Extent(ctx, r.Range()); err != nil {
			return err
		}
	}
	r.Changes, r.FirstTime, r.LastTime = held.Changes, held.FirstTime, held.LastTime
	return f.reach(w.reached.GetLog())
}

func (f *file) reach(log *tidemarkv1.LogPosition) error {
	gtids, err := binlog.ParseGTIDSet(log.GetGtidSet())
	if err != nil {
		return err
	}
	gtids.Subtract(f.Previous)
	f.record.Position, f.record.GTIDs = log.GetOffset(), gtids.String()
	return nil
}

// settle removes the rows that the record does not account for, and saves it.
func (im *importer) settle(ctx context.Context, f *file) error {
	if err := im.store.DeleteAfter(ctx, f.record.Range()); err != nil {
		return err
	}
	f.record.Writing = false
	return im.store.SaveImport(ctx, &f.record)
}
