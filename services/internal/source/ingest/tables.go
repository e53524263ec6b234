package ingest

import (
	"errors"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows"
)

const (
	// recordCost is about what a record takes in memory apart from its columns.
	recordCost = 450
	// maxCachedBytes bounds the table maps remembered under endless DDL.
	maxCachedBytes = 32 << 20
)

// table is what one table map means to this stream. It is immutable.
type table struct {
	name change.Name
	// definition is nil if the table is not captured.
	definition *change.Table
	// plan is nil if nothing needs the table's rows.
	plan     *rows.Plan
	key      []bool
	cascades []cascade
	rowCost  int
}

// tables compiles each table map once, and knows it afterwards by its bytes.
type tables struct {
	filter      change.Filter
	keys        *foreignKeys
	compiled    map[string]*table
	cachedBytes int
}

func (ts *tables) forget() { ts.compiled, ts.cachedBytes = nil, 0 }

func (ts *tables) lookup(description []byte) (*table, error) {
	if t, ok := ts.compiled[string(description)]; ok {
		return t, nil
	}
	t, err := ts.compile(description)
	if err != nil {
		return nil, err
	}
	if ts.compiled == nil || ts.cachedBytes > maxCachedBytes {
		ts.compiled, ts.cachedBytes = map[string]*table{}, 0
	}
	ts.compiled[string(description)] = t
	ts.cachedBytes += len(description)
	return t, nil
}

func (ts *tables) compile(description []byte) (*table, error) {
	name, err := rows.Name(description)
	if err != nil {
		return nil, damaged(err)
	}
	t := &table{name: name}
	if t.cascades, err = ts.keys.from(name, ts.filter); err != nil {
		return nil, err
	}
	captured := ts.filter.Match(name)
	if !captured && t.cascades == nil {
		return t, nil
	}
	t.plan, err = rows.Compile(description, false, nil)
	switch {
	case err != nil && !captured:
		return t, nil // every update then counts as cascading
	case errors.Is(err, rows.ErrNoMetadata):
		return nil, unreadable("a change to %s was logged without column names, while binlog_row_metadata was not FULL", name)
	case err != nil:
		return nil, unreadable("%s cannot be captured: %w", name, err)
	}
	for i := range t.cascades {
		t.cascades[i].watched = columnMask(t.plan, t.cascades[i].columns)
	}
	if captured {
		err = t.define()
	}
	return t, err
}

func (t *table) define() (err error) {
	t.definition, err = change.NewTable(change.Definition{Name: t.name, Shard: t.name, Columns: t.plan.Columns, Key: t.plan.Key})
	if err != nil {
		return damaged(err)
	}
	// Each record spells out its table's definition, in about half the bytes.
	t.rowCost = recordCost + len(t.definition.Stored()) + 2*t.plan.MaxLabelBytes()
	if len(t.plan.Key) > 0 {
		t.key = make([]bool, len(t.plan.Columns))
		for _, column := range t.plan.Key {
			t.key[column] = true
		}
	}
	return nil
}

// columnMask marks the named columns. It returns nil if one is not there.
func columnMask(plan *rows.Plan, names []string) []bool {
	mask := make([]bool, len(plan.Columns))
	for _, name := range names {
		i := slices.IndexFunc(plan.Columns, func(c change.Column) bool { return strings.EqualFold(c.Name, name) })
		if i < 0 {
			return nil
		}
		mask[i] = true
	}
	return mask
}
