package avro_test

import (
	"fmt"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"time"

	hamba "github.com/hamba/avro/v2"
	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format/avro"
)

type record = map[string]any

const singleObjectSize = 10

func schemaOf(t rapid.TB, table *change.Table) *avro.Schema {
	t.Helper()
	schema, err := avro.SchemaOf(table)
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func parse(t rapid.TB, text []byte) hamba.Schema {
	t.Helper()
	schema, err := hamba.ParseBytesWithCache(text, "", new(hamba.SchemaCache))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return schema
}

// stockRead reads a single object with hamba's own decoder.
func stockRead(t rapid.TB, schema hamba.Schema, value []byte) record {
	t.Helper()
	var read any
	// A configuration of its own, since hamba keeps decoders by the fingerprint.
	if err := (hamba.Config{}).Freeze().Unmarshal(schema, value[singleObjectSize:], &read); err != nil {
		t.Fatalf("%q: %v", value, err)
	}
	return unwrap(read).(record)
}

// unwrap removes the maps of one member in which hamba gives a union's branch. Their
// keys have a dot, which no field's name has.
func unwrap(v any) any {
	r, isRecord := v.(record)
	if !isRecord {
		return v
	}
	for name, member := range r {
		if strings.Contains(name, ".") {
			return unwrap(member)
		}
		r[name] = unwrap(member)
	}
	return r
}

// means reports whether a typed value is what a column's text says, without the
// help of the package value.
func means(c change.Column, text string, got any) bool {
	switch got := got.(type) {
	case string:
		return got == text && mayBeText(c, text)
	case record: // the branch of a union with a type that hamba has no name for
		return means(c, text, got["string"])
	case []byte:
		return reflect.DeepEqual([]rune(text), runes(got))
	case int64:
		return strconv.FormatInt(got, 10) == text || got == 0 && text == "0000"
	case *big.Rat:
		want, ok := new(big.Rat).SetString(text)
		return ok && want.Cmp(got) == 0
	case float32:
		want, err := strconv.ParseFloat(text, 32)
		return err == nil && float32(want) == got
	case float64:
		want, err := strconv.ParseFloat(text, 64)
		return err == nil && want == got
	case time.Duration:
		clock, err := time.Parse(time.TimeOnly, text)
		return err == nil && clock.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)) == got
	case time.Time:
		want, err := parseTime(c, text)
		return err == nil && want.Equal(got)
	default:
		panic(fmt.Sprintf("a value of the type %T", got))
	}
}

func parseTime(c change.Column, text string) (time.Time, error) {
	switch c.Type {
	case change.Date:
		return time.Parse(time.DateOnly, text)
	case change.Time:
		return time.Parse(time.TimeOnly, text)
	case change.DateTime:
		return time.ParseInLocation(time.DateTime, text, time.Local) // as hamba does
	default:
		return time.Parse(time.DateTime, text)
	}
}

// mayBeText is false for a time that its logical type could have held.
func mayBeText(c change.Column, text string) bool {
	switch c.Type {
	case change.Date, change.Time, change.DateTime, change.Timestamp:
		_, err := parseTime(c, text)
		return err != nil || strings.HasPrefix(text, "0000-")
	default:
		return c.Charset != "" || c.Type == change.JSON || c.Type == change.UUID || c.Type == change.INet6
	}
}

func runes(bytes []byte) []rune {
	all := make([]rune, len(bytes))
	for i, b := range bytes {
		all[i] = rune(b)
	}
	return all
}
