package charset

import (
	"embed"
	"encoding/json"
	"strings"
	"sync"
)

//go:embed tables
var tables embed.FS

// Listing is one entry of tables/index.json.
type Listing struct {
	Name     string `json:"name"`
	MaxBytes int    `json:"max_bytes"`
	// Table names the code map under tables/. It is empty where there is none.
	Table      string   `json:"table,omitempty"`
	Collations []uint64 `json:"collations"`
}

// index finds a character set, whose table is loaded when it is first wanted.
type index struct {
	byCollation     map[uint64]func() *Charset
	byName, byTable map[string]func() *Charset
}

var loadIndex = sync.OnceValue(func() index {
	var listings []Listing
	mustBeIntact(json.Unmarshal(readTable("index.json"), &listings))
	ix := index{map[uint64]func() *Charset{}, map[string]func() *Charset{}, map[string]func() *Charset{}}
	for _, listing := range listings {
		load := sync.OnceValue(listing.load)
		for _, id := range listing.Collations {
			ix.byCollation[id] = load
		}
		ix.byTable[listing.Table] = load
		// The listing with the default collation comes first.
		if ix.byName[listing.Name] == nil {
			ix.byName[listing.Name] = load
		}
	}
	ix.byName["utf8"] = ix.byName["utf8mb3"]
	return ix
})

func (l Listing) load() *Charset {
	for _, c := range computed {
		if c.name == l.Name {
			return c
		}
	}
	t := loadTable(l.Table, l.MaxBytes)
	return &Charset{name: l.Name, maxBytes: l.MaxBytes, plainASCII: t.hasPlainASCII(), convert: byCharacter(t.next), oneWay: t.oneWay}
}

func readTable(name string) []byte {
	data, err := tables.ReadFile("tables/" + name)
	mustBeIntact(err)
	return data
}

// mustBeIntact panics because no input can cause the error, only a bad build.
func mustBeIntact(err error) {
	if err != nil {
		panic("the embedded character tables are damaged; generate them again: " + err.Error())
	}
}

func found(load func() *Charset) (*Charset, bool) {
	if load == nil {
		return nil, false
	}
	return load(), true
}

// ByName returns the character set with a name in any case. "utf8" is utf8mb3.
func ByName(name string) (*Charset, bool) { return found(loadIndex().byName[strings.ToLower(name)]) }

// ByCollationName returns the character set that a collation's name begins
// with. MariaDB's names such as uca1400_ai_ci, which suit several, have none.
func ByCollationName(name string) (*Charset, bool) {
	if own, ok := found(loadIndex().byTable[strings.ToLower(name)+".gz"]); ok {
		return own, true
	}
	prefix, _, _ := strings.Cut(name, "_")
	return ByName(prefix)
}

// mariaDBBlocks are the ranges in which MariaDB numbers its own collations of
// Unicode: a few languages, and then those of UCA 14.
var mariaDBBlocks = [...]struct {
	first, count uint64
	name         string
}{
	{576, 32, "utf8mb3"}, {608, 32, "utf8mb4"}, {640, 32, "ucs2"}, {672, 32, "utf16"}, {736, 32, "utf32"},
	{2048, 256, "utf8mb3"}, {2304, 256, "utf8mb4"}, {2560, 256, "ucs2"}, {2816, 256, "utf16"}, {3072, 256, "utf32"},
}

// ByCollation returns the character set of a collation, whose id is what the
// binlog holds. MySQL and MariaDB never give one id to two character sets.
func ByCollation(id uint64) (*Charset, bool) {
	for _, block := range mariaDBBlocks {
		if id-block.first < block.count {
			return ByName(block.name)
		}
	}
	// MariaDB's NO PAD twin of a collation has its id with this bit set.
	const noPad = 0x400
	return found(loadIndex().byCollation[id&^noPad])
}
