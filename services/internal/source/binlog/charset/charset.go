// Package charset converts text from any character set of MySQL or MariaDB to
// UTF-8, as the server itself converts it.
//
// MySQL's mappings are its own, so the files under tables/ are generated from a
// server: go test ./decoding -run TestCharsetTables -update, in services/e2e.
package charset

import (
	"encoding/binary"
	"slices"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/sdk/value"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset/codemap"
)

// substitute is what MySQL gives for a code that has no character.
const substitute = '?'

// Charset is one of MySQL's character sets. It is safe to share.
type Charset struct {
	name     string
	maxBytes int
	// plainASCII says that a text of bytes below 0x80 is its own UTF-8, and
	// converts back to itself.
	plainASCII bool
	convert    converter
	// oneWay has the codes that share their character with another.
	oneWay codemap.Map
}

type converter func(dst, src []byte) (out []byte, exact bool)

var (
	// Binary gives each byte as the code point of the same number.
	Binary = &Charset{name: "binary", maxBytes: 1, plainASCII: true, convert: appendBytes}
	// UTF8 is utf8mb4.
	UTF8 = &Charset{name: "utf8mb4", maxBytes: 4, plainASCII: true, convert: appendUTF8MB4}
)

// computed lists the character sets that need no table.
var computed = []*Charset{
	Binary,
	UTF8,
	{name: "utf8mb3", maxBytes: 3, plainASCII: true, convert: byCharacter(nextUTF8MB3)},
	{name: "ucs2", maxBytes: 2, convert: byCharacter(nextUCS2)},
	{name: "utf16", maxBytes: 4, convert: byCharacter(nextUTF16(binary.BigEndian))},
	{name: "utf16le", maxBytes: 4, convert: byCharacter(nextUTF16(binary.LittleEndian))},
	{name: "utf32", maxBytes: 4, convert: byCharacter(nextUTF32)},
}

// Name returns MySQL's name, such as "latin1".
func (c *Charset) Name() string { return c.name }

// MaxBytes returns the length of the longest code.
func (c *Charset) MaxBytes() int { return c.maxBytes }

// AppendUTF8 appends src as valid UTF-8, of at most three times its length.
// What has no character becomes a question mark. exact says whether MySQL
// would convert the result back to src.
func (c *Charset) AppendUTF8(dst, src []byte) (out []byte, exact bool) {
	if c.plainASCII && isASCII(src) {
		return append(dst, src...), true
	}
	return c.convert(dst, src)
}

// Ambiguous reports whether AppendUTF8 gives a character for some code to which
// MySQL would not convert it back.
func (c *Charset) Ambiguous(r rune) bool {
	return r == substitute && c != Binary || slices.ContainsFunc(c.oneWay, func(run codemap.Run) bool {
		return r >= run.Rune && uint32(r-run.Rune) < run.Count
	})
}

func isASCII(text []byte) bool {
	le := binary.LittleEndian
	var seen uint64
	if len(text) < 8 {
		for _, b := range text {
			seen |= uint64(b)
		}
		return seen < utf8.RuneSelf
	}
	// The last word covers whatever the loops leave over.
	seen = le.Uint64(text[len(text)-8:])
	for ; len(text) >= 32; text = text[32:] {
		seen |= le.Uint64(text) | le.Uint64(text[8:]) | le.Uint64(text[16:]) | le.Uint64(text[24:])
	}
	for ; len(text) >= 8; text = text[8:] {
		seen |= le.Uint64(text)
	}
	return seen&0x8080808080808080 == 0
}

// A stepper reads the first code of a text that is not empty.
type stepper func(src []byte) (r rune, size int, exact bool)

func byCharacter(next stepper) converter {
	return func(dst, src []byte) ([]byte, bool) {
		allExact := true
		for len(src) > 0 {
			r, size, exact := next(src)
			dst, src, allExact = utf8.AppendRune(dst, r), src[size:], allExact && exact
		}
		return dst, allExact
	}
}

func appendBytes(dst, src []byte) ([]byte, bool) { return value.AppendBinary(dst, src), true }
