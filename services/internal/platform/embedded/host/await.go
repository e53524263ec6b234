package host

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const pollInterval = 20 * time.Millisecond

// ErrExited means that the process being waited for is gone.
var ErrExited = errors.New("the process exited")

// Await calls probe until it returns nil. It gives up when ctx ends or exited,
// which may be nil, is closed; the error then includes the probe's last one.
func Await(ctx context.Context, exited <-chan struct{}, probe func(context.Context) error) error {
	for {
		err := probe(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-exited:
			return fmt.Errorf("%w: %w", ErrExited, err)
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(pollInterval):
		}
	}
}
