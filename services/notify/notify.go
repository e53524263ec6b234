// Package notify delivers changes to webhooks and to workers. Any number of
// instances share each subscription's work as one consumer group.
package notify

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/subscription"
)

const (
	service = "notify"
	// kafkaTime bounds one exchange with Kafka. It outlasts a dead capture's transaction.
	kafkaTime = time.Minute
	// typicalChangeBytes turns a batch's size into bytes, and batchesPerCommit is
	// about how many are delivered again after a crash.
	typicalChangeBytes = 1 << 10
	batchesPerCommit   = 4
	// rebalanceTime is how long an instance may take to finish what it has read. Were
	// slow ones put out of the group, they could take turns at repeating each other.
	rebalanceTime = 30 * time.Minute
	// leaveTime ends an instance that is told to stop while it waits for such a one.
	leaveTime = 20 * time.Second
)

// Service is the subscriptions of one process.
type Service struct {
	client      *kgo.Client
	subscribers []*subscriber
}

// Start fixes where new subscriptions begin, so that they miss nothing which is
// published after it returns. Run must follow.
func Start(ctx context.Context, cfg Config, telemetry *run.Telemetry) (*Service, error) {
	log := telemetry.Log.Named(service)
	telemetry.SetHealth(service, run.ErrStarting)
	var found run.Findings
	for _, s := range cfg.Subscriptions {
		found = append(found, s.Check()...)
	}
	if found.LogWarnings(log); found.Err() != nil {
		return nil, found.Err()
	}
	client, err := kafka.Connect(ctx, cfg.Kafka, log)
	if err != nil {
		return nil, err
	}
	n, all := &Service{client: client}, newMetrics(telemetry)
	var registering sync.WaitGroup
	for _, s := range cfg.Subscriptions {
		sub := &subscriber{Subscription: s, cfg: cfg, client: client, telemetry: telemetry, log: log.With(zap.String("subscription", s.Name)), meters: all.of(s.Name)}
		sub.letters = newLetterbox(cfg.Kafka, client, s.Name, sub.log)
		n.subscribers = append(n.subscribers, sub)
		registering.Go(func() { sub.report(sub.register(ctx)) })
	}
	registering.Wait()
	telemetry.SetHealth(service, nil)
	return n, nil
}

// Run delivers until ctx ends. Whatever befalls one subscription leaves the others running.
func (n *Service) Run(ctx context.Context) {
	defer n.client.Close()
	var running sync.WaitGroup
	for _, s := range n.subscribers {
		running.Go(func() { s.run(ctx) })
	}
	running.Wait()
}

// subscriber is one subscription in this process.
type subscriber struct {
	*Subscription
	cfg       Config
	client    *kgo.Client
	letters   *letterbox
	telemetry *run.Telemetry
	log       *zap.Logger
	meters    meters
	// registered is set once this process has made its terms the subscription's. It
	// never does so again, or two processes with other settings would take turns.
	registered bool
	trouble    error
}

func (s *subscriber) run(ctx context.Context) {
	var backoff run.Backoff
	for ctx.Err() == nil && !run.IsStop(s.trouble) {
		err := s.register(ctx)
		if err == nil {
			s.report(nil)
			err = s.consume(ctx)
		}
		if ctx.Err() == nil {
			s.report(err)
			_ = backoff.Wait(ctx)
		}
	}
	<-ctx.Done()
}

func (s *subscriber) report(err error) {
	switch {
	case run.IsStop(err):
		s.log.Error("the subscription has stopped until notify is started again", zap.Error(err))
	case err != nil && (s.trouble == nil || err.Error() != s.trouble.Error()):
		s.log.Error("the subscription cannot go on; trying again", zap.Error(err))
	}
	s.trouble = err
	s.telemetry.SetHealth(service+" "+s.Name, err)
	if s.meters.stopped.Set(0); err != nil {
		s.meters.stopped.Set(1)
	}
}

func (s *subscriber) consume(ctx context.Context) error {
	to := newReceiver(s.Subscription, s.log)
	defer to.close()
	group, warnings := s.cfg.Kafka.Namespace.NotifyGroup(s.Name), run.Sparing(s.log)
	s.log.Info("delivering to "+s.Receiver(), zap.String("group", group))
	c := &courier{Subscription: s.Subscription, receiver: to, letters: s.letters, meters: s.meters, log: s.log, warnings: warnings, stopping: ctx}
	defer c.recovered()
	connected, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	defer disconnect()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(leaveTime, disconnect) })()
	return consumer.Run(ctx, consumer.Config{
		Connection: append(s.cfg.Kafka.Options(s.log), kgo.RebalanceTimeout(rebalanceTime), kgo.WithContext(connected)), Namespace: s.cfg.Kafka.Namespace, Group: group,
		Tables:    s.Terms.GetTables(), // so that other tables' rows are not decoded, and make no dead letters
		BatchWait: s.BatchWait, BatchBytes: batchesPerCommit * min(s.BatchBytes, s.BatchSize*typicalChangeBytes),
		OnTrouble: func(err error) { warnings.Warn("trouble with Kafka; trying again", zap.Error(err)) },
	}, newHandler(c, s.current))
}

// current returns the subscription's state, and fails unless its terms are still those of this process.
func (s *subscriber) current(ctx context.Context) (*subscription.State, error) {
	state, err := s.letters.read(ctx)
	if err == nil && !state.Current().Same(s.Terms) {
		return nil, errors.New("an instance with other tables or filters has started since, or the subscription was removed; give all instances the same settings, and start this one again")
	}
	return state, err
}
