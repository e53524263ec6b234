package consumer

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

const (
	retryWait = time.Second
	// discoveryPeriod is how soon a new topic or source is found.
	discoveryPeriod = 2 * time.Second
)

// session is what both modes need: checked settings, and a client for questions.
type session struct {
	cfg    Config
	client *kgo.Client
	// tables is nil if all are wanted.
	tables       []change.Pattern
	changeTopics *regexp.Regexp
}

func newSession(cfg Config) (*session, error) {
	s := &session{cfg: cfg.withDefaults()}
	if len(s.cfg.Connection) == 0 {
		return nil, errors.New("no Kafka is given: set Config.Brokers to its host:port addresses")
	}
	if err := s.cfg.Namespace.Check(); err != nil {
		return nil, fmt.Errorf("in Config.Namespace: %w", err)
	}
	for _, text := range cfg.Tables {
		pattern, err := change.ParsePattern(text, false)
		if err != nil {
			return nil, fmt.Errorf("in Config.Tables: %w", err)
		}
		s.tables = append(s.tables, pattern)
	}
	s.changeTopics = regexp.MustCompile(s.cfg.Namespace.ChangesPattern())
	var err error
	s.client, err = s.dial()
	return s, err
}

func (s *session) dial(more ...kgo.Opt) (*kgo.Client, error) {
	// New topics are found only by asking.
	eager := []kgo.Opt{kgo.MetadataMinAge(250 * time.Millisecond), kgo.MetadataMaxAge(discoveryPeriod)}
	client, err := kgo.NewClient(slices.Concat(s.cfg.Connection, eager, more)...)
	if err != nil {
		return nil, fmt.Errorf("create the Kafka consumer: %w", err)
	}
	return client, nil
}

// reach waits for a broker, since a consumer cannot tell an absent cluster from an idle one.
func (s *session) reach(ctx context.Context) error {
	return s.retry(ctx, func() error {
		if err := s.client.Ping(ctx); err != nil {
			return fmt.Errorf("reach Kafka: %w", err)
		}
		return nil
	})
}

func (s *session) newDecoder() *Decoder {
	d := NewDecoder(NewDefinitions(s.client, s.cfg.Connection, s.cfg.Namespace))
	d.wanted = s.wantsTable
	return d
}

// retry calls try until it succeeds, or fails in a way that time cannot cure.
func (s *session) retry(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		if err := s.retryAfter(ctx, err); err != nil {
			return err
		}
	}
}

// retryAfter pauses after an error that time may cure, and returns any other.
func (s *session) retryAfter(ctx context.Context, err error) error {
	_, unreadable := errors.AsType[*UnreadableError](err)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case unreadable, errors.Is(err, ErrExpired), errors.Is(err, ErrUnknownPosition):
		return err
	case errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.GroupAuthorizationFailed):
		return fmt.Errorf("%w; request the ACLs that docs/sdk.md lists, or for Tidemark's own services those that `tidemark check` prints", err)
	}
	s.cfg.OnTrouble(err)
	return sleep(ctx, retryWait)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// withGrace returns a context that ends drainTime after ctx does.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	grace, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(drainTime, cancel) })
	return grace, func() {
		stop()
		cancel()
	}
}

// list returns the namespace's sources, in order, and the wanted topics of changes,
// as far as the ACLs show them. It is never answered from a cache.
func (s *session) list(ctx context.Context) (sources, topics []string, err error) {
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, s.client)
	if err != nil {
		return nil, nil, fmt.Errorf("list Kafka's topics: %w", err)
	}
	for _, t := range response.Topics {
		if t.Topic == nil {
			continue
		}
		if source, isLedger := s.sourceOf(*t.Topic); isLedger {
			sources = append(sources, source)
		} else if s.wantsTopic(*t.Topic) {
			topics = append(topics, *t.Topic)
		}
	}
	slices.Sort(sources)
	return sources, topics, nil
}

func (s *session) sourceOf(ledger string) (string, bool) {
	return strings.CutPrefix(ledger, s.cfg.Namespace.Ledger(""))
}

// discover calls found once for each source until ctx ends. late marks those that were
// not there at first.
func (s *session) discover(ctx context.Context, found func(source string, late bool)) error {
	known := map[string]bool{}
	for late := false; ; late = true {
		var sources []string
		if err := s.retry(ctx, func() (err error) { sources, _, err = s.list(ctx); return err }); err != nil {
			return err
		}
		if len(sources) == 0 && !late {
			s.cfg.OnTrouble(fmt.Errorf("waiting for a topic named %s*: no capture has run in this namespace, or the ACLs hide its ledger", s.cfg.Namespace.Ledger("")))
		}
		for _, source := range sources {
			if !known[source] {
				known[source] = true
				found(source, late)
			}
		}
		if err := sleep(ctx, discoveryPeriod); err != nil {
			return err
		}
	}
}
