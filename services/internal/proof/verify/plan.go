package verify

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

// job is one shard, from its first comparison to its last. Without a verdict at the
// end, it turned out to be on neither side.
type job struct {
	Shard
	// first is the result that a repair set out from.
	first          *Shard
	tries, repairs int
	// patient says that the next comparison is to wait for a snapshot.
	patient bool
}

// plan gives each source a job for every selected shard that it or the mirror has.
func (v *verifier) plan(ctx context.Context, selects func(table, shard change.Name) bool) (sources []*source, err error) {
	overview, err := v.store.Overview(ctx)
	if err != nil {
		return nil, err
	}
	if len(overview.Patterns) == 0 {
		return nil, fmt.Errorf("the ClickHouse database %s has no mirrors to compare with: give the loader, or up, --mirror 'shop.*'", v.ClickHouse.Database)
	}
	shards := map[string]map[[2]change.Name]bool{}
	add := func(source string, table, shard change.Name) {
		if selects(table, shard) && !overview.Sources[source].Retired {
			if shards[source] == nil {
				shards[source] = map[[2]change.Name]bool{}
			}
			shards[source][[2]change.Name{table, shard}] = true
		}
	}
	for _, t := range overview.Tables {
		for _, s := range t.Shards {
			// One with no definition has no rows, and may be only the name that a snapshot looked for. Its source says.
			if s.Definition != nil || !slices.ContainsFunc(v.Sources, func(cfg ingest.Config) bool { return cfg.Name == s.Source }) {
				add(s.Source, t.Name, s.Name)
			}
		}
		if !selects(t.Name, t.Name) || len(v.Sources) == 0 {
			continue
		}
		if v.Repair {
			_ = v.store.RestoreColumns(ctx, t) // the comparison will report what is still amiss
		}
		// An error here comes again when the table's own shards are compared.
		unlisted, _ := v.store.Unlisted(ctx, t)
		for _, s := range unlisted {
			if _, known := overview.Sources[s.Source]; !known {
				s.Source = v.Sources[0].Name
			}
			add(s.Source, t.Name, s.Name)
		}
	}
	for _, cfg := range v.Sources {
		if overview.Sources[cfg.Name].Retired {
			continue
		}
		s := &source{verifier: v, cfg: cfg}
		sources = append(sources, s)
		if err := s.eachCaptured(ctx, overview, add); err != nil && (shards[cfg.Name] != nil || s.mayFeed(overview, selects)) {
			return sources, fmt.Errorf("source %s: %w", cfg.Name, err)
		}
		s.jobs = jobsOf(cfg.Name, shards[cfg.Name])
		delete(shards, cfg.Name)
	}
	for name, unreachable := range shards {
		s := &source{verifier: v, jobs: jobsOf(name, unreachable)}
		for _, j := range s.jobs {
			j.Verdict, j.Reason = Unknown, fmt.Sprintf("the settings have no source named %s: give the same source or config as capture has", name)
		}
		sources = append(sources, s)
	}
	return sources, nil
}

func jobsOf(source string, shards map[[2]change.Name]bool) (jobs []*job) {
	inOrder := func(a, b [2]change.Name) int { return slices.CompareFunc(a[:], b[:], change.Name.Compare) }
	for _, names := range slices.SortedFunc(maps.Keys(shards), inOrder) {
		jobs = append(jobs, &job{Shard: Shard{Table: names[0], Source: source, Name: names[1]}})
	}
	return jobs
}

// mayFeed reports whether the source matters to the run, and so cannot be passed over when it is down.
func (s *source) mayFeed(overview mirror.Overview, selects func(table, shard change.Name) bool) bool {
	filter, known := s.store.Selection(s.cfg.Name)
	selected := slices.DeleteFunc(slices.Clone(overview.Tables), func(t mirror.Table) bool { return !selects(t.Name, t.Name) })
	return !known || len(selected) == 0 || slices.ContainsFunc(selected, func(t mirror.Table) bool { return filter.MayFeed(t.Name) })
}

// eachCaptured visits the server's tables that should have a mirror. It goes by the
// patterns and rules that capture runs with, where the loader has seen them.
func (s *source) eachCaptured(ctx context.Context, overview mirror.Overview, visit func(source string, table, shard change.Name)) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	names, err := s.server.Tables()
	if err != nil {
		return err
	}
	filter, known := s.store.Selection(s.cfg.Name)
	if !known {
		if filter, err = ingest.ParseFilter(s.cfg.Include, s.cfg.Exclude, s.cfg.Shards, s.server.FoldsCase()); err != nil {
			return err
		}
	}
	for _, name := range names {
		table := filter.Shards.Logical(name)
		if filter.Match(name) && slices.ContainsFunc(overview.Patterns, func(p change.Pattern) bool { return p.Match(table) }) {
			visit(s.cfg.Name, table, name)
		}
	}
	s.disconnect() // its turn may be hours away
	return nil
}
