package quality

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

const maxListedSnapshots = 100

// The states of a snapshot that is not over, as the API spells them and in the order of the status.
const (
	snapshotRunning  = "running"
	snapshotRemoving = "removing"
	snapshotQueued   = "queued"
)

var snapshotStates = []string{snapshotRunning, snapshotRemoving, snapshotQueued}

// judgeSnapshots objects while the stage lacks any part of a snapshot that bears on
// the instant. It returns the time of the last change that those published.
func (q *quality) judgeSnapshots(v *verdict, sc *scope, f feed, needed change.Micros) (last change.Micros) {
	s := f.source
	if s.queueUnknown {
		v.object(CodeWaiting, s.name, "ledger entries of source %s expired unread while it took snapshots, and it has yet to list them again, as it does hourly", s.name)
	}
	if len(s.readings) == 0 {
		return 0
	}
	bears := func(r *tidemarkv1.Reading) bool {
		return r.GetFirst() || change.Micros(r.GetSnapshot().GetQueuedTime()) <= needed
	}
	var foremost *tidemarkv1.Reading
	var count int
	captured := q.captured(s)
	for _, name := range sc.tables {
		var end *tidemarkv1.Point
		for _, shard := range captured[name] {
			r := s.readings[shard]
			for _, pending := range r.GetPending() {
				if !bears(pending) {
					continue
				}
				if count++; foremost == nil || urgency(pending) > urgency(foremost) {
					foremost = pending
				}
			}
			for _, done := range r.GetDone() {
				if !bears(done) {
					continue
				}
				end = later(end, cmp.Or(done.GetSweep().GetEnd(), endOf(done)))
				if done.GetSweep() == nil && s.published.retired() == 0 {
					v.objectTo(s, s.sweeping(r))
				}
			}
		}
		if last = max(last, change.Micros(end.GetTime())); end != nil && !v.stage.has(f, name, end) {
			v.object(CodeWaiting, s.name, "the snapshot of %s ended at gsn %d of source %s, which the stage %s has yet to reach", name, end.GetGsn(), s.name, v.stage.name)
		}
	}
	if foremost != nil {
		o := s.reading(foremost)
		if count > 1 {
			o.reason += fmt.Sprintf("; %d more of %s are unfinished", count-1, sc.pattern)
		}
		v.objectTo(s, o)
	}
	return last
}

// beforeSnapshots returns the last instant that a table's unfinished snapshots do not bear on.
func (q *quality) beforeSnapshots(s *source, name change.Name) change.Micros {
	last := forever
	for _, shard := range q.captured(s)[name] {
		r := s.unfinished[shard]
		for _, one := range slices.Concat(r.GetPending(), r.GetDone()) {
			if one.GetSweep() == nil && one.GetFirst() {
				return 0
			} else if one.GetSweep() == nil {
				last = min(last, change.Micros(one.GetSnapshot().GetQueuedTime())-1)
			}
		}
	}
	return last
}

func urgency(r *tidemarkv1.Reading) int {
	switch {
	case r.GetSnapshot().GetProblem() != "":
		return 2
	case isRunning(r):
		return 1
	default:
		return 0
	}
}

// obstacle is why some work is not done.
type obstacle struct {
	reason        string
	needsOperator bool
}

func (o obstacle) code() string {
	if o.needsOperator {
		return CodeNeedsOperator
	}
	return CodeWaiting
}

func (v *verdict) objectTo(s *source, o obstacle) { v.object(o.code(), s.name, "%s", o.reason) }

// awaiting describes work that only capture can do.
func (s *source) awaiting(format string, args ...any) obstacle {
	o := obstacle{fmt.Sprintf(format, args...), s.paused()}
	if s.paused() {
		o.reason += fmt.Sprintf(", and source %s is paused; run `tidemark source resume %[1]s`", s.name)
	}
	return o
}

// reading describes a snapshot that is queued or running.
func (s *source) reading(r *tidemarkv1.Reading) obstacle {
	snapshot := r.GetSnapshot()
	shard := audit.NameOf(snapshot.GetShard())
	switch {
	case snapshot.GetProblem() != "":
		return obstacle{fmt.Sprintf("the snapshot of %s on source %s is held up: %s", shard, s.name, snapshot.GetProblem()), true}
	case !isRunning(r):
		return s.awaiting("the snapshot of %s is queued", shard)
	}
	progress := fmt.Sprintf("%d rows", snapshot.GetRows())
	if snapshot.GetEstimatedRows() > snapshot.GetRows() {
		progress = fmt.Sprintf("%d of about %d rows", snapshot.GetRows(), snapshot.GetEstimatedRows())
	}
	if left := s.timeLeft(r); left > 0 {
		progress += fmt.Sprintf(", with about %s left", left)
	}
	return s.awaiting("the snapshot of %s has read %s", shard, progress)
}

// sweeping describes a shard whose last snapshot has yet to be swept.
func (s *source) sweeping(r *tidemarkv1.ShardReadings) obstacle {
	shard := audit.NameOf(r.GetShard())
	if keepsRefusing(r) {
		return obstacle{fmt.Sprintf("the rows that are gone from %s cannot be removed: %s; mend that and run `tidemark snapshot %[1]s`", shard, r.GetRefusal()), true}
	}
	return s.awaiting("the snapshot of %s is done, and the rows that are gone are being removed, which needs history to be loaded and whole", shard)
}

// keepsRefusing reports whether new snapshots have not helped capture to remove rows.
func keepsRefusing(r *tidemarkv1.ShardReadings) bool {
	const tries = 3
	done := r.GetDone()
	return r.GetRefusal() != "" && len(done) >= tries && done[len(done)-tries].GetSweep() == nil
}

// timeLeft is zero if it is unknown.
func (s *source) timeLeft(r *tidemarkv1.Reading) time.Duration {
	rows, estimate := float64(r.GetSnapshot().GetRows()), float64(r.GetSnapshot().GetEstimatedRows())
	spent := (time.Duration(s.published.at-r.GetBeganAt()) * time.Microsecond).Seconds()
	if rows == 0 || estimate <= rows || spent <= 0 {
		return 0
	}
	const longest = 1e9
	return time.Duration(1+min(longest, spent*(estimate-rows)/rows)) * time.Second
}

// snapshotStatuses needs the service's lock.
func (q *quality) snapshotStatuses() (statuses []*tidemarkv1.SnapshotStatus) {
	add := func(s *source, r *tidemarkv1.Reading, state, problem string) *tidemarkv1.SnapshotStatus {
		snapshot := r.GetSnapshot()
		status := &tidemarkv1.SnapshotStatus{
			Source: s.name, Database: snapshot.GetTable().GetDatabase(), Table: snapshot.GetTable().GetTable(), Shard: snapshot.GetShard(), State: state,
			First: r.GetFirst(), Reason: snapshot.GetReason(), Rows: snapshot.GetRows(), EstimatedRows: snapshot.GetEstimatedRows(), Problem: problem,
		}
		statuses = append(statuses, status)
		return status
	}
	for _, s := range q.sources {
		s.eachUnfinished(func(r *tidemarkv1.ShardReadings) {
			for _, pending := range r.GetPending() {
				if problem := pending.GetSnapshot().GetProblem(); isRunning(pending) {
					add(s, pending, snapshotRunning, problem).SecondsLeft = s.timeLeft(pending).Seconds()
				} else {
					add(s, pending, snapshotQueued, problem)
				}
			}
			if done := unswept(r); done != nil {
				add(s, done, snapshotRemoving, r.GetRefusal())
			}
		})
	}
	rank := func(status *tidemarkv1.SnapshotStatus) int {
		if status.GetProblem() != "" {
			return -1
		}
		return slices.Index(snapshotStates, status.GetState())
	}
	slices.SortFunc(statuses, func(a, b *tidemarkv1.SnapshotStatus) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.GetSource(), b.GetSource()), audit.NameOf(a.GetShard()).Compare(audit.NameOf(b.GetShard())))
	})
	return statuses
}

// eachUnfinished visits the captured shards that have a snapshot or a sweep to come.
func (s *source) eachUnfinished(visit func(*tidemarkv1.ShardReadings)) {
	for shard, r := range s.unfinished {
		if s.published.retired() == 0 && (len(r.GetPending()) > 0 || s.captures(shard)) {
			visit(r)
		}
	}
}
