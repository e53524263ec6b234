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
		return st.passUnlogged()
	case err != nil:
		st.done.place = place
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
