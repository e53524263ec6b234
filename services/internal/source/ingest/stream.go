package ingest

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// State is what a stream carries on from. It is empty at the first start.
type State struct {
	Checkpoint *tidemarkv1.Checkpoint
	// These are as the batches gave them.
	Catalog, CatalogChanges, SnapshotQueue, ColumnRules []byte
}

// stream is a sequencer on a server.
type stream struct {
	*sequencer
	source *Source
	// schemaTakenAt is where this run took a new schema file, if it did.
	schemaTakenAt *binlog.Place
}

// Stream sends batches from the checkpoint on, or from the configured start if
// there is none. It returns only with an error, which is ctx's if that ended.
func (s *Source) Stream(ctx context.Context, from State, sink Sink) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		st, err := s.position(ctx, from)
		if err != nil {
			return err
		}
		defer st.close()
		if err := st.openSnapshots(from); err != nil {
			return err
		}
		probes, reached := make(chan probe, 1), mysql.Position{}
		if st.sink, st.probes = sink, probes; st.onServer() {
			reached = st.done.place.Position
		}
		primary := st.clock.primary
		group.Go(func() error { return sendProbes(ctx, s.server, primary, reached, probes) })
		group.Go(func() error { return s.watch(ctx) })
		for {
			if err := st.getPast(st.run()); err != nil {
				return err
			}
		}
	})
	return group.Wait()
}

// CheckStart fails unless a stream could begin, or carry on from a checkpoint.
func (s *Source) CheckStart(ctx context.Context, from State) error {
	if from.Checkpoint == nil && s.cfg.Start.Snapshot {
		if _, err := s.readableTables(); err != nil {
			return err
		}
	}
	if from.Checkpoint == nil && (s.cfg.Start.Snapshot || s.cfg.Start == Start{}) && !s.cfg.Columns.HasRules() {
		return nil
	}
	st, err := s.position(ctx, from)
	if err == nil {
		st.close()
	}
	return err
}

// position returns a stream at the place from which it is to publish.
func (s *Source) position(ctx context.Context, from State) (*stream, error) {
	cp := from.Checkpoint
	st := &stream{sequencer: newSequencer(s.cfg.Name, s.filter, s.dialect(), &logs{ctx: ctx, connect: s.connect, copies: s.copies}), source: s}
	st.host, st.serverUUID, st.serverID, st.retention = s.server.Address, s.server.ID(), s.server.ServerID(), s.retention
	st.tables.remedy = "Give its CREATE TABLE statement as it was here with --schema FILE (one that was given before counts only if it has changed since)"
	st.acceptedGaps, st.lowerNames, st.foldCase = s.cfg.AcceptGaps, s.server.LowersNames(), s.server.FoldsCase()
	st.clock = clock{time: change.Micros(cp.GetTime()), watermark: change.Micros(cp.GetWatermark()), alarm: s.OnClockLead}
	policy, succession, err := s.policy(from.ColumnRules)
	if st.tables.policy = policy; err != nil {
		return nil, err
	}
	if st.clock.primary, err = s.server.IsPrimary(); err != nil {
		return nil, err
	}
	if st.givenSchema = cp.GetGivenSchema(); cp == nil || cp.GetEpoch() == s.cfg.AbandonEpoch {
		err = st.begin(cp)
	} else if st.tables.definitions.catalog, err = loadCatalog(s.dialect(), from, s.cfg.Columns.Key); err != nil {
		err = unreadable("the stored table definitions: %w", err)
	} else {
		err = st.resume(cp)
	}
	if err != nil {
		st.close()
		return nil, err
	}
	if s.schema != nil && s.schema.hash != st.givenSchema {
		st.tables.definitions.take(s.schema.catalog)
		st.givenSchema, st.schemaTakenAt = s.schema.hash, new(st.done.place)
	}
	if succession.Changed {
		if err := st.takeUpRules(succession, cp != nil); err != nil {
			st.close()
			return nil, err
		}
	}
	st.tables.incomplete = st.tables.lacksAny(s.tables)
	return st, nil
}

func (st *stream) close() {
	if st.log != nil {
		st.log.Close()
		st.log = nil
	}
}

// seek reads from start and publishes nothing, until it stands between two
// transactions at or after end.
func (st *stream) seek(start binlog.Place, end uint64) error {
	st.close()
	in, err := st.logs.open(start)
	if err != nil {
		return err
	}
	st.log, st.seeking, st.txn.open, st.done, st.now = in, true, false, boundary{}, time.Now()
	defer func() { st.seeking = false }()
	// A file's list of earlier GTIDs belongs to its beginning.
	for listed, e := start.Offset > binlog.FirstOffset, new(binlog.Event); ; {
		if err := st.step(e); err != nil {
			return err
		}
		listed = listed || listsGTIDs(e)
		switch place := st.log.Place(); {
		case place.File == "":
		case place.File != start.File || start.Created != 0 && place.Created != start.Created:
			return errOtherFile
		case listed && !st.txn.open && place.Offset >= end:
			return nil
		}
	}
}
