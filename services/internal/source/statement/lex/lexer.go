// Package lex splits SQL into tokens as MySQL and MariaDB do.
package lex

import "strings"

// The bits of sql_mode that change where a quoted token ends.
const (
	ANSIQuotes         = 1 << 2
	NoBackslashEscapes = 1 << 20
)

// MariaDB is a bit that no sql_mode has. It chooses MariaDB's rules for
// versioned comments.
const MariaDB = 1 << 63

// Kind is the kind of a token.
type Kind uint8

// The kinds of token.
const (
	EndOfText Kind = iota
	Word           // a keyword, a number or a name without quotes
	Quoted         // a string or a name, with its quotes
	Symbol         // any other single byte
)

// Token is a piece of a statement.
type Token struct {
	Kind  Kind
	Text  []byte
	Start int
}

// Lexer reads tokens on demand, so that the bulk of a statement is never read
// unless it matters. A copy of a Lexer is a bookmark.
type Lexer struct {
	Token // the current one
	sql   []byte
	mode  uint64
	// inVersioned is set between /*! and its */.
	inVersioned bool
}

// New returns a lexer at the first token. mode holds the bits of sql_mode.
func New(sql []byte, mode uint64) Lexer {
	l := Lexer{sql: sql, mode: mode}
	l.Advance()
	return l
}

// End returns the offset after the token.
func (t *Token) End() int { return t.Start + len(t.Text) }

// Is reports whether the token is one of some upper-case keywords or symbols.
func (t *Token) Is(choices ...string) bool {
	for _, choice := range choices {
		// Equal lengths keep letters outside ASCII from folding to a keyword.
		if len(t.Text) == len(choice) && strings.EqualFold(string(t.Text), choice) {
			return true
		}
	}
	return false
}

// Accept passes the current token if it is one of the choices.
func (l *Lexer) Accept(choices ...string) bool {
	if !l.Is(choices...) {
		return false
	}
	l.Advance()
	return true
}

// AcceptPhrase passes the words only if all of them come next.
func (l *Lexer) AcceptPhrase(words ...string) bool {
	if !l.Is(words[0]) {
		return false
	}
	ahead := *l
	for _, w := range words {
		if !ahead.Accept(w) {
			return false
		}
	}
	*l = ahead
	return true
}

// SkipAll passes every leading token that is one of the choices.
func (l *Lexer) SkipAll(choices ...string) {
	for l.Is(choices...) {
		l.Advance()
	}
}

// SkipPast passes everything up to and including a phrase, if there is one.
func (l *Lexer) SkipPast(words ...string) bool {
	for ; l.Kind != EndOfText; l.Step() {
		if l.AcceptPhrase(words...) {
			return true
		}
	}
	return false
}

// Step advances while searching for keywords. After a dot even a reserved word
// Is a name, so that is passed too.
func (l *Lexer) Step() {
	if l.Accept(".") && l.Kind != Word {
		return
	}
	l.Advance()
}

// Identifier passes a name and returns it without quotes. Double quotes count
// in any mode, since no string could stand where a name is expected.
func (l *Lexer) Identifier() (string, bool) {
	name := string(l.Text)
	switch {
	case l.Kind == Word:
	case l.Kind == Quoted && len(name) > 2 && name[0] != '\'' && name[0] == name[len(name)-1]:
		quote := name[:1]
		name = strings.ReplaceAll(name[1:len(name)-1], quote+quote, quote)
	default:
		return "", false
	}
	l.Advance()
	return name, true
}

// Advance passes the current token.
func (l *Lexer) Advance() {
	start := l.skipBlank(l.End())
	kind, end := Symbol, start+1
	switch {
	case start == len(l.sql):
		kind, end = EndOfText, start
	case isWordByte(l.sql[start]):
		kind = Word
		for end < len(l.sql) && isWordByte(l.sql[end]) {
			end++
		}
	case l.sql[start] == '\'' || l.sql[start] == '"' || l.sql[start] == '`':
		kind, end = Quoted, l.endOfQuoted(start)
	}
	l.Token = Token{kind, l.sql[start:end], start}
}

func isDigit(b byte) bool { return b >= '0' && b <= '9' }

func isWordByte(b byte) bool {
	return b|0x20 >= 'a' && b|0x20 <= 'z' || isDigit(b) || b == '_' || b == '$' || b >= 0x80
}

func (l *Lexer) opensString(quote byte) bool {
	return quote == '\'' || quote == '"' && l.mode&ANSIQuotes == 0
}

// IsString reports whether the token is a string in this mode.
func (l *Lexer) IsString() bool { return l.Kind == Quoted && l.opensString(l.Text[0]) }

func (l *Lexer) endOfQuoted(start int) int {
	quote := l.sql[start]
	escapes := l.opensString(quote) && l.mode&NoBackslashEscapes == 0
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

// escaped gives what a letter means after a backslash.
var escaped = map[byte]string{'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a", '%': `\%`, '_': `\_`}

// Literal passes a string and returns its value.
func (l *Lexer) Literal() (string, bool) {
	if !l.IsString() {
		return "", false
	}
	var value strings.Builder
	for i, last := 1, len(l.Text)-1; i <= last; i++ {
		switch b := l.Text[i]; {
		case i == last && b == l.Text[0]:
			l.Advance()
			return value.String(), true
		case i == last:
		case b == '\\' && l.mode&NoBackslashEscapes == 0:
			i++
			if meaning, ok := escaped[l.Text[i]]; ok {
				value.WriteString(meaning)
			} else {
				value.WriteByte(l.Text[i])
			}
		case b == l.Text[0]:
			i++
			fallthrough
		default:
			value.WriteByte(b)
		}
	}
	return "", false
}

// QualifiedName passes a name that may have its database before it.
func (l *Lexer) QualifiedName(defaultDatabase string) (database, name string, ok bool) {
	l.Accept(".") // MariaDB's way to name the default database
	first, ok := l.Identifier()
	if !ok || !l.Accept(".") {
		return defaultDatabase, first, ok
	}
	name, ok = l.Identifier()
	return first, name, ok
}
