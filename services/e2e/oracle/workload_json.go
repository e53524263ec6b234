package oracle

import (
	"fmt"
	"strconv"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// RandomDocuments returns SQL expressions for JSON documents, with doubles,
// escapes, the types that only MySQL has, and now and then the large format.
func RandomDocuments(seed int64, count int) []string {
	d := newDice(seed)
	documents := make([]string, count)
	for i := range documents {
		documents[i] = d.document()
	}
	return documents
}

func (d dice) document() string {
	if d.oneIn(40) {
		// Past 64 KB offsets are wider, and more numbers are stored in their entry.
		return fmt.Sprintf("JSON_OBJECT('a', JSON_ARRAY(REPEAT('z', 66000), %s), 'b', %s)", list(4, func(int) string { return d.jsonValue(1) }), d.jsonValue(1))
	}
	// This makes a document of a scalar, which a column would take for JSON text.
	return "JSON_EXTRACT(JSON_ARRAY(" + d.jsonValue(3) + "), '$[0]')"
}

func (d dice) jsonValue(depth int) string {
	switch {
	case depth == 0 || d.oneIn(3):
		return d.jsonScalar()
	case d.oneIn(2):
		return "JSON_ARRAY(" + list(d.between(0, 4), func(int) string { return d.jsonValue(depth - 1) }) + ")"
	default:
		return "JSON_OBJECT(" + list(d.between(0, 4), func(int) string { return d.text(d.between(0, 6)) + ", " + d.jsonValue(depth-1) }) + ")"
	}
}

func (d dice) jsonScalar() string {
	validDate := fmt.Sprintf("%04d-%02d-%02d", d.between(1, 9998), d.between(1, 12), d.between(1, 28))
	switch d.IntN(10) {
	case 0:
		return pick(d, "NULL", "TRUE", "FALSE")
	case 1:
		return pick(d, "", "-") + strconv.FormatUint(d.bits(pick(d, 15, 16, 31, 32, 63)), 10)
	case 2:
		return fmt.Sprintf("CAST(%d AS UNSIGNED)", d.bits(pick(d, 16, 32, 64)))
	case 3, 4:
		return d.double()
	case 5:
		return pick(d, d.decimal(60, 28), d.decimal(6, 3), "CAST("+d.decimal(9, 4)+" AS DECIMAL(20, 5))")
	case 6:
		return pick(d, "DATE'"+validDate+"'", "TIMESTAMP'"+validDate+" "+d.clock(23)+"'", "TIME'"+pick(d, "", "-")+d.clock(837)+"'")
	case 7:
		if d.flavour == testbed.MariaDB {
			return "NULL" // its JSON is text, and cannot hold bytes
		}
		return d.bytes(pick(d, d.between(0, 10), d.between(56, 58), d.between(113, 130)))
	default:
		return d.text(pick(d, d.between(0, 10), d.between(120, 130)))
	}
}
