package notify

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/subscription"
)

// register stores the subscription's terms, and gives its group the offsets at which it begins.
func (s *subscriber) register(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, kafkaTime)
	defer cancel()
	if s.registered {
		_, err := s.current(ctx)
		return err
	}
	if _, err := kafka.Ensure(ctx, s.client, s.cfg.topicOf(s.Subscription), s.log); err != nil {
		return err
	}
	for {
		state, err := s.letters.read(ctx)
		if err != nil {
			return err
		}
		if state.Since(s.Terms.Same) != 0 {
			err := s.seedOffsets(ctx, state.Start())
			s.registered = err == nil
			return err
		}
		terms, err := s.nextTerms(ctx, state)
		if err != nil {
			return err
		}
		if err := s.letters.write(ctx, subscription.KeyTerms+rand.Text(), terms); err != nil {
			return err
		}
	}
}

// nextTerms returns the record that brings the subscription a step nearer to our terms.
// New terms take two: instances with the old ones stop at the first, so whatever
// is published after it is judged by ours, and the second says from when that is.
func (s *subscriber) nextTerms(ctx context.Context, state *subscription.State) (terms *tidemarkv1.Terms, err error) {
	terms = proto.CloneOf(s.Terms.Terms)
	switch {
	case len(state.Terms) == 0:
		if terms.Start, err = s.findStart(ctx); err != nil || terms.GetStart().GetEarliest() {
			terms.Since = control.Beginning
			return terms, err
		}
	case !state.Current().Same(s.Terms):
		s.log.Info("the tables or filters have changed; they apply to the changes that are yet to be read")
		return terms, nil
	}
	published, err := s.publishedUpTo(ctx)
	terms.Since = int64(max(published+1, change.MicrosOf(time.Now())))
	return terms, err
}

func (s *subscriber) findStart(ctx context.Context) (*tidemarkv1.SubscriptionStart, error) {
	committed, err := s.committed(ctx)
	if err != nil {
		return nil, err
	}
	// A group that has outlived its topic may have passed dead letters that are now lost.
	admin, start := kadm.NewClient(s.client), &tidemarkv1.SubscriptionStart{Earliest: s.Earliest && len(committed) == 0}
	topics, err := admin.ListTopics(ctx)
	if err != nil {
		return nil, fmt.Errorf("list Kafka's topics: %w", err)
	}
	changes := regexp.MustCompile(s.cfg.Kafka.Namespace.ChangesPattern())
	names := slices.DeleteFunc(topics.Names(), func(name string) bool { return !changes.MatchString(name) })
	if len(names) == 0 {
		return start, nil
	}
	list := admin.ListCommittedOffsets
	if s.Earliest {
		list = admin.ListStartOffsets
	}
	offsets, err := list(ctx, names...)
	if err = errors.Join(err, offsets.Error()); err != nil {
		return nil, fmt.Errorf("list the offsets at which to begin: %w", err)
	}
	offsets.Each(func(o kadm.ListedOffset) {
		if id := topics[o.Topic].ID; o.Offset > 0 {
			start.Offsets = append(start.Offsets, &tidemarkv1.StartOffset{Topic: o.Topic, TopicId: id[:], Partition: o.Partition, Offset: o.Offset})
		}
	})
	return start, nil
}

// publishedUpTo returns a time that no change now in Kafka is after. Our own
// clock would not do, since MySQL's may be ahead of it.
func (s *subscriber) publishedUpTo(ctx context.Context) (latest change.Micros, err error) {
	topics, err := kadm.NewClient(s.client).ListTopics(ctx)
	if err != nil {
		return 0, fmt.Errorf("list Kafka's topics: %w", err)
	}
	for _, ledger := range topics.Names() {
		if !strings.HasPrefix(ledger, s.cfg.Kafka.Namespace.Ledger("")) {
			continue
		}
		start, end, err := consumer.Bounds(ctx, s.client, ledger, 0)
		// The last offsets may be markers, or the entries of aborted transactions.
		for found, step := false, int64(8); err == nil && !found && end > start; end, step = end-step, 4*step {
			err = consumer.Scan(ctx, s.cfg.Kafka.Options(s.log), consumer.Range{Topic: ledger, Start: max(start, end-step), End: end}, func(r *kgo.Record) error {
				if entry := new(tidemarkv1.LedgerEntry); topic.ReadMessage(r, entry) == nil {
					found, latest = true, max(latest, change.Micros(entry.GetCheckpoint().GetTime()))
				}
				return nil
			})
		}
		if err != nil {
			return 0, err
		}
	}
	return latest, nil
}

// seedOffsets commits the start of each partition for which the group has no offset.
// Should Kafka forget an idle group, it thus repeats changes and skips none.
func (s *subscriber) seedOffsets(ctx context.Context, start *tidemarkv1.SubscriptionStart) error {
	admin, group := kadm.NewClient(s.client), s.cfg.Kafka.Namespace.NotifyGroup(s.Name)
	topics, err := admin.ListTopics(ctx)
	if err != nil {
		return fmt.Errorf("list Kafka's topics: %w", err)
	}
	committed, err := s.committed(ctx)
	if err != nil {
		return err
	}
	var missing kadm.Offsets
	for _, o := range start.GetOffsets() {
		t, exists := topics[o.GetTopic()]
		if at, ok := committed.Lookup(o.GetTopic(), o.GetPartition()); (!ok || at.At < 0) && exists && slices.Equal(t.ID[:], o.GetTopicId()) {
			missing.AddOffset(o.GetTopic(), o.GetPartition(), o.GetOffset(), -1)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	// Kafka refuses this once the group has members, and those have done it.
	if err := admin.CommitAllOffsets(ctx, group, missing); err != nil && !errors.Is(err, kerr.UnknownMemberID) {
		return fmt.Errorf("commit the first offsets of group %s: %w", group, err)
	}
	return nil
}

func (s *subscriber) committed(ctx context.Context) (kadm.OffsetResponses, error) {
	group := s.cfg.Kafka.Namespace.NotifyGroup(s.Name)
	committed, err := kadm.NewClient(s.client).FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("read the offsets of group %s: %w", group, err)
	}
	return committed, nil
}
