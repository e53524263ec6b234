package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

var (
	mySQL   = Dialect{IgnoresInlineReferences: true}
	mariaDB = Dialect{MariaDB: true}
	usual   = binlog.Session{ServerCharset: "utf8mb4", ExplicitTimestamps: binlog.On}
)

// statements splits a script at "; ". Its default database is d.
func statements(script string, session binlog.Session) (all []DDL) {
	for sql := range strings.SplitSeq(script, "; ") {
		all = append(all, DDL{SQL: []byte(sql), Database: "d", Session: session})
	}
	return all
}

func (c *Catalog) run(script string) *Catalog {
	for _, ddl := range statements(script, usual) {
		c.Apply(ddl)
	}
	return c
}

// after returns the catalogue of a log that creates the database d and then has a script.
func after(d Dialect, script string) *Catalog { return New(d).run("CREATE DATABASE d; " + script) }

func named(text string) change.Name {
	if database, table, qualified := strings.Cut(text, "."); qualified {
		return change.Name{Database: database, Table: table}
	}
	return change.Name{Database: "d", Table: text}
}

// spell gives a table on one line. ! marks NOT NULL, and utf8mb4 is left out.
func spell(c *Catalog, name string) string {
	t, err := c.Table(named(name))
	if errors.Is(err, ErrAbsent) {
		return "absent"
	} else if err != nil {
		return "unknown"
	}
	var items []string
	for _, column := range t.Columns {
		text := column.Name + " " + column.SQLType()
		if column.Charset != "" && column.Charset != "utf8mb4" {
			text += " " + column.Charset
		} else if column.Charset == "" && isString(column.Type) {
			text += " ?"
		}
		if column.Invisible {
			text += " invisible"
		}
		if !column.Nullable {
			text += "!"
		}
		items = append(items, text)
	}
	if t.Key != nil {
		items = append(items, fmt.Sprint("key ", t.Key))
	}
	if t.Hidden > 0 {
		items = append(items, fmt.Sprint("hidden ", t.Hidden))
	}
	return strings.Join(items, ", ")
}

// contents gives all that can be seen of a catalogue, and of some tables that it may not list.
func contents(c *Catalog, names ...string) string {
	for name := range c.Tables() {
		names = append(names, name.String())
	}
	lines := []string{fmt.Sprint(c.ForeignKeys())}
	for _, name := range slices.Compact(names) {
		lines = append(lines, name+": "+spell(c, name))
	}
	return strings.Join(lines, "\n")
}
