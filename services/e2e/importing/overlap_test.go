package importing_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

func suggestedUntil(t *testing.T, message string) string {
	t.Helper()
	found := regexp.MustCompile(`--until (\S+)`).FindStringSubmatch(message)
	if found == nil {
		t.Fatalf("no --until is suggested in %q", message)
	}
	return found[1]
}

func TestMatrixAReplicasCopyOfTransactionsIsRefused(t *testing.T) {
	t.Parallel()
	for name, gtid := range map[string]bool{"with GTIDs": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			primary, replica := ownServer(t, testbed.MySQLOptions{GTID: gtid}), ownServer(t, testbed.MySQLOptions{GTID: gtid})
			must(t, replica.ReplicateFrom(t.Context(), primary.MySQL))
			pause := ""
			if primary.Flavour == testbed.MariaDB { // whose commit times are whole seconds
				pause = "; DO SLEEP(1)"
			}
			files := primary.record(t, "CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, v INT); INSERT INTO d.t VALUES (1, 1)"+pause,
				"UPDATE d.t SET v = 2; UPDATE d.t SET v = 3", "UPDATE d.t SET v = 4")
			must(t, replica.CatchUp(t.Context(), primary.MySQL))
			all := folder(t, replica.rotate(t).as(t, "replica.000001"))

			h := newHistory(t)
			h.load("imported", folder(t, files[1]))
			message := refusal(t, h.args(all), "overlaps history", "d.t", "--skip-overlap")
			h.expect("SELECT count() FROM @.history", "2")
			expect(t, "added", h.load("imported", all, "--until", suggestedUntil(t, message)).Added, 3)
			rest := h.load("continued", all, "--skip-overlap").Files[0]
			expect(t, "added and skipped", [2]uint64{rest.Added, rest.Skipped}, [2]uint64{1, 2})
			h.load("unchanged", all)
			h.replaysTo(primary.selectAll(t, "d"), "after")

			if message := refusal(t, h.args(folder(t, files[2])), "--skip-overlap"); strings.Contains(message, "--until") {
				t.Errorf("--until would import nothing, and is suggested: %s", message)
			}

			// The same GTIDs after a reset are other transactions.
			must(t, primary.ResetLogs(t.Context()))
			primary.exec(t, "UPDATE d.t SET v = 5; UPDATE d.t SET v = 6; UPDATE d.t SET v = 7")
			h.load("imported", folder(t, primary.rotate(t)))
			h.replaysTo(primary.selectAll(t, "d"), "after")
		})
	}
}

func TestImportBesideARunningUp(t *testing.T) {
	t.Parallel()
	server, dataDir := ownServer(t, testbed.MySQLOptions{GTID: true}), t.TempDir()
	server.exec(t, "CREATE DATABASE d; CREATE TABLE d.old (id INT); CREATE TABLE d.t (id INT); INSERT INTO d.old VALUES (1); DROP TABLE d.old; INSERT INTO d.t VALUES (1)")
	config := filepath.Join(t.TempDir(), "tidemark.yaml")
	must(t, os.WriteFile(config, fmt.Appendf(nil, "sources:\n- name: live\n  url: %s\n", server.SourceURL()), 0o600))
	up, err := testbed.StartService(filepath.Join(t.TempDir(), "log"), "up", "--config", config, "--data-dir", dataDir, "--start", "latest")
	must(t, err)
	t.Cleanup(up.Kill)
	must(t, up.AwaitReady(t.Context()))
	ready := func(table string) (string, error) {
		stdout, stderr, err := tidemark(t, "ready", table, "--data-dir", dataDir, "--until", time.Now().Format(time.RFC3339Nano), "--wait", patience.String())
		return stdout + stderr, err
	}
	server.exec(t, "INSERT INTO d.t VALUES (2)")
	if answer, err := ready("d.t"); err != nil {
		t.Fatal(answer)
	}

	args := []string{"--data-dir", dataDir, folder(t, server.current(t))}
	refusal(t, append(args, "--name", "live"), "live source")
	until := suggestedUntil(t, refusal(t, args, "overlaps history", "source live"))
	s := importing(t, append(args, "--until", until, "--query", "SELECT source, table, after FROM history WHERE op = 'INSERT' ORDER BY time")...)
	expect(t, "history", fmt.Sprint(s.Rows),
		`[map[after:{"id":"1"} source:import table:old] map[after:{"id":"1"} source:import table:t] map[after:{"id":"2"} source:live table:t]]`)

	// Quality neither waits for the imported source nor vouches for its tables.
	if answer, err := ready("d.t"); err != nil {
		t.Error(answer)
	}
	if answer, err := ready("d.old"); err == nil {
		t.Errorf("a table that was only imported is ready: %s", answer)
	}
	if status, _, err := tidemark(t, "status", "--data-dir", dataDir); err != nil || strings.Contains(status, "import") || !strings.Contains(status, "No incident") {
		t.Errorf("%v; the status is:\n%s", err, status)
	}
}
