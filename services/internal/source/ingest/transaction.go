package ingest

import (
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// treatment is what is done with a transaction.
type treatment uint8

const (
	published treatment = iota
	// muted is for one that is not to be published, but whose DDL counts.
	muted
	// passed is for one that was read before, or lies before the stream's start.
	passed
)

// openTransaction is the transaction being read.
type openTransaction struct {
	transaction
	open      bool
	treatment treatment
	// begun is set after BEGIN; without it the first statement is the whole transaction.
	begun bool
	// hasRows is set once a row of it is in a batch, or was published before.
	hasRows bool
	// unlogged is set once a notice says that it may have changed any table.
	unlogged bool
	// xid is set in the first phase of an XA transaction, and resolves in the second.
	xid, resolves string

	commit              binlog.Commit
	offset              uint64
	firstDigest, digest uint64
	events              int
	held                *held

	gsn uint64 // of its last change so far
	part
	// framing is the bytes read that no change accounts for yet.
	framing uint64

	mark    batchSize // where it begins in the batch
	inBatch bool      // its entry is the last in the batch's transactions
	split   bool      // earlier batches hold part of it

	statement openStatement
	cascaded  []cascaded
}

// unread describes the transaction to one who is to read it again.
func (t *openTransaction) unread() held {
	h := held{place: t.after, gtid: t.commit.GTID, digest: t.firstDigest}
	h.place.Offset = t.offset
	return h
}

// hold keeps the next event and those after it until the transaction's fate is known.
func (s *sequencer) hold() {
	if t := &s.txn; t.held == nil && t.treatment == published {
		events := s.holding.events[:0]
		s.holding, t.held = t.unread(), &s.holding
		t.held.first, t.held.end, t.held.events = t.events, t.events, events
	}
}

func (s *sequencer) openTransaction(e *binlog.Event) error {
	t := &s.txn
	if t.open {
		return lost("a transaction begins inside the one that began at %d", t.offset)
	}
	t.statement.end()
	*t = openTransaction{statement: t.statement, cascaded: t.cascaded[:0]}
	if err := t.commit.Parse(e); err != nil {
		return damaged(err)
	}
	if s.until != 0 && t.commit.Original > s.until {
		return errEnough
	}
	t.open, t.begun, t.after, t.offset, t.framing = true, t.commit.Begun, s.done.place, e.Offset, e.Size
	t.firstDigest, t.digest = uint64(e.Checksum), uint64(e.Checksum)
	if s.seeking {
		t.treatment = passed
		return nil
	}
	s.now, t.mark = time.Now(), s.batch.size
	if !s.ahead.Empty() && s.ahead.Has(t.commit.GTID) {
		t.treatment = passed
		return nil
	}
	t.gsn, t.uow = s.done.gsn, s.done.uow
	t.gtid, t.commitTime, t.serverID, t.file = t.commit.GTID, t.commit.Original, e.ServerID, s.done.place.File
	t.time = s.clock.timeOf(&t.commit, change.MicrosOf(s.now))
	if s.resumed != nil || t.gtid.MariaDB && !s.ahead.Empty() {
		if err := s.checkOrder(e); err != nil {
			return err
		}
	}
	switch {
	case s.accepts(BadTransaction, t.after):
		s.giveUpUnfinished()
		t.treatment = muted
		return s.addNotice(e, change.Gap, change.Name{}, "an operator accepted the loss of this transaction, which could not be published")
	case s.resumed != nil:
		t.time, t.split = s.clock.time, true
	case s.silent, !s.unwanted.Empty() && s.unwanted.Has(t.gtid):
		t.treatment = muted
	}
	if t.commit.MayRollBack {
		s.hold()
	}
	return nil
}

func (s *sequencer) commit(e *binlog.Event) error {
	t := &s.txn
	if e.Type == binlog.XAPrepareEvent {
		if err := s.prepare(e); err != nil {
			return err
		}
	}
	if t.treatment != passed {
		if err := s.finish(e); err != nil {
			return err
		}
	}
	if s.seeking {
		s.latestCommit = max(s.latestCommit, latest(&t.commit))
	}
	if t.resolves != "" {
		s.prepared.take(t.resolves)
	}
	s.gtids.Add(t.commit.GTID)
	s.done.place, s.done.lastOffset, s.done.lastDigest = *s.log.Place(), t.offset, t.storedDigest(s.tables.policy)
	t.open, s.moved = false, true
	return nil
}

// finish adds the last of a transaction's changes, and makes them count.
func (s *sequencer) finish(e *binlog.Event) error {
	t := &s.txn
	if h := t.held; h != nil {
		t.held = nil
		if err := s.release(h); err != nil {
			return err
		}
	}
	if s.resumed != nil {
		return unreadable("this transaction is shorter than the part of it that was already published")
	}
	s.announceCascades(e)
	if t.inBatch {
		s.batch.items[len(s.batch.items)-1].framing += t.framing
	}
	if t.changes > 0 {
		s.published.Span(t.commit.GTID)
	}
	s.done.gsn, s.done.uow, s.anonymous = t.gsn, t.uow, t.commit.GTID.Anonymous()
	s.clock.committed(&t.commit, t.time, t.serverID != s.serverID)
	if t.split { // it may have been finished under an earlier filter
		s.tables.useFilter(s.filter)
	}
	return nil
}

// ownTime returns the time of a transaction of the stream's own that began now.
func (s *sequencer) ownTime() change.Micros { return max(s.clock.time, s.clock.watermark+1, s.since) }

// beginOwn begins a transaction that is not in the log.
func (s *sequencer) beginOwn(at change.Micros) {
	s.txn = openTransaction{gsn: s.done.gsn, statement: s.txn.statement}
	s.txn.transaction = transaction{uow: s.done.uow, time: at, commitTime: at, file: s.done.place.File, serverID: s.serverID}
}

func (s *sequencer) endOwn() {
	s.done.gsn, s.done.uow, s.clock.time, s.moved = s.txn.gsn, s.txn.uow, s.txn.time, true
}

// passPublished counts a row or notice that an earlier run published.
func (s *sequencer) passPublished(changes uint64, data []byte) error {
	t := &s.txn
	t.count(changes, data)
	t.framing = 0
	if t.changes < s.resumed.GetChanges() {
		return nil
	}
	if !t.equals(s.resumed, s.tables.policy) {
		return unreadable("this transaction differs from the part of it that was already published")
	}
	s.resumed = nil
	return nil
}

// add numbers an item's changes and copies its data into the batch.
func (s *sequencer) add(it item, changes, cost int, data []byte) {
	t, b := &s.txn, s.batch
	if it.op.IsNotice() {
		s.snapshots.noticed(it.op, it.table.name, it.effect)
	}
	if t.changes == 0 {
		t.uow++
	}
	if len(b.items) == 0 {
		s.opened = s.now
	}
	if !t.inBatch {
		b.transactions, t.inBatch = append(b.transactions, t.transaction), true
	}
	it.transaction, it.gsn, it.framing = len(b.transactions)-1, t.gsn+1, t.framing
	it.start, it.end = len(b.data), len(b.data)+len(data)
	b.items, b.data = append(b.items, it), append(b.data, data...)
	b.size = batchSize{len(b.items), b.size.changes + changes, b.size.cost + cost}
	t.gsn += uint64(changes)
	t.framing = 0
	t.count(uint64(changes), data)
}
