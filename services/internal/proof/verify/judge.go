package verify

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"
)

// judgedAtOnce bounds the records of which the judge holds the keys.
const judgedAtOnce = 1 << 18

// tally is what the records say of one key or, in a table with none, of one row.
// MySQL's come first, then the mirror's current ones, then the changes since before MySQL was read.
type tally struct {
	shard                 int
	inSource, inMirror    uint64
	sourceHash, mirrorSum uint64
	added, removed        uint64
	// held says that some change wrote or replaced the very row that MySQL had.
	held bool
	// unpaired is zero if every change both took a version away and added one.
	unpaired uint64
}

func (t *tally) add(r record) {
	switch r.kind {
	case inSource:
		t.inSource, t.sourceHash = t.inSource+1, t.sourceHash+r.hash
	case inMirror:
		t.inMirror, t.mirrorSum = t.inMirror+1, t.mirrorSum+r.hash
	default:
		var gsn [8]byte
		binary.LittleEndian.PutUint64(gsn[:], r.gsn)
		if t.held = t.held || r.hash == t.sourceHash; r.kind == added {
			t.added, t.unpaired = t.added+1, t.unpaired+xxh3.Hash(gsn[:])
		} else {
			t.removed, t.unpaired = t.removed+1, t.unpaired-xxh3.Hash(gsn[:])
		}
	}
}

// lagged is the kind of a difference that the changes explain.
const lagged Kind = ""

// judge returns how a tally that is not equal differs, and by how many rows. The row
// only lagged if the mirror held, at some time since the read began, what MySQL had.
func (t *tally) judge(keyed bool) (Kind, uint64) {
	switch {
	case !keyed && t.inSource > t.inMirror+t.removed:
		return MissingRow, t.inSource - t.inMirror - t.removed
	case !keyed && t.inMirror > t.inSource+t.added:
		return ExtraRow, t.inMirror - t.inSource - t.added
	case !keyed,
		t.inSource == 0 && t.unpaired != 0,
		t.inSource == 1 && t.held && t.inMirror <= 1,
		// Keys that differ only in their exact values share a text, and so their changes.
		t.inSource > 1 && t.added+t.removed > 0:
		return lagged, 1
	case t.inMirror > t.inSource:
		return ExtraRow, t.inMirror - t.inSource
	case t.inMirror < t.inSource:
		return MissingRow, t.inSource - t.inMirror
	default:
		return DifferentRow, 1
	}
}

// eachUnequal visits the keys for which MySQL's rows are not the mirror's current ones,
// among the records that wanted selects. A record with no key goes by its hash.
func eachUnequal(records *spill, atOnce int, wanted func(record) bool, visit func(t *tally, key string, hash uint64) error) error {
	type name struct {
		shard int
		key   string
		hash  uint64
	}
	var tallies []tally
	index := map[name]int{}
	for part := range spillParts {
		passes := uint64(records.parts[part].records+atOnce-1) / uint64(atOnce)
		for pass := range passes {
			clear(index)
			tallies = tallies[:0]
			err := records.each(part, func(r record) error {
				// The low bits choose the chunk, and the high ones the part.
				if !wanted(r) || r.keyHash()>>24%passes != pass {
					return nil
				}
				var hash uint64
				if len(r.key) == 0 {
					hash = r.hash
				}
				i, known := index[name{r.shard, string(r.key), hash}]
				if !known && r.kind > inMirror {
					return nil // a row that came and went
				} else if !known {
					i, tallies = len(tallies), append(tallies, tally{shard: r.shard})
					index[name{r.shard, string(r.key), hash}] = i
				}
				tallies[i].add(r)
				return nil
			})
			for n, i := range index {
				if t := &tallies[i]; err == nil && (t.inSource != t.inMirror || t.sourceHash != t.mirrorSum) {
					err = visit(t, n.key, n.hash)
				}
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
