package catalog

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
)

// An example gives the table t after a script. Real servers check the rules, in
// e2e/decoding; these are mostly about what must be unknown, which those cannot show.
type example struct{ script, want string }

const abc = "CREATE TABLE t (a INT, b INT NOT NULL, c VARCHAR(9)); "

var mySQLExamples = []example{
	{"CREATE TABLE t (id SERIAL, n NUMERIC(5,2) ZEROFILL DEFAULT -1.5e+3, s NATIONAL CHAR VARYING(3), b BLOB(256), x TEXT(64))",
		"id bigint unsigned!, n decimal(5,2) unsigned, s varchar(3) utf8mb3, b blob, x text, key [0]"},
	{"CREATE TABLE t (a INT /*!80023 INVISIBLE */, /* b INT, */ c INT /*M! NOT NULL */) -- x", "a int invisible, c int"},
	{`CREATE TABLE t (e ENUM('a ', 'it''s', "b\\", x'c3a9', 'why?'))`, `e enum('a','it''s','b\\','é','why?')`},
	{abc + "ALTER TABLE t CHANGE a b INT, CHANGE b a BIGINT AFTER c, ADD d DATE FIRST", "d date, b int, c varchar(9), a bigint"},
	{abc + "ALTER TABLE t ADD UNIQUE (a), ADD UNIQUE (b); ALTER TABLE t MODIFY a INT NOT NULL", "a int!, b int!, c varchar(9), key [1]"},
	{abc + "CREATE UNIQUE INDEX u ON t (b); DROP INDEX u ON t", "a int, b int!, c varchar(9)"},
	{"CREATE TABLE t (x TEXT) CHARSET latin1; ALTER TABLE t CONVERT TO CHARSET utf8mb4", "x mediumtext"},
	{"ALTER DATABASE COLLATE latin1_bin; CREATE TABLE t (s CHAR)", "s char(1) latin1"},
	{"CREATE TABLE u (x INT); CREATE TABLE t (y INT); RENAME TABLE t TO v, u TO t", "x int"},
	{"CREATE TABLE u (x INT); CREATE TABLE t (LIKE u); ALTER TABLE u ADD y INT", "x int"},
	{"CREATE TABLE t (x INT); CREATE TABLE IF NOT EXISTS t (y INT)", "x int"},
	{"CREATE TABLE t (x INT); CREATE TEMPORARY TABLE t (y INT); DROP TEMPORARY TABLE t; DROP VIEW IF EXISTS t", "x int"},
	{"CREATE VIEW t AS SELECT 1; CREATE TABLE IF NOT EXISTS t (x INT); DROP VIEW t; CREATE TABLE IF NOT EXISTS t (y INT)", "y int"},
	{"CREATE TABLE t (x INT); ALTER TABLE u FROBNICATE; CREATE TABLE v (x WIDGET)", "x int"},
	{"CREATE TABLE t (x INT); ALTER TABLE o.u EXCHANGE PARTITION p WITH TABLE t", "x int"},
	{"CREATE TABLE o.u (s CHAR(2)); RENAME TABLE o.u TO t", "s char(2) ?"},
	{"CREATE TABLE t (x INT); DROP DATABASE d", "absent"},
	{"CREATE TABLE t (x INT); ALTER TABLE t RENAME o.t", "absent"},
	{"ALTER TABLE IF EXISTS t ADD x INT", "absent"},

	{abc + "ALTER TABLE t FROBNICATE a", "unknown"},
	{abc + "ALTER TABLE t ADD d INT FROBNICATED", "unknown"},
	{abc + "ALTER TABLE t ADD a INT", "unknown"},
	{abc + "ALTER TABLE t MODIFY a MEDIUMBLOB, CONVERT TO CHARSET latin1", "unknown"},
	{abc + "ALTER TABLE t DROP d", "unknown"},
	{abc + "ALTER TABLE t DROP INDEX i", "unknown"},
	{abc + "ALTER TABLE t ADD d INT AFTER e", "unknown"},
	{abc + "ALTER TABLE [u] ADD d INT", "unknown"},
	{abc + "SET STATEMENT sql_mode='ANSI' FOR ALTER TABLE t ADD d REAL", "unknown"},
	{"ALTER TABLE t ADD x INT", "unknown"},
	{"CREATE TABLE t (x INT) SELECT 1 AS y", "unknown"},
	{"CREATE TABLE t LIKE o.u", "unknown"},
	{"CREATE TABLE t (x INT) CHARSET klingon", "unknown"},
	{"CREATE TABLE IF NOT EXISTS o.u (x INT); RENAME TABLE o.u TO t", "unknown"},
	{"CREATE DATABASE IF NOT EXISTS o; CREATE TABLE IF NOT EXISTS o.u (x INT); RENAME TABLE o.u TO t", "unknown"},
	{"CREATE TABLE t (x INT); ALTER SWIFTLY TABLE t ADD y INT", "unknown"},
	{"CREATE TABLE t (x INT); CREATE WIDGET t", "x int"},
	{"CREATE TABLE o.u (x TEXT(100)); RENAME TABLE o.u TO t", "unknown"},
	{"CREATE TABLE t (e ENUM('日本')) CHARSET latin1", "unknown"},
	{"CREATE TABLE t (e ENUM('é')); ALTER TABLE t CONVERT TO CHARSET latin1", "unknown"},
	{"CREATE TABLE `t` (\n  `e` enum('?') DEFAULT NULL\n) START TRANSACTION", "unknown"},
	{"CREATE TABLE `t` (\n  `e` enum('?') CHARACTER SET latin1\n) START TRANSACTION", "e enum('?') latin1"},
}

var mariaDBExamples = []example{
	{"CREATE TABLE t (j JSON, u UUID, c INT /*M!100100 NOT NULL */ /*!80000 INVISIBLE */, x TEXT UNIQUE)", "j longtext, u uuid, c int!, x text, hidden 1"},
	{abc + "CREATE OR REPLACE TABLE t (x INT KEY) WITH SYSTEM VERSIONING", "x int!, row_start timestamp(6)!, row_end timestamp(6)!, key [0 2]"},
	{abc + "ALTER TABLE t ADD IF NOT EXISTS a DATE, DROP IF EXISTS z, MODIFY IF EXISTS y INT, DROP KEY IF EXISTS k", "a int, b int!, c varchar(9)"},
	{"CREATE TABLE t (x TEXT UNIQUE); ALTER TABLE t DROP CONSTRAINT IF EXISTS x", "unknown"},
	{"CREATE TABLE u (x INT); CREATE TEMPORARY TABLE u (y INT); RENAME TABLE u TO t", "unknown"},
	{"CREATE TABLE t (a INT UNIQUE, b INT, PRIMARY KEY (a, b), UNIQUE (b)); DROP INDEX `PRIMARY` ON t", "unknown"},
	{"CREATE TABLE t (x INT); ALTER SWIFTLY TABLE t RENAME u; CREATE TABLE IF NOT EXISTS t (y INT)", "y int"},
	{"CREATE SEQUENCE t; DROP SEQUENCE t", "absent"},
	{"CREATE TABLE u (x INT); ALTER TABLE u CONVERT PARTITION p TO TABLE t", "unknown"},
}

func TestApply(t *testing.T) {
	for dialect, examples := range map[Dialect][]example{mySQL: mySQLExamples, mariaDB: mariaDBExamples} {
		for _, e := range examples {
			c := after(dialect, e.script)
			if got := spell(c, "t"); got != e.want {
				_, err := c.Table(named("t"))
				t.Errorf("%s\n got %s (%v)\nwant %s", e.script, got, err, e.want)
			}
		}
	}
}

func TestTheSessionCounts(t *testing.T) {
	for _, e := range []struct {
		binlog.Session
		example
	}{
		{binlog.Session{SQLMode: lex.ANSIQuotes | modeRealAsFloat}, example{`ALTER TABLE "t" ADD "a""b" REAL`, `x int, a"b float`}},
		{binlog.Session{SQLMode: lex.NoBackslashEscapes}, example{`ALTER TABLE t ADD e SET('a\', 'n')`, `x int, e set('a\\','n')`}},
		{binlog.Session{ExplicitTimestamps: binlog.Off}, example{"ALTER TABLE t ADD a TIMESTAMP, ADD b TIMESTAMP NULL", "x int, a timestamp!, b timestamp"}},
		{binlog.Session{ConnectionCharset: "latin1"}, example{"ALTER TABLE t ADD e ENUM('é')", "x int, e enum('é')"}},
		{binlog.Session{ConnectionCharset: "latin1"}, example{"ALTER TABLE t ADD e ENUM('ж')", "unknown"}},
		{binlog.Session{Lossy: true}, example{"ALTER TABLE t ADD e ENUM('?')", "unknown"}},
		{binlog.Session{ThreadSpecific: true}, example{"ALTER TABLE t ADD y INT", "unknown"}},
		{binlog.Session{ErrorCode: 1051}, example{"DROP TABLE t, u", "unknown"}},
	} {
		c := after(mySQL, "CREATE TABLE t (x INT)")
		if c.Apply(statements(e.script, e.Session)[0]); spell(c, "t") != e.want {
			t.Errorf("%s in %+v\n got %s\nwant %s", e.script, e.Session, spell(c, "t"), e.want)
		}
	}
}

func TestNamesAreFolded(t *testing.T) {
	c := after(Dialect{LowerNames: true}, "CREATE TABLE D.Old (X INT); RENAME TABLE OLD TO New")
	if got := contents(c, "old", "NEW"); got != "[]\nold: absent\nNEW: X int\nd.new: X int" {
		t.Error(got)
	}
}

func TestApplyReturnsWhatItTouched(t *testing.T) {
	c := after(mySQL, "CREATE TABLE a (x INT); CREATE TABLE b (x WIDGET); CREATE TABLE o.c (x INT)")
	for _, e := range []example{{"RENAME TABLE a TO z", "[d.a d.z]"}, {"GRANT ALL ON *.* TO u", "[]"}, {"DROP DATABASE d", "[d.b d.z]"}} {
		if got := fmt.Sprint(c.Apply(statements(e.script, usual)[0])); got != e.want {
			t.Errorf("%s: got %s, want %s", e.script, got, e.want)
		}
	}
}

func TestTheReasonQuotesTheStatementWithoutSecrets(t *testing.T) {
	_, err := after(mySQL, abc+"ALTER TABLE t CONNECTION 'mysql://u:hunter2@h/d/t' FROBNICATE").Table(named("t"))
	if text := err.Error(); !strings.Contains(text, `"FROBNICATE" is not understood, in: ALTER TABLE t`) || strings.Contains(text, "hunter2") {
		t.Error(err)
	}
}

func TestForeignKeysFollow(t *testing.T) {
	c := after(mySQL, "CREATE TABLE p (Id INT KEY); CREATE TABLE c (a INT, b INT REFERENCES p (id) ON DELETE CASCADE, "+
		"FOREIGN KEY (A) REFERENCES p (id) ON DELETE SET NULL, CONSTRAINT quiet FOREIGN KEY (b) REFERENCES p (id))")
	for _, e := range []example{
		{"DO 1", "[{d.p d.c [Id] [a] false true false}]"},
		{"ALTER TABLE p CHANGE id n INT, RENAME o.q; ALTER TABLE c RENAME COLUMN a TO z, RENAME k", "[{o.q d.k [n] [z] false true false}]"},
		{"ALTER TABLE k FROBNICATE", "[{o.q d.k [n] [z] false true false}]"},
		{"ALTER TABLE k DROP FOREIGN KEY k_ibfk_1, ADD FOREIGN KEY (b) REFERENCES k (z) ON UPDATE CASCADE", "[{d.k d.k [z] [b] false false true}]"},
		{"DROP TABLE k", "[]"},
	} {
		if got := fmt.Sprint(c.run(e.script).ForeignKeys()); got != e.want {
			t.Errorf("after %s: got %s, want %s", e.script, got, e.want)
		}
	}
}
