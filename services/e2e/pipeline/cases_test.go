package pipeline_test

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

func loadCases(t *testing.T, kinds ...string) map[string]oracle.Case {
	t.Helper()
	all := map[string]oracle.Case{}
	for _, kind := range kinds {
		cases, err := oracle.LoadCases(kind)
		must(t, err)
		for _, c := range cases {
			all[c.Name] = c
		}
	}
	return all
}

func (p *pipe) caseDatabase(name string) string {
	return p.name + "_" + strings.ReplaceAll(name, "-", "_")
}

// runCase runs a case in a database of its own, which the pipe captures.
func (p *pipe) runCase(c oracle.Case) (database string) {
	p.t.Helper()
	database = p.caseDatabase(c.Name)
	p.exec("CREATE DATABASE " + database + " CHARACTER SET utf8mb4")
	if p.mysql.Flavour == testbed.MariaDB {
		c.SQL = strings.ReplaceAll(c.SQL, "utf8mb4_0900_ai_ci", "utf8mb4_general_ci")
	}
	p.execIn(database, c.SQL)
	return database
}

// unsupportedCases use what a server lacks.
var unsupportedCases = map[testbed.Flavour][]string{
	testbed.MySQL80: {"tagged-gtid"},
	testbed.MariaDB: {
		"compressed-payload", "ddl-comments-and-ansi-quotes", "invisible-and-generated-columns", "json-binary-strings",
		"json-scalar-types", "json-zero-length", "partial-json-update", "xa-commit-and-rollback",
	},
}

// trails are the changes of the cases whose rows do not replay without their DDL.
var trails = map[string]string{
	"column-added-with-default":      `DDL t, INSERT t {id:1}, DDL t, DDL t, INSERT t {id:2,c:new}`,
	"column-dropped-and-added-again": `DDL t, INSERT t {id:1,z:6}, DDL t, DDL t, INSERT t {id:2,z:7}`,
	"column-renamed":                 `DDL t, INSERT t {id:1,a:5}, DDL t, INSERT t {id:2,b:7}`,
	"column-reordered":               `DDL t, INSERT t {id:1,a:10,b:20}, DDL t, INSERT t {b:21,id:2,a:11}`,
	"shadow-table-swap":              `DDL t, INSERT t {id:1,a:1}, DDL t, INSERT t {id:2,b:5,a:2}`,
	"shadow-table-swap-with-trigger": `DDL t, INSERT t {id:1,a:1}, INSERT t {id:2,a:2}, DDL t, INSERT t {id:3,b:5,a:3}`,
	"shards-altered-one-by-one": `DDL orders_0, DDL orders_1, INSERT orders_0 {id:1,v:10}, INSERT orders_1 {id:1,v:11}, DDL orders_0, ` +
		`INSERT orders_1 {id:2,v:12}, DDL orders_1, TRUNCATE orders_0`,

	"minimal-row-image":               `DDL t, INSERT t {id:1,n:1,body:keep}, UPDATE t {id:1}{id:1,n:2}, INSERT t {id:2}`,
	"noblob-row-image":                `DDL t, INSERT t {id:1,n:1,body:keep}, UPDATE t {id:1,n:1}{id:1,n:2}`,
	"partition-dropped-and-truncated": "",
	"partition-exchanged":             "",
	"statement-format":                "",
	"foreign-key-cascade":             "",
}

var noticesOfCases = map[string][]string{
	"foreign-key-cascade":             {"DDL ", "DDL child", "STATEMENT child", "STATEMENT child"},
	"partition-dropped-and-truncated": {"DDL ", "DDL t", "STATEMENT t", "STATEMENT t"},
	"partition-exchanged":             {"DDL ", "DDL t", "DDL u", "STATEMENT t", "STATEMENT u"},
	"statement-format":                {"DDL ", "DDL t", "STATEMENT t", "STATEMENT t"},
}

// trail spells the changes to a database's tables.
func (e *evidence) trail(database string) string {
	var changes []string
	for _, row := range e.history {
		if row.Database == database && row.Table != "" {
			changes = append(changes, strings.TrimSpace(row.Op+" "+row.Table+" "+strings.ReplaceAll(row.Before+row.After, `"`, "")))
		}
	}
	return strings.Join(changes, ", ")
}

func (e *evidence) expectTrail(t *testing.T, database, want string) {
	t.Helper()
	if got := e.trail(database); got != want {
		t.Errorf("the changes to %s are\n%s\nwant\n%s", database, got, want)
	}
}

func TestEveryCase(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]testbed.MySQLOptions{
		"full metadata": {GTID: true}, "stock": {Stock: true}, "stock with GTIDs": {Stock: true, GTID: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPipe(t, ownMySQL(t, options))
			mariaDB := p.mysql.Flavour == testbed.MariaDB
			// With full metadata, also as in the scenarios of other zones and of a hidden generated key.
			var env []string
			if !options.Stock && !mariaDB {
				env = []string{"TZ=America/New_York"}
				p.exec("SET GLOBAL time_zone = '+05:30'")
			}
			if !mariaDB {
				p.exec("SET GLOBAL show_gipk_in_create_table_and_information_schema = OFF")
			}
			args := p.captureArgs("--exclude", "*cascade.parent")
			capture := p.ready(p.launchWith(env, "capture", args...))
			p.loader()
			cases := loadCases(t, "values", "transactions", "keys", "schema", "unlogged")
			maps.DeleteFunc(cases, func(name string, c oracle.Case) bool {
				return slices.Contains(unsupportedCases[p.mysql.Flavour], name) || (!options.GTID || mariaDB) && strings.Contains(c.SQL, "gtid_next")
			})
			for _, name := range slices.Sorted(maps.Keys(cases)) {
				p.runCase(cases[name])
			}
			// The checkpoint, with its odd GTIDs, has to survive a restart and a new file.
			p.awaitCapture()
			must(t, capture.Stop())
			p.exec("FLUSH BINARY LOGS")
			p.ready(p.launchWith(env, "capture", args...))
			e := p.gather()
			must(t, e.check())
			for name, c := range cases {
				p.expectCase(e, name, c)
			}
			p.expectDetailsOfCases(e, options.GTID)
		})
	}
}

func (p *pipe) expectCase(e *evidence, name string, c oracle.Case) {
	p.t.Helper()
	database := p.caseDatabase(name)
	want, err := c.Want, error(nil)
	if p.mysql.Flavour == testbed.MariaDB { // the recorded rows are MySQL's
		want, err = oracle.Select(p.t.Context(), p.mysql.DB, database)
		must(p.t, err)
	}
	trail, special := trails[name]
	if name == "foreign-key-cascade" && p.mysql.Flavour == testbed.MySQL9 { // which logs the child's rows
		special, want = false, map[string][]oracle.Row{"child": want["child"]}
	}
	switch notices := noticesOfCases[name]; {
	case !special:
		err = e.replaysTo(database, want)
	case trail != "":
		e.expectTrail(p.t, database, trail)
	case !slices.Equal(e.notices(database), notices):
		err = fmt.Errorf("the notices are %q, want %q", e.notices(database), notices)
	}
	if err != nil {
		p.t.Errorf("%s: %v", name, err)
	}
}

func (p *pipe) expectDetailsOfCases(e *evidence, gtid bool) {
	p.t.Helper()
	p.expectQuery("SELECT count() FROM @.rejects", "0")
	p.expectQuery("SELECT count() FROM @.history WHERE op = 'GAP'", "0")
	p.expectQuery("SELECT count() FROM @.history WHERE table_version != 0 AND table_version NOT IN (SELECT version FROM @.definitions)", "0")
	p.expectQuery("SELECT key, exact FROM @.history WHERE database LIKE '%enum_and_set%' AND op != 'DDL' AND exact != ''", `["5"]	{"before":{},"after":{"e":"0"}}`)
	p.expectQuery("SELECT statement FROM @.history WHERE database LIKE '%shadow_table_swap' AND statement LIKE 'ALTER%'",
		"ALTER TABLE `"+p.caseDatabase("shadow-table-swap")+"`.`t` ADD b INT NOT NULL DEFAULT 9 AFTER id")
	for _, m := range e.kafka {
		if m.Database == p.caseDatabase("noblob-row-image") && m.Type == "UPDATE" {
			p.t.Error("a partial row has the type of a whole one")
		}
	}
	if p.mysql.Flavour == testbed.MariaDB {
		return
	}
	p.expectQuery("SELECT op, key FROM @.history WHERE database LIKE '%case_insensitive%' AND key_change ORDER BY gsn", "DELETE\t[\"apple\"]\nINSERT\t[\"APPLE\"]")
	p.expectQuery("SELECT count() FROM @.history WHERE database LIKE '%clock_goes%' AND commit_time < '2026-01-01'", "0")
	e.expectTrail(p.t, p.caseDatabase("xa-commit-and-rollback"), "DDL t, INSERT t {id:3}, INSERT t {id:2}, INSERT t {id:4}")
	executed, err := p.mysql.Executed(p.t.Context())
	must(p.t, err)
	if got := last(e.ledger).GetLog().GetGtidSet(); got != strings.ReplaceAll(executed, "\n", "") {
		p.t.Errorf("the checkpoint has the GTIDs %s and the server %s", got, executed)
	}
	if gtid && p.mysql.Flavour != testbed.MySQL80 {
		p.expectQuery("SELECT count() FROM @.history WHERE gtid LIKE '%:batch:1'", "1")
	}
}

// The scenarios ask for restarts at certain lines; this restarts at every one.
func TestCasesWithARestartAfterEachLine(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Stock: true, GTID: true}))
	if p.mysql.Flavour == testbed.MariaDB {
		t.Skip("these cases set MySQL's GTIDs, and leave XA transactions as only MySQL lets them")
	}
	all, names := loadCases(t, "schema", "transactions"), []string{"column-reordered", "shadow-table-swap", "xa-commit-and-rollback", "gtid-out-of-order", "tagged-gtid"}
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(unsupportedCases[p.mysql.Flavour], name) })
	capture := p.capture()
	p.loader()
	// The cases advance side by side, so that each restart serves them all.
	var scripts [][]string
	var sessions []*session
	for _, name := range names {
		p.exec("CREATE DATABASE " + p.caseDatabase(name))
		sessions = append(sessions, p.session(p.caseDatabase(name)))
		scripts = append(scripts, statementsOf(all[name]))
	}
	for line := 0; slices.ContainsFunc(scripts, func(s []string) bool { return line < len(s) }); line++ {
		for i, script := range scripts {
			if line < len(script) {
				sessions[i].exec(script[line])
			}
		}
		p.awaitCapture()
		capture.Kill()
		capture = p.capture()
	}
	e := p.gather()
	must(t, e.check())
	for _, name := range names {
		p.expectCase(e, name, all[name])
	}
	p.expectQuery("SELECT countIf(op = 'GAP'), countIf(statement LIKE 'ALTER TABLE %shadow%ADD b INT%') FROM @.history", "0\t1")
}

// cutAfter passes on what a server sends until a word has been among it.
func cutAfter(word string, cut chan<- struct{}) func(io.Writer, net.Conn) {
	return func(client io.Writer, server net.Conn) {
		for chunk := make([]byte, 1<<16); ; {
			n, err := server.Read(chunk)
			if at := bytes.Index(chunk[:n], []byte(word)); at >= 0 {
				const checksumSize = 4
				_, _ = client.Write(chunk[:min(n, at+len(word)+checksumSize)])
				close(cut)
				return
			}
			if _, _ = client.Write(chunk[:n]); err != nil {
				return
			}
		}
	}
}

func TestCasesUnderAKilledALaggingAndADisconnectedReader(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Stock: true, GTID: true}))
	all, cut := loadCases(t, "schema", "transactions"), make(chan struct{})
	address := relay(t, func() string { return p.mysql.Addr }, cutAfter("SAVEPOINT `s`", cut))
	capture := p.capture("--source", strings.Replace(p.mysql.SourceURL(), p.mysql.Addr, address, 1))
	names := []string{"savepoint-inside-transaction", "column-reordered"}
	p.runCase(all[names[0]])
	<-cut
	capture.Kill()
	p.runCase(all[names[1]])
	p.capture()
	p.loader()
	if p.mysql.Flavour == testbed.MySQL84 || p.mysql.Flavour == testbed.MySQL9 {
		names = append(names, "tagged-gtid")
		p.exec("CREATE DATABASE " + p.caseDatabase(names[2]))
		session := p.session(p.caseDatabase(names[2]))
		for _, line := range statementsOf(all[names[2]]) {
			if session.exec(line); strings.HasPrefix(line, "INSERT") {
				p.awaitCapture()
				var dump int
				must(t, p.mysql.DB.QueryRowContext(t.Context(), "SELECT MAX(id) FROM information_schema.processlist WHERE command = 'Binlog Dump'").Scan(&dump))
				p.exec(fmt.Sprint("KILL ", dump))
			}
		}
	}
	e := p.gather()
	must(t, e.check())
	for _, name := range names {
		p.expectCase(e, name, all[name])
	}
	p.expectQuery("SELECT uniqExact(uow) FROM @.history WHERE database LIKE '%savepoint%' AND op = 'INSERT'", "1")
}

// statementsOf splits a case that has one statement on each line.
func statementsOf(c oracle.Case) []string {
	return slices.DeleteFunc(strings.Split(strings.TrimSpace(c.SQL), "\n"), func(line string) bool { return strings.HasPrefix(line, "--") })
}

func TestACascadeCountsOnlyWhenAParentIsDeletedOrRekeyed(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	must(t, p.capture("--exclude", "*.hidden").Stop())
	// Only the last DELETE cascades, through a table that is not captured, and by
	// a key that is gone when capture comes to it.
	p.exec(`CREATE TABLE a (id INT PRIMARY KEY, v INT);
		CREATE TABLE hidden (id INT PRIMARY KEY, a INT, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE c (h INT, CONSTRAINT k FOREIGN KEY (h) REFERENCES hidden (id) ON DELETE SET NULL);
		INSERT INTO a VALUES (1, 1), (2, 2); UPDATE a SET v = 3; UPDATE a SET id = 3 WHERE id = 2;
		SET foreign_key_checks = 0; DELETE FROM a WHERE id = 3; SET foreign_key_checks = 1; DELETE FROM a;
		ALTER TABLE c DROP FOREIGN KEY k; INSERT INTO a VALUES (4, 4); DELETE FROM a;
		RENAME TABLE c TO d, hidden TO c`)
	p.capture("--exclude", "*.hidden")
	p.loader()
	if got, want := p.verify().notices(p.name), []string{"DDL a", "DDL c", "STATEMENT c", "DDL c", "DDL c", "STATEMENT c", "DDL d"}; !slices.Equal(got, want) {
		t.Errorf("the notices are %q, want %q", got, want)
	}
}
