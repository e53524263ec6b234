package debezium

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
	"github.com/tidemark-cdc/tidemark/sdk/value"
)

// encoding is how a column's values are written.
type encoding int

const (
	asString encoding = iota
	asInteger
	asYear
	asFloat
	asDecimal
	asBigUnsigned
	asBoolean
	asBits
	asDays
	asMillis
	asMicros
	asZoned
	asDuration
	asBytes
	asGeometry
	asPoint
	asVector
)

type field struct {
	change.Column
	encoding encoding
}

func fieldsOf(t *change.Table) []field {
	fields := make([]field, len(t.Columns))
	for i, c := range t.Columns {
		fields[i] = field{c, encodingOf(c)}
	}
	return fields
}

var encodings = map[value.Kind]encoding{
	value.Integer: asInteger, value.Year: asYear, value.Float: asFloat, value.Decimal: asDecimal,
	value.Date: asDays, value.DateTime: asMicros, value.Time: asDuration, value.Binary: asBytes,
}

func encodingOf(c change.Column) encoding {
	switch {
	case c.Type == change.Bit && c.Length == 1:
		return asBoolean
	case c.Type == change.Bit:
		return asBits
	case c.Type == change.BigInt && c.Unsigned:
		return asBigUnsigned
	case c.Type == change.Timestamp:
		return asZoned
	case c.Type == change.DateTime && c.Scale <= 3:
		return asMillis
	case c.Type == change.Enum || c.Type == change.Set:
		return asString
	case c.Type == change.Vector:
		return asVector
	case c.Type == "point":
		return asPoint
	case value.IsSpatial(c):
		return asGeometry
	default:
		return encodings[value.KindOf(c)]
	}
}

const (
	sridSize     = 4
	noExtensions = `,"extensions":null`
)

// cellWriter turns canonical text into Debezium's values.
type cellWriter struct {
	Options
	stored []byte
}

// append reports whether cellReader can give the text back.
func (w *cellWriter) append(dst []byte, f *field, text []byte) (_ []byte, exact bool) {
	switch f.encoding {
	case asString:
		return jsontext.AppendString(dst, text), true
	case asInteger:
		return append(dst, text...), true
	case asYear:
		year, _ := value.Int(text)
		return value.AppendInt(dst, year), true
	case asFloat:
		return appendFloat(dst, text), true
	case asBigUnsigned:
		if !w.PreciseUnsigned {
			return append(dst, text...), true
		}
		return w.appendUnscaled(dst, text)
	case asDecimal:
		return w.appendDecimal(dst, text)
	case asBoolean:
		return strconv.AppendBool(dst, string(text) == "1"), true
	case asBits:
		bits, _ := value.Uint(text)
		w.stored = binary.LittleEndian.AppendUint64(w.stored[:0], bits)
		return appendBase64(dst, w.stored[:min(8, (f.Length+7)/8)]), true
	case asDays, asMillis, asMicros, asZoned:
		return appendDate(dst, f, text)
	case asDuration:
		duration, ok := value.Duration(text)
		return value.AppendInt(dst, duration.Microseconds()), ok
	}
	w.stored, exact = value.Bytes(w.stored[:0], text)
	switch f.encoding {
	case asBytes:
		return appendBase64(dst, w.stored), exact
	case asVector:
		return appendVector(dst, w.stored)
	default:
		return appendGeometry(dst, w.stored, f.encoding == asPoint), exact && len(w.stored) >= sridSize
	}
}

// appendFloat gives a whole number a fraction, so that it is read as a float.
func appendFloat(dst, text []byte) []byte {
	if dst = append(dst, text...); !bytes.ContainsAny(text, ".e") {
		dst = append(dst, ".0"...)
	}
	return dst
}

func appendNumber(dst []byte, number float64, width int) (_ []byte, finite bool) {
	var room [32]byte
	text, finite := value.AppendFloat(room[:0], number, width)
	if !finite {
		return append(dst, "null"...), false
	}
	return appendFloat(dst, text), true
}

// appendDecimal calls only the precise mode exact: a reader is not told the mode,
// and digits can pass for base64.
func (w *cellWriter) appendDecimal(dst, text []byte) ([]byte, bool) {
	switch w.Decimals {
	case String:
		return jsontext.AppendString(dst, text), false
	case Double:
		number, _ := strconv.ParseFloat(string(text), 64)
		dst, _ = appendNumber(dst, number, 64)
		return dst, false
	default:
		return w.appendUnscaled(dst, text)
	}
}

func (w *cellWriter) appendUnscaled(dst, text []byte) (_ []byte, exact bool) {
	if w.stored, exact = value.Unscaled(w.stored[:0], text); !exact {
		w.stored = append(w.stored[:0], 0)
	}
	return appendBase64(dst, w.stored), exact
}

func appendBase64(dst, stored []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), stored), '"')
}

// appendDate writes a date that is on no calendar as Debezium does a zero date: as
// null, or as the start of 1970 where the column cannot be NULL.
func appendDate(dst []byte, f *field, text []byte) (_ []byte, exact bool) {
	var n int64
	if f.encoding == asDays {
		n, exact = value.Days(text)
	} else {
		var instant change.Micros
		instant, exact = value.Instant(text)
		n = int64(instant)
	}
	switch {
	case !exact && f.Nullable:
		return append(dst, "null"...), false
	case !exact && f.encoding == asZoned:
		return append(dst, `"1970-01-01T00:00:00Z"`...), false
	case !exact:
		return append(dst, '0'), false
	case f.encoding == asZoned:
		date, clock, _ := bytes.Cut(text, []byte{' '})
		return append(append(append(append(append(dst, '"'), date...), 'T'), clock...), `Z"`...), true
	case f.encoding == asMillis:
		n /= 1000
	}
	return value.AppendInt(dst, n), true
}

func appendVector(dst, stored []byte) (_ []byte, exact bool) {
	const floatSize = 4
	dst, exact = append(dst, '['), len(stored)%floatSize == 0
	for ; len(stored) >= floatSize; stored = stored[floatSize:] {
		var finite bool
		dst, finite = appendNumber(dst, float64(math.Float32frombits(binary.LittleEndian.Uint32(stored))), 32)
		dst, exact = append(dst, ','), exact && finite
	}
	return jsontext.Close(dst, ']'), exact
}

func appendGeometry(dst, stored []byte, point bool) []byte {
	const coordinatesAt, pointSize = 5, 21
	var srid uint32
	if len(stored) >= sridSize {
		srid, stored = binary.LittleEndian.Uint32(stored), stored[sridSize:]
	}
	dst = append(dst, '{')
	if point && len(stored) == pointSize {
		for i, member := range []string{`"x":`, `"y":`} {
			dst, _ = appendNumber(append(dst, member...), math.Float64frombits(binary.LittleEndian.Uint64(stored[coordinatesAt+8*i:])), 64)
			dst = append(dst, ',')
		}
	}
	dst = appendBase64(append(dst, `"wkb":`...), stored)
	if dst = appendOptional(append(dst, `,"srid":`...), uint64(srid)); !point {
		dst = append(dst, noExtensions...)
	}
	return append(dst, '}')
}

// appendOptional writes zero as null.
func appendOptional(dst []byte, n uint64) []byte {
	if n == 0 {
		return append(dst, "null"...)
	}
	return jsontext.AppendUint(dst, n)
}
