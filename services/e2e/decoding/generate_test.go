package decoding_test

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset/codemap"
)

var update = flag.Bool("update", false, "write the character tables instead of checking them")

const tablesDir = "../../internal/source/binlog/charset/tables"

type collation struct {
	id            uint64
	name, charset string
	maxBytes      int
}

func (c collation) isUnicode() bool {
	return strings.HasPrefix(c.charset, "utf") || c.charset == "ucs2"
}

// listCollations puts each character set's default first.
func listCollations(t *testing.T) (all []collation) {
	var c collation
	name, from := "collation_name", "collations"
	if isMariaDB() {
		// Its list of collations has no ids for those that suit several character sets.
		name, from = "full_collation_name", "collation_character_set_applicability"
	}
	eachRow(t, `SELECT id, `+name+`, character_set_name, maxlen
		FROM information_schema.`+from+` JOIN information_schema.character_sets USING (character_set_name)
		ORDER BY character_set_name, is_default DESC, id`,
		[]any{&c.id, &c.name, &c.charset, &c.maxBytes}, func() { all = append(all, c) })
	return all
}

// candidates selects, as "code", every byte sequence that could be one character.
// Only EUC-JP has codes of three bytes, and only GB 18030 of four.
func candidates(maxBytes int) string {
	shapes := []string{"SELECT CHAR(n) AS code FROM octet"}
	if maxBytes >= 2 {
		shapes = append(shapes, "SELECT CHAR(a.n, b.n) FROM octet a, octet b")
	}
	switch maxBytes {
	case 3:
		shapes = append(shapes, "SELECT CHAR(0x8F, a.n, b.n) FROM octet a, octet b")
	case 4:
		shapes = append(shapes, "SELECT CONCAT(a.half, b.half) FROM halves a, halves b")
	}
	return `WITH RECURSIVE octet (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM octet WHERE n < 255),
		halves AS (SELECT DISTINCT CHAR(a.n, b.n) AS half FROM octet a, octet b WHERE a.n BETWEEN 0x81 AND 0xFE AND b.n BETWEEN 48 AND 57)
		` + strings.Join(shapes, " UNION ALL ")
}

// conversion is what MySQL makes of one well-formed code.
type conversion struct {
	code       [4]byte
	size       uint8
	reversible bool
	character  rune
	number     uint32
}

func (c *conversion) bytes() []byte { return c.code[:c.size] }

func askConversions(t *testing.T, c collation) (all []conversion) {
	var code, text sql.RawBytes
	var reversible bool
	eachRow(t, fmt.Sprintf(`
		SELECT code, CONVERT(c USING utf8mb4), CAST(CONVERT(CONVERT(c USING utf8mb4) USING %[1]s) AS BINARY) = code
		FROM (SELECT code, CONVERT(code USING %[1]s) COLLATE %[2]s AS c FROM (%[3]s) candidates) converted
		WHERE CAST(c AS BINARY) = code AND CHAR_LENGTH(c) = 1
			-- Some lone bytes pass as well formed, and are refused only when converted.
			AND (LENGTH(code) > 1 OR CHAR_LENGTH(CONVERT(c USING utf8mb4)) = 1)`, c.charset, c.name, candidates(c.maxBytes)),
		[]any{&code, &text, &reversible}, func() {
			character, size := utf8.DecodeRune(text)
			number, ok := codemap.Number(code)
			if !ok || size != len(text) || !utf8.Valid(text) || size == 0 {
				t.Fatalf("%s converts %x to %x, which a code map cannot hold", c.name, code, text)
			}
			one := conversion{reversible: reversible, character: character, number: number}
			one.size = uint8(copy(one.code[:], code))
			all = append(all, one)
		})
	slices.SortFunc(all, func(a, b conversion) int { return int(a.number) - int(b.number) })
	return all
}

func buildMap(conversions []conversion) (m codemap.Map) {
	for _, c := range conversions {
		kind := codemap.OneWay
		if c.reversible {
			kind = codemap.Reversible
		} else if c.character == '?' {
			kind = codemap.Unmapped
		}
		m.Add(c.number, c.character, kind)
	}
	return m
}

// tableSet is the contents of the tables folder.
type tableSet struct {
	index []charset.Listing
	maps  map[string]codemap.Map
}

// add lists a collation with the others that convert as it does.
func (s *tableSet) add(c collation, m codemap.Map) {
	for i, listing := range s.index {
		if listing.Name == c.charset && slices.Equal(s.maps[listing.Table], m) {
			s.index[i].Collations = append(s.index[i].Collations, c.id)
			return
		}
	}
	listing := charset.Listing{Name: c.charset, MaxBytes: c.maxBytes, Collations: []uint64{c.id}}
	if m != nil {
		listing.Table = c.name + ".gz"
		s.maps[listing.Table] = m
	}
	s.index = append(s.index, listing)
}

func (s *tableSet) indexFile(t *testing.T) []byte {
	var lines [][]byte
	for _, listing := range s.index {
		line, err := json.Marshal(listing)
		check(t, err)
		lines = append(lines, line)
	}
	return fmt.Appendf(nil, "[\n%s\n]\n", bytes.Join(lines, []byte(",\n")))
}

func (s *tableSet) write(t *testing.T) {
	check(t, os.WriteFile(filepath.Join(tablesDir, "index.json"), s.indexFile(t), 0o600))
	for name, m := range s.maps {
		packed, err := m.Encode()
		check(t, err)
		check(t, os.WriteFile(filepath.Join(tablesDir, name), packed, 0o600))
	}
}

// compare looks at contents, since compressors change from release to release.
func (s *tableSet) compare(t *testing.T) {
	files, err := os.ReadDir(tablesDir)
	check(t, err)
	if len(files) != len(s.maps)+1 {
		t.Errorf("%s has %d files, and should have %d", tablesDir, len(files), len(s.maps)+1)
	}
	for _, file := range files {
		stored, err := os.ReadFile(filepath.Join(tablesDir, file.Name()))
		check(t, err)
		current := bytes.Equal(stored, s.indexFile(t))
		if file.Name() != "index.json" {
			m, err := codemap.Decode(stored)
			current = err == nil && slices.Equal(m, s.maps[file.Name()])
		}
		if !current {
			t.Errorf("%s is out of date: run go test ./decoding -run TestCharsetTables -update", file.Name())
		}
	}
}
