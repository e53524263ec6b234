package oracle

import (
	"fmt"
	"maps"
	"slices"
)

// Replay rebuilds tables from their changes. It matches whole rows, so it needs
// no keys and checks every value of a before image. The zero value is empty.
type Replay struct {
	// tables holds the copies of each distinct row, under the row's spelling.
	tables map[string]map[string][]Row
}

// Apply removes before and adds after; either may be empty. It fails, changing
// nothing, if the table does not hold before. The rows are kept, not copied.
func (r *Replay) Apply(table string, before, after Row) error {
	if r.tables[table] == nil {
		r.Truncate(table)
	}
	rows := r.tables[table]
	if len(before) > 0 {
		key := before.String()
		switch copies := rows[key]; len(copies) {
		case 0:
			return fmt.Errorf("table %s does not hold the before image %s", table, beside(before, r.rowsOf(table)))
		case 1:
			delete(rows, key)
		default:
			rows[key] = copies[1:]
		}
	}
	if len(after) > 0 {
		key := after.String()
		rows[key] = append(rows[key], after)
	}
	return nil
}

// Truncate empties a table.
func (r *Replay) Truncate(table string) {
	if r.tables == nil {
		r.tables = make(map[string]map[string][]Row)
	}
	r.tables[table] = make(map[string][]Row)
}

// Tables returns the rows of every table that has been named, in no order.
func (r *Replay) Tables() map[string][]Row {
	tables := make(map[string][]Row, len(r.tables))
	for table := range r.tables {
		tables[table] = r.rowsOf(table)
	}
	return tables
}

func (r *Replay) rowsOf(table string) []Row {
	return slices.Concat(slices.Collect(maps.Values(r.tables[table]))...)
}
