package rows

import (
	"errors"
	"time"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"
)

// The sizes without a fraction, which takes a byte for every two digits.
const (
	timeBytes      = 3
	timestampBytes = 4
	dateTimeBytes  = 5
)

// microsPerUnit is indexed by the size of a fraction.
var microsPerUnit = [...]uint64{0, 10000, 100, 1}

var errNotADate = errors.New("the bytes are not a date")

func (f *field) appendTemporal(dst, stored []byte) ([]byte, error) {
	switch f.encoding {
	case asYear:
		year := uint32(stored[0])
		if year != 0 {
			year += 1900
		}
		return scalar.AppendDigits(dst, year, 4), nil
	case asDate:
		n := int(scalar.LittleEndian(stored))
		year, month, day := n>>9, n>>5&15, n&31
		if month > 12 {
			return dst, errNotADate
		}
		return scalar.Pack(year, month, day, 0, 0, 0).AppendDate(dst)
	case asTime:
		return unpack(stored, timeBytes).AppendTime(dst, f.scale)
	case asDateTime:
		return unpack(stored, dateTimeBytes).AppendDateTime(dst, f.scale)
	case asTimestamp:
		return unpackTimestamp(stored).AppendDateTime(dst, f.scale)
	default:
		return f.appendOldTemporal(dst, stored)
	}
}

// unpack reads a TIME or a DATETIME. With its fraction it is one big-endian
// number, offset by half its range so that negative times sort first.
func unpack(stored []byte, wholeBytes int) scalar.Packed {
	n := int64(scalar.BigEndian(stored) - 1<<(8*len(stored)-1))
	magnitude := uint64(max(n, -n))
	fractionBytes := len(stored) - wholeBytes
	whole, fraction := magnitude>>(8*fractionBytes), magnitude&(1<<(8*fractionBytes)-1)
	packed := scalar.Packed(whole<<scalar.FractionBits | fraction*microsPerUnit[fractionBytes])
	if n < 0 {
		return -packed
	}
	return packed
}

func unpackTimestamp(stored []byte) scalar.Packed {
	fraction := stored[timestampBytes:]
	return sinceEpoch(scalar.BigEndian(stored[:timestampBytes]), scalar.BigEndian(fraction)*microsPerUnit[len(fraction)])
}

// sinceEpoch reads a time since 1970, of which zero is the zero date. MariaDB
// allows the rest of that first second.
func sinceEpoch(seconds, micros uint64) scalar.Packed {
	if seconds == 0 && micros == 0 {
		return 0
	}
	t := time.Unix(int64(seconds), 0).UTC()
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	return scalar.Pack(year, int(month), day, hour, minute, second) | scalar.Packed(micros)
}
