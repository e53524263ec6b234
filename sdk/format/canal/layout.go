// Package canal is the format canal-json: Canal's flat message with one row,
// and Tidemark's own fields under the key "_tidemark".
//
// Members that a table's records share stand together, and so do those of a
// transaction. Both are then copied, compared and compressed in one piece.
package canal

import (
	"strconv"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/internal/canaltext"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// Format is the value of a record's format header.
const Format = "canal-json/1"

// layouts remembers the members that describe each table.
type layouts struct{ format.ByTable[string] }

func (l *layouts) of(t *change.Table) string { return l.Get(t, describe) }

func describe(t *change.Table) string {
	b := appendName(nil, t.Shard)
	b = append(b, `,"isDdl":false,"sql":"","pkNames":`...)
	if len(t.Key) == 0 {
		b = append(b, "null"...)
	} else {
		b = append(b, '[')
		for _, column := range t.Key {
			b = append(appendString(b, t.Columns[column].Name), ',')
		}
		b = jsontext.Close(b, ']')
	}
	b = append(b, `,"mysqlType":{`...)
	for i, column := range t.Columns {
		b = append(appendString(append(b, t.Member(i)...), column.SQLType()), ',')
	}
	b = append(jsontext.Close(b, '}'), `,"sqlType":{`...)
	for i, column := range t.Columns {
		b = append(strconv.AppendInt(append(b, t.Member(i)...), int64(jdbcType(column)), 10), ',')
	}
	return string(jsontext.Close(b, '}'))
}

func appendName(dst []byte, name change.Name) []byte {
	dst = appendString(append(dst, `,"database":`...), name.Database)
	return appendString(append(dst, `,"table":`...), name.Table)
}

func appendString(dst []byte, text string) []byte { return jsontext.AppendString(dst, []byte(text)) }

// jdbcType is Canal's, but the same for every value.
func jdbcType(column change.Column) int {
	if column.Type == change.Enum || column.Type == change.Set {
		return canaltext.VarChar // their values are labels here
	}
	return canaltext.SQLTypesOf(column).Large
}

// What the messages that are not whole rows begin with. Their types are unknown to
// Canal's readers, which then fail instead of taking a missing column for NULL.
const (
	partialInsertHead = `{"type":"PARTIAL_INSERT","data":[`
	partialUpdateHead = `{"type":"PARTIAL_UPDATE","data":[`
	partialDeleteHead = `{"type":"PARTIAL_DELETE","data":[`
	stubHead          = `{"type":"OVERFLOW","data":null,"old":null,"isDdl":false,"pkNames":null,"mysqlType":null,"sqlType":null`
)

// noticeHead returns what a notice's message begins with.
func noticeHead(op change.Op) string {
	kind := "QUERY"
	if op == change.Truncate {
		kind = "TRUNCATE"
	}
	isDDL := strconv.FormatBool(op == change.DDL || op == change.Truncate)
	return `{"data":null,"old":null,"type":"` + kind + `","isDdl":` + isDDL + `,"pkNames":null,"mysqlType":null,"sqlType":null`
}
