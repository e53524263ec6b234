package value_test

import (
	"bytes"
	"math/big"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/internal/formattest"
	"github.com/tidemark-cdc/tidemark/sdk/value"
)

// checkText compares each reader with the standard library, on any text at all.
func checkText(t rapid.TB, text string) {
	signed, err := strconv.ParseInt(text, 10, 64)
	if n, ok := value.Int([]byte(text)); !strings.HasPrefix(text, "+") && (ok != (err == nil) || ok && n != signed) {
		t.Fatalf("Int(%q) is %d, %v", text, n, ok)
	}
	date, err := time.Parse(time.DateOnly, text)
	if days, ok := value.Days([]byte(text)); ok != (err == nil && date.Year() > 0) || ok && days*86400 != date.Unix() {
		t.Fatalf("Days(%q) is %d, %v", text, days, ok)
	}
	instant, err := time.Parse(time.DateTime, text)
	if micros, ok := value.Instant([]byte(text)); ok && (err != nil || micros != change.MicrosOf(instant)) {
		t.Fatalf("Instant(%q) is %d", text, micros)
	}
	if stored, ok := value.Bytes(nil, []byte(text)); ok && string(value.AppendBinary(nil, stored)) != text {
		t.Fatalf("Bytes(%q) is %x", text, stored)
	}
	value.Unscaled(nil, []byte(text))
}

func FuzzReaders(f *testing.F) {
	for _, text := range []string{"", "-9223372036854775808", "9223372036854775808", "2019-02-29", "2020-02-29", "2020-00-10", "1969-12-31 23:59:59.5", "ÿ", "Ā", "-0.00"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { checkText(t, text) })
}

func TestTypedValuesGiveTheirTextBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for _, c := range formattest.Columns {
			drawn, _ := formattest.DrawValue(t, c)
			checkText(t, drawn)
			var back []byte
			var fits bool
			text, ok := []byte(drawn), true
			switch value.KindOf(c) {
			case value.Decimal, value.Integer:
				back, fits = checkUnscaled(t, text, c.Scale)
			case value.Date:
				var days int64
				days, fits = value.Days(text)
				back, ok = value.AppendDate(nil, days)
			case value.DateTime:
				var instant change.Micros
				instant, fits = value.Instant(text)
				back, ok = value.AppendInstant(nil, instant, c.Scale)
				if _, isDate := value.Days(text[:10]); fits != isDate {
					t.Fatalf("Instant(%s) gives %v", text, fits)
				}
			case value.Time:
				duration, isDuration := value.Duration(text)
				back, ok = value.AppendDuration(nil, duration.Microseconds(), c.Scale)
				ok = ok && isDuration
			default:
				continue
			}
			if fits && (!ok || !bytes.Equal(back, text)) {
				t.Fatalf("the %s %s comes back as %s", c.SQLType(), text, back)
			}
		}
	})
}

func checkUnscaled(t *rapid.T, text []byte, scale int) (back []byte, fits bool) {
	want, _ := new(big.Int).SetString(strings.Replace(string(text), ".", "", 1), 10)
	unscaled, fits := value.Unscaled([]byte{9}, text)
	if fits == (want.Sign() == 0 && text[0] == '-') {
		t.Fatalf("Unscaled(%s) gives %v", text, fits)
	}
	if !fits {
		return nil, false
	}
	unscaled = unscaled[1:]
	modulus := new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled)))
	padded := len(unscaled) > 1 && int8(unscaled[0]) == int8(unscaled[1])>>7
	if new(big.Int).SetBytes(unscaled).Cmp(want.Mod(want, modulus)) != 0 || padded || len(unscaled) > value.MaxUnscaledBytes {
		t.Fatalf("Unscaled(%s) is %x", text, unscaled)
	}
	return value.AppendDecimal(nil, unscaled, scale), true
}
