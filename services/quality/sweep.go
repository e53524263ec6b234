package quality

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/heal"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

// mirrorPatience is how long a sweep waits for a mirror, if history would do as well.
const mirrorPatience = 20 * time.Second

// sweep removes the rows that consumers hold and that a snapshot did not find.
type sweep struct {
	q       *quality
	source  *source
	reading *tidemarkv1.Reading
	// from is where the snapshot ended, or an earlier attempt did.
	from *tidemarkv1.Point
	// A search of the mirror may miss the rows that went up to unnamedUntil.
	fromMirror   bool
	unnamedUntil int64
	// proved is how far history is, and lost the time up to which it may lack the table's changes.
	proved position
	lost   change.Micros
	// copy is an earlier snapshot that history holds whole, or nil.
	copy *tidemarkv1.Reading
}

// dueSweeps needs the service's lock.
func (q *quality) dueSweeps(s *source) (jobs []job) {
	s.eachUnfinished(func(r *tidemarkv1.ShardReadings) {
		if w := q.planSweep(s, r); w != nil {
			jobs = append(jobs, job{jobKey{sourceTable{s.name, audit.NameOf(r.GetShard())}, "remove the rows that are gone from"}, w.run})
		}
	})
	return jobs
}

// planSweep returns nil unless a shard's sweep is due and can begin.
func (q *quality) planSweep(s *source, r *tidemarkv1.ShardReadings) *sweep {
	done := unswept(r)
	if done == nil || r.GetRefusal() != "" {
		return nil
	}
	name, shard := audit.NameOf(done.GetSnapshot().GetTable()), audit.NameOf(r.GetShard())
	w := &sweep{q: q, source: s, from: later(endOf(done), r.GetRemoved()), proved: at(s.loaded.checkpoint)}
	var repairing bool
	if w.lost, repairing = q.lostFromHistory(s, name); repairing || w.proved.before(at(w.from)) {
		return nil
	}
	if r.GetDone()[0].GetFirst() && s.firstCaptured(shard) > w.lost {
		w.lost = 0 // it was of other tables
	}
	var swept *tidemarkv1.Reading
	for _, earlier := range r.GetDone() {
		if earlier.GetSweep() == nil {
			continue
		}
		if swept = earlier; change.Micros(earlier.GetSnapshot().GetBeginTime()) > w.lost {
			w.copy = earlier
		}
	}
	caughtUp, held := q.mirrors.caughtUp(s, name, w.from), q.mirrors.whole(s, name, shard)
	historyServes := w.lost == 0 || w.copy != nil
	if !q.mirrors.isFresh() || !caughtUp && !q.mirrors.inTrouble(name) && (!historyServes || time.Since(time.UnixMicro(done.GetEndedAt())) < mirrorPatience) {
		return nil
	}
	w.fromMirror, w.unnamedUntil = caughtUp && held != nil, swept.GetSweep().GetUnnamedUntil()
	// A mirror that was filled since the last sweep may never have had the rows that are gone.
	if w.fromMirror && beginOf(swept).before(position{held.FilledFrom.Epoch, held.FilledFrom.GSN}) {
		w.fromMirror, w.unnamedUntil = !historyServes, done.GetSnapshot().GetEndTime()
	}
	w.reading, w.copy = proto.CloneOf(done), proto.CloneOf(w.copy)
	return w
}

// firstCaptured returns when wider patterns first brought a shard in, or zero if the source began with it.
func (s *source) firstCaptured(shard change.Name) change.Micros {
	if n := slices.IndexFunc(s.periods, func(p period) bool { return p.filter.Match(shard) }); n > 0 {
		return change.Micros(s.periods[n].GetSince())
	}
	return 0
}

// lostFromHistory returns the time up to which history may lack or have altered a
// table's changes for good, and whether a repair is yet to come. It needs the service's lock.
func (q *quality) lostFromHistory(s *source, name change.Name) (lost change.Micros, repairing bool) {
	lost = q.expiry.upTo(s.name, q.expiry.shortest([]change.Name{name}))
	for _, i := range q.incidents.standing() {
		if i.GetSource() != s.name || i.GetStage() != stageHistory || i.GetKind() == kindDelay || !slices.Contains(enclosing(name), audit.NameOf(i)) {
			continue
		}
		if i.GetState() == stateOpen && i.GetRepairable() {
			repairing = true
		} else {
			lost = max(lost, micros(i.GetLastTime()))
		}
	}
	return lost, repairing
}

func (w *sweep) run(ctx context.Context) error {
	snapshot := w.reading.GetSnapshot()
	shard := audit.NameOf(snapshot.GetShard())
	w.q.mu.RLock()
	due := unswept(w.source.readings[shard]).GetSnapshot().GetNumber() == snapshot.GetNumber()
	w.q.mu.RUnlock()
	if !due { // it was planned as the last attempt ended
		return nil
	}
	done := &tidemarkv1.Sweep{Epoch: w.reading.GetEpoch(), Number: snapshot.GetNumber(), BeganAt: time.Now().UnixMicro()}
	rows := &rereader{
		q: w.q, source: w.source, shard: shard, end: w.from,
		prefix: fmt.Sprintf("%s%d-%d", goneRequestPrefix, done.GetEpoch(), done.GetNumber()), reason: "a snapshot did not find them",
	}
	defer rows.close()
	add := func(key, last string) error { return rows.add(ctx, key, last) }
	var err error
	if w.fromMirror {
		done.UnnamedUntil, err = w.unnamedUntil, w.searchMirror(ctx, add)
	} else {
		done.UnnamedUntil, err = w.searchHistory(ctx, add)
	}
	if err == nil {
		err = rows.finish(ctx)
	}
	if errors.As(err, new(refusedError)) {
		return nil // the ledger has it, and calls for another snapshot
	} else if err != nil {
		return err
	}
	done.End, done.EndedAt = rows.end, time.Now().UnixMicro()
	return w.q.saveHealing(ctx, w.source, &tidemarkv1.Healing{Source: w.source.name, Table: snapshot.GetShard(), Work: &tidemarkv1.Healing_Sweep{Sweep: done}})
}

func (w *sweep) searchMirror(ctx context.Context, visit func(key, last string) error) error {
	snapshot, begin := w.reading.GetSnapshot(), beginOf(w.reading)
	t, err := w.q.mirrorStore.Table(ctx, audit.NameOf(snapshot.GetTable()))
	if err != nil {
		return err
	}
	n := slices.IndexFunc(t.Shards, func(one mirror.Shard) bool {
		return one.Source == w.source.name && one.Name == audit.NameOf(snapshot.GetShard())
	})
	if n < 0 || t.Shards[n].Definition == nil {
		return errors.New("its mirror has just lost the table")
	}
	table, err := change.NewTable(*t.Shards[n].Definition)
	if err != nil {
		return err
	}
	last, text := change.Change{Op: change.Insert, Table: table}, []byte(nil)
	return w.q.mirrorStore.Rows(ctx, t, t.Shards[n], mirror.Filter{WrittenUpTo: &change.ID{Epoch: begin.epoch, GSN: begin.gsn}}, func(row *mirror.Row) error {
		last.After.Reset()
		for _, value := range row.Values {
			switch {
			case value != nil:
				last.After.AddValue([]byte(*value))
			case row.Partial:
				last.After.AddAbsent()
			default:
				last.After.AddNull()
			}
		}
		text = last.AppendAfter(text[:0], nil)
		return visit(row.Key, string(text))
	})
}

func (w *sweep) searchHistory(ctx context.Context, visit func(key, last string) error) (unnamedUntil int64, err error) {
	table, err := change.ParseTable(w.reading.GetSnapshot().GetDefinition())
	if err != nil {
		return 0, err
	}
	place := func(p position) heal.Place { return heal.Place{Epoch: p.epoch, GSN: p.gsn} }
	search := heal.Search{Source: w.source.name, Table: &table.Definition, Begin: place(beginOf(w.reading)), End: place(at(endOf(w.reading))), Proved: place(w.proved)}
	if w.copy != nil {
		search.Copy = place(beginOf(w.copy))
	}
	origin, err := w.q.finder.EachGone(ctx, search, visit)
	switch {
	case origin.Unnamed:
	case origin.Emptied > w.lost:
		return 0, err
	case origin.Copied:
		return w.copy.GetSweep().GetUnnamedUntil(), err
	case w.lost == 0:
		return 0, err
	}
	return w.reading.GetSnapshot().GetEndTime(), err
}
