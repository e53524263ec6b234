package pipeline_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// stoppedAfter returns a pipe whose capture has read a script and then stopped.
func stoppedAfter(t *testing.T, options testbed.MySQLOptions, script string) (*pipe, *tidemarkv1.Checkpoint) {
	t.Helper()
	p := newPipe(t, ownMySQL(t, options))
	capture := p.capture()
	p.exec(script)
	cp := last(p.awaitCapture())
	must(t, capture.Stop())
	return p, cp
}

// Same server, same file, same offsets: only the last transaction's digest differs.
func TestARestoredBackupIsRefused(t *testing.T) {
	t.Parallel()
	p, cp := stoppedAfter(t, testbed.MySQLOptions{}, "CREATE TABLE t (v INT); INSERT INTO t VALUES (1); INSERT INTO t VALUES (2)")
	must(t, p.mysql.Stop())
	path := filepath.Join(p.mysql.DataDir, cp.GetLog().GetFile())
	log, err := os.ReadFile(path)
	must(t, err)
	const gtidEventSize, commitTimeAt = 79, 19 + 42
	event := log[cp.GetLog().GetLastOffset():][:gtidEventSize]
	event[commitTimeAt]++
	must(t, os.WriteFile(path, log, 0o600))
	must(t, p.mysql.Restart(t.Context(), "--source-verify-checksum=OFF"))
	p.expectStop(p.launchCapture(), "checksum is wrong", cp.GetLog().GetFile())
	p.expectStop(p.launchCapture("--namespace", p.name+"x", "--start", "earliest"), "checksum is wrong", "--accept-gap")

	binary.LittleEndian.PutUint32(event[gtidEventSize-4:], crc32.ChecksumIEEE(event[:gtidEventSize-4]))
	must(t, os.WriteFile(path, log, 0o600))
	p.expectStop(p.launchCapture(), "another transaction ends there")
}

func TestTheCheckpointOutrunsAPurgeWhileNothingMatches(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Args: []string{"--binlog-checksum=NONE"}}))
	p.exec("RESET BINARY LOGS AND GTIDS TO 999998")
	capture := p.capture()
	p.exec(`CREATE TABLE t (id INT PRIMARY KEY); CREATE DATABASE other; CREATE TABLE other.t (id INT); INSERT INTO t VALUES (1);
		FLUSH BINARY LOGS; INSERT INTO other.t VALUES (1); FLUSH BINARY LOGS`)
	p.awaitCapture()
	must(t, capture.Stop())
	p.exec("PURGE BINARY LOGS TO 'binlog.1000000'; INSERT INTO t VALUES (2)")
	capture = p.capture()
	p.loader()
	p.verify()

	must(t, capture.Stop())
	p.exec("INSERT INTO t VALUES (3); FLUSH BINARY LOGS; PURGE BINARY LOGS TO 'binlog.1000001'")
	p.expectStop(p.launchCapture(), "binlog.1000000", "purged")
}

func TestALostStateTopicIsNotAFirstStart(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	must(t, p.capture().Stop())
	admin := p.admin()
	_, err := admin.DeleteTopic(t.Context(), p.namespace.State(p.source))
	must(t, err)
	p.expectStop(p.launchCapture(), "has lost its checkpoint", "--abandon-epoch")
	report, _ := runCommand(t, nil, append([]string{"check"}, p.captureArgs()...)...)
	expectPhrases(t, report, "has lost its checkpoint")
}

func TestAddedPartitionsMoveNoRow(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	capture := p.capture("--partitions", "2")
	p.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 0), (2, 0), (3, 0), (4, 0), (5, 0), (6, 0), (7, 0), (8, 0)")
	p.awaitCapture()
	must(t, capture.Stop())
	answers, err := p.admin().UpdatePartitions(t.Context(), 7, p.namespace.Data(p.name))
	must(t, err)
	must(t, answers.Error())
	p.exec("UPDATE t SET v = 1")
	p.capture()
	p.loader()
	p.verify()
}

func TestTheWatermarkAdvancesOnAnIdlePrimaryAndNotOnAStalledReplica(t *testing.T) {
	t.Parallel()
	primary := newPipe(t, ownMySQL(t, testbed.MySQLOptions{GTID: true}))
	primary.capture()
	replica := newPipe(t, ownMySQL(t, testbed.MySQLOptions{GTID: true}))
	replica.exec(fmt.Sprintf(`CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d, SOURCE_USER = '%s', SOURCE_PASSWORD = '%s',
		SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1; CHANGE REPLICATION FILTER REPLICATE_WILD_IGNORE_TABLE = ('%s.%%'); CREATE TABLE local (v INT)`,
		primary.mysql.Port, testbed.CaptureUser, primary.mysql.CapturePassword, replica.name))
	replica.expectStop(replica.launchCapture(), "filters leave out "+replica.name+".local")
	replica.exec("CHANGE REPLICATION FILTER REPLICATE_WILD_IGNORE_TABLE = ()")
	replica.capture("--include", primary.name+".*")
	replica.exec("START REPLICA")
	primary.exec("CREATE TABLE t (v INT); INSERT INTO t VALUES (1)")
	replica.awaitCheckpoint(func(cp *tidemarkv1.Checkpoint) bool { return cp.GetGsn() == 3 })

	stalled := time.Now().UnixMicro()
	replica.exec("STOP REPLICA IO_THREAD; INSERT INTO local VALUES (1)")
	primary.awaitCheckpoint(func(cp *tidemarkv1.Checkpoint) bool { return cp.GetWatermark() > stalled+2e6 })
	if cp := last(replica.awaitCapture()); cp.GetWatermark() == 0 || cp.GetWatermark() >= stalled {
		t.Errorf("replication stalled at %d and the replica's checkpoint is %v", stalled, cp)
	}
}

func TestOneSourcesStopLeavesTheOthersRunning(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	other := ownMySQL(t, testbed.MySQLOptions{Stock: true})
	config := filepath.Join(t.TempDir(), "tidemark.yaml")
	must(t, os.WriteFile(config, fmt.Appendf(nil, "include: ['%s.*']\nsources:\n  - {name: main, url: '%s'}\n  - {name: other, url: '%s'}\n",
		p.name, p.mysql.SourceURL(), other.SourceURL()), 0o600))
	capture := p.ready(p.launch("capture", append(p.kafkaArgs(), "--config", config)...))
	p.loader()
	must(t, capture.Signal(syscall.SIGSTOP))
	must(t, other.RunScript(t.Context(), strings.NewReader(fmt.Sprintf(`CREATE DATABASE %[1]s; USE %[1]s; CREATE TABLE u (id INT PRIMARY KEY, v INT);
		INSERT INTO u VALUES (1, 1); SET sql_log_bin = 0; ALTER TABLE u ADD w INT; SET sql_log_bin = 1;
		UPDATE u SET v = 2; ALTER TABLE u DROP v`, p.name))))
	must(t, capture.Signal(syscall.SIGCONT))
	eventually(t, func() error {
		if stopped, err := capture.Metric(t.Context(), "tidemark_capture_stopped"); stopped != 1 {
			return fmt.Errorf("%v sources have stopped: %w", stopped, err)
		}
		return nil
	})
	p.exec("CREATE TABLE t (v INT); INSERT INTO t VALUES (1)")
	p.verify()
	p.awaitQuery("SELECT source, count() FROM @.history WHERE op = 'INSERT' GROUP BY source ORDER BY source", "main\t1\nother\t1")
	expectPhrases(t, capture.Log(), "this source is not being captured", "--schema")
}
