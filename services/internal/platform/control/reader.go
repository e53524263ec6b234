// Package control reads what operators have asked of sources, from the control topic.
package control

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// The kinds of request.
const (
	KindPause  = "pause"
	KindRetire = "retire"
	// KindSnapshot is followed by a slash and the request's id.
	KindSnapshot = "snapshot"
)

// Key returns the key of a source's requests of one kind.
func Key(source, kind string) string { return source + "/" + kind }

// Requests are the last of each kind about one source, or nil.
type Requests struct {
	Pause      *tidemarkv1.Pause
	Retirement *tidemarkv1.Retirement
	// Snapshots has all that are not deleted, oldest first.
	Snapshots []SnapshotRequest
}

// Reader follows the control topic. One goroutine refreshes it, and any may ask.
type Reader struct {
	admin      *kadm.Client
	connection []kgo.Opt
	topic      string
	log        *zap.Logger

	next     int64
	topicID  kadm.TopicID
	bySource atomic.Pointer[map[string]Requests]
}

// NewReader returns a reader that knows of no request yet.
func NewReader(cfg kafka.Config, client *kgo.Client, log *zap.Logger) *Reader {
	r := &Reader{admin: kadm.NewClient(client), connection: cfg.Options(log), topic: cfg.Namespace.Control(), log: log}
	r.bySource.Store(&map[string]Requests{})
	return r
}

// Of returns what was asked of a source, as of the last refresh.
func (r *Reader) Of(source string) Requests { return (*r.bySource.Load())[source] }

// Refresh reads what has been committed since the last call. A topic that does
// not exist has no news.
func (r *Reader) Refresh(ctx context.Context) error {
	ends, err := r.admin.ListCommittedOffsets(ctx, r.topic)
	if err == nil {
		err = ends.Error()
	}
	end := ends[r.topic][0].Offset
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		r.next = 0
		return nil
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return run.Stopf("Kafka does not let this client read %s; `tidemark check` prints the ACLs to request", r.topic)
	case err != nil:
		return fmt.Errorf("list the offsets of %s: %w", r.topic, err)
	case end == r.next:
		return nil
	}
	starts, err := r.admin.ListStartOffsets(ctx, r.topic)
	if err = errors.Join(err, starts.Error()); err != nil {
		return fmt.Errorf("list the offsets of %s: %w", r.topic, err)
	}
	topics, err := r.admin.ListTopics(ctx, r.topic)
	if err != nil {
		return fmt.Errorf("describe %s: %w", r.topic, err)
	}
	requests := maps.Clone(*r.bySource.Load())
	if id := topics[r.topic].ID; id != r.topicID || end < r.next { // it was made again
		r.topicID, r.next = id, 0
		for source, old := range requests {
			old.Snapshots = nil
			requests[source] = old
		}
	}
	err = consumer.Scan(ctx, r.connection, consumer.Range{Topic: r.topic, Start: max(r.next, starts[r.topic][0].Offset), End: end}, func(record *kgo.Record) error {
		r.take(record, requests)
		return nil
	})
	if err == nil {
		r.next = end
		r.bySource.Store(&requests)
	}
	return err
}

// take lets no record be an error, since that would stop every source for good.
func (r *Reader) take(record *kgo.Record, bySource map[string]Requests) {
	source, kind, _ := strings.Cut(string(record.Key), "/")
	requests := bySource[source]
	var message proto.Message
	kind, id, _ := strings.Cut(kind, "/")
	switch kind {
	case KindSnapshot:
		known := slices.IndexFunc(requests.Snapshots, func(s SnapshotRequest) bool { return s.GetId() == id })
		if known >= 0 && record.Value == nil {
			requests.Snapshots = slices.Delete(slices.Clone(requests.Snapshots), known, known+1)
			bySource[source] = requests
		}
		if known >= 0 || record.Value == nil {
			return
		}
		request := SnapshotRequest{new(tidemarkv1.SnapshotRequest), fmt.Sprintf("%s@%d", id, record.Offset)}
		requests.Snapshots, message = append(slices.Clip(requests.Snapshots), request), request.SnapshotRequest
	case KindPause:
		requests.Pause = new(tidemarkv1.Pause)
		message = requests.Pause
	case KindRetire:
		requests.Retirement = new(tidemarkv1.Retirement)
		message = requests.Retirement
	default:
		return
	}
	if err := topic.ReadMessage(record, message); err != nil {
		r.log.Error("a request about a source cannot be read, and is not followed", zap.String("source", source), zap.Error(err))
		return
	}
	if request, ok := message.(*tidemarkv1.SnapshotRequest); ok {
		request.Id = id // by which it is deleted
	}
	bySource[source] = requests
}
