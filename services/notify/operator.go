package notify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/subscription"
)

// Operator works on one subscription through Kafka, whether or not notify is running.
type Operator struct {
	cfg     kafka.Config
	client  *kgo.Client
	log     *zap.Logger
	letters *letterbox
	// State is the subscription as Open found it.
	State *subscription.State
}

// Open finds a subscription that has been started.
func Open(ctx context.Context, cfg kafka.Config, name string, log *zap.Logger) (*Operator, error) {
	client, err := kafka.Connect(ctx, cfg, log)
	if err != nil {
		return nil, err
	}
	o := &Operator{cfg: cfg, client: client, log: log, letters: newLetterbox(cfg, client, name, log)}
	topics, err := kadm.NewClient(client).ListTopics(ctx)
	if names := subscription.Names(cfg.Namespace, topics); err == nil && !slices.Contains(names, name) {
		err = fmt.Errorf("no subscription named %.100q has started in the namespace %s, which has %q", name, cfg.Namespace, names)
	}
	if err == nil {
		o.State, err = o.letters.read(ctx)
	}
	if err != nil {
		client.Close()
		return nil, err
	}
	return o, nil
}

// Close ends the connections.
func (o *Operator) Close() { o.client.Close() }

// OpenLetters returns the open letters with some ids, or without any all of them, in order.
func (o *Operator) OpenLetters(ids []string) ([]*tidemarkv1.DeadLetter, error) {
	for _, id := range ids {
		if letter := o.State.Letters[id]; letter == nil || !subscription.IsOpen(letter) {
			return nil, fmt.Errorf("there is no open dead letter %.200q; `tidemark notify dead-letters %s` lists them", id, o.letters.name)
		}
	}
	return slices.DeleteFunc(o.State.Sorted(), func(letter *tidemarkv1.DeadLetter) bool {
		return !subscription.IsOpen(letter) || len(ids) > 0 && !slices.Contains(ids, letter.GetId())
	}), nil
}

// Change returns the JSON of a letter's change, or nil if it has none.
func (o *Operator) Change(ctx context.Context, letter *tidemarkv1.DeadLetter) ([]byte, error) {
	if letter.GetPieces() == 0 {
		return nil, nil
	}
	return o.letters.change(ctx, letter)
}

// Acknowledge gives letters up for good. Answers about their tables list them as exceptions.
func (o *Operator) Acknowledge(ctx context.Context, letters []*tidemarkv1.DeadLetter, reason string) error {
	if reason = strings.TrimSpace(reason); reason == "" || len(reason) > maxReasonBytes {
		return fmt.Errorf("say with --reason, in at most %d bytes, why the receiver can do without them", maxReasonBytes)
	}
	for _, letter := range letters {
		if err := o.letters.settle(ctx, letter, shorten(reason)); err != nil {
			return err
		}
	}
	return nil
}

// Redeliver tries each letter once, and tells report why it stays open, or nil.
func (o *Operator) Redeliver(ctx context.Context, s *Subscription, letters []*tidemarkv1.DeadLetter, report func(*tidemarkv1.DeadLetter, error)) error {
	if err := s.Check().Err(); err != nil {
		return err
	}
	to := newReceiver(s, o.log)
	defer to.close()
	for i, letter := range letters {
		items, err := o.recover(ctx, s, letter)
		if err == nil && len(items) > 0 {
			switch a := to.send(ctx, newMessage(s.Name, items, true)); a.outcome {
			case accepted:
			case unavailable:
				return fmt.Errorf("%s is unavailable, so %d letters were not tried: %s", s.Receiver(), len(letters)-i, a.reason)
			default:
				err = errors.New(a.reason)
			}
		}
		if err == nil {
			err = o.letters.settle(ctx, letter, "")
		}
		report(letter, err)
	}
	return ctx.Err()
}

// recover returns what a letter stands for. A record that was unreadable is read again.
func (o *Operator) recover(ctx context.Context, s *Subscription, letter *tidemarkv1.DeadLetter) ([]item, error) {
	r := letter.GetRecords()
	if r == nil {
		json, err := o.Change(ctx, letter)
		return []item{{id: change.ID{Source: letter.GetSource(), Epoch: letter.GetEpoch(), GSN: letter.GetGsn()}, json: json}}, err
	}
	errGone := errors.New("it is no longer in Kafka: send the tables again with `tidemark snapshot`, and acknowledge it")
	if letter.GetKind() == kindExpired {
		return nil, errGone
	}
	if !o.State.Current().Same(s.Terms) {
		return nil, errors.New("it has yet to be filtered, and these settings are not those that notify runs with")
	}
	ctx, cancel := context.WithTimeout(ctx, kafkaTime)
	defer cancel()
	connection, selected, found := o.cfg.Options(o.log), newSelector(s), false
	decoder := consumer.NewDecoder(consumer.NewDefinitions(o.client, connection, o.cfg.Namespace))
	err := consumer.Scan(ctx, connection, consumer.Range{Topic: r.GetTopic(), Partition: r.GetPartition(), Start: r.GetFirstOffset(), End: r.GetLastOffset() + 1}, func(record *kgo.Record) error {
		changes, err := decoder.Decode(ctx, record)
		for i := 0; i < len(changes) && err == nil; i++ {
			err = selected.add(&changes[i])
		}
		found = true
		return err
	})
	if errors.Is(err, kerr.OffsetOutOfRange) || err == nil && !found {
		return nil, errGone
	}
	return selected.items, err
}

// Remove forgets the subscription, so that quality no longer waits for it and its
// name can start afresh.
func (o *Operator) Remove(ctx context.Context) error {
	if open := o.State.Open(); open > 0 {
		return fmt.Errorf("it has %d open dead letters: redeliver or acknowledge them first", open)
	}
	admin, group := kadm.NewClient(o.client), o.cfg.Namespace.NotifyGroup(o.letters.name)
	switch _, err := admin.DeleteGroup(ctx, group); {
	case errors.Is(err, kerr.NonEmptyGroup):
		return errors.New("it is running: take it out of notify's settings first")
	case err != nil && !errors.Is(err, kerr.GroupIDNotFound):
		return fmt.Errorf("delete group %s: %w", group, err)
	}
	if _, err := admin.DeleteTopic(ctx, o.letters.Topic); err != nil {
		return fmt.Errorf("delete topic %s: %w", o.letters.Topic, err)
	}
	return nil
}
