package catalog

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Copy is what must be remembered of the DDL on an online schema change's copy of
// a table. The tools fill that by INSERT IGNORE, matching columns by name. An
// empty Copy proves nothing.
type Copy []byte

type copyState struct {
	// Own has what the columns hold that are not simply copied, by their names in lower case.
	Own map[string]change.ColumnEffect `json:"own"`
	// Redefined has, likewise, those that were given a definition, and so perhaps a collation.
	Redefined map[string]bool `json:"redefined"`
}

// NewCopy returns the Copy of a table that has just been created.
func NewCopy() Copy { return copyState{map[string]change.ColumnEffect{}, map[string]bool{}}.encode() }

func (s copyState) encode() Copy {
	encoded, _ := json.Marshal(s) // nothing in it can fail to be encoded
	return encoded
}

func (c Copy) decode() (s copyState, ok bool) {
	err := json.Unmarshal(c, &s)
	return s, err == nil && s.Own != nil && s.Redefined != nil
}

// Alter returns a Copy after the statement, which altered its table.
func (o *Outcome) Alter(before Copy) Copy {
	state, ok := before.decode()
	e := o.step.edit
	if !ok || e == nil || e.restrictsRows || e.keys != nil || o.step.Renames != nil {
		return nil
	}
	name := o.step.Names[0]
	r := o.rewrite(o.before[name].shape, o.catalog.entry(name).shape)
	for i, c := range e.placed {
		key := strings.ToLower(c.Name)
		_, own := state.Own[key]
		redefined := c.draft != nil || e.conversion != ""
		switch {
		case c.was == "" && c.draft.initial.kind != now:
			state.Own[key] = r.fill(r.next.Columns[i], c.draft)
		// Whether a renamed column is copied depends on the tool and its options.
		case !sameName(c.was, c.Name), own && (redefined || r.isRedefaulted(c.Name)):
			state.Own[key] = change.ColumnEffect{Unstated: true}
		case redefined:
			state.Redefined[key] = true
		}
	}
	return state.encode()
}

// Copied returns what became of a table's rows in a copy that is about to take its place.
func (c *Catalog) Copied(original, shadow change.Name, history Copy) Rows {
	r := &rewrite{scope: scope{dialect: c.dialect}, copies: true, old: c.entry(c.dialect.Fold(original)).shape, next: c.entry(c.dialect.Fold(shadow)).shape}
	state, ok := history.decode()
	if !ok || r.old == nil || r.next == nil || r.old.Versioned {
		return Rows{}
	}
	values := make([]change.ColumnEffect, len(r.next.Columns))
	for i, to := range r.next.Columns {
		own, isOwn := state.Own[strings.ToLower(to.Name)]
		switch inOriginal := findColumn(r.old.Columns, to.Name) >= 0; {
		case isOwn == inOriginal:
			values[i].Unstated = true
		case isOwn:
			values[i] = own
		default:
			values[i] = r.carry(to.Name, to, state.Redefined[strings.ToLower(to.Name)])
		}
	}
	// IGNORE leaves out the rows that a unique key rejects.
	intact := func(p part) bool {
		i := findColumn(r.next.Columns, p.Column)
		if i < 0 || values[i].Was == "" || values[i].Unstated && !values[i].OnlyOddDates {
			return false
		}
		return !isString(r.next.Columns[i].Type) || !state.Redefined[strings.ToLower(p.Column)] && !r.retyped(values[i].Was, r.next.Columns[i])
	}
	for _, x := range r.next.Indexes {
		implies := func(old index) bool {
			return old.Kind != plain && !old.Doubtful && old.Parts != nil && !slices.ContainsFunc(old.Parts, func(p part) bool {
				return !intact(p) || !slices.ContainsFunc(x.Parts, func(q part) bool { return sameName(p.Column, q.Column) && p.Prefix == q.Prefix })
			})
		}
		if x.Kind != plain && !slices.ContainsFunc(r.old.Indexes, implies) {
			return Rows{}
		}
	}
	return r.complete(values)
}

// Without returns a Copy that does not say what some new columns are filled with.
func (c Copy) Without(withheld func(column string) bool) Copy {
	state, ok := c.decode()
	if !ok {
		return c
	}
	for name, own := range state.Own {
		if own.Fill != nil && withheld(name) {
			state.Own[name] = change.ColumnEffect{Unstated: true}
		}
	}
	return state.encode()
}
