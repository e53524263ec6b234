package pipeline_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// twin returns another deployment that captures the same database.
func (p *pipe) twin(suffix string) (*pipe, []string) {
	other := *p
	other.name, other.namespace = p.name+suffix, topic.Namespace(p.name+suffix)
	return &other, []string{"--include", p.name + ".*"}
}

// publishedValues returns the published values of v, once capture has caught up.
func (p *pipe) publishedValues() string {
	p.t.Helper()
	p.awaitCapture()
	var values []string
	for _, m := range (&evidence{kafka: p.published()}).kafkaByGSN() {
		if m.Data != nil {
			values = append(values, *m.Data[0]["v"])
		}
	}
	return strings.Join(values, " ")
}

func TestMatrixStartsAtAPlaceATimeOrAfterGTIDs(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Stock: true, GTID: true}))
	p.exec("CREATE TABLE t (v INT); FLUSH BINARY LOGS; INSERT INTO t VALUES (1); FLUSH BINARY LOGS; FLUSH BINARY LOGS; INSERT INTO t VALUES (2)")
	place, err := p.mysql.LogEnd(t.Context())
	must(t, err)
	gtids, err := p.mysql.Executed(t.Context())
	must(t, err)
	at := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(at))
	p.exec("INSERT INTO t VALUES (3); FLUSH BINARY LOGS; INSERT INTO t VALUES (4); ALTER TABLE t ADD w INT FIRST; INSERT INTO t VALUES (0, 5)")
	starts := map[string]string{
		fmt.Sprintf("%s:%d", place.File, place.Offset): "3 4 5",
		place.File + ":4": "2 3 4 5",
		at.In(time.FixedZone("", 8*3600)).Format(time.RFC3339): "3 4 5",
		gtids: "3 4 5",
	}
	if p.mysql.Flavour != testbed.MariaDB {
		starts[gtids+":6"] = "3 5" // a set with a hole
	}
	for start, want := range starts {
		other, include := p.twin(fmt.Sprint("x", pipeCount.Add(1)))
		capture := other.capture(append(include, "--start", start)...)
		if got := other.publishedValues(); got != want {
			t.Errorf("--start %s gives %q, want %q", start, got, want)
		}
		capture.Kill()
	}
	for start, want := range map[string]string{
		fmt.Sprintf("%s:%d", place.File, place.Offset-1): "inside a transaction",
		place.File + ":9999999":                          "that file ends at",
		"binlog.000099:4":                                "the server's files are",
		"2001-01-01T00:00:00Z":                           "oldest log begins at",
		"2101-01-01T00:00:00Z":                           "has only reached",
		"2027-01-01 00:00:00":                            "its zone",
		gtids + "000":                                    "the server has only",
	} {
		if out, code := runCommand(t, nil, "check", "--source", p.mysql.SourceURL(), "--start", start); code != 1 || !strings.Contains(out, want) {
			t.Errorf("--start %s gives %d and no %q in:\n%s", start, code, want, out)
		}
	}
}

func TestMatrixDefinitionsAreProvedOrAskedFor(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Stock: true}))
	p.exec(`CREATE TABLE grown (id INT PRIMARY KEY, e ENUM('a', 'b')); CREATE TABLE swapped (a INT, b INT); CREATE TABLE quiet (a INT); CREATE TABLE last (a INT, b INT)`)
	must(t, p.mysql.PurgeLogs(t.Context()))
	// Today's columns of swapped fit yesterday's rows, and are wrong for them.
	p.exec(`INSERT INTO grown VALUES (1, 'b'); ALTER TABLE grown ADD x INT AFTER id, ADD INDEX (e); RENAME TABLE grown TO renamed; INSERT INTO renamed VALUES (2, 2, 'a');
		INSERT INTO swapped VALUES (1, 2); ALTER TABLE swapped MODIFY b INT FIRST; INSERT INTO swapped (a, b) VALUES (3, 4);
		INSERT INTO last VALUES (1, 2); ALTER TABLE last DROP a; INSERT INTO last VALUES (3)`)
	p.expectStop(p.launchCapture("--start", "earliest"), p.name+".swapped", "--schema")
	schema := filepath.Join(t.TempDir(), "schema.sql")
	give := func(sql string) *testbed.Service {
		must(t, os.WriteFile(schema, []byte("USE "+p.name+";\n"+sql), 0o600))
		return p.launchCapture("--schema", schema)
	}
	p.expectStop(give("CREATE TABLE swapped (a INT, b TEXT CHARSET latin1)"), p.name+".swapped", "`b`")
	log := p.expectStop(give("CREATE TABLE swapped (a INT, b INT)"), p.name+".last")
	capture := p.capture(append(acceptGap(t, log), "--schema", schema)...)
	p.awaitCapture()

	// The file is not believed twice, and DDL that was never logged is noticed.
	must(t, capture.Stop())
	p.exec("INSERT INTO swapped (a, b) VALUES (5, 6); SET sql_log_bin = 0; ALTER TABLE quiet ADD b TEXT; SET sql_log_bin = 1; INSERT INTO quiet VALUES (1, 'x')")
	p.capture("--schema", schema)
	p.loader()
	e := p.gather()
	must(t, e.check())
	e.expectTrail(t, p.name, "INSERT grown {id:1,e:b}, DDL grown, DDL grown, DDL renamed, INSERT renamed {id:2,x:2,e:a}, "+
		"INSERT swapped {a:1,b:2}, DDL swapped, INSERT swapped {b:4,a:3}, DDL last, INSERT last {b:3}, INSERT swapped {b:6,a:5}, INSERT quiet {a:1,b:x}")
	p.expectQuery("SELECT count() FROM @.history WHERE op = 'GAP'", "1")
}

func TestMatrixStartsBeforeALongStatementOfMariaDB(t *testing.T) {
	inMatrixOn(t, testbed.MariaDB)
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Stock: true}))
	p.exec("CREATE TABLE t (v INT); CREATE TABLE slow (v INT)")
	done := make(chan error)
	go func() {
		_, err := p.mysql.DB.ExecContext(t.Context(), "INSERT INTO "+p.name+".slow SELECT SLEEP(4)")
		done <- err
	}()
	at := time.Now().Truncate(time.Second).Add(2 * time.Second)
	time.Sleep(time.Until(at))
	p.exec("INSERT INTO t VALUES (1); FLUSH BINARY LOGS")
	must(t, <-done)
	p.exec("INSERT INTO t VALUES (2)")
	p.capture("--start", at.UTC().Format(time.RFC3339))
	p.expectValues("1 0 2")
}

func TestMatrixAsksOnlyOnceForDefinitionsThatCannotBeProved(t *testing.T) {
	inMatrixOn(t, testbed.MariaDB)
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{}))
	p.exec("CREATE TABLE a (v INT, w INT); CREATE TABLE b (v INT, w INT)")
	must(t, p.mysql.PurgeLogs(t.Context()))
	p.exec(strings.Repeat("INSERT INTO a VALUES (1, 1); INSERT INTO b VALUES (1, 1);", 100) + "ALTER TABLE a DROP w; ALTER TABLE b DROP w")
	connections := func() (n int) {
		must(t, p.mysql.DB.QueryRowContext(t.Context(), "SHOW GLOBAL STATUS LIKE 'Connections'").Scan(new(string), &n))
		return n
	}
	before := connections()
	p.capture("--start", "earliest")
	p.awaitCapture()
	if n := connections() - before; n > 100 {
		t.Errorf("200 rows took %d connections", n)
	}
}

func TestMatrixDDLThatAStartLeavesOutStillCounts(t *testing.T) {
	inMatrixOn(t, testbed.MySQL84)
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Stock: true, GTID: true}))
	before, err := p.mysql.Executed(t.Context())
	must(t, err)
	p.exec("CREATE TABLE t (v INT, w INT); INSERT INTO t (v, w) VALUES (1, 0); ALTER TABLE t MODIFY w INT FIRST; INSERT INTO t (v, w) VALUES (2, 0)")
	p.capture("--start", before+":4")
	p.expectValues("1 2")
}
