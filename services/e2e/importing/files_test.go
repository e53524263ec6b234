package importing_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
)

// workload returns a random workload as five scripts.
func workload(seed int64, database string) (scripts []string) {
	statements := oracle.RandomWorkload(seed, database)
	for some := range slices.Chunk(statements, len(statements)/5+1) {
		scripts = append(scripts, strings.Join(some, ";\n"))
	}
	return scripts
}

func TestMatrixFilesUnderAnyNamesReplayToSelectAndAreImportedOnce(t *testing.T) {
	t.Parallel()
	for name, server := range map[string]*logger{"full": fullServer, "stock": stockServer} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			files := server.record(t, append(workload(1, "shuffled"), "")...)
			want := server.selectAll(t, "shuffled")
			h := newHistory(t)
			first := h.load("imported imported imported imported imported empty", folder(t,
				files[0].as(t, "binlog.1000000"), files[1].as(t, "z.gz"), files[2].as(t, "binlog.000002.zst"), files[3].as(t, "binlog.000001"),
				files[3].cut(len(files[3].data)/2).as(t, "a shorter copy"), files[4].as(t, "it's.gz"), files[4].as(t, "it's"), files[5],
				logFile{"binlog.index", []byte("./binlog.000001\n")}, logFile{"notes.txt", []byte("not a log")}, logFile{"nothing", nil}))
			h.replaysTo(want, inLogOrder)
			h.expectEachOnce()
			h.expect("SELECT count() FROM @.history", fmt.Sprint(first.Added))
			expect(t, "warnings", first.warnings(), "")
			h.expect("SELECT file FROM @.history ORDER BY epoch DESC LIMIT 1", files[4].name)

			again := h.load("unchanged unchanged unchanged unchanged unchanged empty", folder(t, files...))
			expect(t, "added", again.Added, 0)
			expect(t, "held", again.Changes, first.Added)
			expect(t, "warnings", again.warnings(), "")
			h.expectEachOnce()

			// As when rows expire: the check fails, and the same command mends history.
			h.query(fmt.Sprintf("DELETE FROM @.history_rows WHERE epoch = %d", first.Files[2].Epoch))
			if h.replay(want, inLogOrder) == nil {
				t.Fatal("history replays without one file's rows")
			}
			h.load("unchanged unchanged imported unchanged unchanged empty", folder(t, files...))
			h.replaysTo(want, inLogOrder)
			h.expectEachOnce()
		})
	}
}

func TestMatrixAMissingFileIsWarnedOfAndCanBeAddedLater(t *testing.T) {
	t.Parallel()
	for name, server := range map[string]*logger{"full": fullServer, "stock": stockServer} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			files := server.record(t, "CREATE DATABASE holed; CREATE TABLE holed.t (id INT PRIMARY KEY, v INT); INSERT INTO holed.t VALUES (1, 1)",
				"UPDATE holed.t SET v = 2", "UPDATE holed.t SET v = 3")
			h := newHistory(t)
			holed := folder(t, files[0].as(t, "b"), files[2].as(t, "a"))
			if server == stockServer { // the missing file may have altered the table
				refusal(t, h.args(holed), "holed.t", "files are missing between")
				expect(t, "warnings", h.load("unchanged imported imported", folder(t, files...)).warnings(), "")
			} else {
				warning := h.load("imported imported", holed).warnings()
				filled := h.load("unchanged imported unchanged", folder(t, files...))
				expect(t, "warnings", filled.warnings(), "")
				expect(t, "the warning", warning, "files are missing between "+filepath.Join(holed, "b")+" and this one, with the GTIDs "+filled.Files[1].GTIDs)
			}
			h.replaysTo(server.selectAll(t, "holed"), inLogOrder)
		})
	}
}

func TestAnotherFilterIsRefusedWithARemedyThatWorks(t *testing.T) {
	t.Parallel()
	dir := folder(t, fullServer.record(t, `CREATE DATABASE sifted; CREATE TABLE sifted.a_1 (id INT PRIMARY KEY); CREATE TABLE sifted.b (id INT PRIMARY KEY);
		BEGIN; INSERT INTO sifted.b VALUES (1); INSERT INTO sifted.a_1 VALUES (2); COMMIT`)...)
	h := newHistory(t)
	h.load("imported", dir, "--include", "sifted.a*", "--shards", "sifted.a_*=sifted.a")
	h.expect("SELECT table, shard_table FROM @.history WHERE op = 'INSERT'", "a\ta_1")
	refusal(t, h.args(dir), "--include 'sifted.a*'", "no filter", "another --name", "--skip-overlap")
	refusal(t, h.args(dir, "--name", "second"), "overlaps history", "source import", "sifted.a_1")
	h.expect("SELECT count() FROM @.history WHERE source = 'second'", "0")
	h.load("imported", dir, "--name", "second", "--skip-overlap")
	h.expect("SELECT source, op, shard_table FROM @.history ORDER BY position", strings.Join([]string{
		"import\tDDL\t", "import\tDDL\ta_1", "second\tDDL\tb", "second\tINSERT\tb", "import\tINSERT\ta_1",
	}, "\n"))
	h.load("", "--query", "DELETE FROM history_rows WHERE source IN ('import', 'second')")
	expect(t, "added afresh", h.load("imported", dir).Added, 5)

	apart := newHistory(t)
	apart.load("imported", dir, "--include", "sifted.a*")
	apart.load("imported", dir, "--exclude", "sifted.a*", "--name", "second")
	apart.expect("SELECT count() FROM @.history", "5")
}

func TestBadArgumentsAreRefusedBeforeAnythingIsWritten(t *testing.T) {
	t.Parallel()
	dir := folder(t, logFile{"binlog.index", []byte("./binlog.000001\n")})
	h := newHistory(t)
	for words, args := range map[string][]string{
		"name the binlog files": {},
		"no binlog in":          {dir},
		"not a binary log":      {filepath.Join(dir, "binlog.index")},
		"no such file":          {filepath.Join(dir, "absent")},
		"live source":           {dir, "--name", "main"},
		"letters, digits":       {dir, "--name", "it's"},
		"database.table":        {dir, "--include", "shop"},
		"RFC 3339":              {dir, "--until", "yesterday"},
		"start or end":          {dir, "--schema-as-of", "now"},
		"--schema FILE":         {dir, "--schema-as-of", "end"},
		"leave one of them out": {dir, "--serve"},
	} {
		refusal(t, h.args(args...), words)
	}
	h.expect("EXISTS DATABASE @", "0")
	refusal(t, []string{"--query", "SELECT 1"}, "nothing has been imported")
}
