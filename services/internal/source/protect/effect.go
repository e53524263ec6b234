package protect

import (
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Former is a table as it was before some DDL, or under other rules.
type Former struct {
	Rules TableRules
	// Columns is nil if they are not known.
	Columns []change.Column
}

// Effect rewrites an effect whose Table is the one that the guard was made for.
func (g *Guard) Effect(e *change.Effect, former Former) {
	bare, values := e.Table.Columns, e.Columns
	if e.Table, e.Columns = &g.Table.Definition, nil; values == nil {
		return
	}
	for i, value := range values {
		var protection change.Protection
		if g.Protects() {
			protection = g.columns[i].protection
		}
		if protection != change.Dropped {
			e.Columns = append(e.Columns, g.columnEffect(value, bare[i], protection, former))
		}
	}
	e.KeepsKey = e.KeepsKey && !slices.ContainsFunc(e.Table.Key, func(column int) bool { return e.Columns[column].Unstated })
}

func (g *Guard) columnEffect(value change.ColumnEffect, c change.Column, protection change.Protection, former Former) change.ColumnEffect {
	switch {
	// With no former name, a mirror shows none of the values that it holds.
	case value.Was != "" && (former.Rules.Of(value.Was) != protection || protection == change.Hashed && former.Rules.keyID != g.key.ID()):
		return change.ColumnEffect{Unstated: true}
	case protection == change.Masked:
		if value.Fill != nil {
			value.Fill = new(Mask)
		}
		value.Unstated, value.OnlyOddDates = value.Unstated && !value.OnlyOddDates, false
	case protection == change.Hashed:
		if value.Fill != nil {
			value.Fill = new(string(new(Scratch).appendHash(nil, g.key, []byte(*value.Fill), hasFraction(c))))
		}
		// A DECIMAL that becomes text keeps the zeros that its hash left out.
		was := slices.IndexFunc(former.Columns, func(old change.Column) bool { return old.Name == value.Was })
		keepsZeros := value.Was != "" && !hasFraction(c) && (was < 0 || hasFraction(former.Columns[was]))
		value.Unstated, value.OnlyOddDates = value.Unstated || keepsZeros, false
	}
	return value
}
