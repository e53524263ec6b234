package ingest

import (
	"hash/crc32"
	"slices"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// digestFactor folds events' checksums into a transaction's digest. It is
// FNV's prime, and part of the checkpoint's format.
const digestFactor = 0x100000001b3

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// openTransaction is the transaction being read.
type openTransaction struct {
	transaction
	open bool
	// begun is set after BEGIN; without it the first statement is the whole transaction.
	begun bool
	// hasRows is set once it has changed a captured row.
	hasRows bool
	// unlogged is set once a notice says that it may have changed any table.
	unlogged bool
	// xid is set in an XA transaction.
	xid    string
	commit binlog.Commit
	offset uint64
	digest uint64

	gsn           uint64 // of its last change so far
	changes       uint64
	changesDigest uint32
	// framing is the bytes read that no change accounts for yet.
	framing uint64

	mark    batchSize // where it begins in the batch
	inBatch bool      // its entry is the last in the batch's transactions
	split   bool      // earlier batches hold part of it

	maps     []mappedTable
	cascaded []cascaded
}

type mappedTable struct {
	id    uint64
	table *table
}

type cascaded struct{ parent, child change.Name }

func (s *sequencer) handle(e *binlog.Event) error {
	switch e.Type {
	case binlog.GTIDEvent, binlog.AnonymousGTIDEvent, binlog.TaggedGTIDEvent:
		return s.openTransaction(e)
	case binlog.HeartbeatEvent, binlog.HeartbeatV2Event:
		s.now = time.Now()
		return nil
	case binlog.FormatEvent, binlog.PreviousGTIDsEvent, binlog.RotateEvent, binlog.StopEvent:
		return s.fileEvent(e)
	default:
	}
	if !s.txn.open {
		if e.Ignorable() {
			return nil
		}
		return unreadable("an event of type %d stands outside any transaction", e.Type)
	}
	return s.transactionEvent(e)
}

func (s *sequencer) transactionEvent(e *binlog.Event) error {
	switch e.Type {
	case binlog.TableMapEvent:
		return s.mapTable(e)
	case binlog.WriteRowsEvent, binlog.UpdateRowsEvent, binlog.DeleteRowsEvent, binlog.PartialUpdateEvent,
		binlog.WriteRowsV1Event, binlog.UpdateRowsV1Event, binlog.DeleteRowsV1Event:
		return s.addRows(e)
	case binlog.PayloadEvent:
		return s.inflate(e)
	default:
	}
	s.txn.framing += e.Size
	switch e.Type {
	case binlog.XIDEvent:
		return s.commit(e)
	case binlog.QueryEvent, binlog.ExecuteLoadEvent:
		return s.statement(e)
	case binlog.XAPrepareEvent:
		s.rememberPrepared(e)
		return s.commit(e)
	case binlog.IncidentEvent:
		if err := s.addNotice(e, change.Gap, change.Name{}, "MySQL logged an incident: it made changes that it could not log"); err != nil {
			return err
		}
		return s.commit(e)
	case binlog.IntVarEvent, binlog.RandEvent, binlog.UserVarEvent, binlog.BeginLoadEvent, binlog.AppendBlockEvent, binlog.DeleteFileEvent,
		binlog.RowsQueryEvent, binlog.TransactionContextEvent, binlog.ViewChangeEvent:
		return nil // they only accompany other events
	default:
		if e.Ignorable() {
			return nil
		}
		return unreadable("this release cannot read events of type %d", e.Type)
	}
}

func (s *sequencer) inflate(payload *binlog.Event) error {
	var failure error
	err := s.inflater.Each(payload, func(inner *binlog.Event) error {
		if s.txn.open {
			failure = s.transactionEvent(inner)
		} else {
			failure = unreadable("a compressed transaction goes on after its commit")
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
		return unreadable("the file ends inside the transaction that begins at %d", s.txn.offset)
	}
	switch e.Type {
	case binlog.FormatEvent:
		s.done.place, s.done.lastOffset, s.done.lastDigest = *s.log.Place(), 0, 0
	case binlog.PreviousGTIDsEvent:
		previous, err := binlog.PreviousGTIDs(e)
		switch {
		case err != nil:
			return damaged(err)
		case s.seeking:
			s.gtids = previous
		case !s.gtids.Contains(previous):
			return unreadable("files are missing before this one: it follows the GTIDs %s, and only %s were read", previous, s.gtids)
		}
		s.done.place = *s.log.Place()
	default:
		return nil
	}
	s.now, s.moved = time.Now(), true
	return nil
}

func (s *sequencer) openTransaction(e *binlog.Event) error {
	t := &s.txn
	if t.open {
		return unreadable("a transaction begins inside the one that began at %d", t.offset)
	}
	*t = openTransaction{maps: t.maps[:0], cascaded: t.cascaded[:0]}
	if err := t.commit.Parse(e); err != nil {
		return damaged(err)
	}
	t.open, t.offset, t.digest, t.framing = true, e.Offset, uint64(e.Checksum), e.Size
	if s.seeking {
		return nil
	}
	s.now = time.Now()
	t.gsn, t.uow, t.mark = s.done.gsn, s.done.uow, s.batch.size
	t.gtid, t.commitTime, t.serverID, t.file = t.commit.GTID, t.commit.Original, e.ServerID, s.log.Place().File
	t.time = s.clock.timeOf(&t.commit, change.MicrosOf(s.now))
	if s.resumed != nil {
		t.time, t.split = s.clock.time, true
	}
	return nil
}

func (s *sequencer) commit(e *binlog.Event) error {
	t := &s.txn
	if !s.seeking {
		if s.resumed != nil {
			return unreadable("this transaction is shorter than the part of it that was already published")
		}
		if err := s.announceCascades(e); err != nil {
			return err
		}
		if t.inBatch {
			s.batch.items[len(s.batch.items)-1].framing += t.framing
		}
		s.done.gsn, s.done.uow = t.gsn, t.uow
		s.clock.committed(&t.commit, t.time)
		if t.split { // it may have been finished under an earlier filter
			s.useFilter(s.filter)
		}
	}
	s.gtids.Add(t.commit.GTID)
	s.done.place, s.done.lastOffset, s.done.lastDigest = *s.log.Place(), t.offset, t.digest
	t.open, s.moved = false, true
	return nil
}

func (s *sequencer) useFilter(filter change.Filter) {
	same := func(a, b change.Pattern) bool { return a.String() == b.String() }
	if old := s.tables.filter; !slices.EqualFunc(old.Include, filter.Include, same) || !slices.EqualFunc(old.Exclude, filter.Exclude, same) {
		s.tables.filter = filter
		s.tables.forget()
	}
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
