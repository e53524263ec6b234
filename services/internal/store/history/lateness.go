package history

import (
	"context"
	"fmt"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

// Arrival is a row's business time and its commit.
type Arrival struct {
	GSN, UOW       uint64
	Business, Time change.Micros
	// Known is false where the column is NULL, absent or not a time.
	Known bool
}

// EachArrival visits a table's inserts, and the updates that change its business
// time. A DATETIME or DATE is read in zone; a TIMESTAMP is in UTC.
func (s *Store) EachArrival(ctx context.Context, r Range, table change.Name, column string, zone *time.Location, visit func(Arrival)) error {
	name := clickhouse.Quote(column)
	of := fmt.Sprintf("database = %s AND table = %s", clickhouse.Quote(table.Database), clickhouse.Quote(table.Table))
	isTimestamp := fmt.Sprintf(`table_version IN (SELECT version FROM %s WHERE %s AND arrayExists(
		c -> JSONExtractString(c, 'name') = %s AND JSONExtractString(c, 'type') = 'timestamp', JSONExtractArrayRaw(definition, 'columns')))`,
		s.table("definitions"), of, name)
	var a Arrival
	var text string
	var inUTC bool
	return s.scan(ctx, r, "gsn, uow, toUnixTimestamp64Micro(time), JSONExtractString(after, "+name+") AS business, toBool("+isTimestamp+")",
		" AND "+of+" AND (op = 'INSERT' OR op = 'UPDATE' AND business != JSONExtractString(before, "+name+"))",
		[]any{&a.GSN, &a.UOW, (*int64)(&a.Time), &text, &inUTC}, func() {
			layout, in := time.DateTime, zone
			if len(text) == len(time.DateOnly) {
				layout = time.DateOnly
			}
			if inUTC {
				in = time.UTC
			}
			business, err := time.ParseInLocation(layout, text, in)
			a.Business, a.Known = change.MicrosOf(business), err == nil
			visit(a)
		})
}
