package capture

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/format/avro"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/registry"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

func newAvroEncoder(r *router) format.Encoder {
	if r.cfg.Formats.Registry != nil {
		return avro.NewEncoder(r.registerSchema)
	}
	return avro.NewEncoder(r.produceSchema)
}

func (r *router) registerSchema(ctx context.Context, dataTopic string, s *avro.Schema) ([]byte, error) {
	id, err := r.cfg.Formats.Registry.Register(ctx, dataTopic, s, r.log)
	return avro.ConfluentFrame(id), err
}

// registerSchemas registers the schemas of a batch's new tables side by side. One at
// a time, a snapshot of many small tables would mostly wait for the registry.
func (e *encoder) registerSchemas(ctx context.Context, changes *ingest.Batch) error {
	cfg := e.routes.cfg
	if cfg.Formats.Registry == nil {
		return nil
	}
	// A table's versions go in order, so that its subject's last is its newest.
	fresh, seen := map[change.Name][]*change.Table{}, map[change.Version]bool{}
	for t := range changes.Tables {
		if v := t.Version(); v != 0 && e.tables[v] == nil && !seen[v] && cfg.Formats.of(t.Name.Database) == AvroFormat {
			fresh[t.Name], seen[v] = append(fresh[t.Name], t), true
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(registry.Parallel)
	for name, versions := range fresh {
		group.Go(func() error {
			for _, t := range versions {
				schema, err := avro.SchemaOf(t)
				if err == nil {
					_, err = e.routes.registerSchema(ctx, cfg.dataSpec(name.Database).Name, schema)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// avroSchemas is the keys of the Avro schemas in Kafka, or on their way there.
type avroSchemas struct {
	mu sync.Mutex
	// keys is nil until the topic has been read.
	keys map[string]bool
}

// produceSchema sends a schema as a definition is sent, so that flush waits for it too.
func (r *router) produceSchema(ctx context.Context, _ string, s *avro.Schema) (frame []byte, err error) {
	known, key := &r.avroSchemas, s.Key()
	known.mu.Lock()
	defer known.mu.Unlock()
	if known.keys == nil {
		if known.keys, err = r.readSchemaKeys(ctx); err != nil {
			return nil, err
		}
	}
	if !known.keys[key] {
		known.keys[key] = true
		r.client.Produce(ctx, &kgo.Record{
			Topic: r.cfg.Kafka.Namespace.Schemas(), Key: []byte(key), Value: s.JSON,
			Headers: []kgo.RecordHeader{{Key: topic.HeaderFormat, Value: []byte(avro.SchemaFormat)}},
		}, func(_ *kgo.Record, err error) {
			if err != nil {
				r.failure.Store(fmt.Errorf("the Avro schema %s: %w", s.Name, err))
			}
		})
	}
	return s.SingleObjectFrame(), nil
}

func (r *router) readSchemaKeys(ctx context.Context) (map[string]bool, error) {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	all, keys := consumer.Range{Topic: r.cfg.Kafka.Namespace.Schemas()}, map[string]bool{}
	var err error
	if all.Start, all.End, err = consumer.Bounds(ctx, r.client, all.Topic, 0); err != nil {
		return nil, err
	}
	err = consumer.Scan(ctx, r.cfg.Kafka.Options(zap.NewNop()), all, func(record *kgo.Record) error {
		if bytes.HasPrefix(record.Key, []byte(avro.KeyPrefix)) {
			keys[string(record.Key)] = record.Value != nil
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return keys, nil
}
