package flashback

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/value"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

// digestFrom is the size from which a value is compared by its digest, so that a
// statement is not twice as large as its row.
const digestFrom = 1 << 10

// column writes and compares the values of one column.
type column struct {
	change.Column
	mysql.ColumnWriting
	index  int
	quoted string
	kind   value.Kind
	labels *value.Labels
	// unicode says that the stored bytes are those of the text.
	unicode bool
	stored  []byte
}

var charsetName = regexp.MustCompile(`^\w*$`)

func newColumn(c change.Column, index int, writing mysql.ColumnWriting) (*column, error) {
	if !charsetName.MatchString(c.Charset) {
		return nil, fmt.Errorf("the column %s has the character set %q, which is none of MySQL's", c.Name, c.Charset)
	}
	compiled := &column{Column: c, ColumnWriting: writing, index: index, quoted: mysql.QuoteName(c.Name), kind: value.KindOf(c)}
	compiled.unicode = c.Charset == "utf8mb4" || c.Charset == "utf8mb3"
	if c.Type == change.Enum || c.Type == change.Set {
		compiled.labels = value.NewLabels(c.Labels, c.Type == change.Set)
	}
	return compiled, nil
}

func (c *column) exact(row *change.Row) string {
	for _, e := range row.Exact() {
		if e.Column == c.index {
			return e.Stored
		}
	}
	return ""
}

func (c *column) same(a, b *change.Row) bool { return a.Same(b, c.index) && c.exact(a) == c.exact(b) }

// appendValue appends an expression that stores exactly what a cell held.
func (c *column) appendValue(dst []byte, row *change.Row) ([]byte, error) {
	if row.State(c.index) == change.Null {
		return append(dst, "NULL"...), nil
	}
	text, exact, ok := row.Value(c.index), c.exact(row), true
	switch {
	case c.labels != nil:
		var number uint64
		number, ok = c.labels.Number(text, exact)
		dst = strconv.AppendUint(dst, number, 10)
	case c.Type == change.JSON:
		return appendJSON(dst, text, exact)
	case c.kind == value.Integer || c.kind == value.Year || c.kind == value.Decimal:
		dst, ok = append(dst, text...), len(text) > 0 && len(bytes.Trim(text, "-.0123456789")) == 0
	case c.kind == value.Float:
		dst, ok = appendDouble(dst, string(text), c.Type == change.Float)
	case c.kind == value.Binary:
		c.stored, ok = value.Bytes(c.stored[:0], text)
		dst = appendHex(dst, c.stored)
	case exact != "":
		stored, err := hex.DecodeString(exact)
		dst, ok = appendHex(append(dst, "_"+c.Charset+" "...), stored), err == nil
	default:
		dst = appendText(dst, text)
	}
	if !ok {
		return dst, fmt.Errorf("history's value of the column %s is no %s", c.Name, c.Type)
	}
	return dst, nil
}

// appendEquals appends the condition that the column holds exactly what a cell did.
// MySQL's own = would take 'a' for 'A ', but it is what an index serves.
func (c *column) appendEquals(dst []byte, row *change.Row, indexed bool) (_ []byte, err error) {
	text := row.Value(c.index)
	switch {
	case row.State(c.index) == change.Null:
		return append(append(dst, c.quoted...), " IS NULL"...), nil
	case c.labels != nil && indexed && c.Type == change.Enum:
		return c.appendValue(append(append(dst, c.quoted...), " = "...), row)
	case c.labels != nil: // as a plain number, a SET's last member would be the sign
		return c.appendValue(append(append(append(dst, "CAST("...), c.quoted...), " AS UNSIGNED) = "...), row)
	case c.Type == change.JSON:
		return appendSameBytes(dst, "CAST("+c.quoted+" AS CHAR)", text, appendText), nil
	case c.kind != value.Binary && c.Charset == "":
		return c.appendValue(append(append(dst, c.quoted...), " = "...), row)
	case indexed:
		if dst, err = c.appendValue(append(append(dst, c.quoted...), " = "...), row); err != nil {
			return dst, err
		}
		dst = append(dst, " AND "...)
	}
	switch {
	case c.kind == value.Binary:
		c.stored, _ = value.Bytes(c.stored[:0], text)
		return appendSameBytes(dst, c.quoted, c.stored, appendHex), nil
	case c.unicode && c.exact(row) == "":
		return appendSameBytes(dst, c.quoted, text, appendText), nil
	}
	dst, err = c.appendValue(append(dst, "CAST("+c.quoted+" AS BINARY) = CAST(CONVERT("...), row)
	return append(dst, " USING "+c.Charset+") AS BINARY)"...), err
}

func appendSameBytes(dst []byte, expression string, stored []byte, literal func(dst, stored []byte) []byte) []byte {
	if len(stored) >= digestFrom {
		return fmt.Appendf(dst, "SHA2(CAST(%s AS BINARY), 256) = '%x'", expression, sha256.Sum256(stored))
	}
	return literal(append(append(append(dst, "CAST("...), expression...), " AS BINARY) = "...), stored)
}

// appendText keeps to what every sql_mode, client and terminal leaves alone.
func appendText(dst, text []byte) []byte {
	const firstOfControls = 0xC2 // U+0080 to U+009F begin with it
	quotes := false
	for i, b := range text {
		if b < ' ' || b == '\\' || b == 0x7F || b == firstOfControls && i+1 < len(text) && text[i+1] < 0xA0 {
			return appendHex(append(dst, "_utf8mb4 "...), text)
		}
		quotes = quotes || b == '\''
	}
	if quotes {
		text = bytes.ReplaceAll(text, []byte("'"), []byte("''"))
	}
	return append(append(append(dst, '\''), text...), '\'')
}

func appendHex(dst, stored []byte) []byte {
	return append(hex.AppendEncode(append(dst, "x'"...), stored), '\'')
}

// appendDouble gives a FLOAT all the digits that it has as a DOUBLE, which is how MySQL compares it.
func appendDouble(dst []byte, text string, narrow bool) ([]byte, bool) {
	width := 64
	if narrow {
		width = 32
	}
	number, err := strconv.ParseFloat(text, width)
	return strconv.AppendFloat(dst, number, 'e', -1, 64), err == nil
}
