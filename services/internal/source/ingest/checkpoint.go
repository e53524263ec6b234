package ingest

import (
	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// checkpoint describes the last boundary.
func (s *sequencer) checkpoint() *tidemarkv1.Checkpoint {
	s.ahead.Subtract(s.gtids)
	s.unwanted.Subtract(s.gtids)
	return &tidemarkv1.Checkpoint{
		Epoch: s.epoch, Gsn: s.done.gsn, Uow: s.done.uow,
		Time: int64(s.clock.time), Watermark: int64(s.clock.watermark), Since: int64(s.since),
		Log: &tidemarkv1.LogPosition{
			ServerUuid: s.serverUUID, File: s.done.place.File, FileCreated: s.done.place.Created, Offset: s.done.place.Offset,
			LastOffset: s.done.lastOffset, LastDigest: s.done.lastDigest, Anonymous: s.anonymous,
			GtidSet: s.gtids.String(), AheadGtidSet: s.ahead.String(), UnwantedGtidSet: s.unwanted.String(), PublishedGtidSet: s.published.String(),
		},
		GivenSchema: s.givenSchema, Prepared: s.prepared.stored(), Shadows: s.shadows, LogRetentionSeconds: int64(s.retention.Seconds()),
	}
}

// unfinishedCheckpoint describes the open transaction as far as it has come.
func (s *sequencer) unfinishedCheckpoint() *tidemarkv1.Checkpoint {
	cp, filter := s.checkpoint(), s.tables.filter
	cp.Gsn, cp.Uow, cp.Time = s.txn.gsn, s.txn.uow, int64(s.txn.time)
	cp.Unfinished = s.txn.stored(s.tables.policy)
	cp.Unfinished.Gtid, cp.Unfinished.Shards = s.txn.gtid.String(), filter.Shards.Rules()
	for _, p := range filter.Include {
		cp.Unfinished.Include = append(cp.Unfinished.Include, p.String())
	}
	for _, p := range filter.Exclude {
		cp.Unfinished.Exclude = append(cp.Unfinished.Exclude, p.String())
	}
	return cp
}

func parseSets(texts ...string) (sets []*binlog.GTIDSet, err error) {
	sets = make([]*binlog.GTIDSet, len(texts))
	for i, text := range texts {
		if sets[i], err = binlog.ParseGTIDSet(text); err != nil {
			return nil, unreadable("the checkpoint is damaged: %w", err)
		}
	}
	return sets, nil
}

// restore takes up all that a checkpoint holds but the place.
func (s *sequencer) restore(from *tidemarkv1.Checkpoint) error {
	log := from.GetLog()
	sets, err := parseSets(log.GetGtidSet(), log.GetAheadGtidSet(), log.GetUnwantedGtidSet(), log.GetPublishedGtidSet())
	if err != nil {
		return err
	}
	s.gtids, s.ahead, s.unwanted, s.published, s.anonymous = sets[0], sets[1], sets[2], sets[3], log.GetAnonymous()
	s.epoch, s.since = from.GetEpoch(), change.Micros(from.GetSince())
	s.done.gsn, s.done.uow = from.GetGsn(), from.GetUow()
	s.prepared.restore(from.GetPrepared())
	s.shadows = from.GetShadows()
	if s.resumed = from.GetUnfinished(); s.resumed != nil {
		s.tables.filter, err = ParseFilter(s.resumed.GetInclude(), s.resumed.GetExclude(), s.resumed.GetShards(), s.foldCase)
	}
	return damaged(err)
}
