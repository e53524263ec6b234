package decoding_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

// classifyLogged runs a script, and classifies what MySQL logged for it. MySQL
// rewrites many statements, and adds some of its own.
func classifyLogged(t *testing.T, script string) (logged []statement.Statement) {
	t.Helper()
	onlyOnMySQL(t)
	parser := replication.NewBinlogParser()
	check(t, parser.ParseFile(record(t, script), 0, func(event *replication.BinlogEvent) error {
		if query, ok := event.Event.(*replication.QueryEvent); ok {
			s := statement.Classify(query.Query, string(query.Schema), 0)
			if s.Kind == statement.Unknown {
				t.Errorf("not recognised: %s", query.Query)
			}
			logged = append(logged, s)
		}
		return nil
	}))
	return logged
}

func TestStatementsOfTheCases(t *testing.T) {
	for _, kind := range []string{"schema", "transactions", "keys", "unlogged"} {
		cases, err := oracle.LoadCases(kind)
		check(t, err)
		for _, c := range cases {
			t.Run(kind+"/"+c.Name, func(t *testing.T) {
				if c.Name == "tagged-gtid" {
					onlyOn(t, testbed.MySQL84, testbed.MySQL9)
				}
				var named []string
				for _, s := range classifyLogged(t, c.SQL) {
					for _, name := range s.Names {
						named = append(named, name.String())
					}
				}
				for table := range c.Want {
					if !slices.Contains(named, database+"."+table) {
						t.Errorf("no statement names %s, only %v", table, named)
					}
				}
				if diff := oracle.Diff(c.Want, selected(t)); diff != "" {
					t.Errorf("SELECT differs from the case:\n%s", diff)
				}
			})
		}
	}
}

func TestStatementsThatChangeNoTable(t *testing.T) {
	const script = `
		CREATE USER someone IDENTIFIED BY 'hunter2'; SET PASSWORD FOR someone = 'hunter2'; CREATE ROLE reader;
		GRANT SELECT ON subject.* TO reader; GRANT reader TO someone; SET DEFAULT ROLE ALL TO someone;
		REVOKE reader FROM someone; RENAME USER someone TO other; ALTER USER other ACCOUNT LOCK; DROP USER other; DROP ROLE reader;
		CREATE VIEW v AS SELECT 1; ALTER VIEW v AS SELECT 2; DROP VIEW v;
		CREATE FUNCTION f() RETURNS INT DETERMINISTIC RETURN 1; ALTER FUNCTION f COMMENT 'x'; DROP FUNCTION f;
		CREATE PROCEDURE p() DROP TABLE t; DROP PROCEDURE p;
		CREATE EVENT e ON SCHEDULE EVERY 1 DAY DISABLE DO DROP TABLE t; ALTER EVENT e COMMENT 'x'; DROP EVENT e;
		CREATE TABLESPACE space; ALTER TABLESPACE space RENAME TO room; DROP TABLESPACE room;
		ANALYZE TABLE t; OPTIMIZE TABLE t; REPAIR TABLE t; FLUSH PRIVILEGES; FLUSH TABLES`
	logged := classifyLogged(t, script)
	if want := strings.Count(script, ";") + 1; len(logged) != want {
		t.Errorf("%d statements were logged, want %d", len(logged), want)
	}
	for i, s := range logged {
		if s.Kind != statement.Ignored || s.Text != "" {
			t.Errorf("statement %d is %+v", i+1, s)
		}
	}
}

// TestUnloggedStatementsDoChangeRows covers those that do not look as if they would.
func TestUnloggedStatementsDoChangeRows(t *testing.T) {
	for _, script := range []string{
		`CREATE TABLE t (a INT) PARTITION BY LIST (a) (PARTITION p VALUES IN (1, 2)); INSERT INTO t VALUES (2);
		 ALTER TABLE t REORGANIZE PARTITION p INTO (PARTITION p VALUES IN (1))`,
		`CREATE TABLE t (a INT); INSERT INTO t VALUES (2); ALTER TABLE t ENGINE = BLACKHOLE`,
	} {
		logged := classifyLogged(t, script)
		if last, rows := logged[len(logged)-1], selected(t)["t"]; last.Kind != statement.Unlogged || len(rows) > 0 {
			t.Errorf("%+v left the rows %v", last, rows)
		}
	}
}

func TestConnectionIsHiddenAsLogged(t *testing.T) {
	logged := classifyLogged(t, `
		CREATE TABLE t (a INT) CONNECTION = 'mysql://u:hunter2@h/d/t';
		CREATE TABLE u CONNECTION = 'mysql://u:hunter2@h/d/t' SELECT 1 AS a`)
	if !strings.Contains(logged[0].Text, "CONNECTION") || !slices.ContainsFunc(logged, func(s statement.Statement) bool { return s.OpensTransaction }) {
		t.Fatalf("the statements are %+v", logged)
	}
	for _, s := range logged {
		if strings.Contains(s.Text, "hunter2") {
			t.Errorf("the password is in %s", s.Text)
		}
	}
}
