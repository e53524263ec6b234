package pipeline_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

func TestAMistakeGivesOneMessageThatNamesIt(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	closed, err := testbed.FreeAddr()
	must(t, err)
	const secret = "wr#ng/p@ss$1"
	source, store := p.mysql.SourceURL(), p.clickhouse.URL(p.name)
	capture := func(more ...string) []string {
		return append([]string{"capture", "--listen", "127.0.0.1:0", "--log-level", "error"}, p.captureArgs(more...)...)
	}
	loader := func(url string) []string {
		return append([]string{"loader", "--listen", "127.0.0.1:0", "--log-level", "error", "--clickhouse", url}, p.kafkaArgs()...)
	}
	config := filepath.Join(t.TempDir(), "tidemark.yaml")
	must(t, os.WriteFile(config, []byte("kafka: x:1\nretension: 3d\n"), 0o600))
	for _, mistake := range []struct {
		want      string
		args, env []string
	}{
		{want: `refused the user "tidemark"`, args: capture("--source", strings.Replace(source, p.mysql.CapturePassword, secret, 1))},
		{want: `refused the user "tidemark"`, args: capture(), env: []string{"TIDEMARK_SOURCE_PASSWORD=" + secret}},
		{want: "cannot reach MySQL at " + closed, args: capture("--source", "mysql://u:"+secret+"@"+closed)},
		{want: "must look like mysql://", args: capture("--source", "mysql://u:"+secret+"@host:port")},
		{want: "cannot reach Kafka at " + closed, args: []string{"capture", "--listen", "127.0.0.1:0", "--log-level", "error", "--source", source, "--kafka", closed}},
		{want: "the password is wrong", args: loader(strings.Replace(store, p.clickhouse.Password, secret, 1))},
		{want: "cannot reach ClickHouse at " + closed, args: loader("clickhouse://u:" + secret + "@" + closed)},
		{want: "native port", args: loader("clickhouse://u:p@" + p.clickhouse.HTTPAddr)},
		{want: "did you mean --include?", args: capture("--inclde", "a.b")},
		{want: "did you mean TIDEMARK_NAMESPACE?", args: capture(), env: []string{"TIDEMARK_NAMESPAC=x"}},
		{want: `line 2: "retension" is not a setting here; did you mean retention?`, args: capture("--config", config)},
		{want: `start is "erliest"`, args: capture("--start", "erliest")},
		{want: `pattern "shop" must be database.table`, args: capture("--include", "shop")},
		{want: "choose another address with --listen", args: capture("--listen", p.mysql.Addr)},
	} {
		out, code := runCommand(t, mistake.env, mistake.args...)
		if code != 1 || !strings.Contains(out, mistake.want) || strings.Count(out, "\n") != 1 || strings.Contains(out, secret) {
			t.Errorf("want one line with %q and the exit code 1, got %d and:\n%s", mistake.want, code, out)
		}
	}
}

func TestCheckListsEveryProblemAndItsFixesWork(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Args: []string{"--binlog-row-metadata=MINIMAL", "--binlog-format=MIXED", "--sync-binlog=0"}}))
	p.exec("CREATE TABLE t (v INT PRIMARY KEY); CREATE USER weak IDENTIFIED BY 'p#a/s@s'")
	state := p.namespace.State(p.source)
	_, err := p.admin().CreateTopic(t.Context(), 1, 1, nil, state)
	must(t, err)
	args := append([]string{"check"}, p.captureArgs("--source", "mysql://weak:p#a/s@s@"+p.mysql.Addr)...)

	out, code := runCommand(t, nil, append(args, "--clickhouse", strings.Replace(p.clickhouse.URL(p.name), p.clickhouse.Password, "x", 1))...)
	expectPhrases(t, out, "binlog_format is 'MIXED'", "lacks REPLICATION SLAVE", "lacks REPLICATION CLIENT",
		"could expire a checkpoint", "cleanup.policy=compact", "the password is wrong", "transactional-id", p.name+"-loader", "lacks SELECT on the tables", "Problems: 6.")
	if code != 1 {
		t.Errorf("the exit code is %d", code)
	}
	for _, fix := range regexp.MustCompile(`fix  ((?:SET|GRANT).*)`).FindAllStringSubmatch(out, -1) {
		p.exec(fix[1])
	}
	p.expectStop(p.launchCapture(), state, "could expire a checkpoint")
	p.setTopic(state, "cleanup.policy", "compact")

	out, code = runCommand(t, nil, append(args, "--clickhouse", p.clickhouse.URL(p.name), "--json")...)
	var report struct {
		OK     bool
		Topics []struct{ Name string }
	}
	must(t, json.Unmarshal([]byte(out), &report))
	if code != 0 || !report.OK || len(report.Topics) != 8 || strings.Contains(out, `"problem"`) {
		t.Errorf("after the fixes, check exits with %d and prints %s", code, out)
	}
	topics, err := p.admin().ListTopics(t.Context())
	must(t, err)
	if topics.Has(p.namespace.Data(p.name)) || p.query("EXISTS DATABASE @") != "0" {
		t.Error("check created something")
	}
}

func TestUpRunsFromAnInstalledCloneOnEmbeddedServers(t *testing.T) {
	t.Parallel()
	root, err := testbed.RepositoryRoot()
	must(t, err)
	bin, dataDir := t.TempDir(), t.TempDir()
	install := exec.CommandContext(t.Context(), "make", "install", "GOBIN="+bin)
	install.Dir = root
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("make install: %v\n%s", err, out)
	}
	p := newPipe(t, sharedMySQL)
	up := func() *testbed.Service {
		listen, err := testbed.FreeAddr()
		must(t, err)
		process, err := testbed.StartProcess(testbed.ProcessOptions{
			Path: "env", LogFile: filepath.Join(t.TempDir(), "up.log"), Env: []string{"TIDEMARK_SOURCE=" + p.mysql.SourceURL(), "TZ=America/New_York"},
			Args: []string{"sh", "-c", `cd "$0" && exec ./tidemark "$@"`, bin, "up", "--include", p.name + ".*", "--data-dir", dataDir, "--listen", listen},
		})
		must(t, err)
		t.Cleanup(process.Kill)
		return p.ready(&testbed.Service{Process: process, Addr: listen})
	}
	first := up()
	p.exec("CREATE TABLE t (id INT PRIMARY KEY, note TEXT, at TIMESTAMP); INSERT INTO t VALUES (1, NULL, '2025-11-02 05:30:00')")
	must(t, first.Stop())
	p.exec("UPDATE t SET note = CONCAT('NULL', CHAR(27), '[2J\n'); DELETE FROM t")
	second := up()

	eventually(t, func() error {
		out, err := exec.CommandContext(t.Context(), "curl", "-K", filepath.Join(dataDir, "clickhouse.curl"), "-d", "SELECT op FROM history ORDER BY gsn").Output()
		if err != nil || string(out) != "DDL\nINSERT\nUPDATE\nDELETE\n" {
			return fmt.Errorf("history has %q: %w", out, err)
		}
		return nil
	})
	out, _ := runCommand(t, nil, "tail", "--data-dir", dataDir, "--from-start", "--limit", "4")
	expectPhrases(t, out, "main#1 DDL    "+p.name+".t CREATE TABLE",
		"main#3 UPDATE "+p.name+`.t id=1 *note=NULL→"NULL\x1b[2J\n" at="2025-11-02 05:30:00"`+"\n")
	out, _ = runCommand(t, nil, "tail", "*.t", "--data-dir", dataDir, "--from-start", "--limit", "4", "--json")
	for line := range strings.Lines(out) {
		if !json.Valid([]byte(line)) {
			t.Errorf("tail printed %s", line)
		}
	}
	expectPhrases(t, out, `"key":["1"],"after":{"id":"1","note":null,`)
	if out, code := runCommand(t, nil, "ready", p.name+".t", "--until", "now", "--wait", "1m", "--data-dir", dataDir); code != 0 {
		t.Errorf("ready exits with %d: %s", code, out)
	}
	must(t, second.Stop())
}
