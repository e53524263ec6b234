package ingest

import (
	"slices"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// beginAtCanal begins with the first transaction that a Canal may not have delivered whole.
// Its position is preferred to its GTIDs, whose set may lack older transactions.
func (st *stream) beginAtCanal(given string, files []mysql.File, end mysql.Position) error {
	cursor, err := readCanalCursor(given)
	if err != nil {
		return run.Stopf("start is canal:%.200s, and %s", given, err.Error())
	}
	from, absence := startOf(cursor.File), "the server's file of that name has no such event with the cursor's timestamp and serverId"
	if copied := slices.IndexFunc(st.logs.copies, func(h FileHead) bool { return h.Name == cursor.File }); copied >= 0 && !hasFile(files, cursor.File) {
		from = st.logs.copies[copied].start()
	}
	if from.Created == 0 && !hasFile(files, cursor.File) {
		absence = "the server's files are " + files[0].Name + " to " + end.File
	} else if place, found, err := st.logs.findCanal(cursor, from, end); err != nil {
		return err
	} else if found {
		return st.beginAt(place)
	}
	delivered, err := binlog.ParseGTIDSet(cursor.GTIDs)
	if err != nil || delivered.Empty() {
		return run.Stopf("Canal's cursor is at %s, and %s. It has no GTIDs to go by: point the source at the server that Canal read, or give a copy of a purged file with --archive",
			cursor.position(), absence)
	}
	return st.beginAfter(delivered, files, end)
}

// findCanal returns the end of the cursor's transaction if the cursor is at its commit, and
// otherwise its beginning. That goes for DDL too: a Canal that has delivered nothing yet
// puts its cursor at the first event that it holds.
func (l *logs) findCanal(cursor *canalCursor, from binlog.Place, end mysql.Position) (place binlog.Place, found bool, err error) {
	err = l.scan(from, end, func(e *binlog.Event, in log) error {
		here := *in.Place()
		if here.File != cursor.File || e.Offset > cursor.Offset {
			return errEnough
		}
		if opensTransaction(e) {
			place = here
			place.Offset = e.Offset
		}
		if e.Offset < cursor.Offset {
			return nil
		}
		// In a compressed transaction, Canal gives the time of an event inside.
		sameTime := uint64(e.Timestamp) == cursor.Timestamp/1000 || e.Type == binlog.PayloadEvent
		found = place.File != "" && sameTime && (cursor.ServerID == 0 || cursor.ServerID == e.ServerID)
		if commits(e) {
			place = here
		}
		return errEnough
	})
	return place, found, err
}

func commits(e *binlog.Event) bool {
	var q binlog.Query
	if e.Type != binlog.QueryEvent || q.Parse(e) != nil {
		return e.Type == binlog.XIDEvent
	}
	sql, _, err := q.Text()
	return err == nil && string(sql) == "COMMIT"
}
