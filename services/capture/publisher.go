package capture

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

const (
	// A Kafka transaction commits as soon as nothing more is waiting. With a
	// backlog it stays open for backlogTime, or for unfinishedTime if committing
	// would publish part of a MySQL transaction.
	backlogTime    = 200 * time.Millisecond
	unfinishedTime = 2 * time.Second
)

// publisher writes encoded batches to Kafka, in transactions.
type publisher struct {
	source  *source
	client  *kgo.Client
	routes  *router
	failure firstError

	// committed is the last checkpoint known to be in Kafka, and pending that of
	// the open transaction, if there is one.
	committed, pending *tidemarkv1.Checkpoint
	opened             time.Time
	account            account
	announced          bool
}

func newPublisher(s *source, client *kgo.Client, routes *router, from *tidemarkv1.Checkpoint) *publisher {
	return &publisher{source: s, client: client, routes: routes, committed: from}
}

// run publishes jobs until they end. canFinish then says whether a MySQL
// transaction that was cut off will be finished by a later session.
func (p *publisher) run(ctx context.Context, jobs *pipeline, canFinish func() bool) error {
	defer p.abort(ctx)
	due := time.NewTimer(0)
	due.Stop()
	for {
		select {
		case j, more := <-jobs.ordered:
			if !more {
				if p.pending.GetUnfinished() != nil && !canFinish() {
					return nil
				}
				return p.commit(ctx)
			}
			backlog := j.batch.Backlog
			if err := p.produce(ctx, jobs, j); err != nil {
				return err
			}
			if left := p.timeLeft(); left > 0 && (backlog || len(jobs.ordered) > 0) {
				due.Reset(left)
				continue
			}
		case <-due.C:
		}
		due.Stop()
		if err := p.commit(ctx); err != nil {
			return err
		}
	}
}

func (p *publisher) timeLeft() time.Duration {
	if p.pending.GetUnfinished() != nil {
		return unfinishedTime - time.Since(p.opened)
	}
	return backlogTime - time.Since(p.opened)
}

func (p *publisher) produce(ctx context.Context, jobs *pipeline, j *job) error {
	if err := cmp.Or(<-j.encoded, p.failure.get()); err != nil {
		return err
	}
	if p.pending == nil {
		if err := p.client.BeginTransaction(); err != nil {
			return fmt.Errorf("begin a Kafka transaction: %w", err)
		}
		p.opened = time.Now()
	}
	p.pending = j.batch.Checkpoint
	p.account.addTallies(j.tallies)
	records := j.records
	if j.unacked = len(records); j.unacked == 0 {
		jobs.release(j)
		return nil
	}
	// The client runs promises one at a time.
	acknowledged := func(r *kgo.Record, err error) {
		p.failure.promise(r, err)
		if j.unacked--; j.unacked == 0 {
			p.account.addOffsets(records, j.ranges)
			jobs.release(j)
		}
	}
	for i := range records {
		p.client.Produce(ctx, &records[i], acknowledged)
	}
	return nil
}

func (p *publisher) commit(ctx context.Context) error {
	cp := p.pending
	if cp == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	started := time.Now()
	if err := p.writeAccounts(ctx, cp); err != nil {
		return err
	}
	if err := p.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return fmt.Errorf("commit a Kafka transaction: %w", err)
	}
	p.report(cp, time.Since(started))
	p.committed, p.pending = cp, nil
	p.account.reset()
	return nil
}

// writeAccounts adds the ledger entry and the checkpoint to the transaction.
// Both name offsets, so all else has to be acknowledged first.
func (p *publisher) writeAccounts(ctx context.Context, cp *tidemarkv1.Checkpoint) error {
	name, namespace := p.source.ingest.Name, p.source.cfg.Kafka.Namespace
	routing, err := p.routes.flush(ctx)
	if err != nil {
		return err
	}
	var routingRecord *kgo.Record
	if routing != nil {
		routingRecord = p.write(ctx, namespace.State(name), topic.KeyRouting, routing)
	}
	if err := p.flush(ctx); err != nil {
		return err
	}
	cp.Instance = p.source.instance
	if routingRecord != nil {
		cp.RoutingOffset = &routingRecord.Offset
	} else if p.committed != nil {
		cp.RoutingOffset = p.committed.RoutingOffset
	}
	p.write(ctx, namespace.Ledger(name), topic.KeyEntry, p.account.entry(name, cp))
	p.write(ctx, namespace.State(name), topic.KeyCheckpoint, cp)
	return p.flush(ctx)
}

// write produces a message. Any failure is returned by the next flush.
func (p *publisher) write(ctx context.Context, name, key string, message proto.Message) *kgo.Record {
	record, err := topic.MessageRecord(name, key, message)
	if err != nil {
		p.failure.set(err)
		return nil
	}
	p.client.Produce(ctx, record, p.failure.promise)
	return record
}

// flush fails if any record did: the client itself would commit the others.
func (p *publisher) flush(ctx context.Context) error {
	if err := p.client.Flush(ctx); err != nil {
		return fmt.Errorf("wait for Kafka to take records: %w", err)
	}
	return p.failure.get()
}

// abort frees readers sooner than the transaction's timeout would. If it fails,
// the next session's fencing does the same.
func (p *publisher) abort(ctx context.Context) {
	if p.pending == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if p.client.AbortBufferedRecords(ctx) == nil {
		_ = p.client.EndTransaction(ctx, kgo.TryAbort)
	}
}

func (p *publisher) report(cp *tidemarkv1.Checkpoint, took time.Duration) {
	s := p.source
	s.working()
	s.metrics.committed(cp, p.account.changes, took)
	if !p.announced {
		p.announced = true
		s.log.Info("capturing", zap.String("mysql", s.ingest.MySQL.Address), zap.Uint64("epoch", cp.GetEpoch()), zap.Uint64("gsn", cp.GetGsn()),
			zap.String("file", cp.GetLog().GetFile()), zap.Uint64("offset", cp.GetLog().GetOffset()))
	}
	for _, t := range p.account.notices {
		s.metrics.notices.WithLabelValues(t.notice.op.String()).Inc()
		if t.notice.op == change.Statement || t.notice.op == change.Gap {
			s.warnings.Warn("rows may have changed without row events; the notice in history says why",
				zap.Stringer("notice", t.notice.op), zap.Stringer("id", t.notice.id), zap.Stringer("table", t.name))
		}
	}
}

// firstError keeps the first failure of many records.
type firstError struct{ err atomic.Pointer[error] }

func (f *firstError) promise(r *kgo.Record, err error) {
	if err != nil {
		f.set(fmt.Errorf("publish to %s: %w", r.Topic, err))
	}
}

func (f *firstError) set(err error) { f.err.CompareAndSwap(nil, &err) }

func (f *firstError) get() error {
	if err := f.err.Load(); err != nil {
		return *err
	}
	return nil
}
