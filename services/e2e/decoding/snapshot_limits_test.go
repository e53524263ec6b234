package decoding_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/source/snapshot"
)

// numbers makes the table `numbers`, whose n runs from 0 to just below 2 to a power.
func numbers(power int) string {
	script := "SET sql_log_bin = 0; CREATE TABLE numbers (n INT PRIMARY KEY); INSERT INTO numbers VALUES (0);"
	for i := range power {
		script += fmt.Sprintf("INSERT INTO numbers SELECT n + %d FROM numbers;", 1<<i)
	}
	return script
}

// work counts the rows that the reader's session has stepped to, and those that it has sorted.
func (r *tableReader) work(t *testing.T) (read, sorted int) {
	t.Helper()
	status, err := r.own.Query("SHOW SESSION STATUS WHERE Variable_name IN ('Handler_read_next', 'Handler_read_prev', 'Handler_read_rnd_next', 'Handler_icp_attempts', 'Sort_rows')")
	check(t, err)
	for _, row := range status {
		n, _ := strconv.Atoi(row["Value"])
		if row["Variable_name"] == "Sort_rows" {
			sorted = n
		} else {
			read += n
		}
	}
	return read, sorted
}

func TestSnapshotsScanEachRowAboutOnce(t *testing.T) {
	const rows, chunkRows = 1 << 12, 64
	tables := map[string]struct{ definition, values string }{
		"one":        {"(a INT PRIMARY KEY)", "n"},
		"few_first":  {"(a INT, b INT, c INT, PRIMARY KEY (a, b, c))", "n % 2, n % 3, n"},
		"same_first": {"(a VARCHAR(9), b INT, PRIMARY KEY (a, b))", "'x', n"},
		"mixed":      {"(a INT, b INT, c INT, PRIMARY KEY (a DESC, b, c DESC))", "n % 2, n % 3, n"},
		"enum_first": {"(a ENUM('z', 'y', 'x'), b INT, PRIMARY KEY (a, b))", "1 + n % 3, n"},
		"enum_same":  {"(a ENUM('z', 'y'), b INT, PRIMARY KEY (a, b))", "2, n"},
		"enum_last":  {"(a INT, b ENUM('z', 'y'), PRIMARY KEY (a, b))", "n DIV 2, 1 + n % 2"},
		"set_first":  {"(a SET('z', 'y', 'x'), b INT, PRIMARY KEY (a, b))", "n % 8, n"},
		"enum_more":  {"(a ENUM('z', 'y', 'x'), b INT, c INT, PRIMARY KEY (a, b))", "1 + n % 3, n, n"},
		"set_more":   {"(a SET('z', 'y', 'x'), b INT, c INT, PRIMARY KEY (a, b))", "n % 8, n, n"},
		"bits":       {"(a BIT(2), b BIT(20), PRIMARY KEY (a, b))", "n % 2, n"},
		"floats":     {"(a FLOAT, b DOUBLE, c DECIMAL(9, 2), PRIMARY KEY (a, b, c))", "n % 2 / 10, n % 3 / 7, n / 100"},
		"times":      {"(y YEAR, a DATE, b TIMESTAMP(3) DEFAULT 0, PRIMARY KEY (y, a, b))", "2000, IF(n % 2, '0000-00-00', '2020-01-01'), FROM_UNIXTIME(1 + n)"},
		"texts":      {"(a CHAR(4) COLLATE latin1_german2_ci, b VARCHAR(40) COLLATE utf16_unicode_ci, PRIMARY KEY (a, b))", "n % 2, LEFT(SHA2(n, 224), 20)"},
		"bytes":      {"(a BINARY(16) PRIMARY KEY)", "UNHEX(LEFT(SHA2(n, 224), 32))"},
		"prefix":     {"(a TEXT, PRIMARY KEY (a(12)))", "SHA2(n, 224)"},
		"promoted":   {"(a INT NOT NULL, b INT, UNIQUE (a), KEY (b))", "n, n"},
		"hashed":     {"(a INT PRIMARY KEY) PARTITION BY HASH (a) PARTITIONS 3", "n"},
		"ranged":     {"(a INT, b INT, PRIMARY KEY (a, b)) PARTITION BY RANGE (b) (PARTITION p VALUES LESS THAN (1), PARTITION q VALUES LESS THAN MAXVALUE)", "n, n % 2"},
	}
	script := "SET sql_mode = '';" + numbers(12)
	for name, table := range tables {
		script += fmt.Sprintf("CREATE TABLE %[1]s %[2]s; INSERT INTO %[1]s SELECT %[3]s FROM numbers;", name, table.definition, table.values)
	}
	record(t, script)
	r := plainReader(t)
	for name := range tables {
		table := r.describe(t, name)
		readBefore, sortedBefore := r.work(t)
		got := r.readAll(t, table, snapshot.Limit{Rows: chunkRows, Bytes: roomy.Bytes})
		read, sorted := r.work(t)
		if len(got) != rows || read-readBefore > 5*rows || sorted > sortedBefore {
			t.Errorf("%s: for %d rows of %d, the server read %d and sorted %d", name, len(got), rows, read-readBefore, sorted-sortedBefore)
			continue
		}
		keys := []string{keyOf(table, got[0]), keyOf(table, got[rows/2]), keyOf(table, got[rows-1])}
		found := r.readKeys(t, table, keys)
		if after, _ := r.work(t); len(found) != len(keys) || after-read > rows/4 {
			t.Errorf("%s: for %d rows of %d keys, the server read %d", name, len(found), len(keys), after-read)
		}
	}
}

func TestSnapshotsSplitLargeTablesAndLeaveLaterRows(t *testing.T) {
	const rows = 1 << 17
	record(t, numbers(17)+"ANALYZE TABLE numbers")
	r := plainReader(t)
	table := r.describe(t, "numbers")
	ranges, err := r.Split(table, 2)
	check(t, err)
	if len(ranges) != 2 {
		t.Fatalf("about %d rows gave %d ranges", table.EstimatedRows, len(ranges))
	}
	_, err = server.DB.ExecContext(t.Context(), fmt.Sprintf("INSERT INTO %s.numbers VALUES (%d)", database, rows))
	check(t, err)
	got := r.readRanges(t, table, ranges, roomy)
	for i, row := range got {
		if string(row.Value(0)) != strconv.Itoa(i) || len(got) != rows {
			t.Fatalf("row %d of %d is %s", i, len(got), row.Value(0))
		}
	}
	var chunk snapshot.Chunk
	if allocations := testing.AllocsPerRun(3, func() { _, err = r.Read(table, ranges[0], roomy, &chunk) }); allocations > 100 || chunk.Rows < 200 {
		t.Errorf("a chunk of %d rows took %v allocations, with error %v", chunk.Rows, allocations, err)
	}
}

func TestKeyOrderChangesOnlyWithTheOrder(t *testing.T) {
	record(t, "CREATE TABLE t (s VARCHAR(5) COLLATE utf8mb4_bin, e ENUM('a', 'b'), n INT, PRIMARY KEY (s, e))")
	r := plainReader(t)
	for _, step := range []struct {
		alter   string
		changes bool
	}{
		{"ADD m INT FIRST", false}, {"DROP n", false}, {"MODIFY s VARCHAR(5) COLLATE utf8mb4_general_ci", true}, {"MODIFY e ENUM('b', 'a')", true},
		{"DROP PRIMARY KEY, ADD PRIMARY KEY (s DESC, e)", true}, {"DROP PRIMARY KEY, ADD PRIMARY KEY (e, s DESC)", true},
	} {
		before := r.describe(t, "t")
		_, err := server.DB.ExecContext(t.Context(), "ALTER TABLE "+database+".t "+step.alter)
		check(t, err)
		if changed := r.describe(t, "t").KeyOrder != before.KeyOrder; changed != step.changes {
			t.Errorf("after %s, that the order changed is %v", step.alter, changed)
		}
	}
}

func TestSnapshotsDoNotQueueBehindALock(t *testing.T) {
	record(t, "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	r := plainReader(t)
	table, locker := r.describe(t, "t"), ownSession(t)
	_, err := locker.ExecContext(t.Context(), "LOCK TABLES "+database+".t WRITE")
	check(t, err)
	var chunk snapshot.Chunk
	if _, err := r.Read(table, &tidemarkv1.KeyRange{}, roomy, &chunk); err == nil || !strings.Contains(err.Error(), "has it locked") {
		t.Errorf("reading a locked table gives %v", err)
	}
	_, err = locker.ExecContext(t.Context(), "UNLOCK TABLES")
	check(t, err)
	if _, err := r.Read(table, &tidemarkv1.KeyRange{}, roomy, &chunk); err != nil || chunk.Rows != 1 {
		t.Errorf("afterwards there are %d rows, and the error %v", chunk.Rows, err)
	}
}

func TestSnapshotsCutSlowStatementsShort(t *testing.T) {
	// Each row takes some milliseconds to compute, but not to store.
	const rows = 1 << 10
	record(t, numbers(10)+"ALTER TABLE numbers ADD slow INT AS (LENGTH(SHA2(REPEAT('x', 5000000 + n), 512))) VIRTUAL")
	r := plainReader(t)
	var chunk snapshot.Chunk
	table, began := r.describe(t, "numbers"), time.Now()
	rest, err := r.Read(table, &tidemarkv1.KeyRange{}, roomy, &chunk)
	check(t, err)
	first := chunk.Rows
	if rest == nil || first == 0 || first == rows {
		t.Fatalf("one chunk has %d rows, after %s", first, time.Since(began))
	}
	_, err = r.Read(table, rest, roomy, &chunk)
	check(t, err)
	if next := unpack(t, &chunk, roomy); string(next[0].Value(0)) != strconv.Itoa(first) || len(next) > first/4 {
		t.Errorf("after %d rows come %d, from %s", first, len(next), next[0].Value(0))
	}
}

func TestSnapshotsReadARowLargerThanAnyLimit(t *testing.T) {
	const size = 50 << 20 // of each column, as the server allows 64 MiB
	record(t, fmt.Sprintf(`SET sql_log_bin = 0; CREATE TABLE t (id INT PRIMARY KEY, a LONGTEXT, b LONGTEXT, c LONGTEXT, d LONGTEXT) ENGINE MyISAM;
		INSERT INTO t (id) VALUES (1), (3); INSERT INTO t SELECT 2, s, s, s, s FROM (SELECT REPEAT('x', %d) s) s`, size))
	r := plainReader(t)
	got := r.readAll(t, r.describe(t, "t"), roomy)
	if len(got) != 3 || len(got[1].Text) != 1+4*size {
		t.Errorf("there are %d rows", len(got))
	}
}
