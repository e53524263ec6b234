package decoding_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
)

// checkAgainstStockDecoder compares every image with go-mysql's reading of it.
// Unlike SELECT, that also sees the rows that were later changed or deleted.
func checkAgainstStockDecoder(t *testing.T, events []rowsEvent) {
	t.Helper()
	for _, e := range events {
		if len(e.images) != len(e.stock.Rows) {
			t.Fatalf("%s: we read %d images, and go-mysql %d", e.table, len(e.images), len(e.stock.Rows))
		}
		for i, image := range e.images {
			for c, column := range e.plan.Columns {
				stock, ours := e.stock.Rows[i][c], string(image.Value(c))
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
