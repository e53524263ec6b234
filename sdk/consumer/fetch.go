package consumer

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// responseBytes bounds an answer, except that its first batch comes whole.
	responseBytes = 8 << 20
	// quietRetries pass without a word, as a change of leader is no trouble.
	quietRetries, quietWait = 3, 100 * time.Millisecond
)

// fetcher asks for given offsets and reads nothing unasked, which the client's own
// consumer cannot be made to do.
type fetcher struct {
	*session
	// link is its own client, as a broker answers a connection's fetches in turn.
	link *kgo.Client
	// routes has a route for each partition.
	routes sync.Map
}

type route struct {
	leader  int32
	topicID [16]byte
}

// request is for batches from an offset on. Its answer may stay nil unless it is the first of a fetch.
type request struct {
	partition
	offset int64
	answer *kmsg.FetchResponseTopicPartition
}

type fetchOptions struct {
	// bytes is the limit for each partition.
	bytes     int32
	committed bool
	// wait is how long the broker may wait for records.
	wait time.Duration
}

func (s *session) newFetcher() (*fetcher, error) {
	link, err := s.dial()
	return &fetcher{session: s, link: link}, err
}

// fetch answers the first request, and those others that can share its round trip.
func (f *fetcher) fetch(ctx context.Context, requests []request, options fetchOptions) error {
	var missingSince time.Time
	for tries := 0; ; tries++ {
		err := f.ask(ctx, requests, options)
		if err == nil {
			return nil
		}
		f.routes.Clear()
		// A broker that has just become the leader, or heard of the topic, may lag.
		switch {
		case !errors.Is(err, kerr.UnknownTopicOrPartition) && !errors.Is(err, kerr.OffsetOutOfRange):
			missingSince = time.Time{}
		case missingSince.IsZero():
			missingSince = time.Now()
		case time.Since(missingSince) >= metadataWait:
			return fmt.Errorf("%w: offset %d of %s is gone, as Kafka lost it or the topic was deleted", ErrExpired, requests[0].offset, requests[0].partition)
		}
		if tries < quietRetries && !errors.Is(err, ErrExpired) {
			err = sleep(ctx, quietWait)
		} else {
			err = f.retryAfter(ctx, fmt.Errorf("read %s: %w", requests[0].partition, err))
		}
		if err != nil {
			return err
		}
	}
}

// prefetch is a fetch that goes on while earlier records are decoded.
type prefetch struct {
	offset int64
	bytes  int
	// answer gets nil if the fetch fails, or brings more than was asked for.
	answer chan *kmsg.FetchResponseTopicPartition
}

func (f *fetcher) prefetch(ctx context.Context, p partition, offset int64, bytes int) prefetch {
	answer := make(chan *kmsg.FetchResponseTopicPartition, 1)
	go func() {
		defer close(answer)
		requests := []request{{partition: p, offset: offset}}
		if f.ask(ctx, requests, fetchOptions{bytes: int32(bytes)}) == nil && len(requests[0].answer.RecordBatches) <= bytes {
			answer <- requests[0].answer
		}
	}()
	runtime.Gosched() // on one core it would not be sent before it is needed
	return prefetch{offset, bytes, answer}
}

func (f *fetcher) ask(ctx context.Context, requests []request, options fetchOptions) error {
	routes, err := f.findRoutes(ctx, requests)
	if err != nil {
		return err
	}
	first := &requests[0]
	leader, fetch := routes[first.partition].leader, kmsg.NewPtrFetchRequest()
	fetch.MaxBytes, fetch.MinBytes, fetch.MaxWaitMillis = responseBytes, 1, int32(options.wait.Milliseconds())
	if options.committed {
		fetch.IsolationLevel = 1
	}
	asked, topics := map[partition]*request{}, map[string]int{}
	for i := range requests {
		r := &requests[i]
		to, known := routes[r.partition]
		if r.answer = nil; !known || to.leader != leader {
			continue
		}
		if _, listed := topics[r.topic]; !listed {
			topics[r.topic], fetch.Topics = len(fetch.Topics), append(fetch.Topics, kmsg.FetchRequestTopic{Topic: r.topic, TopicID: to.topicID})
		}
		p, t := kmsg.NewFetchRequestTopicPartition(), &fetch.Topics[topics[r.topic]]
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = r.number, r.offset, options.bytes
		asked[r.partition], t.Partitions = r, append(t.Partitions, p)
	}
	response, err := fetch.RequestWith(ctx, f.link.Broker(int(leader)))
	if err != nil {
		return err
	}
	for _, t := range response.Topics {
		// Newer brokers answer with the id alone.
		if i := slices.IndexFunc(fetch.Topics, func(a kmsg.FetchRequestTopic) bool { return t.Topic == "" && a.TopicID == t.TopicID }); i >= 0 {
			t.Topic = fetch.Topics[i].Topic
		}
		for i, p := range t.Partitions {
			if r := asked[partition{t.Topic, p.Partition}]; r != nil && (p.ErrorCode == 0 || r == first) {
				r.answer = &t.Partitions[i]
			}
		}
	}
	return f.judge(ctx, first, kerr.ErrorForCode(response.ErrorCode), options)
}

func (f *fetcher) judge(ctx context.Context, r *request, err error, options fetchOptions) error {
	switch {
	case err != nil:
		return err
	case r.answer == nil:
		return errors.New("the broker's answer leaves it out")
	case r.answer.ErrorCode == kerr.OffsetOutOfRange.Code:
		if start, _, err := Bounds(ctx, f.link, r.topic, r.number); err == nil && r.offset < start {
			return fmt.Errorf("%w: offsets %d to %d expired or were deleted before they were read", ErrExpired, r.offset, start-1)
		}
	case r.answer.ErrorCode == 0 && len(r.answer.RecordBatches) == 0 && !options.committed && r.answer.HighWatermark <= r.offset:
		return kerr.OffsetOutOfRange
	}
	return kerr.ErrorForCode(r.answer.ErrorCode)
}

// findRoutes asks Kafka only if the first request has no route, and fails only for that one.
func (f *fetcher) findRoutes(ctx context.Context, requests []request) (map[partition]route, error) {
	first, routes := requests[0].partition, map[partition]route{}
	for _, r := range requests {
		if to, known := f.routes.Load(r.partition); known {
			routes[r.partition] = to.(route)
		}
	}
	if _, known := routes[first]; known {
		return routes, nil
	}
	metadata, listed := kmsg.NewPtrMetadataRequest(), map[string]bool{}
	for _, r := range requests {
		if !listed[r.topic] {
			listed[r.topic], metadata.Topics = true, append(metadata.Topics, kmsg.MetadataRequestTopic{Topic: &r.topic})
		}
	}
	response, err := metadata.RequestWith(ctx, f.link)
	if err != nil {
		return nil, err
	}
	err = kerr.UnknownTopicOrPartition
	for _, t := range response.Topics {
		if t.Topic == nil {
			continue
		}
		if *t.Topic == first.topic && t.ErrorCode != 0 {
			return nil, kerr.ErrorForCode(t.ErrorCode)
		}
		for _, p := range t.Partitions {
			at := partition{*t.Topic, p.Partition}
			if p.Leader >= 0 {
				routes[at] = route{p.Leader, t.TopicID}
				f.routes.Store(at, routes[at])
			} else if at == first {
				err = kerr.LeaderNotAvailable
			}
		}
	}
	if _, known := routes[first]; known {
		return routes, nil
	}
	return nil, err
}
