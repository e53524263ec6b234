package ingest

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
	"github.com/tidemark-cdc/tidemark/services/internal/source/snapshot"
)

const (
	// chunkBytes keeps a chunk's batch an ordinary one.
	chunkBytes = BatchCost * 3 / 8
	// readsPerSecond divides a limited rate into chunks.
	readsPerSecond = 10
	// The stream waits up to viewWait for the view of a table with no key, since a
	// change that it reads meanwhile voids the view. None is opened if it lags by maxViewLag.
	viewWait   = 100 * time.Millisecond
	maxViewLag = 10 * time.Second
)

// read is one question to the server: about a table, for a chunk of it, for some
// rows by key, or for a view of all of it. Another goroutine owns the result until done.
type read struct {
	window
	task   *task
	lane   *tidemarkv1.KeyRange
	reread *reread
	// reserved is the rows for which the rate has allowed.
	reserved int

	done chan struct{}
	result
}

type result struct {
	// rules are those of the table when the read began.
	rules protect.TableRules
	err   error
	// high is where the log ended afterwards.
	high  mysql.Position
	table *snapshot.Table
	// guard has been applied to chunk.
	guard *protect.Guard
	chunk *snapshot.Chunk
	// ranges are what is left of the table, or of the lane.
	ranges []*tidemarkv1.KeyRange
	// keys is how many of the reread's keys the chunk covers.
	keys int
	// view keeps its reader until it is closed.
	view   *snapshot.Whole
	viewer *reader
}

// use names the table that is read.
func (out *result) use(table *snapshot.Table) (err error) {
	out.table = table
	out.guard, err = out.rules.Guard(table.Table)
	return err
}

func (out *result) describe(r *reader, shard, logical change.Name) error {
	table, err := r.Describe(shard, logical)
	if err != nil {
		return err
	}
	return out.use(table)
}

func (r *read) finished() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// reread is a request for single rows, as far as it has come.
type reread struct {
	request   control.SnapshotRequest
	unread    []*tidemarkv1.RereadRow
	answer    *tidemarkv1.SnapshotAnswer
	failures  int
	notBefore time.Time
}

type reader struct {
	*snapshot.Reader
	server *mysql.Server
}

// readers keeps connections between reads.
type readers struct {
	logs *logs
	mu   sync.Mutex
	idle []*reader
}

func (rs *readers) take() (*reader, error) {
	rs.mu.Lock()
	if n := len(rs.idle); n > 0 {
		defer rs.mu.Unlock()
		r := rs.idle[n-1]
		rs.idle = rs.idle[:n-1]
		return r, nil
	}
	rs.mu.Unlock()
	server, err := rs.logs.connect(rs.logs.ctx)
	if err != nil {
		return nil, err
	}
	r, err := snapshot.NewReader(server)
	if err != nil {
		server.Close()
		return nil, err
	}
	return &reader{r, server}, nil
}

// give takes a reader back, or closes it if its last use failed.
func (rs *readers) give(r *reader, failure error) {
	if failure != nil {
		r.server.Close()
		return
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.idle = append(rs.idle, r)
}

func (rs *readers) closeIdle() {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, r := range rs.idle {
		r.server.Close()
	}
	rs.idle = nil
}

// startReads fills the free places: with single rows first, then with each table in turn.
func (s *sequencer) startReads() {
	p := &s.snapshots
	for len(p.queued) > 0 && !s.now.Before(p.nextTaskAt) && p.hasRoom(p.cfg.Parallel) {
		if p.next(s.now) == nil {
			p.nextTaskAt = s.now.Add(requestPeriod)
		}
	}
	// It has a place of its own, so that no long snapshot holds healing up.
	if r := p.reread; r != nil && !s.now.Before(r.notBefore) && !slices.ContainsFunc(p.reads, func(other *read) bool { return other.reread == r }) {
		s.startReread(r)
	}
	for tried := 0; tried < len(p.running) && len(p.reads) < p.cfg.Parallel && !s.now.Before(p.notBefore); tried++ {
		t := p.running[0]
		copy(p.running, p.running[1:])
		if p.running[len(p.running)-1] = t; !s.now.Before(t.notBefore) && s.startRead(t) {
			tried = -1
		}
	}
}

func (s *sequencer) startRead(t *task) (started bool) {
	p := &s.snapshots
	reading := slices.ContainsFunc(p.reads, func(r *read) bool { return r.task == t })
	free := slices.IndexFunc(t.Ranges, func(lane *tidemarkv1.KeyRange) bool {
		return !slices.ContainsFunc(p.reads, func(r *read) bool { return r.lane == lane })
	})
	switch {
	case t.described != nil && free >= 0:
		s.startChunk(t, t.Ranges[free])
	case reading:
		return false
	case t.described == nil:
		s.startPlan(t)
	case s.now.Sub(p.caughtUpAt) < maxViewLag:
		s.startView(t)
	default:
		return false
	}
	return true
}

// start opens a read's window, and has work done once all that precedes it is visible.
func (s *sequencer) start(r *read, work func(*reader, *result) error) {
	p := &s.snapshots
	if n := len(p.spare); n > 0 {
		r.chunk, p.spare = p.spare[n-1], p.spare[:n-1]
	} else {
		r.chunk = new(snapshot.Chunk)
	}
	r.chunk.Data, r.chunk.Rows = r.chunk.Data[:0], 0
	r.done, p.reads = make(chan struct{}), append(p.reads, r)
	r.rules = s.tables.policy.For(r.shard)
	go func(readers *readers, out *result) {
		defer close(r.done)
		reader, err := readers.take()
		if out.err = err; err != nil {
			return
		}
		if err = reader.AwaitVisible(readers.logs.ctx); err == nil {
			err = work(reader, out)
		}
		// Even after a failure, which DDL before here may explain.
		high, endErr := reader.server.End()
		if out.view != nil {
			high = out.view.High
		}
		if out.high, out.err = high, cmp.Or(err, endErr); endErr != nil && errors.Is(err, snapshot.ErrNoTable) {
			out.err = endErr
		}
		readers.give(reader, out.err)
	}(p.readers, &r.result)
}

// startPlan looks at the table, and divides it unless that was done.
func (s *sequencer) startPlan(t *task) {
	anew, parts, logical := len(t.Ranges) == 0, s.snapshots.cfg.Parallel, nameOf(t.Table)
	if anew {
		t.BeginGsn, t.BeginTime, t.Rows, s.moved = s.done.gsn, int64(s.ownTime()), 0, true
		s.snapshots.report(t)
	}
	s.start(&read{window: window{shard: t.shard, ignoresRows: true}, task: t}, func(r *reader, out *result) (err error) {
		if err = out.describe(r, t.shard, logical); err == nil && anew && len(out.table.Key) > 0 {
			out.ranges, err = r.Split(out.table, parts)
		}
		return err
	})
}

func (s *sequencer) startChunk(t *task, lane *tidemarkv1.KeyRange) {
	p, table := &s.snapshots, t.described
	limit := p.cfg.limit(table, p.cfg.RowsPerSecond, t.RowsPerSecond)
	p.pace(t, s.now, limit.Rows)
	s.start(&read{window: window{shard: t.shard}, task: t, lane: lane, reserved: limit.Rows}, func(r *reader, out *result) error {
		if err := out.use(table); err != nil {
			return err
		}
		rest, err := r.Read(table, lane, limit, out.chunk)
		if protectRows(out.guard, out.chunk); rest != nil {
			out.ranges = append(out.ranges, rest)
		}
		return err
	})
}

// limit bounds a chunk, also by any rates that are not zero.
func (cfg SnapshotConfig) limit(t *snapshot.Table, rates ...uint32) snapshot.Limit {
	limit := snapshot.Limit{Rows: min(int(cmp.Or(cfg.ChunkRows, math.MaxInt32)), 1+BatchCost/rowCost(t.Table)), Bytes: chunkBytes}
	for _, rate := range rates {
		if rate > 0 {
			limit.Rows = min(limit.Rows, max(1, int(rate)/readsPerSecond))
		}
	}
	return limit
}

// pace puts off later reads by the time that some rows are allowed, or with a
// negative number gives that time back.
func (p *snapshots) pace(t *task, now time.Time, rows int) {
	delay := func(notBefore *time.Time, rate uint32) {
		if rate == 0 {
			return
		}
		if notBefore.Before(now) {
			*notBefore = now
		}
		*notBefore = notBefore.Add(time.Duration(rows) * time.Second / time.Duration(rate))
	}
	delay(&p.notBefore, p.cfg.RowsPerSecond)
	delay(&t.notBefore, t.RowsPerSecond)
}

func (s *sequencer) startView(t *task) {
	readers, table := s.snapshots.readers, t.described
	r := &read{window: window{shard: t.shard, ignoresRows: true}, task: t}
	s.start(r, func(other *reader, out *result) (err error) {
		if err := out.use(table); err != nil {
			return err
		}
		if out.viewer, err = readers.take(); err != nil {
			return err
		}
		out.view, err = out.viewer.OpenWhole(readers.logs.ctx, table, other.server.End)
		return err
	})
	select {
	case <-r.done:
	case <-time.After(viewWait):
	}
}

func (s *sequencer) startReread(r *reread) {
	shard := s.asLogged(r.request.GetShards()[0])
	logical, keys := s.filter.Shards.Logical(shard), make([]string, len(r.unread))
	for i, row := range r.unread {
		keys[i] = row.GetKey()
	}
	w, asked, cfg, ctx := window{shard: shard}, r.unread, s.snapshots.cfg, s.logs.ctx
	if s.tables.hashesKey(shard) {
		w.only = askedIDs(asked) // the search may be long
	}
	s.start(&read{window: w, reread: r}, func(reader *reader, out *result) (err error) {
		if err = out.describe(reader, shard, logical); err != nil {
			return err
		}
		if len(out.table.Key) == 0 {
			return errNoKey
		}
		if protect.HashesKey(&out.guard.Table.Definition) {
			return reader.searchHashed(ctx, asked, cfg.limit(out.table, cfg.RowsPerSecond), cfg.RowsPerSecond, out)
		}
		out.keys, err = reader.ReadKeys(out.table, keys, out.chunk)
		protectRows(out.guard, out.chunk)
		return err
	})
}

var errNoKey = errors.New("the table has no key to find rows by")

// rowCost is what a table's record takes beside its values. Each spells out the
// definition, in about half the bytes.
func rowCost(t *change.Table) int { return recordCost + len(t.Stored()) }
