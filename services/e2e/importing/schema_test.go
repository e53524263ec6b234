package importing_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
)

// dump returns the path of what mysqldump prints of a database's schema.
func (l *logger) dump(t *testing.T, database string) string {
	t.Helper()
	client := l.ClientCommand()
	text, err := exec.CommandContext(t.Context(), filepath.Join(filepath.Dir(client[0]), "mysqldump"), client[1], "--no-data", "--skip-lock-tables", "--databases", database).Output()
	must(t, err)
	return filepath.Join(folder(t, logFile{"schema.sql", text}), "schema.sql")
}

func TestMatrixFilesWithoutColumnNamesTakeThemFromADumpOrAServer(t *testing.T) {
	t.Parallel()
	stockServer.record(t, `CREATE DATABASE nameless CHARSET latin1;
		CREATE TABLE nameless.t (id INT UNSIGNED PRIMARY KEY, state ENUM('new', 'paid'), note VARCHAR(10));
		CREATE TABLE nameless.altered (a INT, b INT)`)
	atStart := stockServer.dump(t, "nameless")
	files := stockServer.record(t, "INSERT INTO nameless.t VALUES (4000000000, 'new', 'café')",
		"CREATE TABLE nameless.later (x SET('p', 'q')); INSERT INTO nameless.later VALUES ('p,q'); UPDATE nameless.t SET state = 'paid'",
		// The columns change places, which their types cannot show.
		"INSERT INTO nameless.altered VALUES (1, 2)", "ALTER TABLE nameless.altered MODIFY b INT FIRST; INSERT INTO nameless.altered (a, b) VALUES (3, 4)")
	atEnd, want := stockServer.dump(t, "nameless"), stockServer.selectAll(t, "nameless")
	early, all := folder(t, files[0].as(t, "z.gz"), files[1].as(t, "a")), folder(t, files...)
	wantEarly := map[string][]oracle.Row{"t": want["t"], "later": want["later"]}

	h := newHistory(t)
	refusal(t, h.args(early), "nameless.t", "--schema")
	h.expect("SELECT count() FROM @.history", "0")
	h.load("imported imported", early, "--schema", atStart)
	h.replaysTo(wantEarly, inLogOrder)
	h.load("unchanged unchanged imported imported", all, "--schema", atStart)
	h.replaysTo(want, inLogOrder)
	h.expectEachOnce()
	h.expect("SELECT JSONExtractRaw(exact, 'columns') FROM @.history WHERE op = 'DDL' AND table = 'altered'", `[{"was":"b"},{"was":"a"}]`)

	for _, later := range [][]string{{"--schema", atEnd, "--schema-as-of", "end"}, {"--source", stockServer.SourceURL()}} {
		h := newHistory(t)
		h.load("imported imported", append(later, early)...)
		h.replaysTo(wantEarly, inLogOrder)
		// Today's columns are never applied to yesterday's rows.
		refusal(t, h.args(append(later, all)...), "nameless.altered", "--schema")
		h.replaysTo(wantEarly, inLogOrder)
	}
}

func TestMatrixAnXATransactionIsImportedWithTheFileThatCommitsIt(t *testing.T) {
	t.Parallel()
	var files []logFile
	fullServer.alone(t, func() {
		conn, err := fullServer.DB.Conn(t.Context())
		must(t, err)
		defer conn.Close()
		for _, script := range []string{
			"CREATE DATABASE xa; CREATE TABLE xa.t (id INT PRIMARY KEY); XA START 'x'; INSERT INTO xa.t VALUES (1); XA END 'x'; XA PREPARE 'x'",
			"XA COMMIT 'x'; INSERT INTO xa.t VALUES (2)",
		} {
			_, err := conn.ExecContext(t.Context(), script)
			must(t, err)
			files = append(files, fullServer.rotate(t))
		}
	})
	h := newHistory(t)
	h.load("imported", folder(t, files[0].as(t, "first.gz")))
	h.expect("SELECT count() FROM @.history WHERE op = 'INSERT'", "0")
	expect(t, "added", h.load("unchanged imported", folder(t, files[0].as(t, "first.gz"), files[1])).Added, 2)
	h.replaysTo(fullServer.selectAll(t, "xa"), inLogOrder)
	h.expectEachOnce()
}
