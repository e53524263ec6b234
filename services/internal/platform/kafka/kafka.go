// Package kafka connects to a cluster, and creates and checks Tidemark's topics.
package kafka

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/plugin/kzap"
	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// Config names a cluster and a deployment's place in it.
type Config struct {
	Brokers   []string
	Namespace topic.Namespace
}

// Options returns what every client of the cluster needs.
func (c Config) Options(log *zap.Logger) []kgo.Opt {
	opts := []kgo.Opt{
		kgo.SeedBrokers(c.Brokers...),
		kgo.ClientID("tidemark"),
		// Topics are used the moment they are created.
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.UnknownTopicRetries(50),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(20*time.Millisecond<<min(tries, 6), time.Second) }),
	}
	// The client's errors reach our own messages; its commentary is for debugging.
	if log.Level() == zap.DebugLevel {
		opts = append(opts, kgo.WithLogger(kzap.New(log.Named("kafka"), kzap.Level(kgo.LogLevelInfo))))
	}
	return opts
}

// Connect returns a client to which a broker has answered.
func Connect(ctx context.Context, cfg Config, log *zap.Logger, extra ...kgo.Opt) (*kgo.Client, error) {
	client, err := kgo.NewClient(append(cfg.Options(log), extra...)...)
	if err != nil {
		return nil, run.Stopf("the setting kafka must list host:port addresses: %w", err)
	}
	if err := cfg.Ping(ctx, client); err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

// Ping fails unless a broker answers.
func (c Config) Ping(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		return run.Finding{
			Problem: fmt.Sprintf("cannot reach Kafka at %s: %v", strings.Join(c.Brokers, ","), err),
			Fix:     "check the setting kafka, and that the brokers are running",
		}
	}
	return nil
}
