// Package capture publishes the changes of MySQL servers to Kafka, exactly once:
// records, their ledger entry and the checkpoint share one Kafka transaction.
package capture

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/registry"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

// takeoverTime is ample for a successor to go from fencing to its first commit.
const takeoverTime = time.Second

// Run captures every source until ctx ends. One source's trouble leaves the
// others running; Run fails when each that is not retired has stopped or has
// never worked.
func Run(ctx context.Context, cfg Config, telemetry *run.Telemetry) error {
	log := telemetry.Log.Named("capture")
	for _, sourceCfg := range cfg.Sources {
		telemetry.SetHealth(healthPart(sourceCfg.Name), run.ErrStarting)
	}
	requests, err := watchRequests(ctx, cfg.Kafka, log)
	if err != nil {
		return err
	}
	defer requests.close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	metrics := newMetrics(telemetry)
	reports := make(chan report)
	var supervisors sync.WaitGroup
	for _, sourceCfg := range cfg.Sources {
		s := &source{
			cfg: &cfg, ingest: sourceCfg, instance: rand.Uint64(), reports: reports, telemetry: telemetry, requests: requests,
			log: log.With(zap.String("source", sourceCfg.Name)), metrics: metrics.of(sourceCfg.Name),
		}
		s.warnings = run.Sparing(s.log)
		supervisors.Go(func() { s.supervise(ctx) })
	}
	go func() {
		supervisors.Wait()
		close(reports)
	}()
	return gather(reports, len(cfg.Sources), cancel)
}

// report says that a source cannot start or has stopped, or with no error that
// it has started, or is paused or retired.
type report struct {
	source  *source
	err     error
	retired bool
}

// gather takes reports until they end, and gives up once every source is failing.
func gather(reports <-chan report, sources int, giveUp func()) (failure error) {
	failing := map[*source]error{}
	for r := range reports {
		if delete(failing, r.source); r.err != nil {
			failing[r.source] = fmt.Errorf("source %s: %w", r.source.ingest.Name, r.err)
		}
		if r.retired {
			sources--
		}
		switch {
		case failure != nil:
		case len(failing) == sources && sources > 0:
			failure = errors.Join(slices.Collect(maps.Values(failing))...)
			giveUp()
		case r.err != nil:
			r.source.log.Error("this source is not being captured", zap.Bool("stopped", run.IsStop(r.err)), zap.Error(r.err))
		}
	}
	return failure
}

// source is what outlasts the sessions of one source.
type source struct {
	cfg       *Config
	ingest    ingest.Config
	log       *zap.Logger
	warnings  *zap.Logger // for what can happen with every transaction
	telemetry *run.Telemetry
	metrics   *sourceMetrics
	requests  *requestWatch
	reports   chan<- report

	// instance marks this process's checkpoints. lastWriter is the mark on the
	// last checkpoint that it saw, once it has fenced.
	instance   uint64
	lastWriter *uint64
	worked     bool
	healthy    bool
}

// supervise does what operators want of the source, until ctx ends.
func (s *source) supervise(ctx context.Context) {
	for ctx.Err() == nil {
		wanted, meanwhile, release := s.requests.current(ctx, s.ingest.Name)
		switch wanted {
		case control.Retired:
			s.retire(ctx)
		case control.Paused:
			s.pause(meanwhile)
		default:
			if err := s.capture(meanwhile); errors.Is(err, errRetired) {
				s.retire(ctx)
			} else if err != nil {
				s.stop(meanwhile, err)
			}
		}
		release()
	}
}

// capture runs one session after another, until ctx ends or the source must stop.
func (s *source) capture(ctx context.Context) error {
	var backoff run.Backoff
	for {
		err := s.session(ctx)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // it was told to end
		case errors.Is(err, ingest.ErrWidened):
			continue
		case run.IsStop(err):
			return err
		case s.worked, errors.Is(err, ingest.ErrBehind), errors.Is(err, registry.ErrDown):
			s.log.Warn("capture was interrupted, and will carry on from its checkpoint", zap.Error(err))
		default:
			s.reports <- report{source: s, err: err}
		}
		if s.healthy {
			backoff = run.Backoff{}
		}
		s.setHealth(err)
		s.metrics.interruptions.Inc()
		if run.Sleep(ctx, takeoverTime) != nil || backoff.Wait(ctx) != nil {
			return nil //nolint:nilerr // ctx has ended
		}
	}
}

func (s *source) stop(ctx context.Context, cause error) {
	s.setHealth(cause)
	s.metrics.stopped.Set(1)
	s.reports <- report{source: s, err: cause}
	<-ctx.Done()
}

func (s *source) pause(ctx context.Context) {
	s.log.Info("paused; `tidemark source resume " + s.ingest.Name + "` carries on")
	s.worked = true // so that the process outlasts a MySQL that is not back yet
	s.metrics.paused.Set(1)
	defer s.metrics.paused.Set(0)
	s.rest(ctx, report{source: s})
}

func (s *source) retire(ctx context.Context) {
	s.log.Warn(errRetired.Error())
	s.rest(ctx, report{source: s, retired: true})
}

// rest waits for ctx to end. What an operator has asked for is no failure.
func (s *source) rest(ctx context.Context, r report) {
	s.setHealth(nil)
	s.metrics.stopped.Set(0)
	s.reports <- r
	<-ctx.Done()
}

// working records that a commit has succeeded.
func (s *source) working() {
	s.lastWriter = &s.instance
	if !s.healthy {
		s.worked = true
		s.setHealth(nil)
		s.reports <- report{source: s}
	}
}

func (s *source) setHealth(err error) {
	s.healthy = err == nil
	s.telemetry.SetHealth(healthPart(s.ingest.Name), err)
}

func healthPart(source string) string { return "capture " + source }
