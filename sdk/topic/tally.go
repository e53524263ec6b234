package topic

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Tally sums up a set of changes. The sums are additive, so tallies of any
// parts, in any order, add up to the tally of the whole; and they are sums of
// hashes, so a loss and a duplicate do not cancel.
type Tally struct {
	Count    uint64
	Identity uint64
	Content  uint64
}

// Add counts one change. ClickHouse computes the same two hashes from history's
// columns, so they never change.
func (t *Tally) Add(c *change.Change, images *change.Images) {
	kind := uint64(c.Op)
	if c.KeyChange {
		kind += 256
	}
	words := [...]uint64{
		c.Epoch, c.GSN, c.UOW, uint64(c.Time), uint64(c.CommitTime), kind, c.Table.Digest(),
		hash(images.Key), hash(images.Before), hash(images.After), hash(images.Exact), emptyHash,
	}
	if c.Statement != "" {
		words[len(words)-1] = xxh3.HashString(c.Statement)
	}
	var packed [8 * len(words)]byte
	for i := range words {
		binary.LittleEndian.PutUint64(packed[8*i:], words[i])
	}
	t.Count++
	t.Identity += xxh3.Hash(packed[:16])
	t.Content += xxh3.Hash(packed[:])
}

// Merge adds another tally.
func (t *Tally) Merge(other Tally) {
	t.Count += other.Count
	t.Identity += other.Identity
	t.Content += other.Content
}

var emptyHash = xxh3.Hash(nil)

func hash(b []byte) uint64 {
	if len(b) == 0 {
		return emptyHash
	}
	return xxh3.Hash(b)
}
