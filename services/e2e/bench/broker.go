package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// broker is the one Kafka that every side publishes to.
type broker struct {
	*testbed.Kafka

	client *kgo.Client
}

func startBroker(ctx context.Context, dir string) (*broker, error) {
	kafka, err := testbed.StartKafka(ctx, testbed.KafkaOptions{Dir: dir, Properties: map[string]string{
		// Otherwise one run's pages are written to disk during the next.
		"log.segment.delete.delay.ms": "0",
		"log.initial.task.delay.ms":   "0",
	}})
	if err != nil {
		return nil, err
	}
	if kafka.Embedded {
		kafka.Close()
		return nil, fmt.Errorf("the embedded broker says nothing about speed, and Apache Kafka %w", testbed.ErrNoJava)
	}
	b := &broker{Kafka: kafka}
	if b.client, err = b.connect(); err != nil {
		kafka.Close()
		return nil, err
	}
	if err := b.warmUp(ctx); err != nil {
		b.close()
		return nil, fmt.Errorf("warm the broker: %w", err)
	}
	return b, nil
}

func (b *broker) connect(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, kgo.SeedBrokers(b.Addr))...)
}

func (b *broker) close() {
	b.client.Close()
	b.Close()
}

// warmUp has the broker's JVM compile its paths for producing, committing,
// fetching and our own polling, so that no side pays for that.
func (b *broker) warmUp(ctx context.Context) error {
	const topic, transactions, recordsEach, pollsEach = "warm-up", 500, 1000, 4
	log.Print("warming the broker")
	if _, err := kadm.NewClient(b.client).CreateTopic(ctx, 4, 1, nil, topic); err != nil {
		return err
	}
	producer, err := b.connect(kgo.TransactionalID(topic), kgo.DefaultProduceTopic(topic), kgo.ProducerBatchMaxBytes(64<<10))
	if err != nil {
		return err
	}
	defer producer.Close()
	value := []byte(strings.Repeat(rand.Text(), 20))
	records := make([]*kgo.Record, recordsEach)
	offsets := b.endOffsets(topic)
	for range transactions {
		for range pollsEach {
			if _, err := offsets(ctx); err != nil {
				return err
			}
		}
		for i := range records {
			records[i] = &kgo.Record{Value: value}
		}
		err := errors.Join(producer.BeginTransaction(), producer.ProduceSync(ctx, records...).FirstErr())
		if err := errors.Join(err, producer.EndTransaction(ctx, kgo.TryCommit)); err != nil {
			return err
		}
	}
	return errors.Join(b.expectRecords(ctx, transactions*recordsEach, topic), b.deleteTopics(ctx))
}

// endOffsets returns a gauge of the offsets in the topics, 0 until they all exist.
func (b *broker) endOffsets(topics ...string) gauge {
	// Straight to the broker, since the client's cached metadata would be late.
	direct := b.client.SeedBrokers()[0]
	var request *kmsg.ListOffsetsRequest
	return func(ctx context.Context) (_ int64, err error) {
		if request == nil {
			if request, err = endOffsetsRequest(ctx, direct, topics); request == nil {
				return 0, err
			}
		}
		response, err := request.RequestWith(ctx, direct)
		if err != nil {
			return 0, err
		}
		var sum int64
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				sum += max(0, partition.Offset) // -1 while the partition is being created
			}
		}
		return sum, nil
	}
}

// endOffsetsRequest returns nil if a topic does not exist yet.
func endOffsetsRequest(ctx context.Context, broker *kgo.Broker, topics []string) (*kmsg.ListOffsetsRequest, error) {
	metadata := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		metadata.Topics = append(metadata.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	known, err := metadata.RequestWith(ctx, broker)
	if err != nil {
		return nil, err
	}
	request := kmsg.NewPtrListOffsetsRequest()
	for _, topic := range known.Topics {
		if len(topic.Partitions) == 0 {
			return nil, nil
		}
		wanted := kmsg.ListOffsetsRequestTopic{Topic: *topic.Topic}
		for _, partition := range topic.Partitions {
			latest := kmsg.NewListOffsetsRequestTopicPartition()
			latest.Partition, latest.Timestamp = partition.Partition, -1
			wanted.Partitions = append(wanted.Partitions, latest)
		}
		request.Topics = append(request.Topics, wanted)
	}
	return request, nil
}

// expectRecords reads the topics to their ends and counts the committed records, but for companions.
func (b *broker) expectRecords(ctx context.Context, want int64, topics ...string) error {
	offsets, err := b.endOffsets(topics...)(ctx)
	if err != nil {
		return err
	}
	// Transaction markers take offsets too, so they are needed to recognise the end.
	consumer, err := b.connect(kgo.ConsumeTopics(topics...), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()

	type partition struct {
		topic  string
		number int32
	}
	next := map[partition]int64{}
	var records, passed int64
	for passed < offsets {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("count records, at offset %d of %d: %w", passed, offsets, err)
		}
		fetches.EachRecord(func(r *kgo.Record) {
			p := partition{r.Topic, r.Partition}
			passed += r.Offset + 1 - next[p]
			next[p] = r.Offset + 1
			if !r.Attrs.IsControl() && string(topic.Header(r, topic.HeaderFormat)) != topic.CompanionFormat {
				records++
			}
		})
	}
	return expectCount("records in Kafka", records, want)
}

func (b *broker) deleteTopics(ctx context.Context) error {
	client, err := b.connect() // a new one has no cached list of topics
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	topics, err := admin.ListTopics(ctx)
	if err != nil || len(topics) == 0 {
		return err
	}
	deleted, err := admin.DeleteTopics(ctx, topics.Names()...)
	return errors.Join(err, deleted.Error())
}
