package catalog

import (
	"math"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

// The bits of sql_mode that change what becomes of a value.
const (
	modeStrictTransactional = 1 << 21
	modeStrictAll           = 1 << 22
	modePadChar             = 1 << 31
	modeEmptyIsNull         = 1 << 32 // MariaDB's; to MySQL this bit means something else
)

// rewrite is the passage of a table's rows from one shape to the next.
type rewrite struct {
	scope
	old, next *shape
	// strict says that the server would have refused to change most values.
	strict bool
	// copies says that it may have stored every value anew.
	copies bool
	// redefaulted are the columns whose default a clause of its own sets.
	redefaulted []target
}

func (o *Outcome) rewrite(old, next *shape) *rewrite {
	s := o.step
	mode := s.ddl.Session.SQLMode
	return &rewrite{
		scope: scope{dialect: o.catalog.dialect, session: s.ddl.Session}, old: old, next: next, redefaulted: s.edit.redefaulted,
		copies: s.edit.mayCopy(old) || !next.mayBeInnoDB(),
		strict: s.Kind == statement.DDL && (mode&modeStrictAll != 0 || mode&modeStrictTransactional != 0 && next.mayBeInnoDB()),
	}
}

// mayCopy reports whether InnoDB may have been unable to alter a table in place.
func (e *edit) mayCopy(old *shape) bool {
	return e.asksForCopy || e.conversion != "" || e.engine != "" || e.restrictsRows || e.keys != nil ||
		slices.ContainsFunc(e.droppedIndexes, func(t target) bool { return len(old.Indexes) > 0 && old.Indexes[0].mayBeNamed(t.name) }) ||
		slices.ContainsFunc(e.placed, func(c placed) bool {
			if c.draft == nil || c.Generated || c.AutoIncrement || c.was == "" {
				return c.draft != nil && (c.Generated || c.AutoIncrement || c.draft.initial.expression || c.draft.initial.kind == computed)
			}
			was := old.Columns[findColumn(old.Columns, c.was)]
			return !sameType(was, c.column) || was.Nullable != c.Nullable || was.Generated || isString(c.Type) // its collation may be new
		})
}

func (r *rewrite) mode(bit uint64) bool { return r.session.SQLMode&bit != 0 }

// rows is for ALTER TABLE, which placed the columns.
func (r *rewrite) rows(columns []placed) Rows {
	values := make([]change.ColumnEffect, len(columns))
	for i, c := range columns {
		if c.was == "" {
			values[i] = r.fill(r.next.Columns[i], c.draft)
		} else {
			values[i] = r.carry(c.was, r.next.Columns[i], c.draft != nil)
		}
	}
	return r.complete(values)
}

// carry says what a column holds whose values come from an old one.
func (r *rewrite) carry(was string, to column, redefined bool) change.ColumnEffect {
	from := r.old.Columns[findColumn(r.old.Columns, was)]
	recomputed := to.Generated && (redefined || !from.Generated) || from.Virtual != to.Virtual || to.AutoIncrement && !from.AutoIncrement
	// Even in strict mode, these two put a value of their own in place of NULL.
	replacesNull := from.Nullable && !to.Nullable && (!r.strict || to.Type == change.Timestamp || to.AutoIncrement)
	value := change.ColumnEffect{Was: from.Name, Unstated: recomputed || replacesNull || !r.keepsText(from, to)}
	if !value.Unstated && !r.strict && r.copies && (to.Type == change.Date || to.Type == change.DateTime) {
		value.Unstated, value.OnlyOddDates = true, true
	}
	return value
}

// complete adds what follows from the values of the declared columns.
func (r *rewrite) complete(values []change.ColumnEffect) Rows {
	if r.old.Versioned != r.next.Versioned {
		return Rows{}
	}
	r.recompute(values)
	for _, implied := range r.next.table.Columns[len(values):] {
		if findColumn(r.old.Columns, implied.Name) >= 0 || len(r.old.table.Columns) == len(r.old.Columns) {
			return Rows{}
		}
		values = append(values, change.ColumnEffect{Was: implied.Name})
	}
	old, next := r.old.table, r.next.table
	return Rows{values, slices.EqualFunc(old.Key, next.Key, func(was, is int) bool {
		return values[is].Was == old.Columns[was].Name && !values[is].Unstated && old.Columns[was].Scale == next.Columns[is].Scale
	})}
}

// recompute marks the generated columns whose inputs are not quite what they
// were: an expression can tell 1.0 from 1.00, and a label's place from its text.
func (r *rewrite) recompute(values []change.ColumnEffect) {
	differs := func(name string) bool {
		i := findColumn(r.next.Columns, name)
		if i < 0 || values[i].Was == "" || values[i].Unstated {
			return true
		}
		from, to := r.old.Columns[findColumn(r.old.Columns, values[i].Was)], r.next.Columns[i]
		return !sameType(from, to) || from.Zerofill != to.Zerofill || !r.dialect.MariaDB && !sameName(from.Name, to.Name)
	}
	for again := true; again; {
		again = false
		for i, c := range r.next.Columns {
			marked := values[i].Unstated && !values[i].OnlyOddDates
			if c.Generated && !marked && (slices.ContainsFunc(c.Inputs, differs) || r.retyped(values[i].Was, c)) {
				values[i].Unstated, values[i].OnlyOddDates, again = true, false, true
			}
		}
	}
}

func (r *rewrite) retyped(was string, c column) bool {
	return !sameType(r.old.Columns[findColumn(r.old.Columns, was)], c)
}

func (r *rewrite) isRedefaulted(name string) bool {
	return slices.ContainsFunc(r.redefaulted, func(t target) bool { return sameName(t.name, name) })
}

// fill says what a new column holds.
func (r *rewrite) fill(c column, draft *columnDraft) change.ColumnEffect {
	unstated := change.ColumnEffect{Unstated: true}
	initial := draft.initial
	if r.dialect.MariaDB && r.mode(modeEmptyIsNull) && initial.kind == quoted && initial.text == "" {
		return unstated
	}
	var text string
	var known bool
	switch {
	case c.Generated, c.AutoIncrement, r.isRedefaulted(c.Name):
	case c.Scale > math.MaxUint8, c.Type == change.Char && c.Length > math.MaxUint8: // no server takes these
	case c.Nullable && (initial.kind == none || initial.kind == null):
		return change.ColumnEffect{}
	case initial.kind != none:
		text, known = r.literalText(c, initial)
	case c.Type == change.Timestamp && r.session.ExplicitTimestamps != binlog.On:
		// It may have been given CURRENT_TIMESTAMP.
	default:
		text, known = implicitDefault(c)
	}
	if !known {
		return unstated
	}
	return change.ColumnEffect{Fill: &text}
}
