package decoding_test

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"testing"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows"
)

const (
	database       = "subject"
	createDatabase = "CREATE DATABASE " + database + " CHARSET utf8mb4"
)

// record runs statements on a session of their own in an empty database, and
// returns the path of a binlog that holds only them.
func record(t *testing.T, statements ...string) string {
	t.Helper()
	session, err := server.DB.Conn(t.Context())
	check(t, err)
	// Its settings must not reach the next user of the pool.
	defer func() { _ = session.Raw(func(any) error { return driver.ErrBadConn }) }()
	prepare := fmt.Sprintf("DROP DATABASE IF EXISTS %[1]s; %[2]s; USE %[1]s; %[3]s", database, createDatabase, resetLogs())
	for _, statement := range append(append([]string{prepare}, statements...), "FLUSH BINARY LOGS") {
		if _, err := session.ExecContext(t.Context(), statement); err != nil {
			t.Fatalf("%v\nin: %.3000s", err, statement)
		}
	}
	return recordedPath()
}

func recordedPath() string { return filepath.Join(server.DataDir, "binlog.000001") }

func resetLogs() string {
	if server.Flavour == testbed.MariaDB || server.Flavour == testbed.MySQL80 {
		return "RESET MASTER"
	}
	return "RESET BINARY LOGS AND GTIDS"
}

// rowsEvent is a decoded rows event, without its slices. The Bytes of a change
// are those of its after image.
type rowsEvent struct {
	binlog.Rows
	table   string
	plan    *rows.Plan
	changes []*change.Change
}

// readBinlog decodes every rows event of a file, with the catalogue that its DDL
// gives. The error is that of a table map.
func readBinlog(t *testing.T, path string) (events []rowsEvent, err error) {
	t.Helper()
	file, err := binlog.OpenFile(path)
	check(t, err)
	defer func() { _ = file.Close() }()
	mapped, tables := map[uint64]rowsEvent{}, newLogCatalogue(file.Place().MariaDB)
	for {
		var e binlog.Event
		err := file.Next(&e)
		if errors.Is(err, io.EOF) {
			return events, nil
		}
		check(t, err)
		switch e.Type {
		case binlog.QueryEvent:
			tables.follow(t, &e)
		case binlog.TableMapEvent:
			id, tableMap, err := binlog.TableMap(&e)
			check(t, err)
			name, plan, err := tables.compile(tableMap, file.Place().MariaDB)
			if err != nil {
				return nil, err
			}
			mapped[id] = rowsEvent{table: name.Table, plan: plan}
		case binlog.WriteRowsEvent, binlog.UpdateRowsEvent, binlog.DeleteRowsEvent, binlog.PartialUpdateEvent,
			binlog.WriteRowsV1Event, binlog.UpdateRowsV1Event, binlog.DeleteRowsV1Event:
			var parsed binlog.Rows
			check(t, parsed.Parse(&e))
			event := mapped[parsed.TableID]
			event.changes = decodeRows(t, event.plan, parsed)
			event.Rows, event.Before, event.After, event.Data = parsed, nil, nil, nil
			events = append(events, event)
		default:
		}
	}
}

func decodeRows(t *testing.T, plan *rows.Plan, event binlog.Rows) (changes []*change.Change) {
	t.Helper()
	reader, err := plan.Reader(event.Op, event.Before, event.After, event.PartialJSON)
	check(t, err)
	for data := event.Data; len(data) > 0; {
		c := &change.Change{Op: event.Op}
		before, after, err := reader.Decode(&c.Before, &c.After, data)
		check(t, err)
		if measured, _, err := reader.Measure(data, nil); err != nil || measured != before+after {
			t.Fatalf("Decode read %d bytes, and Measure %d with error %v", before+after, measured, err)
		}
		if !utf8.Valid(c.Before.Text) || !utf8.Valid(c.After.Text) {
			t.Fatalf("a row is not UTF-8: %q, %q", c.Before.Text, c.After.Text)
		}
		c.Origin.Bytes = uint64(after)
		changes, data = append(changes, c), data[before+after:]
	}
	return changes
}

// row leaves out the cells that are absent.
func (e rowsEvent) row(image *change.Row) oracle.Row {
	row := oracle.Row{}
	for i := range image.Len() {
		switch name := e.plan.Columns[i].Name; image.State(i) {
		case change.Value:
			row[name] = new(string(image.Value(i)))
		case change.Null:
			row[name] = nil
		case change.Absent:
		}
	}
	return row
}

func replay(t *testing.T, events []rowsEvent) map[string][]oracle.Row {
	t.Helper()
	var tables oracle.Replay
	for _, e := range events {
		for _, c := range e.changes {
			check(t, tables.Apply(e.table, e.row(&c.Before), e.row(&c.After)))
		}
	}
	return tables.Tables()
}

// logged runs statements, and decodes their binlog.
func logged(t *testing.T, statements ...string) []rowsEvent {
	t.Helper()
	events, err := readBinlog(t, record(t, statements...))
	check(t, err)
	if len(events) == 0 {
		t.Fatal("no rows were logged")
	}
	return events
}

// checkAgainstSelect runs statements, and requires that their binlog leads to
// what SELECT gives.
func checkAgainstSelect(t *testing.T, statements ...string) []rowsEvent {
	t.Helper()
	events := logged(t, statements...)
	if diff := oracle.Diff(selected(t), replay(t, events)); diff != "" {
		t.Errorf("the binlog differs from SELECT:\n%s", diff)
	}
	return events
}

func selected(t *testing.T) map[string][]oracle.Row {
	t.Helper()
	tables, err := oracle.Select(t.Context(), server.DB, database)
	check(t, err)
	return tables
}
