package snapshot

import (
	"bytes"
	"errors"
	"math/big"
	"slices"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"
)

// minRangeRows is the least that is worth a range of its own.
const minRangeRows = 50_000

var errNoKey = errors.New("the table has no key")

// Split returns at most that many ranges, which cover every row that the table has
// now, and end at its highest key where the index tells that. An empty table has none.
func (r *Reader) Split(t *Table, parts int) ([]*tidemarkv1.KeyRange, error) {
	ranges, err := r.split(t, parts)
	return ranges, failed(t.Shard, err)
}

func (r *Reader) split(t *Table, parts int) ([]*tidemarkv1.KeyRange, error) {
	if len(t.key) == 0 {
		return nil, errNoKey
	}
	sorted := t.key
	if !t.ordered {
		sorted = t.key[:max(0, slices.IndexFunc(t.key, func(p part) bool { return p.prefix > 0 }))]
	}
	if len(sorted) == 0 {
		some, err := r.selectBound("1" + t.from + " LIMIT 1")
		if some == nil {
			return nil, err
		}
		return []*tidemarkv1.KeyRange{{}}, nil
	}
	last, err := r.selectBound(sorted.selection() + t.from + sorted.orderBy(true) + " LIMIT 1")
	if last == nil {
		return nil, err
	}
	var cuts []bound
	if parts = int(min(uint64(max(parts, 1)), t.EstimatedRows/minRangeRows)); parts > 1 && sorted[0].isInteger() {
		first, err := r.selectBound(sorted[:1].selection() + t.from + sorted.orderBy(false) + " LIMIT 1")
		if err != nil {
			return nil, err
		}
		cuts = evenCuts(first, last, parts)
	}
	var ranges []*tidemarkv1.KeyRange
	var previous bound
	for _, cut := range append(cuts, last) {
		ranges, previous = append(ranges, &tidemarkv1.KeyRange{After: previous, UpTo: cut}), cut
	}
	return ranges, nil
}

// evenCuts divides the way between two bounds that begin with integers.
func evenCuts(first, last bound, parts int) (cuts []bound) {
	number := func(b bound) *big.Int {
		cell, _, _ := scalar.CutCounted(b)
		n, _ := new(big.Int).SetString(string(cell), 10)
		return n
	}
	at, end := number(first), number(last)
	if at == nil || end == nil {
		return nil
	}
	step := new(big.Int).Sub(end, at)
	if step.Quo(step, big.NewInt(int64(parts))).Sign() == 0 {
		return nil
	}
	for range parts - 1 {
		cuts = append(cuts, bound{}.add([]byte(at.Add(at, step).String())))
	}
	return cuts
}

// selectBound returns a selection's only row, or nil.
func (r *Reader) selectBound(selection string) (b bound, err error) {
	err = patiently(func(limit time.Duration) error {
		b, err = r.selectBoundWithin(selection, limit)
		return err
	})
	return b, err
}

func (r *Reader) selectBoundWithin(selection string, limit time.Duration) (bound, error) {
	result, err := r.start(selection, limit)
	if err != nil {
		return nil, err
	}
	row, err := result.Next()
	if err != nil {
		return nil, err
	}
	row = bytes.Clone(row)
	if err := result.Discard(); err != nil {
		return nil, err
	}
	return row, nil
}

// patiently gives more and more time to what cannot be made any smaller.
func patiently(try func(limit time.Duration) error) error {
	for limit := timeLimit; ; limit *= 2 {
		if err := try(limit); !timedOut(err) || limit >= longestTimeLimit {
			return err
		}
	}
}
