package capture

import (
	"context"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka/produce"
)

const (
	// A Kafka transaction commits as soon as nothing more is waiting. With a
	// backlog it stays open for backlogTime, or for unfinishedTime if committing
	// would publish part of a MySQL transaction.
	backlogTime    = 200 * time.Millisecond
	unfinishedTime = 2 * time.Second

	selectionPeriod = time.Hour

	// A huge job's transaction gets a second more for each costPerSecond.
	costPerSecond = 2 << 20
)

// publisher writes encoded jobs to Kafka, in transactions.
type publisher struct {
	source        *source
	address       string // of the server that is read
	producer      *produce.Producer
	routes        *router
	ledger, state produce.Partition

	// committed is the last checkpoint known to be in Kafka, and pending that of
	// the open transaction, if there is one.
	committed, pending *tidemarkv1.Checkpoint
	opened             time.Time
	account            account
	announced          bool
	// extraTime is by how much the transactions' timeout is above the usual.
	extraTime time.Duration
	// selection goes in the ledger again and again, as old entries expire.
	selection     *tidemarkv1.Selection
	selectionSent time.Time
	unsaved       unsaved
	// deleted has when each answered request was last deleted.
	deleted map[string]time.Time
}

func newPublisher(s *source, producer *produce.Producer, routes *router, from *tidemarkv1.Checkpoint) *publisher {
	name, namespace := s.ingest.Name, s.cfg.Kafka.Namespace
	return &publisher{
		source: s, producer: producer, routes: routes, committed: from,
		ledger: produce.Partition{Topic: namespace.Ledger(name)}, state: produce.Partition{Topic: namespace.State(name)},
	}
}

// claim writes the last checkpoint again as this process's, so that the capture
// which it fenced can tell, however long resuming takes.
func (p *publisher) claim(ctx context.Context) error {
	if p.committed == nil {
		return nil
	}
	cp := proto.CloneOf(p.committed)
	cp.Instance = p.source.instance
	checkpoint, err := messageBatch(p.state, topic.KeyCheckpoint, cp)
	if err != nil {
		return err
	}
	if err := p.producer.Send(ctx, checkpoint); err != nil {
		return err
	}
	return p.producer.Commit(ctx)
}

// run publishes jobs until they end. canFinish then says whether a MySQL
// transaction that was cut off will be finished by a later session.
func (p *publisher) run(ctx context.Context, jobs *pipeline, canFinish func() bool) error {
	defer p.abort(ctx)
	for {
		var due <-chan time.Time
		if p.pending != nil {
			due = time.After(p.timeLeft())
		}
		var err error
		select {
		case <-due:
			err = p.commit(ctx)
		case j, more := <-jobs.ordered:
			if !more && p.pending.GetUnfinished() != nil && !canFinish() {
				return nil
			} else if !more {
				return p.commit(ctx)
			}
			err = p.publish(ctx, jobs, j)
		}
		if err != nil {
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

// publish holds the job until any commit is over, so that what is read
// meanwhile gathers in one batch.
func (p *publisher) publish(ctx context.Context, jobs *pipeline, j *job) error {
	if err := p.allowTime(ctx, j); err != nil {
		return err
	}
	if err := p.awaitEncoded(ctx, j); err != nil {
		return err
	}
	defer jobs.release(j) // no sooner, since an encoder had it
	if err := p.send(ctx, j); err != nil {
		return err
	}
	if (j.changes.Backlog || len(jobs.ordered) > 0) && p.timeLeft() > 0 && !j.huge() {
		return nil
	}
	return p.commit(ctx)
}

// allowTime sets a timeout that suits the job. The usual one is short, since it is
// how long a dead capture holds readers up.
func (p *publisher) allowTime(ctx context.Context, j *job) error {
	var extra time.Duration
	if j.huge() {
		extra = time.Duration(j.changes.Cost()/costPerSecond) * time.Second
	}
	if extra == p.extraTime {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*kafkaTimeout)
	defer cancel()
	// Either commit shows that no successor has come, whom the next step would fence.
	commit := p.commit
	if p.pending == nil {
		commit = p.claim
	}
	if err := commit(ctx); err != nil {
		return err
	}
	p.extraTime = extra
	return p.producer.SetTimeout(ctx, kafkaTimeout+extra)
}

// awaitEncoded sends the job's pieces meanwhile. They are no part of the ledger's
// ranges: each stub vouches for its own.
func (p *publisher) awaitEncoded(ctx context.Context, j *job) error {
	// Encoding may wait for a schema registry, which must not keep earlier jobs' transaction open.
	var due <-chan time.Time
	if p.pending != nil {
		due = time.After(unfinishedTime)
	}
	for {
		select {
		case <-due:
			if err := p.commit(ctx); err != nil {
				return err
			}
		case err := <-j.encoded:
			return err
		case piece := <-j.pieces:
			due = nil // a piece is committed with its stub
			sending, cancel := context.WithTimeout(ctx, kafkaTimeout)
			j.sent <- p.producer.Send(sending, piece)
			cancel()
		}
	}
}

func (p *publisher) send(ctx context.Context, j *job) error {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	if p.pending == nil {
		p.opened = time.Now()
	}
	p.pending = j.changes.Checkpoint
	p.unsaved.add(j.changes)
	partitions := []produce.Partition{p.ledger, p.state}
	for _, records := range j.records {
		partitions = append(partitions, records.Partition)
	}
	if err := p.producer.Join(ctx, partitions...); err != nil {
		return err
	}
	if err := p.producer.Send(ctx, j.records...); err != nil {
		return err
	}
	p.account.add(j)
	return nil
}

// commit ends the transaction with its ledger entry and its checkpoint.
func (p *publisher) commit(ctx context.Context) error {
	cp := p.pending
	if cp == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	started := time.Now()
	cp.Instance = p.source.instance
	accounts := p.account.entry(p.source.ingest.Name, cp, p.selection.GetTopicNames())
	if err := p.saveState(ctx, accounts); err != nil {
		return err
	}
	if time.Since(p.selectionSent) >= selectionPeriod {
		accounts.Selection, p.selectionSent = p.selection, started
	}
	entry, err := messageBatch(p.ledger, topic.KeyEntry, accounts)
	if err != nil {
		return err
	}
	checkpoint, err := messageBatch(p.state, topic.KeyCheckpoint, cp)
	if err != nil {
		return err
	}
	if err := p.producer.Send(ctx, entry, checkpoint); err != nil {
		return err
	}
	if err := p.producer.Commit(ctx); err != nil {
		return err
	}
	p.report(cp, time.Since(started))
	p.reportSnapshots(accounts)
	p.deleteAnswered(cp)
	p.committed, p.pending, p.account = cp, nil, account{}
	return nil
}

// abort frees readers sooner than the transaction's timeout would. If it fails,
// the next session's fencing does the same.
func (p *publisher) abort(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = p.producer.Abort(ctx)
}

func (p *publisher) report(cp *tidemarkv1.Checkpoint, took time.Duration) {
	s := p.source
	s.working()
	s.metrics.committed(cp, p.account.changes, took)
	if !p.announced {
		p.announced = true
		s.log.Info("capturing", zap.String("mysql", p.address), zap.Uint64("epoch", cp.GetEpoch()), zap.Uint64("gsn", cp.GetGsn()),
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
