package audit

import (
	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

// Sum adds consecutive ledger entries of one epoch up to a span. The zero value is empty.
type Sum struct {
	span       *tidemarkv1.Span
	tables     map[change.Name]*tidemarkv1.TableTally
	partitions map[partition]*tidemarkv1.PartitionRange
}

type partition struct {
	topic  string
	number int32
}

// Follows reports whether an entry can be added.
func (s *Sum) Follows(e *tidemarkv1.LedgerEntry) bool {
	last := s.span.GetEntry().GetCheckpoint()
	return s.span == nil || e.GetCheckpoint().GetEpoch() == last.GetEpoch() && e.GetFirstGsn() == last.GetGsn()+1
}

// Add adds an entry. before is the checkpoint of the entry before it, or nil.
func (s *Sum) Add(e *tidemarkv1.LedgerEntry, before *tidemarkv1.Checkpoint) {
	if s.span == nil {
		// A span has the earliest time of publishing, as its rows expire no sooner.
		s.span = &tidemarkv1.Span{Entry: &tidemarkv1.LedgerEntry{Source: e.GetSource(), FirstGsn: e.GetFirstGsn()}, UowBefore: UOWBefore(e, before)}
		s.tables, s.partitions = map[change.Name]*tidemarkv1.TableTally{}, map[partition]*tidemarkv1.PartitionRange{}
	}
	sum := s.span.GetEntry()
	sum.Checkpoint = e.GetCheckpoint()
	if len(sum.GetTables()) == 0 {
		sum.Published = e.GetPublished()
	}
	for _, t := range e.GetTables() {
		total := s.tables[NameOf(t)]
		if total == nil {
			total = &tidemarkv1.TableTally{Database: t.GetDatabase(), Table: t.GetTable(), FirstTime: t.GetFirstTime()}
			s.tables[NameOf(t)], sum.Tables = total, append(sum.Tables, total)
		}
		total.Count += t.GetCount()
		total.IdentitySum += t.GetIdentitySum()
		total.ContentSum += t.GetContentSum()
		total.LastTime = t.GetLastTime()
	}
	for _, p := range e.GetPartitions() {
		key := partition{p.GetTopic(), p.GetPartition()}
		total := s.partitions[key]
		if total == nil {
			total = &tidemarkv1.PartitionRange{Topic: key.topic, Partition: key.number, FirstOffset: p.GetFirstOffset()}
			s.partitions[key], sum.Partitions = total, append(sum.Partitions, total)
		}
		total.FirstOffset, total.LastOffset = min(total.GetFirstOffset(), p.GetFirstOffset()), max(total.GetLastOffset(), p.GetLastOffset())
		total.Count += p.GetCount()
	}
}

// Span returns the sum, or nil while it is empty.
func (s *Sum) Span() *tidemarkv1.Span { return s.span }

// Changes returns the number of changes so far.
func (s *Sum) Changes() uint64 { return Changes(s.span.GetEntry()) }

// Changes returns the number of changes in an entry.
func Changes(e *tidemarkv1.LedgerEntry) uint64 {
	if e == nil {
		return 0
	}
	return e.GetCheckpoint().GetGsn() + 1 - e.GetFirstGsn()
}

// RangeOf returns the changes that an entry covers.
func RangeOf(e *tidemarkv1.LedgerEntry) history.Range {
	return history.Range{Source: e.GetSource(), Epoch: e.GetCheckpoint().GetEpoch(), First: e.GetFirstGsn(), Last: e.GetCheckpoint().GetGsn()}
}

// WholeUOW returns the last transaction that is published to its end.
func WholeUOW(cp *tidemarkv1.Checkpoint) uint64 {
	if cp.GetUnfinished() != nil {
		return cp.GetUow() - 1
	}
	return cp.GetUow()
}

// UOWBefore returns the last transaction of an entry's epoch that was whole before it.
func UOWBefore(e *tidemarkv1.LedgerEntry, before *tidemarkv1.Checkpoint) uint64 {
	if before.GetEpoch() != e.GetCheckpoint().GetEpoch() {
		return 0
	}
	return WholeUOW(before)
}

// Named is a message about one table.
type Named interface {
	GetDatabase() string
	GetTable() string
}

// NameOf returns the table that a message is about.
func NameOf(m Named) change.Name { return change.Name{Database: m.GetDatabase(), Table: m.GetTable()} }

func tallyOf(t *tidemarkv1.TableTally) topic.Tally {
	return topic.Tally{Count: t.GetCount(), Identity: t.GetIdentitySum(), Content: t.GetContentSum()}
}
