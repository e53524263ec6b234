package produce

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

const (
	// A request is kept well below what a broker accepts, unless one batch is larger.
	requestBytes = 16 << 20
	// replicationMillis is how long a leader may wait for its replicas.
	replicationMillis = 5000
)

// parcel is a batch with its sequence number. Sending it again is harmless, as
// the broker knows it by that number.
type parcel struct {
	*Batch
	delivered bool
}

// Send adds sealed batches to the open transaction, each partition's in order.
// It returns when all in-sync replicas have them.
func (p *Producer) Send(ctx context.Context, batches ...*Batch) error {
	partitions := make([]Partition, len(batches))
	for i, b := range batches {
		partitions[i] = b.Partition
	}
	if err := p.Join(ctx, partitions...); err != nil {
		return err
	}
	for len(batches) > 0 {
		var round map[Partition]*parcel
		round, batches = p.pack(batches)
		if err := retry(ctx, func() error { return p.deliver(ctx, round) }); err != nil {
			p.unanswered = true
			return err
		}
	}
	return nil
}

// pack takes the first batch of each partition, which is all that a request can hold.
func (p *Producer) pack(batches []*Batch) (round map[Partition]*parcel, later []*Batch) {
	round = map[Partition]*parcel{}
	size := 0
	for i, b := range batches {
		if round[b.Partition] != nil {
			later = append(later, b)
			continue
		}
		if size += len(b.wire); len(round) > 0 && size > requestBytes {
			return round, append(later, batches[i:]...)
		}
		sequence := p.sequences[b.Partition]
		b.stamp(p.id, p.epoch, sequence)
		p.sequences[b.Partition] = (sequence + b.count) & math.MaxInt32
		round[b.Partition] = &parcel{Batch: b}
	}
	return round, later
}

// deliver sends what is not yet delivered, to all leaders at once.
func (p *Producer) deliver(ctx context.Context, round map[Partition]*parcel) error {
	requests := map[int32]*kmsg.ProduceRequest{}
	for partition, parcel := range round {
		if parcel.delivered {
			continue
		}
		leader, err := p.leader(ctx, partition)
		if err != nil {
			return fmt.Errorf("find the leader of %s: %w", partition.Topic, err)
		}
		request := requests[leader]
		if request == nil {
			request = &kmsg.ProduceRequest{TransactionID: &p.name, Acks: -1, TimeoutMillis: replicationMillis}
			requests[leader] = request
		}
		i := slices.IndexFunc(request.Topics, func(t kmsg.ProduceRequestTopic) bool { return t.Topic == partition.Topic })
		if i < 0 {
			i, request.Topics = len(request.Topics), append(request.Topics, kmsg.ProduceRequestTopic{Topic: partition.Topic})
		}
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, kmsg.ProduceRequestTopicPartition{Partition: partition.Number, Records: parcel.wire})
	}
	var group errgroup.Group
	for leader, request := range requests {
		group.Go(func() error {
			response, err := request.RequestWith(ctx, p.client.Broker(int(leader)))
			if err != nil {
				return fmt.Errorf("publish to Kafka: %w", err)
			}
			return acknowledge(response, round)
		})
	}
	err := group.Wait()
	for partition, parcel := range round {
		if !parcel.delivered {
			delete(p.leaders, partition)
			if err == nil {
				err = fmt.Errorf("publish to %s: the broker's answer left it out", partition.Topic)
			}
		}
	}
	return err
}

func acknowledge(response *kmsg.ProduceResponse, round map[Partition]*parcel) (failure error) {
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
				failure = fmt.Errorf("publish to %s: %w", topic.Topic, err)
			} else if parcel := round[Partition{topic.Topic, answer.Partition}]; parcel != nil {
				parcel.FirstOffset, parcel.delivered = answer.BaseOffset, true
			}
		}
	}
	return failure
}

func (p *Producer) leader(ctx context.Context, partition Partition) (int32, error) {
	if leader, known := p.leaders[partition]; known {
		return leader, nil
	}
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &partition.Topic}}}
	response, err := request.RequestWith(ctx, p.client)
	if err != nil {
		return 0, err
	}
	for _, topic := range response.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return 0, err
		}
		for _, found := range topic.Partitions {
			if found.Leader >= 0 {
				p.leaders[Partition{partition.Topic, found.Partition}] = found.Leader
			}
		}
	}
	if leader, known := p.leaders[partition]; known {
		return leader, nil
	}
	return 0, kerr.LeaderNotAvailable
}
