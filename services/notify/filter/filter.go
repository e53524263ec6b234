// Package filter decides which changes of a table a subscription takes.
package filter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// What to do with a change that the filter cannot judge.
const (
	Stop    = "stop"
	Deliver = "deliver"
	Skip    = "skip"
)

// Filter selects changes by their operation, changed columns and values.
type Filter struct {
	operations [change.Gap + 1]bool
	changed    []string
	where      condition
	undecided  string
	text       string
}

// Parse reads the settings of those names. Each may be empty.
func Parse(operations, changed []string, where, undecided string) (*Filter, error) {
	f := &Filter{changed: slices.Sorted(slices.Values(changed)), undecided: cmp.Or(undecided, Stop)}
	if !slices.Contains([]string{Stop, Deliver, Skip}, f.undecided) {
		return nil, fmt.Errorf("undecided is %.40q and must be stop, deliver or skip", undecided)
	}
	for _, word := range operations {
		if !slices.ContainsFunc(allOperations(), func(op change.Op) bool { return names(word, op) }) {
			return nil, fmt.Errorf("operations has %.40q and must list some of insert, update, delete, snapshot and notices, or of the notices ddl, truncate, statement and gap", word)
		}
	}
	var taken []change.Op
	for _, op := range allOperations() {
		if f.operations[op] = len(operations) == 0 || slices.ContainsFunc(operations, func(word string) bool { return names(word, op) }); f.operations[op] {
			taken = append(taken, op)
		}
	}
	if where = strings.TrimSpace(where); where != "" {
		var err error
		if f.where, err = parseCondition(where); err != nil {
			return nil, fmt.Errorf("where: %w", err)
		}
	}
	f.text = fmt.Sprintf("operations %v changed %q where %q skips %t", taken, f.changed, where, f.undecided == Skip)
	return f, nil
}

func allOperations() (all []change.Op) {
	for op := change.Insert; op <= change.Gap; op++ {
		all = append(all, op)
	}
	return all
}

func names(word string, op change.Op) bool {
	return strings.EqualFold(word, op.String()) || op.IsNotice() && strings.EqualFold(word, "notices")
}

// String is equal for filters that pass over the same changes.
func (f *Filter) String() string { return f.text }

// Bound is a filter for one version of one table.
type Bound struct {
	*Filter
	columns []int
	test    test
	// unseen and unfit say why the table does not suit changed and where.
	unseen, unfit error
}

// Bind looks the filter's columns up.
func (f *Filter) Bind(t *change.Table) *Bound {
	b := &Bound{Filter: f}
	for _, name := range f.changed {
		i := columnIndex(t, name)
		if i < 0 {
			b.unseen = fmt.Errorf("it has no column %s", name)
			continue
		}
		if b.columns = append(b.columns, i); t.Columns[i].Protection == change.Masked {
			b.unseen = fmt.Errorf("its column %s is masked", name)
		}
	}
	if f.where != nil {
		binder := &binder{table: t}
		b.test = f.where.bind(binder)
		b.unfit = binder.unfit
	}
	return b
}

func columnIndex(t *change.Table, name string) int {
	return slices.IndexFunc(t.Columns, func(c change.Column) bool { return strings.EqualFold(c.Name, name) })
}

// Takes reports whether a change passes. It fails on one that it cannot judge, as
// delivering that could leak a row, and skipping it could lose one.
func (b *Bound) Takes(c *change.Change) (bool, error) {
	if !b.operations[c.Op] || c.Op.IsNotice() {
		return b.operations[c.Op], nil
	}
	changes, matches := b.changes(c), b.matches(c)
	switch {
	case changes == no || matches == no:
		return false, nil
	case changes == yes && matches == yes:
		return true, nil
	case b.undecided != Stop:
		return b.undecided == Deliver, nil
	}
	why := "the log left out a column that where needs; set binlog_row_image=FULL"
	if changes != yes {
		why = fmt.Sprintf("%v; correct changed, or exclude the table", b.unseen)
	} else if b.unfit != nil {
		why = fmt.Sprintf("%v; correct where, or exclude the table", b.unfit)
	}
	return false, fmt.Errorf("change %s of %s cannot be filtered: %s. To go on regardless, set undecided to deliver or skip", c.ID, c.Table.Name, why)
}

func (b *Bound) changes(c *change.Change) truth {
	if c.Op != change.Update || len(b.changed) == 0 {
		return yes
	}
	for _, column := range b.columns {
		// A document that neither image holds has its edits as its exact value.
		if !c.Before.Same(&c.After, column) || exact(&c.Before, column) != exact(&c.After, column) {
			return yes
		}
	}
	if b.unseen != nil {
		return yes | no
	}
	return no
}

func exact(r *change.Row, column int) string {
	for _, e := range r.Exact() {
		if e.Column == column {
			return e.Stored
		}
	}
	return ""
}

// matches tries both rows of an update, so that a receiver hears of a row that leaves its selection.
func (b *Bound) matches(c *change.Change) truth {
	if b.test == nil {
		return yes
	}
	t := b.test(c, c.Row())
	if c.Op == change.Update && t != yes {
		t = or(t, b.test(c, &c.Before))
	}
	if t&null != 0 {
		t = t&^null | no
	}
	return t
}
