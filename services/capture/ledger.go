package capture

import (
	"maps"
	"slices"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka/produce"
)

// tableTally sums up some changes to one logical table.
type tableTally struct {
	topic.Tally
	name                       change.Name
	first, last                change.Micros
	statements, gaps, partials uint64
	// notice is set in the tally of a notice, which has one to itself in a job.
	notice *notice
}

type notice struct {
	id change.ID
	op change.Op
}

// account collects the ledger entry of the open transaction.
type account struct {
	changes    uint64
	tables     map[change.Name]*tableTally
	partitions map[produce.Partition]*tidemarkv1.PartitionRange
	notices    []tableTally
}

// add enters a job that Kafka has acknowledged.
func (a *account) add(j *job) {
	if a.tables == nil {
		a.tables, a.partitions = map[change.Name]*tableTally{}, map[produce.Partition]*tidemarkv1.PartitionRange{}
	}
	for _, t := range j.tallies {
		a.changes += t.Count
		if t.notice != nil {
			a.notices = append(a.notices, t)
		}
		if sum := a.tables[t.name]; sum == nil {
			a.tables[t.name] = new(t)
		} else {
			sum.Merge(t.Tally)
			sum.statements, sum.gaps, sum.partials = sum.statements+t.statements, sum.gaps+t.gaps, sum.partials+t.partials
			sum.last = max(sum.last, t.last)
		}
	}
	for _, records := range j.records {
		r := a.partitions[records.Partition]
		if r == nil {
			r = &tidemarkv1.PartitionRange{Topic: records.Topic, Partition: records.Number, FirstOffset: records.FirstOffset}
			a.partitions[records.Partition] = r
		}
		r.LastOffset = records.FirstOffset + int64(records.Count()) - 1
		r.Count += uint64(records.Count())
	}
}

func (a *account) entry(source string, cp *tidemarkv1.Checkpoint, topicNames map[string]string) *tidemarkv1.LedgerEntry {
	entry := &tidemarkv1.LedgerEntry{
		Source: source, FirstGsn: cp.GetGsn() - a.changes + 1, Checkpoint: cp, Published: time.Now().UnixMicro(),
		Partitions: slices.Collect(maps.Values(a.partitions)), TopicNames: map[string]string{},
	}
	for _, t := range a.tables {
		if name, renamed := topicNames[t.name.Database]; renamed {
			entry.TopicNames[t.name.Database] = name
		}
		entry.Tables = append(entry.Tables, &tidemarkv1.TableTally{
			Database: t.name.Database, Table: t.name.Table, Count: t.Count, IdentitySum: t.Identity, ContentSum: t.Content,
			FirstTime: int64(t.first), LastTime: int64(t.last), Statements: t.statements, Gaps: t.gaps, Partials: t.partials,
		})
	}
	return entry
}
