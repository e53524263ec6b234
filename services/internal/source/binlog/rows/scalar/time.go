package scalar

import "errors"

// MaxScale is the most fraction digits that a time can have.
const MaxScale = 6

var errTime = errors.New("the bytes are not a date or a time")

// Packed is the integer in which MySQL computes with times: microseconds in the
// low 24 bits, and above them the fields from the second up to the year. A
// negative TIME is the negation of its magnitude.
type Packed int64

// FractionBits is the width of a Packed's microseconds.
const FractionBits = 24

const clockBits = 17 // of a DATETIME's hour, minute and second

// Pack returns a date and time of day, without a fraction.
func Pack(year, month, day, hour, minute, second int) Packed {
	date := Packed(year*13+month)<<5 | Packed(day)
	return (date<<clockBits | Packed(hour<<12|minute<<6|second)) << FractionBits
}

// AppendDate appends the date, which may have zero parts or not exist.
func (p Packed) AppendDate(dst []byte) ([]byte, error) {
	date := uint64(p) >> (FractionBits + clockBits)
	months := uint32(date >> 5)
	year := months / 13
	if year > 9999 {
		return dst, errTime
	}
	dst = appendPair(appendPair(dst, year/100), year%100)
	dst = appendPair(append(dst, '-'), months%13)
	return appendPair(append(dst, '-'), uint32(date&31)), nil
}

// AppendDateTime appends the date and the time of day, with scale fraction digits.
func (p Packed) AppendDateTime(dst []byte, scale int) ([]byte, error) {
	dst, err := p.AppendDate(dst)
	if err != nil {
		return dst, err
	}
	return (p & (1<<(FractionBits+clockBits) - 1)).AppendTime(append(dst, ' '), scale)
}

// AppendTime appends a signed duration, with scale fraction digits.
func (p Packed) AppendTime(dst []byte, scale int) ([]byte, error) {
	magnitude := uint64(p)
	if p < 0 {
		dst, magnitude = append(dst, '-'), -magnitude
	}
	micros, clock := uint32(magnitude&(1<<FractionBits-1)), magnitude>>FractionBits
	hour, minute, second := uint32(clock>>12), uint32(clock>>6&63), uint32(clock&63)
	if hour > 838 || minute > 59 || second > 59 || micros >= 1e6 {
		return dst, errTime
	}
	if hour >= 100 {
		dst = append(dst, '0'+byte(hour/100))
	}
	dst = appendPair(dst, hour%100)
	dst = appendPair(append(dst, ':'), minute)
	dst = appendPair(append(dst, ':'), second)
	if scale > 0 {
		dst = AppendDigits(append(dst, '.'), micros/powersOfTen[MaxScale-scale], scale)
	}
	return dst, nil
}

func appendPair(dst []byte, n uint32) []byte { return append(dst, '0'+byte(n/10), '0'+byte(n%10)) }
