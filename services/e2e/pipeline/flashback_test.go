package pipeline_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

// undoer is a whole pipeline, from which to undo changes.
type undoer struct {
	*pipe
	judge *judge
}

func (p *pipe) undoer(env []string, captureArgs ...string) undoer {
	p.ready(p.launchWith(env, "capture", p.captureArgs(captureArgs...)...))
	p.loader()
	return undoer{p, p.quality("--auto-heal=false")}
}

// mark returns an instant after all that has been committed, and before what follows.
func (r undoer) mark() string {
	tick := time.Millisecond
	if r.mysql.Flavour == testbed.MariaDB { // which logs whole seconds
		tick = time.Second
	}
	next := time.Now().Add(time.Millisecond + tick).Truncate(tick)
	time.Sleep(time.Until(next) + time.Millisecond)
	return next.Add(-time.Microsecond).Format(time.RFC3339Nano)
}

// damage runs a script, and returns the flags that choose its changes.
func (r undoer) damage(script string) []string {
	r.t.Helper()
	from := r.mark()
	r.exec(script)
	return []string{"--from", from, "--to", r.mark()}
}

func (r undoer) flashback(wantCode int, tables string, flags ...string) (out string) {
	r.t.Helper()
	args := append([]string{
		"flashback", strings.ReplaceAll(tables, "@", r.name), "--source", r.mysql.SourceURL(), "--clickhouse", r.clickhouse.URL(r.name),
		"--quality", "http://" + r.judge.Addr, "--out", r.t.TempDir(), "--wait", "60s",
	}, flags...)
	var code int
	eventually(r.t, func() error {
		if out, code = runCommand(r.t, nil, args...); strings.Contains(out, "no source captures") {
			return fmt.Errorf("quality has not heard of the table: %s", out)
		}
		return nil
	})
	if code != wantCode {
		r.t.Fatalf("flashback %s %v exits with %d, want %d:\n%s", tables, flags, code, wantCode, out)
	}
	return out
}

type undoScript struct {
	Files   []string
	Scripts []struct{ Shards []map[string]any }
}

func (r undoer) script(tables string, flags ...string) (s undoScript) {
	r.t.Helper()
	must(r.t, json.Unmarshal([]byte(r.flashback(0, tables, append(flags, "--json")...)), &s))
	return s
}

// apply runs a script with the mysql client, from a connection whose settings are all against it.
func (r undoer) apply(s undoScript) (string, error) {
	r.t.Helper()
	script, err := os.ReadFile(s.Files[0])
	must(r.t, err)
	command := append(r.mysql.ClientCommand(), "--default-character-set=latin1", "--skip-column-names",
		"--init-command=SET sql_mode = 'TRADITIONAL,NO_BACKSLASH_ESCAPES,ANSI,PAD_CHAR_TO_FULL_LENGTH', time_zone = '+05:30', sql_safe_updates = 1, autocommit = 0")
	client := exec.CommandContext(r.t.Context(), command[0], command[1:]...)
	client.Stdin = bytes.NewReader(script)
	out, err := client.CombinedOutput()
	return string(out), err
}

func (r undoer) mustApply(s undoScript) {
	r.t.Helper()
	if out, err := r.apply(s); err != nil {
		r.t.Fatalf("%v: %.2000s", err, out)
	}
}

func (r undoer) lines(query string) (lines []string) {
	r.t.Helper()
	var line string
	must(r.t, oracle.Query(r.t.Context(), r.mysql.DB, []any{&line}, func() error { lines = append(lines, line); return nil }, strings.ReplaceAll(query, "@", r.name)))
	return lines
}

func (r undoer) expectRows(query string, want ...string) {
	r.t.Helper()
	if got := r.lines(query); !slices.Equal(got, want) {
		r.t.Errorf("%s gives %q, want %q", query, got, want)
	}
}

// state is MySQL's own account of some databases: each table's checksum, and its rows.
func (r undoer) state(databases []string) (checksums map[change.Name]string, rows map[string][]oracle.Row) {
	r.t.Helper()
	checksums, rows = map[change.Name]string{}, map[string][]oracle.Row{}
	for _, database := range databases {
		tables, err := oracle.Select(r.t.Context(), r.mysql.DB, database)
		must(r.t, err)
		for table := range tables {
			var checksum string
			name := change.Name{Database: database, Table: table}
			must(r.t, r.mysql.DB.QueryRowContext(r.t.Context(), "CHECKSUM TABLE "+mysql.QuoteTable(name)).Scan(new(string), &checksum))
			checksums[name], rows[name.String()] = checksum, tables[table]
		}
	}
	return checksums, rows
}

// undoAndRedo has a script undone and made again.
func (r undoer) undoAndRedo(databases []string, tables, script string) {
	r.t.Helper()
	expect := func(what string, checksums map[change.Name]string, rows map[string][]oracle.Row) {
		gotChecksums, gotRows := r.state(databases)
		if diff := oracle.Diff(rows, gotRows); diff != "" || !maps.Equal(gotChecksums, checksums) {
			maps.DeleteFunc(gotChecksums, func(name change.Name, sum string) bool { return checksums[name] == sum })
			r.t.Fatalf("after the %s, the checksums of %v differ: %s", what, gotChecksums, diff)
		}
	}
	checksums, rows := r.state(databases)
	period := r.damage(script)
	damagedChecksums, damagedRows := r.state(databases)
	if maps.Equal(checksums, damagedChecksums) {
		r.t.Fatal("the checksums do not show the damage")
	}
	undo, redo := r.script(tables, period...), r.script(tables, append(period, "--redo")...)
	r.mustApply(undo)
	expect("undo", checksums, rows)
	r.mustApply(redo)
	expect("redo", damagedChecksums, damagedRows)
}

func TestFlashbackOfEveryValueCase(t *testing.T) {
	t.Parallel()
	r := newPipe(t, sharedMySQL).undoer(nil)
	var databases []string
	for name, c := range loadCases(t, "values", "keys") {
		if !slices.Contains(unsupportedCases[r.mysql.Flavour], name) {
			databases = append(databases, r.runCase(c))
		}
	}
	if r.mysql.Flavour != testbed.MariaDB {
		databases = append(databases, r.name)
		r.exec(`CREATE TABLE doubles (j JSON); INSERT INTO doubles VALUES (JSON_ARRAY(1.0931948284910293e17, 123456789.12345679e0, 'é\\', NULL, TRUE)), ('"1e5"'),
			(JSON_OBJECT('t', TIME'-01:02:03.4', 'at', TIMESTAMP'2027-01-02 03:04:05.6', '', JSON_OBJECT()))`)
	}
	slices.Sort(databases)
	random, script := rand.New(rand.NewPCG(7, 7)), "SET sql_mode = '';\n"
	for _, database := range databases {
		for _, table := range r.lines("SELECT table_name FROM information_schema.tables WHERE table_schema = '" + database + "' ORDER BY 1") {
			name := mysql.QuoteTable(change.Name{Database: database, Table: table})
			for _, column := range r.lines("SELECT column_name FROM information_schema.columns WHERE table_schema = '" + database + "' AND table_name = '" + table +
				"' AND is_nullable = 'YES' AND extra NOT LIKE '% GENERATED%' ORDER BY 1") {
				script += fmt.Sprintf("UPDATE %s SET %s = NULL WHERE RAND(%d) < 0.4;\n", name, mysql.QuoteName(column), random.IntN(1e6))
			}
			script += fmt.Sprintf("DELETE FROM %s WHERE RAND(%d) < 0.5; DELETE FROM %[1]s;\n", name, random.IntN(1e6))
		}
	}
	r.undoAndRedo(databases, "@*.*", script)
}

func TestFlashbackOfSakila(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{}))
	p.loadSakila()
	// Its triggers would write film_text a second time, and stamp rows anew.
	r := p.undoer(nil, "--include", "sakila.*")
	for _, trigger := range r.lines("SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = 'sakila'") {
		r.exec("DROP TRIGGER sakila." + trigger)
	}
	r.undoAndRedo([]string{"sakila"}, "sakila.*", `USE sakila;
		UPDATE film SET rating = 'R', special_features = 'Trailers', rental_rate = rental_rate * 2, description = NULL WHERE RAND(1) < 0.3;
		DELETE FROM payment WHERE RAND(2) < 0.7; UPDATE payment SET payment_id = payment_id + 20000 WHERE RAND(3) < 0.1;
		BEGIN; DELETE FROM film_actor WHERE actor_id < 20; DELETE FROM actor WHERE actor_id < 20; COMMIT;
		INSERT INTO actor (first_name, last_name) SELECT last_name, first_name FROM actor WHERE RAND(4) < 0.2;
		UPDATE staff SET picture = REVERSE(picture), password = NULL; UPDATE address SET phone = LOWER(address) WHERE RAND(5) < 0.5 AND LENGTH(address) < 20;
		UPDATE rental SET return_date = NULL WHERE RAND(6) < 0.1`)
}

func TestFlashbackScenarios(t *testing.T) {
	t.Parallel()
	r := newPipe(t, sharedMySQL).undoer(nil)

	r.exec(`CREATE TABLE equal (f FLOAT, s VARCHAR(5), n INT) COLLATE utf8mb4_general_ci; INSERT INTO equal VALUES (0.1, 'A', NULL), (0.1, 'a', NULL)`)
	r.mustApply(r.script("@.equal", r.damage("INSERT INTO equal VALUES (0.1, 'a', NULL)")...))
	r.expectRows("SELECT s FROM @.equal ORDER BY HEX(s)", "A", "a")

	r.exec("SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'; CREATE TABLE `ex;\n'act` (id INT AUTO_INCREMENT PRIMARY KEY, s VARCHAR(20), b BLOB, x BIT(3), d DATE, p GEOMETRY, " +
		"made TIMESTAMP DEFAULT CURRENT_TIMESTAMP, g INT AS (LENGTH(s)) STORED); INSERT INTO `ex;\n'act` (id, s, b, x, d, p, made) VALUES " +
		`(0, 'd:\\new''s', x'00FF27', 5, '0000-00-00', ST_GeomFromText('POINT(10 20)', 4326), '2011-01-01')`)
	r.undoAndRedo([]string{r.name}, "@.ex*", "DELETE FROM `ex;\n'act`")

	r.exec("CREATE TABLE moved (id INT PRIMARY KEY, v CHAR(1)); INSERT INTO moved VALUES (1, 'b'), (2, 'a'), (7, 'c')")
	period := r.damage("UPDATE moved SET id = id + 1 ORDER BY id DESC")
	r.mustApply(r.script("@.moved", append(period, "--key", "8")...))
	r.expectRows("SELECT CONCAT(id, v) FROM @.moved ORDER BY id", "2b", "3a", "7c")
	if out, err := r.apply(r.script("@.moved", append(period, "--skip-conflicts")...)); err != nil || strings.Count(out, "\n") != 1 || !strings.Contains(out, `.moved ["7"]`) {
		t.Errorf("the skipped rows are %q: %v", out, err)
	}
	r.expectRows("SELECT CONCAT(id, v) FROM @.moved ORDER BY id", "1b", "2a", "7c")

	r.exec(`CREATE TABLE edited (id INT PRIMARY KEY, a INT, b INT); INSERT INTO edited VALUES (1, 1, 1), (2, 1, 1); UPDATE edited SET a = 2; UPDATE edited SET b = 2 WHERE id = 1`)
	r.judge.await("ready", "edited", time.Now(), "")
	transaction := strings.Fields(r.query("SELECT gtid, uow FROM @.history WHERE table = 'edited' AND op = 'UPDATE' ORDER BY gsn LIMIT 1"))
	expectPhrases(t, r.flashback(0, "@.edited", "--gtid", transaction[0], "--preview", "--tz", "Asia/Shanghai"), `1 ["1"]`, "fire again", "--skip-conflicts", " CST")
	if out, err := r.apply(r.script("@.edited", "--uow", transaction[1])); err == nil || !strings.Contains(out, "conflict: the row of main/") {
		t.Errorf("a row that was edited since gives %q: %v", out, err)
	}
	r.expectRows("SELECT CONCAT(id, a, b) FROM @.edited ORDER BY id", "122", "221")

	r.exec(`CREATE TABLE parent (id INT PRIMARY KEY); CREATE TABLE child (p INT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE)`)
	undo := r.script("@.parent", r.damage("INSERT INTO parent VALUES (1)")...)
	r.exec("INSERT INTO child VALUES (1)")
	if out, err := r.apply(undo); err == nil || !strings.Contains(out, "conflict") {
		t.Errorf("deleting a parent that has gained a child gives %q: %v", out, err)
	}
	period = r.damage("DELETE FROM parent")
	expectPhrases(t, r.flashback(1, "@.parent", period...), r.name+".child", "--without-children")
	r.mustApply(r.script("@.parent", append(period, "--without-children")...))
	r.expectRows("SELECT id FROM @.parent", "1")
}

func TestFlashbackRefusesWhatItCannotUndo(t *testing.T) {
	t.Parallel()
	r := newPipe(t, sharedMySQL).undoer(nil)
	for i, c := range [][2]string{
		{"DELETE FROM @; ALTER TABLE @ CHANGE a b INT, CHANGE b a INT", "the column a was dropped or renamed"},
		{"DELETE FROM @; ALTER TABLE @ MODIFY a TINYINT", "converted from int to tinyint"},
		{"DELETE FROM @; DROP TABLE @; CREATE TABLE @ (id INT PRIMARY KEY, a INT, b INT)", "the table was replaced"},
		{"UPDATE @ SET a = 2; TRUNCATE @", "a TRUNCATE notice"},
		{"SET binlog_row_image = MINIMAL; DELETE FROM @", "logged only in part"},
		{"DO 0", "no such change"},
	} {
		table := fmt.Sprint("t", i)
		r.exec(strings.ReplaceAll("CREATE TABLE @ (id INT PRIMARY KEY, a INT, b INT); INSERT INTO @ VALUES (1, 1, 1)", "@", table))
		out := t.TempDir()
		expectPhrases(t, r.flashback(1, "@."+table, append(r.damage(strings.ReplaceAll(c[0], "@", table)), "--out", out)...), c[1])
		if left, _ := filepath.Glob(filepath.Join(out, "*")); left != nil {
			t.Errorf("a refusal left %s", left)
		}
	}
	expectPhrases(t, r.flashback(1, "@.t0", "--from", "1m", "--to", time.Now().Add(time.Hour).Format(time.RFC3339), "--wait", "0s"), "not proved whole")
	r.mustApply(r.script("@.t5", r.damage("DELETE FROM t5; ALTER TABLE t5 MODIFY a BIGINT, ADD c INT DEFAULT 4, ADD INDEX (b)")...))
	r.expectRows("SELECT CONCAT(id, a, b, c) FROM @.t5", "1114")
}

func TestFlashbackNeverWritesAProtectedValueBack(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	for _, table := range []string{"masked", "dropped", "hashed"} {
		p.exec(strings.ReplaceAll("CREATE TABLE @ (id INT PRIMARY KEY, n INT, secret TEXT); INSERT INTO @ VALUES (1, 1, 'clear')", "@", table))
	}
	r := p.undoer([]string{"TIDEMARK_HASH_KEY=" + strings.Repeat("0123456789abcdef", 4)},
		"--mask-column", p.name+".masked.secret", "--drop-column", p.name+".dropped.secret", "--hash-column", p.name+".hashed.secret")

	period := r.damage("UPDATE masked SET n = 2; UPDATE dropped SET n = 2; UPDATE hashed SET n = 2")
	expectPhrases(t, r.flashback(1, "@.masked", period...), "the column secret is masked")
	expectPhrases(t, r.flashback(1, "@.dropped", period...), "the column secret is dropped")
	r.mustApply(r.script("@.hashed", period...))
	r.expectRows("SELECT CONCAT(n, secret) FROM @.hashed", "1clear")

	for _, damage := range []string{"UPDATE hashed SET secret = 'other'", "DELETE FROM hashed"} {
		period := r.damage(damage)
		for _, flags := range [][]string{period, append(period, "--redo")} {
			expectPhrases(t, r.flashback(1, "@.hashed", flags...), "the column secret is hashed")
		}
	}
}
