package typed

import "github.com/tidemark-cdc/tidemark/sdk/change"

// Pad is the inverse of Narrow: it returns SQL for the text that wide has for a
// value, given the text that c has for it.
func Pad(c, wide change.Column, expr string) string {
	if zeros := padding(c, wide); zeros != "" {
		return "concat(" + expr + ", '" + zeros + "')"
	}
	return expr
}
