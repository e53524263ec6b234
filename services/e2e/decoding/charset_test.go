package decoding_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset/codemap"
)

func charsetOf(t *testing.T, c collation) *charset.Charset {
	t.Helper()
	found, ok := charset.ByCollation(c.id)
	if !ok || found.Name() != c.charset || found.MaxBytes() != c.maxBytes {
		t.Fatalf("collation %s (%d) is not known as %s of %d bytes", c.name, c.id, c.charset, c.maxBytes)
	}
	if named, _ := charset.ByCollationName(c.name); named != found {
		t.Fatalf("collation %s is another character set by its name than by its id", c.name)
	}
	return found
}

// TestCharsetTables asks MySQL about every code of every character set that
// needs a table. Each single-byte collation has a mapping of its own, so each is
// asked; those of one multi-byte character set share their conversion.
func TestCharsetTables(t *testing.T) {
	t.Parallel()
	tables := tableSet{maps: map[string]codemap.Map{}}
	var previous collation
	var codes codemap.Map
	for _, c := range listCollations(t) {
		if c.isUnicode() || c.charset == "binary" {
			codes = nil
		} else if c.maxBytes == 1 || c.charset != previous.charset {
			conversions := askConversions(t, c)
			codes = buildMap(conversions)
			if isMariaDB() && c.name == "latin2_czech_cs" {
				// The one code on which the two differ. We keep it, as MySQL does.
				conversions = slices.DeleteFunc(conversions, func(c conversion) bool { return c.number == 0x7F })
			}
			if !*update {
				checkConversions(t, charsetOf(t, c), conversions)
			}
		}
		tables.add(c, codes)
		previous = c
	}
	if isMariaDB() {
		return // the tables are MySQL's, and it is enough that they convert alike
	}
	if *update {
		tables.write(t)
	}
	tables.compare(t)
}

func checkConversions(t *testing.T, set *charset.Charset, conversions []conversion) {
	if len(conversions) < utf8.RuneSelf {
		t.Fatalf("MySQL accepted only %d codes of %s", len(conversions), set.Name())
	}
	var codes, text, got []byte
	for _, c := range conversions {
		start := len(text)
		codes, text = append(codes, c.bytes()...), utf8.AppendRune(text, c.character)
		var exact bool
		if got, exact = set.AppendUTF8(got[:0], c.bytes()); !bytes.Equal(got, text[start:]) || exact != c.reversible {
			t.Fatalf("%s %x gives %q, exact %t; MySQL gives %q, exact %t", set.Name(), c.bytes(), got, exact, c.character, c.reversible)
		}
	}
	if got, _ = set.AppendUTF8(nil, codes); !bytes.Equal(got, text) {
		t.Errorf("the codes of %s convert one by one, but not in a row", set.Name())
	}
}

func TestEveryUnicodeCharacter(t *testing.T) {
	t.Parallel()
	var everything []byte
	for r := range utf8.MaxRune + 1 {
		if utf8.ValidRune(r) {
			everything = utf8.AppendRune(everything, r)
		}
	}
	checked := map[*charset.Charset]bool{}
	for _, c := range listCollations(t) {
		set := charsetOf(t, c)
		if !c.isUnicode() || checked[set] {
			continue
		}
		checked[set] = true
		var stored, want []byte
		query := fmt.Sprintf(`SELECT CAST(c AS BINARY), CONVERT(c USING utf8mb4)
			FROM (SELECT CONVERT(_utf8mb4 x'%x' USING %s) AS c) converted`, everything, c.charset)
		check(t, server.DB.QueryRowContext(t.Context(), query).Scan(&stored, &want))
		got, exact := set.AppendUTF8(nil, stored)
		if !bytes.Equal(got, want) || !exact || utf8.RuneCount(got) != utf8.RuneCount(everything) {
			t.Errorf("%s: got %d bytes, exact %t; MySQL gives %d", c.charset, len(got), exact, len(want))
		}
	}
	if len(checked) != 6 {
		t.Errorf("checked %d Unicode character sets, want 6", len(checked))
	}
}
