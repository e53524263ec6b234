// Package audit judges history against capture's ledger, and locates and repairs
// what differs. It reads the data topics only for those last two.
package audit

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

// Auditor is safe to share.
type Auditor struct {
	history    *history.Store
	client     *kgo.Client
	connection []kgo.Opt
	namespace  topic.Namespace

	// mu allows one reading of Kafka at a time, which also bounds memory.
	mu      sync.Mutex
	decoder *consumer.Decoder
	writing sync.Mutex
}

// New returns an auditor of one namespace's history.
func New(store *history.Store, client *kgo.Client, connection []kgo.Opt, namespace topic.Namespace) *Auditor {
	return &Auditor{
		history: store, client: client, connection: connection, namespace: namespace,
		decoder: consumer.NewDecoder(consumer.NewDefinitions(client, connection, namespace)),
	}
}

// Tables is a set of tables.
type Tables map[change.Name]bool

// Compare has ClickHouse add a span up again, and returns the tables for which
// it disagrees with the ledger.
func (a *Auditor) Compare(ctx context.Context, span *tidemarkv1.Span) (Tables, error) {
	differ := Tables{}
	if Changes(span.GetEntry()) == 0 {
		return differ, nil
	}
	stored, err := a.history.Tallies(ctx, RangeOf(span.GetEntry()))
	if err != nil {
		return nil, err
	}
	for _, t := range span.GetEntry().GetTables() {
		if stored[NameOf(t)] != tallyOf(t) {
			differ[NameOf(t)] = true
		}
		delete(stored, NameOf(t))
	}
	for stranger := range stored {
		differ[stranger] = true
	}
	return differ, nil
}

// eachPublished visits the span's changes that Kafka still has, with their tallies.
func (a *Auditor) eachPublished(ctx context.Context, span *tidemarkv1.Span, visit func(*change.Change, topic.Tally) error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	var images change.Images
	return a.eachChange(ctx, a.decoder, RangeOf(span.GetEntry()), span.GetEntry().GetPartitions(), func(c *change.Change) error {
		var tally topic.Tally
		images.Render(c)
		tally.Add(c, &images)
		return visit(c, tally)
	})
}

// eachChange visits the changes of a range that some partitions still have.
func (a *Auditor) eachChange(ctx context.Context, decoder *consumer.Decoder, r history.Range, partitions []*tidemarkv1.PartitionRange, visit func(*change.Change) error) error {
	for _, p := range partitions {
		start, end, err := consumer.Bounds(ctx, a.client, p.GetTopic(), p.GetPartition())
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			continue
		} else if err != nil {
			return err
		}
		offsets := consumer.Range{Topic: p.GetTopic(), Partition: p.GetPartition(), Start: max(start, p.GetFirstOffset()), End: min(end, p.GetLastOffset()+1)}
		err = consumer.Scan(ctx, a.connection, offsets, func(record *kgo.Record) error {
			changes, err := decoder.Decode(ctx, record)
			if errors.As(err, new(*consumer.UnreadableError)) {
				return nil // if it was one of the span's, the tallies show that
			}
			for i := 0; i < len(changes) && err == nil; i++ {
				if c := &changes[i]; c.Source == r.Source && c.Epoch == r.Epoch && c.GSN >= r.First && c.GSN <= r.Last {
					err = visit(c)
				}
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("read %s from Kafka: %w", r, err)
		}
	}
	return nil
}
