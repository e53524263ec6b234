package decoding_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
)

// checkAgainstStockDecoder compares every image of a file with go-mysql's reading
// of it. Unlike SELECT, that also sees the rows that were later changed or deleted.
func checkAgainstStockDecoder(t *testing.T, path string, events []rowsEvent) {
	t.Helper()
	var stockEvents []*replication.RowsEvent
	parser := replication.NewBinlogParser()
	parser.SetTimestampStringLocation(time.UTC)
	check(t, parser.ParseFile(path, 0, func(event *replication.BinlogEvent) error {
		if e, ok := event.Event.(*replication.RowsEvent); ok {
			stockEvents = append(stockEvents, e)
		}
		return nil
	}))
	if len(events) != len(stockEvents) {
		t.Fatalf("we read %d rows events, and go-mysql %d", len(events), len(stockEvents))
	}
	for n, e := range events {
		var images []*change.Row
		for _, c := range e.changes {
			images = append(images, &c.Before, &c.After)
		}
		images = slices.DeleteFunc(images, func(r *change.Row) bool { return r.Len() == 0 })
		if len(images) != len(stockEvents[n].Rows) {
			t.Fatalf("%s: we read %d images, and go-mysql %d", e.table, len(images), len(stockEvents[n].Rows))
		}
		for i, image := range images {
			for c, column := range e.plan.Columns {
				stock, ours := stockEvents[n].Rows[i][c], string(image.Value(c))
				if (stock == nil) != (image.State(c) == change.Null) || stock != nil && !agrees(column, ours, stock) {
					t.Fatalf("%s.%s, %s: we read %q, and go-mysql %#v", e.table, column.Name, column.SQLType(), ours, stock)
				}
			}
		}
	}
}

// agrees allows for what go-mysql is known to leave undone.
func agrees(column change.Column, ours string, stock any) bool {
	text := fmt.Sprint(stock)
	switch value := stock.(type) {
	case float32:
		parsed, err := strconv.ParseFloat(ours, 32)
		return err == nil && float32(parsed) == value
	case float64:
		parsed, err := strconv.ParseFloat(ours, 64)
		return err == nil && parsed == value
	case []byte:
		text = string(value)
	}
	switch column.Type {
	case change.JSON, change.Enum, change.Set:
		return true // it gives numbers for labels, and its own spelling of JSON
	case change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt, change.Bit:
		return sameBits(column, ours, text)
	case change.Year:
		return ours == fmt.Sprintf("%04d", stock)
	case change.Time:
		// It drops a fraction that is zero.
		return ours == text || ours == text+"."+strings.Repeat("0", column.Scale)
	case change.Binary:
		return strings.TrimRight(ours, "\x00") == oracle.CodePoints([]byte(text))
	default:
	}
	if column.Charset != "" {
		return ours == text || !strings.HasPrefix(column.Charset, "utf8") // it converts nothing
	}
	return ours == oracle.CodePoints([]byte(text))
}

// sameBits ignores the sign, which go-mysql gets wrong for BIT(64).
func sameBits(column change.Column, ours, stock string) bool {
	if n, err := strconv.ParseInt(stock, 10, 64); err == nil && column.Type == change.Bit {
		stock = strconv.FormatUint(uint64(n), 10)
	}
	return ours == stock
}
