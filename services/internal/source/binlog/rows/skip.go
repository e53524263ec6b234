package rows

import (
	"bytes"
	"errors"
)

var (
	errCutValue  = errors.New("the row image ends inside the value")
	errCutBitmap = errors.New("the row image ends inside its bitmap of NULLs")
)

func isSet(bitmap []byte, i int) bool { return bitmap[i>>3]&(1<<(i&7)) != 0 }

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

// Skip returns the length of the row image at the start of data. The image must
// have every column. Values are measured, and not checked.
func (p *Plan) Skip(data []byte) (int, error) {
	at := p.nullBytes
	if at > len(data) {
		return 0, errCutBitmap
	}
	for i := range p.fields {
		if isSet(data, i) {
			continue
		}
		if _, at = p.fields[i].locate(data, at); at > len(data) {
			return 0, p.columnError(i, errCutValue)
		}
	}
	return at, nil
}

// SkipUpdate returns the lengths of an update's two images, and whether any
// watched column differs between them in its stored bytes or in being NULL.
// watched is indexed by column, and may be short or nil.
func (p *Plan) SkipUpdate(data []byte, watched []bool) (beforeLen, afterLen int, changed bool, err error) {
	if beforeLen, err = p.Skip(data); err != nil {
		return 0, 0, false, err
	}
	before, after := data[:beforeLen], data[beforeLen:]
	if afterLen, err = p.Skip(after); err != nil {
		return 0, 0, false, err
	}
	return beforeLen, afterLen, p.differ(before, after, watched), nil
}

// differ compares two whole images. It reads no further than the last watched
// column, which for a primary key is nearly always the first.
func (p *Plan) differ(before, after []byte, watched []bool) bool {
	count := min(len(watched), len(p.fields))
	for count > 0 && !watched[count-1] {
		count--
	}
	beforeAt, afterAt := p.nullBytes, p.nullBytes
	for i := range count {
		// With its length, a value is never empty; so empty stands for NULL.
		was, is := p.stored(before, i, beforeAt), p.stored(after, i, afterAt)
		if watched[i] && !bytes.Equal(was, is) {
			return true
		}
		beforeAt, afterAt = beforeAt+len(was), afterAt+len(is)
	}
	return false
}

func (p *Plan) stored(image []byte, column, at int) []byte {
	if isSet(image, column) {
		return nil
	}
	_, end := p.fields[column].locate(image, at)
	return image[at:end]
}
