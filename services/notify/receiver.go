package notify

import (
	"context"
	"errors"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/webhook"
)

// outcome is what became of one try, in the words of the metrics and of dead letters.
type outcome string

const (
	accepted outcome = "accepted"
	// refused says that the receiver does not want something in the message.
	refused outcome = "refused"
	// failed says that it broke down, for which the message may be to blame.
	failed outcome = "failed"
	// unavailable is never the message's fault.
	unavailable outcome = "unavailable"
)

type answer struct {
	outcome outcome
	reason  string
	// after is how long the receiver asked to be left alone.
	after time.Duration
}

// receiver takes one message at a time.
type receiver interface {
	send(ctx context.Context, m message) answer
	close()
}

func newReceiver(s *Subscription, log *zap.Logger) receiver {
	if s.Worker != nil {
		return &worker{Worker: s.Worker, log: log}
	}
	return endpoint{s.Webhook}
}

type endpoint struct{ *webhook.Endpoint }

func (endpoint) close() {}

func (e endpoint) send(ctx context.Context, m message) answer {
	err := e.Post(ctx, m.id, m.body)
	if err == nil {
		return answer{outcome: accepted}
	}
	a := answer{outcome: unavailable, reason: err.Error()}
	if status, ok := errors.AsType[*webhook.StatusError](err); ok {
		switch a.after = status.RetryAfter; status.Code {
		case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
			a.outcome = refused
		case http.StatusInternalServerError:
			a.outcome = failed
		}
	} else if errors.Is(err, webhook.ErrNoAnswer) {
		a.outcome = failed
	}
	return a
}
