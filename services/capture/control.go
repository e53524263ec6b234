package capture

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

const (
	requestPeriod = 250 * time.Millisecond
	// firstReadTries outlast the moment in which a new topic has no leader.
	firstReadTries = 5
)

func (c *Config) controlSpec() kafka.Spec {
	return kafka.StateSpec(c.Kafka.Namespace.Control(), maxRecordBytes)
}

// requestWatch keeps up with the control topic. While Kafka is away, what was
// last read stands.
type requestWatch struct {
	reader *control.Reader
	close  func()
}

// watchRequests returns once the requests so far are known, so that a paused
// source never starts.
func watchRequests(ctx context.Context, cfg kafka.Config, log *zap.Logger) (*requestWatch, error) {
	client, err := kafka.Connect(ctx, cfg, log)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	w := &requestWatch{reader: control.NewReader(cfg, client, log), close: func() {
		cancel()
		client.Close()
	}}
	if err := firstRead(ctx, w.reader); err != nil {
		w.close()
		return nil, err
	}
	go func() {
		warnings := run.Sparing(log)
		for run.Sleep(ctx, requestPeriod) == nil {
			if err := refresh(ctx, w.reader); err != nil && ctx.Err() == nil {
				warnings.Warn("cannot read the control topic; trying again", zap.Error(err))
			}
		}
	}()
	return w, nil
}

func firstRead(ctx context.Context, reader *control.Reader) error {
	var backoff run.Backoff
	for tries := 1; ; tries++ {
		if err := refresh(ctx, reader); err == nil || run.IsStop(err) || tries == firstReadTries || backoff.Wait(ctx) != nil {
			return err
		}
	}
}

func refresh(ctx context.Context, reader *control.Reader) error {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	return reader.Refresh(ctx)
}

// current returns the state that is wanted of a source, and a context that ends when another is.
func (w *requestWatch) current(ctx context.Context, source string) (state string, meanwhile context.Context, release func()) {
	state = w.reader.Of(source).State()
	meanwhile, release = context.WithCancel(ctx)
	go func() {
		defer release()
		for w.reader.Of(source).State() == state {
			if run.Sleep(meanwhile, requestPeriod) != nil {
				return
			}
		}
	}()
	return state, meanwhile, release
}
