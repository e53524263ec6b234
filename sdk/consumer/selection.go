package consumer

import (
	"cmp"
	"slices"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
)

func (s *session) wantsAll() bool { return s.tables == nil && len(s.cfg.Topics) == 0 }

// wantsTable also says yes to a database or a source that can hold a wanted table.
func (s *session) wantsTable(name change.Name) bool {
	return s.tables == nil || slices.ContainsFunc(s.tables, func(p change.Pattern) bool { return p.Touches(name) })
}

func (s *session) wantsTopic(name string) bool {
	if len(s.cfg.Topics) > 0 {
		return slices.Contains(s.cfg.Topics, name)
	}
	return s.changeTopics.MatchString(name)
}

// wanted returns an entry's ranges that are to be read, and how many changes the wanted tables have.
func (s *session) wanted(e *entry) (ranges []*tidemarkv1.PartitionRange, count uint64) {
	if s.wantsAll() {
		return e.GetPartitions(), e.end().GSN + 1 - e.GetFirstGsn()
	}
	needed := map[string]bool{}
	for _, t := range e.GetTables() {
		if s.wantsTable(change.Name{Database: t.GetDatabase(), Table: t.GetTable()}) {
			name := cmp.Or(e.GetTopicNames()[t.GetDatabase()], t.GetDatabase())
			needed[s.cfg.Namespace.Data(name)], needed[s.cfg.Namespace.Notices(name)], count = true, true, count+t.GetCount()
		}
	}
	for _, r := range e.GetPartitions() {
		if needed[r.GetTopic()] && s.wantsTopic(r.GetTopic()) {
			ranges = append(ranges, r)
		}
	}
	return ranges, count
}
