package ingest

import (
	"cmp"
	"errors"
	"fmt"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// ErrBehind matches the error for a server that may yet catch up with a stream.
var ErrBehind = errors.New("a replica that has yet to receive the transactions")

// compare returns which of a server's GTIDs a stream has read, and which published
// ones the server lacks. Others that it lacks are dropped, or they would be passed
// over if their numbers were ever given out again.
func compare(log *tidemarkv1.LogPosition, executed *binlog.GTIDSet) (common, lacking *binlog.GTIDSet, err error) {
	sets, err := parseSets(log.GetGtidSet(), log.GetAheadGtidSet(), log.GetPublishedGtidSet())
	if err != nil {
		return nil, nil, err
	}
	common, lacking = sets[0], sets[2]
	common.Union(sets[1])
	lacking.Intersect(common)
	common.Intersect(executed)
	// A MariaDB that was made from a backup lists no primary before the last.
	lacking.Subtract(executed)
	lacking.Subtract(lacking.UpTo(common))
	common.Union(executed.UpTo(common))
	return common, lacking, nil
}

// failOver carries on from a checkpoint of another server.
func (st *stream) failOver(from *tidemarkv1.Checkpoint) error {
	log, server := from.GetLog(), st.source.server
	place := placeOf(log)
	st.logs.copies = nil // they are the other server's
	if err := st.restore(from); err != nil {
		return err
	}
	if log.GetAnonymous() || !server.HasGTIDs() || st.gtids.Empty() && from.GetGsn() > 0 {
		return st.orJump(place, OtherServer.stopf("the checkpoint is from the server %s, and %s is now the server %s. Without GTIDs on both, capture cannot find its place there: point the source at the first one",
			log.GetServerUuid(), server.Address, server.ID()))
	}
	executed, err := executedOn(server)
	if err != nil {
		return err
	}
	read, lacking, err := compare(log, executed)
	if err != nil {
		return err
	}
	if unfinished, err := binlog.ParseGTID(from.GetUnfinished().GetGtid()); err == nil && !executed.Has(unfinished) {
		lacking.Add(unfinished)
	}
	var loss error
	switch {
	case lacking.Empty():
	case !st.clock.primary && !st.accepts(OtherServer, place):
		return fmt.Errorf("%s is %w %s, which were already published", server.Address, ErrBehind, lacking)
	default:
		loss = OtherServer.stopf("the new primary %s lacks the transactions %s, which were already published from the server %s: apply them to it, or promote a server that has them",
			server.Address, lacking, log.GetServerUuid())
	}
	if !executed.Contains(st.gtids) {
		st.tables.forgetUncaptured() // their DDL may come again, or never
	}
	whole, err := st.seekUnread(read)
	if isUnreadable(err) {
		return st.orJump(place, OtherServer.stopf("capture cannot find its place on %s: %s", server.Address, err.Error()))
	} else if err != nil {
		return err
	}
	if !whole {
		loss = cmp.Or(loss, OtherServer.stopf("%s has purged transactions that were not read from the server %s, which got as far as %s: point the source at a server that still has them",
			server.Address, log.GetServerUuid(), log.GetGtidSet()))
	}
	st.done.gsn, st.done.uow, st.ahead = from.GetGsn(), from.GetUow(), read
	st.published.Intersect(read)
	st.prepared.moved()
	if !st.acceptsLoss(loss, place) {
		return stoppedAfter(place, loss)
	}
	st.noteGap(place, loss)
	return st.passUnlogged()
}

// seekUnread goes to the start of the last file before which all was read, or
// else of the first, and reports whether the server has all that is unread.
func (st *stream) seekUnread(read *binlog.GTIDSet) (whole bool, err error) {
	purged, err := st.logs.purged()
	if err != nil {
		return false, err
	}
	files, end, err := st.logs.index()
	if err != nil {
		return false, err
	}
	i, err := st.logs.lastFile(files, end, func(h head) bool { return read.Contains(h.previous) })
	if err != nil {
		return false, err
	}
	return i >= 0 && read.Contains(purged), st.seek(startOf(files[max(i, 0)].Name), binlog.FirstOffset)
}

// purged returns the GTIDs that the server has had and cannot send.
func (l *logs) purged() (*binlog.GTIDSet, error) {
	server, err := l.connect(l.ctx)
	if err != nil {
		return nil, err
	}
	defer server.Close()
	text, err := server.Purged()
	if err != nil {
		return nil, err
	}
	return binlog.ParseGTIDSet(text)
}

// passUnlogged counts as read what a server that was set up from a backup never
// logged. Its files do not list those GTIDs, and another server's may.
func (st *stream) passUnlogged() error {
	unlogged, err := st.logs.purged()
	if err != nil || unlogged.Empty() {
		return err
	}
	files, end, err := st.logs.index()
	if err != nil {
		return err
	}
	oldest, err := st.logs.head(files[0].Name, end)
	if err == nil {
		unlogged.Subtract(oldest.previous)
		st.ahead.Union(unlogged)
	}
	return err
}

// checkOrder makes sure that the open transaction may be the next to be
// published, where the one before it may have come from another server.
func (s *sequencer) checkOrder(e *binlog.Event) error {
	t := &s.txn
	var cause error
	if s.resumed != nil && s.resumed.GetGtid() != t.gtid.String() {
		cause = OtherServer.stopf("the transaction %s is published in part, and this server logged %s before it", s.resumed.GetGtid(), t.gtid)
	} else if s.skipsNumbers(t.gtid) {
		cause = OtherServer.stopf("this server's log goes on with %s, and does not hold what followed %s: point the source at a server that has it", t.gtid, s.ahead)
	}
	if cause == nil || !s.accepts(OtherServer, t.after) {
		return cause
	}
	if unfinished, err := binlog.ParseGTID(s.resumed.GetGtid()); err == nil {
		s.ahead.Add(unfinished)
	}
	s.giveUpUnfinished()
	s.forgetTables()
	if err := s.checkAfterGap(); err != nil {
		return err
	}
	return s.addNotice(e, change.Gap, change.Name{}, "an operator accepted a gap: "+cause.Error())
}

// skipsNumbers finds the hole that MariaDB keeps no record of: between what was
// read elsewhere and the start of the log of a replica made from a later backup.
func (s *sequencer) skipsNumbers(g binlog.GTID) bool {
	if !g.MariaDB || g.Number == 1 {
		return false
	}
	s.ahead.Subtract(s.gtids)
	previous, first := g, g
	previous.Number, first.Number = g.Number-1, 1
	return s.ahead.HasUpTo(first) && !s.ahead.HasUpTo(previous) && !s.gtids.HasUpTo(previous)
}
