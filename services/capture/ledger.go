package capture

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

// tableTally sums up some changes to one logical table.
type tableTally struct {
	topic.Tally
	name        change.Name
	first, last change.Micros
	// notice is set in the tally of a notice, which has one to itself in a job.
	notice *notice
}

type notice struct {
	id change.ID
	op change.Op
}

// partitionRange is the records that the open transaction has in one partition.
type partitionRange struct {
	topic       string
	partition   int32
	first, last int64
	count       uint64
}

// account collects the ledger entry of the open transaction.
type account struct {
	changes uint64
	tables  []tableTally
	byName  map[change.Name]int
	notices []tableTally
	// ranges is filled by the client's acknowledgements, and read after a flush.
	ranges []*partitionRange
}

func (a *account) addTallies(tallies []tableTally) {
	if a.byName == nil {
		a.byName = map[change.Name]int{}
	}
	for _, t := range tallies {
		a.changes += t.Count
		if t.notice != nil {
			a.notices = append(a.notices, t)
		}
		i, seen := a.byName[t.name]
		if !seen {
			a.byName[t.name], a.tables = len(a.tables), append(a.tables, t)
			continue
		}
		a.tables[i].Merge(t.Tally)
		a.tables[i].last = max(a.tables[i].last, t.last)
	}
}

// addOffsets enters acknowledged records.
func (a *account) addOffsets(records []kgo.Record, ranges []*partitionRange) {
	for i, r := range ranges {
		record := &records[i]
		if r.count == 0 {
			*r = partitionRange{record.Topic, record.Partition, record.Offset, record.Offset, 0}
			a.ranges = append(a.ranges, r)
		}
		r.first, r.last = min(r.first, record.Offset), max(r.last, record.Offset)
		r.count++
	}
}

func (a *account) entry(source string, cp *tidemarkv1.Checkpoint) *tidemarkv1.LedgerEntry {
	entry := &tidemarkv1.LedgerEntry{Source: source, FirstGsn: cp.GetGsn() - a.changes + 1, Checkpoint: cp, Published: time.Now().UnixMicro()}
	for _, r := range a.ranges {
		entry.Partitions = append(entry.Partitions, &tidemarkv1.PartitionRange{
			Topic: r.topic, Partition: r.partition, FirstOffset: r.first, LastOffset: r.last, Count: r.count,
		})
	}
	for _, t := range a.tables {
		entry.Tables = append(entry.Tables, &tidemarkv1.TableTally{
			Database: t.name.Database, Table: t.name.Table, Count: t.Count, IdentitySum: t.Identity, ContentSum: t.Content,
			FirstTime: int64(t.first), LastTime: int64(t.last),
		})
	}
	return entry
}

func (a *account) reset() {
	for _, r := range a.ranges {
		r.count = 0
	}
	clear(a.byName)
	a.changes, a.tables, a.notices, a.ranges = 0, a.tables[:0], a.notices[:0], a.ranges[:0]
}
