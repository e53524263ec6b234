package ingest

import (
	"errors"
	"fmt"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// failOver goes to the start of the last file that holds nothing before what is
// unread, and returns what was read. If the server only lacks transactions, it
// does so even as it fails.
func (st *stream) failOver(from *tidemarkv1.Checkpoint) (*binlog.GTIDSet, error) {
	log, server := from.GetLog(), st.source.server
	read, needed, err := progressOf(log)
	if err != nil {
		return nil, err
	}
	if log.GetAnonymous() || !server.HasGTIDs() || read.Empty() && from.GetGsn() > 0 {
		return nil, OtherServer.stopf("the checkpoint is from the server %s, and %s is now the server %s. Without GTIDs on both, capture cannot find its place there: point the source at the first one",
			log.GetServerUuid(), server.Address, server.ID())
	}
	executed, err := executedOn(server)
	if err != nil {
		return nil, err
	}
	if unfinished := from.GetUnfinished().GetGtid(); unfinished != "" {
		gtid, err := binlog.ParseGTID(unfinished)
		if err != nil {
			return nil, damaged(err)
		}
		needed.Add(gtid)
	}
	var failure error
	if needed.Subtract(executed); !needed.Empty() {
		if !st.clock.primary && !st.accepts(OtherServer, placeOf(log)) {
			return nil, fmt.Errorf("%s is a replica that has yet to receive the transactions %s, which were already published", server.Address, needed)
		}
		failure = OtherServer.stopf("the new primary %s lacks the transactions %s, which were already published from the server %s: apply them to it, or promote a server that has them",
			server.Address, needed, log.GetServerUuid())
	}
	st.logs.copies = nil // they are another server's
	files, end, err := st.logs.index()
	if err != nil {
		return nil, err
	}
	i, err := st.logs.lastFile(files, end, func(h head) bool { return read.Contains(h.previous) })
	if err != nil {
		return nil, err
	}
	purged, err := st.purged()
	if err != nil {
		return nil, err
	}
	if i < 0 || !read.Contains(purged) {
		failure = errors.Join(failure, OtherServer.stopf("%s has purged transactions that were not read from the server %s, which got as far as %s: point the source at a server that still has them",
			server.Address, log.GetServerUuid(), read))
	}
	if err := st.seek(startOf(files[max(i, 0)].Name), binlog.FirstOffset); err != nil {
		return nil, err
	}
	return read, failure
}

// purged returns the GTIDs that the server has had and cannot send.
func (st *stream) purged() (*binlog.GTIDSet, error) {
	text, err := st.source.server.Purged()
	if err != nil {
		return nil, err
	}
	return binlog.ParseGTIDSet(text)
}

// passUnlogged counts as read what a server that was set up from a backup never
// logged. Its files do not list those GTIDs, and another server's may.
func (st *stream) passUnlogged() error {
	unlogged, err := st.purged()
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
