package jsonb

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"
)

var documents = []struct {
	stored, text string
	exact        bool
}{
	{"", "null", true},
	{"04 01", "true", true},
	{"05 ffff", "-1", true},
	{"0a ffffffffffffffff", "18446744073709551615", true},
	{"0b 0000000000000040", "2.0", true},
	{"0c 05 220a01c3a9", `"\"\n\u0001é"`, true},
	{"0c 02 61ff", `"a?"`, false},
	{"02 0200 0e00 05 0700 07 0a00 70110100", "[7, 70000]", true},
	{"03 01000000 0d000000 07 70110100", "[70000]", true},
	{"00 0100 1000 0b00 0100 02 0c00 61 0000 0400", `{"a": []}`, true},
	{"0f f6 04 0201 8105", "1.5", false},
	{"0f 0a 08 000000000008a919", `"2021-03-04"`, false},
	{"0f fd 01 61", `"a"`, false},
	{"0f fc 02 00ff", `"base64:type252:AP8="`, false},
}

func unhex(tb testing.TB, text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func TestAppend(t *testing.T) {
	for _, d := range documents {
		stored := unhex(t, d.stored)
		if got, exact, err := Append([]byte("> "), stored); string(got) != "> "+d.text || exact != d.exact || err != nil {
			t.Errorf("%s: got %s, %t, %v; want %s, %t", d.stored, got, exact, err, d.text, d.exact)
		}
		if size := TextSize(stored); size != len(d.text) && len(stored) > 0 {
			t.Errorf("%s: the size is given as %d, and is %d", d.stored, size, len(d.text))
		}
		for size := 1; size < len(stored); size++ {
			if got, _, err := Append(nil, stored[:size]); err == nil {
				t.Errorf("%s cut to %d bytes gives %s", d.stored, size, got)
			}
		}
	}
}

// nested returns arrays within arrays, each with some entries that all point to
// the same next one.
func nested(depth int, entries uint16) []byte {
	le := binary.LittleEndian
	inner := []byte{0, 0, 4, 0}
	for range depth - 1 {
		offset := 4 + 3*entries
		array := le.AppendUint16(le.AppendUint16(nil, entries), offset+uint16(len(inner)))
		for range entries {
			array = le.AppendUint16(append(array, typeSmallArray), offset)
		}
		inner = append(array, inner...)
	}
	return append([]byte{typeSmallArray}, inner...)
}

func TestLimits(t *testing.T) {
	for _, c := range []struct {
		name     string
		document []byte
		want     error
	}{
		{"the deepest allowed", nested(maxDepth, 1), nil},
		{"one deeper", nested(maxDepth+1, 1), errTooDeep},
		{"2 to the 59 arrays in 600 bytes", nested(60, 2), errOverlaps},
		{"an array that holds itself", unhex(t, "02 0100 0700 02 0000"), errOverlaps},
		{"four billion elements", unhex(t, "03 ffffffff 08000000"), errCut},
		{"an endless string", unhex(t, "0c ffffffffffffffffff01"), errCut},
	} {
		if _, _, err := Append(nil, c.document); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, err, c.want)
		}
	}
}

func FuzzAppend(f *testing.F) {
	for _, d := range documents {
		f.Add(unhex(f, d.stored))
	}
	f.Add(nested(5, 2))
	f.Fuzz(func(t *testing.T, document []byte) {
		text, _, err := Append(nil, document)
		if err == nil && (!json.Valid(text) || !utf8.Valid(text) || len(text) > 8*(len(document)+1)) {
			t.Fatalf("%x gives %q", document, text)
		}
	})
}
