package format

import "github.com/tidemark-cdc/tidemark/sdk/change"

// ByTable remembers what a format works out once for each version of a table.
// The zero value is ready.
type ByTable[T any] struct {
	known     map[change.Version]T
	lastTable *change.Table
	last      T
}

// Get calls compute the first time that it meets a version.
func (b *ByTable[T]) Get(t *change.Table, compute func(*change.Table) T) T {
	if t == b.lastTable {
		return b.last
	}
	found, ok := b.known[t.Version()]
	if !ok {
		if b.known == nil {
			b.known = map[change.Version]T{}
		}
		found = compute(t)
		b.known[t.Version()] = found
	}
	b.lastTable, b.last = t, found
	return found
}
