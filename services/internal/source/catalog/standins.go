package catalog

import (
	"slices"
	"strconv"
)

// withStandIns numbers the labels of some columns in place of naming them. That is
// enough to read rows in which those columns are masked or dropped.
func (s *shape) withStandIns(d Dialect, withheld func(column string) bool) *shape {
	isWithheld := func(c column) bool { return c.Labels != nil && withheld(c.Name) }
	if !slices.ContainsFunc(s.Columns, isWithheld) {
		return s
	}
	other := *s
	other.Columns = slices.Clone(s.Columns)
	for i, c := range s.Columns {
		if isWithheld(c) {
			other.Columns[i].StandIns, other.Columns[i].Labels = true, make([]string, len(c.Labels))
			for n := range c.Labels {
				other.Columns[i].Labels[n] = "#" + strconv.Itoa(n+1)
			}
		}
	}
	_ = other.seal(d) // s was sealed, and labels play no part in that
	return &other
}

// ForgetStandIns makes unknown the tables that were loaded without their labels.
func (c *Catalog) ForgetStandIns() {
	for name, e := range c.tables {
		if e.shape != nil && slices.ContainsFunc(e.shape.Columns, func(c column) bool { return c.StandIns }) {
			c.Forget(name, "with no hash-key to encrypt them, the labels of its protected columns were not stored")
		}
	}
}
