package ingest

import (
	"hash/crc32"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

// digestFactor folds events' checksums into a transaction's digest. It is
// FNV's prime, and part of the checkpoint's format.
const digestFactor = 0x100000001b3

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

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

	gsn           uint64 // of its last change so far
	changes       uint64
	changesDigest uint32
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

func (s *sequencer) handle(e *binlog.Event) error {
	switch e.Type {
	case binlog.GTIDEvent, binlog.AnonymousGTIDEvent, binlog.TaggedGTIDEvent, binlog.MariaGTIDEvent:
		return s.openTransaction(e)
	case binlog.HeartbeatEvent, binlog.HeartbeatV2Event:
		s.now = time.Now()
		return nil
	case binlog.FormatEvent, binlog.PreviousGTIDsEvent, binlog.MariaGTIDListEvent, binlog.MariaEncryptionEvent, binlog.RotateEvent, binlog.StopEvent:
		return s.fileEvent(e)
	default:
	}
	switch {
	case s.txn.open:
		return s.transactionEvent(e)
	case e.Type == binlog.IncidentEvent && !s.seeking:
		s.announceGap(gap{change.Micros(e.Timestamp) * second, incidentText})
	case e.Type != binlog.IncidentEvent && e.Type != binlog.MariaCheckpointEvent && !e.Ignorable():
		return lost("an event of type %d stands outside any transaction", e.Type)
	}
	s.done.place, s.moved = *s.log.Place(), true
	return nil
}

func (s *sequencer) transactionEvent(e *binlog.Event) (err error) {
	if e.Type == binlog.PayloadEvent {
		return s.inflate(e)
	}
	t := &s.txn
	st, err := s.read(e)
	if err != nil {
		return err
	}
	ends := e.Type == binlog.XIDEvent || e.Type == binlog.XAPrepareEvent || e.Type == binlog.IncidentEvent
	if st != nil {
		if err := s.structure(st); err != nil {
			return err
		}
		ends = !t.begun
	}
	t.events++
	switch {
	case t.held != nil:
		err = t.held.keep(e, st, s.room())
	case t.treatment == published:
		err = s.publish(e, st)
	case t.treatment == muted && st != nil:
		s.followDDL(st)
	}
	if err != nil || !ends {
		return err
	}
	return s.commit(e)
}

// structure follows the statements that begin, divide and end a transaction.
func (s *sequencer) structure(st *logged) error {
	t := &s.txn
	switch st.Kind {
	case statement.Begin:
		t.begun = true
	case statement.XAStart:
		t.begun = true
		s.hold()
	case statement.XAEnd:
		t.xid = st.Text
	case statement.Savepoint:
		s.hold()
	case statement.RollbackTo:
		if t.held == nil && t.hasRows {
			return unreadable("a transaction rolls back to the savepoint %q, which it did not log", st.Savepoint)
		}
	case statement.Commit:
		t.begun = false
	case statement.Rollback:
		if t.begun = false; t.hasRows {
			return s.takeBack()
		}
	case statement.XACommit, statement.XARollback:
		t.resolves = st.Text
	default:
		t.begun = t.begun || st.OpensTransaction
	}
	return nil
}

// takeBack withdraws the rows of a transaction that ends in ROLLBACK without
// warning, as MySQL's can when they mix rows with statements on MyISAM tables.
func (s *sequencer) takeBack() error {
	t := &s.txn
	if t.split {
		return unreadable("a transaction that is published in part ends in ROLLBACK, as it also wrote to a non-transactional table in statement format")
	}
	s.cutBack()
	t.gsn, t.uow, t.changes, t.changesDigest = s.done.gsn, s.done.uow, 0, 0
	t.inBatch, t.hasRows, t.unlogged, t.cascaded = false, false, false, t.cascaded[:0]
	s.holding, t.held = t.unread(), &s.holding
	t.held.end, t.held.dropped = t.events, true
	return nil
}

// publish adds what an event says to the batch. st is set if it is a statement.
func (s *sequencer) publish(e *binlog.Event, st *logged) error {
	switch e.Type {
	case binlog.TableMapEvent:
		return s.mapTable(e)
	case binlog.WriteRowsEvent, binlog.UpdateRowsEvent, binlog.DeleteRowsEvent, binlog.PartialUpdateEvent,
		binlog.WriteRowsV1Event, binlog.UpdateRowsV1Event, binlog.DeleteRowsV1Event:
		return s.addRows(e)
	default:
	}
	s.txn.framing += e.Size
	switch e.Type {
	case binlog.QueryEvent, binlog.ExecuteLoadEvent:
		return s.announce(e, st)
	case binlog.RowsQueryEvent, binlog.MariaAnnotateEvent:
		s.txn.statement.begin(binlog.RowsQuery(e))
	case binlog.IncidentEvent:
		return s.addNotice(e, change.Gap, change.Name{}, incidentText)
	case binlog.XIDEvent, binlog.XAPrepareEvent, binlog.IntVarEvent, binlog.RandEvent, binlog.UserVarEvent,
		binlog.BeginLoadEvent, binlog.AppendBlockEvent, binlog.DeleteFileEvent, binlog.TransactionContextEvent, binlog.ViewChangeEvent:
	default:
		if !e.Ignorable() {
			return unreadable("this release cannot read events of type %d", e.Type)
		}
	}
	return nil
}

func (s *sequencer) inflate(payload *binlog.Event) error {
	var failure error
	err := s.inflater.Each(payload, func(inner *binlog.Event) error {
		if s.txn.open {
			failure = s.transactionEvent(inner)
		} else {
			failure = lost("a compressed transaction goes on after its commit")
		}
		return failure
	})
	if failure != nil {
		return failure
	}
	return damaged(err)
}

func (s *sequencer) fileEvent(e *binlog.Event) error {
	if s.txn.open {
		return lost("%w, inside the transaction that begins at %d", binlog.ErrCut, s.txn.offset)
	}
	switch {
	case listsGTIDs(e):
		previous, err := binlog.PreviousGTIDs(e)
		switch {
		case err != nil:
			return damaged(err)
		case s.seeking:
			s.gtids = previous
		case !s.gtids.Contains(previous):
			return lost("files are missing before this one: it follows the GTIDs %s, and only %s were read", previous, s.gtids)
		}
	case e.Type != binlog.FormatEvent || !s.seeking:
		return nil
	}
	s.done.place, s.done.lastOffset, s.done.lastDigest = *s.log.Place(), 0, 0
	s.now, s.moved = time.Now(), true
	return nil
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
	case s.resumed != nil:
		t.time, t.split = s.clock.time, true
	case s.silent:
		t.treatment = muted
	case s.accepts(BadTransaction, t.after):
		t.treatment = muted
		return s.addNotice(e, change.Gap, change.Name{}, "an operator accepted the loss of this transaction, which could not be published")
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
	s.done.place, s.done.lastOffset, s.done.lastDigest = *s.log.Place(), t.offset, t.digest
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

// count enters changes, whose bytes in the log are data, in the transaction.
func (t *openTransaction) count(changes uint64, data []byte) {
	t.changes += changes
	t.changesDigest = crc32.Update(t.changesDigest, castagnoli, data)
}

// passPublished counts a row or notice that an earlier run published.
func (s *sequencer) passPublished(changes uint64, data []byte) error {
	t := &s.txn
	t.count(changes, data)
	t.framing = 0
	if t.changes < s.resumed.GetChanges() {
		return nil
	}
	if t.changes != s.resumed.GetChanges() || t.changesDigest != s.resumed.GetDigest() {
		return unreadable("this transaction differs from the part of it that was already published")
	}
	s.resumed = nil
	return nil
}

// add numbers an item's changes and copies its data into the batch.
func (s *sequencer) add(it item, changes, cost int, data []byte) {
	t, b := &s.txn, s.batch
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
