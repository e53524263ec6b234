package mysql

import (
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// QuoteName makes any text an identifier.
func QuoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// QuoteTable makes a qualified identifier.
func QuoteTable(n change.Name) string { return QuoteName(n.Database) + "." + QuoteName(n.Table) }

// quoteText makes a string literal, unless sql_mode has NO_BACKSLASH_ESCAPES, which ours never do.
func quoteText(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, "'", "''").Replace(text) + "'"
}
