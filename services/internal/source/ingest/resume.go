package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

var (
	errOtherFile = errors.New("the file was created at another time")
	errReplaced  = errors.New("it was reset, restored from a backup or cut short by a crash")
)

func placeOf(log *tidemarkv1.LogPosition) binlog.Place {
	return binlog.Place{Position: mysql.Position{File: log.GetFile(), Offset: log.GetOffset()}, Created: log.GetFileCreated()}
}

// resume carries on an epoch, on the checkpoint's server or on another.
func (st *stream) resume(from *tidemarkv1.Checkpoint) (err error) {
	log := from.GetLog()
	place, moved := placeOf(log), log.GetServerUuid() != st.serverUUID
	var read *binlog.GTIDSet
	if moved {
		read, err = st.failOver(from)
	} else {
		err = st.verify(log)
	}
	if err != nil && !st.acceptsLoss(err, place) {
		return stoppedAfter(place, err)
	}
	local := st.gtids
	if err := st.restore(from, st.source.server.FoldsCase()); err != nil {
		return err
	}
	if moved {
		st.gtids, st.ahead = local, read
		st.prepared.moved()
	}
	switch {
	case err != nil && read != nil:
		st.noteGap(place, err)
		return nil
	case err != nil:
		st.done.place = place
		st.otherServer, st.otherLog = moved, errors.Is(err, errReplaced)
		defer func() { st.otherServer, st.otherLog = false, false }()
		return st.jumpOver(err)
	case st.resumed != nil && st.accepts(BadTransaction, place):
		st.giveUpUnfinished()
	}
	return nil
}

// verify reads the last transaction again, to be sure that the log is the same.
func (st *stream) verify(log *tidemarkv1.LogPosition) error {
	end := placeOf(log)
	replaced := func(how any) error {
		return lost("this is not the log that the checkpoint %s came from (%v): %w", end.Position, how, errReplaced)
	}
	if !slices.ContainsFunc(st.logs.copies, func(h FileHead) bool { return h.Name == end.File && h.Created == end.Created }) {
		files, now, err := st.logs.index()
		switch {
		case err != nil:
			return err
		case !hasFile(files, end.File):
			return lost("the checkpoint is at %s, and the server no longer has that file: its logs were purged, moved or reset", end.Position)
		case now.Before(end.Position):
			return replaced("it ends at " + now.String())
		}
	}
	start := end
	start.Offset = cmp.Or(log.GetLastOffset(), binlog.FirstOffset)
	switch err := st.seek(start, end.Offset); {
	case errors.Is(err, errOtherFile):
		return replaced(err)
	case err != nil:
		return fmt.Errorf("verify the checkpoint %s: %w", end.Position, err)
	case st.done.place.Position != end.Position || st.done.lastDigest != log.GetLastDigest():
		return replaced("another transaction ends there")
	}
	return nil
}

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
	if i < 0 {
		failure = errors.Join(failure, OtherServer.stopf("%s has purged transactions that were not read from the server %s, which got as far as %s: point the source at a server that still has them",
			server.Address, log.GetServerUuid(), read))
	}
	if err := st.seek(startOf(files[max(i, 0)].Name), binlog.FirstOffset); err != nil {
		return nil, err
	}
	return read, failure
}
