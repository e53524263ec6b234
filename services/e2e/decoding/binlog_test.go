package decoding_test

import (
	"database/sql/driver"
	"fmt"
	"path/filepath"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows"
)

const database = "subject"

// record runs statements on a session of their own in an empty database, and
// returns the path of a binlog that holds only them.
func record(t *testing.T, statements ...string) string {
	t.Helper()
	session, err := server.DB.Conn(t.Context())
	check(t, err)
	// Its settings must not reach the next user of the pool.
	defer func() { _ = session.Raw(func(any) error { return driver.ErrBadConn }) }()
	prepare := fmt.Sprintf("DROP DATABASE IF EXISTS %[1]s; CREATE DATABASE %[1]s CHARSET utf8mb4; USE %[1]s; RESET BINARY LOGS AND GTIDS", database)
	for _, statement := range append(append([]string{prepare}, statements...), "FLUSH BINARY LOGS") {
		if _, err := session.ExecContext(t.Context(), statement); err != nil {
			t.Fatalf("%v\nin: %.3000s", err, statement)
		}
	}
	return filepath.Join(server.DataDir, "binlog.000001")
}

// rowsEvent is a rows event as we decode it, and as go-mysql does.
type rowsEvent struct {
	table  string
	plan   *rows.Plan
	images []*change.Row
	stock  *replication.RowsEvent
}

// readBinlog decodes every rows event of a file.
func readBinlog(t *testing.T, path string) (events []rowsEvent) {
	t.Helper()
	const tableIDAndFlagsBytes = 8
	plans := map[uint64]*rows.Plan{}
	var images []byte
	parser := replication.NewBinlogParser()
	parser.SetTimestampStringLocation(time.UTC)
	parser.SetRowsEventDecodeFunc(func(e *replication.RowsEvent, body []byte) error {
		start, err := e.DecodeHeader(body)
		if err != nil {
			return err
		}
		images = body[start:]
		return e.DecodeData(start, body)
	})
	check(t, parser.ParseFile(path, 0, func(event *replication.BinlogEvent) (err error) {
		switch e := event.Event.(type) {
		case *replication.TableMapEvent:
			body := event.RawData[replication.EventHeaderSize : len(event.RawData)-replication.BinlogChecksumLength]
			plans[e.TableID], err = rows.Compile(body[tableIDAndFlagsBytes:], false, nil)
		case *replication.RowsEvent:
			plan := plans[e.TableID]
			events = append(events, rowsEvent{string(e.Table.Table), plan, decodeImages(t, plan, images), e})
		}
		return err
	}))
	return events
}

func decodeImages(t *testing.T, plan *rows.Plan, data []byte) (images []*change.Row) {
	reader, err := plan.Reader(change.Insert, nil, nil, false)
	check(t, err)
	for len(data) > 0 {
		row := new(change.Row)
		_, decoded, err := reader.Decode(new(change.Row), row, data)
		check(t, err)
		if skipped, _, err := reader.Measure(data, nil); err != nil || skipped != decoded {
			t.Fatalf("Decode read %d bytes, and Skip %d with error %v", decoded, skipped, err)
		}
		if !utf8.Valid(row.Text) {
			t.Fatalf("a row is not UTF-8: %q", row.Text)
		}
		images, data = append(images, row), data[decoded:]
	}
	return images
}

func (e rowsEvent) row(image int) oracle.Row {
	row := oracle.Row{}
	for i, column := range e.plan.Columns {
		if row[column.Name] = nil; e.images[image].State(i) == change.Value {
			row[column.Name] = new(string(e.images[image].Value(i)))
		}
	}
	return row
}

func replay(t *testing.T, events []rowsEvent) map[string][]oracle.Row {
	t.Helper()
	var tables oracle.Replay
	for _, e := range events {
		for i := 0; i < len(e.images); i++ {
			switch e.stock.Type() {
			case replication.EnumRowsEventTypeInsert:
				check(t, tables.Apply(e.table, nil, e.row(i)))
			case replication.EnumRowsEventTypeDelete:
				check(t, tables.Apply(e.table, e.row(i), nil))
			default:
				check(t, tables.Apply(e.table, e.row(i), e.row(i+1)))
				i++
			}
		}
	}
	return tables.Tables()
}

// checkAgainstSelect runs statements, and requires that their binlog leads to
// what SELECT gives.
func checkAgainstSelect(t *testing.T, statements ...string) []rowsEvent {
	t.Helper()
	events := readBinlog(t, record(t, statements...))
	if len(events) == 0 {
		t.Fatal("no rows were logged")
	}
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
