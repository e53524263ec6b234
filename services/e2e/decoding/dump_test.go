package decoding_test

import (
	"bytes"
	"database/sql/driver"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

var writeSamples = flag.Bool("samples", false, "write the sample files of the binlog package's tests")

func startFlavour(t *testing.T, flavour testbed.Flavour, args ...string) *testbed.MySQL {
	t.Helper()
	m, err := testbed.StartMySQL(t.Context(), testbed.MySQLOptions{Dir: t.TempDir(), Flavour: flavour, GTID: true, Args: args})
	check(t, err)
	t.Cleanup(m.Close)
	return m
}

// serverOf returns the package's server if it is of the flavour, and otherwise a new one.
func serverOf(t *testing.T, flavour testbed.Flavour) *testbed.MySQL {
	t.Helper()
	if server.Flavour == flavour {
		return server
	}
	return startFlavour(t, flavour)
}

// runAlone runs statements on a session that nobody uses afterwards.
func runAlone(t *testing.T, m *testbed.MySQL, statements ...string) {
	t.Helper()
	session, err := m.DB.Conn(t.Context())
	check(t, err)
	defer func() { _ = session.Raw(func(any) error { return driver.ErrBadConn }) }()
	_, err = session.ExecContext(t.Context(), strings.Join(statements, ";"))
	check(t, err)
}

// freshLog leaves the table subject.t, and a log that does not mention it.
func freshLog(t *testing.T, m *testbed.MySQL) {
	t.Helper()
	runAlone(t, m, "DROP DATABASE IF EXISTS subject; CREATE DATABASE subject; CREATE TABLE subject.t (id INT PRIMARY KEY, b LONGBLOB)")
	check(t, m.ResetLogs(t.Context()))
}

func logFiles(m *testbed.MySQL) []string {
	paths, _ := filepath.Glob(m.BinlogPath("binlog.0*"))
	return paths
}

var logStart = mysql.Position{File: "binlog.000001", Offset: binlog.FirstOffset}

func startDump(t *testing.T, m *testbed.MySQL, from mysql.Position) (dump *binlog.Dump, stop func()) {
	t.Helper()
	conn, err := mysql.Connect(t.Context(), mysql.Config{Address: m.Addr, User: testbed.CaptureUser, Password: m.CapturePassword})
	check(t, err)
	dump, err = binlog.StartDump(conn, from)
	check(t, err)
	return dump, conn.Close
}

func dumpedEvents(t *testing.T, m *testbed.MySQL, from mysql.Position) ([]loggedEvent, error) {
	t.Helper()
	dump, stop := startDump(t, m, from)
	defer stop()
	return readEvents(dump)
}

func checkSameEvents(t *testing.T, got, want []loggedEvent) {
	t.Helper()
	// MariaDB logs its checkpoints in the background, and a server alters the format event that it sends.
	stable := func(events []loggedEvent) []loggedEvent {
		return slices.DeleteFunc(slices.Clone(events), func(e loggedEvent) bool {
			return e.Type == binlog.MariaCheckpointEvent || e.Type == binlog.MariaEncryptionEvent || e.Type == binlog.FormatEvent
		})
	}
	got, want = stable(got), stable(want)
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("read %d events, want %d", len(got), len(want))
	}
	for i, w := range want {
		if g := got[i]; g.place != w.place || !bytes.Equal(g.AppendTo(nil), w.AppendTo(nil)) {
			t.Fatalf("read type %d up to %v, want type %d up to %v, or their contents differ", g.Type, g.place, w.Type, w.place)
		}
	}
}

// logEveryKind fills three files: as they come, compressed, and without checksums.
func logEveryKind(t *testing.T, m *testbed.MySQL) {
	t.Helper()
	const work = "INSERT INTO t VALUES (1, REPEAT('x', 300)), (2, ''); UPDATE t SET b = REPEAT('y', 280) WHERE id = 1; DELETE FROM t;" +
		"XA START 'Z', 'b', 7; INSERT INTO t VALUES (3, ''); XA END 'Z', 'b', 7; XA PREPARE 'Z', 'b', 7; XA COMMIT 'Z', 'b', 7;" +
		"TRUNCATE /* long enough to be compressed */ t"
	annotate, compress := "SET binlog_rows_query_log_events = ON", "SET binlog_transaction_compression = ON"
	foreign := "SET gtid_next = '3e11fa47-71ca-11e1-9e33-c80aa9429562:tag_1:5'; BEGIN; COMMIT; SET gtid_next = AUTOMATIC"
	restore := "SET GLOBAL binlog_checksum = CRC32"
	switch m.Flavour {
	case testbed.MariaDB:
		annotate, compress = "SET binlog_annotate_row_events = ON", "SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10"
		foreign = "SET gtid_domain_id = 4000000000, server_id = 9, gtid_seq_no = 10000000000000000000; TRUNCATE t; SET gtid_domain_id = 0"
		restore += ", GLOBAL log_bin_compress = OFF"
	case testbed.MySQL80:
		foreign = strings.Replace(foreign, ":tag_1", "", 1)
	default:
	}
	freshLog(t, m)
	runAlone(t, m, "USE subject", annotate, work, foreign, "FLUSH BINARY LOGS", compress, work, "SET GLOBAL binlog_checksum = NONE", work, restore)
}

func checkDumpAndFiles(t *testing.T, m *testbed.MySQL) {
	logEveryKind(t, m)
	paths := logFiles(m)
	for _, path := range paths[:3] {
		checkAgainstMysqlbinlog(t, m.BinlogProgram(), path)
	}
	if *writeSamples {
		sample, err := os.ReadFile(paths[1])
		check(t, errors.Join(err, os.WriteFile("../../internal/source/binlog/testdata/"+string(m.Flavour)+".000002", sample, 0o644)))
	}
	events, executed := eventsOfFiles(t, paths...), binlog.NewGTIDSet()
	dumped, err := dumpedEvents(t, m, logStart)
	check(t, err)
	checkSameEvents(t, dumped, events)

	var xids, statements []string
	var inflater binlog.Inflater
	var note func(*binlog.Event) error
	note = func(e *binlog.Event) error {
		var query binlog.Query
		switch e.Type {
		case binlog.PayloadEvent:
			return inflater.Each(e, note)
		case binlog.XAPrepareEvent:
			xid, onePhase, err := binlog.XAPrepare(e)
			xids = append(xids, xid+strconv.FormatBool(onePhase))
			return err
		case binlog.RowsQueryEvent, binlog.MariaAnnotateEvent:
			statements = append(statements, string(binlog.RowsQuery(e)))
		case binlog.QueryEvent:
			check(t, query.Parse(e))
			statements = append(statements, string(query.SQL))
		default:
		}
		return nil
	}
	started := map[string]bool{}
	for i, e := range events {
		check(t, note(&e.Event))
		if e.Type != binlog.GTIDEvent && e.Type != binlog.TaggedGTIDEvent && e.Type != binlog.MariaGTIDEvent {
			continue
		}
		commit := commitOf(t, e)
		executed.Add(commit.GTID)
		if maria := m.Flavour == testbed.MariaDB; commit.Coarse != maria || e.place.MariaDB != maria || commit.Begun != (maria && events[i+1].Type != binlog.QueryEvent) {
			t.Errorf("at %v: %+v", e.place, commit)
		}
		if !started[e.place.File] {
			started[e.place.File] = true
			dumped, err := dumpedEvents(t, m, e.place.Position)
			check(t, err)
			checkSameEvents(t, dumped, events[i+1:])
		}
	}
	if want := slices.Repeat([]string{"X'5a',X'62',7false"}, 3); !slices.Equal(xids, want) {
		t.Errorf("prepared %q, want %q", xids, want)
	}
	for _, want := range []string{"DELETE FROM t", "XA COMMIT X'5a',X'62',7", "TRUNCATE /* long enough to be compressed */ t"} {
		if n := strings.Count("\n"+strings.Join(statements, "\n\n")+"\n", "\n"+want+"\n"); n != 3 {
			t.Errorf("%q is %d times in %q", want, n, statements)
		}
	}
	want, query := "", "SELECT @@gtid_executed"
	if m.Flavour == testbed.MariaDB {
		query = "SELECT @@gtid_binlog_state"
	}
	if err := m.DB.QueryRowContext(t.Context(), query).Scan(&want); err != nil || !sameMembers(executed.String(), want) {
		t.Errorf("read the GTIDs %s, want %s: %v", executed, want, err)
	}
}

// sameMembers allows for MariaDB, which prints a set's members in any order.
func sameMembers(a, b string) bool {
	members := func(s string) []string {
		return slices.Sorted(strings.SplitSeq(strings.ReplaceAll(s, "\n", ""), ","))
	}
	return slices.Equal(members(a), members(b))
}

func TestDumpAndFiles(t *testing.T) { checkDumpAndFiles(t, server) }

func TestDumpAndFilesOfMariaDB(t *testing.T) {
	m := serverOf(t, testbed.MariaDB)
	checkDumpAndFiles(t, m)
	checkUndoneRows(t, m)
}

// checkUndoneRows shows why MariaDB's flags cannot say which groups roll back.
func checkUndoneRows(t *testing.T, m *testbed.MySQL) {
	freshLog(t, m)
	runAlone(t, m, "USE subject; BEGIN; INSERT INTO t VALUES (1, ''); CREATE TEMPORARY TABLE x (i INT); ROLLBACK",
		"XA START 'a'; INSERT INTO t VALUES (1, ''); XA END 'a'; XA PREPARE 'a'; XA ROLLBACK 'a'")
	var commit binlog.Commit
	var undone []string
	for _, e := range eventsOfFiles(t, logFiles(m)...) {
		if e.Type == binlog.MariaGTIDEvent {
			commit = commitOf(t, e)
		} else if e.Type == binlog.XAPrepareEvent || commit.MayRollBack && bytes.HasSuffix(e.Body, []byte("ROLLBACK")) {
			undone = append(undone, commit.XID)
		}
	}
	if want := []string{"", "X'61',X'',1"}; !slices.Equal(undone, want) {
		t.Errorf("the undone groups are %q, want %q", undone, want)
	}
}
