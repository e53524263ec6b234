package oracle

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// RandomDDL changes the tables of a session's default database at random. The
// same seed on the same server gives the same statements.
type RandomDDL struct {
	// Tame leaves out cascades, which change rows unlogged, and what the log alone
	// often cannot prove: USING HASH, MariaDB's DROP CONSTRAINT of a key, and labels
	// beyond ASCII or with a question mark.
	Tame bool
	// ForRows adds what matters only to tables with rows: defaults, and columns that are computed from others.
	ForRows bool

	random  *rand.Rand
	mariaDB bool
	// aboutKeys spends most statements on which unique key serves as the primary one.
	aboutKeys bool
	// These describe the table that the next statement is for.
	table                         string
	tables                        []string
	columns, indexes, foreignKeys []string
}

// NewRandomDDL returns a generator for MySQL or MariaDB.
func NewRandomDDL(seed uint64, mariaDB bool) *RandomDDL {
	return &RandomDDL{random: rand.New(rand.NewPCG(seed, 0)), mariaDB: mariaDB, aboutKeys: seed%2 == 0}
}

// Few names, so that they are often used again, and meet the names that servers make up.
var (
	ddlTables  = []string{"t1", "t2", "t3", "odd `t`"}
	ddlColumns = []string{"a", "b", "c", "d", "e", "f", "g", "a_2", "Key", "naïve", "x`y"}
	ddlIndexes = []string{"a", "b", "a_2", "i", "j", "k"}
)

// Run runs one statement that the server accepts, and returns it.
func (g *RandomDDL) Run(ctx context.Context, session *sql.Conn) (string, error) {
	const attempts = 200
	var refusal error
	for range attempts {
		if err := g.look(ctx, session); err != nil {
			return "", err
		}
		statement := g.statement()
		_, refusal = session.ExecContext(ctx, statement)
		if _, refused := errors.AsType[*mysql.MySQLError](refusal); !refused {
			return statement, refusal
		}
	}
	return "", fmt.Errorf("the server refused %d statements, the last with: %w", attempts, refusal)
}

// look chooses a table, and learns the names in it.
func (g *RandomDDL) look(ctx context.Context, session *sql.Conn) error {
	names := func(into *[]string, column, view, condition string, args ...any) error {
		var name string
		*into = nil
		rows, err := session.QueryContext(ctx, fmt.Sprintf("SELECT %s FROM information_schema.%s WHERE table_schema = DATABASE() %s", column, view, condition), args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		for err == nil && rows.Next() {
			err = rows.Scan(&name)
			*into = append(*into, name)
		}
		slices.Sort(*into)
		return errors.Join(err, rows.Err())
	}
	if err := names(&g.tables, "table_name", "tables", ""); err != nil || g.tables == nil {
		return err
	}
	g.table = g.pick(g.tables...)
	const ofTable = "AND table_name = ?"
	return errors.Join(
		names(&g.columns, "column_name", "columns", ofTable, g.table),
		names(&g.indexes, "DISTINCT index_name", "statistics", ofTable, g.table),
		names(&g.foreignKeys, "constraint_name", "table_constraints", ofTable+" AND constraint_type = 'FOREIGN KEY'", g.table))
}

func (g *RandomDDL) pick(choices ...string) string {
	if len(choices) == 0 {
		return "missing"
	}
	return choices[g.random.IntN(len(choices))]
}

// sometimes returns one of the choices once in so many times, and otherwise nothing.
func (g *RandomDDL) sometimes(times int, choices ...string) string {
	if g.random.IntN(times) > 0 {
		return ""
	}
	return g.pick(choices...)
}

func (g *RandomDDL) onMariaDB(text string) string {
	if !g.mariaDB {
		return ""
	}
	return g.sometimes(4, text)
}

func (g *RandomDDL) unlessTame(wild, tame string) string {
	if g.Tame {
		return tame
	}
	return wild
}

func (g *RandomDDL) several(most int, item func() string) string {
	items := make([]string, 1+g.random.IntN(most))
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, g.pick(", ", ",", " /* , DROP a */, ", ", -- DROP b\n"))
}

func (g *RandomDDL) name(from []string) string { return quoteName(g.pick(from...)) }

// column names one that exists, at times in another case.
func (g *RandomDDL) column() string {
	if g.random.IntN(8) == 0 {
		return strings.ToUpper(g.name(g.columns))
	}
	return g.name(g.columns)
}

func (g *RandomDDL) newColumn() string {
	name := g.pick(ddlColumns...)
	for i := 0; i < 3 && slices.Contains(g.columns, name); i++ {
		name = g.pick(ddlColumns...)
	}
	g.columns = append(g.columns, name)
	return quoteName(name)
}

func (g *RandomDDL) statement() string {
	table, other := quoteName(g.table), g.name(ddlTables)
	switch n := g.random.IntN(100); {
	case len(g.tables) < 2 || n < 8:
		g.columns = nil
		columns := g.several(6, func() string { return g.newColumn() + " " + g.definition() })
		if g.random.IntN(3) > 0 {
			columns += ", " + g.several(3, g.constraint)
		}
		return fmt.Sprintf("CREATE %sTABLE %s%s (%s)%s", g.onMariaDB("OR REPLACE "), g.sometimes(5, "IF NOT EXISTS "), other, columns, g.sometimes(2, " "+g.option()))
	case n < 10:
		return "CREATE TABLE " + other + " LIKE " + table
	case n < 12:
		return "CREATE TABLE " + other + " AS SELECT *, 1.50 AS made, 'text' AS up FROM " + table
	case n < 17:
		return "DROP TABLE " + g.sometimes(2, "IF EXISTS "+other+", ") + table
	case n < 19:
		return "RENAME TABLE " + table + " TO " + other
	case n < 21:
		return fmt.Sprintf("RENAME TABLE %[1]s TO spare, %[2]s TO %[1]s, spare TO %[2]s", table, other)
	case n < 24:
		return fmt.Sprintf("CREATE %s%sINDEX %s ON %s %s", g.onMariaDB("OR REPLACE "), g.sometimes(2, "UNIQUE "), g.name(ddlIndexes), table, g.parts())
	case n < 27:
		return "DROP INDEX " + g.name(g.indexes) + " ON " + table
	case n < 28:
		return "ALTER DATABASE CHARACTER SET " + g.charset()
	default:
		return "ALTER TABLE " + table + " " + g.several(1+g.random.IntN(4), g.clause)
	}
}

func (g *RandomDDL) clause() string {
	position := g.sometimes(2, " FIRST", " AFTER "+g.column(), " AFTER "+g.column())
	ifExists, ifNotExists, word := g.onMariaDB("IF EXISTS "), g.onMariaDB("IF NOT EXISTS "), g.pick("", "COLUMN ")
	switch n := g.random.IntN(100); {
	case g.aboutKeys && g.random.IntN(2) == 0:
		return g.pick("MODIFY "+g.column()+" INT NOT NULL", "MODIFY "+g.column()+" "+g.definition(), "ADD UNIQUE "+g.parts(),
			"DROP INDEX "+g.name(g.indexes), "ADD PRIMARY KEY "+g.parts(), "DROP PRIMARY KEY")
	case n < 18:
		return "ADD " + word + ifNotExists + g.newColumn() + " " + g.definition() + position
	case n < 20:
		return "ADD " + word + "(" + g.several(2, func() string { return g.newColumn() + " " + g.definition() }) + ")"
	case n < 31:
		return "DROP " + word + ifExists + g.column()
	case n < 43:
		return "MODIFY " + word + ifExists + g.column() + " " + g.definition() + position
	case n < 50:
		return "CHANGE " + word + ifExists + g.column() + " " + g.name(ddlColumns) + " " + g.definition() + position
	case n < 55:
		return "RENAME COLUMN " + g.column() + " TO " + g.name(ddlColumns)
	case n < 72:
		return "ADD " + g.constraint()
	case n < 79:
		byConstraint := "DROP CONSTRAINT "
		if g.Tame && g.mariaDB {
			byConstraint = "DROP KEY "
		}
		return g.pick("DROP INDEX ", "DROP KEY ", byConstraint) + ifExists + g.name(g.indexes)
	case n < 83:
		return "DROP PRIMARY KEY"
	case n < 86:
		return g.pick("DROP FOREIGN KEY ", "DROP CONSTRAINT ") + ifExists + g.name(g.foreignKeys)
	case n < 88:
		return "RENAME INDEX " + g.name(g.indexes) + " TO " + g.name(ddlIndexes)
	case n < 91:
		return "ALTER " + word + g.column() + g.pick(" SET INVISIBLE", " SET VISIBLE", " SET DEFAULT NULL", " DROP DEFAULT")
	case n < 94:
		// To utf16, MariaDB would keep the bytes of labels and so ruin them.
		return "CONVERT TO CHARACTER SET " + strings.Replace(g.charset(), "utf16", "utf8mb4", 1)
	case n < 95:
		return "RENAME " + g.pick("", "TO ", "AS ") + g.name(ddlTables)
	case n < 96:
		return g.pick("FORCE", "ALGORITHM=COPY", "ALGORITHM INPLACE", "LOCK=SHARED", "DISABLE KEYS")
	default:
		return g.option()
	}
}

func (g *RandomDDL) option() string {
	return g.pick("DEFAULT CHARSET="+g.charset(), "CHARACTER SET "+g.charset(), "COLLATE latin1_bin", "DEFAULT COLLATE = utf8mb4_bin",
		"ENGINE=InnoDB", "COMMENT 'ADD z INT' ROW_FORMAT=DYNAMIC", "AUTO_INCREMENT=7")
}

func (g *RandomDDL) parts() string {
	return "(" + g.several(1+g.random.IntN(2), func() string { return g.column() + g.sometimes(6, "(3)", "(10)", " DESC") }) + ")"
}

func (g *RandomDDL) constraint() string {
	name, symbol := g.sometimes(2, g.name(ddlIndexes)+" "), g.sometimes(4, "CONSTRAINT ", "CONSTRAINT "+g.name(ddlIndexes)+" ")
	switch n := g.random.IntN(20); {
	case n < 3:
		return symbol + "PRIMARY KEY " + g.parts()
	case n < 10:
		return symbol + g.pick("UNIQUE ", "UNIQUE KEY ", "UNIQUE INDEX ") + g.onMariaDB("IF NOT EXISTS ") + name + g.parts() + g.sometimes(8, " USING BTREE", g.unlessTame(" USING HASH", ""))
	case n < 13:
		return g.pick("KEY ", "INDEX ") + name + g.parts() + g.sometimes(6, " COMMENT 'UNIQUE'")
	case n < 14:
		return g.pick("KEY ", "UNIQUE ") + name + "((LENGTH(" + g.column() + ")))"
	case n < 15:
		return "CHECK (1 IN (1, 2))"
	}
	rules := g.unlessTame(g.pick(" ON DELETE CASCADE", " ON DELETE SET NULL ON UPDATE CASCADE", " ON UPDATE SET NULL", " ON DELETE RESTRICT"), "")
	return fmt.Sprintf("%sFOREIGN KEY %s(%s) REFERENCES %s (%s)%s", symbol, name, g.column(), g.name(g.tables), g.name(ddlColumns[:4]), rules)
}
