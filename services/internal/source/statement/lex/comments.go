package lex

import "bytes"

// skipBlank passes spaces and comments. What a versioned comment holds is code:
// where the server did not run it, it logs the comment as an ordinary one.
func (l *Lexer) skipBlank(at int) int {
	for at < len(l.sql) {
		switch rest := l.sql[at:]; {
		case rest[0] <= ' ':
			at++
		case isWordByte(rest[0]):
			return at
		case rest[0] == '#', hasPrefix(rest, "--") && (len(rest) == 2 || rest[2] <= ' '):
			at = l.after(at, "\n")
		case hasPrefix(rest, "/*"):
			if opening := l.codeOpening(rest); opening > 0 {
				l.inVersioned = true
				at += opening
			} else {
				at = l.after(at+len("/*"), "*/")
			}
		case l.inVersioned && hasPrefix(rest, "*/"):
			l.inVersioned = false
			at += len("*/")
		default:
			return at
		}
	}
	return at
}

// codeOpening measures the opening of a comment that holds code, and is zero
// for any other. Only a file has versioned comments that its server would not run.
func (l *Lexer) codeOpening(comment []byte) int {
	const never, firstOfMySQLOnly, lastOfMySQLOnly = 999999, 50700, 99999
	mariaDB := l.mode&MariaDB != 0
	opening := "/*!"
	if mariaDB && hasPrefix(comment, "/*M!") {
		opening = "/*M!"
	}
	if !hasPrefix(comment, opening) {
		return 0
	}
	text := comment[len(opening):]
	digits, version := 0, 0
	for ; digits < min(len(text), 6) && isDigit(text[digits]); digits++ {
		version = version*10 + int(text[digits]-'0')
	}
	switch {
	case version == never, mariaDB && opening == "/*!" && version >= firstOfMySQLOnly && version <= lastOfMySQLOnly:
		return 0
	case digits < 5:
		return len(opening)
	case digits == 6 && (mariaDB || len(text) > 6 && text[6] <= ' '):
		return len(opening) + 6
	default:
		return len(opening) + 5
	}
}

func hasPrefix(text []byte, prefix string) bool { return bytes.HasPrefix(text, []byte(prefix)) }

func (l *Lexer) after(at int, terminator string) int {
	if i := bytes.Index(l.sql[at:], []byte(terminator)); i >= 0 {
		return at + i + len(terminator)
	}
	return len(l.sql)
}
