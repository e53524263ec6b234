package catalog

import (
	"errors"
	"maps"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

// Doubt makes all that a statement touches unknown: c was read from the server
// at a moment when the statement may or may not have run.
func (c *Catalog) Doubt(ddl DDL) {
	c.doubt(c.newStep(ddl), errors.New("it was being changed while its definition was read"))
}

func (c *Catalog) doubt(s *step, cause error) (touched []change.Name) {
	why := s.because(cause)
	switch {
	case s.Action == 0, s.Action == statement.CreateTemporary:
	case s.Kind == statement.Unknown:
		touched = sortedNames(maps.Keys(c.tables))
		for name := range c.databases {
			c.putDatabase(name, database{})
		}
		c.complete, c.unsaved = false, true
	case s.Action == statement.AlterDatabase:
		d := c.database(s.Names[0].Database)
		c.putDatabase(s.Names[0].Database, database{Exists: true, Complete: d.Exists && d.Complete})
	case s.Action == statement.CreateDatabase, s.Action == statement.DropDatabase:
		touched = c.resetDatabase(s.Names[0].Database, database{})
	default:
		touched = slices.Clone(s.Names)
		// The foreign keys of other tables follow the names of this one and its columns.
		renames := s.Renames != nil
		if s.Action == statement.AlterTable {
			e, err := c.parser(s).edit(s.Head, s.ddl.Database)
			renames = renames || err == nil && e.renamesColumns()
		}
		for i := 0; renames && i < len(s.Names); i++ {
			touched = append(touched, c.children(s.Names[i])...)
		}
		touched = slices.Compact(sortedNames(slices.Values(touched)))
	}
	for _, name := range touched {
		c.Forget(name, why)
	}
	return touched
}
