package mirror

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
)

const (
	// taskChanges bounds what one statement sorts. A larger task costs less per
	// change, since each looks through the last versions once.
	taskChanges = 500_000
	// maxQueue bounds what is remembered for a table that is held up.
	maxQueue = 1000
)

// task is a range of one source's stream, as it concerns one table.
type task struct {
	Source string
	// Before is the position at which it begins.
	Before             Position
	Epoch, First, Last uint64
	// Since and Start are the source's at the beginning.
	Since mark
	Start change.Micros
	// Count and Identity sum up the table's changes, and the notices about the databases
	// in Wide. The empty name there is the whole source.
	Count, Identity uint64
	Wide            []string `json:",omitempty"`
	Partial         bool     `json:",omitempty"`
	// Published is when its last entry was.
	Published change.Micros
	Reports   []report `json:",omitempty"`
	// Next is set if the task was left in the middle of a DDL statement: it is that
	// statement's first notice, and Statement its uow. The reports before it are gone.
	Next, Statement uint64 `json:",omitempty"`

	begun bool
	// queued and grew are when it got its first changes and its last.
	queued, grew time.Time
}

// report is what the ledger says of a table, apart from its changes.
type report struct {
	Kind reportKind
	// GSN is that of the change after which it holds.
	GSN   uint64
	Time  change.Micros
	Shard change.Name `json:",omitzero"`
	// First marks a snapshot of a table whose rows the epoch has not had.
	First bool `json:",omitempty"`
	// Begin and Definition are those of a snapshot that is done.
	Begin      uint64             `json:",omitempty"`
	Definition *change.Definition `json:",omitempty"`
	Reason     string             `json:",omitempty"`
}

type reportKind string

const (
	shardExists       reportKind = "exists"
	shardUnlisted     reportKind = "unlisted"
	shardLeft         reportKind = "left"
	shardDropped      reportKind = "not captured"
	sourceRetired     reportKind = "retired"
	snapshotBegan     reportKind = "began"
	snapshotDone      reportKind = "done"
	snapshotCancelled reportKind = "cancelled"
	// streamBroke says that capture missed changes, and changesLost that the mirror did.
	streamBroke reportKind = "broke"
	changesLost reportKind = "lost"
)

// Entry is a ledger entry with its offset.
type Entry struct {
	*tidemarkv1.LedgerEntry
	Offset int64
}

// planning adds one entry to the queues of the tables that it concerns.
type planning struct {
	*state
	Entry
	source *source
	before cursor
	tasks  map[change.Name]*task
	// apart begins new tasks. A gap reaches back to the watermark before it, which a
	// task has only for its beginning.
	apart bool
}

// plan takes in a source's next entry. An idle table has no part in it.
func (st *state) plan(name string, e Entry) {
	s, cp := st.Sources[name], e.GetCheckpoint()
	first := mark{cp.GetEpoch(), e.GetFirstGsn()}
	if first.compare(mark{s.Epoch, s.GSN}) <= 0 {
		if s.Retired || cp.GetRetired() == 0 {
			return
		}
		// With no checkpoint to carry on, its last entry is empty. It ends where it stands.
		cp = &tidemarkv1.Checkpoint{Epoch: s.Epoch, Gsn: s.GSN, Watermark: int64(s.Watermark), Retired: cp.GetRetired()}
		first, e.LedgerEntry = mark{s.Epoch, s.GSN + 1}, &tidemarkv1.LedgerEntry{Source: name, FirstGsn: s.GSN + 1, Checkpoint: cp}
	}
	p := planning{state: st, Entry: e, source: s, before: s.cursor, tasks: map[change.Name]*task{}}
	p.apart = slices.ContainsFunc(e.GetTables(), func(t *tidemarkv1.TableTally) bool { return t.GetGaps() > 0 })
	if s.Epoch == 0 {
		s.Start = change.Micros(cp.GetSince())
		if first.GSN > 1 {
			s.Start = change.Micros(max(cp.GetTime(), cp.GetWatermark()))
		}
	}
	if first != (mark{s.Epoch, s.GSN + 1}) {
		s.Since = mark{first.Epoch, first.GSN - 1}
		for table := range p.known() {
			p.bridge(table, p.before.Position)
		}
	}
	p.resume()
	for _, tally := range e.GetTables() {
		p.addTally(change.Name{Database: tally.GetDatabase(), Table: tally.GetTable()}, tally)
	}
	p.addSnapshots()
	p.addSelection()
	p.addShapes()
	p.addWideTallies()
	if cp.GetRetired() != 0 {
		p.addRetirement()
	}
	s.cursor = cursor{Position{cp.GetEpoch(), cp.GetGsn(), change.Micros(cp.GetWatermark()), cp.GetRetired() != 0}, e.Offset + 1}
}

// known returns the tables that have a state or may be about to.
func (st *state) known() map[change.Name]bool {
	names := map[change.Name]bool{}
	for name := range st.tables {
		names[name] = true
	}
	for name := range st.work {
		names[name] = true
	}
	return names
}

// resume lets the tables that have a cursor of their own follow the source's again.
func (p *planning) resume() {
	if !p.rereading {
		return
	}
	p.rereading = false
	for name, w := range p.work {
		if own, has := w.Planned[p.GetSource()]; has && p.mirrors(name) && (p.Offset >= own.Offset || p.GetCheckpoint().GetEpoch() > own.Epoch) {
			delete(w.Planned, p.GetSource())
			p.bridge(name, own.Position)
		}
		p.rereading = p.rereading || len(w.Planned) > 0 && p.mirrors(name)
	}
}

// bridge reports what lies between a table's position and the entry, if anything does.
func (p *planning) bridge(table change.Name, from Position) {
	r := report{GSN: p.GetFirstGsn() - 1, Time: from.Watermark + 1}
	switch epoch := p.GetCheckpoint().GetEpoch(); {
	case from.Epoch == 0 || from.Epoch == epoch && from.GSN == r.GSN:
		return
	case from.Epoch != epoch && r.GSN == 0:
		r.Kind, r.Reason = streamBroke, fmt.Sprintf("epoch %d of source %s ended, and what MySQL did before the next began was not captured", from.Epoch, p.GetSource())
	default:
		r.Kind, r.Reason = changesLost, "the ledger's entries left Kafka before the mirror had read them"
	}
	if t := p.task(table, true); t != nil {
		t.Before, t.Reports = from, append(t.Reports, r)
	}
}

// task returns the one that takes the entry, or nil if the table is not to have it.
func (p *planning) task(table change.Name, apart bool) *task {
	if t := p.tasks[table]; t != nil || table.Table == "" || !p.mirrors(table) {
		return t
	}
	w, cp := p.workOf(table), p.GetCheckpoint()
	if _, own := w.Planned[p.GetSource()]; own {
		return nil
	}
	var t *task
	for _, queued := range w.Queue {
		if queued.Source == p.GetSource() {
			t = queued
		}
	}
	if t == nil || apart || p.apart || t.begun || t.Next != 0 || t.Epoch != cp.GetEpoch() || t.Count >= taskChanges {
		if len(w.Queue) >= maxQueue {
			w.abandonQueue()
		}
		t = &task{Source: p.GetSource(), Before: p.before.Position, Epoch: cp.GetEpoch(), First: p.GetFirstGsn(), Since: p.source.Since, Start: p.source.Start, queued: time.Now()}
		w.Queue = append(w.Queue, t)
	}
	t.Last, t.Published = cp.GetGsn(), change.Micros(p.GetPublished())
	p.tasks[table] = t
	return t
}

// abandonQueue replaces each source's waiting tasks by one that says that they are lost.
func (w *work) abandonQueue() {
	queue, kept := w.Queue[:1:1], map[string]*task{}
	for _, t := range w.Queue[1:] {
		first := cmp.Or(kept[t.Source], t)
		if kept[t.Source] == nil {
			kept[t.Source], queue = t, append(queue, t)
		}
		*first = task{Source: t.Source, Before: first.Before, Epoch: t.Epoch, First: t.Last + 1, Last: t.Last, Since: t.Since, Start: t.Start, Reports: []report{
			{Kind: changesLost, GSN: t.Last, Time: first.Before.Watermark + 1, Reason: "the table was held up for too long"},
		}}
	}
	w.Queue = queue
}

func (p *planning) addTally(table change.Name, tally *tidemarkv1.TableTally) *task {
	t := p.task(table, false)
	if t != nil {
		t.grew = time.Now()
		t.Count, t.Identity, t.Partial = t.Count+tally.GetCount(), t.Identity+tally.GetIdentitySum(), t.Partial || tally.GetPartials() > 0
	}
	return t
}

// addWideTallies comes last, since a task must count every notice about a database in its range.
func (p *planning) addWideTallies() {
	for _, tally := range p.GetTables() {
		if tally.GetTable() != "" {
			continue
		}
		for table := range p.known() {
			if !p.mayBeIn(table, tally.GetDatabase()) {
				continue
			}
			if t := p.addTally(table, tally); t != nil && !slices.Contains(t.Wide, tally.GetDatabase()) {
				t.Wide = append(t.Wide, tally.GetDatabase())
			}
		}
		if tally.GetStatements()+tally.GetGaps() > 0 {
			p.source.Since = mark{p.GetCheckpoint().GetEpoch(), p.GetCheckpoint().GetGsn()}
		}
	}
}

// mayBeIn reports whether a notice about a logical database, or about the source, may concern a table.
func (p *planning) mayBeIn(table change.Name, database string) bool {
	if database != "" && database != table.Database {
		return false
	}
	return p.tables[table].isFedBy(p.GetSource()) || p.work[table] != nil && len(p.work[table].Queue) > 0
}
