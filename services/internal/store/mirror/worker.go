package mirror

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

const (
	// maxBusy is how many tables are written at once. One that takes longer than
	// slotTime no longer counts, so that it holds up no other.
	maxBusy  = 4
	slotTime = 10 * time.Second
	// A task that may still grow is left to for gatherFactor times as long as it is likely
	// to take, so that under load changes come in larger and cheaper batches.
	gatherFactor = 4
	changeTime   = 8 * time.Microsecond
	maxGather    = 10 * time.Second
	quietTime    = 200 * time.Millisecond
	// graceTime is how long history may lack changes before that is called trouble.
	graceTime = 5 * time.Second
	awaitTime = 50 * time.Millisecond
)

// worker is what a keeper remembers of a table, and does not store.
type worker struct {
	// These two are under the keeper's lock. The rest is the running goroutine's.
	busy, upkeep bool

	// prepared is the looks that ClickHouse was last seen to have.
	prepared     uint64
	lackingSince time.Time
	took         time.Duration
}

func (w *worker) foundWhole() { w.lackingSince = time.Time{} }

// givesUp reports whether to stop waiting for changes that history lacks. After one
// range has been waited for, those of the same age are not.
func (w *worker) givesUp(published change.Micros, patience time.Duration) bool {
	if w.lackingSince.IsZero() {
		w.lackingSince = time.Now()
	}
	return time.Since(w.lackingSince) >= patience && time.Since(published.Time()) >= patience
}

// dispatch starts a goroutine for each table that has work and none.
func (k *Keeper) dispatch(ctx context.Context) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for name, w := range k.state.work {
		if len(w.Queue) > 0 || w.Trouble != "" {
			k.start(ctx, name)
		}
	}
}

// start needs the lock.
func (k *Keeper) start(ctx context.Context, name change.Name) {
	if w := k.workerOf(name); !w.busy && k.state.mirrors(name) {
		w.busy = true
		k.running.Go(func() { k.work(ctx, name, w) })
	}
}

func (k *Keeper) workerOf(name change.Name) *worker {
	if k.workers[name] == nil {
		k.workers[name] = new(worker)
	}
	return k.workers[name]
}

// work does a table's tasks in turn, trying each until it succeeds.
func (k *Keeper) work(ctx context.Context, name change.Name, w *worker) {
	var backoff run.Backoff
	for ctx.Err() == nil {
		if k.isGathering(name, w) {
			_ = run.Sleep(ctx, awaitTime)
			continue
		}
		release := k.takeSlot()
		started := time.Now()
		a := k.take(name, w)
		if a == nil {
			release()
			return
		}
		err := a.run(ctx)
		release()
		switch {
		case ctx.Err() != nil:
		case err == nil:
			if backoff = (run.Backoff{}); a.task.Count > 0 && len(a.census.notices) == 0 {
				w.took = time.Since(started)
			}
		case errors.Is(err, errAwaited):
			_ = run.Sleep(ctx, awaitTime)
		default:
			w.prepared = 0
			if !errors.Is(err, errIncomplete) || time.Since(w.lackingSince) > min(graceTime, k.cfg.Patience) {
				k.setTrouble(name, err)
			}
			_ = backoff.Wait(ctx)
		}
	}
}

func (k *Keeper) isGathering(name change.Name, w *worker) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	queue := k.state.workOf(name).Queue
	if len(queue) != 1 {
		return false
	}
	t := queue[0]
	mayGrow := !t.begun && t.Count > 0 && t.Count < taskChanges && (k.loading.Load() || time.Since(t.grew) < quietTime)
	return mayGrow && time.Since(t.queued) < min(gatherFactor*max(w.took, time.Duration(t.Count)*changeTime), maxGather)
}

func (k *Keeper) takeSlot() (release func()) {
	k.slots <- struct{}{}
	free := sync.OnceFunc(func() { <-k.slots })
	timer := time.AfterFunc(slotTime, free)
	return func() {
		timer.Stop()
		free()
	}
}

// take returns what the table has to do next. Without a task that is upkeep, and
// without that either it returns nil and the goroutine must end.
func (k *Keeper) take(name change.Name, w *worker) *applier {
	k.mu.Lock()
	defer k.mu.Unlock()
	a := &applier{Keeper: k, worker: w, place: placeOf(k.store.cfg, name), table: k.state.tables[name]}
	queued := k.state.workOf(name)
	switch {
	case a.table != nil && (w.upkeep || len(queued.Queue) == 0 && queued.Trouble != ""):
		w.upkeep = false
	case len(queued.Queue) > 0:
		queued.Queue[0].begun = true
		a.task = *queued.Queue[0]
	default:
		w.busy, queued.Trouble = false, ""
		return nil
	}
	if a.table == nil {
		a.table = newTableState(name, a.task.Start)
	}
	return a
}

func (a *applier) run(ctx context.Context) (err error) {
	a.base, a.table = a.table, a.table.clone()
	if a.task.Source == "" {
		err = a.upkeep(ctx)
	} else {
		err = a.apply(ctx)
	}
	if err == nil {
		a.commit(true)
	}
	return err
}

// commit makes the state the table's own, along with how far the task has come.
func (a *applier) commit(done bool) {
	name, changed := a.table.Name, encode(a.table) != encode(a.base)
	if changed {
		a.logNeeds()
		a.base = a.table.clone()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if changed && (len(a.table.Shards) > 0 || a.state.tables[name] != nil) {
		a.state.tables[name], a.unsaved[name] = a.base, true
	}
	w := a.state.workOf(name)
	switch w.Unhooked = w.Unhooked && !done; {
	case !done:
		w.Queue[0].Next, w.Queue[0].Statement, w.Queue[0].Reports = a.next, a.task.Statement, a.task.Reports
		return
	case a.task.Source != "":
		w.Queue, a.applied = w.Queue[1:], a.applied+a.task.Count
	case len(w.Queue) > 0:
		return // its trouble may be the task's
	}
	if w.Trouble != "" {
		w.Trouble = ""
		a.log.Info("a mirror goes on", zap.Stringer("table", name))
	}
}

// logNeeds tells of the shards that were whole and no longer are.
func (a *applier) logNeeds() {
	for _, s := range a.table.Shards {
		if s.Need != nil && !s.Unseen && !s.Reading && s.End == nil && !slices.ContainsFunc(a.base.Shards, func(old *shard) bool { return old.ID == s.ID && old.Need != nil }) {
			a.log.Warn("a mirror needs a snapshot", zap.Stringer("table", a.table.Name), zap.String("source", s.Source), zap.Stringer("shard", s.Name), zap.String("reason", s.Doubt.Reason))
		}
	}
}

func (k *Keeper) setTrouble(name change.Name, err error) {
	const maxLength = 600 // ClickHouse's errors quote the whole query
	trouble := string([]rune(err.Error())[:min(len([]rune(err.Error())), maxLength)])
	k.mu.Lock()
	defer k.mu.Unlock()
	if w := k.state.workOf(name); w.Trouble != trouble {
		w.Trouble = trouble
		k.log.Warn("a mirror is held up; trying again", zap.Stringer("table", name), zap.String("error", trouble))
	}
}
