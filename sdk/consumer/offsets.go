package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
)

type partition struct {
	topic  string
	number int32
}

func (p partition) String() string { return fmt.Sprintf("%s partition %d", p.topic, p.number) }

func partitionOf(r *tidemarkv1.PartitionRange) partition {
	return partition{r.GetTopic(), r.GetPartition()}
}

// places has an offset in each of some partitions.
type places map[partition]int64

func (p places) offsets() (o offsets) {
	for at, offset := range p {
		o.set(at.topic, at.number, kgo.EpochOffset{Epoch: -1, Offset: offset})
	}
	return o
}

// offsetLister is a method of kadm.Client that lists one kind of offset.
type offsetLister func(*kadm.Client, context.Context, ...string) (kadm.ListedOffsets, error)

var (
	logStarts offsetLister = (*kadm.Client).ListStartOffsets
	logEnds   offsetLister = (*kadm.Client).ListEndOffsets
	// stableEnds stop before the first transaction that is open.
	stableEnds offsetLister = (*kadm.Client).ListCommittedOffsets
)

// listOffsets leaves out topics that do not exist.
func (s *session) listOffsets(ctx context.Context, list offsetLister, topics ...string) (places, error) {
	found := places{}
	if len(topics) == 0 { // which would mean all
		return found, nil
	}
	listed, err := list(kadm.NewClient(s.client), ctx, topics...)
	listed.Each(func(o kadm.ListedOffset) {
		if o.Err == nil {
			found[partition{o.Topic, o.Partition}] = o.Offset
		} else if o.Partition >= 0 || !errors.Is(o.Err, kerr.UnknownTopicOrPartition) {
			err = fmt.Errorf("%s: %w", o.Topic, o.Err)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("list offsets in Kafka: %w", err)
	}
	return found, nil
}

// changeOffsets lists the offsets of all wanted topics of changes, and waits until it can.
func (s *session) changeOffsets(ctx context.Context, list offsetLister) (found places, err error) {
	err = s.retry(ctx, func() error {
		_, topics, err := s.list(ctx)
		if err == nil {
			found, err = s.listOffsets(ctx, list, topics...)
		}
		return err
	})
	return found, err
}

// groupOffsets returns what the group has committed, which without a group is nothing.
func (s *session) groupOffsets(ctx context.Context) (map[partition]kadm.Offset, error) {
	found := map[partition]kadm.Offset{}
	if s.cfg.Group == "" {
		return found, nil
	}
	committed, err := kadm.NewClient(s.client).FetchOffsets(ctx, s.cfg.Group)
	if err == nil {
		err = committed.Error()
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("read the offsets of group %s: %w", s.cfg.Group, err)
	}
	committed.Each(func(o kadm.OffsetResponse) {
		if o.At >= 0 {
			found[partition{o.Topic, o.Partition}] = o.Offset
		}
	})
	return found, nil
}
