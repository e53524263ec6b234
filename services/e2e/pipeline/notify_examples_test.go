package pipeline_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/notify/filter"
)

func TestTheExampleReceiversUnderUp(t *testing.T) {
	t.Parallel()
	p, dir, examples := newPipe(t, sharedMySQL), t.TempDir(), inRepository(t, "examples/notify")
	address, err := testbed.FreeAddr()
	must(t, err)
	_, port, _ := net.SplitHostPort(address)
	receiver, err := testbed.StartProcess(testbed.ProcessOptions{
		Path: "python3", Args: []string{"-B", examples + "/receiver.py", port, dir + "/webhook.db"}, Env: []string{"WEBHOOK_SECRET=" + oldSecret}, LogFile: dir + "/receiver.log",
	})
	must(t, err)
	t.Cleanup(receiver.Kill)
	must(t, os.WriteFile(dir+"/tidemark.yaml", fmt.Appendf(nil, `
source: '%s'
include: %s.*
format: avro
subscriptions:
  - name: webhook
    url: http://%s
    secret: ${SECRETS}
  - name: forged
    url: http://%[3]s
    secret: %s
  - name: worker
    command: [python3, -B, %q, %q]
`, p.mysql.SourceURL(), p.name, address, newSecret, examples+"/worker.py", dir+"/worker.db"), 0o600))
	settings, env := []string{"--config", dir + "/tidemark.yaml", "--data-dir", dir}, []string{"SECRETS=" + newSecret + " " + oldSecret, "PATH=" + os.Getenv("PATH")}
	command := func(args ...string) string {
		t.Helper()
		out, code := runCommand(t, env, args...)
		if expectNoWebhookSecret(t, out); code != 0 {
			t.Fatalf("%v exits with %d:\n%s", args, code, out)
		}
		return out
	}
	p.threeRows("t", "emptied")
	up := p.ready(p.launchWith(env, "up", append(settings, "--clickhouse", p.clickhouse.URL(p.name))...))
	expectPhrases(t, command(append(settings, "check")...), "Subscription worker", "cdc-dead-letters.webhook", "cdc-notify.worker")
	p.exec(`UPDATE t SET v = CONCAT('"é', CHAR(10), CHAR(92)) WHERE id = 1; UPDATE t SET id = 9, v = NULL WHERE id = 2; DELETE FROM t WHERE id = 3;
		TRUNCATE emptied; ALTER TABLE emptied MODIFY v LONGTEXT; INSERT INTO emptied VALUES (2, REPEAT('x', 3000000))`)
	for _, name := range []string{"webhook", "worker"} {
		command("ready", p.name+".*", "--stage", "notify:"+name, "--until", "now", "--wait", "80s", "--data-dir", dir)
		must(t, p.rowsDiffer(rowsInSQLite(t, filepath.Join(dir, name+".db"))))
	}
	expectPhrases(t, up.Log(), "401 Unauthorized")

	// One more joins by flags alone, and gets nothing from before its start.
	p.notify([]string{"--data-dir", dir, "--notify-command", "python3 -B " + examples + "/worker.py " + dir + "/late.db", "--notify-where", "id > 1"})
	p.exec("UPDATE t SET v = 'late'")
	command("ready", p.name+".t", "--stage", "notify:main", "--until", "now", "--wait", "80s", "--data-dir", dir)
	if late := rowsInSQLite(t, dir+"/late.db"); fmt.Sprint(late) != `map[t:[{"id"="9" "v"="late"}]]` {
		t.Errorf("the late subscription has %v", late)
	}

	p.exec("CREATE TABLE keyless (v INT); INSERT INTO keyless VALUES (1)")
	for name, reason := range map[string]string{"webhook": "422", "worker": "needs a primary key"} {
		eventually(t, func() error { return hasPhrase(command("notify", "dead-letters", name, "--data-dir", dir), reason) })
	}
	must(t, up.Stop())
}

func rowsInSQLite(t *testing.T, path string) map[string][]oracle.Row {
	const dump = `import json, sqlite3, sys; print(json.dumps([{"table": n.split(".")[1], "after": json.loads(r)} for n, _, r in sqlite3.connect(sys.argv[1]).execute("SELECT * FROM current_rows")]))`
	out, err := exec.CommandContext(t.Context(), "python3", "-c", dump, path).Output()
	must(t, err)
	var found []notification
	must(t, json.Unmarshal(out, &found))
	rows := map[string][]oracle.Row{}
	for _, row := range found {
		rows[row.Table] = append(rows[row.Table], row.After)
	}
	return rows
}

func TestWhereSelectsWhatMySQLDoes(t *testing.T) {
	t.Parallel()
	p, random := newPipe(t, sharedMySQL), rand.New(rand.NewPCG(1, 2))
	columns := []change.Column{
		{Name: "n", Type: change.BigInt, Unsigned: true}, {Name: "d", Type: change.Decimal, Length: 30, Scale: 2}, {Name: "f", Type: change.Double},
		{Name: "s", Type: change.VarChar, Length: 9}, {Name: "day", Type: change.Date}, {Name: "at", Type: change.DateTime, Scale: 3}, {Name: "span", Type: change.Time, Scale: 1},
	}
	instants := []string{"'2027-01-31'", "'2027-01-31 00:00:00.001'", "'2027-01-30 12:00:00'", "'1999-12-31 00:00:00.000'"}
	literals := [][]string{
		{"0", "9", "10", "9.5", "18446744073709551615", "18446744073709551614"}, {"-0", "-1.5", "-10", "0.10", "0.09", "007", "1234567890123456789012345.67"}, {"0", "-2.5", "0.1", "100"},
		{"''", "'a'", "'A'", "'a '", "'it''s'", "'é'"}, instants, instants, {"'-01:00:00'", "'09:00:00'", "'100:00:00'", "'09:00:00.5'"},
	}
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	script := "CREATE TABLE t (id INT PRIMARY KEY AUTO_INCREMENT"
	for _, c := range columns {
		script += ", " + c.Name + " " + c.SQLType()
	}
	script += ") COLLATE utf8mb4_0900_bin;"
	for range 60 {
		script += "INSERT INTO t VALUES (NULL"
		for _, choices := range literals {
			script += ", " + pick(append(slices.Clip(choices), "NULL")...)
		}
		script += ");"
	}
	p.exec("SET NAMES utf8mb4;" + script)
	rows, err := oracle.Select(t.Context(), p.mysql.DB, p.name)
	must(t, err)
	table, err := change.NewTable(change.Definition{Columns: columns})
	must(t, err)

	var condition func(depth int) string
	condition = func(depth int) string {
		if i := random.IntN(len(columns)); depth == 0 {
			a, b := pick(literals[i]...), pick(literals[i]...)
			return columns[i].Name + pick(" = "+a, "!="+a, " <> "+a, "<"+a, " <= "+a, " > "+a, ">="+a, " IS NULL", " is not null", " IN ("+a+", "+b+")", " NOT IN ("+a+","+b+")")
		}
		a, b := condition(random.IntN(depth)), condition(random.IntN(depth))
		return pick(a+" AND "+b, a+" OR "+b, "NOT "+a, "NOT ("+a+" or "+b+")", "("+a+") and "+b)
	}
	for range 1000 {
		where := condition(random.IntN(4))
		var want string
		must(t, p.mysql.DB.QueryRowContext(t.Context(), "SELECT COALESCE(GROUP_CONCAT(id ORDER BY CAST(id AS CHAR)), '') FROM "+p.name+".t WHERE "+where).Scan(&want))
		f, err := filter.Parse(nil, nil, where, filter.Stop)
		must(t, err)
		bound := f.Bind(table)
		var ids []string
		for _, row := range rows["t"] {
			c := &change.Change{Op: change.Insert, Table: table}
			for _, column := range columns {
				if text := row[column.Name]; text == nil {
					c.After.AddNull()
				} else {
					c.After.AddValue([]byte(*text))
				}
			}
			taken, err := bound.Takes(c)
			if must(t, err); taken {
				ids = append(ids, *row["id"])
			}
		}
		if slices.Sort(ids); strings.Join(ids, ",") != want {
			t.Fatalf("%s selects %v, and in MySQL %s", where, ids, want)
		}
	}
}
