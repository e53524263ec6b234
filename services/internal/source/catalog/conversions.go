package catalog

import (
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

var integerBits = map[change.Type]int{change.TinyInt: 8, change.SmallInt: 16, change.MediumInt: 24, change.Int: 32, change.BigInt: 64}

func isInteger(t change.Type) bool { return integerBits[t] > 0 }
func isExact(t change.Type) bool   { return isInteger(t) || t == change.Decimal }

func sameType(a, b column) bool {
	return a.Type == b.Type && a.Length == b.Length && a.Scale == b.Scale && a.Unsigned == b.Unsigned && a.Charset == b.Charset &&
		slices.Equal(a.Labels, b.Labels) && slices.Equal(a.Digits, b.Digits)
}

// keepsText reports whether every value that the server converted has the text
// that it had, apart from more zeros in a fraction.
func (r *rewrite) keepsText(from, to column) bool {
	switch {
	case from.lacksCharset():
		return false
	case sameType(from, to):
		return true
	case isString(to.Type):
		return r.keepsAsString(from, to)
	case isExact(from.Type) && isExact(to.Type):
		return to.Scale >= from.Scale && (r.strict || holdsRange(from, to))
	case isInteger(from.Type) && to.Type == change.Double:
		return from.Type != change.BigInt && to.Digits == nil && (from.Unsigned || !to.Unsigned)
	case from.Type != to.Type:
		return false
	}
	switch to.Type {
	case change.Float, change.Double:
		return to.Digits == nil && (r.strict || from.Unsigned || !to.Unsigned)
	case change.Bit:
		return to.Length >= from.Length
	case change.Time, change.DateTime, change.Timestamp:
		return to.Scale >= from.Scale
	case change.Enum, change.Set:
		return r.keepsLabels(from, to)
	default:
		return false
	}
}

// wholeDigits returns the most digits that a number has before its point.
func wholeDigits(c column) int {
	if c.Type == change.BigInt && !c.Unsigned {
		return len("9223372036854775808")
	}
	if isInteger(c.Type) {
		return map[int]int{8: 3, 16: 5, 24: 8, 32: 10, 64: 20}[integerBits[c.Type]]
	}
	return c.Length - c.Scale
}

func holdsRange(from, to column) bool {
	switch {
	case to.Unsigned && !from.Unsigned:
		return false
	case to.Type == change.Decimal:
		return wholeDigits(to) >= wholeDigits(from)
	case from.Type == change.Decimal:
		return wholeDigits(to)-1 > wholeDigits(from)
	default:
		return integerBits[to.Type] > integerBits[from.Type] || to.Type == from.Type && to.Unsigned == from.Unsigned
	}
}

// keepsAsString is keepsText for a column that becomes a string.
func (r *rewrite) keepsAsString(from, to column) bool {
	if to.Type == change.Char && to.Charset == binaryCharset {
		return false // it is padded
	}
	// Strict mode lets the server cut spaces, of which these have none at the end.
	fits := func(characters int) bool { return r.strict || holdsLength(to, characters, utf8.UTFMax) }
	switch {
	case isExact(from.Type):
		return !from.Zerofill && extendsASCII(to.Charset) && fits(wholeDigits(from)+from.Scale+len("-0."))
	case from.Type == change.Date, from.Type == change.DateTime, from.Type == change.Time:
		return extendsASCII(to.Charset) && holdsLength(to, len("2000-01-01 00:00:00.")+from.Scale, 1)
	case from.Type == change.JSON:
		return to.Type == change.LongText && to.Charset == "utf8mb4"
	case !r.keepsCharacters(from, to):
		return false
	case isLabelled(from.Type):
		return from.Charset != binaryCharset && fits(longestLabels(from))
	case !isString(from.Type):
		return false
	case from.Type == change.Char && from.Charset != binaryCharset:
		return (to.Type == change.Char || !r.mode(modePadChar)) && fits(from.Length)
	case to.Type == change.Char:
		return false // spaces at the end are lost
	}
	_, characterSize := characterBytes(to.Charset)
	if !isText(from.Type) {
		return holdsLength(to, from.Length, characterSize) || r.refusesToCut(from, to)
	}
	if from.Charset == to.Charset || from.Charset == "utf8mb3" && to.Charset == "utf8mb4" {
		characterSize = 1 // the bytes stay as they are
	}
	return holdsLength(to, textBytes(from.Type), characterSize) || to.Type == change.LongText || r.refusesToCut(from, to)
}

// refusesToCut reports whether even the loss of spaces would have failed the statement.
func (r *rewrite) refusesToCut(from, to column) bool {
	if !r.strict || from.Charset != to.Charset {
		return false
	}
	if isText(from.Type) {
		return from.Charset == binaryCharset
	}
	// MySQL minds only where both lengths take as many bytes.
	_, size := characterBytes(to.Charset)
	return !r.dialect.MariaDB && to.Type == change.VarChar && from.Length*size > math.MaxUint8 == (to.Length*size > math.MaxUint8)
}

func holdsLength(c column, characters, characterSize int) bool {
	if isText(c.Type) {
		return textBytes(c.Type) >= characters*characterSize
	}
	return c.Length >= characters
}

func longestLabels(c column) (characters int) {
	if c.Type == change.Set {
		return utf8.RuneCountInString(strings.Join(c.Labels, ","))
	}
	for _, label := range c.Labels {
		characters = max(characters, utf8.RuneCountInString(label))
	}
	return characters
}

// keepsCharacters reports whether text survives the change of character set.
func (r *rewrite) keepsCharacters(from, to column) bool {
	switch {
	case from.Charset == to.Charset:
		return true
	case from.Charset == "", from.Charset == binaryCharset, to.Charset == binaryCharset:
		return false
	case to.Charset == "utf8mb3", to.Charset == "ucs2":
		return !holdsAllOfUnicode(from.Charset) || r.strict
	default:
		// Some other character sets take two characters for one without complaint.
		return strings.HasPrefix(to.Charset, "utf") || r.strict && (to.Charset == "latin1" || to.Charset == "ascii")
	}
}

// keepsLabels is keepsText for an ENUM or a SET. The server looks each value up
// under a collation that the catalogue does not know, and failing that takes it for a number.
func (r *rewrite) keepsLabels(from, to column) bool {
	if from.Charset != to.Charset && (from.Charset == binaryCharset || to.Charset == binaryCharset) {
		return false
	}
	last := -1
	for _, label := range from.Labels {
		at := slices.Index(to.Labels, label)
		alike := func(other string) bool { return mayCollateAlike(label, other) }
		switch {
		case to.Type == change.Set && (label == "" || at >= 0 && at < last):
			return false
		case at < 0 && (!r.strict || strings.Trim(label, "+-0123456789 \t") == "" || slices.ContainsFunc(to.Labels, alike)):
			return false
		case at >= 0 && !r.strict && slices.ContainsFunc(to.Labels[:at], alike): // strict mode refuses labels that are alike
			return false
		}
		last = max(last, at)
	}
	return true
}

// mayCollateAlike errs towards true.
func mayCollateAlike(a, b string) bool {
	plain := func(text string) bool {
		return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > 'z' || r >= '[' && r <= '^' })
	}
	return !plain(a) || !plain(b) || strings.EqualFold(a, b)
}
