package statement

import "strings"

const hiddenSecret = "'<secret>'"

// withoutSecrets hides the options through which a table reaches another
// server: MySQL logs a FEDERATED table's password as it was typed.
func withoutSecrets(sql []byte, mode uint64) string {
	var text strings.Builder
	text.Grow(len(sql))
	copied := 0
	for l := newLexer(sql, mode); l.kind != endOfText; {
		if !l.accept("CONNECTION", "PASSWORD") {
			l.advance()
			continue
		}
		if l.accept("="); l.isString() {
			text.Write(sql[copied:l.start])
			text.WriteString(hiddenSecret)
			copied = l.end()
		}
	}
	text.Write(sql[copied:])
	return text.String()
}
