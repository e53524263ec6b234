package canaltext

import (
	"bytes"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
	"github.com/tidemark-cdc/tidemark/sdk/value"
)

// Column converts between a column's canonical text and Canal's. Either way, a text
// that is not of the column's type stays as it is.
type Column struct {
	change.Column
	labels *value.Labels
	zone   *time.Location
}

// NewColumn returns nil where both texts are always the same. TIMESTAMP is given in
// zone, which is UTC if nil.
func NewColumn(c change.Column, zone *time.Location) *Column {
	switch c.Type {
	case change.Enum, change.Set:
		return &Column{Column: c, labels: value.NewLabels(c.Labels, c.Type == change.Set)}
	case change.Float, change.Double, change.Binary:
		return &Column{Column: c}
	case change.Decimal:
		if c.Scale%digitsPerGroup != 0 {
			return &Column{Column: c}
		}
	case change.Timestamp:
		if zone != nil && zone != time.UTC {
			return &Column{Column: c, zone: zone}
		}
	default:
	}
	return nil
}

// Append appends Canal's text of a row's cell, which must be a value.
func (c *Column) Append(dst []byte, row *change.Row, index int) []byte {
	text := row.Value(index)
	switch c.Type {
	case change.Enum, change.Set:
		if number, ok := c.labels.Number(text, exactOf(row, index)); ok {
			return jsontext.AppendUint(dst, number)
		}
	case change.Float, change.Double:
		if isPlainInJava(text) {
			if dst = append(dst, text...); bytes.IndexByte(text, '.') < 0 {
				dst = append(dst, ".0"...)
			}
			return dst
		}
		if number, ok := c.parseFloat(text); ok {
			return appendScientific(dst, number, c.width())
		}
	case change.Decimal:
		text = c.withoutZeroGroup(text)
	case change.Binary:
		text = bytes.TrimRight(text, "\x00") // the binlog has no padding, and Canal adds none
	case change.Timestamp:
		if instant, ok := value.Instant(text); ok {
			_, offset := instant.Time().In(c.zone).Zone()
			if out, ok := value.AppendInstant(dst, instant+change.Micros(offset)*1e6, c.Scale); ok {
				return out
			}
		}
	default:
	}
	return append(dst, text...)
}

// AppendCanonical undoes Append, as far as that can be done without knowing the zone.
func (c *Column) AppendCanonical(dst, text []byte) []byte {
	switch c.Type {
	case change.Enum, change.Set:
		if number, ok := value.Uint(text); ok {
			if out, _, err := c.labels.Append(dst, number); err == nil {
				return out
			}
		}
	case change.Float, change.Double:
		if isPlainInJava(text) {
			text = bytes.TrimSuffix(text, []byte(".0"))
		} else if number, ok := c.parseFloat(text); ok {
			dst, _ = value.AppendFloat(dst, number, c.width())
			return dst
		}
	case change.Decimal:
		if point := bytes.IndexByte(text, '.'); point >= 0 {
			return appendPadded(dst, text, '0', c.Scale-len(text[point+1:]))
		}
	case change.Binary:
		return appendPadded(dst, text, 0, c.Length-utf8.RuneCount(text))
	default:
	}
	return append(dst, text...)
}

// digitsPerGroup is how many digits of a DECIMAL MySQL stores together.
const digitsPerGroup = 9

// withoutZeroGroup leaves out the fraction's last group if that is short and zero, but
// for a first digit: 700.00 is 700.0, while 0.50 stays.
func (c *Column) withoutZeroGroup(text []byte) []byte {
	point := len(text) - c.Scale - 1
	group := len(text) - c.Scale%digitsPerGroup
	if point < 0 || text[point] != '.' || len(bytes.TrimRight(text[group:], "0")) > 0 {
		return text
	}
	return text[:max(group, point+len(".0"))]
}

func appendPadded(dst, text []byte, padding byte, count int) []byte {
	const mostPadding = 255
	dst = append(dst, text...)
	for range min(count, mostPadding) {
		dst = append(dst, padding)
	}
	return dst
}

func (c *Column) width() int {
	if c.Type == change.Float {
		return 32
	}
	return 64
}

func (c *Column) parseFloat(text []byte) (float64, bool) {
	number, err := strconv.ParseFloat(string(text), c.width())
	return number, err == nil && number != 0 && !math.IsNaN(number) && !math.IsInf(number, 0)
}

func exactOf(row *change.Row, column int) string {
	for _, exact := range row.Exact() {
		if exact.Column == column {
			return exact.Stored
		}
	}
	return ""
}
