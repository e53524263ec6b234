package heal

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

// Partials sums up one shard's partial images in a range.
type Partials struct {
	Shard change.Name
	// FirstUnknown is the time of the first that leaves a value unknown even to one
	// who holds the row before it, or zero. Keyless says that such a one has no key.
	FirstUnknown, LastTime change.Micros
	Keyless                bool

	from, isPartial string
}

// Partials returns those of a logical table, by shard.
func (f *Finder) Partials(ctx context.Context, r history.Range, name change.Name) (found []Partials, err error) {
	from := f.from(r.Source, between(Place{r.Epoch, r.First - 1}, Place{r.Epoch, r.Last}),
		"database = "+clickhouse.Quote(name.Database), "table = "+clickhouse.Quote(name.Table), isRowChange)
	tables, err := f.definitions(ctx, from)
	if err != nil {
		return nil, err
	}
	byShard, shards := map[change.Name][]*change.Table{}, []change.Name{}
	for _, t := range tables {
		if byShard[t.Shard] = append(byShard[t.Shard], t); len(byShard[t.Shard]) == 1 {
			shards = append(shards, t.Shard)
		}
	}
	for _, shard := range shards {
		p := Partials{Shard: shard, from: from + " AND " + ofShard(shard)}
		var isUnknown string
		p.isPartial, isUnknown = classify(byShard[shard])
		query := fmt.Sprintf("SELECT minIf(toUnixTimestamp64Micro(time), %[1]s), max(toUnixTimestamp64Micro(time)), toBool(countIf(key = '' AND %[1]s))%s AND %s", isUnknown, p.from, p.isPartial)
		if err := f.each(ctx, query, func() error { return nil }, (*int64)(&p.FirstUnknown), (*int64)(&p.LastTime), &p.Keyless); err != nil {
			return nil, err
		}
		if p.LastTime != 0 {
			found = append(found, p)
		}
	}
	return found, nil
}

// classify returns conditions for a partial image, and for one of those that leaves
// a value unknown. An update leaves out what it did not change, except that a JSON
// value is also absent if only its edits were logged.
func classify(tables []*change.Table) (isPartial, isUnknown string) {
	partial, unknown := []string{}, []string{"op != 'UPDATE'"}
	for _, t := range tables {
		partial = append(partial, fmt.Sprintf("table_version = %d AND JSONLength(after) < %d", t.Version(), len(t.Columns)))
		for _, c := range t.Columns {
			if c.Type == change.JSON || c.Protection == change.Hashed {
				unknown = append(unknown, fmt.Sprintf("table_version = %d AND NOT JSONHas(after, %s) AND JSONHas(exact, 'after', %[2]s)", t.Version(), clickhouse.Quote(c.Name)))
			}
		}
	}
	return "(op != 'DELETE' AND (" + strings.Join(partial, " OR ") + "))", "(" + strings.Join(unknown, " OR ") + ")"
}

// EachPartial visits, in order, the keys whose last change in the range has a partial image.
func (f *Finder) EachPartial(ctx context.Context, p Partials, visit func(key string) error) error {
	var key string
	return f.each(ctx, "SELECT key"+p.from+" AND key != '' GROUP BY key HAVING argMax("+p.isPartial+", gsn) ORDER BY key", func() error { return visit(key) }, &key)
}
