package statement

import (
	"bytes"
	"strings"
)

// The bits of sql_mode that change where a quoted token ends.
const (
	modeANSIQuotes         = 1 << 2
	modeNoBackslashEscapes = 1 << 20
)

type tokenKind uint8

const (
	endOfText tokenKind = iota
	word                // a keyword, a number or a name without quotes
	quoted              // a string or a name, with its quotes
	symbol              // any other single byte
)

type token struct {
	kind  tokenKind
	text  []byte
	start int
}

// lexer reads tokens on demand, so that the bulk of a statement is never read
// unless it matters. A copy of a lexer is a bookmark.
type lexer struct {
	token // the current one
	sql   []byte
	mode  uint64
	// inVersioned is set between /*! and its */.
	inVersioned bool
}

func newLexer(sql []byte, mode uint64) lexer {
	l := lexer{sql: sql, mode: mode}
	l.advance()
	return l
}

func (t *token) end() int { return t.start + len(t.text) }

// is reports whether the token is one of some upper-case keywords or symbols.
func (t *token) is(choices ...string) bool {
	for _, choice := range choices {
		// Equal lengths keep letters outside ASCII from folding to a keyword.
		if len(t.text) == len(choice) && strings.EqualFold(string(t.text), choice) {
			return true
		}
	}
	return false
}

// accept passes the current token if it is one of the choices.
func (l *lexer) accept(choices ...string) bool {
	if !l.is(choices...) {
		return false
	}
	l.advance()
	return true
}

// acceptPhrase passes the words only if all of them come next.
func (l *lexer) acceptPhrase(words ...string) bool {
	if !l.is(words[0]) {
		return false
	}
	ahead := *l
	for _, w := range words {
		if !ahead.accept(w) {
			return false
		}
	}
	*l = ahead
	return true
}

// skipAll passes every leading token that is one of the choices.
func (l *lexer) skipAll(choices ...string) {
	for l.is(choices...) {
		l.advance()
	}
}

// skipPast passes everything up to and including a phrase, if there is one.
func (l *lexer) skipPast(words ...string) bool {
	for ; l.kind != endOfText; l.step() {
		if l.acceptPhrase(words...) {
			return true
		}
	}
	return false
}

// step advances while searching for keywords. After a dot even a reserved word
// is a name, so that is passed too.
func (l *lexer) step() {
	if l.accept(".") && l.kind != word {
		return
	}
	l.advance()
}

// identifier passes a name and returns it without quotes. Double quotes count
// in any mode, since no string could stand where a name is expected.
func (l *lexer) identifier() (string, bool) {
	name := string(l.text)
	switch {
	case l.kind == word:
	case l.kind == quoted && len(name) > 2 && name[0] != '\'' && name[0] == name[len(name)-1]:
		quote := name[:1]
		name = strings.ReplaceAll(name[1:len(name)-1], quote+quote, quote)
	default:
		return "", false
	}
	l.advance()
	return name, true
}

func (l *lexer) advance() {
	start := l.skipBlank(l.end())
	kind, end := symbol, start+1
	switch {
	case start == len(l.sql):
		kind, end = endOfText, start
	case isWordByte(l.sql[start]):
		kind = word
		for end < len(l.sql) && isWordByte(l.sql[end]) {
			end++
		}
	case l.sql[start] == '\'' || l.sql[start] == '"' || l.sql[start] == '`':
		kind, end = quoted, l.endOfQuoted(start)
	}
	l.token = token{kind, l.sql[start:end], start}
}

func isDigit(b byte) bool { return b >= '0' && b <= '9' }

func isWordByte(b byte) bool {
	return b|0x20 >= 'a' && b|0x20 <= 'z' || isDigit(b) || b == '_' || b == '$' || b >= 0x80
}

func (l *lexer) opensString(quote byte) bool {
	return quote == '\'' || quote == '"' && l.mode&modeANSIQuotes == 0
}

func (l *lexer) isString() bool { return l.kind == quoted && l.opensString(l.text[0]) }

func (l *lexer) endOfQuoted(start int) int {
	quote := l.sql[start]
	escapes := l.opensString(quote) && l.mode&modeNoBackslashEscapes == 0
	for i := start + 1; i < len(l.sql); i++ {
		switch b := l.sql[i]; {
		case b == '\\' && escapes, b == quote && i+1 < len(l.sql) && l.sql[i+1] == quote:
			i++
		case b == quote:
			return i + 1
		}
	}
	return len(l.sql)
}

// skipBlank passes spaces and comments. What a versioned comment holds is code:
// where the server did not run it, it logs the comment as an ordinary one.
func (l *lexer) skipBlank(at int) int {
	for at < len(l.sql) {
		switch rest := l.sql[at:]; {
		case rest[0] <= ' ':
			at++
		case isWordByte(rest[0]):
			return at
		case rest[0] == '#', hasPrefix(rest, "--") && (len(rest) == 2 || rest[2] <= ' '):
			at = l.after(at, "\n")
		case hasPrefix(rest, "/*!"):
			l.inVersioned = true
			at += len("/*!") + versionLength(rest[len("/*!"):])
		case hasPrefix(rest, "/*"):
			at = l.after(at+len("/*"), "*/")
		case l.inVersioned && hasPrefix(rest, "*/"):
			l.inVersioned = false
			at += len("*/")
		default:
			return at
		}
	}
	return at
}

func hasPrefix(text []byte, prefix string) bool { return bytes.HasPrefix(text, []byte(prefix)) }

func (l *lexer) after(at int, terminator string) int {
	if i := bytes.Index(l.sql[at:], []byte(terminator)); i >= 0 {
		return at + i + len(terminator)
	}
	return len(l.sql)
}

// versionLength measures a version: five digits, or six before a space.
func versionLength(text []byte) int {
	digits := 0
	for digits < min(len(text), 6) && isDigit(text[digits]) {
		digits++
	}
	switch {
	case digits == 6 && len(text) > 6 && text[6] <= ' ':
		return 6
	case digits >= 5:
		return 5
	default:
		return 0
	}
}
