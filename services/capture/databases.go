package capture

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

// checkDatabases judges the settings that name a logical database against a source's
// tables. A mistyped name would have records published for good in the wrong format or
// topic, but a database may also be created later, or be another source's.
func (c *Config) checkDatabases(source ingest.Config, tables []change.Name) (found run.Findings) {
	shards, _ := change.ParseShards(source.Shards, true) // the source has been opened with them
	check := func(setting string, byDatabase map[string]string) {
		for _, written := range slices.Sorted(maps.Keys(byDatabase)) {
			if written == "" || slices.ContainsFunc(tables, func(t change.Name) bool { return t.Database == written }) {
				continue
			}
			meant := slices.IndexFunc(tables, func(t change.Name) bool { return byDatabase[t.Database] == "" && seemsToMean(written, t, shards) })
			if meant >= 0 {
				found.Fail("write "+tables[meant].Database+"="+byDatabase[written],
					"%s names the database %q, and takes only a logical database's exact name", setting, written)
			} else if !c.elsewhere(source, written) {
				found.Warn("correct the name, unless that database is yet to come",
					"%s names the database %q, and no selected table is in a logical database of that name", setting, written)
			}
		}
	}
	check("format", c.Formats.ByDatabase)
	check("topic-name", c.TopicNames)
	return found
}

// seemsToMean reports whether a text names a table's database in another case, by a
// pattern, with a table, or by a shard.
func seemsToMean(written string, table change.Name, shards change.Shards) bool {
	database, _, _ := strings.Cut(written, ".")
	if pattern, err := change.ParsePattern(database+".*", true); err == nil && pattern.Match(table) {
		return true
	}
	return shards.Logical(change.Name{Database: written}).Database == table.Database ||
		shards.Logical(change.Name{Database: written, Table: table.Table}) == table
}

// elsewhere reports whether another source could have a logical database.
func (c *Config) elsewhere(source ingest.Config, database string) bool {
	return slices.ContainsFunc(c.Sources, func(other ingest.Config) bool {
		filter, err := ingest.ParseFilter(other.Include, other.Exclude, other.Shards, false)
		return other.Name != source.Name && err == nil && filter.MayFeed(change.Name{Database: database})
	})
}
