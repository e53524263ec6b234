package catalog

import (
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset"
)

const (
	binaryCharset = "binary"
	// inherited stands for CHARACTER SET DEFAULT.
	inherited = "default"
)

// charsetClause reads CHARACTER SET or COLLATE, if one comes next, into the
// name of a character set.
func (p *parser) charsetClause(name *string) bool {
	collation := p.Accept("COLLATE")
	if !collation && !p.Accept("CHARSET") && !p.AcceptPhrase("CHARACTER", "SET") && !p.AcceptPhrase("CHAR", "SET") {
		return false
	}
	p.Accept("=")
	given := strings.ToLower(p.nameOrString())
	if collation {
		given, _, _ = strings.Cut(given, "_")
		if given == inherited || given == "uca1400" {
			return true // these suit any character set
		}
	}
	if *name = canonicalCharset(given); given == inherited {
		*name = inherited
	} else if *name == "" {
		p.fail("the character set %.40q is unknown to this release", given)
	}
	return true
}

// canonicalCharset is empty for a name that is not known.
func canonicalCharset(name string) string {
	if set, known := charset.ByName(name); known {
		return set.Name()
	}
	return ""
}

// characterBytes returns the least and the most that a column's longest
// character may take. They differ only if the character set is not known.
func characterBytes(name string) (least, most int) {
	if set, known := charset.ByName(name); known {
		return set.MaxBytes(), set.MaxBytes()
	}
	return 1, utf8.UTFMax
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

// extendsASCII reports whether ASCII text has the same bytes in a character set.
func extendsASCII(name string) bool {
	return name != "swe7" && name != "ucs2" && !strings.HasPrefix(name, "utf16") && name != "utf32"
}

// holdsAllOfUnicode is true of the character sets that go beyond U+FFFF.
func holdsAllOfUnicode(name string) bool {
	least, _ := characterBytes(name)
	return least == utf8.UTFMax
}

// holds reports whether text survives conversion to a character set and back.
func holds(name, text string) bool {
	set, known := charset.ByName(name)
	switch {
	case isASCII(text) && name != "swe7", holdsAllOfUnicode(name):
		return true
	case !known:
		return false
	case name == "utf8mb3":
		return !strings.ContainsFunc(text, func(r rune) bool { return r > 0xFFFF })
	}
	characters := repertoire(set)
	return !strings.ContainsFunc(text, func(r rune) bool { return !characters[r] })
}

var repertoires sync.Map

// repertoire returns the characters that have a code of one or two bytes.
func repertoire(set *charset.Charset) map[rune]bool {
	if cached, ok := repertoires.Load(set); ok {
		return cached.(map[rune]bool)
	}
	characters := map[rune]bool{}
	var text []byte
	add := func(code ...byte) {
		var exact bool
		if text, exact = set.AppendUTF8(text[:0], code); exact && utf8.RuneCount(text) == 1 {
			r, _ := utf8.DecodeRune(text)
			characters[r] = true
		}
	}
	for first := range 256 {
		add(byte(first))
		for second := 0; second < 256 && set.MaxBytes() > 1; second++ {
			add(byte(first), byte(second))
		}
	}
	repertoires.Store(set, characters)
	return characters
}
