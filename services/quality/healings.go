package quality

import (
	"context"
	"slices"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

// readHealings takes in what other replicas have done, while anything is to be done.
func (q *quality) readHealings(ctx context.Context) error {
	q.mu.RLock()
	var awaited bool
	for _, s := range q.sources {
		awaited = awaited || s.healingsAfter == 0 || len(s.partial) > 0
		s.eachUnfinished(func(r *tidemarkv1.ShardReadings) { awaited = awaited || unswept(r) != nil })
	}
	sources, after := slices.Clone(q.sources), forever
	q.mu.RUnlock()
	if !awaited {
		return nil
	}
	for _, s := range sources {
		after = min(after, s.healingsAfter)
	}
	healings, next, err := q.journal.Healings(ctx, after)
	if err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, done := range healings {
		if s := q.source(done.GetSource()); s != nil {
			s.noteHealing(done)
		}
	}
	for _, s := range sources {
		s.healingsAfter = next
	}
	return nil
}

// saveHealing stores finished work, and only then lets answers rely on it.
func (q *quality) saveHealing(ctx context.Context, s *source, done *tidemarkv1.Healing) error {
	if err := q.journal.SaveHealing(ctx, done); err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	s.noteHealing(done)
	return nil
}

func (s *source) noteHealing(done *tidemarkv1.Healing) {
	name := audit.NameOf(done.GetTable())
	if c := done.GetCompletion(); c != nil {
		s.noteCompletion(name, c)
		return
	}
	sweep, old := done.GetSweep(), s.sweeps[name]
	if (position{old.GetEpoch(), old.GetNumber()}).before(position{sweep.GetEpoch(), sweep.GetNumber()}) {
		s.sweeps[name] = sweep
		s.settle(s.readingsOf(name), sweep)
	}
}
