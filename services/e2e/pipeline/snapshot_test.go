package pipeline_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
)

var snapshotSeed = flag.Uint64("snapshot-seed", 1, "the seed of the writes during snapshots")

// numbersBelow is a derived table n with the column i, from 0 to below count, which is at most 1000.
func numbersBelow(count int) string {
	return fmt.Sprintf("(WITH RECURSIVE r (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM r WHERE i < %d) SELECT i FROM r) n", count-1)
}

// keepWriting runs statements on one connection until stop is called.
func (p *pipe) keepWriting(setup string, next func() string) (stop func()) {
	session := p.session(p.name)
	session.exec(setup)
	ctx, cancel := context.WithCancel(p.t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
			if _, err := session.conn.ExecContext(context.WithoutCancel(ctx), next()); err != nil {
				p.t.Error(err)
				return
			}
		}
	})
	stop = func() { cancel(); writer.Wait() }
	p.t.Cleanup(stop)
	return stop
}

func (p *pipe) awaitSnapshotRows(rows uint64) {
	p.t.Helper()
	eventually(p.t, func() error {
		ledger, err := p.ledger()
		for _, entry := range ledger {
			if slices.ContainsFunc(entry.GetCheckpoint().GetSnapshots().GetRunning(), func(s *tidemarkv1.Snapshot) bool { return s.GetRows() >= rows }) {
				return nil
			}
		}
		return fmt.Errorf("no snapshot has reached %d rows: %w", rows, err)
	})
}

func TestMatrixSnapshotsUnderWritesAndKills(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]testbed.MySQLOptions{"full metadata": {GTID: true}, "stock": {Stock: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, random := newPipe(t, ownMySQL(t, options)), rand.New(rand.NewPCG(*snapshotSeed, 0))
			const size = 300
			p.exec(strings.ReplaceAll(`CREATE TABLE a (id INT PRIMARY KEY, v INT); INSERT INTO a SELECT i, 0 FROM @;
				CREATE TABLE b (k VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, id INT, v INT); INSERT INTO b SELECT CONCAT(ELT(i % 3 + 1, 'a', 'É', 'Z'), i), i, 0 FROM @;
				CREATE TABLE c (e ENUM('z', 'm', 'b'), id INT, v INT, PRIMARY KEY (e, id)); INSERT INTO c SELECT i % 3 + 1, i, 0 FROM @;
				CREATE TABLE keyless (id INT, v INT); INSERT INTO keyless SELECT i DIV 2, 0 FROM @;
				CREATE TABLE minimal (id INT PRIMARY KEY, v INT, w INT, rest INT); INSERT INTO minimal SELECT i, 0, 0, i FROM @;
				CREATE TABLE nothing (id INT PRIMARY KEY)`, "@", numbersBelow(size)))
			stopFull := p.keepWriting("DO 0", func() string {
				table, id := []string{"a", "b", "c", "keyless"}[random.IntN(4)], random.IntN(size)
				switch random.IntN(8) {
				case 0:
					return fmt.Sprintf("DELETE FROM %s WHERE id = %d LIMIT 1", table, id)
				case 1:
					return fmt.Sprintf("UPDATE IGNORE %s SET id = %d WHERE id = %d", table, random.IntN(size), id)
				case 2:
					return fmt.Sprintf("UPDATE b SET k = %s(k) WHERE id = %d", []string{"UPPER", "LOWER"}[id%2], id)
				case 3:
					return fmt.Sprintf("INSERT IGNORE INTO a VALUES (%d, 0); INSERT INTO keyless VALUES (%[1]d, 0)", id)
				default:
					return fmt.Sprintf("UPDATE %s SET v = v + 1 WHERE id %% 20 = %d", table, id%20)
				}
			})
			turn := 0
			stopMinimal := p.keepWriting("SET binlog_row_image = MINIMAL", func() string {
				turn++
				return fmt.Sprintf("UPDATE minimal SET %c = %d WHERE id %% 11 = %d", "vw"[turn%2], turn, turn%11)
			})
			args := []string{"--start", "snapshot", "--snapshot-chunk-rows", "10", "--snapshot-rate", "300", "--snapshot-parallel", "3"}
			capture := p.capture(args...)
			for _, rows := range []uint64{20, 80, 140} {
				p.awaitSnapshotRows(rows)
				capture.Kill()
				capture = p.capture(args...)
			}
			p.awaitSnapshots(func(s *tidemarkv1.Snapshot) bool { return snapshotIsOver(s) || s.GetTable().GetTable() == "keyless" })
			stopFull()
			stopMinimal()
			p.loader()
			e := p.verifyCopy()
			for _, s := range snapshotsIn(e.ledger) {
				if s.GetState() != tidemarkv1.Snapshot_STATE_DONE || !s.GetFirst() || len(s.GetDefinition()) == 0 {
					t.Errorf("a snapshot ended as %v", s)
				}
			}
			// A kill repeats no row, and the snapshot gave the same definitions as the stream.
			p.expectQuery("SELECT count() - uniqExact(table, key) FROM @.history WHERE op = 'SNAPSHOT' AND key != ''", "0")
			p.expectQuery("SELECT uniqExact(table_version), uniqExactIf(table, op = 'SNAPSHOT') FROM @.history WHERE table_version != 0", "5\t5")
		})
	}
}

func TestEveryCaseSnapshotted(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{GTID: true}))
	mariaDB := p.mysql.Flavour == testbed.MariaDB
	cases := loadCases(t, "values", "transactions", "keys", "schema", "unlogged")
	maps.DeleteFunc(cases, func(name string, c oracle.Case) bool {
		return slices.Contains(unsupportedCases[p.mysql.Flavour], name) || mariaDB && strings.Contains(c.SQL, "gtid_next")
	})
	for _, c := range cases {
		p.runCase(c)
	}
	if !mariaDB {
		p.exec("SET GLOBAL time_zone = '+05:30', GLOBAL show_gipk_in_create_table_and_information_schema = OFF")
	}
	p.ready(p.launchWith([]string{"TZ=America/New_York"}, "capture", p.captureArgs("--start", "snapshot", "--snapshot-chunk-rows", "2")...))
	p.loader()
	p.awaitSnapshots(snapshotIsOver)
	e := p.gather()
	must(t, e.check())
	for name, c := range cases {
		if mariaDB { // the recorded rows are MySQL's
			var err error
			c.Want, err = oracle.Select(t.Context(), p.mysql.DB, p.caseDatabase(name))
			must(t, err)
		}
		if err := e.replaysTo(p.caseDatabase(name), c.Want); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	p.expectQuery("SELECT DISTINCT op FROM @.history", "SNAPSHOT")
}

func TestMatrixSnapshotsFollowDDL(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	for _, table := range []string{"a_altered", "b_rekeyed", "c_renamed", "d_dropped", "e_truncated", "f_queued"} {
		p.exec(fmt.Sprintf("CREATE TABLE %s (id INT PRIMARY KEY, v INT NOT NULL); INSERT INTO %[1]s SELECT i, 1000 - i FROM %s", table, numbersBelow(200)))
	}
	args := []string{"--start", "snapshot", "--snapshot-parallel", "5"}
	capture := p.capture(append(args, "--snapshot-rate", "10")...)
	p.awaitSnapshotRows(2)
	p.exec(`ALTER TABLE a_altered ADD INDEX (v); ALTER TABLE b_rekeyed DROP PRIMARY KEY, ADD PRIMARY KEY (v); RENAME TABLE c_renamed TO moved, f_queued TO c_renamed;
		DROP TABLE d_dropped; TRUNCATE e_truncated; INSERT INTO e_truncated VALUES (7, 7)`)
	p.awaitCapture()
	capture.Kill()
	p.capture(args...)
	p.loader()
	p.awaitSnapshots(snapshotIsOver)
	e := p.gather()
	must(t, e.check())
	// Each table's rows are all among those that its last snapshot covers.
	for _, s := range snapshotsIn(e.ledger) {
		table := s.GetTable().GetTable()
		if gone := table == "d_dropped" || table == "f_queued"; gone != (s.GetState() == tidemarkv1.Snapshot_STATE_CANCELLED) {
			t.Errorf("a snapshot ended as %v", s)
		} else if !gone && table != "e_truncated" {
			p.expectQuery(fmt.Sprintf("SELECT count(), uniqExact(key) FROM @.history WHERE op = 'SNAPSHOT' AND table = '%s' AND gsn > %d AND gsn <= %d",
				table, s.GetBeginGsn(), s.GetEndGsn()), "200\t200")
		}
	}
	p.expectQuery("SELECT countIf(table = 'moved'), countIf(table = 'a_altered') FROM @.history WHERE op = 'SNAPSHOT'", "200\t200")
	p.expectQuery(`SELECT DISTINCT key FROM @.history WHERE table = 'e_truncated' AND key != '' AND gsn > (SELECT gsn FROM @.history WHERE op = 'TRUNCATE')`, `["7"]`)
}

func (p *pipe) expectSnapshotCommand(wantCode int, phrase string, args ...string) {
	p.t.Helper()
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "@", p.name)
	}
	out, code := runCommand(p.t, nil, slices.Concat([]string{"snapshot"}, p.kafkaArgs(), args)...)
	if !strings.Contains(strings.Join(strings.Fields(out), " "), strings.ReplaceAll(phrase, "@", p.name)) || code != wantCode {
		p.t.Errorf("snapshot %q gave the code %d and\n%s\nwant %d and %q", args, code, out, wantCode, phrase)
	}
}

func TestTheSnapshotCommandAddsRedoesAndCancels(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.fillTables(50, "t", "later", "wider", "secret")
	p.expectSnapshotCommand(1, "no source has started", "@.t")
	args := append(p.kafkaArgs(), "--source", p.mysql.SourceURL(), "--include", p.name+".t", "--exclude", "*.secret")
	capture := p.ready(p.launch("capture", args...))
	p.loader()
	p.awaitSnapshots(snapshotIsOver)
	p.expectSnapshotCommand(0, `{"snapshots":[{"source":"main","table":"@.t","shard":"@.t","state":"done","rows":50}]}`, "@.*", "--json")
	p.expectSnapshotCommand(0, "main @.later done 50", "@.later")
	p.expectSnapshotCommand(1, "@.secret is left out by --exclude", "@.secret")
	p.expectSnapshotCommand(1, "no source has a table @.typo", "@.typo")
	p.expectSnapshotCommand(1, "must be database.table", "t")
	p.expectSnapshotCommand(0, "main @.later", "@.later", "--rate", "1", "--no-wait")
	p.expectSnapshotCommand(0, "main @.later cancelled", "@.later", "--cancel")
	p.expectSnapshotCommand(1, "no snapshot of @.later is queued", "@.later", "--cancel")

	// An added table stays, no request is followed twice, and wider patterns bring a snapshot.
	capture.Kill()
	p.exec("INSERT INTO later VALUES (50); DROP TABLE secret")
	p.ready(p.launch("capture", append(args, "--include", p.name+".wider")...))
	var reasons []string
	for _, s := range snapshotsIn(p.verifyCopy().ledger) {
		reasons = append(reasons, s.GetTable().GetTable()+": "+s.GetReason())
	}
	want := []string{"t: the first start", "t: an operator asked", "later: the patterns now include it", "later: an operator asked", "wider: the patterns now include it"}
	if !slices.Equal(reasons, want) {
		t.Errorf("the snapshots are %q, want %q", reasons, want)
	}
	p.awaitCheckpoint(func(cp *tidemarkv1.Checkpoint) bool { return len(cp.GetSnapshots().GetAnswered()) == 0 })
}

func (p *pipe) askCapture(request *tidemarkv1.SnapshotRequest) *tidemarkv1.SnapshotAnswer {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	client := p.client()
	ledger, err := control.Watch(ctx, kafka.Config{Brokers: []string{p.kafka.Addr}, Namespace: p.namespace}, client, p.source)
	must(p.t, err)
	defer ledger.Close()
	must(p.t, control.Ask(ctx, client, p.namespace, p.source, request))
	for {
		entry, err := ledger.Next(ctx)
		must(p.t, err)
		if len(entry.GetAnswers()) > 0 {
			return entry.GetAnswers()[0]
		}
	}
}

func TestRowsAreReadAgainByKey(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture()
	p.loader()
	p.exec(`CREATE TABLE t (k VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, v INT); CREATE TABLE keyless (v INT); SET sql_log_bin = 0;
		INSERT INTO t VALUES ('APPLE', 1), ('kept', 2), ('other', 3)`)
	ask := func(table string, rows ...*tidemarkv1.RereadRow) *tidemarkv1.SnapshotAnswer {
		return p.askCapture(&tidemarkv1.SnapshotRequest{Shards: []*tidemarkv1.TableName{{Database: p.name, Table: table}}, Rows: rows})
	}
	answer := ask("t", &tidemarkv1.RereadRow{Key: `["apple"]`, Last: `{"k":"apple","v":null}`}, &tidemarkv1.RereadRow{Key: `["kept"]`, Last: `{"k":"kept","v":"0"}`},
		&tidemarkv1.RereadRow{Key: `["never"]`}, &tidemarkv1.RereadRow{Key: `["old'"]`, Last: `{"gone":"1"}`})
	if answer.GetRows() != 2 || answer.GetDeleted() != 2 || answer.GetRefusal() != "" {
		t.Errorf("the answer is %v", answer)
	}
	for table, key := range map[string]string{"t": `["a","b"]`, "keyless": `["1"]`, "missing": `["1"]`} {
		if answer := ask(table, &tidemarkv1.RereadRow{Key: key, Last: "{}"}); answer.GetRefusal() == "" {
			t.Errorf("the key %s of %s was answered with %v", key, table, answer)
		}
	}
	e := p.gather()
	must(t, e.check())
	e.expectTrail(t, p.name, "DDL t, DDL keyless, DELETE t {k:apple,v:null}, DELETE t {k:old'}, SNAPSHOT t {k:APPLE,v:1}, SNAPSHOT t {k:kept,v:2}")
}

func TestALockedTableHoldsUpNeitherTheStreamNorOtherSnapshots(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec("CREATE TABLE a (id INT PRIMARY KEY); INSERT INTO a VALUES (1); CREATE TABLE b LIKE a; INSERT INTO b VALUES (2)")
	locker := p.session(p.name)
	locker.exec("LOCK TABLES a WRITE")
	p.capture("--start", "snapshot", "--snapshot-parallel", "1")
	p.loader()
	p.exec("INSERT INTO b VALUES (3)")
	p.awaitSnapshots(func(s *tidemarkv1.Snapshot) bool {
		return s.GetTable().GetTable() == "a" && s.GetProblem() != "" || s.GetTable().GetTable() == "b" && snapshotIsOver(s)
	})
	locker.exec("UNLOCK TABLES")
	p.verifyCopy()
}

func TestNoSnapshotBeginsThatCouldMissATable(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec(strings.ReplaceAll(`CREATE TABLE seen (id INT PRIMARY KEY); CREATE TABLE unseen LIKE seen; INSERT INTO seen VALUES (1); CREATE USER @ IDENTIFIED BY 'pw-of-@';
		GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO @; GRANT SELECT ON seen TO @`, "@", p.name))
	args := append(p.kafkaArgs(), "--source", fmt.Sprintf("mysql://%s:pw-of-%[1]s@%s", p.name, p.mysql.Addr), "--include")
	p.expectStop(p.launch("capture", append(args, p.name+".*")...), "lacks SELECT on all the tables that", "--start latest")
	p.ready(p.launch("capture", append(args, p.name+".seen")...))
	if all := p.awaitSnapshots(snapshotIsOver); len(all) != 1 || all[0].GetRows() != 1 {
		t.Errorf("the snapshots are %v", all)
	}
}
