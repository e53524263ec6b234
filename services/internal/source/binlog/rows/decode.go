package rows

import (
	"encoding/hex"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/value"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/jsonb"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"
)

var errNotFinite = errors.New("the value is not a finite number")

// Decode resets both rows, fills them from the first row in data, and returns
// the lengths of its images. A row that the operation lacks stays empty, and
// neither refers to data afterwards.
//
// A column that the log left out is Absent. An update leaves out of its after
// image only what it did not change, so there the before image's cell is copied.
func (r *Reader) Decode(before, after *change.Row, data []byte) (beforeSize, afterSize int, err error) {
	before.Reset()
	after.Reset()
	if r.before != nil {
		if beforeSize, err = r.before.decode(before, data, nil); err != nil {
			return 0, 0, err
		}
	}
	switch {
	case r.after == nil:
	case r.before == nil:
		afterSize, err = r.after.decode(after, data, nil)
	default:
		u := update{layout: r.before, image: data[:beforeSize], row: before}
		var header int
		if u.edited, header, err = r.afterHeader(data[beforeSize:]); err == nil {
			afterSize, err = r.after.decode(after, data[beforeSize+header:], &u)
			afterSize += header
		}
	}
	if err != nil {
		return 0, 0, err
	}
	return beforeSize, afterSize, nil
}

// decode reads the image at the start of data. u is nil unless that is an
// update's after image.
func (l *layout) decode(row *change.Row, data []byte, u *update) (int, error) {
	at := l.nullBytes
	if at > len(data) {
		return 0, errCutBitmap
	}
	reserved := false
	for i := range l.published {
		f := &l.published[i]
		if f.nullBit == leftOut {
			if !reserved && len(u.text(i)) >= largeValue {
				reserved = l.reserve(row, data, u)
			}
			u.addUnchanged(row, i)
			continue
		}
		if isSet(data, f.nullBit) {
			row.AddNull()
			continue
		}
		var start int
		if start, at = f.locate(data, at); at > len(data) {
			return 0, f.fail(errCutValue)
		}
		stored, exact := data[start:at], true
		// The commonest types are handled here, to save them calls.
		switch {
		case f.encoding == asSigned:
			row.Text = strconv.AppendInt(row.Text, scalar.SignExtend(scalar.LittleEndian(stored), len(stored)), 10)
		case f.encoding == asUnsigned:
			row.Text = strconv.AppendUint(row.Text, scalar.LittleEndian(stored), 10)
		case len(stored) >= largeValue || f.encoding == asCompressed || u.edits(f):
			if len(stored) >= largeValue && !reserved {
				reserved = l.reserve(row, data, u)
			}
			if err := f.add(row, stored, u); err != nil {
				return 0, f.fail(err)
			}
			continue
		case f.encoding == asText:
			row.Text, exact = f.charset.AppendUTF8(row.Text, stored)
		default:
			var err error
			if row.Text, exact, err = f.appendPlain(row.Text, stored); err != nil {
				return 0, f.fail(err)
			}
		}
		row.EndValue()
		if !exact {
			row.AddExact(i, f.exactText(stored))
		}
	}
	if l.firstHidden < len(l.held) {
		return l.skip(data, l.firstHidden, at)
	}
	return at, nil
}

// add adds the cell of a value of any type but an integer.
func (f *field) add(row *change.Row, stored []byte, u *update) error {
	switch {
	case f.encoding == asCompressed:
		return f.addCompressed(row, stored)
	case u.edits(f):
		return u.addEdited(row, f, stored)
	default:
		return f.addPlain(row, stored)
	}
}

func (f *field) addPlain(row *change.Row, stored []byte) (err error) {
	var exact bool
	if row.Text, exact, err = f.appendPlain(row.Text, stored); err != nil {
		return err
	}
	row.EndValue()
	if !exact {
		row.AddExact(f.column, f.exactText(stored))
	}
	return nil
}

func (f *field) appendPlain(dst, stored []byte) (out []byte, exact bool, err error) {
	switch f.encoding {
	case asText, asCompressed:
		out, exact = f.charset.AppendUTF8(dst, stored)
		return out, exact, nil
	case asJSON:
		return jsonb.Append(dst, stored)
	case asEnum:
		return f.labels.AppendEnum(dst, scalar.LittleEndian(stored))
	case asSet:
		return f.labels.AppendSet(dst, scalar.LittleEndian(stored))
	case asPaddedBytes:
		// The log leaves out trailing zero bytes, which SELECT returns.
		dst, _ = f.charset.AppendUTF8(dst, stored)
		dst = append(dst, make([]byte, max(0, f.length-len(stored)))...)
	case asUUID, asINet4, asINet6:
		dst, err = f.appendAddress(dst, stored)
	case asDecimal:
		dst, err = scalar.AppendDecimal(dst, stored, f.length, f.scale)
	case asFloat:
		dst, err = appendStoredFloat(dst, stored)
	case asBit:
		dst = strconv.AppendUint(dst, scalar.BigEndian(stored), 10)
	default:
		dst, err = f.appendTemporal(dst, stored)
	}
	return dst, true, err
}

// exactText spells a stored value as change.Exact requires.
func (f *field) exactText(stored []byte) string {
	if f.labels != nil {
		return strconv.FormatUint(scalar.LittleEndian(stored), 10)
	}
	return ExactBytes(stored)
}

// ExactBytes spells stored bytes as change.Exact requires.
func ExactBytes(stored []byte) string {
	// Unlike hex.EncodeToString, this does not make a large value's text twice.
	var text strings.Builder
	text.Grow(hex.EncodedLen(len(stored)))
	_, _ = hex.NewEncoder(&text).Write(stored) // a Builder cannot fail
	return text.String()
}

func appendStoredFloat(dst, stored []byte) ([]byte, error) {
	bits := scalar.LittleEndian(stored)
	if len(stored) == 4 {
		return AppendFloat(dst, float64(math.Float32frombits(uint32(bits))), 32)
	}
	return AppendFloat(dst, math.Float64frombits(bits), 64)
}

// AppendFloat appends the text of a FLOAT or a DOUBLE, whose width is 32 or 64.
func AppendFloat(dst []byte, number float64, width int) ([]byte, error) {
	dst, finite := value.AppendFloat(dst, number, width)
	if !finite {
		return dst, errNotFinite
	}
	return dst, nil
}
