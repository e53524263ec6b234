package columns_test

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/format/columns"
	"github.com/tidemark-cdc/tidemark/sdk/internal/formattest"
)

var canalColumns = formattest.Format{NewEncoder: func() format.Encoder { return new(columns.Encoder) }, NewDecoder: columns.NewDecoder}

// Topics hold records like this one, so every release has to read it.
func TestTheStoredSpelling(t *testing.T) {
	c := formattest.Sample(t)
	value := `{"binlog":"840@binlog.000002","time":1798761601000,"canalTime":1798761601005,"db":"shop","table":"orders","event":"u","columns":[` +
		`{"n":"id","t":"int","v":"42","null":false,"updated":false},{"n":"k","t":"int","v":"50124","origin_val":"50123","null":false,"updated":true},` +
		`{"n":"c","t":"char(120)","v":"` + string(c.After.Value(2)) + `","null":false,"updated":false},` +
		`{"n":"pad","t":"char(60)","v":"` + string(c.After.Value(3)) + `","null":false,"updated":false}],"keys":["id"]}`
	const details = `{"source":"main","epoch":1798761600000,"host":"db:3306","serverId":1,"file":"binlog.000002","thread":12,"uow":4,` +
		`"time":1798761601000002,"commitTime":1798761601000001,"position":840,"bytes":310,"row":0,"gsn":9,"op":"UPDATE","gtid":""}`
	if r := formattest.Encode(t, new(columns.Encoder), c)[0]; string(r.Value) != value || string(r.Details) != details || string(r.Key) != `["main","shop","orders","42"]` {
		t.Errorf("the record is %s %s %s", r.Key, r.Value, r.Details)
	}
}

func TestChangesSurviveAndAnyJSONReaderAgrees(t *testing.T) {
	canalColumns.RoundTrip(t, func(t *rapid.T, changes []*change.Change, records []format.Record) {
		for i, c := range changes {
			var m struct {
				Event   string
				Columns []struct {
					N             string
					V             *string
					Old           *string `json:"origin_val"`
					Null, Updated bool
				}
			}
			if err := json.Unmarshal(records[i].Value, &m); err != nil || strings.HasPrefix(m.Event, "partial_") == c.Whole() {
				t.Fatalf("%s: %v", records[i].Value, err)
			}
			if !c.Whole() {
				continue
			}
			same := func(text *string, row *change.Row, column int) bool {
				return (text == nil) == (row.State(column) == change.Null) && (text == nil || *text == string(row.Value(column)))
			}
			for column, got := range m.Columns {
				old := got.V
				if got.Updated {
					old = got.Old
				}
				if got.N != c.Table.Columns[column].Name || got.Null != (got.V == nil) || !same(got.V, c.Row(), column) || c.Op == change.Update && !same(old, &c.Before, column) {
					t.Fatalf("column %d of %s is not that of %s", column, records[i].Value, formattest.Describe(c))
				}
			}
		}
	})
}

func FuzzRead(f *testing.F) { canalColumns.Fuzz(f) }

func BenchmarkFormat(b *testing.B) { canalColumns.Benchmark(b) }
