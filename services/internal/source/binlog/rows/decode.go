package rows

import (
	"encoding/hex"
	"errors"
	"math"
	"strconv"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/jsonb"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"
)

var errNotFinite = errors.New("the value is not a finite number")

// Decode resets row, fills it from the row image at the start of data, and
// returns the image's length. The image must have every column. The row does
// not refer to data afterwards.
func (p *Plan) Decode(row *change.Row, data []byte) (int, error) {
	row.Reset()
	at := p.nullBytes
	if at > len(data) {
		return 0, errCutBitmap
	}
	for i := range p.fields {
		if isSet(data, i) {
			row.AddNull()
			continue
		}
		f := &p.fields[i]
		var start int
		if start, at = f.locate(data, at); at > len(data) {
			return 0, p.columnError(i, errCutValue)
		}
		stored, exact := data[start:at], true
		// The commonest types are handled here, to save them a call.
		switch f.encoding {
		case asSigned:
			row.Text = strconv.AppendInt(row.Text, scalar.SignExtend(scalar.LittleEndian(stored), len(stored)), 10)
		case asUnsigned:
			row.Text = strconv.AppendUint(row.Text, scalar.LittleEndian(stored), 10)
		case asText:
			row.Text, exact = f.charset.AppendUTF8(row.Text, stored)
		default:
			var err error
			if row.Text, exact, err = f.appendOther(row.Text, stored); err != nil {
				return 0, p.columnError(i, err)
			}
		}
		row.EndValue()
		if !exact {
			row.AddExact(i, f.exactText(stored))
		}
	}
	return at, nil
}

func (f *field) appendOther(dst, stored []byte) (out []byte, exact bool, err error) {
	switch f.encoding {
	case asJSON:
		return jsonb.Append(dst, stored)
	case asEnum:
		return f.labels.appendEnum(dst, scalar.LittleEndian(stored))
	case asSet:
		return f.labels.appendSet(dst, scalar.LittleEndian(stored))
	case asPaddedBytes:
		// The log leaves out trailing zero bytes, which SELECT returns.
		dst, _ = f.charset.AppendUTF8(dst, stored)
		dst = append(dst, make([]byte, max(0, f.length-len(stored)))...)
	case asDecimal:
		dst, err = scalar.AppendDecimal(dst, stored, f.length, f.scale)
	case asFloat:
		dst, err = appendFloat(dst, stored)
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
	return hex.EncodeToString(stored)
}

// appendFloat writes the fewest digits that identify the value at its own
// width, with an exponent only below 1e-6 and from 1e21 up, as encoding/json does.
func appendFloat(dst, stored []byte) ([]byte, error) {
	bits := scalar.LittleEndian(stored)
	value, low, high := math.Float64frombits(bits), 1e-6, 1e21
	if len(stored) == 4 {
		value, low, high = float64(math.Float32frombits(uint32(bits))), float64(float32(low)), float64(float32(high))
	}
	size := math.Abs(value)
	if math.IsNaN(size) || math.IsInf(size, 1) {
		return dst, errNotFinite
	}
	if size == 0 || size >= low && size < high {
		return strconv.AppendFloat(dst, value, 'f', -1, 8*len(stored)), nil
	}
	dst = strconv.AppendFloat(dst, value, 'e', -1, 8*len(stored))
	if n := len(dst); string(dst[n-3:n-1]) == "-0" {
		dst = append(dst[:n-2], dst[n-1])
	}
	return dst, nil
}
