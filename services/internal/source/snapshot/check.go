package snapshot

import (
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
)

// CheckVisibility fails if AwaitVisible cannot work on a server, and warns if it may be slow.
func CheckVisibility(server *mysql.Server) (found run.Findings) {
	if server.MariaDB() {
		_, err := server.Committed()
		found.Add(err)
		return found
	}
	commits, err := server.Committing()
	if err == nil && commits.MayBeAnonymous {
		_, err = server.AnonymousCommits()
		if err == nil && !commits.Ordered {
			found.Warn(server.OrderCommits(), "binlog_order_commits is OFF and there are no GTIDs, so each chunk of a snapshot waits for a moment when nothing is committing")
		}
	}
	found.Add(err)
	return found
}

// CheckTables warns of the tables whose snapshots get in the way of others.
func CheckTables(server *mysql.Server, captured func(change.Name) bool) (found run.Findings, err error) {
	defined, err := catalog.Read(server, catalog.DialectOf(server), captured)
	if err != nil {
		return nil, err
	}
	var keyless []change.Name
	for name, table := range defined.Tables() {
		if len(table.Key) == 0 && captured(name) {
			keyless = append(keyless, name)
		}
	}
	if keyless != nil {
		found.Warn("give the large ones a primary key, which may be an invisible column, or exclude them",
			"a table with no key is read in one go, so its snapshot holds up the stream and holds a metadata lock that keeps DDL waiting: %s", mysql.Some(keyless))
	}
	locking, err := server.TablesThatLock()
	if locking = slices.DeleteFunc(locking, func(name change.Name) bool { return !captured(name) }); len(locking) > 0 {
		found.Warn("convert them with ALTER TABLE ... ENGINE = InnoDB, or exclude them",
			"MyISAM and its like lock the whole table, so each read of a snapshot blocks its writers: %s", mysql.Some(locking))
	}
	return found, err
}
