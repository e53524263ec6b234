package capture

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// destination is a topic that exists and is safe to use.
type destination struct {
	topic         string
	maxBatchBytes int
	// partitions is how many keys are spread over.
	partitions int32
}

// router prepares Kafka for each table: its topic, and its published definition.
type router struct {
	cfg *Config
	log *zap.Logger
	// Definitions go outside the transaction. They are named by their content, so
	// one that outlives an aborted transaction does no harm.
	client *kgo.Client

	mu           sync.Mutex
	destinations map[string]*destination
	pinned       map[string]int32
	pinsChanged  bool
	earlier      *consumer.Definitions
	published    map[change.Version]bool
	avroSchemas  avroSchemas
	// failure is that of a definition, whose records are sent in the background.
	failure atomic.Value
}

func newRouter(cfg *Config, client *kgo.Client, log *zap.Logger) *router {
	return &router{cfg: cfg, log: log, client: client, destinations: map[string]*destination{}, pinned: map[string]int32{}, published: map[change.Version]bool{}}
}

// restore takes up the routing and the definitions of earlier runs.
func (r *router) restore(ctx context.Context, routing *tidemarkv1.Routing, connection []kgo.Opt) error {
	maps.Copy(r.pinned, routing.GetPartitions())
	r.earlier = consumer.NewDefinitions(r.client, connection, r.cfg.Kafka.Namespace)
	return r.earlier.Refresh(ctx)
}

// route returns where the changes of a table go.
func (r *router) route(ctx context.Context, t *change.Table) (*destination, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.Version() == 0 {
		return r.destination(ctx, r.cfg.noticesSpec(t.Name.Database))
	}
	if !r.published[t.Version()] && r.earlier.Lookup(t.Version()) == nil {
		r.published[t.Version()] = true
		r.client.Produce(ctx, topic.DefinitionRecord(r.cfg.Kafka.Namespace, t), func(_ *kgo.Record, err error) {
			if err != nil {
				r.failure.Store(fmt.Errorf("the definition of %s: %w", t.Shard, err))
			}
		})
	}
	return r.destination(ctx, r.cfg.dataSpec(t.Name.Database))
}

// data returns the data topic of a logical database.
func (r *router) data(ctx context.Context, database string) (*destination, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.destination(ctx, r.cfg.dataSpec(database))
}

// overflow returns where the pieces of a logical database's changes go.
func (r *router) overflow(ctx context.Context, database string) (*destination, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.destination(ctx, r.cfg.overflowSpec(database))
}

func (r *router) destination(ctx context.Context, spec kafka.Spec) (*destination, error) {
	if d := r.destinations[spec.Name]; d != nil {
		return d, nil
	}
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	spec.Partitions = cmp.Or(r.pinned[spec.Name], spec.Partitions)
	t, err := kafka.Ensure(ctx, r.client, spec, r.log)
	if err != nil {
		return nil, err
	}
	if r.pinned[spec.Name] == 0 {
		r.pinned[spec.Name], r.pinsChanged = t.Partitions, true
	}
	pinned := r.pinned[spec.Name]
	if t.Partitions < pinned {
		return nil, run.Stopf("topic %s has %d partitions, and its rows have always been spread over %d: add partitions until it has that many",
			spec.Name, t.Partitions, pinned)
	}
	d := &destination{topic: spec.Name, maxBatchBytes: min(t.MaxRecordBytes(), largestRecordBytes), partitions: pinned}
	r.destinations[spec.Name] = d
	return d, nil
}

// flush makes sure that every definition routed so far is in Kafka, and returns
// the routing if it has changed since the last call.
func (r *router) flush(ctx context.Context) (*tidemarkv1.Routing, error) {
	err := r.client.Flush(ctx)
	if failure, failed := r.failure.Load().(error); failed {
		err = failure
	}
	if err != nil {
		return nil, fmt.Errorf("publish table definitions: %w", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.pinsChanged {
		return nil, nil
	}
	r.pinsChanged = false
	return &tidemarkv1.Routing{Partitions: maps.Clone(r.pinned)}, nil
}
