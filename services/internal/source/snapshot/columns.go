package snapshot

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/value"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"
)

// kind is how a column is selected, and its cells are read.
type kind uint8

const (
	asText   kind = iota // stored bytes in some character set, or JSON
	asNumber             // an integer, a decimal or a BIT
	asYear
	asFloat
	asPrinted // a time, or one of MariaDB's addresses
	asEnum
	asSet
)

type column struct {
	change.Column
	kind      kind
	quoted    string
	collation string
	charset   *charset.Charset
	labels    *value.Labels
	// scaled marks a FLOAT(M,D) or a DOUBLE(M,D).
	scaled bool
}

// newColumn adds what SHOW FULL COLUMNS says to a definition.
func newColumn(defined change.Column, shown mysql.Row) (column, error) {
	collation := shown["Collation"]
	c := column{Column: defined, quoted: mysql.QuoteName(defined.Name), collation: collation, charset: charset.Binary}
	switch c.Type {
	case change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt, change.Decimal, change.Bit:
		c.kind = asNumber
	case change.Year:
		c.kind = asYear
	case change.Float, change.Double:
		c.kind, c.scaled = asFloat, strings.Contains(shown["Type"], "(")
	case change.Date, change.Time, change.DateTime, change.Timestamp, change.UUID, change.INet4, change.INet6:
		c.kind = asPrinted
	case change.Enum:
		c.kind, c.labels = asEnum, value.NewLabels(c.Labels, false)
	case change.Set:
		c.kind, c.labels = asSet, value.NewLabels(c.Labels, true)
	case change.JSON:
		c.charset = charset.UTF8
	default:
		if c.Charset != "" {
			var known bool
			if c.charset, known = charset.ByCollationName(collation); !known {
				return c, fmt.Errorf("column %s has the collation %q, which is unknown to this release: give it a built-in one, or exclude the table", c.quoted, collation)
			}
		}
	}
	return c, nil
}

// expression applies no function to what can be large, since a result above
// max_allowed_packet would be NULL.
func (c *column) expression(mariaDB bool) string {
	switch {
	case c.Type == change.Bit || c.labels != nil:
		return "CAST(" + c.quoted + " AS UNSIGNED)"
	case c.kind == asYear && mariaDB: // a YEAR(2) prints two digits
		return "YEAR(" + c.quoted + ")"
	case c.kind == asFloat && mariaDB: // it prints no sign for negative zero
		return fmt.Sprintf("IF(%[1]s = 0 AND ATAN2(%[1]s, -1) < 0, '-0', %[1]s * 1e0)", c.quoted)
	case c.kind == asFloat: // alone it is rounded to six digits, or to its declared scale
		return c.quoted + " * 1e0"
	default:
		return c.quoted
	}
}

// appendText appends a selected cell's canonical text, and returns its exact value if it needs one.
func (c *column) appendText(dst, cell []byte) (out []byte, stored string, err error) {
	exact := true
	switch c.kind {
	case asText:
		if len(cell) >= change.LargeSize {
			size := rows.ConvertedSize(c.charset, cell)
			dst = slices.Grow(dst, size+size/64)
		}
		// SELECT cannot give a JSON document's stored form.
		if dst, exact = c.charset.AppendUTF8(dst, cell); !exact && c.Type != change.JSON {
			stored = rows.ExactBytes(cell)
		}
	case asNumber:
		dst, _ = charset.Binary.AppendUTF8(dst, unpadded(cell)) // after DDL it may be anything
	case asYear:
		dst, _ = charset.Binary.AppendUTF8(append(dst, "0000"[min(len(cell), 4):]...), cell)
	case asFloat:
		var value float64
		if value, err = strconv.ParseFloat(string(cell), 64); err == nil {
			dst, err = rows.AppendFloat(dst, value, c.floatWidth())
		}
	case asPrinted:
		dst, _ = charset.Binary.AppendUTF8(dst, cell)
	case asEnum, asSet:
		var number uint64
		if number, err = strconv.ParseUint(string(cell), 10, 64); err == nil {
			dst, exact, err = c.labels.Append(dst, number)
		}
		if !exact {
			stored = string(cell)
		}
	}
	return dst, stored, err
}

// unpadded undoes ZEROFILL.
func unpadded(number []byte) []byte {
	for len(number) > 1 && number[0] == '0' && number[1] != '.' {
		number = number[1:]
	}
	return number
}

func (c *column) floatWidth() int {
	if c.Type == change.Float {
		return 32
	}
	return 64
}

var errCutRow = errors.New("the server sent a row with other columns than were asked for")

// packer turns the rows of one table's selection into packed ones.
type packer struct {
	// cells are those of the last row, in the socket's buffer.
	cells [][]byte
	exact []change.Exact
}

// add appends a row to a chunk, unless that would take it past maxBytes.
func (p *packer) add(into *Chunk, t *Table, row []byte, maxBytes int) (added bool, err error) {
	start := len(into.Data)
	if into.Rows > 0 && start+len(row) > maxBytes {
		return false, nil
	}
	p.cells, p.exact = p.cells[:0], p.exact[:0]
	data := beginRow(into.Data, len(t.columns))
	for i := range t.columns {
		if len(row) > 0 && row[0] == mysql.NullCell {
			data, row, p.cells = le.AppendUint32(data, nullLength), row[1:], append(p.cells, nil)
			continue
		}
		cell, rest, ok := scalar.CutCounted(row)
		if !ok {
			return false, errCutRow
		}
		row, p.cells = rest, append(p.cells, cell)
		at := len(data)
		var stored string
		if data, stored, err = t.columns[i].appendText(le.AppendUint32(data, 0), cell); err != nil {
			return false, fmt.Errorf("column %s: %w", t.columns[i].quoted, err)
		}
		le.PutUint32(data[at:], uint32(len(data)-at-lengthSize))
		if stored != "" {
			p.exact = append(p.exact, change.Exact{Column: i, Stored: stored})
		}
	}
	if len(row) > 0 {
		return false, errCutRow
	}
	if data = endRow(data, start, p.exact); into.Rows > 0 && len(data) > maxBytes {
		return false, nil
	}
	into.Data = data
	into.Rows++
	return true, nil
}
