// Package strict is the format canal-json-strict: the flat message as Canal itself
// writes and partitions it, with one row. Tidemark's own fields are in a header.
package strict

import (
	"slices"
	"strconv"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/internal/canaltext"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
	"github.com/tidemark-cdc/tidemark/sdk/value"
)

// Format is the value of a record's format header.
const Format = "canal-json-strict/1"

// conversions has an entry for each column, which is nil where Canal's text is the
// canonical one. It is nil itself if they all are.
type conversions []*canaltext.Column

func conversionsOf(t *change.Table, zone *time.Location) (all conversions) {
	for i, column := range t.Columns {
		if c := canaltext.NewColumn(column, zone); c != nil {
			if all == nil {
				all = make(conversions, len(t.Columns))
			}
			all[i] = c
		}
	}
	return all
}

// of returns the conversion of a row's cell, or nil if it needs none.
func (all conversions) of(row *change.Row, column int) *canaltext.Column {
	if all == nil || row.State(column) != change.Value {
		return nil
	}
	return all[column]
}

// layout is what the messages of a table have in common.
type layout struct {
	conversions conversions
	placement   placement
	columns     []columnLayout
	// The types are those of a whole row. sqlTypes is empty if they depend on its values.
	mysqlTypes, sqlTypes []byte
	// keys are the primary key's columns, in the order of the table as Canal has them.
	keys            []int
	database, table []byte
}

// columnLayout has a column's members of mysqlType and sqlType, each with its comma.
type columnLayout struct {
	mysqlType          string
	usual, null, large string
	limit              uint64
}

func newLayout(t *change.Table, settings *Settings) *layout {
	l := &layout{
		conversions: conversionsOf(t, settings.Zone), placement: settings.placementOf(t), keys: slices.Sorted(slices.Values(t.Key)),
		database: appendString(nil, t.Shard.Database), table: appendString(nil, t.Shard.Table),
	}
	fixed := true
	for i, column := range t.Columns {
		types := canaltext.SQLTypesOf(column)
		member := func(code int) string { return t.Member(i) + strconv.Itoa(code) + "," }
		c := columnLayout{
			mysqlType: t.Member(i) + string(appendString(nil, column.SQLType())) + ",",
			usual:     member(types.Usual), null: member(types.Null), large: member(types.Large), limit: types.Limit,
		}
		l.columns, l.mysqlTypes, l.sqlTypes = append(l.columns, c), append(l.mysqlTypes, c.mysqlType...), append(l.sqlTypes, c.usual...)
		fixed = fixed && c.null == c.usual && c.large == c.usual
	}
	if !fixed {
		l.sqlTypes = nil
	}
	return l
}

// appendMySQLTypes, like the two that follow, describes only the columns that the row has.
func (l *layout) appendMySQLTypes(dst []byte, row *change.Row) []byte {
	if dst = append(dst, '{'); row.Whole() {
		return jsontext.Close(append(dst, l.mysqlTypes...), '}')
	}
	for i := range l.columns {
		if row.State(i) != change.Absent {
			dst = append(dst, l.columns[i].mysqlType...)
		}
	}
	return jsontext.Close(dst, '}')
}

func (l *layout) appendSQLTypes(dst []byte, row *change.Row) []byte {
	if dst = append(dst, '{'); row.Whole() && l.sqlTypes != nil {
		return jsontext.Close(append(dst, l.sqlTypes...), '}')
	}
	for i := range l.columns {
		switch c := &l.columns[i]; {
		case row.State(i) == change.Absent:
		case row.State(i) == change.Null:
			dst = append(dst, c.null...)
		case c.limit > 0 && exceeds(row.Value(i), c.limit):
			dst = append(dst, c.large...)
		default:
			dst = append(dst, c.usual...)
		}
	}
	return jsontext.Close(dst, '}')
}

func exceeds(text []byte, limit uint64) bool {
	number, _ := value.Uint(text)
	return number > limit
}

func (l *layout) appendKeyNames(dst []byte, t *change.Table, row *change.Row) []byte {
	separator := byte('[')
	for _, i := range l.keys {
		if member := t.Member(i); row.State(i) != change.Absent {
			dst, separator = append(append(dst, separator), member[:len(member)-len(":")]...), ','
		}
	}
	if separator == '[' {
		return append(dst, "null"...)
	}
	return append(dst, ']')
}

func appendString(dst []byte, text string) []byte { return jsontext.AppendString(dst, []byte(text)) }

// endings are what the message of each kind of row change ends with.
var endings = [...]string{
	change.Insert: `,"type":"INSERT"}`, change.Update: `,"type":"UPDATE"}`, change.Delete: `,"type":"DELETE"}`, change.Snapshot: `,"type":"INSERT"}`,
}
