package charset

import (
	"sort"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset/codemap"
)

// table converts a character set by its code map. No code is the start of
// another, so the shortest match is the only one.
type table struct {
	// short is indexed by the codes of one and two bytes.
	short []entry
	// long holds the rare codes of maxBytes bytes, where that is three or four.
	long     codemap.Map
	maxBytes int
	oneWay   codemap.Map
}

// entry is a character with flags above it. Zero is no code.
type entry uint32

const (
	wellFormed entry = 1 << 31
	reversible entry = 1 << 30
)

func newEntry(run codemap.Run, number uint32) entry {
	e := entry(run.At(number)) | wellFormed
	if run.Kind == codemap.Reversible {
		e |= reversible
	}
	return e
}

func (e entry) step(size int) (rune, int, bool) {
	return rune(e &^ (wellFormed | reversible)), size, e&reversible != 0
}

func loadTable(file string, maxBytes int) *table {
	runs, err := codemap.Decode(readTable(file))
	mustBeIntact(err)
	t := &table{short: make([]entry, 1<<(8*min(maxBytes, 2))), maxBytes: maxBytes}
	for _, run := range runs {
		if run.Kind == codemap.OneWay {
			t.oneWay = append(t.oneWay, run)
		}
		if int(run.First) >= len(t.short) {
			t.long = append(t.long, run)
			continue
		}
		for number := run.First; number < run.First+run.Count; number++ {
			t.short[number] = newEntry(run, number)
		}
	}
	return t
}

func (t *table) hasPlainASCII() bool {
	for b := range entry(utf8.RuneSelf) {
		if t.short[b] != b|wellFormed|reversible {
			return false
		}
	}
	return true
}

func (t *table) next(src []byte) (rune, int, bool) {
	if e := t.short[src[0]]; e != 0 {
		return e.step(1)
	}
	if t.maxBytes >= 2 && len(src) >= 2 {
		if e := t.short[int(src[0])<<8|int(src[1])]; e != 0 {
			return e.step(2)
		}
	}
	if t.maxBytes > 2 && len(src) >= t.maxBytes {
		if e := t.findLong(src[:t.maxBytes]); e != 0 {
			return e.step(t.maxBytes)
		}
	}
	return substitute, 1, false
}

func (t *table) findLong(code []byte) entry {
	number, ok := codemap.Number(code)
	i := sort.Search(len(t.long), func(i int) bool { return t.long[i].First+t.long[i].Count > number })
	if !ok || i == len(t.long) || t.long[i].First > number {
		return 0
	}
	return newEntry(t.long[i], number)
}
