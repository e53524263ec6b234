package snapshot

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset"
)

// part is a column of the key's index.
type part struct {
	*column
	// at is the column's place in the table.
	at         int
	descending bool
	// prefix is how much of the column the index holds, or zero for all of it.
	prefix  int
	mariaDB bool
}

var (
	numberText  = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?$`)
	printedText = regexp.MustCompile(`^[-0-9a-f:. ]+$`)
)

// literal spells a selected cell so that it compares as the stored value does.
func (p part) literal(cell []byte) (text string, ok bool) {
	switch p.kind {
	case asText:
		if strings.HasPrefix(p.Charset, "utf8") && !utf8.Valid(cell) {
			return p.withSurrogates(cell), true
		}
		// The column's collation wins over a literal's.
		return fmt.Sprintf("_%s x'%x'", p.charset.Name(), cell), true
	case asFloat:
		value, err := strconv.ParseFloat(string(cell), 64)
		text = strconv.FormatFloat(value, 'e', -1, 64)
		return text, err == nil && strings.Contains(text, "e")
	case asPrinted:
		return "'" + string(cell) + "'", printedText.Match(cell)
	default:
		return string(unpadded(cell)), numberText.Match(cell)
	}
}

// maxListed bounds the values that stand in for a comparison.
const maxListed = 4096

// compare returns the condition that the part lies on one side of a value. The server
// finds an ENUM or a SET in an index only by equality, so their values are listed.
func (p part) compare(s side, literal string) string {
	greater := (s == after) != p.descending
	if highest, listable := p.highest(); listable {
		value, _ := strconv.ParseUint(literal, 10, 64)
		var listed []string
		for n := range highest + 1 {
			if n == value && s == upTo || n != value && (n > value) == greater {
				listed = append(listed, strconv.FormatUint(n, 10))
			}
		}
		return p.among(listed)
	}
	operator := " <"
	if greater {
		operator = " >"
	}
	if s == upTo {
		operator += "="
	}
	comparison := p.operand() + operator + " " + literal
	if p.scaled {
		return p.near(literal, greater) + " AND " + comparison
	}
	return comparison
}

func (p part) equals(literal string) string {
	switch {
	case p.labels != nil:
		return p.among([]string{literal})
	case p.scaled:
		return p.near(literal, true) + " AND " + p.near(literal, false) + " AND " + p.operand() + " = " + literal
	case strings.HasPrefix(literal, joined): // the server takes equality with a surrogate for impossible
		return p.quoted + " >= " + literal + " AND " + p.quoted + " <= " + literal
	default:
		return p.quoted + " = " + literal
	}
}

// among never gives a single number. The server would take the column for a
// constant, fail to see that it is one in ORDER BY, and sort the rows.
func (p part) among(numbers []string) string {
	if len(numbers) == 0 {
		return "FALSE"
	}
	extra := numbers[0]
	if highest, _ := p.highest(); p.mariaDB && highest < math.MaxUint64 { // which sees through a repeat
		extra = strconv.FormatUint(highest+1, 10)
	}
	return p.operand() + " IN (" + strings.Join(numbers, ",") + "," + extra + ")"
}

func (p part) operand() string {
	// The last member of a full SET would count as a sign.
	if p.scaled || p.kind == asSet && len(p.Labels) == 64 {
		return p.expression(p.mariaDB)
	}
	return p.quoted
}

func (p part) highest() (number uint64, listable bool) {
	switch number = uint64(len(p.Labels)); p.kind {
	case asEnum:
	case asSet:
		number = 1<<number - 1
	default:
		return 0, false
	}
	return number, number < maxListed
}

func (p part) isInteger() bool {
	return p.kind == asNumber && p.Type != change.Decimal
}

// near leads the index to the floats from a value up, or else down. One with a declared
// scale can be stored just outside its declared range, where the server decides
// comparisons with the bare column without looking.
func (p part) near(literal string, upwards bool) string {
	value, _ := strconv.ParseFloat(literal, 64)
	operator, towards := " < ", math.MaxFloat32
	if upwards {
		operator, towards = " > ", -math.MaxFloat32
	}
	next := float64(math.Nextafter32(float32(value), float32(towards)))
	if p.Type == change.Double {
		next = math.Nextafter(value, math.Copysign(math.MaxFloat64, towards))
	}
	return p.quoted + operator + strconv.FormatFloat(next, 'e', -1, 64)
}

// widened makes the server search a little further in an index of prefixes. Where
// one character sorts as two, prefixes near a value are not in the order of whole values.
func (p part) widened(comparison string, cell []byte) string {
	if p.prefix == 0 || p.charset == charset.Binary || strings.HasSuffix(p.collation, "_bin") {
		return comparison
	}
	converted, _ := p.charset.AppendUTF8(nil, cell)
	text, shared := []rune(string(converted)), p.prefix-1
	if odd := slices.IndexFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }); odd >= 0 {
		shared = min(shared, max(odd, p.prefix/2))
	}
	if len(text) <= shared {
		return comparison
	}
	pattern, _ := p.pattern(string(text[:shared]))
	// IF hides the comparison from the choice of what to search.
	return fmt.Sprintf("(%[1]s OR %[2]s) AND IF(%[1]s, 1, 0)", comparison, p.like(pattern+"%"))
}

func (p part) like(pattern string) string {
	return p.quoted + " LIKE " + p.converted(pattern) + " ESCAPE " + p.converted("!")
}

const joined = "CONCAT("

// withSurrogates spells what a UTF-8 column can hold, and a UTF-8 literal cannot.
func (p part) withSurrogates(text []byte) string {
	pieces := []string{p.converted("")}
	for len(text) > 0 {
		_, size := utf8.DecodeRune(text)
		piece := p.converted(string(text[:size]))
		if size == 1 && text[0] == 0xED && len(text) >= 3 {
			piece, size = fmt.Sprintf("_ucs2 x'%02x%02x'", 0xD0|text[1]>>2&0x0F, text[1]<<6|text[2]&0x3F), 3
		}
		pieces, text = append(pieces, piece), text[size:]
	}
	return joined + strings.Join(pieces, ", ") + ")"
}

func (p part) converted(text string) string {
	return fmt.Sprintf("CONVERT(_utf8mb4 x'%x' USING %s) COLLATE %s", text, p.charset.Name(), mysql.QuoteName(p.collation))
}

// resembles finds the other stored values that a text may stand for, among more.
// It is empty if there are none.
func (p part) resembles(text string) string {
	pattern, ambiguous := p.pattern(text)
	if !ambiguous {
		return ""
	}
	if start, _, _ := strings.Cut(text, "?"); strings.HasPrefix(p.Charset, "utf8") {
		// Only a surrogate can be meant, and LIKE takes none for a character.
		pattern, _ = p.pattern(start)
		return p.like(pattern+"%") + " AND LOCATE(x'ED', CAST(" + p.quoted + " AS BINARY)) > 0"
	}
	return p.like(pattern)
}

// pattern leaves open each character that may stand for several codes.
func (p part) pattern(text string) (pattern string, ambiguous bool) {
	if p.kind != asText {
		return "", false
	}
	var b strings.Builder
	for _, r := range text {
		switch {
		case p.charset.Ambiguous(r):
			r, ambiguous = '_', true
		case strings.ContainsRune("_%!", r):
			b.WriteByte('!')
		}
		b.WriteRune(r)
	}
	return b.String(), ambiguous
}
