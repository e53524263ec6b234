package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// position leaves seq at the place from which it is to publish.
func (s *Source) position(seq *sequencer, conn *mysql.Conn, from *tidemarkv1.Checkpoint) (err error) {
	if seq.clock.primary, err = s.server.IsPrimary(); err != nil {
		return err
	}
	seq.clock.time, seq.clock.watermark = change.Micros(from.GetTime()), change.Micros(from.GetWatermark())
	if from != nil && from.GetEpoch() != s.cfg.AbandonEpoch {
		return s.resume(seq, conn, from)
	}
	seq.epoch = newEpoch(from.GetEpoch())
	if from == nil && s.cfg.Start == Earliest {
		return s.startEarliest(seq, conn)
	}
	if from != nil {
		seq.gap = fmt.Sprintf("epoch %d was abandoned after gsn %d, at %s:%d; the changes from there to here were not captured",
			from.GetEpoch(), from.GetGsn(), from.GetLog().GetFile(), from.GetLog().GetOffset())
	}
	return s.startLatest(seq, conn)
}

var lastEpoch struct {
	sync.Mutex
	number uint64
}

// newEpoch gives no two sources the same epoch, since abandoning one names only that.
func newEpoch(after uint64) uint64 {
	lastEpoch.Lock()
	defer lastEpoch.Unlock()
	lastEpoch.number = max(uint64(time.Now().UnixMilli()), after+1, lastEpoch.number+1)
	return lastEpoch.number
}

func (s *Source) startEarliest(seq *sequencer, conn *mysql.Conn) error {
	files, err := s.server.Files()
	if err != nil {
		return err
	}
	if len(files) == 0 {
		return fmt.Errorf("MySQL at %s has no binary log", conn.Address)
	}
	start := mysql.Position{File: files[0].Name, Offset: binlog.FirstOffset}
	err = seq.seek(conn, start, func(e *binlog.Event) (bool, error) { return e.Type == binlog.PreviousGTIDsEvent, nil })
	seq.since = change.Micros(seq.done.place.Created+1) * 1e6
	return err
}

// startLatest reads the last file from its start. The GTID set that the server
// reports can trail its log, and the checkpoint needs the last transaction's digest.
func (s *Source) startLatest(seq *sequencer, conn *mysql.Conn) error {
	end, err := s.server.End()
	if err != nil {
		return err
	}
	if seq.since, err = s.server.Clock(); err != nil {
		return err
	}
	err = seq.seek(conn, mysql.Position{File: end.File, Offset: binlog.FirstOffset}, func(*binlog.Event) (bool, error) {
		return seq.done.place.File != "" && !seq.done.place.Before(end), nil
	})
	if errors.As(err, new(UnreadableError)) {
		return run.Stopf("%s. To begin after that, run FLUSH BINARY LOGS in MySQL and start again with the same settings", err.Error())
	}
	return err
}

// resume reads the last transaction again, to be sure that the log is the same.
func (s *Source) resume(seq *sequencer, conn *mysql.Conn, from *tidemarkv1.Checkpoint) error {
	log := from.GetLog()
	end := mysql.Position{File: log.GetFile(), Offset: log.GetOffset()}
	if log.GetServerUuid() != s.server.ID() {
		return unreadable("the checkpoint is from the server %s, and %s is now the server %s: point the source at the first one",
			log.GetServerUuid(), conn.Address, s.server.ID())
	}
	files, err := s.server.Files()
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(files, func(f mysql.File) bool { return f.Name == end.File }) {
		return unreadable("the checkpoint is at %s, and the server no longer has that file: its logs were purged or reset", end)
	}
	replaced := func(how string) error {
		return unreadable("this is not the log that the checkpoint %s came from (%s): it was reset, restored from a backup or cut short by a crash", end, how)
	}
	if now, err := s.server.End(); err != nil {
		return err
	} else if now.Before(end) {
		return replaced("it ends at " + now.String())
	}
	start := mysql.Position{File: end.File, Offset: cmp.Or(log.GetLastOffset(), binlog.FirstOffset)}
	err = seq.seek(conn, start, func(*binlog.Event) (bool, error) {
		place := seq.log.Place()
		if place.File != "" && (place.File != end.File || place.Created != log.GetFileCreated()) {
			return false, replaced("the file was created at another time")
		}
		return place.Offset >= end.Offset, nil
	})
	if err != nil {
		return fmt.Errorf("verify the checkpoint %s: %w", end, err)
	}
	if seq.txn.open || seq.done.place.Position != end || seq.done.lastDigest != log.GetLastDigest() {
		return replaced("another transaction ends there")
	}
	return seq.restore(from, s.server.FoldsCase())
}

func (s *sequencer) restore(from *tidemarkv1.Checkpoint, foldCase bool) (err error) {
	s.epoch, s.since = from.GetEpoch(), change.Micros(from.GetSince())
	s.done.gsn, s.done.uow = from.GetGsn(), from.GetUow()
	if from.GetLog().GetGtidSet() != "" {
		if s.gtids, err = binlog.ParseGTIDSet(from.GetLog().GetGtidSet()); err != nil {
			return damaged(err)
		}
	}
	if s.resumed = from.GetUnfinished(); s.resumed != nil {
		s.tables.filter, err = change.ParseFilter(s.resumed.GetInclude(), s.resumed.GetExclude(), foldCase)
	}
	return damaged(err)
}

// seek starts reading, and publishes nothing until arrived says so.
func (s *sequencer) seek(conn *mysql.Conn, start mysql.Position, arrived func(*binlog.Event) (bool, error)) error {
	dump, err := binlog.StartDump(conn, start)
	if err != nil {
		return err
	}
	s.log, s.seeking = dump, true
	for done, event := false, new(binlog.Event); !done; {
		if err := s.step(event); err != nil {
			return err
		}
		if done, err = arrived(event); err != nil {
			return err
		}
	}
	s.seeking = false
	return nil
}
