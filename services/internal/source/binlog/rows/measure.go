package rows

import (
	"bytes"
	"errors"
	"iter"
)

var (
	errCutValue  = errors.New("the row image ends inside the value")
	errCutBitmap = errors.New("the row image ends inside its bitmap of NULLs")
)

// leftOut is the nullBit of a column that an image does not hold.
const leftOut = -1

// layout is the form of a row image: a bitmap of NULLs for the columns that it
// holds, and then the values of the others among them.
type layout struct {
	// fields has every column, and published those before the hidden ones.
	fields, published []field
	// held has the columns that are not left out, and from firstHidden on they are hidden.
	held        []field
	firstHidden int
	nullBytes   int
}

func bitmapBytes(bits int) int { return (bits + 7) / 8 }

func isSet(bitmap []byte, i int) bool { return bitmap[i>>3]&(1<<(i&7)) != 0 }

func (f *field) hasValue(image []byte) bool { return f.nullBit != leftOut && !isSet(image, f.nullBit) }

// locate returns the bounds of the value at an offset in data. end is beyond
// data if the value is cut short. It is kept small enough to be inlined.
func (f *field) locate(data []byte, at int) (start, end int) {
	start = at + f.prefix
	size := f.size
	if start <= len(data) {
		for i := start - 1; i >= at; i-- {
			size = size<<8 | int(data[i])
		}
	}
	return start, start + size
}

// Measure returns the length of the first row in data, which for an update is
// both images, and is never zero. Values are measured, and not checked.
//
// changed says that an update changes the stored bytes of a watched column, or
// may: one that only the after image holds counts as changed, and one that it
// leaves out as unchanged. watched is indexed by column, and may be short or nil.
func (r *Reader) Measure(data []byte, watched []bool) (size int, changed bool, err error) {
	if r.before == nil {
		size, err = r.after.measure(data)
		return size, false, err
	}
	if size, err = r.before.measure(data); err != nil || r.after == nil {
		return size, false, err
	}
	edited, header, err := r.afterHeader(data[size:])
	if err != nil {
		return 0, false, err
	}
	after := data[size+header:]
	afterSize, err := r.after.measure(after)
	if err != nil {
		return 0, false, err
	}
	return size + header + afterSize, r.differ(data, after, edited, watched), nil
}

func (l *layout) measure(data []byte) (int, error) { return l.skip(data, 0, l.nullBytes) }

// skip returns where an image ends, given where the value of a held column begins.
func (l *layout) skip(image []byte, first, at int) (int, error) {
	if at > len(image) {
		return 0, errCutBitmap
	}
	held := l.held
	for i := first; i < len(held); i++ {
		if isSet(image, i) {
			continue
		}
		if _, at = held[i].locate(image, at); at > len(image) {
			return 0, held[i].fail(errCutValue)
		}
	}
	return at, nil
}

// values yields the stored values of an image, up to any that is cut short.
func (l *layout) values(image []byte) iter.Seq2[*field, []byte] {
	return func(yield func(*field, []byte) bool) {
		for i, at := 0, l.nullBytes; i < len(l.fields) && at <= len(image); i++ {
			if f := &l.fields[i]; f.hasValue(image) {
				var start int
				if start, at = f.locate(image, at); at > len(image) || !yield(f, image[start:at]) {
					return
				}
			}
		}
	}
}

// differ compares two measured images. It reads no further than the last watched
// column, which for a primary key is nearly always the first.
func (r *Reader) differ(before, after []byte, edited editedColumns, watched []bool) bool {
	count := min(len(watched), len(r.after.published))
	for count > 0 && !watched[count-1] {
		count--
	}
	beforeAt, afterAt := r.before.nullBytes, r.after.nullBytes
	for i := range count {
		old, f := &r.before.fields[i], &r.after.fields[i]
		was, is := old.withLength(before, beforeAt), f.withLength(after, afterAt)
		switch {
		case !watched[i] || f.nullBit == leftOut:
		case is != nil && edited.has(f):
			if len(is) > f.prefix {
				return true
			}
		case old.nullBit == leftOut || !bytes.Equal(was, is):
			return true
		}
		beforeAt, afterAt = beforeAt+len(was), afterAt+len(is)
	}
	return false
}

// withLength returns a value with its length, so that only NULL is empty.
func (f *field) withLength(image []byte, at int) []byte {
	if !f.hasValue(image) {
		return nil
	}
	_, end := f.locate(image, at)
	return image[at:end]
}
