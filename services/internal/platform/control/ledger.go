package control

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
)

// Ledger gives the entries that a source's capture commits, and so its answers.
type Ledger struct {
	client *kgo.Client
	unread []*kgo.Record
}

// Watch begins with the entries that are not yet committed. Call it before Ask.
func Watch(ctx context.Context, cfg kafka.Config, client *kgo.Client, source string) (*Ledger, error) {
	name := cfg.Namespace.Ledger(source)
	ends, err := kadm.NewClient(client).ListCommittedOffsets(ctx, name)
	if err == nil {
		err = ends.Error()
	}
	if err != nil {
		return nil, fmt.Errorf("list the offsets of %s: %w", name, err)
	}
	reader, err := kgo.NewClient(append(cfg.Options(zap.NewNop()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{name: {0: kgo.NewOffset().At(ends[name][0].Offset)}}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(200*time.Millisecond))...)
	return &Ledger{client: reader}, err
}

// Next waits for an entry. It can be called again after ctx has ended.
func (l *Ledger) Next(ctx context.Context) (*tidemarkv1.LedgerEntry, error) {
	for len(l.unread) == 0 {
		fetches := l.client.PollFetches(ctx)
		if l.unread = fetches.Records(); len(l.unread) == 0 && fetches.Err() != nil {
			return nil, fmt.Errorf("read a ledger: %w", fetches.Err())
		}
	}
	record, entry := l.unread[0], new(tidemarkv1.LedgerEntry)
	l.unread = l.unread[1:]
	return entry, topic.ReadMessage(record, entry)
}

// Close ends the connections.
func (l *Ledger) Close() { l.client.Close() }
