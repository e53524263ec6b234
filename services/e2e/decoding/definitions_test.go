package decoding_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// checkDefinitions compares the columns and key of each plan with information_schema.
func checkDefinitions(t *testing.T, events []rowsEvent) {
	t.Helper()
	columns, keys := map[string][]change.Column{}, map[string][]int{}
	var table string
	var c change.Column
	eachRow(t, `
		SELECT table_name, column_name, REPLACE(data_type, 'geometrycollection', 'geomcollection'),
			CASE WHEN data_type IN ('char', 'varchar', 'binary', 'varbinary') THEN character_maximum_length
				WHEN data_type IN ('bit', 'decimal') THEN numeric_precision
				WHEN data_type = 'vector' THEN character_octet_length DIV 4 ELSE 0 END,
			IF(data_type = 'decimal', numeric_scale, IFNULL(datetime_precision, 0)),
			column_type LIKE '% unsigned%', is_nullable = 'YES', IFNULL(NULLIF(character_set_name, 'binary'), ''), extra LIKE '%INVISIBLE%'
		FROM information_schema.columns WHERE table_schema = '`+database+`' ORDER BY ordinal_position`,
		[]any{&table, &c.Name, &c.Type, &c.Length, &c.Scale, &c.Unsigned, &c.Nullable, &c.Charset, &c.Invisible},
		func() { columns[table] = append(columns[table], c) })
	var name string
	eachRow(t, `SELECT table_name, column_name FROM information_schema.statistics
		WHERE table_schema = '`+database+`' AND index_name = 'PRIMARY' ORDER BY seq_in_index`,
		[]any{&table, &name}, func() {
			keys[table] = append(keys[table], slices.IndexFunc(columns[table], func(c change.Column) bool { return c.Name == name }))
		})
	for _, e := range events {
		got := slices.Clone(e.plan.Columns)
		for i := range got {
			got[i].Labels = nil // the values show whether they are right
		}
		if !reflect.DeepEqual(got, columns[e.table]) || !slices.Equal(e.plan.Key, keys[e.table]) {
			t.Fatalf("%s is compiled as\n%+v with key %v, and defined as\n%+v with key %v", e.table, got, e.plan.Key, columns[e.table], keys[e.table])
		}
	}
}
