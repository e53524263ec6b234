package aggregate

import (
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
)

var usesOf = map[change.Protection]string{
	change.Masked: "counted and tested for NULL",
	change.Hashed: "counted, grouped by, tested for NULL, and tested for equality with a hash",
}

// needClear refuses a use for which a column rule leaves too little of the values.
func (b *binder) needClear(v bound) {
	if v.Protection != "" {
		b.fail("`%s` is %s by a column rule, so it can only be %s", v.Name, v.Protection, usesOf[v.Protection])
	}
}

// checkProtections refuses a comparison that would not come out as it does in MySQL.
func (b *binder) checkProtections(left, right bound, c comparison) {
	hashes := left.Protection == change.Hashed && right.Protection == change.Hashed && (c.right.kind == notLiteral || protect.Admits(left.Column, c.right.text))
	if !hashes || !slices.Contains([]string{"=", "<>", "!=", "<=>"}, c.operator) {
		b.needClear(left)
		b.needClear(right)
	}
}
