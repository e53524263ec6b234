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
func (st *stream) resume(from *tidemarkv1.Checkpoint) error {
	log := from.GetLog()
	if log.GetServerUuid() != st.serverUUID {
		return st.failOver(from)
	}
	failure := st.verify(log)
	if err := st.restore(from); err != nil {
		return err
	}
	return st.orJump(placeOf(log), failure)
}

// orJump passes on a failure to carry on from a place, unless its gap is accepted.
func (st *stream) orJump(place binlog.Place, failure error) error {
	if !st.acceptsLoss(failure, place) {
		return stoppedAfter(place, failure)
	}
	st.done.place = place
	return st.jumpOver(failure)
}

// verify reads the last transaction again, to be sure that the log is the same.
func (st *stream) verify(log *tidemarkv1.LogPosition) error {
	end := placeOf(log)
	replaced := func(how any) error {
		return lost("this is not the log that the checkpoint %s came from (%v): %w", end.Position, how, errReplaced)
	}
	if !slices.ContainsFunc(st.logs.copies, func(h FileHead) bool { return h.Name == end.File && h.Created == end.Created }) {
		files, now, err := st.logs.index()
		switch i := slices.IndexFunc(files, func(f mysql.File) bool { return f.Name == end.File }); {
		case err != nil:
			return err
		case i < 0:
			return st.followPurged(log, files[0].Name, now)
		case sizeOf(files[i], now) < end.Offset:
			return replaced(fmt.Sprint("that file ends at ", sizeOf(files[i], now)))
		}
	}
	start := end
	start.Offset = cmp.Or(log.GetLastOffset(), binlog.FirstOffset)
	err := st.seek(start, end.Offset)
	if refusesGTIDMode(err) { // the file's age is then all there is to go by
		err = st.seek(end, end.Offset)
		st.done.lastOffset, st.done.lastDigest = log.GetLastOffset(), log.GetLastDigest()
	}
	switch {
	case errors.Is(err, errOtherFile):
		return replaced(err)
	case err != nil:
		return fmt.Errorf("verify the checkpoint %s: %w", end.Position, err)
	case st.done.place.Position != end.Position || st.done.lastDigest != log.GetLastDigest() && !st.txn.hasDigest(log.GetLastDigest()):
		return replaced("another transaction ends there")
	}
	return nil
}

// followPurged carries on with the oldest file, if its GTIDs show that the purged
// ones had nothing more.
func (st *stream) followPurged(log *tidemarkv1.LogPosition, oldest string, end mysql.Position) error {
	place := placeOf(log)
	if !log.GetAnonymous() && log.GetGtidSet() != "" && st.source.server.HasGTIDs() && place.Before(startOf(oldest).Position) {
		h, err := st.logs.head(oldest, end)
		if err != nil {
			return err
		}
		if h.previous.String() == log.GetGtidSet() {
			return st.seek(startOf(oldest), binlog.FirstOffset)
		}
	}
	return lost("the checkpoint is at %s, and the server no longer has that file: its logs were purged, moved or reset", place.Position)
}
