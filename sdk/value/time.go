package value

import (
	"bytes"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

const (
	secondsPerDay = 24 * 60 * 60
	dateSize      = len("2006-01-02")
)

// The calendar runs from 0001-01-01 to 9999-12-31, in days since 1970. MySQL also
// has a year 0, which few other calendars do.
const (
	firstDay = -719_162
	lastDay  = 2_932_896
)

// microsPerDigit is the worth of the last digit at each scale.
var microsPerDigit = [...]int64{1e6, 1e5, 1e4, 1e3, 100, 10, 1}

// Days reads a DATE as days since 1970. It cannot hold a date that is on no
// calendar, such as 0000-00-00 or 2019-02-30, nor one in the year 0.
func Days(text []byte) (int64, bool) {
	if len(text) != dateSize || text[4] != '-' || text[7] != '-' {
		return 0, false
	}
	year, _ := Uint(text[:4])
	month, _ := Uint(text[5:7])
	day, _ := Uint(text[8:])
	date := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	return date.Unix() / secondsPerDay, year > 0 && month-1 < 12 && day > 0 && (day <= 28 || date.Day() == int(day))
}

// Instant reads a TIMESTAMP, or a DATETIME as if it were in UTC. It cannot hold
// what Days cannot.
func Instant(text []byte) (change.Micros, bool) {
	if len(text) <= dateSize || text[dateSize] != ' ' {
		return 0, false
	}
	days, isDate := Days(text[:dateSize])
	clock, isClock := Duration(text[dateSize+1:])
	return change.Micros(days*secondsPerDay*1e6 + clock.Microseconds()), isDate && isClock && clock >= 0 && clock < 24*time.Hour
}

// Duration reads a TIME.
func Duration(text []byte) (time.Duration, bool) {
	unsigned, negative := bytes.CutPrefix(text, []byte{'-'})
	clock, fraction, hasFraction := bytes.Cut(unsigned, []byte{'.'})
	n := len(clock)
	if n != len("00:00:00") && n != len("000:00:00") || clock[n-3] != ':' || clock[n-6] != ':' || len(fraction) >= len(microsPerDigit) {
		return 0, false
	}
	hours, isHours := Uint(clock[:n-6])
	minutes, isMinutes := Uint(clock[n-5 : n-3])
	seconds, isSeconds := Uint(clock[n-2:])
	digits, isFraction := uint64(0), true
	if hasFraction {
		digits, isFraction = Uint(fraction)
	}
	d := time.Duration((hours*60+minutes)*60+seconds)*time.Second + time.Duration(int64(digits)*microsPerDigit[len(fraction)])*time.Microsecond
	if negative {
		d = -d
	}
	return d, isHours && isMinutes && isSeconds && isFraction && minutes < 60 && seconds < 60
}

// AppendDate appends the text of what Days gives, and reports false for anything else.
func AppendDate(dst []byte, days int64) ([]byte, bool) {
	if days < firstDay || days > lastDay {
		return dst, false
	}
	year, month, day := time.Unix(days*secondsPerDay, 0).UTC().Date()
	dst = appendPair(appendPair(dst, int64(year/100)), int64(year%100))
	return appendPair(append(appendPair(append(dst, '-'), int64(month)), '-'), int64(day)), true
}

// AppendInstant appends the text of what Instant gives, and reports false for anything else.
func AppendInstant(dst []byte, instant change.Micros, scale int) ([]byte, bool) {
	const microsPerDay = secondsPerDay * 1e6
	days, clock := int64(instant)/microsPerDay, int64(instant)%microsPerDay
	if clock < 0 {
		days, clock = days-1, clock+microsPerDay
	}
	dst, ok := AppendDate(dst, days)
	if !ok {
		return dst, false
	}
	return AppendDuration(append(dst, ' '), clock, scale)
}

// AppendDuration appends the text of a TIME of that many microseconds, and reports
// false if it is too long for one, or finer than the scale.
func AppendDuration(dst []byte, micros int64, scale int) ([]byte, bool) {
	const limit = 839 * 3600 * 1e6
	if micros <= -limit || micros >= limit || uint(scale) >= uint(len(microsPerDigit)) || micros%microsPerDigit[scale] != 0 {
		return dst, false
	}
	if micros < 0 {
		dst, micros = append(dst, '-'), -micros
	}
	seconds := micros / 1e6
	if hours := seconds / 3600; hours >= 100 {
		dst = append(dst, '0'+byte(hours/100))
	}
	dst = appendPair(dst, seconds/3600%100)
	dst = appendPair(append(dst, ':'), seconds/60%60)
	dst = appendPair(append(dst, ':'), seconds%60)
	if scale == 0 {
		return dst, true
	}
	// A leading 1 keeps the zeros, and the point takes its place.
	point := len(dst)
	dst = AppendInt(dst, 1e6+micros%1e6)
	dst[point] = '.'
	return dst[:point+1+scale], true
}

func appendPair(dst []byte, n int64) []byte { return append(dst, '0'+byte(n/10), '0'+byte(n%10)) }
