// Package quality proves what has arrived. It follows each source's ledger, has
// ClickHouse recompute the ledger's sums, and answers whether a period is ready.
//
// Every replica does all of this by itself, so none takes another's word for a
// range that it has not saved, and none is needed by the others.
package quality

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/heal"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
	"github.com/tidemark-cdc/tidemark/services/internal/store/journal"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

const (
	service = "quality"
	// stepTime bounds one step of any task, against a server that hangs.
	stepTime = 2 * time.Minute
	// staleAfter is how old quality's knowledge of incidents and sources may be
	// before it stops saying "ready".
	staleAfter = 10 * time.Second
)

// quality is one replica.
type quality struct {
	cfg         Config
	telemetry   *run.Telemetry
	log         *zap.Logger
	client      *kgo.Client
	history     *history.Store
	journal     *journal.Journal
	auditor     *audit.Auditor
	finder      *heal.Finder
	mirrorStore *mirror.Store
	// identity is that of history's table.
	identity string

	incidents    *incidents
	offsets      *offsetCache
	declarations declarations
	tasks        sync.WaitGroup
	started      atomic.Bool
	// repairing lets one repair run at a time.
	repairing sync.Mutex

	// mu guards what follows, and the sources' progress.
	mu                      sync.RWMutex
	sources                 []*source // by name
	discovered, historySeen time.Time
	expiry                  expiry
	mirrors                 mirrors
	verified                map[change.Name]*tidemarkv1.Verification
	subscriptions           map[string]*watchedSubscription
	problems                map[string]error
	scopes                  scopeCache
}

// Run serves the API on telemetry's listener until ctx ends.
func Run(ctx context.Context, cfg Config, telemetry *run.Telemetry) (err error) {
	q := &quality{cfg: cfg, telemetry: telemetry, log: telemetry.Log.Named(service), problems: map[string]error{}}
	telemetry.SetHealth(service, run.ErrStarting)
	q.serve()
	if q.history, err = history.Open(ctx, cfg.ClickHouse); err != nil {
		return err
	}
	defer q.history.Close()
	if q.client, err = kafka.Connect(ctx, cfg.Kafka, q.log); err != nil {
		return err
	}
	defer q.client.Close()
	if err := q.history.Migrate(ctx); err != nil {
		return err
	}
	if q.journal, err = journal.Open(ctx, cfg.ClickHouse); err != nil {
		return err
	}
	defer q.journal.Close()
	if q.finder, err = heal.Open(ctx, cfg.ClickHouse); err != nil {
		return err
	}
	defer q.finder.Close()
	if q.mirrorStore, err = mirror.Open(ctx, cfg.ClickHouse); err != nil {
		return err
	}
	defer q.mirrorStore.Close()
	q.auditor = audit.New(q.history, q.client, cfg.Kafka.Options(q.log), cfg.Kafka.Namespace)
	q.incidents, q.offsets = newIncidents(q.journal, q.log), &offsetCache{admin: kadm.NewClient(q.client)}

	if q.identity, err = q.history.Identity(ctx); err != nil {
		return err
	}
	q.historySeen = time.Now()
	parent := ctx
	ctx, cancel := context.WithCancelCause(parent)
	defer q.tasks.Wait()
	defer cancel(nil)
	if err := q.start(ctx); err != nil {
		return err
	}
	q.repeat(ctx, "find history", time.Second, func(ctx context.Context) error {
		now, err := q.history.Identity(ctx)
		if err != nil {
			return err
		}
		if now != q.identity {
			cancel(run.Stopf("history was dropped and made again, so what this process has proved no longer holds: start it again"))
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		q.historySeen = time.Now()
		return nil
	})
	q.log.Info("auditing", zap.String("database", cfg.ClickHouse.Database), zap.Bool("auto_repair", cfg.AutoRepair), zap.Bool("auto_heal", cfg.AutoHeal))
	telemetry.SetHealth(service, nil)
	<-ctx.Done()
	if parent.Err() == nil {
		return context.Cause(ctx)
	}
	last, done := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer done()
	return q.declarations.flush(last, q.journal)
}

func (q *quality) start(ctx context.Context) error {
	discover := func(step context.Context) error { return q.discover(ctx, step) }
	for _, task := range []struct {
		name   string
		period time.Duration
		step   func(context.Context) error
	}{
		{"read incidents", 500 * time.Millisecond, q.incidents.refresh},
		{"read retention", 5 * time.Second, q.refreshExpiry},
		{"read mirrors", mirrorsPeriod, q.refreshMirrors},
		{"find sources", time.Second, discover},
	} {
		if err := task.step(ctx); err != nil {
			return fmt.Errorf("%s: %w", task.name, err)
		}
		q.repeat(ctx, task.name, task.period, task.step)
	}
	// Pauses and retirements only explain or release, so answers do not wait for them.
	requests := control.NewReader(q.cfg.Kafka, q.client, q.log)
	q.repeat(ctx, "read the control topic", 500*time.Millisecond, func(ctx context.Context) error { return q.noteRequests(ctx, requests) })
	q.repeat(ctx, "save answers", time.Second, func(ctx context.Context) error { return q.declarations.flush(ctx, q.journal) })
	q.repeat(ctx, "tend incidents", time.Second, newTender(q).step)
	q.repeat(ctx, "heal", 100*time.Millisecond, newHealer(ctx, q).step)
	q.repeat(ctx, "verify mirrors", 500*time.Millisecond, newVerifier(ctx, q).step)
	if q.cfg.RecheckShare > 0 {
		q.repeat(ctx, "check old ranges", time.Second, (&rechecker{q: q}).step)
	}
	if q.cfg.Webhook != nil {
		q.repeat(ctx, "call the webhook", time.Second, newAnnouncer(q).step)
	}
	q.telemetry.Register(collector{q})
	q.telemetry.Register(verifyCollector{q})
	q.started.Store(true)
	return nil
}

// repeat runs step until ctx ends, pausing for period. Its failures show in the status.
func (q *quality) repeat(ctx context.Context, name string, period time.Duration, step func(context.Context) error) {
	log := run.Sparing(q.log)
	q.tasks.Go(func() {
		var backoff run.Backoff
		for run.Sleep(ctx, period) == nil {
			bounded, cancel := context.WithTimeout(ctx, stepTime)
			err := step(bounded)
			cancel()
			if ctx.Err() != nil {
				return
			}
			q.report(name, err)
			if err == nil {
				backoff = run.Backoff{}
			} else {
				log.Warn("cannot "+name+"; trying again", zap.Error(err))
				_ = backoff.Wait(ctx)
			}
		}
	})
}

func (q *quality) report(task string, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err == nil {
		delete(q.problems, task)
	} else {
		q.problems[task] = err
	}
	q.telemetry.SetHealth(service, q.staleness())
}

// staleness says why nothing can be called ready, or is nil. It needs mu.
func (q *quality) staleness() error {
	switch {
	case time.Since(q.incidents.refreshed()) > staleAfter, time.Since(q.historySeen) > staleAfter:
		return fmt.Errorf("quality cannot read history or its incidents from ClickHouse at %s", q.cfg.ClickHouse.Address)
	case time.Since(q.discovered) > staleAfter:
		return fmt.Errorf("quality cannot list sources in Kafka at %s", strings.Join(q.cfg.Kafka.Brokers, ","))
	default:
		return nil
	}
}

// discover follows every source that is configured, has a ledger or once had one.
func (q *quality) discover(lasting, ctx context.Context) error {
	topics, err := kadm.NewClient(q.client).ListTopics(ctx)
	if err != nil {
		return err
	}
	q.noteSubscriptions(topics)
	var names []string
	if q.discovered.IsZero() {
		if names, err = q.journal.Sources(ctx); err != nil {
			return err
		}
		for name := range q.cfg.Sources {
			names = append(names, name)
		}
	}
	for name := range topics {
		if source, ok := strings.CutPrefix(name, q.cfg.Kafka.Namespace.Ledger("")); ok {
			names = append(names, source)
		}
	}
	for _, name := range names {
		at, known := slices.BinarySearchFunc(q.sources, name, func(s *source, name string) int { return strings.Compare(s.name, name) })
		if known {
			continue
		}
		s, err := q.follow(lasting, ctx, name)
		if err != nil {
			return err
		}
		q.mu.Lock()
		q.sources = slices.Insert(q.sources, at, s)
		q.scopes.clear()
		q.mu.Unlock()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.discovered = time.Now()
	return nil
}
