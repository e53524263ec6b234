package statement

import (
	"bytes"
	"strings"

	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
)

// Cut ends a text that Redact has cut short.
const Cut = "…"

// sizedTypes are the types whose parentheses hold sizes, which are no values.
var sizedTypes = strings.Fields(`CHAR VARCHAR NCHAR NVARCHAR BINARY VARBINARY TEXT BLOB BIT VECTOR TINYINT SMALLINT MEDIUMINT INT INTEGER BIGINT
	DECIMAL NUMERIC DEC FLOAT DOUBLE TIME DATETIME TIMESTAMP CURRENT_TIMESTAMP`)

// Redact returns a statement without its comments, and with ? for each string and
// number. It is cut short wherever the server may have seen a quote end elsewhere:
// at a backslash, and unless sure of the mode and the character set, at the first quote.
func Redact(sql []byte, sqlMode uint64, sure bool) string {
	var text strings.Builder
	end, sizes := 0, 0
	for l := lex.New(sql, sqlMode); l.Kind != lex.EndOfText; l.Advance() {
		if l.Start > end && end > 0 {
			text.WriteByte(' ')
		}
		switch end = l.End(); {
		case l.Kind == lex.Quoted && (!sure || bytes.IndexByte(l.Text, '\\') >= 0 || !isClosed(l.Text)),
			l.Text[0] == '[', l.Text[0] == '$': // the quotes of some modes and versions
			return text.String() + Cut
		case l.IsString():
			text.WriteString("'?'")
		case isNumber(&l.Token) && sizes == 0:
			text.WriteByte('?')
		case isNumber(&l.Token):
			sizes--
			text.Write(l.Text)
		default:
			if l.Is(sizedTypes...) {
				sizes = sizesAfter(l)
			}
			text.Write(l.Text)
		}
	}
	return text.String()
}

func isClosed(quoted []byte) bool { return bytes.Count(quoted, quoted[:1])%2 == 0 }

// isNumber also takes 0x1F, 0b1 and 1e5, and a name that begins with a digit.
func isNumber(t *lex.Token) bool { return t.Kind == lex.Word && '0' <= t.Text[0] && t.Text[0] <= '9' }

// sizesAfter counts the numbers in (M) or (M,D) after a type's name. Some of the
// names are also functions, whose arguments are mostly longer or more.
func sizesAfter(l lex.Lexer) (sizes int) {
	const mostSizes, mostDigits = 2, 5
	l.Advance()
	for more := l.Accept("("); more && sizes < mostSizes && isNumber(&l.Token) && len(l.Text) <= mostDigits; more = l.Accept(",") {
		sizes++
		if l.Advance(); l.Is(")") {
			return sizes
		}
	}
	return 0
}
