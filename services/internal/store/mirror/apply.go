package mirror

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

// applier carries out one task. It works on copies, which commit makes the table's own.
type applier struct {
	*Keeper
	worker *worker
	place  place
	// table began as base, which is what was last committed.
	table, base *tableState
	task        task
	census      census
	// next is the first change that is not applied.
	next uint64
}

func (a *applier) apply(ctx context.Context) (err error) {
	t := &a.task
	a.table.Since[t.Source] = later(a.table.Since[t.Source], t.Since)
	a.next = max(t.First, t.Next)
	t.Reports = slices.Clone(t.Reports)
	slices.SortStableFunc(t.Reports, func(a, b report) int { return cmp.Compare(a.GSN, b.GSN) })
	if err := a.takeCensus(ctx); err != nil {
		return err
	}
	a.table.Partial = a.table.Partial || t.Partial
	for notices := a.census.notices; len(notices) > 0 || len(t.Reports) > 0; {
		switch {
		case len(notices) > 0 && notices[0].GSN < a.next:
			notices = notices[1:]
		case len(notices) == 0 || len(t.Reports) > 0 && t.Reports[0].GSN < notices[0].GSN:
			err = a.followReport(ctx, t.Reports[0])
			t.Reports = t.Reports[1:]
		default:
			notices, err = a.followNotices(ctx, notices)
		}
		if err != nil {
			return err
		}
	}
	if err := a.applyRows(ctx, t.Last); err != nil {
		return err
	}
	if err := a.prepare(ctx); err != nil {
		return err
	}
	return a.callHook(ctx)
}

// takeCensus makes sure that history holds the task whole. If it never will, the
// task is left with only its reports, and one more that says so.
func (a *applier) takeCensus(ctx context.Context) (err error) {
	t := &a.task
	if t.Count == 0 {
		return nil
	}
	for _, final := range []bool{false, true} {
		if a.census, err = a.survey(ctx, t.First, t.Last, final); err != nil {
			return err
		}
		if a.census.count == t.Count && a.census.identity == t.Identity {
			a.worker.foundWhole()
			return nil
		}
	}
	lack := fmt.Errorf("%w: it has %d changes in %s, and the ledger %d", errIncomplete, a.census.count, history.Range{Source: t.Source, Epoch: t.Epoch, First: t.First, Last: t.Last}, t.Count)
	if !a.worker.givesUp(t.Published, a.cfg.Patience) {
		return lack
	}
	a.census, a.next = census{}, t.Last+1
	t.Reports = append(t.Reports, report{Kind: changesLost, GSN: t.Last, Time: t.Before.Watermark + 1, Reason: lack.Error()})
	return nil
}

// applyRows applies the row changes up to a gsn, among which there is no barrier.
func (a *applier) applyRows(ctx context.Context, last uint64) error {
	for a.next <= last {
		runs, err := a.runsWithin(ctx, a.next, last)
		if err != nil {
			return err
		}
		upTo := last
		var shards []*shard
		for _, r := range runs {
			def, err := a.definition(ctx, r.definition)
			if err != nil {
				return err
			}
			s := a.table.meet(a.task.Source, def.Shard)
			// A definition that no notice announced is a barrier too.
			if l := a.table.Layouts[s.layout()]; l != nil && !l.fits(&def.Definition) && r.first.GSN > a.next {
				upTo = r.first.GSN - 1
				break
			}
			if s, err = a.redefine(ctx, s, &def.Definition, r.first); err != nil {
				return err
			}
			shards = append(shards, s)
		}
		if err := a.writeRows(ctx, shards, runs, upTo); err != nil {
			return err
		}
		a.next = upTo + 1
	}
	return nil
}

// writeRows takes the shard of each of the first runs.
func (a *applier) writeRows(ctx context.Context, shards []*shard, runs []rowRun, last uint64) error {
	if len(shards) == 0 {
		return nil
	}
	if err := a.prepare(ctx); err != nil {
		return err
	}
	changes := history.Range{Source: a.task.Source, Epoch: a.task.Epoch, First: a.next, Last: last}
	var repeats bool
	for _, g := range groupBy(shards, (*shard).layout) {
		b := batch{table: a.table, storage: a.place.storage(), history: a.store.cfg.Table("history_rows"), changes: changes, group: g, partial: a.task.Partial}
		for i, s := range shards {
			if s.layout() == g.layout {
				b.definitions, b.hasBefores = append(b.definitions, uint64(runs[i].definition)), b.hasBefores || runs[i].hasBefores
				b.count, repeats = b.count+runs[i].count, repeats || runs[i].hasBefores
			}
		}
		if err := a.writeLog(ctx, &b); err != nil {
			return fmt.Errorf("write the changes %s: %w", changes, err)
		}
	}
	return a.settle(ctx, shards, a.next, last, repeats)
}

func (a *applier) writeLog(ctx context.Context, b *batch) error {
	allNew, err := a.store.isAllNew(ctx, b)
	if err != nil {
		return err
	}
	if allNew {
		return a.store.exec(ctx, b.newRowsSQL())
	}
	return a.store.exec(ctx, b.logSQL())
}

func (a *applier) settle(ctx context.Context, shards []*shard, first, last uint64, repeats bool) error {
	if err := a.store.exec(ctx, a.table.settleSQL(a.place.storage(), shards, a.task.Epoch, first, last, repeats)); err != nil {
		return fmt.Errorf("write the current rows: %w", err)
	}
	return nil
}

// closeRows ends every row of some shards.
func (a *applier) closeRows(ctx context.Context, shards []*shard, at moment) error {
	shards = slices.DeleteFunc(slices.Clone(shards), func(s *shard) bool { return s.layout() == 0 })
	if len(shards) == 0 {
		return nil
	}
	if err := a.prepare(ctx); err != nil {
		return err
	}
	if err := a.store.exec(ctx, a.table.closeSQL(a.place.storage(), shards, at)); err != nil {
		return fmt.Errorf("end the rows of %s: %w", shards[0].Name, err)
	}
	return a.settle(ctx, shards, at.GSN, at.GSN, false)
}

func (a *applier) endShards(ctx context.Context, shards []*shard, at moment) error {
	if err := a.closeRows(ctx, shards, at); err != nil {
		return err
	}
	for _, s := range shards {
		s.end(at)
	}
	return nil
}

// redefine returns the shard that takes rows of a definition that came with no effect.
func (a *applier) redefine(ctx context.Context, s *shard, def *change.Definition, at moment) (*shard, error) {
	l := a.table.Layouts[s.layout()]
	if l == nil {
		s.adopt(a.table.derive(0, def, nil), s.Born)
		return s, nil
	}
	if l.fits(def) {
		return s, nil
	}
	const reason = "its columns changed, and the stream does not say how"
	before := mark{at.Epoch, at.GSN - 1}
	if s.Doubt != nil && s.Doubt.Blind {
		before = s.Doubt.After // which is where they changed, so a snapshot since then will do
	}
	if s.need(before, min(a.task.Before.Watermark+1, at.Time), reason); !l.keyless() && l.keepsKey(def) {
		s.adopt(a.table.derive(s.layout(), def, l.guess(def)), at.Time)
		return s, nil
	}
	reading := s.Reading
	if err := a.endShards(ctx, []*shard{s}, at); err != nil {
		return nil, err
	}
	next := a.table.begin(s.Source, s.Name, at)
	next.adopt(a.table.derive(0, def, nil), at.Time)
	next.need(before, at.Time, reason)
	next.Reading = reading
	return next, nil
}

// prepare makes ClickHouse's columns and views those of the state.
func (a *applier) prepare(ctx context.Context) error {
	t := a.table
	if len(t.present()) == 0 || t.looks() == a.worker.prepared {
		return nil
	}
	found, err := a.store.objectsOf(ctx, a.place)
	if err = cmp.Or(err, a.place.checkNames(found)); err != nil {
		return err
	}
	storage, exists := found[change.Name{Database: a.place.database, Table: a.place.storageName()}]
	if !exists {
		if storage, err = a.store.createStorage(ctx, a.place, orderFor(t.Layouts[t.present()[0].layout])); err != nil {
			return fmt.Errorf("create %s: %w", a.place.storage(), err)
		}
	}
	if t.Storage != "" && t.Storage != storage.uuid {
		a.loseStorage()
	}
	t.Storage, t.Order = storage.uuid, storage.label.Order
	if !t.hasViews(a.place, found) {
		if err := a.store.addColumns(ctx, a.place, t); err != nil {
			return fmt.Errorf("add columns to %s: %w", a.place.storage(), err)
		}
		if err := a.store.createViews(ctx, a.place, t); err != nil {
			return err
		}
	}
	a.worker.prepared = t.looks()
	return nil
}

// loseStorage starts again after someone has dropped the table beneath the views.
func (a *applier) loseStorage() {
	for source, position := range a.positionsOf(a.table.Name) {
		upTo := mark{position.Epoch, position.GSN}
		if source == a.task.Source {
			upTo = mark{a.task.Epoch, a.task.Last}
		}
		a.table.lose(source, upTo, 0, "its table in ClickHouse was dropped")
		a.table.Start = max(a.table.Start, position.Watermark+1)
	}
}

// lose notes that a source's changes up to a place are not all in the mirror.
func (t *tableState) lose(source string, upTo mark, from change.Micros, reason string) {
	t.Since[source] = later(t.Since[source], upTo)
	for _, s := range t.within(source, change.Name{}) {
		s.need(upTo, from, reason)
		s.Doubt.Blind = true
	}
}
