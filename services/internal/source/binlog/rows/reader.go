package rows

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// maxCachedFields bounds the readers that a plan remembers. Each statement may
// leave out other columns.
const maxCachedFields = 4096

// Reader reads the rows of events that have one operation and the same columns.
// It is immutable, and safe to share.
type Reader struct {
	plan *Plan
	// A layout is nil if the operation lacks that image.
	before, after *layout
	partialJSON   bool
}

// readers is those that a plan has made.
type readers struct {
	whole                  *layout
	insert, update, delete Reader
	partial                map[string]*Reader
	key                    []byte
}

func (p *Plan) prepareReaders() {
	whole := p.newLayout(nil)
	p.readers = readers{
		whole:  whole,
		insert: Reader{plan: p, after: whole},
		update: Reader{plan: p, before: whole, after: whole},
		delete: Reader{plan: p, before: whole},
	}
}

// Reader returns the reader for an event's rows, given its bitmaps of columns.
// It does not keep them, and nil stands for every column. It allocates only when
// it first meets a set of columns that is not the whole.
func (p *Plan) Reader(op change.Op, before, after []byte, partialJSON bool) (*Reader, error) {
	rs := &p.readers
	var whole *Reader
	switch op {
	case change.Insert:
		whole, before, partialJSON = &rs.insert, nil, false
	case change.Update:
		whole = &rs.update
	case change.Delete:
		whole, after, partialJSON = &rs.delete, nil, false
	default:
		return nil, fmt.Errorf("%v has no row images", op)
	}
	if size := bitmapBytes(p.Logged); before != nil && len(before) != size || after != nil && len(after) != size {
		return nil, fmt.Errorf("the rows do not have the %d columns of their table map", p.Logged)
	}
	if p.holdsAll(before) && p.holdsAll(after) && !partialJSON {
		return whole, nil
	}

	rs.key = append(append(append(rs.key[:0], byte(op), flag(partialJSON), flag(before == nil)), before...), after...)
	if r := rs.partial[string(rs.key)]; r != nil {
		return r, nil
	}
	r := &Reader{plan: p, partialJSON: partialJSON}
	if whole.before != nil {
		if r.before = p.layoutOf(before); r.before.nullBytes == 0 {
			return nil, errors.New("the rows have no column to tell them by")
		}
	}
	if whole.after != nil {
		r.after = p.layoutOf(after)
	}
	if op == change.Insert && r.after.nullBytes == 0 {
		r.after.nullBytes = 1 // the byte that binlog.Rows gives a row with no columns
	}
	if rs.partial == nil || len(rs.partial)*p.Logged > maxCachedFields {
		rs.partial = map[string]*Reader{}
	}
	rs.partial[string(rs.key)] = r
	return r, nil
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// holdsAll ignores the bitmap's padding, which may hold anything.
func (p *Plan) holdsAll(bitmap []byte) bool {
	for i, b := range bitmap {
		if i == p.Logged/8 {
			b |= 0xFF << (p.Logged % 8)
		}
		if b != 0xFF {
			return false
		}
	}
	return true
}

func (p *Plan) layoutOf(bitmap []byte) *layout {
	if p.holdsAll(bitmap) {
		return p.readers.whole
	}
	return p.newLayout(bitmap)
}

func (p *Plan) newLayout(bitmap []byte) *layout {
	l := &layout{fields: slices.Clone(p.fields), held: make([]field, 0, p.Logged)}
	for i := range l.fields {
		f := &l.fields[i]
		if f.nullBit = leftOut; bitmap == nil || isSet(bitmap, i) {
			f.nullBit = len(l.held)
			l.held = append(l.held, *f)
		}
		if i < len(p.Columns) {
			l.firstHidden = len(l.held)
		}
	}
	l.published, l.nullBytes = l.fields[:len(p.Columns)], bitmapBytes(len(l.held))
	return l
}
