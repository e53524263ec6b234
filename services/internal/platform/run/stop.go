// Package run holds what every service needs in order to run: logs, health and
// metrics, retries, server addresses and the findings of preflight checks.
package run

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// StopError is a failure that trying again cannot cure. Its text gives the remedy.
type StopError struct{ Cause error }

func (e StopError) Error() string { return e.Cause.Error() }
func (e StopError) Unwrap() error { return e.Cause }

// Stopf formats a StopError.
func Stopf(format string, args ...any) error { return StopError{fmt.Errorf(format, args...)} }

// IsStop reports whether err holds a StopError.
func IsStop(err error) bool { return errors.As(err, new(StopError)) }

// Backoff spaces out retries. The zero value is ready.
type Backoff struct{ delay time.Duration }

// Wait sleeps longer with each call, up to a few seconds, or until ctx ends.
func (b *Backoff) Wait(ctx context.Context) error {
	const first, longest = 200 * time.Millisecond, 3 * time.Second
	b.delay = min(max(first, 2*b.delay), longest)
	return Sleep(ctx, b.delay+rand.N(b.delay/4))
}

// Sleep waits for d, or returns ctx's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
