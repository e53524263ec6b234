package importing_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

func TestFromAFolderToSQLInOneCommand(t *testing.T) {
	t.Parallel()
	dir := folder(t, fullServer.record(t, "CREATE DATABASE queried; CREATE TABLE queried.t (v TEXT); INSERT INTO queried.t VALUES ('a\\tb\x1b'), (NULL)")...)
	dataDir := filepath.Join(t.TempDir(), "it's data")
	stdout, stderr, err := tidemark(t, "import", dir, "--data-dir", dataDir,
		"--query", "SELECT row, JSONExtract(after, 'v', 'Nullable(String)') AS v FROM history WHERE op = 'INSERT' ORDER BY gsn;")
	if want := "row  v\n0    a\\tb\\x1b\n1    NULL\n"; err != nil || stdout != want || !strings.Contains(stderr, "Added 4 changes") {
		t.Fatalf("got %v and %q, want %q\n%s", err, stdout, want, stderr)
	}

	binary, err := testbed.Binary()
	must(t, err)
	server, err := testbed.StartProcess(testbed.ProcessOptions{
		Path: binary, Args: []string{"import", "--data-dir", dataDir, "--serve"}, LogFile: filepath.Join(t.TempDir(), "log"),
	})
	must(t, err)
	t.Cleanup(server.Kill)
	eventually(t, "--serve", func() bool { return server.Exited() || strings.Contains(server.Log(), "Other clients") })
	password, err := os.ReadFile(filepath.Join(dataDir, "clickhouse", "password"))
	must(t, err)
	if strings.Contains(server.Log(), string(password)) {
		t.Error("the password was printed")
	}
	if _, err := exec.LookPath("curl"); err != nil {
		t.Log("the printed command is not tried, as curl is absent")
	} else if answer, err := exec.CommandContext(t.Context(), "sh", "-c", regexp.MustCompile(`curl .*`).FindString(server.Log())).CombinedOutput(); !strings.Contains(string(answer), "queried") {
		t.Errorf("the command in %q gave %v and %q", server.Log(), err, answer)
	}
	must(t, server.Stop())
}

func TestAQuerysValuesArePrintedAsJSON(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	rows, err := json.Marshal(h.load("", "--query", `SELECT 'what?' AS a, NULL AS b, [1, 2] AS c, 0 / 0 AS d, toDecimal32(1.5, 2) AS e, toInt128(7) AS f,
		toDateTime64('2020-01-02 03:04:05.000006', 6, 'UTC') AS g, map('k', ('x', 1)) AS h, toNullable(true) AS i`).Rows)
	must(t, err)
	expect(t, "rows", string(rows), `[{"a":"what?","b":null,"c":[1,2],"d":"NaN","e":"1.5","f":7,"g":"2020-01-02T03:04:05.000006Z","h":{"k":["x",1]},"i":true}]`)
	expect(t, "rows of a statement", len(h.load("", "--query", "CREATE VIEW mine AS SELECT 1").Rows), 0)
	refusal(t, h.args("--query", "SELECT nothing FROM history"), "the query failed", "nothing")
}
