package importing_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// manyRows inserts count rows, a multiple of 1,000, into a table (id INT).
func manyRows(table string, count int) string {
	return fmt.Sprintf(`INSERT INTO %s WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999)
		SELECT a.i * 1000 + b.i FROM n a, n b WHERE a.i < %d`, table, count/1000)
}

func TestAKilledImportLeavesNothingTwiceEvenUnderAnotherFilter(t *testing.T) {
	t.Parallel()
	const rows = 300_000
	dir := folder(t, fullServer.record(t, `CREATE DATABASE killed; CREATE TABLE killed.few (id INT); CREATE TABLE killed.many (id INT);
		INSERT INTO killed.few VALUES (1), (2);`+manyRows("killed.many", rows))...)
	binary, err := testbed.Binary()
	must(t, err)
	for _, again := range [][]string{{dir}, {dir, "--exclude", "killed.few"}} {
		h := newHistory(t)
		h.load("", "--query", "SELECT 1")
		// One worker that takes a second for each block is sure to be caught half-way.
		h.query("CREATE MATERIALIZED VIEW @.brake ENGINE = Null AS SELECT sleep(1) AS slept FROM @.history_rows")
		process, err := testbed.StartProcess(testbed.ProcessOptions{
			Path: binary, Args: append([]string{"import"}, h.args(dir)...), Env: []string{"GOMAXPROCS=1"}, LogFile: filepath.Join(t.TempDir(), "log"),
		})
		must(t, err)
		eventually(t, "the first block", func() bool { return process.Exited() || h.query("SELECT count() FROM @.history_rows") != "0" })
		process.Kill()
		h.query("DROP VIEW @.brake SYNC")
		h.expect(fmt.Sprintf("SELECT count() BETWEEN 1 AND %d, (SELECT writing FROM @.imports) FROM @.history", rows-1), "1\ttrue")

		h.load("imported", again...)
		h.expect("SELECT count(), uniqExact(after) FROM @.history WHERE table = 'many' AND op = 'INSERT'", fmt.Sprint(rows, "\t", rows))
		h.expect("SELECT count() FROM @.history WHERE table = 'few'", map[int]string{1: "3", 3: "0"}[len(again)])
		h.expectEachOnce()
	}
}

func TestMatrixAFileThatGrowsIsContinuedByWholeTransactions(t *testing.T) {
	t.Parallel()
	var bare, early, late, closed logFile
	fullServer.alone(t, func() {
		bare = fullServer.current(t)
		fullServer.exec(t, "CREATE DATABASE growing; CREATE TABLE growing.t (id INT); INSERT INTO growing.t VALUES (-1), (-2)")
		early = fullServer.current(t)
		fullServer.exec(t, manyRows("growing.t", 30_000)) // which takes several batches
		late = fullServer.current(t)
		fullServer.exec(t, "DELETE FROM growing.t WHERE id >= -1 AND id < 5")
		closed = fullServer.rotate(t)
	})
	h := newHistory(t)
	h.load("empty", folder(t, bare))
	h.load("empty", folder(t, early.cut(len(bare.data)+30)))
	expect(t, "changes", h.load("imported", folder(t, early.cut(len(early.data)-5))).Changes, 2)
	expect(t, "added", h.load("continued", folder(t, early)).Added, 2)

	cut := h.load("unchanged", folder(t, late.cut(len(late.data)-1000)))
	if !regexp.MustCompile("part-way.*still writing").MatchString(cut.warnings()) {
		t.Errorf("the warnings are %q", cut.warnings())
	}
	h.expect("SELECT count(), (SELECT position FROM @.imports) FROM @.history", fmt.Sprint("4\t", len(early.data)))
	h.expectEachOnce()

	expect(t, "added", h.load("continued", folder(t, closed.as(t, "renamed.zst"))).Added, 30_006)
	expect(t, "changes after an older copy", h.load("unchanged", folder(t, early)).Changes, 30_010)
	h.replaysTo(fullServer.selectAll(t, "growing"), inLogOrder)
	h.expectEachOnce()
}

func TestAFileIsNotContinuedUnderOtherNumbers(t *testing.T) {
	t.Parallel()
	var early, closed logFile
	stockServer.record(t, "CREATE DATABASE renumbered; CREATE TABLE renumbered.t (id INT PRIMARY KEY); INSERT INTO renumbered.t VALUES (1)")
	stockServer.alone(t, func() {
		stockServer.exec(t, "UPDATE renumbered.t SET id = 2")
		early = stockServer.current(t)
		stockServer.exec(t, "INSERT INTO renumbered.t VALUES (3), (4)")
		closed = stockServer.rotate(t)
	})
	// With a key the update is two changes, and without one it is one.
	schema := func(key string) string {
		return filepath.Join(folder(t, logFile{"schema.sql", []byte("CREATE DATABASE renumbered; CREATE TABLE renumbered.t (id INT NOT NULL" + key + ");")}), "schema.sql")
	}
	h := newHistory(t)
	h.load("imported", folder(t, early), "--schema", schema(" PRIMARY KEY"))
	refusal(t, h.args(folder(t, closed), "--schema", schema("")), "numbered differently", "same schema")
	h.expect("SELECT count() FROM @.history", "2")
	expect(t, "added", h.load("continued", folder(t, closed), "--schema", schema(" PRIMARY KEY")).Added, 2)
	h.expectEachOnce()
}

func TestDamageIsAnErrorWithItsOffsetAndASoundCopyCarriesOn(t *testing.T) {
	t.Parallel()
	sound := fullServer.record(t, `CREATE DATABASE damaged; CREATE TABLE damaged.t (v TEXT); INSERT INTO damaged.t VALUES ('one');
		BEGIN; INSERT INTO damaged.t VALUES ('two'); INSERT INTO damaged.t VALUES ('three'); COMMIT`)[0]
	at := bytes.Index(sound.data, []byte("three"))
	flipped := logFile{sound.name, slices.Clone(sound.data)}
	flipped.data[at] ^= 1
	whole := newHistory(t)
	whole.load("imported", folder(t, sound))
	offset := whole.query(`SELECT position FROM @.history WHERE after = '{"v":"three"}'`)
	eventStart, err := strconv.Atoi(offset)
	must(t, err)

	for _, bad := range []logFile{flipped, sound.cut(at), sound.cut(eventStart), sound.cut(at).as(t, sound.name+".gz")} {
		h := newHistory(t)
		message := refusal(t, h.args(folder(t, bad)), sound.name, "History has the 3 changes")
		want := offset
		if len(bad.data) == eventStart { // no event is at fault, so the offset is the transaction's
			want = h.query("SELECT position FROM @.imports")
		}
		if !strings.Contains(message, "offset "+want) {
			t.Errorf("want the offset %s in %q", want, message)
		}
		h.expect("SELECT after FROM @.history WHERE op = 'INSERT'", `{"v":"one"}`)
		h.load("continued", folder(t, bad.as(t, "bad"), sound))
		h.replaysTo(fullServer.selectAll(t, "damaged"), inLogOrder)
		h.expectEachOnce()
	}
}
