package pipeline_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// each runs tests side by side in one pipeline, where each has tables of its own.
func (r undoer) each(tests map[string]func(r undoer)) {
	for name, test := range tests {
		r.t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, j := *r.pipe, *r.judge
			p.t, j.t = t, t
			test(undoer{&p, &j})
		})
	}
}

func (r undoer) mustFail(s undoScript, phrase string) {
	r.t.Helper()
	if out, err := r.apply(s); err == nil || !strings.Contains(out, phrase) {
		r.t.Errorf("the script gives %q and %v, want a failure with %q", out, err, phrase)
	}
}

// family makes a table, and one that refers to it. Parents 1 and 2 are there, and the first has a child.
func (r undoer) family(name, action string) {
	r.t.Helper()
	r.exec(strings.ReplaceAll("CREATE TABLE @ (id INT PRIMARY KEY, v INT); INSERT INTO @ VALUES (1, 0), (2, 0);"+
		"CREATE TABLE @_child (p INT, CONSTRAINT @_key FOREIGN KEY (p) REFERENCES @ (id) "+action+"); INSERT INTO @_child VALUES (1)", "@", name))
}

func TestFlashbackAndForeignKeys(t *testing.T) {
	t.Parallel()
	newPipe(t, sharedMySQL).undoer(nil).each(map[string]func(undoer){
		"an update cleared children": func(r undoer) {
			r.family("cleared", "ON UPDATE SET NULL")
			r.mustApply(r.script("@.cleared", r.damage("UPDATE cleared SET v = 1")...))
			period := r.damage("UPDATE cleared SET id = 5 WHERE id = 1")
			expectPhrases(r.t, r.flashback(1, "@.cleared", period...), "cleared_child", "--without-children")
			r.exec("INSERT INTO cleared_child VALUES (5)")
			r.mustFail(r.script("@.cleared", append(period, "--without-children")...), "conflict")
			r.expectRows("SELECT p FROM @.cleared_child WHERE p IS NOT NULL", "5")
		},
		"an update cleared grandchildren": func(r undoer) {
			r.family("far", "ON UPDATE CASCADE")
			r.exec("ALTER TABLE far_child ADD UNIQUE (p); CREATE TABLE far_grandchild (p INT, FOREIGN KEY (p) REFERENCES far_child (p) ON UPDATE SET NULL)")
			expectPhrases(r.t, r.flashback(1, "@.far", r.damage("UPDATE far SET id = 5 WHERE id = 1")...), "far_grandchild", "--without-children")
		},
		"children follow an update back": func(r undoer) {
			r.family("followed", "ON UPDATE CASCADE")
			r.mustApply(r.script("@.followed", r.damage("UPDATE followed SET id = 5 WHERE id = 1")...))
			r.expectRows("SELECT p FROM @.followed_child", "1")
		},
		"the key is gone since": func(r undoer) {
			r.family("freed", "ON DELETE CASCADE")
			period := r.damage("DELETE FROM freed")
			r.exec("ALTER TABLE freed_child DROP FOREIGN KEY freed_key")
			expectPhrases(r.t, r.flashback(1, "@.freed", period...), "freed_child", "--without-children")
		},
		"a redo meets later children": func(r undoer) {
			r.family("again", "ON DELETE CASCADE")
			period := r.damage("DELETE FROM again WHERE id = 2")
			r.exec("INSERT INTO again VALUES (2, 0); INSERT INTO again_child VALUES (2)")
			r.mustFail(r.script("@.again", append(period, "--redo")...), "conflict")
			r.mustApply(r.script("@.again", append(period, "--redo", "--without-children")...))
			r.expectRows("SELECT p FROM @.again_child", "1")
		},
		"a row is its own parent": func(r undoer) {
			r.exec("CREATE TABLE tree (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE)")
			undo := r.script("@.tree", r.damage("INSERT INTO tree VALUES (1, 1), (2, 1), (3, NULL)")...)
			r.exec("INSERT INTO tree VALUES (4, 1)")
			r.mustFail(undo, "conflict")
			r.exec("DELETE FROM tree WHERE id = 4")
			r.mustApply(undo)
			r.expectRows("SELECT id FROM @.tree")
		},
	})
}

func TestFlashbackOfTablesThatChangedSince(t *testing.T) {
	t.Parallel()
	newPipe(t, sharedMySQL).undoer(nil).each(map[string]func(undoer){
		"a new column was written": func(r undoer) {
			r.exec("CREATE TABLE grown (id INT PRIMARY KEY, v INT)")
			period := r.damage("INSERT INTO grown VALUES (1, 0), (2, 0); UPDATE grown SET v = 1; DELETE FROM grown WHERE id = 2")
			r.exec(`ALTER TABLE grown ADD c INT DEFAULT 4, ADD at TIMESTAMP NULL ON UPDATE CURRENT_TIMESTAMP, ADD token DOUBLE DEFAULT (1 + v);
				ALTER TABLE grown CHANGE c d INT DEFAULT 5; UPDATE grown SET d = 9, at = at`)
			r.judge.await("ready", "grown", time.Now(), "")
			expectPhrases(r.t, r.flashback(0, "@.grown", append(period, "--preview")...), "the column token")
			undo := r.script("@.grown", period...)
			r.mustFail(undo, "conflict")
			r.exec("UPDATE grown SET d = 4, at = at")
			r.mustApply(undo)
			r.expectRows("SELECT id FROM @.grown")
		},
		"history has not heard of the DDL": func(r undoer) {
			r.exec("CREATE TABLE quiet (id INT PRIMARY KEY, e ENUM('a', 'b')); INSERT INTO quiet VALUES (1, 'a')")
			period := r.damage("DELETE FROM quiet")
			r.exec("SET sql_log_bin = 0; ALTER TABLE quiet MODIFY e ENUM('b', 'a')")
			expectPhrases(r.t, r.flashback(1, "@.quiet", period...), "the column e", "enum('b','a')")
		},
		"a column is narrowed after the script is written": func(r undoer) {
			r.exec("SET sql_mode = ''; CREATE TABLE narrow (v VARCHAR(9), e ENUM('a')); INSERT INTO narrow VALUES ('too long', 'a'), ('', 'wrong')")
			undo := r.script("@.narrow", r.damage("DELETE FROM narrow")...)
			r.exec("ALTER TABLE narrow MODIFY v VARCHAR(3)")
			r.mustFail(undo, "too long")
		},
		"DDL that changes no column": func(r undoer) {
			r.exec("CREATE TABLE kept (id INT PRIMARY KEY, v CHAR(3) CHARSET latin1) ENGINE = MyISAM; INSERT INTO kept VALUES (1, 'é ')")
			period := r.damage("UPDATE kept SET v = 'É'; CREATE TABLE IF NOT EXISTS kept (id INT); OPTIMIZE TABLE kept; CREATE INDEX i ON kept (v); ALTER TABLE kept COMMENT 'c'")
			r.mustApply(r.script("@.kept", period...))
			r.expectRows("SELECT HEX(v) FROM @.kept", "E9")
		},
	})
}

func TestFlashbackOfOddRequests(t *testing.T) {
	t.Parallel()
	newPipe(t, sharedMySQL).undoer(nil, "--shards", "auto").each(map[string]func(undoer){
		"shards with equal keys, of which one is generated": func(r undoer) {
			r.exec(`CREATE TABLE orders_0 (v INT, id INT AS (v * 2) STORED PRIMARY KEY); CREATE TABLE orders_1 (id INT PRIMARY KEY, v INT);
				INSERT INTO orders_0 (v) VALUES (1), (2); INSERT INTO orders_1 VALUES (2, 7), (4, 8)`)
			period := r.damage("UPDATE orders_0 SET v = v + 10; DELETE FROM orders_1")
			r.mustApply(r.script("@.orders", append(period, "--key", "2")...))
			r.expectRows("SELECT v FROM @.orders_0 UNION ALL SELECT v FROM @.orders_1 ORDER BY 1", "1", "7", "12")
		},
		"a flag is empty": func(r undoer) {
			r.exec("CREATE TABLE blank (id INT)")
			period := r.damage("INSERT INTO blank VALUES (1)")
			for _, flag := range []string{"--gtid=", "--uow=0", "--source-name="} {
				expectPhrases(r.t, r.flashback(1, "@.blank", append(period, flag)...), "leave it out")
			}
		},
		"names that the client or a terminal would act on": func(r undoer) {
			r.exec("SET sql_mode = NO_BACKSLASH_ESCAPES;\nCREATE TABLE slash (`a\\\n-- b\\g` INT, `/* c\\` INT) ENGINE = MyISAM; INSERT INTO slash VALUES (1, 2)")
			r.mustApply(r.script("@.slash", r.damage("DELETE FROM slash")...))
			r.expectRows("SELECT COUNT(*) FROM @.slash", "1")
			r.exec("CREATE TABLE control (`\x1b[2J` INT)")
			expectPhrases(r.t, r.flashback(1, "@.control", r.damage("INSERT INTO control VALUES (1)")...), "control character")

			r.exec("CREATE TABLE listed (k VARCHAR(9) CHARSET utf8mb4 PRIMARY KEY)")
			undo := r.script("@.listed", append(r.damage("INSERT INTO listed VALUES (_utf8mb4 x'c29b324a')"), "--skip-conflicts")...)
			r.mustApply(undo)
			if out, err := r.apply(undo); err != nil || !strings.Contains(out, "u009b2J") {
				r.t.Errorf("the skipped rows are %q: %v", out, err)
			}
		},
		"large rows, and XA": func(r undoer) {
			r.exec("CREATE TABLE large (id INT PRIMARY KEY, b LONGBLOB, s LONGTEXT CHARSET latin1); INSERT INTO large VALUES (1, REPEAT(x'00FF', 1e6), REPEAT('é', 1e6))")
			const checksum = "SELECT CONCAT(id, SHA2(b, 256), SHA2(s, 256)) FROM @.large"
			want := r.lines(checksum)
			r.mustApply(r.script("@.large", r.damage("XA START 'large'; UPDATE large SET b = REVERSE(b), s = ''; XA END 'large'; XA PREPARE 'large'; XA COMMIT 'large'")...))
			r.expectRows(checksum, want...)
		},
	})
}

func TestFlashbackTakesNoRepairForAChange(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	capture := p.capture()
	p.loader("--mirror", p.name+".t")
	r := undoer{p, p.quality()}
	r.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT); CREATE TABLE keyless (v INT); INSERT INTO t VALUES (1, 1), (2, 2); INSERT INTO keyless VALUES (1)")
	r.exec("SET sql_log_bin = 0; DELETE FROM t WHERE id = 1")
	from := r.mark()
	r.exec("DELETE FROM t; DELETE FROM keyless")
	r.judge.await("ready", "t", time.Now(), "&stage=mirror")
	if out, code := r.verifyCommand("@.t", "--repair"); !strings.Contains(out, "repaired: 1 extra") {
		t.Fatalf("verify exits with %d: %s", code, out)
	}
	r.requestSnapshot("keyless", new(tidemarkv1.SnapshotRequest))
	r.awaitQuery("SELECT countIf(op = 'TRUNCATE'), countIf(op = 'DELETE') FROM @.history", "1\t3")
	period := []string{"--from", from, "--to", r.mark()}
	expectPhrases(t, r.flashback(0, "@.t", append(period, "--preview")...), "found gone from "+p.name+".t (1)")
	r.mustApply(r.script("@.*", period...))
	r.expectRows("SELECT id FROM @.t UNION ALL SELECT v FROM @.keyless", "2", "1")

	// A period with a hole is ready once that is healed, but its changes are still missing.
	from, epoch := r.mark(), last(r.awaitCapture()).GetEpoch()
	must(t, capture.Stop())
	r.exec("INSERT INTO t VALUES (3, 3)")
	r.capture("--abandon-epoch", fmt.Sprint(epoch))
	r.exec("INSERT INTO t VALUES (4, 4)")
	r.judge.awaitHealed("@.t", "")
	expectPhrases(t, r.flashback(1, "@.t", "--from", from), "only healed at")
}

func TestFlashbackAcrossAColumnRuleThatIsAdded(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	capture := p.capture()
	p.loader()
	r := undoer{p, p.quality("--auto-heal=false")}
	r.exec("CREATE TABLE t (id INT PRIMARY KEY, secret TEXT); INSERT INTO t VALUES (1, 'clear')")
	period := r.damage("DELETE FROM t")
	r.script("@.t", period...)
	must(t, capture.Stop())
	r.capture("--mask-column", p.name+".t.secret")
	r.awaitQuery("SELECT count() FROM @.history WHERE op = 'DDL' AND table = 't'", "2")
	expectPhrases(t, r.flashback(1, "@.t", period...), "the column rule for secret")
}

func TestMatrixFlashbackRefusesAVersionedTable(t *testing.T) {
	t.Parallel()
	if sharedMySQL.Flavour != testbed.MariaDB {
		t.Skip("only MariaDB has them")
	}
	r := newPipe(t, sharedMySQL).undoer(nil)
	r.exec("CREATE TABLE t (id INT PRIMARY KEY) WITH SYSTEM VERSIONING; INSERT INTO t VALUES (1)")
	expectPhrases(t, r.flashback(1, "@.t", r.damage("DELETE FROM t")...), "system-versioned")
}
