package pipeline_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/verify"
)

func (p *pipe) verifyCommand(args ...string) (out string, code int) {
	p.t.Helper()
	all := append([]string{"verify", "--source", p.mysql.SourceURL(), "--clickhouse", p.clickhouse.URL(p.name)}, p.kafkaArgs()...)
	for _, arg := range args {
		all = append(all, strings.ReplaceAll(arg, "@", p.name))
	}
	return runCommand(p.t, nil, all...)
}

// verified requires an exit code, and returns the report.
func (p *pipe) verified(want int, args ...string) (report verify.Report) {
	p.t.Helper()
	out, code := p.verifyCommand(append(args, "--json")...)
	_, text, _ := strings.Cut(out, `{"verdict"`) // after any lines of progress
	if err := json.Unmarshal([]byte(`{"verdict"`+text), &report); code != want || err != nil {
		p.t.Fatalf("verify %v exits with %d, want %d:\n%.5000s", args, code, want, out)
	}
	return report
}

// expectFindings compares what a report lists with lines such as `t different ["1"] a,b`.
func expectFindings(t *testing.T, report verify.Report, want ...string) {
	t.Helper()
	var got []string
	for _, s := range report.Shards {
		if s.Reason != "" {
			got = append(got, s.Name.Table+" "+s.Reason)
		}
		for _, d := range s.Keys {
			var columns []string
			for _, c := range d.Columns {
				if d.Key == "" {
					c.Name = *cmp.Or(c.Source, c.Mirror, new("NULL"))
				}
				columns = append(columns, c.Name)
			}
			got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s %s %s", s.Name.Table, d.Kind, cmp.Or(d.Key, fmt.Sprint(d.Copies)), strings.Join(columns, ","))))
		}
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("verify found\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// storageOf returns the table beneath a mirror's views, and the stored name of a column of its first shard.
func (p *pipe) storageOf(table, column string) (storage, stored string) {
	p.t.Helper()
	store := p.mirrorStore()
	p.awaitMirrors(store, isWhole)
	t, err := store.Table(p.t.Context(), change.Name{Database: p.name, Table: table})
	must(p.t, err)
	return t.Storage(), t.StoredColumn(t.Shards[0], column)
}

const (
	unlogged    = "SET sql_log_bin = 0; "
	synchronous = " SETTINGS mutations_sync = 1"
)

func TestVerifyFindsOneCellInAMillionRows(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{GTID: true}))
	p.exec(unlogged + "CREATE TABLE t (id INT PRIMARY KEY, amount DECIMAL(9,2), note VARCHAR(20)); CREATE TEMPORARY TABLE a SELECT i FROM " + numbersBelow(1000) + ";" +
		"INSERT INTO t SELECT a.i * 1000 + n.i, n.i / 4, CONCAT('n', a.i) FROM a STRAIGHT_JOIN " + numbersBelow(1000) + " ORDER BY 1")
	p.capture("--start", "snapshot")
	p.loader(p.mirrorArgs()...)
	storage, amount := p.storageOf("t", "amount")
	p.query("ALTER TABLE " + storage + " UPDATE " + amount + " = " + amount + " + toDecimal32('0.01', 2) IN PARTITION (0, 0, 0) WHERE k0 = 654321" + synchronous)

	began := time.Now()
	out, code := p.verifyCommand("@.t")
	t.Logf("a million rows took %s", time.Since(began))
	if expectPhrases(t, out, "1 different, of 1000000 rows", `different ["654321"]  amount: "80.25" in MySQL, "80.26" in the mirror`); code != 1 {
		t.Fatalf("the exit code is %d", code)
	}

	p.exec(unlogged + "UPDATE t SET note = 'N7' WHERE id = 7000; INSERT INTO t VALUES (-1, 1, NULL); DELETE FROM t WHERE id = 999999")
	report := p.verified(0, "@.t", "--repair")
	expectFindings(t, report, `t different ["654321"] amount`, `t different ["7000"] note`, `t missing ["-1"]`, `t extra ["999999"]`)
	if s := report.Shards[0]; s.Verdict != verify.Repaired || *s.Repair != (verify.Repair{Reread: 3, Deleted: 1}) {
		t.Errorf("the repair is %s, %+v", s.Verdict, s.Repair)
	}
	p.expectQuery("SELECT groupArray(op || key) FROM (SELECT toString(op) AS op, key FROM @.history WHERE gsn > 1000000 ORDER BY op, key)",
		`['DELETE["999999"]','SNAPSHOT["-1"]','SNAPSHOT["654321"]','SNAPSHOT["7000"]']`)
	p.expectQuery("SELECT groupArray((id, amount, note)) FROM (FROM @_@.t SELECT * WHERE id IN (-1, 7000, 654321, 999999) ORDER BY id)",
		"[(-1,1,NULL),(7000,0,'N7'),(654321,80.25,'n654')]")
}

func TestMatrixVerifyRaisesNoFalseAlarmUnderWrites(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Stock: true, Args: []string{"--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0"}}))
	p.exec("CREATE TABLE t (k VARCHAR(20) PRIMARY KEY, n INT, note VARCHAR(9)); CREATE TABLE bag (v INT);" +
		"INSERT INTO t SELECT CONCAT(IF(i % 2, 'K', 'k'), i), 0, '' FROM " + numbersBelow(1000) + "; INSERT INTO t VALUES ('hot', 0, ''), ('warm', 0, '');" +
		"INSERT INTO bag SELECT i % 50 FROM " + numbersBelow(300))
	p.capture("--start", "snapshot")
	loader := p.loader(p.mirrorArgs()...)
	p.awaitMirrors(p.mirrorStore(), isWhole)
	var stops []func()
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 0))
		stops = append(stops, p.keepWriting("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", func() string {
			// Each writer has keys of its own, so that none deadlocks.
			a, b := 3*random.IntN(333)+int(seed), 3*random.IntN(333)+int(seed)
			statements := []string{
				"UPDATE t SET n = n + 1 WHERE k = 'hot'", "UPDATE t SET n = n + 1 WHERE k = 'warm'", fmt.Sprintf("UPDATE t SET n = n + 1 WHERE k = 'k%d'", a),
				fmt.Sprintf("UPDATE IGNORE t SET k = 'K%d' WHERE k = 'k%d'", a, b), fmt.Sprintf("DELETE FROM t WHERE k = 'k%d'", a), fmt.Sprintf("REPLACE INTO t VALUES ('k%d', 1, 'new')", a),
				fmt.Sprintf("INSERT INTO bag VALUES (%d)", a%50), fmt.Sprintf("DELETE FROM bag WHERE v = %d LIMIT 1", a%50), fmt.Sprintf("UPDATE bag SET v = %d WHERE v = %d LIMIT 1", a%50, b%50),
			}
			return statements[random.IntN([]int{9, 6, 6}[seed])]
		}))
	}
	var pauses sync.WaitGroup
	defer pauses.Wait()
	pauses.Go(func() {
		for range 3 {
			_ = loader.Signal(syscall.SIGSTOP)
			time.Sleep(1500 * time.Millisecond)
			_ = loader.Signal(syscall.SIGCONT)
			time.Sleep(700 * time.Millisecond)
		}
	})
	for _, rate := range []string{"700", "0", "2000"} {
		for _, s := range p.verified(0, "@.*", "--rate", rate).Shards {
			if s.Lagging == 0 {
				t.Errorf("no row of %s changed while it was compared, so nothing is shown", s.Name)
			}
		}
	}

	// An update that logs only n never heals note, however often it comes.
	for _, stop := range stops {
		stop()
	}
	p.keepWriting("SET binlog_row_image = MINIMAL", func() string { return "UPDATE t SET n = n + 1 WHERE k IN ('hot', 'warm')" })
	p.exec(unlogged + "UPDATE t SET note = 'x' WHERE k = 'hot'")
	expectFindings(t, p.verified(1, "@.t"), `t different ["hot"] note`)
	expectFindings(t, p.verified(0, "@.t", "--repair"), `t different ["hot"] note`)
}

func TestMatrixVerifyIsNotFooled(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec(`SET sql_mode = 'ALLOW_INVALID_DATES';
		CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9), b VARCHAR(9), f FLOAT, d DOUBLE, day DATE, ` + "`_key` BLOB" + `);
		INSERT INTO t SELECT i, 'a', 'b', 16777215, 0.1, '2019-02-30', x'FF' FROM ` + numbersBelow(20) + `;
		UPDATE t SET a = NULL WHERE id = 1; UPDATE t SET a = 'z' WHERE id = 5;
		CREATE TABLE names (k VARCHAR(9) PRIMARY KEY); INSERT INTO names VALUES ('a'), ('B'), ('é"');
		CREATE TABLE bag (v VARCHAR(9)); INSERT INTO bag VALUES ('x'), ('x'), ('y'), (NULL);
		CREATE TABLE most (id INT PRIMARY KEY, v INT); INSERT INTO most SELECT i, 0 FROM ` + numbersBelow(1000) + `; INSERT INTO most SELECT id + 1000, 0 FROM most;
		CREATE TABLE part_1 (id INT PRIMARY KEY, v DECIMAL(5,1), at DATE); INSERT INTO part_1 VALUES (1, 1.5, '0000-00-00'), (2, 2, '9999-12-31');
		CREATE TABLE part_2 (id BIGINT PRIMARY KEY, v DECIMAL(9,3), at DATETIME(2), more INT); INSERT INTO part_2 VALUES (1, 1.125, '2020-01-01 00:00:00', 1)`)
	p.capture("--start", "snapshot", "--shards", "auto")
	p.loader(p.mirrorArgs()...)
	p.awaitMirrors(p.mirrorStore(), isWhole)
	if report := p.verified(0, "@.*"); len(report.Shards) != 6 {
		t.Fatalf("verify compared %+v", report.Shards)
	}

	p.exec(unlogged + `SET sql_mode = 'ALLOW_INVALID_DATES';
		UPDATE t SET a = '' WHERE id = 1; UPDATE t SET a = 'b', b = 'a' WHERE id = 2; UPDATE t SET a = 'ab', b = '' WHERE id = 3;
		UPDATE t SET a = 'z' WHERE id = 4; UPDATE t SET a = 'a' WHERE id = 5; UPDATE t SET a = 'A' WHERE id = 6; UPDATE t SET a = 'a ' WHERE id = 7;
		UPDATE t SET f = 16777214 WHERE id = 8; UPDATE t SET d = 0.10000000000000002 WHERE id = 9; UPDATE t SET day = '2019-02-31' WHERE id = 10;
		UPDATE t SET day = NULL WHERE id = 11; UPDATE t SET _key = x'FE' WHERE id = 12;
		UPDATE names SET k = 'A' WHERE k = 'a';
		DELETE FROM bag WHERE v = 'x'; INSERT INTO bag VALUES ('y'), ('y');
		UPDATE most SET v = 1; DELETE FROM most WHERE id = 5;
		UPDATE part_2 SET v = 1.126; CREATE TABLE part_3 LIKE part_1; INSERT INTO part_3 VALUES (1, 1, NULL)`)
	want := []string{
		`t different ["1"] a`, `t different ["2"] a,b`, `t different ["3"] a,b`, `t different ["4"] a`, `t different ["5"] a`, `t different ["6"] a`, `t different ["7"] a`,
		`t different ["8"] f`, `t different ["9"] d`, `t different ["10"] day`, `t different ["11"] day`, `t different ["12"] _key`,
		`names missing ["A"]`, `names extra ["a"]`, "bag extra 2 x", "bag missing 2 y", `part_2 different ["1"] v`, "part_3 the mirror lacks this table",
	}
	expectFindings(t, p.verified(0, "@.t", "@.names", "@.bag", "@.part", "--repair"), want...)
	most := p.verified(0, "@.most", "--repair", "--max-keys", "3").Shards[0]
	if most.Different != 1999 || most.Extra != 1 || len(most.Keys) != 3 || *most.Repair != (verify.Repair{Snapshot: true, Deleted: 1}) {
		t.Errorf("with most rows different, verify gives %+v, %+v", most, most.Repair)
	}
	selected, err := oracle.Select(t.Context(), p.mysql.DB, p.name)
	must(t, err)
	store := p.mirrorStore()
	if diff := oracle.Diff(selected, p.mirroredRows(store, p.awaitMirrors(store), p.name)); diff != "" {
		t.Errorf("after the repair:\n%s", diff)
	}

	p.exec(unlogged + "ALTER TABLE names ADD c INT; ALTER TABLE part_2 DROP more; DROP TABLE part_3")
	out, code := p.verifyCommand("@.names", "@.part")
	if expectPhrases(t, out, "the mirror lacks the column c", "MySQL lacks the column more", "MySQL has no such table", "1 equal, 3 different"); code != 1 {
		t.Errorf("the exit code is %d", code)
	}
	p.exec("DROP TABLE IF EXISTS part_3")
	p.verified(0, "@.names", "@.part", "--repair")
}

func TestVerifyAcceptsEveryValueCase(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture("--start", "snapshot")
	p.loader(p.mirrorArgs()...)
	for _, kind := range []string{"values", "keys"} {
		cases, err := oracle.LoadCases(kind)
		must(t, err)
		for _, c := range cases {
			if !slices.Contains(unsupportedCases[p.mysql.Flavour], c.Name) {
				p.runCase(c)
			}
		}
	}
	if report := p.verified(0, "@*.*"); len(report.Shards) < 20 {
		t.Errorf("verify compared only %d tables", len(report.Shards))
	}
}

func TestVerifyMendsTheMirrorsStorage(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec("CREATE TABLE t_1 (id INT PRIMARY KEY, v INT, w INT); CREATE TABLE t_2 LIKE t_1; INSERT INTO t_1 SELECT i, i, i FROM " + numbersBelow(9))
	p.capture("--start", "snapshot", "--shards", "auto")
	sums := aggregates{"sums": "SELECT COUNT(*) AS n, SUM(v) AS v FROM @.t"}
	p.loader(append(p.mirrorArgs(), p.declare(sums)...)...)
	storage, v := p.storageOf("t", "v")
	for id, replaced := range []string{
		"version + 1000 AS version, -1 AS " + v, "id + 1 AS id", "77 AS k0", `'nonsense' AS key, id + 1 AS id`, "shard + 1 AS shard, id + 1 AS id",
	} {
		p.query(fmt.Sprintf("INSERT INTO %s SELECT * REPLACE (%s) FROM (SELECT * FROM %[1]s WHERE sign = 0 AND k0 = %[3]d)", storage, replaced, id))
	}
	p.query("ALTER TABLE " + storage + " DELETE WHERE sign = 0 AND k0 = 8" + synchronous)
	expectFindings(t, p.verified(0, "@.t", "--repair"), `t_1 different ["0"] v`, `t_1 extra ["1"]`, `t_1 extra ["2"]`, "t_1 extra nonsense", `t_1 missing ["8"]`,
		" the mirror has rows that belong to none of its shards")
	p.expectQuery("SELECT count(), sum(id), sum(v) FROM @_@.t", "9\t36\t36")
	p.awaitQuery("SELECT n, v FROM @_@.sums", "9\t36")

	p.query("ALTER TABLE " + storage + " DROP COLUMN " + v)
	p.verified(2, "@.t")
	p.verified(0, "@.t", "--repair")
	p.expectQuery("SELECT count(), sum(id), sum(v) FROM @_@.t", "9\t36\t36")
}

func TestVerifySaysWhenItCannotTell(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t SELECT i, 0 FROM " + numbersBelow(200))
	expect := func(code int, phrase string, args ...string) {
		t.Helper()
		out, got := p.verifyCommand(args...)
		if expectPhrases(t, out, phrase); got != code {
			t.Errorf("verify %v exits with %d, want %d:\n%s", args, got, code, out)
		}
	}
	expect(2, "has no mirrors", "@.t")
	p.capture("--start", "latest")
	loader := p.loader(p.mirrorArgs()...)
	p.awaitMirrors(p.mirrorStore())
	expect(2, "no mirrored table is named", "@.t", "@.absent")
	expect(2, "must be database.table", "t")
	expect(2, "cannot tell: the mirror", "@.t", "--wait", "2s")
	expect(0, "repair: a snapshot", "@.t", "--repair")

	// After a gap, quality asks for every table that it has heard of.
	p.askCapture(&tidemarkv1.SnapshotRequest{Shards: []*tidemarkv1.TableName{{Database: p.name, Table: "gone"}}})
	p.awaitMirrors(p.mirrorStore())
	expect(0, "equal: 200 rows", "@.*", "--wait", "5s")

	// Each lands while MySQL is read.
	for _, ddl := range []string{"ALTER TABLE t ADD c INT DEFAULT 5", "CREATE TABLE u LIKE t; INSERT INTO u SELECT id + 1, 1, 1 FROM t; RENAME TABLE t TO old, u TO t"} {
		var altering sync.WaitGroup
		altering.Go(func() {
			time.Sleep(1500 * time.Millisecond)
			if err := p.mysql.RunScript(t.Context(), strings.NewReader(ddl), "--database="+p.name); err != nil {
				t.Error(err)
			}
		})
		expect(0, "equal: 200 rows", "@.t", "--rate", "100")
		altering.Wait()
	}

	loader.Kill()
	p.exec("UPDATE t SET v = 9")
	expect(2, "cannot tell: the mirror has not caught up", "@.t", "--wait", "1s")
}

func TestVerifyOnAnIdleReplica(t *testing.T) {
	t.Parallel()
	p, replica := replicatedPipe(t)
	primary := p.mysql
	p.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 2)")
	must(t, replica.CatchUp(t.Context(), primary))
	p.mysql = replica
	p.capture("--start", "snapshot")
	p.loader(p.mirrorArgs()...)
	p.awaitQuery("SELECT count() FROM system.tables WHERE database = '@_@' AND name = 't'", "1")
	p.verified(0, "@.t")
	p.execIn(p.name, "SET GLOBAL super_read_only = OFF; "+unlogged+"UPDATE t SET v = 0 WHERE id = 2")
	expectFindings(t, p.verified(0, "@.t", "--repair"), `t different ["2"] v`)
}

func TestQualityVerifiesOnSchedule(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 2); CREATE TABLE other LIKE t")
	p.capture("--start", "snapshot")
	p.loader(p.mirrorArgs()...)
	p.awaitMirrors(p.mirrorStore(), isWhole)
	p.exec(unlogged + "UPDATE t SET v = 7 WHERE id = 2")
	schedule := func(every string, more ...string) *judge {
		return p.quality(append(more, "--source", p.mysql.SourceURL(), "--verify", p.name+".t="+every)...)
	}
	awaitOutput := func(j *judge, phrase string, args ...string) (out string) {
		t.Helper()
		eventually(t, func() error {
			if out = j.command(0, args...); !strings.Contains(out, phrase) {
				return fmt.Errorf("%q is not in:\n%s", phrase, out)
			}
			return nil
		})
		return out
	}

	first, second := schedule("1h", "--auto-repair=false"), schedule("1h", "--auto-repair=false")
	for _, j := range []*judge{first, second} {
		expectPhrases(t, awaitOutput(j, "different  "+p.name+".t: 1 different, of 2 rows", "status"), "VERIFIED")
	}
	now := time.Now()
	first.await("needs_operator", "t", now, "&stage=mirror")
	first.expect("needs_operator", "t", now, "&stage=mirror", "differs from MySQL")
	first.await("ready", "t", now, "")
	first.await("ready", "other", now, "&stage=mirror")
	_, metrics, err := first.get("/metrics")
	must(t, err)
	expectPhrases(t, string(metrics), `tidemark_quality_verified_tables{verdict="different"} 1`, `tidemark_quality_open_incidents{kind="differs",source="main"} 1`)

	p.verified(0, "@.t", "--repair")
	second.await("ready", "t", time.Now(), "&stage=mirror")
	if runs := strings.Count(first.Log()+second.Log(), "\tverified\t"); runs != 1 {
		t.Errorf("two replicas verified %d times", runs)
	}
	first.Kill()
	second.Kill()

	p.exec(unlogged + "DELETE FROM t WHERE id = 1")
	repairing := schedule("1s")
	p.awaitQuery("SELECT groupArray((id, v)) FROM @_@.t", "[(2,7)]")
	p.awaitQuery("SELECT uniqExact(id) FROM @.quality_incidents WHERE state = 'resolved'", "2")
	repairing.await("ready", "t", time.Now(), "&stage=mirror")
}
