package debezium

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/internal/details"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
	"github.com/tidemark-cdc/tidemark/sdk/value"
)

// NewDecoder returns a reader of what Encoder writes with any options, in that spelling only.
func NewDecoder() format.Decoder { return format.DropIn(new(cellReader)) }

type cellReader struct {
	fields format.ByTable[[]field]
	in     jsontext.Reader
	stored []byte
}

func (r *cellReader) ReadRows(c *change.Change, message []byte) error {
	in, fields := &r.in, r.fields.Get(c.Table, fieldsOf)
	in.Reset(message)
	defer in.Reset(nil)
	wrapped := in.Accept(schemaHead)
	if wrapped {
		in.Until(payloadHead)
	}
	r.readRow(`{"before":`, c.Table, fields, &c.Before)
	r.readRow(`,"after":`, c.Table, fields, &c.After)
	in.Expect(`,"source":{`)
	if in.Until(opHead); !c.Whole() {
		in.Expect(partialPrefix)
	}
	in.Expect(ops[c.Op])
	for _, member := range []string{`","ts_ms":`, `,"ts_us":`, `,"ts_ns":`} {
		details.Uint64(in, member)
	}
	if in.Expect("}"); wrapped {
		in.Expect("}")
	}
	in.End()
	if err := in.Err(); err != nil {
		return fmt.Errorf("not %s: %w", Format, err)
	}
	return nil
}

func (r *cellReader) readRow(member string, t *change.Table, fields []field, row *change.Row) {
	in := &r.in
	if in.Expect(member); in.Accept("null") {
		return
	}
	in.Expect("{")
	for i := range fields {
		switch f := &fields[i]; {
		case !in.Accept(t.Member(i)):
			row.AddAbsent()
			continue
		case f.encoding == asString || in.Next() == 'n':
			details.ReadCell(in, row)
		default:
			var ok bool
			if row.Text, ok = r.appendText(row.Text, f); !ok {
				in.Fail("a value of the type " + f.SQLType())
			}
			row.EndValue()
		}
		in.Accept(",")
	}
	in.Expect("}")
}

// appendText reads a value that is neither null nor a plain string.
func (r *cellReader) appendText(dst []byte, f *field) ([]byte, bool) {
	in := &r.in
	switch f.encoding {
	case asInteger, asFloat:
		return append(dst, bytes.TrimSuffix(in.Number(), []byte(".0"))...), true
	case asBigUnsigned, asDecimal:
		if in.Next() != '"' {
			return append(dst, in.Number()...), true
		}
		if stored, ok := r.readBase64(0); ok && len(stored) > 0 && len(stored) <= value.MaxUnscaledBytes {
			return value.AppendDecimal(dst, stored, f.Scale), true
		}
		return dst, f.encoding == asDecimal // the details have one that is written as a string
	case asBoolean:
		if in.Accept("true") {
			return append(dst, '1'), true
		}
		return append(dst, '0'), in.Accept("false")
	case asBits:
		var bits [8]byte
		stored, ok := r.readBase64(0)
		copy(bits[:], stored)
		return jsontext.AppendUint(dst, binary.LittleEndian.Uint64(bits[:])), ok && len(stored) <= len(bits)
	case asZoned:
		start := len(dst)
		dst = in.AppendString(dst)
		at := start + len("2006-01-02")
		if at >= len(dst) || dst[at] != 'T' || dst[len(dst)-1] != 'Z' {
			return dst, false
		}
		dst[at] = ' '
		return dst[:len(dst)-1], true
	case asBytes:
		stored, ok := r.readBase64(0)
		return value.AppendBinary(dst, stored), ok
	case asGeometry, asPoint:
		return r.appendGeometry(dst)
	case asVector:
		return r.appendVector(dst), true
	default:
		n, isNumber := value.Int(in.Number())
		dst, inRange := appendTemporal(dst, f, n)
		return dst, isNumber && inRange
	}
}

func appendTemporal(dst []byte, f *field, n int64) ([]byte, bool) {
	switch f.encoding {
	case asYear:
		return value.AppendYear(dst, n), true
	case asDays:
		return value.AppendDate(dst, n)
	case asDuration:
		return value.AppendDuration(dst, n, f.Scale)
	case asMillis:
		dst, ok := value.AppendInstant(dst, change.Micros(n*1000), f.Scale)
		return dst, ok && n*1000/1000 == n
	default:
		return value.AppendInstant(dst, change.Micros(n), f.Scale)
	}
}

// readBase64 leaves that many bytes before those that it reads.
func (r *cellReader) readBase64(room int) ([]byte, bool) {
	r.in.Expect(`"`)
	stored, err := base64.StdEncoding.AppendDecode(append(r.stored[:0], make([]byte, room)...), r.in.Until(`"`))
	if cap(stored) < change.LargeSize {
		r.stored = stored
	}
	return stored, err == nil
}

func (r *cellReader) appendGeometry(dst []byte) ([]byte, bool) {
	in := &r.in
	in.Expect("{")
	in.Until(`"wkb":`)
	stored, ok := r.readBase64(sridSize)
	if in.Expect(`,"srid":`); !in.Accept("null") {
		binary.LittleEndian.PutUint32(stored, uint32(in.Uint(math.MaxUint32)))
	}
	in.Accept(noExtensions)
	in.Expect("}")
	return value.AppendBinary(dst, stored), ok
}

func (r *cellReader) appendVector(dst []byte) []byte {
	in := &r.in
	in.Expect("[")
	for more := in.Next() != ']'; more; more = in.Accept(",") {
		if in.Accept("null") {
			continue // the details have the vector
		}
		number, err := strconv.ParseFloat(string(in.Number()), 32)
		if err != nil {
			in.Fail("a float")
		}
		r.stored = binary.LittleEndian.AppendUint32(r.stored[:0], math.Float32bits(float32(number)))
		dst = value.AppendBinary(dst, r.stored)
	}
	in.Expect("]")
	return dst
}
