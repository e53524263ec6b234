package capture

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka/produce"
)

// retireTries allows for a running capture that fences the command in turn.
const retireTries = 5

// Retire ends a source for good, and fences its capture. It also returns whether
// some time before the end is left unproved.
func (o *Operator) Retire(ctx context.Context, name string, ending Ending, reason string) (status *tidemarkv1.SourceStatus, gap bool, err error) {
	cp, err := o.checkpoint(ctx, name)
	if err != nil {
		return nil, false, err
	}
	// A refusal that is already certain should not interrupt capture.
	_, err = o.instant(ctx, name, ending, cp, false)
	requests := o.requests.Of(name)
	if err == nil && requests.State() != control.Retired {
		requests.Retirement, err = o.retire(ctx, name, ending, reason)
	}
	if err != nil {
		return nil, false, fmt.Errorf("retire source %s: %w", name, err)
	}
	return requests.Describe(name, nil), control.LeavesGap(requests.Retirement.GetLastEntry().GetCheckpoint()), nil
}

func (o *Operator) retire(ctx context.Context, name string, ending Ending, reason string) (*tidemarkv1.Retirement, error) {
	for _, spec := range o.cfg.ownSpecs(name) {
		if _, err := kafka.Ensure(ctx, o.client, spec, zap.NewNop()); err != nil {
			return nil, err
		}
	}
	for tries := 1; ; tries++ {
		retirement := &tidemarkv1.Retirement{Reason: reason}
		err := o.commitRetirement(ctx, name, ending, retirement)
		if fenced := errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch); !fenced || tries == retireTries {
			return retirement, err
		}
	}
}

// commitRetirement writes the last entry, the last checkpoint and the control record in one transaction.
func (o *Operator) commitRetirement(ctx context.Context, name string, ending Ending, retirement *tidemarkv1.Retirement) error {
	namespace := o.cfg.Kafka.Namespace
	producer, err := produce.Start(ctx, o.client, namespace.TransactionalID(name), kafkaTimeout)
	if err != nil {
		return err
	}
	cp, err := o.finalCheckpoint(ctx, name)
	if err != nil {
		return err
	}
	at, err := o.instant(ctx, name, ending, cp, true)
	if err != nil {
		return err
	}
	cp.Retired, cp.Instance = int64(at), rand.Uint64()
	retirement.LastEntry = new(account).entry(name, cp, nil)
	entry, err := messageBatch(produce.Partition{Topic: namespace.Ledger(name)}, topic.KeyEntry, retirement.GetLastEntry())
	if err != nil {
		return err
	}
	if err := producer.Send(ctx, entry); err != nil {
		return err
	}
	retirement.LedgerOffset = entry.FirstOffset
	checkpoint, checkpointErr := messageBatch(produce.Partition{Topic: namespace.State(name)}, topic.KeyCheckpoint, cp)
	request, requestErr := messageBatch(produce.Partition{Topic: namespace.Control()}, control.Key(name, control.KindRetire), retirement)
	if err := errors.Join(checkpointErr, requestErr); err != nil {
		return err
	}
	if err := producer.Send(ctx, checkpoint, request); err != nil {
		return err
	}
	return producer.Commit(ctx)
}

// finalCheckpoint falls back on the ledger's copy, and is empty for a source that
// never reported. The caller has fenced.
func (o *Operator) finalCheckpoint(ctx context.Context, name string) (*tidemarkv1.Checkpoint, error) {
	stored, entry := o.state(name), &tidemarkv1.LedgerEntry{Checkpoint: new(tidemarkv1.Checkpoint)}
	found, err := stored.last(ctx, stored.topic, topic.KeyCheckpoint, toEnd, entry.GetCheckpoint())
	if !found && err == nil {
		_, err = stored.last(ctx, stored.ledger, topic.KeyEntry, toEnd, entry)
	}
	return entry.GetCheckpoint(), err
}
