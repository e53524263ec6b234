package pipeline_test

import (
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// replicatedPipe returns a pipe on a primary that has a replica.
func replicatedPipe(t *testing.T) (p *pipe, replica *testbed.MySQL) {
	t.Helper()
	primary := ownMySQL(t, testbed.MySQLOptions{GTID: true, Stock: true, Args: []string{"--log-slave-updates"}})
	replica = ownMySQL(t, testbed.MySQLOptions{GTID: true, Stock: true, Args: []string{"--log-slave-updates"}, CapturePassword: primary.CapturePassword})
	must(t, replica.ReplicateFrom(t.Context(), primary))
	return newPipe(t, primary), replica
}

func (p *pipe) awaitMoreChanges(n uint64) {
	p.t.Helper()
	from := last(p.awaitCheckpoint(func(*tidemarkv1.Checkpoint) bool { return true })).GetGsn()
	p.awaitCheckpoint(func(cp *tidemarkv1.Checkpoint) bool { return cp.GetGsn() >= from+n })
}

// awaitOtherServer waits until the checkpoint is on another server than before.
func (p *pipe) awaitOtherServer(before *tidemarkv1.Checkpoint) {
	p.t.Helper()
	p.awaitCheckpoint(func(cp *tidemarkv1.Checkpoint) bool {
		return cp.GetLog().GetServerUuid() != before.GetLog().GetServerUuid()
	})
}

func TestFailoverUnderWritesLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	p, replica := replicatedPipe(t)
	primary := p.mysql
	p.exec("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)")
	p.capture("--source", primary.SourceURL(replica))
	p.loader()
	judge := p.quality()
	stop := p.write()
	p.prepareXA("x", "INSERT INTO t VALUES (1, 'prepared on one server and committed on the other')")
	p.exec("FLUSH BINARY LOGS")
	p.awaitMoreChanges(200)
	before := last(p.awaitCapture())

	primary.Kill()
	stop()
	// As failover tools do, the replica gets the dead primary's last transactions before it is promoted.
	p.rescue(primary, replica)
	must(t, replica.Promote(t.Context()))
	p.mysql = replica
	p.awaitOtherServer(before)
	p.resolveXA("XA COMMIT 'x'")
	p.exec("UPDATE w SET n = n + 1; DELETE FROM w WHERE id < 50")
	e := p.verify()
	if cp := last(e.ledger); cp.GetEpoch() != before.GetEpoch() {
		t.Errorf("the epoch went from %d to %d", before.GetEpoch(), cp.GetEpoch())
	}
	p.expectQuery("SELECT countIf(op = 'GAP'), uniqExact(host) FROM @.history", "0\t2")
	judge.await("ready", "*", time.Now(), "")

	// The old primary comes back writable, and capture must not return to it.
	must(t, primary.Restart(t.Context()))
	time.Sleep(3 * time.Second)
	p.exec("UPDATE w SET n = 0")
	p.verify()
}

// rescue lets a replica have all that its dead primary logged. The primary
// comes up for that at an address which capture does not know.
func (p *pipe) rescue(primary, replica *testbed.MySQL) {
	p.t.Helper()
	options := testbed.MySQLOptions{Dir: filepath.Dir(primary.DataDir), GTID: true, Stock: true, Args: []string{"--log-slave-updates"}}
	hidden, err := testbed.StartMySQL(p.t.Context(), options)
	must(p.t, err)
	defer hidden.Close()
	must(p.t, replica.RunScript(p.t.Context(), strings.NewReader("STOP REPLICA")))
	must(p.t, replica.ReplicateFrom(p.t.Context(), hidden))
	must(p.t, replica.CatchUp(p.t.Context(), hidden))
	must(p.t, hidden.Stop())
}

// movingName is an address that leads to whichever server is stored in it.
// Open connections stay where they are, as when a DNS name moves.
type movingName struct {
	atomic.Pointer[testbed.MySQL]
	url string
}

func newMovingName(t *testing.T, first *testbed.MySQL) *movingName {
	t.Helper()
	name := new(movingName)
	name.Store(first)
	address := relay(t, func() string { return name.Load().Addr }, func(client io.Writer, server net.Conn) { _, _ = io.Copy(client, server) })
	name.url = strings.Replace(first.SourceURL(), first.Addr, address, 1)
	return name
}

func TestFailoverToAPrimaryThatLacksPublishedChangesStops(t *testing.T) {
	t.Parallel()
	p, replica := replicatedPipe(t)
	primary, name := p.mysql, newMovingName(t, p.mysql)
	capture := p.capture("--source", name.url)
	p.loader()
	judge := p.quality(noHealing)
	p.exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	must(t, replica.CatchUp(t.Context(), primary))
	must(t, replica.RunScript(t.Context(), strings.NewReader("STOP REPLICA")))
	p.exec("INSERT INTO t VALUES (2)")
	before := last(p.awaitCapture())

	// While it is a replica, it may yet catch up.
	name.Store(replica)
	p.mysql = replica
	eventually(t, func() error { return hasPhrase(capture.Log(), "has yet to receive") })
	must(t, replica.Promote(t.Context()))
	p.exec("INSERT INTO t VALUES (3)")
	log := p.expectStop(capture, "lacks the transactions", "already published")
	after := time.Now()

	p.capture(append(acceptGap(t, log), "--source", name.url)...)
	p.awaitOtherServer(before)
	e := p.gather()
	must(t, e.check())
	e.expectTrail(t, p.name, "DDL t, INSERT t {id:1}, INSERT t {id:2}, INSERT t {id:3}")
	p.expectQuery("SELECT gsn FROM @.history WHERE op = 'GAP'", "4")
	judge.await("needs_operator", "t", after, "")
}

// Neither server lists in its files what it was given by a backup.
func TestFailoverToAServerMadeFromALaterBackupStops(t *testing.T) {
	t.Parallel()
	p, cp := stoppedAfter(t, testbed.MySQLOptions{GTID: true, Stock: true}, "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	p.exec("INSERT INTO t VALUES (2)")
	backup, err := p.mysql.Executed(t.Context())
	must(t, err)
	primary := p.mysql
	p.mysql = ownMySQL(t, testbed.MySQLOptions{GTID: true, Stock: true, Args: []string{"--log-slave-updates"}})
	restored := "gtid_purged"
	if p.mysql.Flavour == testbed.MariaDB {
		restored = "gtid_slave_pos"
	}
	p.execIn("", fmt.Sprintf("SET sql_log_bin = 0; CREATE DATABASE %[1]s; CREATE TABLE %[1]s.t (id INT PRIMARY KEY); INSERT INTO %[1]s.t VALUES (1), (2); SET GLOBAL %[2]s = '%[3]s'",
		p.name, restored, backup))
	must(t, p.mysql.ReplicateFrom(t.Context(), primary))
	must(t, primary.RunScript(t.Context(), strings.NewReader("INSERT INTO "+p.name+".t VALUES (3)")))
	must(t, p.mysql.CatchUp(t.Context(), primary))
	p.capture(acceptGap(t, p.expectStop(p.launchCapture(), "point the source at a server that"))...)
	p.loader()
	p.awaitOtherServer(cp)
	e := p.gather()
	must(t, e.check())
	e.expectTrail(t, p.name, "DDL t, INSERT t {id:1}, INSERT t {id:3}")
	p.expectQuery("SELECT gsn FROM @.history WHERE op = 'GAP'", "3")
}

func TestAnotherServerWithoutGTIDsIsRefused(t *testing.T) {
	t.Parallel()
	p, cp := stoppedAfter(t, testbed.MySQLOptions{}, "CREATE TABLE t (v INT)")
	p.expectStop(p.launchCapture("--source", sharedMySQL.SourceURL()), "the checkpoint is from the server "+cp.GetLog().GetServerUuid(), "Without GTIDs")
}
