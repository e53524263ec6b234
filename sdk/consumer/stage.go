package consumer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

// maxCuts bounds the cuts that wait, and so a lagging group's offsets move in steps of about that part of its lag.
const maxCuts = 64

// cut is where the topics of changes ended at some moment, and where the ledgers did just after.
// An entry is written before its records are committed, so a group that has passed the
// ledgers' ends has had every record before the others, of whichever source and member.
type cut struct {
	changes, ledgers places
	taken            time.Time
}

// groupStage commits offsets in the topics of changes, by which quality judges a group.
// They are never read back. The member that has the first source does this for all.
type groupStage struct {
	*member
	cuts   []cut
	topics []string
}

func (g *groupStage) advance(ctx context.Context, mine []*source) error {
	if len(mine) == 0 {
		return nil
	}
	if err := g.withdraw(ctx, mine); err != nil {
		return err
	}
	changes, err := g.listOffsets(ctx, stableEnds, g.topics...)
	if err != nil {
		return err
	}
	sources, topics, err := g.list(ctx)
	if g.topics = topics; err != nil || len(sources) == 0 || !slices.ContainsFunc(mine, func(s *source) bool { return s.name == sources[0] }) {
		g.topics = nil
		return err
	}
	for i, source := range sources {
		sources[i] = g.cfg.Namespace.Ledger(source)
	}
	ledgers, err := g.listOffsets(ctx, logEnds, sources...)
	if err != nil {
		return err
	}
	if len(changes) > 0 && len(ledgers) == len(sources) {
		g.add(cut{changes, ledgers, time.Now()})
	}
	return g.commitPassed(ctx)
}

// withdraw takes the offsets back if a plugin has gone back, as when its store is
// cleared or restored. Nothing says how far, so they are zero until a cut is passed.
func (g *groupStage) withdraw(ctx context.Context, mine []*source) error {
	for _, s := range mine {
		if !s.rewound.Swap(false) {
			continue
		}
		committed, err := g.groupOffsets(ctx)
		zeros := places{}
		for p := range committed {
			if g.wantsTopic(p.topic) {
				zeros[p] = 0
			}
		}
		if err == nil {
			// The ledger's offset goes back first, or a cut would seem passed.
			err = errors.Join(g.commitRunning(ctx), g.commit(ctx, zeros, nil))
		}
		if err != nil {
			s.rewound.Store(true)
			return err
		}
	}
	return nil
}

func (g *groupStage) add(c cut) {
	if n := len(g.cuts); n > 0 && maps.Equal(g.cuts[n-1].changes, c.changes) {
		return
	}
	if g.cuts = append(g.cuts, c); len(g.cuts) <= maxCuts {
		return
	}
	gapWithout := func(i int) time.Duration { return g.cuts[i+1].taken.Sub(g.cuts[i-1].taken) }
	spare := 1
	for i := 2; i < len(g.cuts)-1; i++ {
		if gapWithout(i) < gapWithout(spare) {
			spare = i
		}
	}
	g.cuts = slices.Delete(g.cuts, spare, spare+1)
}

func (g *groupStage) commitPassed(ctx context.Context) error {
	committed, err := g.groupOffsets(ctx)
	if err != nil {
		return err
	}
	passed := slices.IndexFunc(g.cuts, func(c cut) bool {
		for p, end := range c.ledgers {
			if committed[p].At < end {
				return true
			}
		}
		return false
	})
	if passed < 0 {
		passed = len(g.cuts)
	}
	if passed == 0 {
		return nil
	}
	// The last that is passed stays, as Kafka lets offsets expire in topics that the group has not subscribed to.
	g.cuts = g.cuts[passed-1:]
	news := maps.Clone(g.cuts[0].changes)
	maps.DeleteFunc(news, func(p partition, offset int64) bool {
		old, found := committed[p]
		return found && old.At == offset
	})
	return g.commit(ctx, news, nil)
}
