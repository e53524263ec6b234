package oracle

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// lenient lets a statement store zero and impossible dates, and cut what does
// not fit, without changing its session.
func lenient(verb string) string { return under("sql_mode = 'ALLOW_INVALID_DATES'", verb) + " IGNORE" }

const (
	workloadTables  = 4
	workloadChanges = 60
)

// RandomWorkload returns statements that create a database if need be, create a
// few tables in it over all types, and insert, update, re-key and delete rows.
// They depend only on the arguments and the default flavour of server, and must
// run in order, on any connections.
func RandomWorkload(seed int64, database string) []string {
	d := newDice(seed)
	statements := []string{"CREATE DATABASE IF NOT EXISTS " + quoteName(database)}
	tables := make([]randomTable, workloadTables)
	for i := range tables {
		// The first is keyless and the second has a plain key; the rest are by chance.
		tables[i] = d.table(fmt.Sprintf("%s.t%d", quoteName(database), i), min(i, 1+d.IntN(3)))
		statements = append(statements, tables[i].create, d.insert(tables[i]))
	}
	for range workloadChanges {
		table := pick(d, tables...)
		statements = append(statements, pick(d, d.insert, d.insert, d.insert, d.update, d.update, d.rekey, d.delete)(table))
	}
	return statements
}

type dice struct {
	*rand.Rand
	flavour testbed.Flavour
}

func newDice(seed int64) dice {
	return dice{rand.New(rand.NewPCG(uint64(seed), 0)), testbed.DefaultFlavour()}
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// between favours the two ends, where mistakes are.
func (d dice) between(low, high int) int {
	inside := low + d.IntN(high-low+1)
	return pick(d, low, high, inside, inside, inside)
}

func list(count int, item func(i int) string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, ", ")
}

type randomTable struct {
	name, create string
	// columns begins with the keyColumns of the primary key.
	columns    []randomColumn
	keyColumns int
}

type randomColumn struct {
	columnType
	name     string
	nullable bool
}

func (d dice) table(name string, keyColumns int) randomTable {
	t := randomTable{name: name, keyColumns: keyColumns}
	definitions := list(keyColumns+d.between(1, 12), func(i int) string {
		c := randomColumn{columnType: d.columnType(), name: fmt.Sprintf("c%d", i), nullable: i >= keyColumns && !d.oneIn(3)}
		for i < keyColumns && c.unkeyable {
			c.columnType = d.columnType()
		}
		t.columns = append(t.columns, c)
		definition := c.name + " " + c.sql
		if !c.nullable {
			definition += " NOT NULL"
		}
		// In MariaDB an invisible column needs a default.
		if i > 0 && d.oneIn(10) && (c.nullable || d.flavour != testbed.MariaDB) {
			definition += " INVISIBLE"
		}
		return definition
	})
	if d.oneIn(3) && d.computesFrom(t.columns[0]) {
		definitions += ", computed INT AS (ISNULL(c0) + 1) " + pick(d, "VIRTUAL", "STORED")
	}
	if keyColumns > 0 {
		definitions += ", PRIMARY KEY (" + list(keyColumns, func(i int) string {
			c := t.columns[keyColumns-1-i]
			return c.name + c.keyPrefix
		}) + ")"
	}
	t.create = fmt.Sprintf("CREATE TABLE %s (%s)", name, definitions)
	return t
}

// computesFrom reports whether a generated column may depend on another. None
// may on a VECTOR, and MariaDB stores none that depends on a CHAR's padding.
func (d dice) computesFrom(c randomColumn) bool {
	return !strings.HasPrefix(c.sql, "VECTOR") && (d.flavour != testbed.MariaDB || !strings.HasPrefix(c.sql, "CHAR"))
}

func (d dice) cell(c randomColumn) string {
	if c.nullable && d.oneIn(5) {
		return "NULL"
	}
	return c.value()
}

func (d dice) insert(t randomTable) string {
	var row string
	rows := list(d.between(1, 6), func(i int) string {
		// Equal rows are what makes a keyless table hard.
		if i == 0 || !d.oneIn(6) {
			row = "(" + list(len(t.columns), func(i int) string { return d.cell(t.columns[i]) }) + ")"
		}
		return row
	})
	names := list(len(t.columns), func(i int) string { return t.columns[i].name })
	return fmt.Sprintf("%s INTO %s (%s) VALUES %s", lenient("INSERT"), t.name, names, rows)
}

func (d dice) update(t randomTable) string { return d.assign(t, t.columns[t.keyColumns:]) }

func (d dice) rekey(t randomTable) string { return d.assign(t, t.columns[:max(1, t.keyColumns)]) }

func (d dice) assign(t randomTable, among []randomColumn) string {
	order := d.Perm(len(among))
	assignments := list(d.between(1, len(among)), func(i int) string {
		return among[order[i]].name + " = " + d.cell(among[order[i]])
	})
	return fmt.Sprintf("%s %s SET %s %s", lenient("UPDATE"), t.name, assignments, d.someRows())
}

func (d dice) delete(t randomTable) string {
	return fmt.Sprintf("DELETE FROM %s %s", t.name, d.someRows())
}

func (d dice) someRows() string { return fmt.Sprintf("WHERE RAND(%d) < 0.25", d.Int32()) }
