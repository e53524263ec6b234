package decoding_test

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

var (
	firstSeed = flag.Int64("seed", 1, "the first seed of the random tests")
	seeds     = flag.Int64("seeds", 40, "how many seeds each random test tries")
)

func eachSeed(t *testing.T, test func(t *testing.T, seed int64)) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { test(t, seed) })
	}
}

// mysqlCases are the cases that MariaDB cannot run.
var mysqlCases = []string{"invisible-and-generated-columns", "json-binary-strings", "json-scalar-types", "json-zero-length"}

func TestValueCases(t *testing.T) {
	cases, err := oracle.LoadCases("values")
	check(t, err)
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			if slices.Contains(mysqlCases, c.Name) {
				onlyOnMySQL(t)
			}
			events := checkAgainstSelect(t, c.SQL)
			// The cases record what MySQL holds.
			if diff := oracle.Diff(c.Want, replay(t, events)); diff != "" && !isMariaDB() {
				t.Errorf("the binlog differs from the case:\n%s", diff)
			}
			checkWithLessMetadata(t, events, c.SQL)
		})
	}
}

func TestRandomWorkloads(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed int64) {
		workload := oracle.RandomWorkload(seed, database)
		events := checkAgainstSelect(t, workload...)
		if !isMariaDB() { // go-mysql cannot read COMPRESSED columns
			checkAgainstStockDecoder(t, recordedPath(), events)
		}
		checkDefinitions(t, events)
		checkWithLessMetadata(t, events, workload...)
	})
}

func TestRandomJSON(t *testing.T) {
	onlyOnMySQL(t)
	eachSeed(t, func(t *testing.T, seed int64) {
		checkAgainstSelect(t, "CREATE TABLE t (j JSON)", "INSERT INTO t VALUES ("+strings.Join(oracle.RandomDocuments(seed, 100), "), (")+")")
	})
}

// TestRareShapes covers what the random workloads never make.
func TestRareShapes(t *testing.T) {
	checkShapes(t, map[string]string{
		"MyISAM, which keeps odd bits apart": `
			CREATE TABLE t (a BIT(3), b BIT(13), c CHAR(3), d BIT(64)) ENGINE MyISAM;
			INSERT INTO t VALUES (5, 4097, 'a', 1), (NULL, 1, NULL, NULL)`,
		"CHAR logged by a session that pads it": `
			SET sql_mode = 'PAD_CHAR_TO_FULL_LENGTH';
			CREATE TABLE t (a CHAR(5), b CHAR(5) CHARSET utf16, c CHAR(5) CHARSET latin1);
			INSERT INTO t VALUES ('a', 'b', 'c')`,
		"a value of 16 MiB": `CREATE TABLE t (s LONGTEXT, tail INT); INSERT INTO t VALUES (REPEAT('a', 1 << 24), 1)`,
	})
}

func checkShapes(t *testing.T, scripts map[string]string) {
	for name, script := range scripts {
		t.Run(name, func(t *testing.T) {
			events := checkAgainstSelect(t, script)
			checkDefinitions(t, events)
			checkWithLessMetadata(t, events, script)
		})
	}
}

func TestRareShapesOfMySQL(t *testing.T) {
	onlyOnMySQL(t)
	checkShapes(t, map[string]string{
		"columns inside JSON": `
			CREATE TABLE t (b BIT(9), y YEAR, ts TIMESTAMP(3), e ENUM('a'), f FLOAT, bin BINARY(3), tb TINYBLOB, lb LONGBLOB, j JSON);
			INSERT INTO t VALUES (257, 2020, '2020-01-02 03:04:05.678', 'a', 0.1, 'a', 'b', 'c', NULL);
			UPDATE t SET j = JSON_ARRAY(b, y, ts, e, f, bin, tb, lb, POINT(1, 2))`,
		"JSON edited in place": `
			CREATE TABLE t (id INT PRIMARY KEY, j JSON);
			INSERT INTO t VALUES (1, '{"a": "a long text to shrink", "b": [1, 2, 3], "c": 1.5}');
			UPDATE t SET j = JSON_SET(j, '$.a', 'short');
			UPDATE t SET j = JSON_REMOVE(j, '$.b[1]', '$.c')`,
		"JSON at its deepest": `CREATE TABLE t (j JSON); INSERT INTO t VALUES (CONCAT(REPEAT('[', 100), REPEAT(']', 100)))`,
		"hidden index columns": `
			CREATE TABLE t (id INT PRIMARY KEY, j JSON, KEY ((CAST(j->'$' AS UNSIGNED ARRAY))), KEY ((id + 1)));
			ALTER TABLE t ADD s VARCHAR(3) CHARSET latin1;
			INSERT INTO t VALUES (1, '[1, 2]', 'é');
			UPDATE t SET j = '[3]'`,
	})
}

func TestExactValues(t *testing.T) {
	onlyOnMySQL(t)
	for _, c := range []struct{ columnType, value, text, exact string }{
		{"ENUM('a', '')", "0", "", "0"},
		{"ENUM('a', '')", "2", "", ""},
		{"ENUM('a', 'b')", "0", "", ""},
		{"ENUM('a', 'a')", "2", "a", "2"},
		{"SET('', 'a')", "1", "", "1"},
		{"SET('', 'a')", "3", "a", "3"},
		{"SET('', 'a')", "2", "a", ""},
		{"SET('a', '')", "3", "a,", ""},
		{"TEXT CHARSET cp1250", "x'4181'", "A?", "4181"},
		{"TEXT CHARSET cp1250", "'A?'", "A?", ""},
		{"TEXT CHARSET cp932", "x'8790'", "≒", "8790"},
		{"TEXT CHARSET cp932", "x'81E0'", "≒", ""},
		{"TEXT CHARSET ucs2", "x'0041D83DDE00'", "A??", "0041d83dde00"},
		{"TEXT CHARSET utf8mb4", "_ucs2 x'0041D800'", "A?", "41eda080"},
		{"BLOB", "x'80FF'", "\u0080ÿ", ""},
		{"JSON", `'[1.5, "a"]'`, `[1.5, "a"]`, ""},
		{"JSON", "CAST(1.5 AS JSON)", "1.5", "0ff60402018105"},
		{"JSON", "CAST(x'FF' AS JSON)", `"base64:type15:/w=="`, "0f0f01ff"},
	} {
		script := fmt.Sprintf("SET sql_mode = ''; CREATE TABLE t (id INT, c %s); INSERT INTO t VALUES (1, %s)", c.columnType, c.value)
		row := logged(t, script)[0].changes[0].After
		var want []change.Exact
		if c.exact != "" {
			want = append(want, change.Exact{Column: 1, Stored: c.exact})
		}
		if string(row.Value(1)) != c.text || !slices.Equal(row.Exact(), want) {
			t.Errorf("%s in %s: got %q with %v, want %q with %v", c.value, c.columnType, row.Value(1), row.Exact(), c.text, want)
		}
	}
}

// TestVectors reads a file from MySQL 9, since 8.4 has no VECTOR.
func TestVectors(t *testing.T) {
	root, err := testbed.RepositoryRoot()
	check(t, err)
	path := filepath.Join(root, "..", "shared", "data", "binlogs", "vector.binlog")
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		t.Skipf("%s is absent", path)
	}
	events, err := readBinlog(t, path)
	check(t, err)
	checkAgainstStockDecoder(t, path, events)
	var shapes []string
	for _, e := range events {
		var types []string
		for _, column := range e.plan.Columns {
			types = append(types, strings.TrimSpace(column.SQLType()+" "+column.Charset))
		}
		shapes = append(shapes, strings.Join(types, ", "))
	}
	slices.Sort(shapes)
	want := []string{"bigint unsigned, vector(2), text utf8mb4, vector(4)", "bigint unsigned, vector(3)"}
	if shapes = slices.Compact(shapes); !slices.Equal(shapes, want) {
		t.Errorf("the tables are %q, want %q", shapes, want)
	}
}
