package decoding_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

var (
	onMySQL   = []testbed.Flavour{testbed.MySQL80, testbed.MySQL84, testbed.MySQL9}
	onMariaDB = []testbed.Flavour{testbed.MariaDB}
)

// ddlScripts are checked after each line.
var ddlScripts = []struct {
	name string
	// only limits the servers, and unknown is how often the log cannot prove a table.
	only    []testbed.Flavour
	unknown int
	// moreOnMariaDB is added to unknown there.
	moreOnMariaDB int
	sql           string
}{
	{name: "defaults and attributes", sql: `
		CREATE TABLE t (a INT DEFAULT -1 NOT NULL, b DOUBLE DEFAULT 1.5e-3 NOT NULL, c DECIMAL(3,1) DEFAULT .5 NOT NULL, d FLOAT DEFAULT +1. NOT NULL, e BIT(2) DEFAULT b'10' NOT NULL)
		ALTER TABLE t ADD f CHAR(4) DEFAULT _latin1'a' 'b' NOT NULL, ADD g BINARY(1) DEFAULT x'00' NOT NULL, ADD h VARCHAR(2) DEFAULT _utf8mb4 0x41 NOT NULL, ADD i CHAR DEFAULT N'a'NOT NULL
		ALTER TABLE t ADD j DATETIME(3) DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE NOW(3) NOT NULL, ADD k DATE DEFAULT '2020-01-01' NOT NULL, ADD l INT SERIAL DEFAULT VALUE, ADD m BOOL DEFAULT TRUE NOT NULL
		ALTER TABLE t ADD n INT NOT NULL CHECK (n IS NULL OR n < 5), ADD o YEAR(4), ADD p DECIMAL(0), ADD q CHAR(0), ADD r SET(b'1000001'), ADD s TEXT(0), ALTER a SET DEFAULT -2
		CREATE TABLE words (period INT, first INT, after INT, comment INT, engine INT, charset INT, text TEXT, enum ENUM('x'), visible INT, 1a INT, $b INT, type INT, KEY type (type))
		ALTER TABLE words MODIFY first INT AFTER after, CHANGE comment modify INT FIRST, DROP engine, ORDER BY after, charset
		CREATE TABLE shapes (g GEOMETRY, p POINT, l LINESTRING, y POLYGON, mp MULTIPOINT, ml MULTILINESTRING, my MULTIPOLYGON, c GEOMETRYCOLLECTION, x TEXT, FULLTEXT (x))`},
	{name: "clauses act together", sql: `
		CREATE TABLE t (a INT NOT NULL, b VARCHAR(5) NOT NULL, c DATE, UNIQUE (a))
		ALTER TABLE t RENAME COLUMN a TO b, RENAME COLUMN b TO c, RENAME COLUMN c TO a
		ALTER TABLE t ADD x INT AFTER z, CHANGE c z VARCHAR(6) NOT NULL FIRST
		ALTER TABLE t DROP b, ADD b INT NOT NULL
		ALTER TABLE t ADD y TEXT, MODIFY z CHAR(3), DEFAULT CHARSET latin1
		ALTER TABLE t ADD w TINYTEXT CHARSET gbk, ADD v BLOB, CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_bin
		ALTER DATABASE subject CHARSET cp1251; CREATE TABLE u (u ENUM('ж'))`},
	{name: "conversion promotes", sql: `
		SET sql_mode = ''; CREATE TABLE t (a TINYTEXT, b TEXT, c MEDIUMTEXT, d LONGTEXT, e VARCHAR(30000), f BLOB, g ENUM('x'), h JSON) CHARSET latin1
		ALTER TABLE t CONVERT TO CHARACTER SET utf8mb3
		ALTER TABLE t CONVERT TO CHARACTER SET utf8mb4
		ALTER TABLE t CONVERT TO CHARACTER SET latin1
		ALTER TABLE t CONVERT TO CHARACTER SET binary`},
	{name: "promoted keys", moreOnMariaDB: 1, sql: `
		CREATE TABLE t (a INT, b INT NOT NULL, c VARCHAR(9) NOT NULL, d TINYBLOB NOT NULL, UNIQUE (a), UNIQUE (c(3)), UNIQUE (d(255)))
		ALTER TABLE t ADD UNIQUE (b)
		ALTER TABLE t MODIFY a INT NOT NULL
		ALTER TABLE t DROP INDEX b
		ALTER TABLE t MODIFY c VARCHAR(3) NOT NULL, MODIFY a INT
		ALTER TABLE t ADD PRIMARY KEY (d(4), a)
		ALTER TABLE t DROP PRIMARY KEY
		CREATE TABLE u (d TINYBLOB NOT NULL, b INT NOT NULL, UNIQUE (d(255)), UNIQUE (b))
		CREATE TABLE v (d TINYTEXT NOT NULL, b INT NOT NULL, UNIQUE (d(63)), UNIQUE (b))`},
	{name: "a unique key follows the primary one", moreOnMariaDB: 1, sql: `
		CREATE TABLE t (a INT UNIQUE, b INT, PRIMARY KEY (a, b), UNIQUE (b))
		ALTER TABLE t DROP PRIMARY KEY`},
	{name: "partitions", sql: `
		CREATE TABLE t (a INT NOT NULL, s CHAR(2)) CHARSET latin1 PARTITION BY RANGE (a) (PARTITION p VALUES LESS THAN (5), PARTITION q VALUES LESS THAN (9))
		ALTER TABLE t ADD PARTITION (PARTITION r VALUES LESS THAN MAXVALUE); ALTER TABLE t DROP PARTITION q; ALTER TABLE t TRUNCATE PARTITION p, r
		CREATE TABLE u LIKE t; ALTER TABLE u ADD b INT REMOVE PARTITIONING; ALTER TABLE t ADD b INT PARTITION BY RANGE (a) (PARTITION p VALUES LESS THAN MAXVALUE)
		ALTER TABLE t EXCHANGE PARTITION p WITH TABLE u`},
	{name: "modes", unknown: 1, sql: `
		SET sql_mode = 'ANSI'; CREATE TABLE "t""" ("a\" REAL, "select" ENUM('x')); CREATE TABLE u AS SELECT * FROM "t"""
		SET sql_mode = 'NO_BACKSLASH_ESCAPES'; ALTER TABLE u ADD e ENUM('a\', 'b\n'); CREATE TABLE v AS SELECT * FROM u
		SET sql_mode = ''; ALTER TABLE u ADD f ENUM('a\tb', 'c\%', 'd\0', 'e\nf', '\q')
		SET explicit_defaults_for_timestamp = OFF; CREATE TABLE w (a TIMESTAMP, b TIMESTAMP NULL, c TIMESTAMP DEFAULT 0, d TIMESTAMP AS (b))
		SET explicit_defaults_for_timestamp = ON; ALTER TABLE w ADD e TIMESTAMP`},
	{name: "clients in other character sets", sql: "\n" +
		"SET NAMES latin1; CREATE TABLE caf\xe9 (na\xefve ENUM('\xe9', '\x80'))\n" +
		"DROP TABLE caf\xe9; CREATE TABLE IF NOT EXISTS caf\xe9 (other INT)\n" +
		"SET NAMES sjis\nCREATE TABLE t (e ENUM('\x95\x5c'))\n" +
		"SET NAMES binary; CREATE TABLE u (e ENUM('é'), l ENUM('é') CHARSET latin1)"},
	{name: "text that the server wrote", unknown: 2, sql: "\n" +
		"CREATE TABLE t (e ENUM('😀', 'why?'), s SET('a?', '😀') CHARSET utf16, b ENUM(x'ff', '?') CHARSET binary); CREATE TABLE v (é INT)\n" +
		"CREATE TABLE u AS SELECT e FROM t\n" +
		"SET NAMES latin1; CREATE TABLE w AS SELECT * FROM v"},
	{name: "temporary tables", sql: `
		CREATE TABLE t (a INT); CREATE TEMPORARY TABLE t (b INT); ALTER TABLE t ADD c INT; CREATE TABLE u LIKE t; DROP TABLE t
		ALTER TABLE t ADD d INT`},
	{name: "temporary tables that are logged", unknown: 3, sql: `
		CREATE TABLE t (a INT); CREATE TABLE kept (a INT); SET binlog_format = STATEMENT
		CREATE TEMPORARY TABLE t (b INT); ALTER TABLE t ADD c INT; ALTER TABLE kept ADD b INT
		CREATE TABLE u LIKE t
		ALTER TABLE t RENAME v; DROP TABLE v
		CREATE TEMPORARY TABLE kept (z INT); DROP TABLE kept`},
	{name: "a temporary table is renamed", only: onMariaDB, unknown: 1, sql: `
		CREATE TABLE t (a INT); SET binlog_format = STATEMENT; CREATE TEMPORARY TABLE t (b INT); RENAME TABLE t TO u`},
	{name: "foreign keys", sql: `
		CREATE TABLE p (id INT PRIMARY KEY, n INT NOT NULL UNIQUE); CREATE TABLE c (a INT NOT NULL, b INT REFERENCES p (id) ON DELETE CASCADE, FOREIGN KEY (a) REFERENCES p (n) ON UPDATE CASCADE)
		ALTER TABLE c ADD UNIQUE (a)
		ALTER TABLE p RENAME COLUMN n TO m; RENAME TABLE p TO q, c TO d
		ALTER TABLE d ADD CONSTRAINT own FOREIGN KEY (b) REFERENCES q (m) ON DELETE SET NULL
		ALTER TABLE d DROP FOREIGN KEY d_ibfk_1
		CREATE TABLE m (a INT, FOREIGN KEY (a) REFERENCES q (id) ON DELETE CASCADE) ENGINE = MyISAM; CREATE TABLE copy LIKE d`},
	{name: "generated keys and functional indexes", only: onMySQL, sql: `
		SET sql_generate_invisible_primary_key = ON; CREATE TABLE t (a INT, j JSON, KEY ((a + 1)), KEY m ((CAST(j AS UNSIGNED ARRAY))))
		ALTER TABLE t ADD b INT FIRST, ADD c POINT SRID 0 /*!80023 INVISIBLE */; CREATE TABLE u LIKE t; CREATE TABLE v SELECT a FROM t
		ALTER TABLE t ALTER my_row_id SET VISIBLE, DROP INDEX functional_index, ALTER INDEX m INVISIBLE
		ALTER TABLE u DROP PRIMARY KEY, DROP my_row_id, ADD PRIMARY KEY (a)
		SET sql_generate_invisible_primary_key = OFF; CREATE TABLE keyless (a INT); SET sql_generate_invisible_primary_key = ON; CREATE TABLE w LIKE keyless`},
	{name: "vectors", only: []testbed.Flavour{testbed.MySQL9}, sql: `
		CREATE TABLE t (id INT PRIMARY KEY, v VECTOR, w VECTOR(3), s CHAR(2)); CREATE TABLE c (p INT REFERENCES t ON DELETE CASCADE)
		ALTER TABLE t CONVERT TO CHARSET latin1`},
	{name: "hashes", only: onMariaDB, sql: `
		CREATE TABLE t (a TEXT NOT NULL UNIQUE, b VARCHAR(769) NOT NULL UNIQUE, c VARCHAR(768) UNIQUE, d INT NOT NULL, UNIQUE (d) USING HASH)
		CREATE TABLE u LIKE t
		ALTER TABLE t ADD e INT
		ALTER TABLE t MODIFY a CHAR(3) NOT NULL
		ALTER TABLE t ENGINE = MyISAM
		ALTER TABLE u COMMENT 'only this'
		CREATE TABLE m (a INT NOT NULL, UNIQUE (a) USING HASH) ENGINE = MEMORY`},
	{name: "versioning and periods", only: onMariaDB, sql: `
		SET system_versioning_alter_history = KEEP; CREATE TABLE t (a INT PRIMARY KEY, x TEXT UNIQUE) WITH SYSTEM VERSIONING
		ALTER TABLE t ADD b INT
		ALTER TABLE t DROP SYSTEM VERSIONING
		ALTER TABLE t ADD SYSTEM VERSIONING
		CREATE TABLE u (a INT NOT NULL UNIQUE, s TIMESTAMP(6) GENERATED ALWAYS AS ROW START INVISIBLE, e TIMESTAMP(6) AS ROW END, PERIOD FOR SYSTEM_TIME (s, e)) WITH SYSTEM VERSIONING
		CREATE TABLE v (a INT WITH SYSTEM VERSIONING, b INT); CREATE TABLE w LIKE u
		CREATE TABLE p (a INT, s DATE DEFAULT '2020-01-01', e DATE DEFAULT '2021-01-01', PERIOD FOR life (s, e), PRIMARY KEY (a, life WITHOUT OVERLAPS))
		CREATE TABLE q (a INT NOT NULL, s DATE DEFAULT '2020-01-01', e DATE DEFAULT '2021-01-01', PERIOD FOR life (s, e), UNIQUE (a, life WITHOUT OVERLAPS))`},
	{name: "what only MariaDB has", only: onMariaDB, sql: `
		CREATE SEQUENCE y; CREATE SEQUENCE s START WITH 5; ALTER SEQUENCE s INCREMENT 2; CREATE TABLE t (a INT DEFAULT NEXT VALUE FOR s, b TEXT COMPRESSED, c VARCHAR(9) COMPRESSED=zlib, j JSON, u CHAR(3) COLLATE uca1400_ai_ci)
		RENAME TABLE IF EXISTS missing TO other, y TO z; ALTER ONLINE TABLE t WAIT 3 ADD IF NOT EXISTS (a DATE, d INET6), DROP IF EXISTS missing
		SET STATEMENT lock_wait_timeout = 5 FOR ALTER TABLE t ADD e INT DEFAULT ABS(-1) NOT NULL; CREATE OR REPLACE UNIQUE INDEX i ON t (e)
		SET binlog_alter_two_phase = ON; ALTER TABLE t ADD f INT, ALGORITHM = COPY
		CREATE OR REPLACE TABLE v AS SELECT a, j FROM t
		SET sql_mode = ORACLE; CREATE TABLE o (a NUMBER, b NUMBER(5,1), c VARCHAR2(3), d RAW(4), e CLOB, f BLOB, g DATE, h mariadb_schema.DATE)
		CREATE TABLE p AS SELECT * FROM o`},
}

func TestCatalogFollowsScripts(t *testing.T) {
	for _, script := range ddlScripts {
		if script.only != nil && !slices.Contains(script.only, server.Flavour) {
			continue
		}
		t.Run(script.name, func(t *testing.T) {
			f := newFollower(t)
			for _, line := range strings.Split(script.sql, "\n")[1:] {
				f.run(line)
			}
			if f.dialect.MariaDB {
				script.unknown += script.moreOnMariaDB
			}
			if len(f.unknown) != script.unknown {
				t.Errorf("a table was unknown %d times, want %d: %q", len(f.unknown), script.unknown, f.unknown)
			}
		})
	}
}
