package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

var errNoPartition = errors.New("no partition")

// Bounds returns the first offset of a partition and the one after its last.
func Bounds(ctx context.Context, client *kgo.Client, topic string, partition int32) (start, end int64, err error) {
	admin := kadm.NewClient(client)
	one := func(offsets kadm.ListedOffsets, err error) (int64, error) {
		if err == nil {
			err = offsets.Error()
		}
		if err != nil {
			return 0, fmt.Errorf("list the offsets of %s: %w", topic, err)
		}
		found, ok := offsets.Lookup(topic, partition)
		if !ok {
			return 0, fmt.Errorf("%s has %w %d", topic, errNoPartition, partition)
		}
		return found.Offset, nil
	}
	if start, err = one(admin.ListStartOffsets(ctx, topic)); err != nil {
		return 0, 0, err
	}
	end, err = one(admin.ListEndOffsets(ctx, topic))
	return start, end, err
}

// Range is the offsets of one partition from Start up to, but not including, End.
type Range struct {
	Topic      string
	Partition  int32
	Start, End int64
}

// Scan visits the committed records in a range, and waits for any transaction
// that is open within it. connection holds the brokers and the credentials.
func Scan(ctx context.Context, connection []kgo.Opt, r Range, visit func(*kgo.Record) error) error {
	if r.Start >= r.End {
		return nil
	}
	client, err := kgo.NewClient(slices.Concat(connection, []kgo.Opt{
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{r.Topic: {r.Partition: kgo.NewOffset().At(r.Start)}}),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // the last offset is often a transaction's marker
		kgo.FetchMaxWait(shortFetchWait),
	})...)
	if err != nil {
		return fmt.Errorf("read %s: %w", r.Topic, err)
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("read %s up to offset %d: %w; `kafka-transactions.sh find-hanging` shows whether a transaction is left open in it", r.Topic, r.End, err)
		} else if err != nil {
			return fmt.Errorf("read %s: %w", r.Topic, err)
		}
		for record := range fetches.RecordsAll() {
			offset := record.Offset // visit may recycle the record
			if offset < r.End && !record.Attrs.IsControl() {
				if err := visit(record); err != nil {
					return err
				}
			}
			if offset >= r.End-1 {
				return nil
			}
		}
	}
}
