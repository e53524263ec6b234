package oracle

import (
	"cmp"
	"strings"
)

var (
	ddlNumbers = strings.Split("TINYINT|BOOL|INT1|SMALLINT(3)|INT2|MEDIUMINT|MIDDLEINT|INT3|INTEGER(11)|INT4|BIGINT|INT8|DECIMAL|DEC(7)|"+
		"NUMERIC(20,4)|FIXED(5,5)|FLOAT|FLOAT(24)|FLOAT(25)|FLOAT(30,2)|FLOAT4|FLOAT8|DOUBLE|DOUBLE PRECISION|REAL", "|")
	ddlTexts = strings.Split("CHAR|CHAR(10)|CHARACTER(200)|VARCHAR(10)|VARCHAR(10)|VARCHAR(300)|VARCHAR(1000)|CHAR VARYING(3)|VARCHARACTER(7)|VARCHAR(20000)|"+
		"TINYTEXT|TEXT|TEXT(60)|TEXT(100)|TEXT(20000)|TEXT(70000)|MEDIUMTEXT|LONGTEXT|LONG|LONG VARCHAR|"+
		`ENUM('a','b ','')|ENUM('it''s','a\\b',"c")|SET('x','y z')`, "|")
	ddlWildTexts = []string{"ENUM('why?')", "ENUM('é','ü')", "SET(x'41',0x42)", "ENUM('😀','ж')"}
	ddlOthers    = strings.Split("BIT|BIT(9)|YEAR|DATE|TIME|TIME(3)|DATETIME|DATETIME(6)|TIMESTAMP|TIMESTAMP(2)|BINARY|BINARY(10)|VARBINARY(10)|TINYBLOB|"+
		"BLOB|BLOB(255)|BLOB(65536)|LONGBLOB|LONG VARBINARY|JSON|NCHAR(4)|NATIONAL VARCHAR(5)|NVARCHAR(6)|NCHAR VARYING(7)|SERIAL", "|")
)

func (g *RandomDDL) charset() string {
	return g.pick("utf8mb4", "utf8mb4", "latin1", "latin1", "utf8", "utf8mb3", "gbk", "ascii", "utf16", "binary")
}

// definition is what follows a column's name.
func (g *RandomDDL) definition() string {
	var kind string
	switch n := g.random.IntN(20); {
	case g.aboutKeys && n < 17:
		return g.pick("INT", "INT", "INT", "VARCHAR(3)", "VARCHAR(10)") + g.pick("", " NOT NULL") + g.sometimes(3, " UNIQUE")
	case n < 7:
		kind = "INT" // columns must be alike for a foreign key
	case n < 10:
		kind = g.pick(ddlNumbers...) + g.sometimes(3, " UNSIGNED", " ZEROFILL", " SIGNED")
	case n < 16:
		kind = cmp.Or(g.unlessTame(g.sometimes(6, ddlWildTexts...), ""), g.pick(ddlTexts...))
		kind += g.sometimes(2, " CHARACTER SET "+g.charset(), " CHARSET "+g.charset(), " COLLATE utf8mb4_bin",
			" CHARSET latin1 COLLATE latin1_bin", " BINARY", " ASCII", " UNICODE", " BYTE")
	case n < 19:
		kind = g.pick(ddlOthers...)
	case g.mariaDB:
		kind = g.pick("UUID", "INET6", "INET4", "INT AS (1) PERSISTENT", "INT AS (2) VIRTUAL")
	default:
		kind = g.pick("INT AS (1) STORED", "INT GENERATED ALWAYS AS (2)")
	}
	if g.ForRows {
		kind += g.sometimes(2, " DEFAULT "+g.pick(Defaults...), " DEFAULT "+g.pick(Defaults[:12]...), " DEFAULT '1'",
			" AS (LEFT("+g.column()+", 3))"+g.pick("", " STORED"))
	}
	return kind + g.pick(" NOT NULL", " NOT NULL", " NULL", "", " DEFAULT NULL") +
		g.sometimes(4, " UNIQUE", " UNIQUE KEY", " PRIMARY KEY", " KEY", " AUTO_INCREMENT UNIQUE") +
		g.sometimes(5, " INVISIBLE", " /*!50100 INVISIBLE */", " /*!99999 NOT NULL */", " /*M!100100 NOT NULL */", " COMMENT 'NOT NULL, FIRST'", " DEFAULT (CONCAT(1, 2))")
}
