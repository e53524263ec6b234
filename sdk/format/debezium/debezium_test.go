package debezium_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/format/debezium"
	"github.com/tidemark-cdc/tidemark/sdk/internal/formattest"
)

func with(t testing.TB, settings ...string) formattest.Format {
	var options debezium.Options
	for _, setting := range settings {
		if err := options.Set(setting); err != nil {
			t.Fatal(err)
		}
	}
	return formattest.Format{NewEncoder: func() format.Encoder { return debezium.NewEncoder(options) }, NewDecoder: debezium.NewDecoder}
}

// Topics hold records like this one, so every release has to read it.
func TestTheStoredSpelling(t *testing.T) {
	c := formattest.Sample(t)
	rest := fmt.Sprintf(`"c":"%s","pad":"%s"}`, c.After.Value(2), c.After.Value(3))
	value := `{"before":{"id":42,"k":50123,` + rest + `,"after":{"id":42,"k":50124,` + rest +
		`,"source":{"version":"tidemark","connector":"mysql","name":"main","ts_ms":1798761601000,"snapshot":"false","db":"shop","sequence":null,` +
		`"ts_us":1798761601000001,"ts_ns":1798761601000001000,"table":"orders","server_id":1,"gtid":null,"file":"binlog.000002","pos":840,"row":0,"thread":12,"query":null},` +
		`"transaction":null,"op":"u","ts_ms":1798761601005,"ts_us":1798761601005000,"ts_ns":1798761601005000000}`
	if r := formattest.Encode(t, with(t).NewEncoder(), c)[0]; string(r.Value) != value || string(r.Key) != `{"id":42,"__dbz__physicalTableIdentifier":"main.shop.orders"}` {
		t.Errorf("the record is %s %s", r.Key, r.Value)
	}
}

func TestChangesSurviveEveryOption(t *testing.T) {
	for _, settings := range [][]string{
		nil,
		{"decimal.handling.mode=string", "schemas.enable=true", "topic.prefix=a\"b"},
		{"decimal.handling.mode = Double", "bigint.unsigned.handling.mode=precise", "tombstones.on.delete=false"},
	} {
		t.Run(strings.Join(settings, " "), func(t *testing.T) {
			with(t, settings...).RoundTrip(t, func(t *rapid.T, changes []*change.Change, records []format.Record) {
				want := len(changes)
				if changes[0].Op == change.Delete && !strings.Contains(fmt.Sprint(settings), "tombstones") {
					want++
				}
				for _, r := range records {
					if len(records) != want || (r.GSN == 0) != (r.Value == nil) || r.Value != nil && !json.Valid(r.Value) || r.Key != nil && !json.Valid(r.Key) {
						t.Fatalf("one of %d records is %s %s", len(records), r.Key, r.Value)
					}
				}
			})
		})
	}
}

func TestABadOptionNamesTheChoices(t *testing.T) {
	for setting, want := range map[string]string{
		"decimal.handling.mode=exact": "precise or string or double", "decimal.mode=string": "decimal.handling.mode", "topic.prefix": "name=value",
	} {
		if err := new(debezium.Options).Set(setting); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", setting, err)
		}
	}
}

func FuzzRead(f *testing.F) { with(f).Fuzz(f) }

func BenchmarkFormat(b *testing.B) { with(b).Benchmark(b) }
