package importer

import (
	"fmt"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// meetHeld skips or refuses a change that another epoch has.
func (j *job) meetHeld(c *change.Change, source string) error {
	// A notice about a whole database passes filters that have no table in common.
	if j.skipOverlap || c.Table.Shard.Table == "" {
		j.skipped++
		return nil
	}
	return overlapError{path: j.path, source: source, table: c.Table.Shard, origin: c.Origin, time: c.Time, atStart: c.UOW == 1 || c.Time <= j.begins}
}

// overlapError names the first change of a file that history already has.
type overlapError struct {
	path, source string
	table        change.Name
	origin       change.Origin
	time         change.Micros
	atStart      bool
}

func (e overlapError) Error() string {
	transaction := fmt.Sprintf("the transaction of server %d", e.origin.ServerID)
	if e.origin.GTID != "" {
		transaction = "the transaction " + e.origin.GTID
	}
	remedy := "--skip-overlap to import only the changes that history lacks"
	if !e.atStart {
		remedy = "--until " + (e.time - 1).Time().Format(time.RFC3339Nano) + " to stop before it, or " + remedy
	}
	return fmt.Sprintf("%s overlaps history, so nothing of it was added: the source %s already has what %s did to %s at %s (offset %d). Give %s",
		e.path, e.source, transaction, e.table, e.time.Time().Format(time.RFC3339Nano), e.origin.Position, remedy)
}
