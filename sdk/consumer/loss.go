package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// fetchFailed deals with a partition's error, if it has one. Records that are
// gone from Kafka go to the handler as a rejection, and reading carries on.
func (c *consumer) fetchFailed(ctx, storing context.Context, p kgo.FetchTopicPartition) error {
	if p.Err == nil || errors.Is(p.Err, context.DeadlineExceeded) || errors.Is(p.Err, context.Canceled) {
		return nil
	}
	if loss, ok := errors.AsType[*kgo.ErrDataLoss](p.Err); ok {
		return c.rejectRange(Range{p.Topic, p.Partition, loss.ResetTo, loss.ConsumedTo}, loss.ResetTo, loss)
	}
	if !errors.Is(p.Err, kerr.OffsetOutOfRange) {
		return c.retryAfter(ctx, fmt.Errorf("read from Kafka %s: %w", p.Topic, p.Err))
	}
	start, end, err := Bounds(ctx, c.client, p.Topic, p.Partition)
	if err != nil {
		return c.retryAfter(ctx, err)
	}
	at, known := c.batches.read[p.Topic][p.Partition]
	if committed, ok := c.client.CommittedOffsets()[p.Topic][p.Partition]; ok && committed.Offset >= 0 && (!known || committed.Offset > at.Offset) {
		at = committed
	}
	gone := Range{p.Topic, p.Partition, at.Offset, start}
	reason := errors.New("these offsets were deleted from Kafka before they were read")
	if at.Offset >= start {
		// Whatever now has the earlier offsets may be new, so all of it is read.
		gone = Range{p.Topic, p.Partition, min(end, at.Offset), max(at.Offset, min(end, at.Offset)+1)}
		reason = errors.New("the partition is shorter than what was read from it: Kafka lost records, or the topic was made again")
	}
	if err := c.rejectRange(gone, start, reason); err != nil {
		return err
	}
	// The client commits an offset that is set, so the rejection is stored first.
	if err := c.batches.drain(storing); err != nil {
		return err
	}
	c.client.SetOffsets(offsets{p.Topic: {p.Partition: {Epoch: -1, Offset: start}}})
	return nil
}

func (c *consumer) rejectRange(gone Range, resume int64, reason error) error {
	if err := c.handler.Reject(&Rejection{Range: gone, Reason: reason}); err != nil {
		return err
	}
	c.batches.add(gone.Topic, gone.Partition, kgo.EpochOffset{Epoch: -1, Offset: resume}, 0)
	return nil
}
