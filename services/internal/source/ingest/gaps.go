package ingest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// gap is a notice that stands outside any transaction.
type gap struct {
	time change.Micros
	text string
}

// accepts reports whether an operator lets the stream pass an obstacle after a place.
func (s *sequencer) accepts(obstacle Obstacle, place binlog.Place) bool {
	return len(s.acceptedGaps) > 0 && slices.Contains(s.acceptedGaps, obstacle.gapAfter(place))
}

// acceptsLoss reports whether err is the loss of the log after a place, and is accepted.
func (s *sequencer) acceptsLoss(err error, place binlog.Place) bool {
	cause, ok := errors.AsType[UnreadableError](err)
	return ok && cause.Obstacle != BadTransaction && s.accepts(cause.Obstacle, place)
}

// forgetTables drops all that missing transactions may have changed.
func (s *sequencer) forgetTables() {
	s.prepared.restore(nil)
	s.tables.definitions.reset()
	s.tables.forget()
	s.shadows, s.tables.incomplete, s.tables.unproved, s.shapesLost = nil, true, nil, true
}

// announceGap publishes a gap as a transaction of its own.
func (s *sequencer) announceGap(g gap) {
	s.beginOwn(s.clock.timeOf(&binlog.Commit{Original: g.time, Immediate: g.time}, change.MicrosOf(s.now)))
	s.add(s.noticeItem(change.Gap, change.Name{}, s.done.place.Offset), 1, recordCost, []byte(g.text))
	s.endOwn()
}

// giveUpUnfinished leaves a transaction that was published in part as it is.
func (s *sequencer) giveUpUnfinished() {
	s.resumed = nil
	s.tables.useFilter(s.filter)
}

// getPast returns nil if the stream can go on after the error that ended its run.
func (st *stream) getPast(cause error) error {
	if st.dialect.MariaDB && errors.Is(cause, binlog.ErrCut) {
		if passed, err := st.passTornEnd(); passed || err != nil {
			return err
		}
	}
	if !st.acceptsLoss(cause, st.done.place) {
		return stoppedAfter(st.done.place, cause)
	}
	return st.jumpOver(cause)
}

// passTornEnd goes on with the next file if its GTIDs show that nothing more
// committed in this one. MariaDB leaves what it was writing when it crashed.
func (st *stream) passTornEnd() (bool, error) {
	from := st.done
	files, end, err := st.logs.index()
	next := nextName(from.place.File)
	if err != nil || !hasFile(files, next) || !st.log.Live() || st.resumed != nil || st.txn.open && st.txn.split {
		return false, err
	}
	if h, err := st.logs.head(next, end); err != nil || !st.gtids.Contains(h.previous) {
		return false, err
	}
	err = st.seek(startOf(next), binlog.FirstOffset)
	st.done.gsn, st.done.uow = from.gsn, from.uow
	return true, err
}

// jumpOver goes on at the first place after the present one that can be read.
func (st *stream) jumpOver(cause error) error {
	from := st.done
	st.logs.copies = nil
	files, end, err := st.logs.index()
	if err != nil {
		return err
	}
	to, err := st.landing(from.place, cause, files, end)
	if err != nil {
		return err
	}
	if err := st.seek(startOf(to.File), to.Offset); err != nil {
		return fmt.Errorf("go on after the gap: %w", err)
	}
	st.done.gsn, st.done.uow = from.gsn, from.uow
	// GTIDs may have been reset, and may repeat.
	st.ahead, st.unwanted, st.published = binlog.NewGTIDSet(), binlog.NewGTIDSet(), binlog.NewGTIDSet()
	st.noteGap(from.place, cause)
	return st.passUnlogged()
}

// landing chooses the next file of the same log, or else what another log has
// gained since the last change that was published.
func (st *stream) landing(from binlog.Place, cause error, files []mysql.File, end mysql.Position) (binlog.Place, error) {
	later := slices.IndexFunc(files, func(f mysql.File) bool { return startOf(f.Name).FileNumber() > from.FileNumber() })
	stop, _ := errors.AsType[UnreadableError](cause)
	sameLog := later == 0 && stop.Obstacle == LostLog
	if hasFile(files, from.File) && stop.Obstacle == LostLog && !errors.Is(cause, errReplaced) {
		if sameLog = true; later < 0 {
			return from, run.Stopf("the gap at %s reaches to the end of that file: run FLUSH BINARY LOGS in MySQL and start again with the same settings", from.Position)
		}
	}
	if sameLog {
		return startOf(files[later].Name), nil
	}
	after := max(st.clock.time+1, st.since)
	if st.dialect.MariaDB {
		after += second - 1 - (after-1)%second // its times are whole seconds
	}
	return st.firstSince(after, files, end)
}

// noteGap has the next run begin with the notice of a gap that is now behind.
func (st *stream) noteGap(from binlog.Place, cause error) {
	st.giveUpUnfinished()
	st.acceptedGaps = slices.DeleteFunc(slices.Clone(st.acceptedGaps), func(name string) bool { return name == LostLog.gapAfter(from) })
	st.forgetTables()
	if st.schemaTakenAt != nil && *st.schemaTakenAt == from {
		st.tables.definitions.take(st.source.schema.catalog)
	}
	st.now = time.Now()
	over := change.Micros(st.done.place.Created+1)*second - 1
	if stop, _ := errors.AsType[UnreadableError](cause); stop.Obstacle == OtherServer {
		over = change.MicrosOf(st.now) // its files' age says nothing of what it lacks
	}
	st.gap = &gap{
		over,
		fmt.Sprintf("an operator accepted a gap between %s and %s: %v", from.Position, st.done.place.Position, cause),
	}
}
