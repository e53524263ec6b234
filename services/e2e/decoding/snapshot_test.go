package decoding_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/snapshot"
)

var roomy = snapshot.Limit{Rows: 10_000, Bytes: 8 << 20}

// tableReader is a Reader with the connections that it needs.
type tableReader struct {
	*snapshot.Reader
	own, other *mysql.Server
}

func newTableReader(t *testing.T, own, other *mysql.Server) *tableReader {
	t.Helper()
	reader, err := snapshot.NewReader(own)
	check(t, err)
	return &tableReader{reader, own, other}
}

func plainReader(t *testing.T) *tableReader {
	t.Helper()
	return newTableReader(t, connectAs(t, testbed.CaptureUser, server.CapturePassword), connectAs(t, testbed.CaptureUser, server.CapturePassword))
}

// oddReader connects while the server's defaults are as unhelpful as they can be.
func oddReader(t *testing.T) *tableReader {
	t.Helper()
	settings := map[string]string{
		"time_zone": "'+05:30'", "sql_select_limit": "1", "max_join_size": "1", "autocommit": "0", "sql_buffer_result": "1", "completion_type": "2",
		"sql_mode":              "'PAD_CHAR_TO_FULL_LENGTH,ANSI_QUOTES,NO_BACKSLASH_ESCAPES,TRADITIONAL'",
		"sql_quote_show_create": "0",
		"init_connect":          "'SET NAMES latin1; SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE; START TRANSACTION'",
	}
	switch server.Flavour {
	case testbed.MariaDB:
		settings["sql_mode"] = "'ORACLE,EMPTY_STRING_IS_NULL," + settings["sql_mode"][1:]
	default:
		settings["max_execution_time"], settings["show_gipk_in_create_table_and_information_schema"] = "1", "OFF"
	}
	admin := ownSession(t)
	for name, value := range settings {
		_, err := admin.ExecContext(t.Context(), fmt.Sprintf("SET @%[1]s = @@global.%[1]s, GLOBAL %[1]s = %[2]s", name, value))
		check(t, err)
		defer func() {
			_, err := admin.ExecContext(t.Context(), fmt.Sprintf("SET GLOBAL %[1]s = @%[1]s", name))
			check(t, err)
		}()
	}
	return plainReader(t)
}

func (r *tableReader) describe(t *testing.T, table string) *snapshot.Table {
	t.Helper()
	name := change.Name{Database: database, Table: table}
	described, err := r.Describe(name, name)
	check(t, err)
	return described
}

func unpack(t *testing.T, chunk *snapshot.Chunk, limit snapshot.Limit) (rows []*change.Row) {
	t.Helper()
	for data := chunk.Data; len(data) > 0; {
		row := &change.Row{}
		rows, data = append(rows, row), data[snapshot.Unpack(row, data):]
	}
	if len(rows) != chunk.Rows || chunk.Rows > limit.Rows || chunk.Rows > 1 && len(chunk.Data) > limit.Bytes {
		t.Fatalf("a chunk of %d bytes has %d rows and claims %d, under the limit %v", len(chunk.Data), len(rows), chunk.Rows, limit)
	}
	return rows
}

func (r *tableReader) readRanges(t *testing.T, table *snapshot.Table, ranges []*tidemarkv1.KeyRange, limit snapshot.Limit) (rows []*change.Row) {
	t.Helper()
	var chunk snapshot.Chunk
	for _, rest := range ranges {
		for chunks := 0; rest != nil; chunks++ {
			var err error
			rest, err = r.Read(table, rest, limit, &chunk)
			check(t, err)
			if rows = append(rows, unpack(t, &chunk, limit)...); chunks > 5000 {
				t.Fatalf("reading %s does not end", table.Shard)
			}
		}
	}
	return rows
}

func readWhole(t *testing.T, whole *snapshot.Whole, limit snapshot.Limit) (rows []*change.Row) {
	t.Helper()
	defer whole.Close()
	var chunk snapshot.Chunk
	for more := true; more; {
		var err error
		more, err = whole.Next(limit, &chunk)
		check(t, err)
		rows = append(rows, unpack(t, &chunk, limit)...)
	}
	return rows
}

func (r *tableReader) readAll(t *testing.T, table *snapshot.Table, limit snapshot.Limit) []*change.Row {
	t.Helper()
	if len(table.Key) == 0 {
		whole, err := r.OpenWhole(t.Context(), table, r.other.End)
		check(t, err)
		return readWhole(t, whole, limit)
	}
	ranges, err := r.Split(table, 4)
	check(t, err)
	return r.readRanges(t, table, ranges, limit)
}

func keyOf(table *snapshot.Table, row *change.Row) string {
	return string((&change.Change{Op: change.Insert, Table: table.Table, After: *row}).AppendKey(nil))
}

func (r *tableReader) readKeys(t *testing.T, table *snapshot.Table, keys []string) (rows []*change.Row) {
	t.Helper()
	var chunk snapshot.Chunk
	for len(keys) > 0 {
		done, err := r.ReadKeys(table, keys, &chunk)
		check(t, err)
		rows, keys = append(rows, unpack(t, &chunk, snapshot.Limit{Rows: math.MaxInt, Bytes: math.MaxInt})...), keys[done:]
	}
	return rows
}

// spell gives a row with its exact values, apart from those of JSON, which SELECT cannot give.
func spell(columns []change.Column, row *change.Row) oracle.Row {
	spelt := oracle.Row{}
	for i := range row.Len() {
		if spelt[columns[i].Name] = nil; row.State(i) == change.Value {
			spelt[columns[i].Name] = new(string(row.Value(i)))
		}
	}
	for _, exact := range row.Exact() {
		if c := columns[exact.Column]; c.Type != change.JSON {
			spelt["exact "+c.Name] = &exact.Stored
		}
	}
	return spelt
}

func spellAll(table *snapshot.Table, rows []*change.Row) map[string][]oracle.Row {
	var spelt []oracle.Row
	for _, row := range rows {
		spelt = append(spelt, spell(table.Columns, row))
	}
	return map[string][]oracle.Row{table.Shard.Table: spelt}
}

// checkReading requires the same rows at every size of chunk, and by their keys.
func (r *tableReader) checkReading(t *testing.T, table *snapshot.Table, want []oracle.Row) {
	t.Helper()
	compare := func(how any, rows []*change.Row) {
		t.Helper()
		if diff := oracle.Diff(map[string][]oracle.Row{table.Shard.Table: want}, spellAll(table, rows)); diff != "" {
			t.Fatalf("%s, read with %v, differs:\n%.3000s\nin: %.2000s", table.Shard, how, diff, table.Stored())
		}
	}
	rows := r.readAll(t, table, roomy)
	compare(roomy, rows)
	for _, limit := range []snapshot.Limit{{Rows: 1, Bytes: roomy.Bytes}, {Rows: 2, Bytes: roomy.Bytes}, {Rows: 4, Bytes: roomy.Bytes}, {Rows: 100, Bytes: 300}} {
		if len(rows) < 200 {
			compare(limit, r.readAll(t, table, limit))
		}
	}
	if len(table.Key) > 0 {
		keys := map[string]bool{}
		for _, row := range rows {
			keys[keyOf(table, row)] = true
		}
		compare("its keys", r.readKeys(t, table, slices.Sorted(maps.Keys(keys))))
	}
}

// checkAgainstStream runs statements, and requires that a snapshot gives the
// rows and the definitions that their binlog does.
func (r *tableReader) checkAgainstStream(t *testing.T, statements ...string) {
	t.Helper()
	var streamed oracle.Replay
	versions := map[string]*change.Table{}
	for _, e := range logged(t, statements...) {
		name := change.Name{Database: database, Table: e.table}
		defined, err := change.NewTable(change.Definition{Name: name, Shard: name, Columns: e.plan.Columns, Key: e.plan.Key})
		check(t, err)
		versions[e.table] = defined
		for _, c := range e.changes {
			check(t, streamed.Apply(e.table, spell(e.plan.Columns, &c.Before), spell(e.plan.Columns, &c.After)))
		}
	}
	for name, want := range streamed.Tables() {
		table := r.describe(t, name)
		if table.Version() != versions[name].Version() {
			t.Fatalf("the snapshot defines\n%s\nand the stream\n%s", table.Stored(), versions[name].Stored())
		}
		r.checkReading(t, table, want)
	}
}

func TestSnapshotsOfValueCasesEqualTheStream(t *testing.T) {
	cases, err := oracle.LoadCases("values")
	check(t, err)
	r := oddReader(t)
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			if slices.Contains(mysqlCases, c.Name) {
				onlyOnMySQL(t)
			}
			r.checkAgainstStream(t, c.SQL)
		})
	}
}

func TestSnapshotsGiveEachCaseItsFinalState(t *testing.T) {
	r := oddReader(t)
	for _, kind := range []string{"keys", "schema", "transactions", "unlogged", "values"} {
		cases, err := oracle.LoadCases(kind)
		check(t, err)
		for _, c := range cases {
			t.Run(kind+"/"+c.Name, func(t *testing.T) {
				if kind == "transactions" { // one that fails halfway leaves locks behind
					onlyOnMySQL(t)
				}
				record(t)
				if err := server.RunScript(t.Context(), strings.NewReader(c.SQL), database); err != nil && server.Flavour != testbed.MySQL84 {
					t.Skipf("the case is for MySQL 8.4: %v", err)
				} else {
					check(t, err)
				}
				want := c.Want
				if isMariaDB() { // the cases record what MySQL holds
					want = selected(t)
				}
				for name, rows := range want {
					table := r.describe(t, name)
					got := spellAll(table, r.readAll(t, table, snapshot.Limit{Rows: 2, Bytes: roomy.Bytes}))
					for _, row := range got[name] {
						maps.DeleteFunc(row, func(column string, _ *string) bool { return strings.HasPrefix(column, "exact ") })
					}
					if diff := oracle.Diff(map[string][]oracle.Row{name: rows}, got); diff != "" {
						t.Errorf("the snapshot differs from the case:\n%s", diff)
					}
				}
			})
		}
	}
}

func TestSnapshotsOfRandomTablesEqualTheStream(t *testing.T) {
	r := oddReader(t)
	// Each table is read six times over, so this takes a third of the seeds.
	for seed := *firstSeed; seed < *firstSeed+(*seeds+2)/3; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { r.checkAgainstStream(t, oracle.RandomWorkload(seed, database)...) })
	}
}

func TestSnapshotsOfRareShapesEqualTheStream(t *testing.T) {
	var members []string
	for i := range 64 {
		members = append(members, fmt.Sprintf("'m%d'", i))
	}
	keyed := func(column, values string) string {
		copied := "k"
		if strings.HasPrefix(column, "ENUM") || strings.HasPrefix(column, "SET") {
			copied = "CAST(k AS UNSIGNED)"
		}
		return fmt.Sprintf(`SET sql_mode = 'ALLOW_INVALID_DATES'; CREATE TABLE t (k %[1]s PRIMARY KEY); INSERT INTO t VALUES %[2]s;
			CREATE TABLE u (a INT, k %[1]s, b INT, c INT, PRIMARY KEY (a, k DESC, b)); INSERT INTO u (a, k, b) SELECT a, %[3]s, b FROM t, (SELECT 1 a UNION SELECT 2) a, (SELECT 1 b UNION SELECT 2) b`, column, values, copied)
	}
	scripts := map[string]string{
		"ENUM":                 keyed("ENUM('z', '', 'a', 'a', '2', '1')", "(0), (1), (2), (3), (4), (5), (6)"),
		"SET":                  keyed("SET('', 'z', 'a', 'a')", "(0), (1), (2), (3), (4), (8), (12), (15)"),
		"a wide SET":           keyed("SET("+strings.Join(members, ",")+")", "(''), ('m0'), ('m62'), ('m63'), ('m0,m63'), ('m1,m63'), ('m0,m62')"),
		"BIT":                  keyed("BIT(64)", "(0), (49), (1 << 63), (~0), (~0 - 1)"),
		"unsigned":             keyed("BIGINT UNSIGNED ZEROFILL", "(0), (1 << 63), (~0), (~0 - 1)"),
		"FLOAT":                keyed("FLOAT", "(0.1), (0.10000001), (-3.4e38), (1e-45), (16777216), (0)"),
		"FLOAT with a scale":   keyed("FLOAT(7, 3) ZEROFILL", "(0.1), (0.101), (9999.999), (0)"),
		"FLOAT past its range": keyed("FLOAT(8, 2)", "(999999.99), (999999.9), (-999999.99), (0)"),
		"ASCII that is not":    keyed("VARCHAR(5) CHARSET ascii", "(_ascii x'41'), (x'4280'), ('C')"),
		"DECIMAL":              keyed("DECIMAL(65, 30) ZEROFILL", "(0), (0.000000000000000000000000000001), (1.000000000000000000000000000001), (1)"),
		"YEAR":                 keyed("YEAR", "(0), (1901), (2000), (2155)"),
		"DATETIME":             keyed("DATETIME(2)", "('0000-00-00'), ('2019-00-00'), ('2019-02-30 01:02:03.04'), ('2019-03-01'), ('2019-02-00')"),
		"TIMESTAMP":            keyed("TIMESTAMP(1) NOT NULL DEFAULT 0", "('0000-00-00'), ('1970-01-01 00:00:01'), ('2038-01-19 03:14:07.9')"),
		"TIME":                 keyed("TIME(1)", "('-838:59:59'), ('-00:00:00.1'), (0), ('100:00:00'), ('23:00:00')"),
		"lossy text":           keyed("VARCHAR(5) CHARSET cp1250 COLLATE cp1250_bin", `(x'4181'), ('Ab'), (x'25835f21'), (x'5c81'), ('B?'), ('')`),
		"one-way codes":        keyed("VARCHAR(5) CHARSET cp932 COLLATE cp932_bin", "(x'8790'), (x'41ed40'), ('Ab')"),
		"a surrogate":          keyed("VARCHAR(5) COLLATE utf8mb4_bin", "(_ucs2 x'0041D800'), ('Ab'), ('B?')"),
		"below the padding":    keyed("CHAR(3) COLLATE utf8mb4_general_ci", `('a'), ('a\t'), ('a\0'), ('ab'), ('')`),
		"nothing but a key that begins with labels": `
			CREATE TABLE t (s SET('a', 'b', 'c'), n INT, PRIMARY KEY (s, n)); INSERT INTO t VALUES (0, 1), (0, 2), (1, 1), (4, 1), (4, 2), (4, 3), (5, 1), (5, 2);
			CREATE TABLE u (s SET('a', 'b', 'c'), n INT, PRIMARY KEY (s DESC, n)); INSERT INTO u SELECT * FROM t`,
		"prefixes": `
			CREATE TABLE t (s TEXT COLLATE utf8mb4_unicode_ci, n INT, PRIMARY KEY (s(2), n));
			INSERT INTO t VALUES ('abz', 1), ('aba', 2), ('ab\t', 3), ('AB', 4), ('ßa', 1), ('ssb', 2), ('ßc', 1), ('ssd', 3), ('ßb', 3), ('a', 1), ('', 1), ('abz', 9), ('abm', 7);
			CREATE TABLE u (n INT, b BLOB, PRIMARY KEY (n, b(1))); INSERT IGNORE INTO u SELECT n % 2, CONCAT(n, s) FROM t WHERE n > 2`,
		"a unique key in place of a primary one": `
			CREATE TABLE t (a INT, b INT NOT NULL, c INT NOT NULL, KEY (c, b), UNIQUE (a), UNIQUE ` + "`o``dd`" + ` (c, b), UNIQUE (b));
			INSERT INTO t VALUES (NULL, 1, 2), (NULL, 2, 1), (1, 3, 1)`,
		"other engines": `
			CREATE TABLE t (id INT PRIMARY KEY, b BIT(3)) ENGINE MEMORY; INSERT INTO t VALUES (5, 1), (1, 2), (9, 3), (3, 4), (7, 5);
			CREATE TABLE u (id INT PRIMARY KEY, b BIT(3)) ENGINE MyISAM; INSERT INTO u SELECT * FROM t;
			CREATE TABLE v (id INT, b BIT(3)) ENGINE MyISAM; INSERT INTO v SELECT * FROM t`,
		"odd names": "CREATE TABLE `a'\\`` ?.é` (`'\\``?` INT PRIMARY KEY, `a b` ENUM('😀', '?', '\\\\'), c ENUM(x'ff', 'a') CHARSET binary);" +
			"INSERT INTO `a'\\`` ?.é` VALUES (1, 1, 1), (2, 2, 2), (3, 3, 2)",
		"values that span packets": `
			CREATE TABLE t (id INT PRIMARY KEY, s LONGTEXT, b LONGBLOB, tail INT);
			INSERT INTO t VALUES (1, REPEAT('a', (1 << 24) - 9), NULL, NULL), (2, 'a', REPEAT(x'ff', 300000), 1), (3, '', '', 1)`,
	}
	if isMariaDB() {
		scripts["UUID"] = keyed("UUID", "('00000001-0000-1000-8000-000000000002'), ('00000002-0000-1000-8000-000000000001'), ('ffffffff-0000-4000-8000-000000000000')")
		scripts["INET6"] = keyed("INET6", "('::'), ('::ffff:10.0.0.1'), ('a::'), ('10::')")
		scripts["YEAR(2)"] = "CREATE TABLE t (id INT PRIMARY KEY, y YEAR(2)); INSERT INTO t VALUES (1, 1970), (2, 2069), (3, 2000), (4, 1901)"
		scripts["versions"] = `
			CREATE TABLE t (id INT PRIMARY KEY, n INT, b TEXT, UNIQUE (b)) WITH SYSTEM VERSIONING; CREATE TABLE u (n INT) WITH SYSTEM VERSIONING;
			CREATE TABLE v (id INT PRIMARY KEY, s TIMESTAMP(6) AS ROW START, e TIMESTAMP(6) AS ROW END, PERIOD FOR SYSTEM_TIME (s, e)) WITH SYSTEM VERSIONING;
			CREATE TABLE w (id INT, s DATE, e DATE, PERIOD FOR p (s, e), PRIMARY KEY (id, p WITHOUT OVERLAPS));
			INSERT INTO t (id) VALUES (1), (2); INSERT INTO u VALUES (1); INSERT INTO v (id) VALUES (1), (2);
			INSERT INTO w VALUES (1, '2020-01-01', '2021-01-01'), (1, '2021-01-01', '2022-01-01');
			UPDATE t SET n = 2; UPDATE u SET n = 2; DELETE FROM t WHERE id = 1; DELETE FROM v WHERE id = 1`
	} else {
		scripts["NO PAD"] = keyed("CHAR(3) COLLATE utf8mb4_0900_ai_ci", `('a'), ('a\t'), ('ab'), ('')`)
	}
	r := oddReader(t)
	for name, script := range scripts {
		t.Run(name, func(t *testing.T) { r.checkAgainstStream(t, script) })
	}
}

func TestSnapshotsRefuseWhatDoesNotFit(t *testing.T) {
	record(t, `CREATE TABLE t (n INT, d DATE, e ENUM('a'), b VARBINARY(3), f FLOAT, PRIMARY KEY (n, d, e, b, f));
		INSERT INTO t VALUES (0, '2020-01-02', 'a', 'b', 0); CREATE VIEW v AS SELECT * FROM t; CREATE TABLE none (id INT PRIMARY KEY)`)
	r := plainReader(t)
	for _, name := range []change.Name{{Database: database, Table: "absent"}, {Database: "absent", Table: "t"}, {Database: database, Table: "v"}} {
		if _, err := r.Describe(name, name); !errors.Is(err, snapshot.ErrNoTable) {
			t.Errorf("describing %s gives %v", name, err)
		}
	}
	if ranges, err := r.Split(r.describe(t, "none"), 2); err != nil || len(ranges) > 0 {
		t.Errorf("an empty table has the ranges %v, with error %v", ranges, err)
	}
	table := r.describe(t, "t")
	const good = `["0","2020-01-02","a","b","0"]`
	var chunk snapshot.Chunk
	for _, bad := range []string{
		``, `[]`, `["0"]`, `[0,"2020-01-02","a","b","0"]`, `[null,"2020-01-02","a","b","0"]`, `["x","2020-01-02","a","b","0"]`, `["0 OR 1","2020-01-02","a","b","0"]`,
		`["0","2020-1-2","a","b","0"]`, `["0","2020-13-02","a","b","0"]`, `["0","2020-01-02","A","b","0"]`, `["0","2020-01-02","a","数","0"]`, `["0","2020-01-02","a","b","NaN"]`,
	} {
		if done, err := r.ReadKeys(table, []string{good, bad, good}, &chunk); done != 1 || chunk.Rows != 1 || err != nil {
			t.Errorf("before %s, %d keys gave %d rows, with error %v", bad, done, chunk.Rows, err)
		}
		if _, err := r.ReadKeys(table, []string{bad, good}, &chunk); !errors.Is(err, snapshot.ErrBadKey) {
			t.Errorf("the key %s gives %v", bad, err)
		}
	}
	if _, err := r.Read(table, &tidemarkv1.KeyRange{After: []byte("\x060 OR 1")}, roomy, &chunk); err == nil {
		t.Error("a damaged range was read")
	}
}
