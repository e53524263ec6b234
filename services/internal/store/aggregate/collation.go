package aggregate

import (
	"fmt"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

// collation says which texts are equal. A definition does not have the column's own.
type collation struct {
	// loose ignores case and accents, and padded ignores spaces at the end.
	loose, padded, given bool
}

var (
	byDefault  collation
	collations = map[string]collation{
		"utf8mb4_0900_ai_ci": {given: true, loose: true},
		"utf8mb4_general_ci": {given: true, loose: true, padded: true},
		"utf8mb4_unicode_ci": {given: true, loose: true, padded: true},
		"utf8mb4_0900_bin":   {given: true},
		"utf8mb4_bin":        {given: true, padded: true},
	}
)

// defaultCollation is like the one that MySQL gives the column's character set.
func defaultCollation(c change.Column) collation {
	return collation{loose: c.Charset != "" || c.Type == change.UUID || c.Type == change.INet6, padded: c.Charset != "" && c.Charset != "utf8mb4"}
}

// key returns SQL for a text that is the same for all that are equal.
func (c collation) key(text string) string {
	if c.loose {
		text = loosened(text)
	}
	if c.padded {
		text = "trimRight(" + text + ")"
	}
	return text
}

const (
	// unseen are the characters that have no weight, such as the soft hyphen.
	unseen = `[\x00-\x08\x0e-\x1f\x7f-\x{84}\x{86}-\x{9f}\x{ad}\x{200b}-\x{200f}\x{2060}\x{fe00}-\x{fe0f}\x{feff}]`
	// In other scripts, many marks are vowels.
	accented = `([\p{Latin}\p{Greek}\p{Cyrillic}])[\x{300}-\x{362}]+`
)

// respellings are what decomposing does not settle: й stays a letter of its own.
var respellings = [][2]string{{"и\u0306", "й"}, {"ß", "ss"}, {"æ", "ae"}, {"œ", "oe"}, {"l·", "l"}}

// loosened follows utf8mb4_0900_ai_ci for the Latin, Greek and Cyrillic alphabets.
func loosened(text string) string {
	text = "lowerUTF8(normalizeUTF8NFKD(" + text + "))"
	for _, r := range respellings {
		text = fmt.Sprintf("replaceAll(%s, '%s', '%s')", text, r[0], r[1])
	}
	text = fmt.Sprintf(`replaceRegexpAll(%s, %s, '\\1')`, text, clickhouse.Quote(strings.Join([]string{accented, unseen}, "|")))
	return "translateUTF8(" + text + ", 'øđðħłςґ', 'oddhlσг')"
}
