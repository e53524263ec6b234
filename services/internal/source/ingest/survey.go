package ingest

import (
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/snapshot"
)

// CascadingKey is a foreign key through which captured tables change without row events.
type CascadingKey struct {
	Parent        change.Name `json:"parent"`
	ParentColumns []string    `json:"parent_columns"`
	Child         change.Name `json:"child"`
	ChildColumns  []string    `json:"child_columns"`
	// OnDelete and OnUpdate are the captured tables that such a change of the parent
	// reaches, directly or through further keys.
	OnDelete []change.Name `json:"on_delete"`
	OnUpdate []change.Name `json:"on_update"`
}

// CascadingKeys returns the keys that reach captured tables now.
func (s *Source) CascadingKeys() ([]CascadingKey, error) {
	present, err := s.server.CascadingKeys()
	keys := foreignKeys{byParent: map[change.Name][]mysql.ForeignKey{}}
	for _, key := range present {
		keys.byParent[key.Parent] = append(keys.byParent[key.Parent], key)
	}
	var reaching []CascadingKey
	for _, key := range present {
		reached := func(op change.Op) []change.Name {
			names := append([]change.Name{}, keys.follow(&key, op, s.filter)...) // a list in JSON, never null
			slices.SortFunc(names, change.Name.Compare)
			return names
		}
		c := CascadingKey{key.Parent, key.ParentColumns, key.Child, key.ChildColumns, reached(change.Delete), reached(change.Update)}
		if len(c.OnDelete)+len(c.OnUpdate) > 0 {
			reaching = append(reaching, c)
		}
	}
	return reaching, err
}

// CheckSnapshots finds what stands in the way of snapshots. That is a failure only
// at a first start that takes them.
func (s *Source) CheckSnapshots(firstStart bool) run.Findings {
	found := snapshot.CheckVisibility(s.server)
	for i := range found {
		found[i].Warning = found[i].Warning || !firstStart || !s.cfg.Start.Snapshot
	}
	tables, err := snapshot.CheckTables(s.server, s.filter.Match)
	found = append(found, tables...)
	found.Add(err)
	return found
}
