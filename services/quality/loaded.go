package quality

import (
	"context"
	"slices"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

// spanChanges bounds what is audited at once, and what is saved as one span.
const spanChanges = 500_000

// historyFollower proves a ledger's entries in history. The loader's offsets say
// only when to look: what they claim is never believed.
type historyFollower struct {
	q      *quality
	source *source
	ledger *ledger
	// unsaved is what was audited since the last save.
	unsaved audit.Sum
	saver   saver
}

func (f *historyFollower) step(ctx context.Context) error {
	for {
		if err := f.ledger.fill(); err != nil {
			return err
		}
		due, span, err := f.due(ctx)
		if err != nil {
			return err
		}
		if len(due) == 0 {
			return f.save(ctx, false)
		}
		if !f.unsaved.Follows(due[0].LedgerEntry) || f.unsaved.Changes()+audit.Changes(span.GetEntry()) > spanChanges {
			if err := f.save(ctx, true); err != nil {
				return err
			}
		}
		if err := f.audit(ctx, due, span); err != nil {
			return err
		}
		if len(due) < readAhead/2 && audit.Changes(span.GetEntry()) < spanChanges/2 {
			return f.save(ctx, false)
		}
	}
}

// due returns the first entries, as far as the loader says that it has them.
func (f *historyFollower) due(ctx context.Context) ([]entry, *tidemarkv1.Span, error) {
	pending := f.ledger.pending
	var committed, ends offsets
	var sum audit.Sum
	var err error
	for i, e := range pending {
		if len(e.GetPartitions()) > 0 && committed == nil {
			if committed, err = f.q.offsets.committed(ctx, f.q.cfg.Kafka.Namespace.LoaderGroup()); err != nil {
				return nil, nil, err
			}
		}
		awaited := slices.ContainsFunc(e.GetPartitions(), committed.lacks)
		if awaited && i == 0 && (len(pending) > stuckEntries || f.ledger.last.GetRetired() != 0) {
			// The loader will never reach records that Kafka no longer has.
			if ends, err = f.q.offsets.ends(ctx, pending); err != nil {
				return nil, nil, err
			}
		}
		if awaited && ends != nil {
			awaited = slices.ContainsFunc(e.GetPartitions(), func(r *tidemarkv1.PartitionRange) bool { return committed.lacks(r) && !ends.lacks(r) })
		}
		if awaited || !sum.Follows(e.LedgerEntry) || i > 0 && sum.Changes()+audit.Changes(e.LedgerEntry) > spanChanges {
			return pending[:i], sum.Span(), nil
		}
		sum.Add(e.LedgerEntry, e.before)
	}
	return pending, sum.Span(), nil
}

// stuckEntries is more than pile up behind a loader that keeps pace with a quiet source.
const stuckEntries = 10

func (f *historyFollower) audit(ctx context.Context, due []entry, span *tidemarkv1.Span) error {
	if hole := due[0].hole(stageHistory); hole != nil {
		if err := f.q.incidents.raise(ctx, []*tidemarkv1.Incident{hole}); err != nil {
			return err
		}
	}
	if err := f.q.examine(ctx, span); err != nil {
		return err
	}
	lateness, err := f.q.measureDrift(ctx, span)
	if err != nil {
		return err
	}
	f.q.mu.Lock()
	defer f.q.mu.Unlock()
	for _, e := range due {
		f.source.loaded.pass(e)
		f.unsaved.Add(e.LedgerEntry, e.before)
	}
	for name, counts := range lateness {
		t := f.source.loaded.table(name)
		t.Lateness = addCounts(t.GetLateness(), counts)
	}
	f.ledger.pending = f.ledger.pending[len(due):]
	return nil
}

func (f *historyFollower) save(ctx context.Context, now bool) error {
	return f.saver.ifDue(&f.source.loaded, now, func() error {
		if f.unsaved.Changes() > 0 {
			if err := f.q.saveSpan(ctx, f.unsaved.Span()); err != nil {
				return err
			}
		}
		f.unsaved = audit.Sum{}
		stored := f.source.loaded.stored()
		stored.HistoryIdentity = f.q.identity
		return f.q.journal.SaveProgress(ctx, f.source.name, stageHistory, stored)
	})
}
