package loader

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/store/aggregate"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

const (
	healthOfMirrors = "loader mirrors"
	mirrorPeriod    = 100 * time.Millisecond
	// electionTime is how long the mirrors stand still after their loader has died.
	// Brokers accept no less unless they are told to.
	electionTime = 6 * time.Second
)

// mirrors keeps the mirrors whenever this loader is the one elected to.
type mirrors struct {
	cfg       Config
	store     *mirror.Store
	client    *kgo.Client
	telemetry *run.Telemetry
	log       *zap.Logger

	elected atomic.Bool
	keeper  atomic.Pointer[mirror.Keeper]
}

// startMirrors returns a function that waits for them to stop, once ctx has ended.
func startMirrors(ctx context.Context, cfg Config, client *kgo.Client, telemetry *run.Telemetry) (wait func(), err error) {
	m := &mirrors{cfg: cfg, client: client, telemetry: telemetry, log: telemetry.Log.Named("mirror")}
	if m.store, err = mirror.Open(ctx, cfg.ClickHouse); err != nil {
		return nil, err
	}
	mirror.Check(ctx, cfg.ClickHouse).LogWarnings(m.log)
	elector, err := m.stand()
	if err != nil {
		m.store.Close()
		return nil, err
	}
	telemetry.Register(m)
	var running sync.WaitGroup
	running.Go(func() { m.run(ctx) })
	return func() {
		running.Wait()
		elector.Close()
		m.store.Close()
	}, nil
}

// stand joins the group in which whoever is given the schemas topic's one partition is elected.
func (m *mirrors) stand() (*kgo.Client, error) {
	ns := m.cfg.Kafka.Namespace
	set := func(elected bool) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			for _, partition := range partitions[ns.Schemas()] {
				if partition == 0 {
					m.elected.Store(elected)
				}
			}
		}
	}
	elector, err := kgo.NewClient(append(m.cfg.Kafka.Options(m.log),
		kgo.ConsumerGroup(mirrorGroup(m.cfg)), kgo.ConsumeTopics(ns.Schemas()), kgo.DisableAutoCommit(), kgo.MetadataMaxAge(2*time.Second),
		kgo.SessionTimeout(electionTime), kgo.RebalanceTimeout(electionTime), kgo.HeartbeatInterval(time.Second),
		kgo.OnPartitionsAssigned(set(true)), kgo.OnPartitionsRevoked(set(false)), kgo.OnPartitionsLost(set(false)))...)
	if err == nil {
		elector.PauseFetchTopics(ns.Schemas())
	}
	return elector, err
}

func mirrorGroup(cfg Config) string { return cfg.Kafka.Namespace.LoaderGroup() + "-mirror" }

func (m *mirrors) run(ctx context.Context) {
	warnings := run.Sparing(m.log)
	var backoff run.Backoff
	for run.Sleep(ctx, mirrorPeriod) == nil {
		if !m.elected.Load() {
			m.telemetry.SetHealth(healthOfMirrors, nil)
		} else if err := m.keep(ctx, warnings); err != nil && ctx.Err() == nil {
			m.telemetry.SetHealth(healthOfMirrors, err)
			warnings.Warn("cannot keep the mirrors; trying again", zap.Error(err))
			_ = backoff.Wait(ctx)
		}
	}
}

// keep runs one keeper, for as long as this loader is elected.
func (m *mirrors) keep(ctx context.Context, warnings *zap.Logger) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cfg := m.cfg.Mirror
	var err error
	if cfg.Hook, err = aggregate.Keep(ctx, m.store, m.cfg.ClickHouse.Database, m.cfg.Aggregates, m.log); err != nil {
		return err
	}
	keeper, err := m.store.Keep(ctx, cfg, m.log)
	if err != nil {
		return err
	}
	m.log.Info("keeping the mirrors", zap.Strings("patterns", m.cfg.Mirror.Patterns))
	m.keeper.Store(keeper)
	ledgers := newLedgers(m.cfg.Kafka, m.client, keeper, m.log)
	defer func() {
		cancel()
		keeper.Wait()
		ledgers.close()
		m.keeper.Store(nil)
	}()
	var backoff run.Backoff
	for m.elected.Load() && ctx.Err() == nil {
		more, readErr := ledgers.read(ctx)
		err := errors.Join(readErr, keeper.Step(ctx))
		if errors.Is(err, mirror.ErrReplaced) || ctx.Err() != nil {
			return err
		}
		if m.telemetry.SetHealth(healthOfMirrors, err); err != nil {
			warnings.Warn("cannot keep the mirrors; trying again", zap.Error(err))
			_ = backoff.Wait(ctx)
		} else if backoff = (run.Backoff{}); !more {
			_ = run.Sleep(ctx, mirrorPeriod)
		}
	}
	return nil
}

func mirrorMetric(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("tidemark_mirror_"+name, help, labels, nil)
}

var (
	keepingMetric = mirrorMetric("keeping", "1 in the loader that keeps the mirrors, which alone has the other metrics.")
	tablesMetric  = mirrorMetric("tables", "Logical tables that have a mirror.")
	appliedMetric = mirrorMetric("changes_total", "Changes applied since this loader took over.")
	queuedMetric  = mirrorMetric("queued_changes", "Changes that history has and a mirror has not.", "database", "table")
	troubleMetric = mirrorMetric("trouble", "1 for each table that is held up.", "database", "table")
)

func (m *mirrors) Describe(chan<- *prometheus.Desc) {}

func (m *mirrors) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	keeper := m.keeper.Load()
	if keeper == nil {
		gauge(keepingMetric, 0)
		return
	}
	status := keeper.Status()
	gauge(keepingMetric, 1)
	gauge(tablesMetric, float64(status.Tables))
	metrics <- prometheus.MustNewConstMetric(appliedMetric, prometheus.CounterValue, float64(status.Applied))
	for name, count := range status.Queued {
		gauge(queuedMetric, float64(count), name.Database, name.Table)
	}
	for _, name := range status.Troubled {
		gauge(troubleMetric, 1, name.Database, name.Table)
	}
}
