package clients_test

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
)

// dialect is how a format, in some client, gives values. None uses Tidemark's code.
type dialect struct {
	// text returns what turns a column's values into SELECT's text, or nil if they are that.
	text func(column) func(string) string
	// loses, if set, tells the values that the format gives as NULL.
	loses func(c column, text string) bool
}

var (
	canalText           = dialect{text: func(column) func(string) string { return nil }}
	strictText          = dialect{text: strictValue}
	debeziumText        = dialect{text: debeziumValue, loses: column.isOddDate}
	preciseDebeziumText = dialect{loses: column.isOddDate, text: func(c column) func(string) string {
		if c.dataType == "decimal" {
			return c.fromUnscaled
		}
		return debeziumValue(c)
	}}
)

// avroText is what the examples print of Avro's logical types.
var avroText = dialect{text: func(c column) func(string) string {
	switch {
	case c.dataType == "float" || c.dataType == "double":
		return c.fromFloat
	case c.dataType == "year":
		return fromYear
	case c.dataType == "datetime" || c.dataType == "timestamp":
		return c.fromISOOrText
	case c.dataType == "time":
		return func(s string) string {
			clock, err := time.Parse(time.TimeOnly, s)
			if err != nil {
				return s // not a time of day
			}
			return clock.Format(time.TimeOnly) + c.fraction(int64(clock.Nanosecond()))
		}
	case c.isBytes() || c.isSpatial():
		return fromBase64(oracle.CodePoints)
	}
	return nil
}}

func strictValue(c column) func(string) string {
	switch c.dataType {
	case "enum":
		return c.fromIndex
	case "set":
		return c.fromMask
	case "float", "double":
		return c.fromFloat
	case "decimal":
		// Canal leaves out some of a fraction's last zeros.
		return func(s string) string {
			_, fraction, _ := strings.Cut(s, ".")
			return s + strings.Repeat("0", max(0, c.scale-len(fraction)))
		}
	case "binary":
		// Canal leaves out the padding, as the binlog does.
		return func(s string) string { return s + strings.Repeat("\x00", max(0, c.size-len([]rune(s)))) }
	}
	return nil
}

func debeziumValue(c column) func(string) string {
	switch {
	case c.dataType == "float" || c.dataType == "double":
		return c.fromFloat
	case c.dataType == "year":
		return fromYear
	case c.dataType == "bit" && c.precision == 1:
		return func(s string) string { return map[string]string{"false": "0", "true": "1"}[s] }
	case c.dataType == "bit":
		return fromBase64(func(b []byte) string { slices.Reverse(b); return new(big.Int).SetBytes(b).String() })
	case c.dataType == "date":
		return fromInteger(func(days int64) string { return time.Unix(days*86400, 0).UTC().Format(time.DateOnly) })
	case c.dataType == "time":
		return fromInteger(c.duration)
	case c.dataType == "datetime" && c.scale <= 3:
		return fromInteger(func(n int64) string { return c.instant(time.UnixMilli(n)) })
	case c.dataType == "datetime":
		return fromInteger(func(n int64) string { return c.instant(time.UnixMicro(n)) })
	case c.dataType == "timestamp":
		return c.fromISO
	case c.isSpatial():
		return fromGeometry
	case c.isBytes():
		return fromBase64(oracle.CodePoints)
	}
	return nil
}

func (c column) isSpatial() bool { return c.dataType == "geometry" || c.dataType == "point" }

func (c column) isBytes() bool {
	return strings.HasSuffix(c.dataType, "binary") || strings.HasSuffix(c.dataType, "blob")
}

func (c column) isOddDate(text string) bool {
	if c.dataType != "date" && c.dataType != "datetime" && c.dataType != "timestamp" {
		return false
	}
	_, err := time.Parse(time.DateOnly, text[:len(time.DateOnly)])
	return err != nil
}

// unreadable is a text that equals no value, and says why in the comparison's report.
func unreadable(s string) string { return "unreadable: " + s }

func fromInteger(spell func(int64) string) func(string) string {
	return func(s string) string {
		n, err := strconv.ParseInt(s, 10, 64)
		if err != nil {
			return unreadable(s)
		}
		return spell(n)
	}
}

func fromBase64(spell func([]byte) string) func(string) string {
	return func(s string) string {
		b, err := base64.StdEncoding.DecodeString(s)
		if err != nil {
			return unreadable(s)
		}
		return spell(b)
	}
}

var fromYear = fromInteger(func(n int64) string { return fmt.Sprintf("%04d", n) })

func fromGeometry(s string) string {
	var shape struct {
		WKB  []byte
		SRID uint32
	}
	if json.Unmarshal([]byte(s), &shape) != nil {
		return unreadable(s)
	}
	return oracle.CodePoints(append(binary.LittleEndian.AppendUint32(nil, shape.SRID), shape.WKB...))
}

func (c column) fromFloat(s string) string {
	f, err := strconv.ParseFloat(s, 64)
	if err != nil {
		return unreadable(s)
	}
	var atWidth any = f
	if c.dataType == "float" {
		atWidth = float32(f)
	}
	text, _ := json.Marshal(atWidth)
	return string(text)
}

func (c column) fromUnscaled(s string) string {
	return fromBase64(func(b []byte) string {
		n := new(big.Int).SetBytes(b)
		if len(b) > 0 && b[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
		}
		return new(big.Rat).SetFrac(n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(c.scale)), nil)).FloatString(c.scale)
	})(s)
}

func (c column) fromIndex(s string) string {
	index, err := strconv.Atoi(s)
	if err != nil || index < 0 || index > len(c.labels) {
		return unreadable(s)
	}
	return append([]string{""}, c.labels...)[index]
}

func (c column) fromMask(s string) string {
	mask, err := strconv.ParseUint(s, 10, len(c.labels))
	if err != nil {
		return unreadable(s)
	}
	var members []string
	for i, label := range c.labels {
		if mask>>i&1 == 1 {
			members = append(members, label)
		}
	}
	return strings.Join(members, ",")
}

// fromISO reads a time with a T, in UTC unless it has a zone.
func (c column) fromISO(s string) string {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05"} {
		if at, err := time.Parse(layout, s); err == nil {
			return c.instant(at)
		}
	}
	return unreadable(s)
}

// fromISOOrText also reads the text that stands for a time which is on no calendar.
func (c column) fromISOOrText(s string) string {
	if len(s) >= len("0000-00-00") && c.isOddDate(s) {
		return s
	}
	return c.fromISO(s)
}

func (c column) instant(at time.Time) string {
	return at.UTC().Format(time.DateTime) + c.fraction(int64(at.Nanosecond()))
}

func (c column) duration(micros int64) string {
	sign := ""
	if micros < 0 {
		sign, micros = "-", -micros
	}
	seconds := micros / 1e6
	return fmt.Sprintf("%s%02d:%02d:%02d", sign, seconds/3600, seconds/60%60, seconds%60) + c.fraction(micros%1e6*1000)
}

// fraction has the column's digits, and any further ones that are not zero.
func (c column) fraction(nanos int64) string {
	digits := fmt.Sprintf("%09d", nanos)
	return strings.TrimSuffix("."+digits[:c.scale]+strings.TrimRight(digits[c.scale:], "0"), ".")
}
