package pipeline_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

func (p *pipe) fillTables(rows int, tables ...string) {
	p.t.Helper()
	for _, table := range tables {
		p.exec(fmt.Sprintf("CREATE TABLE %s (id INT PRIMARY KEY); INSERT INTO %[1]s SELECT i FROM %s", table, numbersBelow(rows)))
	}
}

// captureOnly starts with snapshots of the tables that some patterns name, where @ is the pipe's database.
func (p *pipe) captureOnly(include string, more ...string) *testbed.Service {
	p.t.Helper()
	return p.ready(p.launch("capture", slices.Concat(p.kafkaArgs(), []string{"--source", p.mysql.SourceURL(), "--include", strings.ReplaceAll(include, "@", p.name)}, more)...))
}

func TestNoDDLLeavesASnapshotShort(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.fillTables(100, "a", "c", "d", "e", "_c_gho")
	p.fillTables(1, "b")
	capture := p.captureOnly("@.?", "--snapshot-rate", "8", "--snapshot-parallel", "5")
	p.awaitSnapshotRows(2)
	p.exec(`RENAME TABLE a TO tmp, b TO a, tmp TO b; RENAME TABLE c TO _c_del; DO SLEEP(0.5); RENAME TABLE _c_gho TO c;
		ALTER TABLE d DROP PRIMARY KEY; CREATE TABLE _e_gho LIKE e; DROP TABLE e`)
	p.awaitCapture()
	capture.Kill()
	p.captureOnly("@.?")
	p.loader()
	p.awaitSnapshots(snapshotIsOver)
	e := p.gather()
	must(t, e.check())
	p.expectQuery("SELECT uniqExact(key) FROM @.history WHERE op = 'SNAPSHOT' AND table = 'b'", "100")
	p.expectQuery("SELECT count() FROM @.history WHERE op = 'STATEMENT' AND table = 'c'", "1")
	p.expectQuery("SELECT count() FROM @.history WHERE table = 'd' AND gsn > (SELECT gsn FROM @.history WHERE op = 'TRUNCATE')", "100")
}

func TestChangedRulesBringASnapshotOfEachTableThatIsNewToThem(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.fillTables(5, "live_a", "stage", "old_1", "orders")
	capture := p.captureOnly("@.live_*,@.orders")
	p.awaitSnapshots(snapshotIsOver)
	capture.Kill()
	p.exec("RENAME TABLE stage TO live_b")
	p.captureOnly("@.live_*,@.orders,@.stage", "--shards", p.name+".old_*="+p.name+".orders")
	p.loader()
	p.awaitSnapshots(snapshotIsOver)
	p.gather()
	p.expectQuery("SELECT table, shard_table, count() FROM @.history WHERE op = 'SNAPSHOT' GROUP BY ALL ORDER BY ALL",
		"live_a\tlive_a\t5\nlive_b\tlive_b\t5\norders\told_1\t5\norders\torders\t5")
}

func TestATableIsAddedOnlyToOneSourceThatCanFollowIt(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{GTID: true, Args: []string{"--binlog-ignore-db=quiet"}}))
	p.fillTables(5, "a", "b", "c")
	p.exec("CREATE DATABASE quiet; CREATE TABLE quiet.t (id INT PRIMARY KEY)")
	p.captureAll(p.sourcesFile(p.entry("@.a"), p.sibling("other", p.mysql).entry("@.b")))
	p.loader()
	p.expectSnapshotCommand(0, "ROWS main @.a done 5", "@.a")
	p.expectSnapshotCommand(1, "with --from", "@.c")
	p.expectSnapshotCommand(0, "ROWS other @.c done 5", "@.c", "--from", "other")
	p.expectSnapshotCommand(1, "binlog-ignore-db", "quiet.t", "--from", "main")
	p.awaitQuery("SELECT DISTINCT source, table FROM @.history ORDER BY ALL", "main\ta\nother\tb\nother\tc")
}

func TestTablesThatAreLockedMidwayLetOthersPass(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.fillTables(1000, "a")
	p.fillTables(1, "b")
	p.capture("--start", "snapshot", "--snapshot-rate", "20", "--snapshot-parallel", "1")
	p.awaitSnapshotRows(2)
	p.session(p.name).exec("LOCK TABLES a WRITE")
	p.awaitSnapshots(func(s *tidemarkv1.Snapshot) bool { return s.GetProblem() != "" || snapshotIsOver(s) })
}

func TestTenThousandQueuedSnapshotsFitALedgerWithKafkasOwnLimit(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture("--snapshot-parallel", "1")
	p.setTopic(p.namespace.Ledger(p.source), "max.message.bytes", "1048588")
	request := &tidemarkv1.SnapshotRequest{Reason: strings.Repeat("why ", 500)}
	for i := range 10_000 {
		request.Shards = append(request.Shards, &tidemarkv1.TableName{Database: p.name, Table: fmt.Sprint("orders_", i)})
	}
	if answer := p.askCapture(request); len(answer.GetShards()) != 10_000 {
		t.Errorf("%d tables were queued", len(answer.GetShards()))
	}
}
