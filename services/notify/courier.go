package notify

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"go.uber.org/zap"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

const (
	firstBackoff = 100 * time.Millisecond
	// maxRetryAfter keeps one wrong header from stopping a subscription for days.
	maxRetryAfter = time.Hour
	// triesBeforeDoubt is how often a batch may fail before its changes are suspected.
	triesBeforeDoubt = 3
)

// burier stores a dead letter, or says why it may not.
type burier interface {
	bury(ctx context.Context, letter *tidemarkv1.DeadLetter, json []byte, limit int) error
}

// courier gets changes to a receiver in order, however long that takes.
type courier struct {
	*Subscription
	receiver      receiver
	letters       burier
	meters        meters
	log, warnings *zap.Logger
	// stopping ends the pauses, while a last batch may still be sent.
	stopping context.Context
	failing  bool
}

// deliverAll returns nil once everything is delivered or is a dead letter.
func (c *courier) deliverAll(ctx context.Context, items []item, rejected []*tidemarkv1.DeadLetter) error {
	for len(items) > 0 {
		n := c.firstBatch(items)
		if err := c.deliver(ctx, items[:n], triesBeforeDoubt); err != nil {
			return err
		}
		items = items[n:]
	}
	for _, letter := range rejected {
		for tries := 1; ; tries++ {
			err := c.bury(ctx, letter, nil)
			if err == nil {
				break
			}
			if err := c.pause(ctx, tries, answer{reason: letter.GetReason() + "; " + err.Error()}); err != nil {
				return err
			}
		}
	}
	return nil
}

// deliver halves a batch that the receiver cannot take, until the change at fault is alone.
// It is at fault only if it keeps failing while an empty batch does not: a wrong
// secret or a broken receiver is often answered with the same status.
func (c *courier) deliver(ctx context.Context, items []item, patience int) error {
	m := newMessage(c.Name, items, false)
	var suspected time.Time
	for tries := 1; ; tries++ {
		a := c.send(ctx, m)
		switch {
		case a.outcome == accepted:
			c.meters.changes.Add(float64(len(items)))
			c.recovered()
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case a.outcome == unavailable, a.after > 0, a.outcome == failed && tries < patience, !c.isSound(ctx, &a):
			suspected = time.Time{}
		case len(items) > 1:
			if err := c.deliver(ctx, items[:len(items)/2], 1); err != nil {
				return err
			}
			return c.deliver(ctx, items[len(items)/2:], 1)
		case suspected.IsZero(): // the receiver may have recovered just before the probe
			suspected, tries, patience = time.Now(), 1, 1
		case a.outcome == refused || time.Since(suspected) >= c.GiveUpAfter:
			err := c.bury(ctx, letterOfChange(items[0], a), items[0].json)
			if err == nil {
				return nil
			}
			a.reason += "; " + err.Error()
		}
		if !suspected.IsZero() {
			a.reason = "change " + items[0].id.String() + ": " + a.reason
		}
		if err := c.pause(ctx, tries, a); err != nil {
			return err
		}
	}
}

func (c *courier) send(ctx context.Context, m message) answer {
	began := time.Now()
	a := c.receiver.send(ctx, m)
	c.meters.seconds.Observe(time.Since(began).Seconds())
	c.meters.tries.WithLabelValues(string(a.outcome)).Inc()
	return a
}

// isSound probes a receiver that gave an answer, and adds to that if it is not.
func (c *courier) isSound(ctx context.Context, a *answer) bool {
	probe := c.send(ctx, newMessage(c.Name, nil, false))
	if probe.outcome != accepted {
		a.reason, a.after = a.reason+"; it does not accept an empty batch either, so no change is blamed", probe.after
	}
	return probe.outcome == accepted
}

func (c *courier) bury(ctx context.Context, letter *tidemarkv1.DeadLetter, json []byte) error {
	switch err := c.letters.bury(ctx, letter, json, c.MaxDeadLetters); {
	case err == nil:
		c.meters.letters.Inc()
		c.log.Error("dead letter", zap.String("id", letter.GetId()), zap.String("kind", letter.GetKind()), zap.String("reason", letter.GetReason()))
	case !errors.Is(err, errBuried):
		return err
	}
	c.recovered()
	return nil
}

// pause waits twice as long after each try, less up to half by chance.
func (c *courier) pause(ctx context.Context, tries int, a answer) error {
	if !c.failing {
		c.failing = true
		c.meters.failingSince.SetToCurrentTime()
	}
	wait := min(firstBackoff<<min(tries-1, 20), c.MaxBackoff)
	wait = max(wait-rand.N(wait/2+1), min(a.after, maxRetryAfter))
	c.warnings.Warn("cannot deliver to "+c.Receiver()+"; trying again", zap.String("reason", a.reason), zap.Duration("after", wait.Round(time.Millisecond)))
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.stopping, cancel)()
	return run.Sleep(ctx, wait)
}

func (c *courier) recovered() {
	if c.failing {
		c.failing = false
		c.meters.failingSince.Set(math.Inf(1))
	}
}
