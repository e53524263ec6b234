package jsonb

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"
)

var literals = [...]string{"null", "true", "false"}

// fixedSize returns a type's size, or zero if it has no one size.
func fixedSize(kind byte) uint64 {
	switch kind {
	case typeLiteral:
		return 1
	case typeInt16, typeUint16:
		return 2
	case typeInt32, typeUint32:
		return 4
	case typeInt64, typeUint64, typeDouble:
		return 8
	default:
		return 0
	}
}

func (p *printer) fixed(kind byte, stored []byte) error {
	n := scalar.LittleEndian(stored)
	switch kind {
	case typeLiteral:
		if n >= uint64(len(literals)) {
			return fmt.Errorf("unknown literal %d", n)
		}
		p.out = append(p.out, literals[n]...)
	case typeInt16, typeInt32, typeInt64:
		p.out = strconv.AppendInt(p.out, scalar.SignExtend(n, len(stored)), 10)
	case typeDouble:
		f := math.Float64frombits(n)
		if math.IsNaN(f) || math.IsInf(f, 0) {
			return errors.New("a number is not finite")
		}
		p.out = appendDouble(p.out, f)
	default:
		p.out = strconv.AppendUint(p.out, n, 10)
	}
	return nil
}

// appendDouble follows MySQL: plain digits from 1e-15 up to 1e15, and above that
// while there is a fraction. A whole number keeps ".0" so that it stays a double.
func appendDouble(dst []byte, f float64) []byte {
	size, whole := math.Abs(f), f == math.Trunc(f)
	if size == 0 || size >= 1e-15 && (size < 1e15 || !whole) {
		dst = strconv.AppendFloat(dst, f, 'f', -1, 64)
		if whole {
			dst = append(dst, ".0"...)
		}
		return dst
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, 64)
	if sign := bytes.LastIndexByte(dst, 'e') + 1; dst[sign] == '+' {
		dst = append(dst[:sign], dst[sign+1:]...)
	}
	return dst
}

// takeCounted returns the bytes that follow their own length.
func (p *printer) takeCounted(data []byte) ([]byte, error) {
	size, n := binary.Uvarint(data)
	if n <= 0 || size > math.MaxUint32 {
		return nil, errCut
	}
	return p.take(data, uint64(n), size)
}

func (p *printer) quote(text []byte) {
	p.out = append(p.out, '"')
	start := 0
	for i, b := range text {
		if b < ' ' || b == '"' || b == '\\' {
			p.unescaped(text[start:i])
			p.out = appendEscape(p.out, b)
			start = i + 1
		}
	}
	p.unescaped(text[start:])
	p.out = append(p.out, '"')
}

func (p *printer) unescaped(text []byte) {
	if p.sizing {
		p.spilled += len(text)
		p.spill()
		return
	}
	out, exact := charset.UTF8.AppendUTF8(p.out, text)
	p.out, p.exact = out, p.exact && exact
}

var shortEscapes = [...]byte{'\b': 'b', '\t': 't', '\n': 'n', '\f': 'f', '\r': 'r', '"': '"', '\\': '\\'}

func appendEscape(dst []byte, b byte) []byte {
	if short := shortEscapes[b]; short != 0 {
		return append(dst, '\\', short)
	}
	return hex.AppendEncode(append(dst, `\u00`...), []byte{b})
}
