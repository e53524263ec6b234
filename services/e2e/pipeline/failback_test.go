package pipeline_test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// These failovers involve servers with a past: rebuilt, restored or once without GTIDs.

// inMatrixOn leaves a test to make matrix, on one flavour.
func inMatrixOn(t *testing.T, flavour testbed.Flavour) {
	t.Helper()
	if !testbed.InMatrix() || testbed.DefaultFlavour() != flavour {
		t.Skipf("make matrix runs this on %s", flavour)
	}
	t.Parallel()
}

func runOn(t *testing.T, server *testbed.MySQL, script string) {
	t.Helper()
	must(t, server.RunScript(t.Context(), strings.NewReader(script)))
}

func (p *pipe) expectValues(want string) {
	p.t.Helper()
	if got := p.publishedValues(); got != want {
		p.t.Errorf("the values %q were published, want %q", got, want)
	}
}

// moveTo stops capture once it has read all, and starts it on another server.
func (p *pipe) moveTo(server *testbed.MySQL, capture *testbed.Service, more ...string) *testbed.Service {
	p.t.Helper()
	before := last(p.awaitCapture())
	must(p.t, capture.Stop())
	p.mysql = server
	capture = p.capture(more...)
	p.awaitOtherServer(before)
	return capture
}

func promote(t *testing.T, replica, primary *testbed.MySQL) {
	t.Helper()
	must(t, replica.CatchUp(t.Context(), primary))
	must(t, replica.Promote(t.Context()))
}

func TestFailoverBackToAServerThatGivesGTIDsOutAgain(t *testing.T) {
	inMatrixOn(t, testbed.MySQL84)
	p, b := replicatedPipe(t)
	a, capture := p.mysql, p.capture()
	p.exec("CREATE TABLE t (v INT); INSERT INTO t VALUES (1); CREATE DATABASE other; CREATE TABLE other.t (v INT)")
	promote(t, b, a)
	p.exec("INSERT INTO other.t VALUES (1); INSERT INTO other.t VALUES (2)") // read, not captured, never replicated
	capture = p.moveTo(b, capture)
	// It is rebuilt from the other and keeps its UUID, as with CLONE.
	executed, err := b.Executed(t.Context())
	must(t, err)
	must(t, a.ResetLogs(t.Context()))
	runOn(t, a, "SET GLOBAL gtid_purged = '"+executed+"'")
	p.moveTo(a, capture)
	p.exec("INSERT INTO t VALUES (2); INSERT INTO t VALUES (3); INSERT INTO t VALUES (4)")
	p.expectValues("1 2 3 4")
}

func TestFailoverAfterOneWithAGap(t *testing.T) {
	inMatrixOn(t, testbed.MySQL84)
	p, b := replicatedPipe(t)
	c := ownMySQL(t, testbed.MySQLOptions{GTID: true, Stock: true})
	must(t, c.ReplicateFrom(t.Context(), b))
	capture := p.capture()
	p.exec("CREATE TABLE t (v INT); INSERT INTO t VALUES (1)")
	promote(t, b, p.mysql)
	p.exec("INSERT INTO t VALUES (2)")
	p.awaitCapture()
	must(t, capture.Stop())
	p.mysql = b
	capture = p.capture(acceptGap(t, p.expectStop(p.launchCapture(), "lacks"))...)
	p.exec("INSERT INTO t VALUES (3)")
	p.awaitGSN(5)
	promote(t, c, b)
	p.moveTo(c, capture)
	p.exec("INSERT INTO t VALUES (4)")
	p.expectValues("1 2 3 4")
}

func TestFailoverToAServerWithFilesFromBeforeGTIDs(t *testing.T) {
	inMatrixOn(t, testbed.MySQL84)
	a, b := ownMySQL(t, testbed.MySQLOptions{Stock: true, GTID: true}), ownMySQL(t, testbed.MySQLOptions{Stock: true})
	runOn(t, b, "CREATE DATABASE old; CREATE TABLE old.t (v INT);"+strings.Repeat("FLUSH BINARY LOGS; INSERT INTO old.t VALUES (1);", 8))
	runOn(t, b, "SET GLOBAL enforce_gtid_consistency = ON; SET GLOBAL gtid_mode = OFF_PERMISSIVE; SET GLOBAL gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = ON")
	must(t, b.ReplicateFrom(t.Context(), a))
	p := newPipe(t, a)
	capture := p.capture()
	p.exec("CREATE TABLE t (v INT); INSERT INTO t VALUES (1)")
	promote(t, b, a)
	p.moveTo(b, capture)
	p.exec("INSERT INTO t VALUES (2)")
	p.expectValues("1 2")
}

func TestFailoverInsideALargeTransaction(t *testing.T) {
	inMatrixOn(t, testbed.MySQL84)
	for _, image := range []string{"FULL", "MINIMAL"} { // the second stands for rows in another order
		t.Run(image, func(t *testing.T) {
			p, b := replicatedPipe(t)
			a := p.mysql
			runOn(t, b, "STOP REPLICA; SET GLOBAL binlog_row_image = "+image+"; START REPLICA")
			p.exec("CREATE TABLE t (id INT PRIMARY KEY, v MEDIUMTEXT);" + megabytes(1, 16) + "; FLUSH BINARY LOGS")
			address := relay(t, func() string { return a.Addr }, func(client io.Writer, server net.Conn) { _, _ = io.CopyN(client, server, 10<<20) })
			capture := p.capture("--source", strings.Replace(a.SourceURL(), a.Addr, address, 1))
			p.exec("DELETE FROM t")
			part := last(p.awaitCheckpoint(func(cp *tidemarkv1.Checkpoint) bool { return cp.GetUnfinished() != nil }))
			capture.Kill()
			promote(t, b, a)
			p.mysql = b
			want, accept := "16\t0", []string(nil)
			if image == "MINIMAL" {
				accept = acceptGap(t, p.expectStop(p.launchCapture(), "differs from the part"))
				want = fmt.Sprintf("%d\t1", last(p.awaitCheckpoint(func(*tidemarkv1.Checkpoint) bool { return true })).GetGsn())
			}
			p.capture(accept...)
			p.loader()
			p.awaitOtherServer(part)
			must(t, p.gather().check())
			p.expectQuery("SELECT uniqExactIf(key, op = 'DELETE'), countIf(op = 'GAP') FROM @.history", want)
		})
	}
}

// replicaFromBackup makes a MariaDB replica whose log begins now.
func (p *pipe) replicaFromBackup() *testbed.MySQL {
	p.t.Helper()
	at, err := p.mysql.Executed(p.t.Context())
	must(p.t, err)
	replica := ownMySQL(p.t, testbed.MySQLOptions{Stock: true, GTID: true, Args: []string{"--log-slave-updates"}})
	runOn(p.t, replica, fmt.Sprintf("SET sql_log_bin = 0; CREATE DATABASE %[1]s; CREATE TABLE %[1]s.t (v INT); SET GLOBAL gtid_slave_pos = '%[2]s'", p.name, at))
	must(p.t, replica.ReplicateFrom(p.t.Context(), p.mysql))
	return replica
}

func TestFailoverBetweenMariaDBsThatRememberOtherPrimaries(t *testing.T) {
	inMatrixOn(t, testbed.MariaDB)
	p, b := replicatedPipe(t)
	a := p.mysql
	p.exec("CREATE TABLE t (v INT); SET server_id = 77; INSERT INTO t VALUES (1); SET server_id = DEFAULT; INSERT INTO t VALUES (2)") // 77 is a former primary
	young := p.replicaFromBackup()
	p.exec("INSERT INTO t VALUES (3)")
	must(t, young.CatchUp(t.Context(), a))
	p.mysql = young
	capture := p.capture()
	runOn(t, a, "INSERT INTO "+p.name+".t VALUES (4)")
	must(t, young.CatchUp(t.Context(), a))
	promote(t, b, a)
	capture = p.moveTo(b, capture)
	p.exec("INSERT INTO t VALUES (5)")
	younger := p.replicaFromBackup()
	p.exec("INSERT INTO t VALUES (6)")
	promote(t, younger, b)
	p.moveTo(younger, capture)
	p.exec("INSERT INTO t VALUES (7)")
	p.expectValues("4 5 6 7")
}
