package statement

import (
	"strings"

	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
)

const hiddenSecret = "'<secret>'"

// withoutSecrets hides the options through which a table reaches another
// server: MySQL logs a FEDERATED table's password as it was typed.
func withoutSecrets(sql []byte, mode uint64) string {
	var text strings.Builder
	text.Grow(len(sql))
	copied := 0
	for l := lex.New(sql, mode); l.Kind != lex.EndOfText; {
		if !l.Accept("CONNECTION", "PASSWORD") {
			l.Advance()
			continue
		}
		if l.Accept("="); l.IsString() {
			text.Write(sql[copied:l.Start])
			text.WriteString(hiddenSecret)
			copied = l.End()
		}
	}
	text.Write(sql[copied:])
	return text.String()
}
