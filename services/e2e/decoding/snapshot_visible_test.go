package decoding_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/snapshot"
)

// node is a server without performance_schema, whose commits can be held between
// the log and the engine by a semi-synchronous replica that never comes.
type node struct {
	*testbed.MySQL
	holding string
}

func startNode(t *testing.T) node {
	t.Helper()
	m, err := testbed.StartMySQL(t.Context(), testbed.MySQLOptions{Dir: t.TempDir(), Args: []string{"--performance-schema=OFF"}})
	check(t, err)
	t.Cleanup(m.Close)
	n := node{m, "rpl_semi_sync_source_enabled"}
	setup := "INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'; SET GLOBAL rpl_semi_sync_source_timeout = 600000"
	if isMariaDB() {
		n.holding, setup = "rpl_semi_sync_master_enabled", "SET GLOBAL rpl_semi_sync_master_timeout = 600000, GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC"
	}
	n.exec(t, `SET sql_log_bin = 0; CREATE USER own IDENTIFIED BY 'own'; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO own;
		GRANT SELECT ON `+database+`.* TO own; `+setup+"; SET sql_log_bin = 1")
	return n
}

func (n node) exec(t *testing.T, statements string) {
	t.Helper()
	_, err := n.DB.ExecContext(t.Context(), statements)
	check(t, err)
}

func (n node) connect(t *testing.T) *mysql.Server {
	t.Helper()
	conn, err := mysql.Connect(t.Context(), mysql.Config{Address: n.Addr, User: "own", Password: "own"})
	check(t, err)
	t.Cleanup(conn.Close)
	described, err := mysql.Describe(conn)
	check(t, err)
	return described
}

func (n node) reader(t *testing.T) *tableReader { return newTableReader(t, n.connect(t), n.connect(t)) }

func (r *tableReader) counter(t *testing.T) string {
	t.Helper()
	return string(r.readKeys(t, r.describe(t, "t"), []string{`["1"]`})[0].Value(1))
}

func (r *tableReader) awaitWithin(t *testing.T, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	return r.AwaitVisible(ctx)
}

// checkHeldCommit writes on one server, and holds the commit on the same or on its replica.
func checkHeldCommit(t *testing.T, written, read node) {
	r := read.reader(t)
	if found := snapshot.CheckVisibility(r.other); len(found) > 0 {
		t.Errorf("the check finds %v", found)
	}
	old := r.counter(t)
	before, err := r.other.End()
	check(t, err)
	read.exec(t, "SET GLOBAL "+read.holding+" = ON")
	var writers sync.WaitGroup
	write := func(statement string) {
		writers.Go(func() { _, _ = written.DB.Exec(statement) })
	}
	write("UPDATE " + database + ".t SET n = n + 1 WHERE id = 1")
	check(t, read.Await(t.Context(), func(context.Context) error {
		if end, err := r.other.End(); err != nil || end != before {
			return err
		}
		return errors.New("nothing is logged")
	}))
	if r.counter(t) != old {
		t.Fatal("the commit was not held")
	}
	// Transactions that are logged later must not be taken for a sign of progress.
	later := time.AfterFunc(50*time.Millisecond, func() {
		for range 8 {
			go func() { _, _ = written.DB.Exec("INSERT INTO " + database + ".other VALUES (0)") }()
		}
	})
	defer later.Stop()
	if err := r.awaitWithin(t, 400*time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("while a logged commit is invisible, the wait ends with %v", err)
	}
	writers.Go(func() { _, _ = read.DB.Exec("SET GLOBAL " + read.holding + " = OFF") })
	check(t, r.AwaitVisible(t.Context()))
	if r.counter(t) == old {
		t.Error("after the wait the commit is still invisible")
	}
	writers.Wait()
}

func begin(t *testing.T, n node, statements string) *sql.Tx {
	t.Helper()
	open, err := n.DB.BeginTx(t.Context(), nil)
	check(t, err)
	t.Cleanup(func() { _ = open.Rollback() })
	_, err = open.Exec(statements)
	check(t, err)
	return open
}

func checkOpenTransactions(t *testing.T, n node) {
	begin(t, n, "UPDATE "+database+".t SET n = n + 1 WHERE id = 2")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() { _, _ = n.DB.ExecContext(ctx, "UPDATE "+database+".t SET n = n + 1 WHERE id = 2") }()
	prepared, err := n.DB.Conn(t.Context())
	check(t, err)
	defer prepared.Close()
	_, err = prepared.ExecContext(t.Context(), "XA START 'a', x'ff'; INSERT INTO "+database+".other VALUES (0); XA END 'a', x'ff'; XA PREPARE 'a', x'ff'")
	check(t, err)
	r := n.reader(t)
	check(t, r.awaitWithin(t, 1500*time.Millisecond))

	// The list and the log must name a prepared transaction alike.
	var listed map[string]bool
	if isMariaDB() {
		listed, err = r.own.PreparedXA()
		check(t, err)
	}
	from, err := r.own.End()
	check(t, err)
	_, err = prepared.ExecContext(t.Context(), "XA COMMIT 'a', x'ff'")
	check(t, err)
	to, err := r.own.End()
	check(t, err)
	check(t, r.own.EachEvent(from, to, 1, func(e mysql.Event) bool { delete(listed, e.CommittedXA()); return true }))
	if len(listed) > 0 {
		t.Errorf("the log has no commit of %v", listed)
	}
}

// checkLongApply blocks a replica halfway through a transaction.
func checkLongApply(t *testing.T, primary, replica node) {
	open := begin(t, replica, "SELECT * FROM "+database+".t WHERE id = 2 FOR UPDATE")
	primary.exec(t, "UPDATE "+database+".t SET n = n + 1")
	check(t, replica.Await(t.Context(), func(ctx context.Context) error {
		var name string
		var waits int
		if err := replica.DB.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'").Scan(&name, &waits); err != nil || waits > 0 {
			return err
		}
		return errors.New("the replica is not blocked")
	}))
	check(t, replica.reader(t).awaitWithin(t, 10*time.Second))
	check(t, open.Rollback())
}

// whileWriting inserts one row after another, from several sessions.
func whileWriting(t *testing.T, n node, table string, pause time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(pause) {
				_, _ = n.DB.Exec("INSERT INTO " + database + "." + table + " VALUES (0)")
			}
		})
	}
	return func() { cancel(); writers.Wait() }
}

// inserted counts the events that insert rows, up to each position of a file.
func inserted(t *testing.T, path string) func(before mysql.Position) int {
	file, err := binlog.OpenFile(path)
	check(t, err)
	defer func() { _ = file.Close() }()
	var ends []uint64
	for e := new(binlog.Event); ; {
		err := file.Next(e)
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		if e.Type == binlog.WriteRowsEvent || e.Type == binlog.WriteRowsV1Event {
			ends = append(ends, file.Place().Offset)
		}
	}
	return func(before mysql.Position) (count int) {
		for count < len(ends) && ends[count] <= before.Offset {
			count++
		}
		return count
	}
}

// checkViews requires that each view of a table that grows has as many rows as its place in the log says.
func checkViews(t *testing.T, n node, engine string) {
	n.exec(t, fmt.Sprintf("DROP TABLE IF EXISTS %[1]s.grows; CREATE TABLE %[1]s.grows (n INT) ENGINE %[2]s; FLUSH BINARY LOGS", database, engine))
	r := n.reader(t)
	table := r.describe(t, "grows")
	stop := whileWriting(t, n, "grows", 2*time.Millisecond)
	views := map[*snapshot.Whole]int{}
	for range 25 {
		whole, err := r.OpenWhole(t.Context(), table, r.other.End)
		check(t, err)
		views[whole] = len(readWhole(t, whole, roomy))
		time.Sleep(5 * time.Millisecond)
	}
	stop()
	end, err := r.other.End()
	check(t, err)
	n.exec(t, "FLUSH BINARY LOGS")
	count, exact := inserted(t, n.BinlogPath(end.File)), 0
	for view, rows := range views {
		if rows < count(view.Low) || rows > count(view.High) {
			t.Errorf("a view has %d rows, and the log from %d to %d", rows, count(view.Low), count(view.High))
		}
		if view.Low == view.High {
			exact++
		}
	}
	if count(end) == 0 || isMariaDB() && engine == "InnoDB" && exact < len(views) {
		t.Errorf("%d views of %d are exact, under %d inserts", exact, len(views), count(end))
	}
}

// checkHalfWrittenEvent lists the events before one that the server has only begun to write.
func checkHalfWrittenEvent(t *testing.T, n node) {
	server := n.reader(t).other
	n.exec(t, "FLUSH BINARY LOGS; INSERT INTO "+database+".other VALUES (); INSERT INTO "+database+".other VALUES ()")
	end, err := server.End()
	check(t, err)
	n.exec(t, "FLUSH BINARY LOGS")
	whole, err := os.ReadFile(n.BinlogPath(end.File))
	check(t, err)
	check(t, os.Truncate(n.BinlogPath(end.File), int64(len(whole)-5)))
	defer func() { check(t, os.WriteFile(n.BinlogPath(end.File), whole, 0o600)) }()
	var reached mysql.Position
	check(t, server.EachEvent(mysql.Position{File: end.File, Offset: mysql.FirstOffset}, end, 256, func(e mysql.Event) bool { reached = e.Next; return true }))
	if reached != end {
		t.Errorf("the events end at %s, want %s", reached, end)
	}
}

func TestSnapshotsSeeAllThatIsLogged(t *testing.T) {
	primary, replica := startNode(t), startNode(t)
	primary.exec(t, createDatabase+strings.ReplaceAll(`; CREATE TABLE ?.t (id INT PRIMARY KEY, n INT); INSERT INTO ?.t VALUES (1, 0), (2, 0);
		CREATE TABLE ?.other (id INT AUTO_INCREMENT PRIMARY KEY)`, "?", database))
	check(t, replica.ReplicateFrom(t.Context(), primary.MySQL))
	for _, gtids := range []bool{false, true} {
		check(t, replica.CatchUp(t.Context(), primary.MySQL))
		if gtids && !isMariaDB() {
			for _, step := range []string{"enforce_gtid_consistency = ON", "gtid_mode = OFF_PERMISSIVE", "gtid_mode = ON_PERMISSIVE", "gtid_mode = ON"} {
				primary.exec(t, "SET GLOBAL "+step)
				replica.exec(t, "SET GLOBAL "+step)
			}
		} else if !gtids && isMariaDB() {
			continue
		}
		t.Run("gtids="+strconv.FormatBool(gtids), func(t *testing.T) {
			t.Run("on a replica", func(t *testing.T) { checkHeldCommit(t, primary, replica) })
			if gtids { // without them the server counts what it applies among its commits
				t.Run("while it applies", func(t *testing.T) { checkLongApply(t, primary, replica) })
			}
			check(t, replica.CatchUp(t.Context(), primary.MySQL))
			replica.exec(t, "STOP REPLICA")
			t.Run("on a primary", func(t *testing.T) { checkHeldCommit(t, primary, primary) })
			t.Run("beside open transactions", func(t *testing.T) { checkOpenTransactions(t, primary) })
			t.Run("before a half-written event", func(t *testing.T) { checkHalfWrittenEvent(t, primary) })
			t.Run("in a view", func(t *testing.T) { checkViews(t, primary, "InnoDB") })
			t.Run("in a view of MyISAM", func(t *testing.T) { checkViews(t, primary, "MyISAM") })
			if !isMariaDB() {
				t.Run("when some commit is always under way", func(t *testing.T) { checkNeverIdle(t, primary) })
			}
			replica.exec(t, "START REPLICA")
		})
	}
}

// checkNeverIdle has each group of commits linger, so that the next is logged before it ends.
func checkNeverIdle(t *testing.T, n node) {
	n.exec(t, "SET GLOBAL sync_binlog = 1, GLOBAL binlog_group_commit_sync_delay = 10000")
	defer n.exec(t, "SET GLOBAL sync_binlog = 0, GLOBAL binlog_group_commit_sync_delay = 0")
	defer whileWriting(t, n, "other", 0)()
	time.Sleep(5 * time.Millisecond)
	defer whileWriting(t, n, "other", 7*time.Millisecond)()
	r := n.reader(t)
	for range 10 {
		check(t, r.awaitWithin(t, 10*time.Second))
	}
}

func TestAViewKeepsDDLOffItsTable(t *testing.T) {
	record(t, "CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (1)")
	r := plainReader(t)
	whole, err := r.OpenWhole(t.Context(), r.describe(t, "t"), r.other.End)
	check(t, err)
	other, name := ownSession(t), mysql.QuoteTable(change.Name{Database: database, Table: "t"})
	_, err = other.ExecContext(t.Context(), "SET lock_wait_timeout = 1; INSERT INTO "+name+" VALUES (2)")
	check(t, err)
	if _, err := other.ExecContext(t.Context(), "TRUNCATE "+name); err == nil {
		t.Error("the table was truncated under the view")
	}
	if rows := readWhole(t, whole, roomy); len(rows) != 2 || whole.Low != whole.High {
		t.Errorf("the view has %d rows, from %s to %s", len(rows), whole.Low, whole.High)
	}
	_, err = other.ExecContext(t.Context(), "TRUNCATE "+name)
	check(t, err)
}
