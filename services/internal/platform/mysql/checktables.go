package mysql

import (
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// checkTables returns the selected tables, and warns where they may not be what was meant.
func checkTables(found *run.Findings, filter change.Filter, types map[change.Name]string) []change.Name {
	all := sortedNames(types)
	for _, pattern := range filter.Include {
		if !slices.ContainsFunc(all, namedBy(pattern, filter)) {
			found.Warn("check its spelling and case, unless the tables are still to be created", "the pattern %q matches no table", pattern)
		}
	}
	var selected, helpers []change.Name
	byType := map[string][]change.Name{}
	for _, name := range all {
		if filter.Match(name) {
			selected, byType[types[name]] = append(selected, name), append(byType[types[name]], name)
		} else if leftOutAsHelper(name, filter) {
			helpers = append(helpers, name)
		}
	}
	if helpers != nil {
		found.Warn("if one is an ordinary table, name it in --include without a wildcard; to silence this, name it in --exclude",
			"tables named like the helpers of gh-ost or pt-online-schema-change are left out: %s", Some(helpers))
	}
	if example, ok := change.SuggestShards(selected); ok && len(filter.Shards.Rules()) == 0 {
		found.Warn("if they are, add --shards auto", "some tables look like shards, which could be read as one table: %s", example)
	}
	if names := byType[systemVersioned]; names != nil {
		found.Warn("read their row_end column to tell current rows from old ones, or exclude them",
			"system-versioned tables log their old versions as rows, and a DELETE as an UPDATE: %s", Some(names))
	}
	if names := byType[sequence]; names != nil {
		found.Warn("exclude them, unless you want those rows", "sequences log an INSERT whenever they reserve numbers: %s", Some(names))
	}
	return selected
}

// namedBy returns whether a pattern names a table, physically or logically.
func namedBy(pattern change.Pattern, filter change.Filter) func(change.Name) bool {
	return func(n change.Name) bool { return pattern.Match(n) || pattern.Match(filter.Shards.Logical(n)) }
}

// leftOutAsHelper reports whether only its looks keep an unselected table out.
func leftOutAsHelper(n change.Name, filter change.Filter) bool {
	if _, role := change.ShadowOf(n); role == change.NotShadow || change.IsSystemDatabase(n.Database) {
		return false
	}
	names := func(p change.Pattern) bool { return namedBy(p, filter)(n) }
	return !slices.ContainsFunc(filter.Exclude, names) && (len(filter.Include) == 0 || slices.ContainsFunc(filter.Include, names))
}
