package mysql

import (
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// quoteName makes any text an identifier.
func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func quoteTable(n change.Name) string { return quoteName(n.Database) + "." + quoteName(n.Table) }

// quoteText makes a string literal for a remedy, in the default sql_mode.
func quoteText(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, "'", "''").Replace(text) + "'"
}
