// Package subscription reads what notify keeps in Kafka about a subscription: its
// terms and its dead letters. They share a compacted topic, so that the letters
// cannot be lost while the claim to have delivered everything else survives.
package subscription

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
)

// What the keys of the topic's records begin with.
const (
	KeyTerms  = "terms/"
	KeyLetter = "letter/"
	KeyPiece  = "change/"
)

// Names returns the subscriptions among some topics, in order.
func Names(namespace topic.Namespace, topics kadm.TopicDetails) (names []string) {
	for _, name := range topics.Names() {
		if subscription, ok := strings.CutPrefix(name, namespace.DeadLetters("")); ok {
			names = append(names, subscription)
		}
	}
	return names
}

// Book follows one subscription's topic. It is safe to share.
type Book struct {
	Topic      string
	client     *kgo.Client
	connection []kgo.Opt

	mu      sync.Mutex
	topicID kadm.TopicID
	next    int64
	state   *State
}

// NewBook returns a book of which nothing is read yet.
func NewBook(cfg kafka.Config, client *kgo.Client, name string, log *zap.Logger) *Book {
	return &Book{Topic: cfg.Namespace.DeadLetters(name), client: client, connection: cfg.Options(log)}
}

// Read returns a state with all that was written before the call. Without the
// topic, it is empty.
func (b *Book) Read(ctx context.Context) (*State, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	admin := kadm.NewClient(b.client)
	topics, err := admin.ListTopics(ctx, b.Topic)
	if err == nil {
		err = topics.Error()
	}
	var ends kadm.ListedOffsets
	if err == nil {
		ends, err = admin.ListEndOffsets(ctx, b.Topic)
	}
	if err == nil {
		err = ends.Error()
	}
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return new(State), nil
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return nil, fmt.Errorf("read %s: %w; `tidemark check` prints the ACLs to request", b.Topic, err)
	case err != nil:
		return nil, fmt.Errorf("read %s: %w", b.Topic, err)
	}
	end := ends[b.Topic][0].Offset
	if id := topics[b.Topic].ID; b.state == nil || id != b.topicID || end < b.next { // it was made again
		b.topicID, b.next, b.state = id, 0, &State{Letters: map[string]*tidemarkv1.DeadLetter{}}
	}
	if end == b.next {
		return b.state, nil
	}
	start, _, err := consumer.Bounds(ctx, b.client, b.Topic, 0)
	if err != nil {
		return nil, err
	}
	state := &State{Terms: slices.Clone(b.state.Terms), Letters: maps.Clone(b.state.Letters)}
	if err := b.Scan(ctx, max(start, b.next), end, state.take); err != nil {
		return nil, err
	}
	b.next, b.state = end, state
	return state, nil
}

// Scan visits the topic's records from start up to, but not including, end.
func (b *Book) Scan(ctx context.Context, start, end int64, visit func(*kgo.Record) error) error {
	return consumer.Scan(ctx, b.connection, consumer.Range{Topic: b.Topic, Start: start, End: end}, visit)
}
