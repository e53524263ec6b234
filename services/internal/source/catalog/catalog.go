// Package catalog follows DDL, to give rows that were logged without full
// metadata their column names, labels, character sets and key. It never
// guesses: a table whose definition it cannot prove is unknown, with the reason.
package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

// Dialect is what the meaning of DDL depends on, apart from its session.
type Dialect struct {
	MariaDB bool
	// LowerNames says that case does not tell databases or tables apart. The
	// catalogue then has their names in lower case.
	LowerNames bool
	// IgnoresInlineReferences says that REFERENCES in a column's definition makes
	// no foreign key, as in MySQL before 9.
	IgnoresInlineReferences bool
}

// DialectOf returns a server's dialect.
func DialectOf(server *mysql.Server) Dialect {
	d := DialectOfVersion(server.Version())
	d.LowerNames = server.FoldsCase()
	return d
}

// DialectOfVersion returns as much of a dialect as a server's version tells.
func DialectOfVersion(version string) Dialect {
	mariaDB := strings.Contains(version, "MariaDB")
	return Dialect{MariaDB: mariaDB, IgnoresInlineReferences: !mariaDB && (strings.HasPrefix(version, "5.") || strings.HasPrefix(version, "8."))}
}

// Fold spells a name as the catalogue has it.
func (d Dialect) Fold(n change.Name) change.Name {
	if d.LowerNames {
		return change.Name{Database: strings.ToLower(n.Database), Table: strings.ToLower(n.Table)}
	}
	return n
}

// Table is what a table map with full metadata would say. It is immutable.
type Table struct {
	// Columns have no Charset where it came from a default that is not known.
	// An ENUM or a SET of bytes has "binary", as rows.Known asks.
	Columns []change.Column
	// Key lists the primary key's columns by index. It is empty without one.
	Key []int
	// Hidden counts the columns that are logged after Columns, and never published.
	Hidden int
}

// ErrAbsent is the cause of Table's error for a table that is known not to exist.
var ErrAbsent = errors.New("by the DDL in the log it does not exist, so it was created with sql_log_bin off")

// Catalog holds the definitions at one place in a log. It is for one goroutine.
type Catalog struct {
	dialect   Dialect
	tables    map[change.Name]entry
	databases map[string]database
	// complete says that a database which is not listed is absent.
	complete bool
	// shapes lets tables that are alike, as shards are, share their memory.
	shapes map[string]*shape
	saving
}

// entry is a table that is known, unknown for a reason, or, as the zero value, absent.
type entry struct {
	shape *shape
	why   string
	// keys outlast the shape: a cascade that is missed is worse than one reported in vain.
	keys []foreignKey
	// shadowed says that the log has had a temporary table of the same name.
	// MariaDB does not mark a RENAME TABLE that means such a one.
	shadowed bool
}

func (e entry) absent() bool  { return e.shape == nil && e.why == "" }
func (e entry) unknown() bool { return e.why != "" }

// database is unknown as the zero value.
type database struct {
	Exists  bool   `json:"exists,omitempty"`
	Charset string `json:"charset,omitempty"`
	// Complete says that a table which is not listed is absent.
	Complete bool `json:"complete,omitempty"`
}

var absentDatabase = database{Complete: true}

const neverSeen = "it was created before the part of the log that has been read"

// New returns a catalogue in which everything is unknown.
func New(d Dialect) *Catalog {
	return &Catalog{
		dialect: d, tables: map[change.Name]entry{}, databases: map[string]database{}, shapes: map[string]*shape{},
		saving: saving{unsaved: true, changed: map[change.Name]bool{}},
	}
}

// Table returns a definition, or why there is none.
func (c *Catalog) Table(name change.Name) (*Table, error) {
	switch e := c.entry(c.dialect.Fold(name)); {
	case e.unknown():
		return nil, fmt.Errorf("the definition of %s is not known: %s", name, e.why)
	case e.absent():
		return nil, fmt.Errorf("the definition of %s is not known: %w", name, ErrAbsent)
	default:
		return e.shape.table, nil
	}
}

// Tables yields the known tables in order of name.
func (c *Catalog) Tables() iter.Seq2[change.Name, *Table] {
	return func(yield func(change.Name, *Table) bool) {
		for _, name := range sortedNames(maps.Keys(c.tables)) {
			if s := c.tables[name].shape; s != nil && !yield(name, s.table) {
				return
			}
		}
	}
}

// Forget makes a table unknown. why completes "the definition is not known: ".
func (c *Catalog) Forget(name change.Name, why string) {
	name = c.dialect.Fold(name)
	e := c.tables[name]
	e.shape, e.why = nil, cmp.Or(why, "it was forgotten")
	c.put(name, e)
}

func (c *Catalog) entry(name change.Name) entry {
	if e, listed := c.tables[name]; listed || c.database(name.Database).Complete {
		return e
	}
	return entry{why: neverSeen}
}

func (c *Catalog) database(name string) database {
	if d, listed := c.databases[name]; listed || !c.complete {
		return d
	}
	return absentDatabase
}

func (c *Catalog) put(name change.Name, e entry) {
	if e.shape != nil {
		if shared, ok := c.shapes[e.shape.encoded]; ok {
			e.shape = shared
		}
		c.shapes[e.shape.encoded] = e.shape
	}
	if e.absent() && c.database(name.Database).Complete {
		c.unlist(name)
		return
	}
	c.tables[name] = e
	c.touch(name)
}

func (c *Catalog) unlist(name change.Name) {
	if _, listed := c.tables[name]; listed {
		delete(c.tables, name)
		c.touch(name)
	}
}

func (c *Catalog) putDatabase(name string, d database) {
	if old, listed := c.databases[name]; !listed || old != d {
		c.databases[name] = d
		c.touch(change.Name{Database: name})
	}
}

// resetDatabase unlists a database's tables, and returns those that were not absent.
func (c *Catalog) resetDatabase(name string, d database) []change.Name {
	var gone []change.Name
	for table, e := range c.tables {
		if table.Database == name {
			if c.unlist(table); !e.absent() {
				gone = append(gone, table)
			}
		}
	}
	c.putDatabase(name, d)
	return sortedNames(slices.Values(gone))
}

func sortedNames(names iter.Seq[change.Name]) []change.Name {
	return slices.SortedFunc(names, func(a, b change.Name) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Table, b.Table))
	})
}
