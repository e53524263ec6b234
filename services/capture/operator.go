package capture

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka/produce"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

// Operator lists, pauses and retires sources. It needs Kafka alone: neither a
// running capture nor MySQL.
type Operator struct {
	cfg      *Config
	client   *kgo.Client
	requests *control.Reader
	topics   kadm.TopicDetails
}

// NewOperator connects. Of cfg's sources it needs only the names.
func NewOperator(ctx context.Context, cfg *Config) (*Operator, error) {
	client, err := kafka.Connect(ctx, cfg.Kafka, zap.NewNop(), produce.ClientOptions()...)
	if err != nil {
		return nil, err
	}
	o := &Operator{cfg: cfg, client: client, requests: control.NewReader(cfg.Kafka, client, zap.NewNop())}
	if o.topics, err = kadm.NewClient(client).ListTopics(ctx); err == nil {
		err = firstRead(ctx, o.requests)
	}
	if err != nil {
		client.Close()
		return nil, err
	}
	return o, nil
}

// Close ends the connections.
func (o *Operator) Close() { o.client.Close() }

// List describes the sources that are configured or have ever started.
func (o *Operator) List(ctx context.Context) (list []*tidemarkv1.SourceStatus, err error) {
	for _, name := range o.names() {
		cp, err := o.checkpoint(ctx, name)
		if err != nil {
			return nil, err
		}
		list = append(list, o.requests.Of(name).Describe(name, cp))
	}
	return list, nil
}

func (o *Operator) names() (names []string) {
	for _, source := range o.cfg.Sources {
		names = append(names, source.Name)
	}
	for name := range o.topics {
		for _, prefix := range []string{o.cfg.Kafka.Namespace.State(""), o.cfg.Kafka.Namespace.Ledger("")} {
			if source, ok := strings.CutPrefix(name, prefix); ok {
				names = append(names, source)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// checkpoint returns nil for a source that has never reported.
func (o *Operator) checkpoint(ctx context.Context, name string) (*tidemarkv1.Checkpoint, error) {
	if names := o.names(); !slices.Contains(names, name) {
		return nil, fmt.Errorf("the namespace %s has no source named %.100q among %q; for one that has never started, give the settings that name it",
			o.cfg.Kafka.Namespace, name, names)
	}
	if requests := o.requests.Of(name); requests.State() == control.Retired {
		return requests.Retirement.GetLastEntry().GetCheckpoint(), nil
	}
	if !o.topics.Has(o.cfg.Kafka.Namespace.State(name)) {
		return nil, nil
	}
	return o.state(name).peek(ctx)
}

func (o *Operator) state(name string) *state {
	return newState(o.cfg.Kafka, ingest.Config{Name: name}, o.client, zap.NewNop())
}

// SetPaused stores the request, which a running capture follows within a second.
func (o *Operator) SetPaused(ctx context.Context, name string, paused bool, reason string) (*tidemarkv1.SourceStatus, error) {
	cp, err := o.checkpoint(ctx, name)
	if err != nil {
		return nil, err
	}
	if cp.GetRetired() != 0 {
		return nil, fmt.Errorf("source %s is retired, which cannot be undone; to capture its server again, give that another source name", name)
	}
	if _, err := kafka.Ensure(ctx, o.client, o.cfg.controlSpec(), zap.NewNop()); err != nil {
		return nil, err
	}
	pause := &tidemarkv1.Pause{Paused: paused, Requested: time.Now().UnixMicro(), Reason: reason}
	record, err := topic.MessageRecord(o.cfg.Kafka.Namespace.Control(), control.Key(name, control.KindPause), pause)
	if err != nil {
		return nil, err
	}
	if err := o.client.ProduceSync(ctx, record).FirstErr(); err != nil {
		return nil, fmt.Errorf("write to %s: %w", record.Topic, err)
	}
	return control.Requests{Pause: pause}.Describe(name, cp), nil
}
