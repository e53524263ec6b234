package decoding_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

func TestRareShapesOfMariaDB(t *testing.T) {
	onlyOn(t, testbed.MariaDB)
	checkShapes(t, map[string]string{
		"hashes of long unique keys": `
			CREATE TABLE t (id INT PRIMARY KEY, a TEXT, b BLOB NOT NULL, UNIQUE (a), UNIQUE (b));
			INSERT INTO t VALUES (1, 'a', 'b'), (2, NULL, 'c');
			UPDATE t SET a = 'd' WHERE id = 2`,
		"a column named as a hash is": `
			CREATE TABLE t (a TEXT, DB_ROW_HASH_1 BIGINT UNSIGNED, UNIQUE (a));
			INSERT INTO t VALUES ('a', 7)`,
		"every way to compress": `
			CREATE TABLE t (a VARCHAR(254) COMPRESSED, b VARCHAR(255) COMPRESSED, c TINYTEXT COMPRESSED, d LONGBLOB COMPRESSED) CHARSET latin1;
			INSERT INTO t VALUES ('', '', '', ''), (REPEAT('é', 254), REPEAT('é', 255), REPEAT('a', 254), REPEAT(x'00FF', 1 << 20));
			SET column_compression_zlib_wrap = ON;
			INSERT INTO t SELECT CONCAT(LEFT(a, 200), 'b'), b, c, CONCAT(d, 'b') FROM t;
			SET column_compression_zlib_level = 0;
			UPDATE t SET b = REPEAT('z', 255)`,
		"collations of its own": `
			CREATE TABLE t (a CHAR(3) COLLATE utf8mb4_uca1400_ai_ci, b CHAR(3) COLLATE ucs2_uca1400_swedish_nopad_as_cs,
				c CHAR(3) COLLATE latin1_swedish_nopad_ci, d ENUM('é') COLLATE utf16_myanmar_ci, e TEXT COLLATE utf8mb3_thai_520_w2);
			INSERT INTO t VALUES ('é ', 'é ', 'é ', 'é', 'é ')`,
		"the first second of 1970": `CREATE TABLE t (a TIMESTAMP(6) NULL); INSERT INTO t VALUES ('1970-01-01 00:00:00.000001')`,
		"every gap in an INET6": `
			CREATE TABLE t (a INET6);
			INSERT INTO t SELECT CONCAT_WS(':', seq & 128, seq & 64, seq & 32, seq & 16, seq & 8, IF(seq & 4, IF(seq & 256, 'ffff', 4), 0), seq & 2, seq & 1)
			FROM seq_0_to_511`,
	})
}

func TestOldTimesOfMariaDB(t *testing.T) {
	onlyOn(t, testbed.MariaDB)
	scripts := map[string]string{}
	for scale := range 7 {
		scripts[fmt.Sprint("scale ", scale)] = strings.ReplaceAll(`
			SET sql_mode = 'ALLOW_INVALID_DATES', GLOBAL mysql56_temporal_format = OFF;
			CREATE TABLE t (a TIME(?), b DATETIME(?), c TIMESTAMP(?) NULL, tail INT);
			SET GLOBAL mysql56_temporal_format = ON;
			INSERT INTO t VALUES
				('-838:59:59.999999', '0000-00-00', '0000-00-00', 1),
				('838:59:59.999999', '9999-12-31 23:59:59.999999', '2038-01-19 03:14:07.999999', 2),
				('-00:00:00.123456', '2019-02-31 01:02:03.123456', '1970-01-01 00:00:01.123456', 3),
				('00:00:00', '2019-00-07', '2024-02-29 23:59:58.000007', 4)`, "?", fmt.Sprint(scale))
	}
	checkShapes(t, scripts)
}

func TestSystemVersionedTablesShowTheirHistory(t *testing.T) {
	onlyOn(t, testbed.MariaDB)
	for _, amount := range append(lesserMetadata(), "FULL") {
		setMetadata(t, amount)
		events := logged(t, `
			CREATE TABLE t (id INT PRIMARY KEY, n INT) WITH SYSTEM VERSIONING;
			INSERT INTO t VALUES (1, 1), (2, 1); UPDATE t SET n = 2; DELETE FROM t WHERE id = 1;
			SET sql_log_bin = 0;
			CREATE TABLE every SELECT id, n, row_start, row_end FROM t FOR SYSTEM_TIME ALL`)
		if diff := oracle.Diff(map[string][]oracle.Row{"t": selected(t)["every"]}, replay(t, events)); diff != "" {
			t.Errorf("under %s the binlog differs from SELECT:\n%s", amount, diff)
		}
		if plan := events[0].plan; plan.Columns[3].Name != "row_end" || !slices.Equal(plan.Key, []int{0, 3}) {
			t.Errorf("under %s the columns are %+v with key %v", amount, plan.Columns, plan.Key)
		}
	}
}
