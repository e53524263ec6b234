package mysql

import (
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Writing is what bears on writing to a table as it is now.
type Writing struct {
	Columns map[string]ColumnWriting
	// Transactional is false for an engine that cannot roll back.
	Transactional bool
	// Versioned marks MariaDB's system versioning.
	Versioned bool
	// Triggers has only those that the account may see, which takes the privilege TRIGGER.
	Triggers []string
}

// ColumnWriting says whether MySQL sets a column by itself: always, or at each update that does not.
type ColumnWriting struct{ Generated, OnUpdate bool }

// Writing returns nil if there is no such table.
func (c *Conn) Writing(name change.Name) (*Writing, error) {
	of := func(prefix string) string {
		return " WHERE " + prefix + "_SCHEMA = " + quoteText(name.Database) + " AND " + prefix
	}
	table := " = " + quoteText(name.Table)
	engines, err := c.Query("SELECT TRANSACTIONS AS can, TABLE_TYPE AS kind FROM information_schema.TABLES JOIN information_schema.ENGINES USING (ENGINE)" + of("TABLE") + "_NAME" + table)
	if err != nil || len(engines) == 0 {
		return nil, err
	}
	w := &Writing{Columns: map[string]ColumnWriting{}, Transactional: engines[0]["can"] == "YES", Versioned: engines[0]["kind"] == systemVersioned}
	columns, err := c.Query("SELECT COLUMN_NAME AS name, EXTRA AS extra FROM information_schema.COLUMNS" + of("TABLE") + "_NAME" + table)
	if err != nil {
		return nil, err
	}
	for _, row := range columns {
		extra := strings.ToUpper(row["extra"])
		w.Columns[row["name"]] = ColumnWriting{Generated: strings.Contains(extra, "VIRTUAL GENERATED") || strings.Contains(extra, "STORED GENERATED"), OnUpdate: strings.Contains(extra, "ON UPDATE")}
	}
	triggers, err := c.Query("SELECT TRIGGER_NAME AS name FROM information_schema.TRIGGERS" + of("EVENT_OBJECT") + "_TABLE" + table)
	for _, row := range triggers {
		w.Triggers = append(w.Triggers, row["name"])
	}
	return w, err
}
