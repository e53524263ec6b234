// Package capture publishes the changes of MySQL servers to Kafka, exactly once:
// records, their ledger entry and the checkpoint share one Kafka transaction.
package capture

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

// takeoverTime is ample for a successor to go from fencing to its first commit.
const takeoverTime = time.Second

// Run captures every source until ctx ends. One source's trouble leaves the
// others running; Run fails when each has stopped or has never worked.
func Run(ctx context.Context, cfg Config, telemetry *run.Telemetry) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	metrics := newMetrics(telemetry)
	reports := make(chan report)
	for _, sourceCfg := range cfg.Sources {
		s := &source{
			cfg: &cfg, ingest: sourceCfg, instance: rand.Uint64(), reports: reports, telemetry: telemetry,
			log: telemetry.Log.Named("capture").With(zap.String("source", sourceCfg.Name)), metrics: metrics.of(sourceCfg.Name),
		}
		s.warnings = run.Sparing(s.log)
		s.setHealth(run.ErrStarting)
		go s.supervise(ctx)
	}
	failing := map[*source]error{}
	var failure error
	for running := len(cfg.Sources); running > 0; {
		r := <-reports
		if r.ended {
			running--
		}
		if r.err == nil {
			delete(failing, r.source)
			continue
		}
		failing[r.source] = fmt.Errorf("source %s: %w", r.source.ingest.Name, r.err)
		if len(failing) < len(cfg.Sources) {
			r.source.log.Error("this source is not being captured", zap.Bool("stopped", r.ended), zap.Error(r.err))
		} else if failure == nil {
			for _, err := range failing {
				failure = errors.Join(failure, err)
			}
			cancel()
		}
	}
	return failure
}

// report says that a source cannot start or has stopped, or with no error that
// it has started or was told to end.
type report struct {
	source *source
	err    error
	ended  bool
}

// source is what outlasts the sessions of one source.
type source struct {
	cfg       *Config
	ingest    ingest.Config
	log       *zap.Logger
	warnings  *zap.Logger // for what can happen with every transaction
	telemetry *run.Telemetry
	metrics   *sourceMetrics
	reports   chan<- report

	// instance marks this process's checkpoints. lastWriter is the mark on the
	// last checkpoint that it saw, once it has fenced.
	instance   uint64
	lastWriter *uint64
	worked     bool
	healthy    bool
}

func (s *source) supervise(ctx context.Context) {
	var backoff run.Backoff
	for {
		err := s.session(ctx)
		switch {
		case ctx.Err() != nil:
			s.reports <- report{source: s, ended: true}
			return
		case run.IsStop(err):
			s.setHealth(err)
			s.metrics.stopped.Set(1)
			s.reports <- report{source: s, err: err, ended: true}
			return
		case s.worked:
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
			s.reports <- report{source: s, ended: true}
			return
		}
	}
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
	s.telemetry.SetHealth("capture "+s.ingest.Name, err)
}
