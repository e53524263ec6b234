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
	t.add(c, hash(images.Key), hash(images.Before), hash(images.After), hash(images.Exact))
}

// AddLarge is Add for a change whose images are not worth holding in memory.
func (t *Tally) AddLarge(c *change.Change) {
	hasher := xxh3.New()
	spill := func(part []byte) { _, _ = hasher.Write(part) } // it cannot fail
	hashOf := func(appendImage func([]byte, change.Spill) []byte) uint64 {
		hasher.Reset()
		spill(appendImage(nil, spill))
		return hasher.Sum64()
	}
	t.add(c, hash(c.AppendKey(nil)), hashOf(c.AppendBefore), hashOf(c.AppendAfter), hashOf(c.AppendExact))
}

func (t *Tally) add(c *change.Change, key, before, after, exact uint64) {
	kind := uint64(c.Op)
	if c.KeyChange {
		kind += 256
	}
	words := [...]uint64{
		c.Epoch, c.GSN, c.UOW, uint64(c.Time), uint64(c.CommitTime), kind, c.Table.Digest(),
		key, before, after, exact, emptyHash,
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
