package mysql

import (
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// CheckReadable fails unless the account may read all that a filter selects. The
// server lists no other table, so a snapshot would pass it over in silence.
func (s *Server) CheckReadable(filter change.Filter, listed []change.Name) error {
	g, err := s.readGrants()
	if err != nil {
		return err
	}
	var found run.Findings
	fix := g.grant("SELECT", "*.*") + " -- or --include only what it may read, or begin with --start latest"
	const why = "snapshots read every captured table, and the account lacks SELECT on "
	canSelect := g.selector()
	if unreadable := slices.DeleteFunc(slices.Clone(listed), func(n change.Name) bool { return !filter.Match(n) || canSelect(n) }); len(unreadable) > 0 {
		found.Fail(fix, why+"%s", Some(unreadable))
	}
	if len(filter.Include) == 0 && !g.hasGlobal("SELECT") {
		found.Fail(fix, why+"%s", "all databases")
	}
	for _, pattern := range filter.Include {
		// Grants name physical tables, so they cannot be seen to cover a logical name.
		logical := slices.ContainsFunc(listed, func(n change.Name) bool { return !pattern.Match(n) && namedBy(pattern, filter)(n) })
		if !g.covers(pattern) && !logical {
			found.Fail(fix, why+"all the tables that %q could match", pattern)
		}
	}
	return found.Err()
}
