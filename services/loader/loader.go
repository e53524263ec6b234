// Package loader copies changes from Kafka into ClickHouse's history. Any number
// of loaders share the work as one consumer group, and one of them keeps the mirrors.
package loader

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/store/aggregate"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

const service = "loader"

const (
	healthOfStore = "loader ClickHouse"
	healthOfKafka = "loader Kafka"
	// batchBytes is about the size of a block. Each block becomes a part, and large
	// parts are merged fewer times.
	batchBytes = 64 << 20
	batchWait  = 300 * time.Millisecond
	pingPeriod = 3 * time.Second
)

// Config says where to read and where to write.
type Config struct {
	Kafka      kafka.Config
	ClickHouse clickhouse.Config
	Retention  history.Retention
	// Mirror has no patterns in a loader that is never to keep the mirrors.
	Mirror mirror.Config
	// Aggregates are of tables that Mirror names.
	Aggregates []*aggregate.Declaration
}

// ACLs returns what a loader must be allowed to do.
func (c Config) ACLs() []kafka.ACL {
	acls := append(c.Kafka.ChangeTopics(service, "Read"),
		kafka.Literal(service, "topic", c.Kafka.Namespace.Schemas(), "Read"),
		kafka.Literal(service, "group", c.Kafka.Namespace.LoaderGroup(), "Read"))
	if len(c.Mirror.Patterns) == 0 {
		return acls
	}
	return append(acls, kafka.Literal(service, "group", mirrorGroup(c), "Read"), kafka.Literal(service, "topic", c.Kafka.Namespace.Control(), "Read"),
		kafka.ACL{Service: service, Resource: "topic", Pattern: "prefixed", Name: c.Kafka.Namespace.Ledger(""), Operations: []string{"Read"}})
}

// Run loads until ctx ends. Both servers must answer at the start; after that
// it waits for either for as long as it takes.
func Run(ctx context.Context, cfg Config, telemetry *run.Telemetry) error {
	log := telemetry.Log.Named(service)
	telemetry.SetHealth(healthOfKafka, run.ErrStarting)
	store, err := history.Open(ctx, cfg.ClickHouse)
	if err != nil {
		return err
	}
	defer store.Close()
	client, err := kafka.Connect(ctx, cfg.Kafka, log)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := store.Migrate(ctx); err != nil {
		return err
	}
	retention, err := store.SetRetention(ctx, cfg.Retention)
	if err != nil {
		return err
	}
	group := cfg.Kafka.Namespace.LoaderGroup()
	log.Info("loading", zap.String("group", group), zap.String("clickhouse", cfg.ClickHouse.Address), zap.String("database", cfg.ClickHouse.Database),
		zap.Duration("retention", retention.Keep), zap.Int("table_retentions", len(retention.Tables)))

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if len(cfg.Mirror.Patterns) > 0 {
		wait, err := startMirrors(ctx, cfg, client, telemetry)
		if err != nil {
			return err
		}
		defer wait()
		defer cancel()
	}
	warnings := run.Sparing(log)
	go watchKafka(ctx, cfg.Kafka, client, telemetry, warnings)
	return consumer.Run(ctx, consumer.Config{
		Connection: cfg.Kafka.Options(log), Namespace: cfg.Kafka.Namespace, Group: group, BatchBytes: batchBytes, BatchWait: batchWait,
		OnTrouble: func(err error) { warnings.Warn("trouble with Kafka; trying again", zap.Error(err)) },
	}, newWriter(store, telemetry, warnings))
}

// watchKafka exists because a consumer cannot tell an idle cluster from an absent one.
func watchKafka(ctx context.Context, cfg kafka.Config, client *kgo.Client, telemetry *run.Telemetry, log *zap.Logger) {
	for ok := true; ok; ok = run.Sleep(ctx, pingPeriod) == nil {
		err := cfg.Ping(ctx, client)
		telemetry.SetHealth(healthOfKafka, err)
		if err != nil && ctx.Err() == nil {
			log.Warn("Kafka is away; waiting for it", zap.Error(err))
		}
	}
}
