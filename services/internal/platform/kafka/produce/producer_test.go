package produce_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka/produce"
)

const partitions = 5

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T) (context.Context, *kfake.Cluster, *kgo.Client, *produce.Producer) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(3), kfake.SeedTopics(partitions, "t"))
	must(t, err)
	t.Cleanup(cluster.Close)
	client, err := kgo.NewClient(append(produce.ClientOptions(), kgo.SeedBrokers(cluster.ListenAddrs()...))...)
	must(t, err)
	t.Cleanup(client.Close)
	producer, err := produce.Start(ctx, client, "id", time.Minute)
	must(t, err)
	return ctx, cluster, client, producer
}

func batchOf(t *testing.T, partition int32, codecName string, values ...string) *produce.Batch {
	t.Helper()
	codec, err := produce.ParseCodec(codecName)
	must(t, err)
	b := new(produce.Batch)
	b.Reset(produce.Partition{Topic: "t", Number: partition}, codec, time.Now())
	for _, value := range values {
		b.AddRecord(&kgo.Record{Key: []byte("k"), Value: []byte(value), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("v")}}})
	}
	b.Seal()
	return b
}

func TestCommittedBatchesArriveOnceWhileLeadersMoveAndConnectionsDrop(t *testing.T) {
	ctx, cluster, client, producer := start(t)
	random := rand.New(rand.NewPCG(1, 2))
	want := map[string]string{} // by partition and offset
	for transaction := range 40 {
		switch transaction % 4 {
		case 1:
			cluster.ShufflePartitionLeaders()
		case 2:
			cluster.RehashCoordinators()
		case 3:
			cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, errors.New("cut"), true })
		}
		values := map[*produce.Batch][]string{}
		var batches []*produce.Batch
		for range 8 {
			var texts []string
			for range 1 + random.IntN(6) {
				texts = append(texts, strings.Repeat(fmt.Sprint(random.Uint64()), 1+random.IntN(2000)))
			}
			b := batchOf(t, random.Int32N(partitions), []string{"none", "snappy", "lz4", "zstd"}[random.IntN(4)], texts...)
			batches, values[b] = append(batches, b), texts
		}
		must(t, producer.Send(ctx, batches...))
		if transaction%5 == 4 {
			must(t, producer.Abort(ctx))
			continue
		}
		must(t, producer.Commit(ctx))
		for b, texts := range values {
			for i, text := range texts {
				want[fmt.Sprint(b.Number, b.FirstOffset+int64(i))] = text
			}
		}
	}
	for partition := range int32(partitions) {
		_, end, err := consumer.Bounds(ctx, client, "t", partition)
		must(t, err)
		must(t, consumer.Scan(ctx, []kgo.Opt{kgo.SeedBrokers(cluster.ListenAddrs()...)}, consumer.Range{Topic: "t", Partition: partition, End: end}, func(r *kgo.Record) error {
			place := fmt.Sprint(r.Partition, r.Offset)
			if want[place] != string(r.Value) || string(r.Key) != "k" || len(r.Headers) != 1 {
				return fmt.Errorf("the record at %s is not the one sent there", place)
			}
			delete(want, place)
			return nil
		}))
	}
	if len(want) > 0 {
		t.Errorf("%d records are missing", len(want))
	}
}

func TestAnUnansweredCommitIsNotSentAgain(t *testing.T) {
	ctx, cluster, _, producer := start(t)
	must(t, producer.Send(ctx, batchOf(t, 0, "none", "a")))
	cluster.ControlKey(kmsg.EndTxn.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, errors.New("cut"), true })
	if producer.Commit(ctx) == nil {
		t.Error("the commit succeeded on a second attempt")
	}
}

func TestAFencedProducerGivesUp(t *testing.T) {
	ctx, _, client, producer := start(t)
	_, err := produce.Start(ctx, client, "id", time.Minute)
	must(t, err)
	if err := producer.Send(ctx, batchOf(t, 0, "none", "a")); !errors.Is(err, kerr.ProducerFenced) && !errors.Is(err, kerr.InvalidProducerEpoch) {
		t.Errorf("sending gives %v", err)
	}
}
