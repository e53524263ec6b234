package catalog

import (
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

// Inputs returns, for each column that MySQL computes or gives a default from
// others, the names of those. It is empty for a table that is not known.
func (c *Catalog) Inputs(name change.Name) map[string][]string {
	inputs := map[string][]string{}
	if s := c.entry(c.dialect.Fold(name)).shape; s != nil {
		for _, column := range s.Columns {
			if len(column.Inputs) > 0 {
				inputs[column.Name] = column.Inputs
			}
		}
	}
	return inputs
}

// Untouched returns the fate of a table that nothing was done to.
func (c *Catalog) Untouched(name change.Name) Fate {
	fate := Fate{From: name}
	if s := c.entry(c.dialect.Fold(name)).shape; s != nil && s.published() != nil {
		fate.Columns, fate.Key, fate.Rows = s.published(), s.table.Key, s.untouched()
	}
	return fate
}

func (d Dialect) modeOf(ddl DDL) uint64 {
	if d.MariaDB {
		return ddl.Session.SQLMode | statement.MariaDB
	}
	return ddl.Session.SQLMode
}

// Moves returns where a statement takes the values of columns.
func (d Dialect) Moves(ddl DDL) statement.Moves {
	return statement.MovesOf(ddl.SQL, ddl.Database, d.modeOf(ddl))
}

// Redact returns a statement's Text and Alteration without the values in them.
func (d Dialect) Redact(ddl DDL) (text, alteration string) {
	mode := d.modeOf(ddl)
	s, head := statement.Dissect(ddl.SQL, ddl.Database, mode)
	// What the server writes itself is in UTF-8, whatever the client's character set.
	sure := !head.SetsMode && !ddl.Session.Lossy && (ddl.isFromUTF8() || isASCII(s.Text))
	return statement.Redact([]byte(s.Text), mode, sure), statement.Redact([]byte(s.Alteration), mode, sure)
}

func (ddl DDL) isFromUTF8() bool {
	set := ddl.Session.ClientCharset
	return set == "" || set == binaryCharset || strings.HasPrefix(set, "utf8")
}
