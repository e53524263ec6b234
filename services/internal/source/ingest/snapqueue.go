package ingest

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
	"github.com/tidemark-cdc/tidemark/services/internal/source/snapshot"
)

// task is a snapshot that is queued or running.
type task struct {
	*tidemarkv1.Snapshot
	shard change.Name
	// described is nil until the table has been looked at since its last DDL.
	described *snapshot.Table
	// published is the definition of described's rows.
	published *change.Table
	// pristine says that the stream is known to hold no change to the table.
	pristine bool
	failures int
	// notBefore spaces out its reads.
	notBefore time.Time
}

// rewind forgets how far the table was read.
func (t *task) rewind() { t.Ranges, t.KeyOrder, t.described = nil, "", nil }

// selectionRules say which tables are captured, and under what names.
type selectionRules struct{ include, exclude, shards []string }

func (r selectionRules) equal(other selectionRules) bool {
	return slices.Equal(r.include, other.include) && slices.Equal(r.exclude, other.exclude) && slices.Equal(r.shards, other.shards)
}

// snapshotQueue keeps the snapshots that are not over, and what the ledger is to hear of them.
type snapshotQueue struct {
	queued, running []*task
	// queuedFor has the entries of queued.
	queuedFor  map[change.Name]*task
	lastNumber uint64
	// taken counts those that left the front since the queue was stored. Any other
	// change sets unstored.
	taken    uint32
	unstored bool
	rules    selectionRules
	reports  []*tidemarkv1.Snapshot
}

func tableName(n change.Name) *tidemarkv1.TableName {
	return &tidemarkv1.TableName{Database: n.Database, Table: n.Table}
}

func nameOf(n *tidemarkv1.TableName) change.Name {
	return change.Name{Database: n.GetDatabase(), Table: n.GetTable()}
}

func (q *snapshotQueue) restore(stored []byte, progress *tidemarkv1.SnapshotProgress, key *protect.Key) error {
	queue := new(tidemarkv1.SnapshotQueue)
	if err := proto.Unmarshal(stored, queue); err != nil || int(progress.GetTaken()) > len(queue.GetSnapshots()) {
		return unreadable("the stored queue of snapshots is damaged")
	}
	for _, s := range queue.GetSnapshots()[progress.GetTaken():] {
		q.push(&task{Snapshot: s, shard: nameOf(s.GetShard())})
	}
	for _, s := range progress.GetRunning() {
		t := &task{Snapshot: proto.CloneOf(s), shard: nameOf(s.GetShard())}
		t.openRanges(key)
		q.running = append(q.running, t)
	}
	q.lastNumber, q.taken, q.unstored = progress.GetLastNumber(), progress.GetTaken(), false
	q.rules = selectionRules{queue.GetInclude(), queue.GetExclude(), queue.GetShards()}
	return nil
}

// store returns the queue if it has to be stored with the next checkpoint.
func (q *snapshotQueue) store() ([]byte, error) {
	if !q.unstored {
		return nil, nil
	}
	queue := &tidemarkv1.SnapshotQueue{Include: q.rules.include, Exclude: q.rules.exclude, Shards: q.rules.shards}
	for _, t := range q.queued {
		queue.Snapshots = append(queue.Snapshots, t.Snapshot)
	}
	q.taken, q.unstored = 0, false
	return proto.MarshalOptions{}.MarshalAppend([]byte{}, queue)
}

func (q *snapshotQueue) progress(key *protect.Key) *tidemarkv1.SnapshotProgress {
	progress := &tidemarkv1.SnapshotProgress{Taken: q.taken, LastNumber: q.lastNumber}
	for _, t := range q.running {
		stored := proto.CloneOf(t.Snapshot)
		sealRanges(stored, key)
		progress.Running = append(progress.Running, stored)
	}
	return progress
}

func (q *snapshotQueue) all() []*task { return slices.Concat(q.running, q.queued) }

func (q *snapshotQueue) runningFor(name change.Name) *task {
	if i := slices.IndexFunc(q.running, func(t *task) bool { return t.shard == name }); i >= 0 {
		return q.running[i]
	}
	return nil
}

func (q *snapshotQueue) report(t *task) {
	report := proto.CloneOf(t.Snapshot)
	report.Ranges, report.KeyOrder = nil, ""
	q.reports = append(q.reports, report)
}

// add queues a snapshot, unless the table has one queued, which then stands for both.
func (q *snapshotQueue) add(s *tidemarkv1.Snapshot) *task {
	t := q.queuedFor[nameOf(s.GetShard())]
	if t == nil {
		q.lastNumber++
		s.Number = q.lastNumber
		t = &task{Snapshot: s, shard: nameOf(s.GetShard())}
		q.push(t)
	} else {
		t.First, t.RowsPerSecond, q.unstored = t.First || s.GetFirst(), cmp.Or(s.GetRowsPerSecond(), t.RowsPerSecond), true
	}
	q.report(t)
	return t
}

func (q *snapshotQueue) push(t *task) {
	if q.queuedFor == nil {
		q.queuedFor = map[change.Name]*task{}
	}
	t.State = tidemarkv1.Snapshot_STATE_QUEUED
	q.queued, q.queuedFor[t.shard], q.unstored = append(q.queued, t), t, true
}

// hasRoom counts those that are held up against a looser limit, so that others can pass them.
func (q *snapshotQueue) hasRoom(parallel int) bool {
	const maxHeldUp = 32
	sound := 0
	for _, t := range q.running {
		if t.Problem == "" {
			sound++
		}
	}
	return sound < parallel && len(q.running) < parallel+maxHeldUp
}

// next moves the first snapshot that may begin to those that run.
func (q *snapshotQueue) next(now time.Time) *task {
	i := slices.IndexFunc(q.queued, func(t *task) bool { return !now.Before(t.notBefore) && q.runningFor(t.shard) == nil })
	if i < 0 {
		return nil
	}
	t := q.queued[i]
	q.remove(t)
	t.State, q.running = tidemarkv1.Snapshot_STATE_RUNNING, append(q.running, t)
	return t
}

func (q *snapshotQueue) remove(t *task) {
	if q.queuedFor[t.shard] != t {
		q.running = slices.DeleteFunc(q.running, func(other *task) bool { return other == t })
		return
	}
	delete(q.queuedFor, t.shard)
	if i := slices.Index(q.queued, t); i == 0 {
		q.queued, q.taken = q.queued[1:], q.taken+1
	} else {
		q.queued, q.unstored = slices.Delete(q.queued, i, i+1), true
	}
}

// yield lets other tables go before one that is held up, if no work is lost by that.
func (q *snapshotQueue) yield(t *task) {
	if (t.Rows == 0 || len(t.Ranges) == 0) && q.queuedFor[t.shard] == nil {
		q.remove(t)
		t.rewind()
		q.push(t)
	}
}
