package strict_test

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/format/strict"
	"github.com/tidemark-cdc/tidemark/sdk/internal/formattest"
)

func settings(t testing.TB, zone, rules string) (s strict.Settings) {
	var err error
	if s.Zone, err = strict.ParseZone(zone); err != nil {
		t.Fatal(err)
	}
	if s.Rules, err = strict.ParseRules(rules); err != nil {
		t.Fatal(err)
	}
	return s
}

func formatIn(t testing.TB, zone string) formattest.Format {
	s := settings(t, zone, `.*\..*:$pk$`)
	return formattest.Format{NewEncoder: func() format.Encoder { return strict.NewEncoder(s) }, NewDecoder: strict.NewDecoder}
}

func TestEveryTypeComesBack(t *testing.T) {
	members := []string{"data", "database", "es", "gtid", "id", "isDdl", "mysqlType", "old", "pkNames", "sql", "sqlType", "table", "ts", "type"}
	for _, zone := range []string{"UTC", "Asia/Shanghai", "America/New_York", "GMT-03:30"} {
		t.Run(zone, func(t *testing.T) {
			f := formatIn(t, zone)
			f.RoundTrip(t, func(t *rapid.T, changes []*change.Change, records []format.Record) {
				var message map[string]any
				r := records[0]
				if err := json.Unmarshal(r.Value, &message); err != nil || len(records) != 1 || r.Key != nil || !slices.Equal(slices.Sorted(maps.Keys(message)), members) {
					t.Fatalf("the first of %d records has the key %q and the value %s: %v", len(records), r.Key, r.Value, err)
				}
				stubs, _ := f.NewEncoder().Stub(t.Context(), formattest.Input(changes[len(changes)-1]), nil)
				if stubs[0].Partition != r.Partition {
					t.Fatalf("the row goes to partition %d, and its stub to %d", r.Partition, stubs[0].Partition)
				}
			})
		})
	}
}

func FuzzDecoder(f *testing.F) { formatIn(f, "Asia/Shanghai").Fuzz(f) }

func BenchmarkFormat(b *testing.B) { formatIn(b, "UTC").Benchmark(b) }
