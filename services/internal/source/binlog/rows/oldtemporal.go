package rows

import (
	"fmt"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"
)

// oldSizes gives the sizes, by scale, of times in the formats from before MySQL
// 5.6 and MariaDB 10.1. Only MariaDB had fractions then, in a format of its own.
var oldSizes = map[encoding][scalar.MaxScale + 1]int{
	asOldTime:      {3, 4, 4, 5, 5, 5, 6},
	asOldDateTime:  {8, 6, 6, 7, 7, 7, 8},
	asOldTimestamp: {4, 5, 5, 6, 6, 7, 7},
}

// microsPerDigit is indexed by scale.
var microsPerDigit = [...]uint64{1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1}

// setOldTemporal borrows the scale, which is not logged although the size depends on it.
func (d *description) setOldTemporal() error {
	switch {
	case !d.meta.mariaDB:
	case d.known.Type == d.Type && d.known.Scale >= 0 && d.known.Scale <= scalar.MaxScale:
		d.Scale = d.known.Scale
	case d.meta.described():
		return fmt.Errorf("%w: it has no scale for a %s in the format of MariaDB 5.3; rebuild the table with ALTER TABLE ... FORCE, or exclude it", ErrNoMetadata, d.Type)
	}
	d.size = oldSizes[d.encoding][d.Scale]
	return nil
}

func (f *field) appendOldTemporal(dst, stored []byte) ([]byte, error) {
	switch {
	case f.encoding == asOldTime:
		return unpackOldTime(stored, f.scale).AppendTime(dst, f.scale)
	case f.encoding == asOldDateTime:
		packed, ok := unpackOldDateTime(stored, f.scale)
		if !ok {
			return dst, errNotADate
		}
		return packed.AppendDateTime(dst, f.scale)
	case f.scale == 0:
		return sinceEpoch(scalar.LittleEndian(stored), 0).AppendDateTime(dst, 0)
	}
	micros := scalar.BigEndian(stored[timestampBytes:]) * microsPerDigit[f.scale]
	if micros >= 1e6 {
		return dst, errNotADate
	}
	return sinceEpoch(scalar.BigEndian(stored[:timestampBytes]), micros).AppendDateTime(dst, f.scale)
}

// digits takes a number apart from its low end, in a mixed radix.
type digits uint64

func (d *digits) take(radix digits) int {
	digit := *d % radix
	*d /= radix
	return int(digit)
}

// unpackOldTime reads the decimal number HHMMSS, or with a fraction a count of
// its units from the least TIME.
func unpackOldTime(stored []byte, scale int) scalar.Packed {
	const leastMicros = -839 * 3600 * 1e6
	n, radix := scalar.SignExtend(scalar.LittleEndian(stored), len(stored))*1e6, digits(100)
	if scale > 0 {
		n, radix = int64(scalar.BigEndian(stored)*microsPerDigit[scale])+leastMicros, 60
	}
	d := digits(max(n, -n))
	micros, second, minute := d.take(1e6), d.take(radix), d.take(radix)
	// The most that each part can hold is out of range, so damage stays an error.
	packed := scalar.Pack(0, 0, 0, int(min(d, 1023)), min(minute, 63), min(second, 63)) | scalar.Packed(micros)
	if n < 0 {
		return -packed
	}
	return packed
}

// unpackOldDateTime reads the decimal number YYYYMMDDHHMMSS, or with a fraction
// a count of its units in a year of 13 months of 32 days.
func unpackOldDateTime(stored []byte, scale int) (packed scalar.Packed, ok bool) {
	d, radixes, micros := digits(scalar.LittleEndian(stored)), [...]digits{100, 100, 100, 100, 100}, 0
	limits := [...]digits{60, 60, 24, 32, 13}
	if scale > 0 {
		d, radixes = digits(scalar.BigEndian(stored)*microsPerDigit[scale]), limits
		micros = d.take(1e6)
	}
	var parts [len(limits)]int
	for i, radix := range radixes {
		if parts[i] = d.take(radix); parts[i] >= int(limits[i]) {
			return 0, false
		}
	}
	return scalar.Pack(int(d), parts[4], parts[3], parts[2], parts[1], parts[0]) | scalar.Packed(micros), d <= 9999
}
