package ingest

import (
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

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
		s.protectStatement(st)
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
	s.snapshots.noticed(change.Gap, change.Name{}, nil) // their windows have the rows that are taken back
	t.gsn, t.uow, t.part = s.done.gsn, s.done.uow, part{}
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
		s.followRenames(st.Renames)
		s.protectStatement(st)
		return s.announce(e, st)
	case binlog.RowsQueryEvent, binlog.MariaAnnotateEvent:
		if !s.tables.policy.Active() {
			s.txn.statement.begin(binlog.RowsQuery(e))
		}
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
