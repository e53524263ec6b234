package quality

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
)

const (
	// offsetsAge is how long an answer from Kafka serves other requests.
	offsetsAge   = 100 * time.Millisecond
	offsetsTime  = 5 * time.Second
	maxCachedKey = 1000
)

// offsets has an offset for each partition, which is zero for one that is absent.
type offsets map[partition]int64

// lacks reports whether the offsets stop short of a range's last record.
func (o offsets) lacks(r *tidemarkv1.PartitionRange) bool {
	return o[partition{r.GetTopic(), r.GetPartition()}] <= r.GetLastOffset()
}

// offsetCache asks Kafka for offsets. Old answers err on the side of "not yet".
type offsetCache struct {
	admin *kadm.Client

	mu      sync.Mutex
	answers map[string]cachedOffsets
}

type cachedOffsets struct {
	offsets offsets
	asked   time.Time
}

func (c *offsetCache) cached(ctx context.Context, key string, ask func(context.Context) (offsets, error)) (offsets, error) {
	c.mu.Lock()
	answer := c.answers[key]
	c.mu.Unlock()
	if time.Since(answer.asked) < offsetsAge {
		return answer.offsets, nil
	}
	ctx, cancel := context.WithTimeout(ctx, offsetsTime)
	defer cancel()
	asked := time.Now()
	found, err := ask(ctx)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.answers == nil || len(c.answers) > maxCachedKey {
		c.answers = map[string]cachedOffsets{}
	}
	c.answers[key] = cachedOffsets{found, asked}
	return found, nil
}

// committed returns a group's offsets. Those in an open transaction do not count.
func (c *offsetCache) committed(ctx context.Context, group string) (offsets, error) {
	return c.cached(ctx, groupPrefix+group, func(ctx context.Context) (offsets, error) {
		answers, err := c.admin.FetchOffsets(ctx, group)
		if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return nil, fmt.Errorf("read the offsets of group %s: %w", group, err)
		}
		found := offsets{}
		answers.Each(func(o kadm.OffsetResponse) {
			if o.Err == nil {
				found[partition{o.Topic, o.Partition}] = max(0, o.At)
			}
		})
		return found, nil
	})
}

// starts returns where the topics' partitions begin.
func (c *offsetCache) starts(ctx context.Context, topics []string) (offsets, error) {
	return c.cached(ctx, strings.Join(topics, ","), func(ctx context.Context) (offsets, error) { return list(ctx, c.admin.ListStartOffsets, topics) })
}

// ends returns where the partitions of some entries end now.
func (c *offsetCache) ends(ctx context.Context, entries []entry) (offsets, error) {
	topics := map[string]bool{}
	for _, e := range entries {
		for _, r := range e.GetPartitions() {
			topics[r.GetTopic()] = true
		}
	}
	return list(ctx, c.admin.ListEndOffsets, slices.Collect(maps.Keys(topics)))
}

func list(ctx context.Context, ask func(context.Context, ...string) (kadm.ListedOffsets, error), topics []string) (offsets, error) {
	found := offsets{}
	if len(topics) == 0 {
		return found, nil
	}
	answers, err := ask(ctx, topics...)
	answers.Each(func(o kadm.ListedOffset) {
		if o.Err == nil {
			found[partition{o.Topic, o.Partition}] = o.Offset
		} else if o.Partition >= 0 || !errors.Is(o.Err, kerr.UnknownTopicOrPartition) { // a topic that is gone has nothing
			err = o.Err
		}
	})
	if err != nil {
		return nil, fmt.Errorf("list offsets in Kafka: %w", err)
	}
	return found, nil
}
