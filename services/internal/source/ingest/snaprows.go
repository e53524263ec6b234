package ingest

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/value"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
	"github.com/tidemark-cdc/tidemark/services/internal/source/snapshot"
)

const (
	// A failure is reported once it has come patientTries times in a row.
	patientTries = 3
	// busyTries is the same for views of a table with no key that a write has voided.
	busyTries   = 100
	firstRest   = 100 * time.Millisecond
	longestRest = 30 * time.Second
)

var (
	errNeverQuiet = errors.New("the table has no key and its writes never pause, so no view of it has a known place in the log: give it a primary key, or pause its writers for a moment")
	errUnlogged   = errors.New("the log and the server disagree on the table's columns")
)

// finishedRead returns a read that is done, and whose window the stream has passed.
func (s *sequencer) finishedRead() *read {
	for _, r := range s.snapshots.reads {
		if r.finished() && (r.spoilt || !s.done.place.Before(r.high)) && s.onServer() {
			return r
		}
	}
	return nil
}

// conclude publishes what a read found, or has it done again.
func (s *sequencer) conclude(r *read) (err error) {
	p := &s.snapshots
	p.reads = slices.DeleteFunc(p.reads, func(other *read) bool { return other == r })
	if s.confirmGuard(r); r.err == nil && r.shape != nil && !sameColumns(r.shape, r.guard.Table) {
		r.err = errUnlogged
	}
	// A chunk goes in one batch with the progress that it makes.
	if r.err == nil && s.batch.Changes() > 0 && s.batch.Cost()+costOf(r.guard.Table, r.chunk) >= 2*s.fullCost {
		if err := s.send(s.checkpoint(), true); err != nil {
			return err
		}
	}
	switch t := r.task; {
	case r.spoilt:
	case r.reread != nil:
		s.concludeReread(r)
	case errors.Is(r.err, snapshot.ErrNoTable) && !s.shadows.awaits(t.shard):
		s.endSnapshot(t, tidemarkv1.Snapshot_STATE_CANCELLED)
	case r.err != nil:
		s.holdUp(t, r.err)
	case r.view != nil:
		err = s.concludeView(r)
	case r.lane != nil:
		s.concludeChunk(r)
	default:
		s.concludePlan(r)
	}
	if r.view != nil {
		r.view.Close()
	}
	if r.viewer != nil {
		r.viewer.server.Close()
	}
	if cap(r.chunk.Data) <= BatchCost {
		p.spare = append(p.spare, r.chunk)
	}
	if err == nil && s.batch.Cost() >= s.fullCost {
		err = s.send(s.checkpoint(), true)
	}
	return err
}

func restAfter(failures int) time.Duration { return min(firstRest<<min(failures, 10), longestRest) }

// holdUp has a snapshot try again later.
func (s *sequencer) holdUp(t *task, cause error) {
	p := &s.snapshots
	p.spoilReads(t)
	t.failures++
	if t.described, t.notBefore = nil, s.now.Add(restAfter(t.failures)); t.failures >= patientTries {
		t.Problem, s.moved = cause.Error(), true
		p.yield(t)
		p.report(t)
	}
}

func (s *sequencer) progressed(t *task, rows int) {
	if t.Rows, t.failures, s.moved = t.Rows+uint64(rows), 0, true; t.Problem != "" {
		t.Problem = ""
		s.snapshots.report(t)
	}
}

func (s *sequencer) concludePlan(r *read) {
	t := r.task
	if len(t.Ranges) > 0 && t.KeyOrder != r.table.KeyOrder {
		t.rewind()
		return
	}
	if len(t.Ranges) == 0 {
		t.Ranges, t.KeyOrder, t.EstimatedRows = r.ranges, r.table.KeyOrder, r.table.EstimatedRows
	}
	if t.described, t.published, s.moved = r.table, r.guard.Table, true; len(t.Ranges) == 0 && len(r.table.Key) > 0 {
		s.endSnapshot(t, tidemarkv1.Snapshot_STATE_DONE)
	}
}

func (s *sequencer) concludeChunk(r *read) {
	t := r.task
	s.beginOwn(s.ownTime())
	s.addPacked(change.Snapshot, r.guard.Table, r.untouched())
	s.endOwn()
	s.progressed(t, r.chunk.Rows)
	s.snapshots.pace(t, s.now, r.chunk.Rows-r.reserved)
	at := slices.Index(t.Ranges, r.lane)
	if t.Ranges = slices.Replace(t.Ranges, at, at+1, r.ranges...); len(t.Ranges) == 0 {
		s.endSnapshot(t, tidemarkv1.Snapshot_STATE_DONE)
	}
}

// untouched returns the rows that the stream has not said all about, as they are now.
func (r *read) untouched() *snapshot.Chunk {
	if len(r.touched) == 0 {
		return r.chunk
	}
	kept := &snapshot.Chunk{Data: make([]byte, 0, len(r.chunk.Data))}
	var patched change.Row
	r.eachRow(func(id rowID, row *change.Row) {
		if patch, touched := r.touched[id]; patch != nil {
			overlay(&patched, patch, row)
			row = &patched
		} else if touched {
			return
		}
		kept.Data, kept.Rows = snapshot.Pack(kept.Data, row), kept.Rows+1
	})
	return kept
}

// concludeView publishes all of a table with no key, while the stream waits. Its
// rows cannot be told apart, so none may change before the last is out.
func (s *sequencer) concludeView(r *read) error {
	t := r.task
	if r.view.Low.Before(r.lastChange) {
		if t.failures++; t.failures >= busyTries {
			s.holdUp(t, errNeverQuiet)
			t.failures, t.notBefore = 0, s.now.Add(time.Second)
		}
		return nil
	}
	if !t.pristine {
		s.beginOwn(s.ownTime())
		text := "TRUNCATE TABLE " + mysql.QuoteTable(t.shard) + SnapshotFollows
		s.add(s.noticeItem(change.Truncate, t.shard, s.done.place.Offset), 1, recordCost, []byte(text))
		s.endOwn()
	}
	for more := true; more; {
		var err error
		if more, err = r.view.Next(s.snapshots.cfg.limit(r.table), r.chunk); err != nil {
			s.holdUp(t, r.discreet(err))
			return s.logs.ctx.Err()
		}
		protectRows(r.guard, r.chunk)
		s.now = time.Now()
		s.beginOwn(s.ownTime())
		s.addPacked(change.Snapshot, r.guard.Table, r.chunk)
		s.endOwn()
		if t.Rows += uint64(r.chunk.Rows); more && s.batch.Cost() >= s.fullCost {
			if err := s.send(s.checkpoint(), true); err != nil {
				return err
			}
			if err := s.takeRequests(); err != nil || t.State == tidemarkv1.Snapshot_STATE_CANCELLED {
				return err
			}
		}
	}
	t.described, t.published = r.table, r.guard.Table
	s.endSnapshot(t, tidemarkv1.Snapshot_STATE_DONE)
	return nil
}

func (s *sequencer) concludeReread(r *read) {
	rr := r.reread
	switch lasting := errors.Is(r.err, snapshot.ErrNoTable) || errors.Is(r.err, errNoKey) || errors.Is(r.err, errHashedKey); {
	case r.err == nil:
		gone, found := r.gone(), r.untouched()
		if protect.HashesKey(&r.guard.Table.Definition) {
			found = new(snapshot.Chunk) // it has only their keys
		}
		s.beginOwn(s.ownTime())
		// First, as under a collation a row that is gone can share its key with one that is there.
		s.addPacked(change.Delete, r.guard.Table, gone)
		s.addPacked(change.Snapshot, r.guard.Table, found)
		s.endOwn()
		rr.answer.Rows, rr.answer.Deleted = rr.answer.Rows+uint64(found.Rows), rr.answer.Deleted+uint64(gone.Rows)
		rr.unread, rr.failures = rr.unread[r.keys:], 0
	case errors.Is(r.err, snapshot.ErrBadKey): // the first, and the others may be sound
		rr.unread, rr.answer.Refusal = rr.unread[1:], r.err.Error()
	case lasting || rr.failures+1 >= patientTries:
		rr.unread, rr.answer.Refusal = nil, r.err.Error()
	default:
		rr.failures++
		rr.notBefore = s.now.Add(restAfter(rr.failures))
	}
	if len(rr.unread) == 0 {
		s.answer(rr.request, rr.answer)
		s.snapshots.reread, s.snapshots.polled = nil, time.Time{}
	}
}

// eachAsked visits the rows that a reread covers, each with only its key's cells.
func (r *read) eachAsked(visit func(id rowID, key *change.Row, last string)) {
	if r.reread == nil {
		return
	}
	var row change.Row
	for _, asked := range r.reread.unread[:r.keys] {
		var key []string
		if json.Unmarshal([]byte(asked.GetKey()), &key) != nil || len(key) != len(r.guard.Table.Key) {
			continue // the reader has refused such keys
		}
		if !slices.EqualFunc(r.guard.Table.Key, key, func(column int, text string) bool { return protect.Admits(r.guard.Table.Columns[column], text) }) {
			continue
		}
		row.Reset()
		for column := range r.guard.Table.Columns {
			if at := slices.Index(r.guard.Table.Key, column); at >= 0 {
				row.AddValue([]byte(key[at]))
			} else {
				row.AddAbsent()
			}
		}
		id, _ := idOf(r.guard.Table, &row)
		visit(id, &row, asked.GetLast())
	}
}

// gone returns the rows that were asked for, are not there, and did not go in the stream.
func (r *read) gone() *snapshot.Chunk {
	accounted := map[rowID]bool{}
	var bare, last, whole change.Row
	r.eachRow(func(_ rowID, row *change.Row) {
		// A request gives only the text of a key.
		bare.Reset()
		for column := range row.Len() {
			bare.AddFrom(row, column)
		}
		id, _ := idOf(r.guard.Table, &bare)
		accounted[id] = true
	})
	gone := new(snapshot.Chunk)
	r.eachAsked(func(id rowID, key *change.Row, text string) {
		var cells map[string]*string
		// A partial update shows only that the row was there then.
		if patch, touched := r.touched[id]; touched && patch == nil || accounted[id] || json.Unmarshal([]byte(text), &cells) != nil {
			return
		}
		last.Reset()
		for _, column := range r.guard.Table.Columns {
			switch cell, given := cells[column.Name]; {
			case !given, cell != nil && !protect.Admits(column, *cell):
				last.AddAbsent()
			case cell == nil:
				last.AddNull()
			default:
				addConformed(&last, column, *cell)
			}
		}
		overlay(&whole, key, &last)
		gone.Data, gone.Rows, accounted[id] = snapshot.Pack(gone.Data, &whole), gone.Rows+1, true
	})
	return gone
}

// addConformed adds a text that may be of the column's type before an ALTER.
func addConformed(row *change.Row, column change.Column, text string) {
	if conformed, ok := value.Conform(column, []byte(text)); ok {
		row.AddValue(conformed)
	} else {
		row.AddAbsent()
	}
}

func costOf(t *change.Table, rows *snapshot.Chunk) int {
	return dataCost*len(rows.Data) + rows.Rows*rowCost(t)
}

// addPacked adds rows that come from a SELECT to the stream's own transaction.
func (s *sequencer) addPacked(op change.Op, t *change.Table, rows *snapshot.Chunk) {
	if rows.Rows > 0 {
		s.snapshots.streamed(t.Shard)
		it := item{table: &table{name: t.Shard, definition: t}, op: op, offset: s.done.place.Offset, rows: uint32(rows.Rows)}
		s.add(it, rows.Rows, costOf(t, rows), rows.Data)
	}
}
