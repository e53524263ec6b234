package loader

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

const (
	// attemptTime bounds one attempt to store a batch, against a server that hangs.
	// It is a second longer for each bytesPerSecond of huge rows.
	attemptTime    = time.Minute
	bytesPerSecond = 1 << 20
	// hugeRowBytes is the size from which a change's memory is given back at once.
	hugeRowBytes = 16 << 20
)

// batch is all that is stored between two commits of offsets.
type batch struct {
	block     *history.Block
	rejects   []history.Reject
	newest    change.Micros
	hugeBytes int
}

// writer is the loader's consumer.Handler. It fills one batch while the other is stored.
type writer struct {
	store     *history.Store
	telemetry *run.Telemetry
	log       *zap.Logger

	open, spare *batch

	rows, rejects, retries prometheus.Counter
	newest                 prometheus.Gauge
	insertTime             prometheus.Histogram
}

func newWriter(store *history.Store, telemetry *run.Telemetry, log *zap.Logger) *writer {
	const prefix = "tidemark_loader_"
	counter := func(name, help string) prometheus.Counter {
		return telemetry.Metrics.NewCounter(prometheus.CounterOpts{Name: prefix + name, Help: help})
	}
	return &writer{
		store: store, telemetry: telemetry, log: log,
		open: &batch{block: history.NewBlock()}, spare: &batch{block: history.NewBlock()},
		rows:    counter("rows_total", "Changes that ClickHouse holds durably."),
		rejects: counter("rejects_total", "Unreadable records and lost ranges put in the rejects table."),
		retries: counter("retries_total", "Attempts to store a batch that failed."),
		newest: telemetry.Metrics.NewGauge(prometheus.GaugeOpts{
			Name: prefix + "newest_change_timestamp_seconds", Help: "The latest time in the last batch stored.",
		}),
		insertTime: telemetry.Metrics.NewHistogram(prometheus.HistogramOpts{
			Name: prefix + "insert_seconds", Help: "Time to store a batch.", Buckets: prometheus.ExponentialBuckets(0.004, 2, 14),
		}),
	}
}

func (w *writer) Change(c *change.Change) error {
	if c.Size() >= hugeRowBytes {
		w.open.hugeBytes += c.Size()
	}
	w.open.block.Add(c)
	w.open.newest = max(w.open.newest, c.Time)
	return nil
}

func (w *writer) Reject(r *consumer.Rejection) error {
	w.log.Error("records cannot be loaded, and are listed in the rejects table", zap.String("topic", r.Topic), zap.Int32("partition", r.Partition),
		zap.Int64("first_offset", r.Start), zap.Int64("last_offset", r.End-1), zap.Error(r.Reason))
	w.open.rejects = append(w.open.rejects, history.NewReject(r))
	return nil
}

func (w *writer) Seal() func(context.Context) error {
	sealed := w.open
	w.open, w.spare = w.spare, sealed
	w.open.block.Reset()
	*w.open = batch{block: w.open.block}
	return func(ctx context.Context) error { return w.storePatiently(ctx, sealed) }
}

func (w *writer) storePatiently(ctx context.Context, b *batch) error {
	var backoff run.Backoff
	for {
		started := time.Now()
		err := w.storeOnce(ctx, b)
		w.telemetry.SetHealth(healthOfStore, err)
		if err == nil {
			w.rejects.Add(float64(len(b.rejects)))
			if rows := b.block.Rows(); rows > 0 {
				w.rows.Add(float64(rows))
				w.newest.Set(float64(b.newest) / 1e6)
				w.insertTime.Observe(time.Since(started).Seconds())
			}
			if b.hugeBytes > 0 {
				b.block = history.NewBlock()
				debug.FreeOSMemory()
			}
			return nil
		}
		w.retries.Inc()
		w.log.Warn("ClickHouse did not take a batch; trying again", zap.Error(err))
		if backoff.Wait(ctx) != nil {
			return fmt.Errorf("the last batch was not stored, and will be read again at the next start: %w", err)
		}
	}
}

func (w *writer) storeOnce(ctx context.Context, b *batch) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTime+time.Duration(b.hugeBytes/bytesPerSecond)*time.Second)
	defer cancel()
	if err := w.store.InsertRejects(ctx, b.rejects); err != nil {
		return err
	}
	return w.store.Insert(ctx, b.block)
}
