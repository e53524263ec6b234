package mirror

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/store/typed"
)

// Row is a row of a mirror. A visitor must copy what it keeps.
type Row struct {
	// Key is as history's column `key`, and empty in a table with none.
	Key string
	// ID is the change that last wrote the row.
	change.ID
	// Values has the canonical text of each column, and nil for NULL.
	Values []*string
	// Partial says that the log left values out, which are nil here.
	Partial bool
}

// Image returns a row of a definition as history's column `after` has it.
func (r *Row) Image(def *change.Definition) (string, error) {
	table, err := change.NewTable(*def)
	if err != nil {
		return "", err
	}
	c := change.Change{Op: change.Insert, Table: table, After: rowOf(r.Values)}
	return string(c.AppendAfter(nil, nil)), nil
}

func rowOf(values []*string) (row change.Row) {
	for _, value := range values {
		if value == nil {
			row.AddNull()
		} else {
			row.AddValue([]byte(*value))
		}
	}
	return row
}

// Key returns history's `key` for the canonical texts of a primary key's columns.
func Key(values ...string) string {
	var row change.Row
	key := []byte{'['}
	for i, value := range values {
		if row.AddValue([]byte(value)); i > 0 {
			key = append(key, ',')
		}
		key = row.AppendJSON(key, i, nil)
	}
	return string(append(key, ']'))
}

// Filter narrows Rows. The zero value takes all.
type Filter struct {
	// Keys, unless nil, are the only ones wanted.
	Keys []string
	// WrittenUpTo takes only the rows last written at or before a change.
	WrittenUpTo *change.ID
	// Partial takes only the rows that lack values.
	Partial bool
	// Where is any further condition on the view's columns.
	Where string
}

// Rows visits a shard's current rows in no order, as the view shows them to users.
// The values are those of shard.Definition's columns.
func (s *Store) Rows(ctx context.Context, table Table, shard Shard, filter Filter, visit func(*Row) error) error {
	if shard.Definition == nil || filter.Keys != nil && len(filter.Keys) == 0 {
		return nil
	}
	where := []string{table.InShard(shard)}
	if filter.Keys != nil {
		where = append(where, "_key IN "+literals(filter.Keys))
		where = append(where, table.nearKeys(shard.Definition, filter.Keys)...)
	}
	if id := filter.WrittenUpTo; id != nil {
		where = append(where, fmt.Sprintf("(_epoch, _gsn) <= (%d, %d)", id.Epoch, id.GSN))
	}
	if filter.Partial {
		where = append(where, "_partial")
	}
	if filter.Where != "" {
		where = append(where, "("+filter.Where+")")
	}
	row := Row{ID: change.ID{Source: shard.Source}, Values: make([]*string, len(shard.Definition.Columns))}
	targets := append([]any{&row.Key, &row.Epoch, &row.GSN, &row.Partial}, pointersTo(row.Values)...)
	query := "SELECT _key, _epoch, _gsn, _partial, " + strings.Join(table.Texts(shard), ", ") + " FROM " + table.Current() + " WHERE " + strings.Join(where, " AND ")
	var failure error
	err := s.each(ctx, query, targets, func() error {
		failure = visit(&row)
		clear(row.Values)
		return failure
	})
	if err != nil && failure == nil {
		return fmt.Errorf("read the mirror of %s: %w", table.Name, err)
	}
	return err
}

func pointersTo(values []*string) (targets []any) {
	for i := range values {
		targets = append(targets, &values[i])
	}
	return targets
}

// InShard returns the condition that a row of the views is of a shard.
func (t Table) InShard(shard Shard) string {
	return fmt.Sprintf("_source = %s AND _shard_database = %s AND _shard_table = %s",
		clickhouse.Quote(shard.Source), clickhouse.Quote(shard.Name.Database), clickhouse.Quote(shard.Name.Table))
}

// Texts returns SQL over Current for the canonical text of each of a shard's columns.
func (t Table) Texts(shard Shard) (texts []string) {
	for _, own := range shard.Definition.Columns {
		shown := t.Columns[indexOf(t.Columns, own.Name)]
		text := typed.Narrow(own, shown, typed.ToText(shown, t.Column(own.Name)))
		if typed.CanBeUnfit(shown) {
			text = fmt.Sprintf("coalesce(%s, nullIf(_unfit[%s], ''))", text, clickhouse.Quote(own.Name))
		}
		texts = append(texts, text)
	}
	return texts
}

// nearKeys returns conditions that every row with one of some keys meets, and that an index can use.
func (t Table) nearKeys(def *change.Definition, keys []string) (where []string) {
	parts := make([][]string, len(def.Key))
	for _, key := range keys {
		var values []string
		if json.Unmarshal([]byte(key), &values) == nil && len(values) == len(parts) {
			for i, value := range values {
				parts[i] = append(parts[i], value)
			}
		}
	}
	for i, values := range parts {
		shown := t.Columns[indexOf(t.Columns, def.Columns[def.Key[i]].Name)]
		slices.Sort(values)
		where = append(where, fmt.Sprintf("%s IN (SELECT %s FROM (SELECT arrayJoin(CAST(%s AS Array(String))) AS text))",
			t.Column(shown.Name), typed.FromText(shown, "text"), literals(slices.Compact(values))))
	}
	return where
}
