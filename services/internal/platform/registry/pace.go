package registry

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// Parallel is the most registrations that are made at once.
const Parallel = 16

// successesToDouble is more than most deployments' new tables.
const successesToDouble = 32

// pace says how many registrations are made at once. A distant registry is slow
// unless they overlap, but some registries fail when they do. So there is one at
// first, more as they succeed, and one for good after any failure among several.
type pace struct {
	slots     *semaphore.Weighted
	successes atomic.Int64
	serial    atomic.Bool
}

func newPace() *pace { return &pace{slots: semaphore.NewWeighted(Parallel)} }

// do makes a request in its turn.
func (p *pace) do(ctx context.Context, request func() error) error {
	weight := max(1, int64(Parallel)>>(p.successes.Load()/successesToDouble))
	if p.serial.Load() {
		weight = Parallel
	}
	if err := p.slots.Acquire(ctx, weight); err != nil {
		return err
	}
	defer p.slots.Release(weight)
	err := request()
	if err == nil {
		p.successes.Add(1)
	} else if weight < Parallel && !isIncompatible(err) {
		p.serial.Store(true)
	}
	return err
}
