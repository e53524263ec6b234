package snapshot

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"strconv"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"
)

// Read fills a chunk with the first rows of a range, and returns the rest of the
// range, or nil at its end. The chunk can be empty before then. One statement gives
// all the rows, and in the order of the key's index unless that has prefixes.
func (r *Reader) Read(t *Table, in *tidemarkv1.KeyRange, limit Limit, into *Chunk) (rest *tidemarkv1.KeyRange, err error) {
	read := r.readInOrder
	if !t.ordered {
		read = r.readWindow
	}
	var reached bound
	err = r.shrinking(t, limit, into, func(rows int, within time.Duration) (overflowed bool, err error) {
		reached, overflowed, err = read(t, in, Limit{rows, limit.Bytes}, within, into)
		return overflowed, err
	})
	if err == nil && reached != nil && bytes.Equal(reached, in.GetAfter()) {
		err = errors.New("the server takes one of its keys to come after itself: check the table with CHECK TABLE, or exclude it")
	}
	if err != nil || reached == nil || bytes.Equal(reached, in.GetUpTo()) {
		return nil, failed(t.Shard, err)
	}
	return &tidemarkv1.KeyRange{After: bytes.Clone(reached), UpTo: in.GetUpTo()}, nil
}

// shrinking asks for fewer rows after each time-out, and then for more time.
func (r *Reader) shrinking(t *Table, limit Limit, into *Chunk, read func(rows int, within time.Duration) (overflowed bool, err error)) error {
	into.reset()
	if len(t.key) == 0 {
		return errNoKey
	}
	stride := r.pace.of(t)
	return patiently(func(within time.Duration) error {
		for {
			rows, began := stride.next(limit), time.Now()
			overflowed, err := read(rows, within)
			if err != nil {
				into.reset()
			}
			if err == nil || timedOut(err) {
				stride.learn(rows, into, max(0, time.Since(began)-r.roundTrip), overflowed || err != nil)
			}
			if !timedOut(err) || rows == 1 {
				return err
			}
		}
	})
}

// readInOrder returns how far it got, unless the range ended there.
func (r *Reader) readInOrder(t *Table, in *tidemarkv1.KeyRange, limit Limit, within time.Duration, into *Chunk) (reached bound, overflowed bool, err error) {
	end, stop := bound(in.GetUpTo()), t.nextStop(in)
	if stop != nil {
		end = stop
	}
	filter, err := t.between(in.GetAfter(), upTo, end)
	if err != nil {
		return nil, false, err
	}
	overflowed, err = r.fill(t, filter+t.key.orderBy(false)+" LIMIT "+strconv.Itoa(limit.Rows), limit, within, into)
	if timedOut(err) && into.Rows > 0 { // the rows that came in time are the first
		overflowed, err = true, nil
	}
	if err != nil || !overflowed && into.Rows < limit.Rows {
		return stop, false, err
	}
	return r.last, overflowed, nil
}

// nextStop keeps a statement to one value of a leading ENUM or SET, if the key is
// all that the table has. For many values MySQL may scan that index from its start.
func (t *Table) nextStop(in *tidemarkv1.KeyRange) bound {
	if _, listable := t.key[0].highest(); !listable || len(t.key) == 1 || len(t.key) < len(t.columns) {
		return nil
	}
	from, rest, _ := scalar.CutCounted(in.GetAfter())
	to, _, _ := scalar.CutCounted(in.GetUpTo())
	value, fromErr := strconv.Atoi(string(from))
	last, toErr := strconv.Atoi(string(to))
	if len(rest) == 0 { // that value is done
		value += cmp.Compare(last, value)
	}
	if fromErr != nil || toErr != nil || value == last {
		return nil
	}
	return bound{}.add([]byte(strconv.Itoa(value)))
}

// readWindow is for an index that cannot give the order of keys, where ORDER BY would
// sort all the rest of the table. It takes a key some way ahead in the index, and reads
// all rows up to that. If they are too many, it takes another from among them.
func (r *Reader) readWindow(t *Table, in *tidemarkv1.KeyRange, limit Limit, within time.Duration, into *Chunk) (reached bound, overflowed bool, err error) {
	end, candidates := bound(in.GetUpTo()), upTo
	for ahead := limit.Rows - 1; ; ahead /= 2 {
		filter, err := t.between(in.GetAfter(), candidates, end)
		if err != nil {
			return nil, false, err
		}
		cut, err := r.selectBoundWithin(t.key.selection()+t.from+filter+" LIMIT 1 OFFSET "+strconv.Itoa(ahead), within)
		if err != nil {
			return nil, false, err
		}
		if cut != nil {
			end, reached, candidates = cut, cut, before
		}
		if filter, err = t.between(in.GetAfter(), upTo, end); err != nil {
			return nil, false, err
		}
		if cut == nil && ahead == 0 { // whole values can be equal although their prefixes are not
			limit = Limit{math.MaxInt32, math.MaxInt}
		}
		into.reset()
		tooMany, err := r.fill(t, filter+" LIMIT "+strconv.Itoa(limit.Rows+1), limit, within, into)
		if err != nil || !tooMany {
			return reached, overflowed, err
		}
		overflowed = true
	}
}

func (t *Table) between(from bound, s side, to bound) (string, error) {
	lower, lowerErr := t.key.condition(after, from)
	upper, upperErr := t.key.condition(s, to)
	return where(lower, upper), cmp.Or(lowerErr, upperErr)
}

// fill adds selected rows to a chunk, and reports whether any did not fit.
func (r *Reader) fill(t *Table, clauses string, limit Limit, within time.Duration, into *Chunk) (overflowed bool, err error) {
	result, err := r.start(t.selection+t.from+clauses, within)
	if err != nil {
		return false, err
	}
	for {
		row, err := result.Next()
		if row == nil {
			return false, err
		}
		var added bool
		if into.Rows < limit.Rows {
			added, err = r.packer.add(into, t, row, limit.Bytes)
		}
		if !added {
			if discardErr := result.Discard(); !timedOut(discardErr) {
				err = cmp.Or(discardErr, err)
			}
			return true, err
		}
		r.last = r.last[:0]
		for i := range t.key {
			r.last = r.last.add(r.packer.cells[t.key[i].at])
		}
	}
}
