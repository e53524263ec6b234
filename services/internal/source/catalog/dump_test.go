package catalog

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

var sampleDump = strings.ReplaceAll(`/*M!999999\- enable the sandbox mode */
-- It's a dump; of a kind
/*!40101 SET @OLD_SQL_MODE=@@SQL_MODE, SQL_MODE='NO_AUTO_VALUE_ON_ZERO' */;
CREATE DATABASE /*!32312 IF NOT EXISTS*/ ~d~ /*!40100 DEFAULT CHARACTER SET latin1 */ /*!80016 DEFAULT ENCRYPTION='N' */;
use ~d~
DROP TABLE IF EXISTS ~t~;
CREATE TABLE ~t~ (
  ~é~ enum('a;b','it''s') NOT NULL,
  PRIMARY KEY (~é~)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4;
LOCK TABLES ~t~ WRITE;
INSERT INTO ~t~ VALUES ('\'; DROP TABLE t;'),(_binary '\\');
UNLOCK TABLES;
/*!50003 SET sql_mode = 'NO_BACKSLASH_ESCAPES' */ ;
DELIMITER $$
CREATE PROCEDURE p() BEGIN SELECT '\'; DROP TABLE t; END$$
DELIMITER ;
/*!50003 SET sql_mode = @saved */ ;
/*!50001 CREATE ALGORITHM=UNDEFINED */ /*!50013 DEFINER=view@localhost SQL SECURITY DEFINER */ /*!50001 VIEW ~v~ AS SELECT 1 */;
CREATE TABLE ~masked~ (
  ~e~ enum('?') DEFAULT NULL
) DEFAULT CHARSET=utf8mb4;
CREATE TABLE ~vouched~ (
  ~e~ enum('why\?') DEFAULT NULL
) DEFAULT CHARSET=utf8mb4;
DROP TABLE IF EXISTS gone;
create table if not exists o.typed (s char(2)); create table typed (s char(2))`, "~", "`")

func TestParseDump(t *testing.T) {
	const want = "[]\nv: unknown\nmasked: unknown\ngone: unknown\nother: unknown\n" +
		"d.t: é enum('a;b','it''s')!, key [0]\nd.typed: s char(2) latin1\nd.vouched: e enum('why?')\no.typed: s char(2) ?"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sampleDump)
	files := map[string]io.Reader{
		"plain":        strings.NewReader(sampleDump),
		"BOM and CRLF": strings.NewReader("\uFEFF" + strings.ReplaceAll(sampleDump, "\n", "\r\n")),
		"UTF-16":       iotest.OneByteReader(strings.NewReader(utf16)),
		"a long row":   strings.NewReader("INSERT INTO x VALUES ('" + strings.Repeat("\xff;", 1<<19) + "');" + sampleDump),
	}
	// The first chunk ends at each place in turn.
	for cut := range len(sampleDump) {
		files["cut after "+sampleDump[max(0, cut-20):cut]] = strings.NewReader(strings.Repeat(" ", scriptChunk-cut) + sampleDump)
	}
	for name, file := range files {
		c, err := ParseDump(file, mySQL, "")
		if err != nil {
			t.Fatalf("%q: %v", name, err)
		}
		if got := contents(c, "v", "masked", "gone", "other"); got != want {
			t.Fatalf("%q gives:\n%s", name, got)
		}
	}
}

func TestParseDumpNamesMistakes(t *testing.T) {
	for file, want := range map[string]string{
		"\n-- x\nCREATE TABLE t (a INT);":                             "line 3: the table `t` has no database",
		"USE d;\nCREATE TABLE t (\na INT,\nb INT NOT NUL);":           `line 4: d.t: "NOT" is not understood`,
		"USE d;\nCREATE TABLE t (a INT)\nCREATE TABLE u (a INT);":     "line 3: a semicolon is missing",
		"USE d;\nSET NAMES utf8\nCREATE TABLE u (a INT);":             "line 3: a semicolon is missing",
		"USE d;\nCREATE TABLE `t` (\n  `a` int,\n  `b` varchar(":      "line 4: d.t: it ends too soon",
		"USE d;\nINSERT INTO t VALUES ('a);\nCREATE TABLE u (a INT);": "line 2: a quote is not closed",
		"Our schema\nCREATE TABLE d.t (a INT);":                       `line 1: the statement that begins with "Our"`,
		"USE d;\nCREATE TABLE t (caf\xe9 INT);":                       "save the file as UTF-8",
		"C\x00R\x00E\x00":                                             "UTF-16 without a byte order mark",
		"\x1f\x8b\x08\x08abcd\x00":                                    "compressed",
		"CREATE TABLE d.t SELECT 1;":                                  "line 1: d.t: its columns come from a query",
		"-- x\rCREATE TABLE d.t (a INT);":                             "carriage return",
		"-- nothing":                                                  "defines no table",
	} {
		if _, err := ParseDump(strings.NewReader(file), mySQL, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", file, err, want)
		}
	}
}
