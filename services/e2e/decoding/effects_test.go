package decoding_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	driver "github.com/go-sql-driver/mysql"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
)

var effectSteps = flag.Int("effect-steps", 24, "how many statements each test of the effect of DDL runs for a seed")

// typeFamilies group the types that are often changed into each other, with values that are hard to keep.
var typeFamilies = []struct{ types, values []string }{
	{
		split("TINYINT|TINYINT UNSIGNED|SMALLINT|MEDIUMINT UNSIGNED|INT|INT UNSIGNED|INT(5) ZEROFILL|BIGINT|BIGINT UNSIGNED|DECIMAL(3,0)|DECIMAL(5,2)|DECIMAL(5,5)|" +
			"DECIMAL(12,2) UNSIGNED|DECIMAL(20,0)|DECIMAL(30,6)|FLOAT|FLOAT(7,2)|DOUBLE|DOUBLE UNSIGNED|DOUBLE(10,1)|BIT(3)|BIT(16)|YEAR"),
		split("0|1|-1|7|0.5|-0.12345|127|200|999.99|2024|70000|16777217|-2147483648|4294967295|9007199254740993|-9223372036854775808|18446744073709551615"),
	},
	{
		split("CHAR(3)|CHAR(10)|CHAR(10) CHARSET latin1|VARCHAR(3)|VARCHAR(10)|VARCHAR(300)|VARCHAR(10) CHARSET latin1|VARCHAR(300) CHARSET latin1|VARCHAR(10) CHARSET utf8mb3|" +
			"VARCHAR(30) CHARSET ascii|VARCHAR(10) CHARSET utf16|VARCHAR(10) CHARSET ucs2|VARCHAR(10) CHARSET sjis|VARCHAR(30) CHARSET gbk|TINYTEXT|TINYTEXT CHARSET latin1|TEXT|" +
			"TEXT CHARSET latin1|TEXT CHARSET utf8mb3|LONGTEXT|BINARY(3)|BINARY(10)|VARBINARY(3)|VARBINARY(10)|TINYBLOB|BLOB|JSON"),
		split(`''|' '|'a'|'a '|'abc   '|'abcdefghij'|'12'|'é'|'€'|'数据'|'😀'|'a\\b'|x'81'|x'4100'|'{"b": 1,"a":2.0}'|REPEAT('é', 255)|CONCAT('a', SPACE(299))|REPEAT('x', 256)`),
	},
	{
		split("ENUM('a','b')|ENUM('a','b','c')|ENUM('c','a','b')|ENUM('b')|ENUM('A','b')|ENUM('A','a','b')|ENUM('a','b','')|ENUM('2','1')|ENUM('1','x','y')|ENUM('é','a','b') CHARSET latin1|" +
			"ENUM('e','é','a','b')|ENUM('a','b') CHARSET binary|SET('a','b')|SET('a','b','c')|SET('c','a','x','b')|SET('b','a')|SET('a')|SET('','a','b')"),
		split("0|1|2|3|4|7"),
	},
	{
		split("DATE|DATETIME|DATETIME(2)|DATETIME(6)|TIMESTAMP|TIMESTAMP(2)|TIMESTAMP(6)|TIME|TIME(3)"),
		split("0|'2020-00-00'|'2019-02-30 01:02:03'|'2020-01-02 03:04:05.678901'|'0001-01-01'|'9999-12-31 23:59:59'|'-838:59:59'|'-00:00:00.5'"),
	},
}

func split(list string) []string { return strings.Split(list, "|") }

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

var sessionSettings = []string{
	"sql_mode = DEFAULT, time_zone = '+05:30'", "sql_mode = '', time_zone = '-08:00'", "sql_mode = 'STRICT_TRANS_TABLES', time_zone = SYSTEM",
	"sql_mode = 'NO_ZERO_IN_DATE,NO_ZERO_DATE,PAD_CHAR_TO_FULL_LENGTH', time_zone = '+00:00'", "sql_mode = 'STRICT_ALL_TABLES,NO_BACKSLASH_ESCAPES', time_zone = '+00:00'",
}

func eachEffectSeed(t *testing.T, test func(k *keeper, seed uint64, random *rand.Rand)) *keeper {
	k := newKeeper(t)
	for seed := *ddlSeed; seed < *ddlSeed+*ddlSeeds; seed++ {
		test(k, seed, rand.New(rand.NewPCG(seed, 2)))
	}
	t.Logf("unstated: %d of %d columns, of which %d were new or changed; unknown: %d of %d tables", k.unstated, k.columns, k.changed, k.unknown, k.tables)
	return k
}

func TestEffectOfRandomDDL(t *testing.T) {
	k := eachEffectSeed(t, func(k *keeper, seed uint64, random *rand.Rand) {
		k.must("DROP DATABASE subject; CREATE DATABASE subject; USE subject")
		k.must("SET " + sessionSettings[seed/2%uint64(len(sessionSettings))])
		generator := oracle.NewRandomDDL(seed, isMariaDB())
		generator.Tame, generator.ForRows = true, true
		for range *effectSteps {
			k.addRows(random)
			check(t, k.check(func() error {
				_, err := generator.Run(t.Context(), k.session)
				return err
			}))
		}
	})
	if k.unstated*4 > k.columns || k.unknown*8 > k.tables {
		t.Error("too little was stated")
	}
}

var refusedRow = regexp.MustCompile(`at row (\d+)`)

// insist takes out the rows that strict mode refuses, to find those that it changes.
func (k *keeper) insist(alter string) {
	for err := k.try(alter); err != nil; err = k.try(alter) {
		row := refusedRow.FindStringSubmatch(err.Error())
		if row == nil || row[1] == "0" || k.exec("DELETE FROM t WHERE id = (SELECT id FROM (SELECT id, ROW_NUMBER() OVER (ORDER BY id) AS n FROM t) AS numbered WHERE n = "+row[1]+")") == 0 {
			break
		}
	}
}

func TestEffectOfTypeChanges(t *testing.T) {
	k := eachEffectSeed(t, func(k *keeper, _ uint64, random *rand.Rand) {
		for range *effectSteps {
			family := pick(random, typeFamilies)
			from := pick(random, family.types) + pick(random, []string{" NULL", " NOT NULL"})
			to := pick(random, pick(random, [][]string{family.types, family.types, family.types, typeFamilies[1].types, pick(random, typeFamilies).types}))
			k.create(from, pick(random, []string{"InnoDB", "InnoDB", "InnoDB", "MyISAM"}), family.values)
			k.must("SET " + pick(random, sessionSettings))
			alter := "ALTER TABLE t MODIFY c " + to + pick(random, []string{" NULL", " NULL", " NOT NULL"})
			if random.IntN(10) == 0 {
				alter = "ALTER TABLE t " + pick(random, []string{"CONVERT TO CHARSET utf8mb4", "CONVERT TO CHARSET latin1", "MODIFY id BIGINT", "FORCE", "ENGINE = InnoDB"})
			}
			k.insist(alter)
		}
	})
	if k.unstated == 0 || k.unstated == k.changed {
		t.Error("the changes were all of one kind")
	}
}

func TestEffectOfDefaults(t *testing.T) {
	k := eachEffectSeed(t, func(k *keeper, _ uint64, random *rand.Rand) {
		for range *effectSteps / 8 {
			k.create("INT", "InnoDB", []string{"1"})
			k.must("SET " + pick(random, sessionSettings) + ", NAMES " + pick(random, []string{"utf8mb4", "utf8mb4", "utf8mb4", "latin1", "binary"}))
			for added := 0; added < 16; {
				column := pick(random, pick(random, typeFamilies).types) + pick(random, []string{" NULL", " NOT NULL"})
				if random.IntN(60) > 0 {
					column += " DEFAULT " + pick(random, oracle.Defaults)
				}
				if k.try(fmt.Sprintf("ALTER TABLE t ADD c%d %s%s", added, column, pick(random, []string{"", "", ", ALGORITHM = COPY", ", FORCE"}))) == nil {
					added++
				}
			}
			k.must("SET NAMES utf8mb4")
		}
	})
	if k.unstated*2 > k.changed {
		t.Error("too little was stated")
	}
}

// TestEffectOfEverydayChangesIsStated holds the changes that must not cost a snapshot.
func TestEffectOfEverydayChangesIsStated(t *testing.T) {
	k := newKeeper(t)
	k.must(`CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, n INT, s VARCHAR(10), l VARCHAR(10) CHARSET latin1, m TEXT CHARSET utf8mb3, c CHAR(5),
			e ENUM('new', 'paid'), flags SET('a', 'c'), d DECIMAL(6,2), at DATETIME, big BIGINT, gone INT, twice INT AS (big * 2) STORED);
		INSERT INTO t (n, s, l, m, c, e, flags, d, at, big) VALUES (-5, 'a ', 'é', '数据', 'ab', 'paid', 'a,c', 1.5, '2020-01-02 03:04:05', 7);
		SET time_zone = '+02:00'`)
	for _, clauses := range []string{
		"MODIFY id BIGINT UNSIGNED AUTO_INCREMENT, MODIFY n SMALLINT NOT NULL, MODIFY s VARCHAR(300), MODIFY d DECIMAL(12,4), MODIFY at DATETIME(6)",
		"MODIFY e ENUM('draft', 'new', '已发', 'paid'), MODIFY flags SET('a', 'b', 'c'), MODIFY l VARCHAR(10) CHARSET utf8mb4, MODIFY m TEXT CHARSET utf8mb4",
		"CHANGE n number VARCHAR(11) NULL FIRST, MODIFY s TEXT, DROP gone, ADD gone INT NOT NULL DEFAULT 3, MODIFY c CHAR(3)",
		"ADD made TIMESTAMP(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3), ADD seen DATETIME DEFAULT NOW(), ADD since TIMESTAMP NULL DEFAULT '2020-01-01 00:00:00'",
		"ADD price DECIMAL(5,2) NOT NULL DEFAULT 1.005, ADD code BINARY(3) DEFAULT 0x41, ADD ok BIT NOT NULL DEFAULT b'1', ADD kind ENUM('x', 'y') NOT NULL, ADD note TEXT NOT NULL",
		"ADD old TEXT CHARSET latin1, ADD INDEX (d), COMMENT 'orders', ALTER gone SET DEFAULT 4",
		"MODIFY e VARCHAR(10), CHANGE c s2 VARCHAR(5), RENAME COLUMN at TO at2",
		"CONVERT TO CHARACTER SET utf8mb4",
		"MODIFY id BIGINT UNSIGNED, DROP PRIMARY KEY, ADD PRIMARY KEY (id, d)",
	} {
		if check(t, k.try("ALTER TABLE t "+clauses)); k.unstated+k.unknown > 0 {
			t.Fatalf("the effect of %s is not stated: %s", clauses, k.last)
		}
	}
}

func TestEffectComparisonFindsPlantedDamage(t *testing.T) {
	k := newKeeper(t)
	k.create("DECIMAL(5,2)", "InnoDB", []string{"1.25"})
	k.damage = func(values []change.ColumnEffect) { values[len(values)-1].Unstated = false }
	for _, clause := range []string{"MODIFY c DECIMAL(5,1)", "ADD u INT DEFAULT (1 + 1)"} {
		var found string
		k.report = func(problem string) { found = problem }
		if check(t, k.try("ALTER TABLE t "+clause)); found == "" {
			t.Errorf("%s goes unnoticed", clause)
		}
	}
}

// create makes the table t anew, with what its column c makes of each value.
func (k *keeper) create(column, engine string, values []string) {
	rows := slices.Clone(values)
	for i, value := range values {
		rows[i] = fmt.Sprintf("INSERT IGNORE INTO t VALUES (%d, %s);", i, value)
	}
	k.script = nil
	k.must("SET sql_mode = 'ALLOW_INVALID_DATES'; DROP TABLE IF EXISTS t; CREATE TABLE t (id INT PRIMARY KEY, c " + column + ") ENGINE " + engine)
	if strings.HasPrefix(column, "JSON") {
		k.must(`INSERT INTO t VALUES (1, '{"b": 1,"a":[2.0, "é😀"]}')`)
		return
	}
	k.must(strings.Join(rows, "") + "INSERT IGNORE INTO t (id) VALUES (99)")
}

// addRows gives each table a row or two more, as far as its keys allow.
func (k *keeper) addRows(random *rand.Rand) {
	assignments := map[string][]string{}
	var table, column string
	eachRow(k.t, `SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'subject' AND IFNULL(generation_expression, '') = ''
		ORDER BY 1, ordinal_position`, []any{&table, &column}, func() {
		value := pick(random, []string{"NULL", "'1'", "'2'", "'a '", "'12.5'", "'2020-01-02 03:04:05.678'", fmt.Sprint(random.IntN(300))})
		assignments[table] = append(assignments[table], quote(column)+" = "+value)
	})
	for table, list := range assignments {
		_, err := k.session.ExecContext(k.t.Context(), "DELETE IGNORE FROM "+quote(table)+" WHERE RAND(1) < 0.5; INSERT IGNORE INTO "+quote(table)+" SET "+strings.Join(list, ", "))
		if _, refused := errors.AsType[*driver.MySQLError](err); !refused {
			check(k.t, err)
		}
	}
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
