package ingest

import (
	"cmp"
	"sync"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
	"github.com/tidemark-cdc/tidemark/services/internal/source/snapshot"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

const (
	requestPeriod = 100 * time.Millisecond
	// restingWait is how long the log is awaited while snapshots wait for their turn.
	restingWait = 5 * time.Millisecond
	// longestPoll is several heartbeats. Only a blocking read finds out a dead link.
	longestPoll = time.Second
)

// SnapshotConfig limits what snapshots ask of a server.
type SnapshotConfig struct {
	// Parallel is how many tables are read at once, and how many chunks.
	Parallel int
	// RowsPerSecond, over all tables, and ChunkRows are no limit at zero.
	RowsPerSecond, ChunkRows uint32
}

// snapshots is the sequencer's part in reading tables. A read opens a window at
// the stream's place, waits until all before that is visible, and selects rows.
// They are published once the stream has passed the log's end as it was after the
// SELECT, less those that changed in the window. So each is right where it stands.
type snapshots struct {
	snapshotQueue
	cfg   SnapshotConfig
	reads []*read
	// automatic says that tables are read without being asked for.
	automatic bool
	// reread is the request for single rows that is being answered.
	reread *reread

	// requests is nil where there is no server to read.
	requests func() []control.SnapshotRequest
	answered []string
	answers  []*tidemarkv1.SnapshotAnswer
	added    []string

	readers                *readers
	spare                  []*snapshot.Chunk
	scratch                change.Change
	guarding               protect.Scratch
	polled, notBefore      time.Time
	nextTaskAt, caughtUpAt time.Time
}

func (p *snapshots) busy() bool {
	return len(p.queued)+len(p.running)+len(p.reads) > 0 || p.reread != nil
}

func (p *snapshots) hasNews() bool { return len(p.reports)+len(p.answers) > 0 }

// openSnapshots carries on with those of earlier runs, and queues the tables that are new to the stream.
func (st *stream) openSnapshots(from State) error {
	p, cp, cfg := &st.snapshots, from.Checkpoint, st.source.cfg
	p.cfg, p.requests, p.readers = cfg.Snapshots, st.source.Requests, &readers{logs: st.logs}
	p.automatic = cfg.Start.Snapshot
	p.answered, p.added = cp.GetSnapshots().GetAnswered(), cp.GetAdded()
	rules, wanted, reason := selectionRules{cfg.Include, cfg.Exclude, cfg.Shards}, func(change.Name) bool { return true }, "the first start"
	switch {
	case cp == nil && cfg.Start.Snapshot:
	case cp.GetEpoch() != st.epoch && len(cp.GetSnapshots().GetRunning()) > 0:
		reason = "an epoch was abandoned during its snapshots"
	case cp.GetEpoch() != st.epoch:
		wanted = nil
	default:
		if err := p.restore(from.SnapshotQueue, cp.GetSnapshots(), cfg.Columns.Key); err != nil {
			return err
		}
		earlier, err := ParseFilter(p.rules.include, p.rules.exclude, p.rules.shards, st.foldCase)
		if err != nil {
			return damaged(err)
		}
		if wanted, reason = st.newSince(earlier), "the patterns now include it"; !cfg.Start.Snapshot || rules.equal(p.rules) {
			wanted = nil
		}
	}
	p.unstored, p.rules = p.unstored || !rules.equal(p.rules), rules
	for _, t := range p.all() {
		if logical := st.filter.Shards.Logical(t.shard); !st.filter.Match(t.shard) {
			st.endSnapshot(t, tidemarkv1.Snapshot_STATE_CANCELLED)
		} else if logical != nameOf(t.Table) {
			t.Table = tableName(logical)
			t.rewind()
		}
	}
	if wanted == nil {
		return nil
	}
	// Listed only now, so that a table which is missing is created later in the log.
	names, err := st.source.readableTables()
	if err == nil && cp.GetEpoch() == st.epoch {
		err = st.scanToEnd(st.source.server)
	}
	for _, name := range names {
		if st.filter.Match(name) && wanted(name) {
			st.queueSnapshot(name, &tidemarkv1.Snapshot{First: cp == nil, Reason: reason}).pristine = cp == nil
		}
	}
	return err
}

// newSince returns whether a table's rows may be new to the stream under its logical
// name. One that is renamed in the unread log may have been left out until now.
func (st *stream) newSince(earlier change.Filter) func(change.Name) bool {
	renamed := sync.OnceValue(st.tables.definitions.renamedLater)
	return func(name change.Name) bool {
		return !earlier.Match(name) || earlier.Shards.Logical(name) != st.filter.Shards.Logical(name) || renamed()[lowered(name)]
	}
}

func (s *sequencer) scanToEnd(server *mysql.Server) error {
	end, err := server.End()
	if err == nil {
		err = s.tables.definitions.scanAhead(s.done.place, end)
	}
	if isUnreadable(err) {
		return nil // the stream will come to that place itself
	}
	return err
}

// readableTables lists the server's tables, if snapshots can read all that are captured.
func (s *Source) readableTables() ([]change.Name, error) {
	names, err := s.server.Tables()
	if err == nil {
		err = s.server.CheckReadable(s.filter, names)
	}
	return names, err
}

func (s *sequencer) queueSnapshot(name change.Name, wanted *tidemarkv1.Snapshot) *task {
	wanted.Table, wanted.Shard = tableName(s.filter.Shards.Logical(name)), tableName(name)
	wanted.QueuedTime = cmp.Or(wanted.GetQueuedTime(), int64(s.ownTime()))
	s.moved = true
	return s.snapshots.add(wanted)
}

func (s *sequencer) endSnapshot(t *task, state tidemarkv1.Snapshot_State) {
	p := &s.snapshots
	p.remove(t)
	t.State, t.EndGsn, t.EndTime, t.Problem = state, s.done.gsn, int64(s.ownTime()), ""
	if state == tidemarkv1.Snapshot_STATE_DONE {
		t.Definition = t.published.Stored()
	}
	p.report(t)
	p.spoilReads(t)
	s.moved, p.nextTaskAt = true, time.Time{}
}

func (p *snapshots) spoilReads(t *task) {
	for _, r := range p.reads {
		r.spoilt = r.spoilt || r.task == t
	}
}

// tendSnapshots does what is due between two transactions.
func (s *sequencer) tendSnapshots() error {
	p := &s.snapshots
	if s.now.Sub(p.polled) >= requestPeriod {
		p.polled = s.now
		if err := s.takeRequests(); err != nil {
			return err
		}
		if !p.busy() {
			p.readers.closeIdle()
			p.spare = nil
		}
	}
	if !p.busy() || !s.onServer() {
		return nil
	}
	for r := s.finishedRead(); r != nil; r = s.finishedRead() {
		if err := s.conclude(r); err != nil {
			return err
		}
	}
	s.startReads()
	return nil
}

// awaitLog keeps snapshots going while the log has nothing to read.
func (s *sequencer) awaitLog() error {
	for since := time.Now(); s.snapshots.busy() && !s.log.Buffered() && time.Since(since) < longestPoll; {
		wait := restingWait
		if len(s.snapshots.reads) > 0 || s.batch.Changes() > 0 {
			wait = quietWait
		}
		if s.log.Await(wait) {
			break
		}
		s.now = time.Now()
		if err := s.betweenTransactions(); err != nil {
			return err
		}
	}
	return nil
}

// noticed voids what was read before a notice. A STATEMENT notice that is not of DDL
// voids nothing: it calls for a later snapshot anyway, and cascades may never pause.
func (p *snapshots) noticed(op change.Op, name change.Name, effect *change.Effect) {
	if op == change.Statement && effect == nil {
		return
	}
	concerns := func(other change.Name) bool {
		a, b := lowered(name), lowered(other)
		return a == b || a.Table == "" && (a.Database == "" || a.Database == b.Database)
	}
	for _, r := range p.reads {
		r.spoilt = r.spoilt || concerns(r.shard)
	}
	for _, t := range p.running {
		if !concerns(t.shard) {
			continue
		}
		if t.described = nil; t.shard == name && effect != nil && !effect.KeepsKey {
			t.rewind()
		}
	}
}

// streamed records that the stream may hold changes to a table.
func (p *snapshots) streamed(name change.Name) {
	for _, t := range []*task{p.runningFor(name), p.queuedFor[name]} {
		if t != nil {
			t.pristine = false
		}
	}
}

// followRenames has unread rows read under their new name. The old name's
// snapshot goes on, as another table may take that name.
func (s *sequencer) followRenames(renames []statement.Rename) {
	if len(renames) == 0 {
		return
	}
	// Rows can pass through a name that is not captured.
	p, unread := &s.snapshots, map[change.Name]*task{}
	for _, r := range renames {
		for _, name := range []change.Name{r.From, r.To} {
			p.noticed(change.DDL, name, new(change.Effect))
			p.streamed(name)
		}
		t := cmp.Or(unread[r.From], p.runningFor(r.From), p.queuedFor[r.From])
		if unread[r.To] = t; t != nil && s.filter.Match(r.To) {
			s.queueSnapshot(r.To, &tidemarkv1.Snapshot{First: t.First, Reason: t.Reason, QueuedTime: t.QueuedTime, RowsPerSecond: t.RowsPerSecond})
		}
	}
}

// describeSnapshots gives a batch what has happened to snapshots since the last.
func (s *sequencer) describeSnapshots(b *Batch) (err error) {
	p := &s.snapshots
	if p.requests == nil {
		return nil
	}
	if b.AllShapes {
		recent := p.reports
		p.reports = nil
		for _, t := range p.all() {
			p.report(t)
		}
		for _, r := range recent {
			if r.GetState() == tidemarkv1.Snapshot_STATE_DONE || r.GetState() == tidemarkv1.Snapshot_STATE_CANCELLED {
				p.reports = append(p.reports, r)
			}
		}
	}
	b.Snapshots, b.Answers, p.reports, p.answers = p.reports, p.answers, nil, nil
	b.SnapshotQueue, err = p.store()
	b.Checkpoint.Snapshots, b.Checkpoint.Added = p.progress(s.tables.policy.Key()), p.added
	b.Checkpoint.Snapshots.Answered = p.answered
	return err
}
