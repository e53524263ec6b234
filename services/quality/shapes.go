package quality

import (
	"cmp"
	"maps"
	"slices"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

const (
	maxListedDrifts = 100
	maxListedShards = 20
)

// shape is the columns and the key of some physical tables. It never changes.
type shape struct {
	digest  uint64
	columns []string
}

// noteShapes takes in the shapes of a ledger entry, and reports whether they name a new table.
func (s *source) noteShapes(shapes []*tidemarkv1.Shape, all bool) (grew bool) {
	if all {
		for name := range s.shapes {
			s.shapes[name] = nil
		}
	}
	for _, reported := range shapes {
		var shared *shape
		if reported.GetDigest() != 0 {
			shared = &shape{reported.GetDigest(), reported.GetColumns()}
		}
		for _, shard := range reported.GetShards() {
			name := audit.NameOf(shard)
			if _, known := s.shapes[name]; !known {
				grew = true
				for _, p := range s.periods {
					p.consider(name)
				}
			}
			s.shapes[name] = shared
		}
	}
	return grew
}

func (s *source) storedShapes() []*tidemarkv1.Shape {
	byDigest := map[uint64]*tidemarkv1.Shape{}
	for name, has := range s.shapes {
		if has == nil {
			has = new(shape)
		}
		stored := byDigest[has.digest]
		if stored == nil {
			stored = &tidemarkv1.Shape{Digest: has.digest}
			byDigest[has.digest] = stored
		}
		if len(has.columns) > 0 {
			stored.Columns = has.columns
		}
		stored.Shards = append(stored.Shards, &tidemarkv1.TableName{Database: name.Database, Table: name.Table})
	}
	return slices.Collect(maps.Values(byDigest))
}

// shard is a physical table of one source, as it is now.
type shard struct {
	source string
	name   change.Name
	*shape
}

func compareShards(a, b shard) int {
	return cmp.Or(cmp.Compare(a.source, b.source), a.name.Compare(b.name))
}

// eachShard visits the tables that the source captures now, with their logical names.
func (s *source) eachShard(visit func(change.Name, shard)) {
	if len(s.periods) == 0 || s.published.retired() != 0 {
		return
	}
	offer := func(logical, physical change.Name) {
		if has := s.shapes[physical]; has != nil {
			visit(logical, shard{s.name, physical, has})
		}
	}
	p := s.periods[len(s.periods)-1]
	if p.shards == nil {
		for name := range s.shapes {
			offer(name, name)
		}
	}
	for logical, shards := range p.shards {
		for _, physical := range shards {
			offer(logical, physical)
		}
	}
}

// schemaDrifts returns the logical tables whose shards differ, by name. It needs the service's lock.
func (q *quality) schemaDrifts() (drifts []*tidemarkv1.SchemaDrift) {
	tables := map[change.Name][]shard{}
	for _, s := range q.sources {
		s.eachShard(func(logical change.Name, one shard) { tables[logical] = append(tables[logical], one) })
	}
	maps.DeleteFunc(tables, func(_ change.Name, shards []shard) bool {
		return !slices.ContainsFunc(shards, func(other shard) bool { return other.digest != shards[0].digest })
	})
	for _, name := range slices.SortedFunc(maps.Keys(tables), change.Name.Compare) {
		drifts = append(drifts, &tidemarkv1.SchemaDrift{Database: name.Database, Table: name.Table, Groups: groupByShape(tables[name])})
	}
	return drifts
}

func groupByShape(shards []shard) (groups []*tidemarkv1.ShardGroup) {
	byDigest, columns := map[uint64]*tidemarkv1.ShardGroup{}, map[*tidemarkv1.ShardGroup][]string{}
	slices.SortFunc(shards, compareShards)
	for _, one := range shards {
		group := byDigest[one.digest]
		if group == nil {
			group = new(tidemarkv1.ShardGroup)
			byDigest[one.digest], groups = group, append(groups, group)
		}
		if group.Count++; len(group.GetShards()) < maxListedShards {
			group.Shards = append(group.Shards, &tidemarkv1.Shard{Source: one.source, Database: one.name.Database, Table: one.name.Table})
		}
		if len(one.columns) > 0 {
			columns[group] = one.columns
		}
	}
	slices.SortStableFunc(groups, func(a, b *tidemarkv1.ShardGroup) int { return cmp.Compare(b.GetCount(), a.GetCount()) })
	usual := columns[groups[0]]
	for _, group := range groups[1:] {
		if own := columns[group]; own != nil && usual != nil {
			group.Has, group.Lacks = without(own, usual), without(usual, own)
		}
	}
	return groups
}

func without(columns, others []string) []string {
	return slices.DeleteFunc(slices.Clone(columns), func(column string) bool { return slices.Contains(others, column) })
}
