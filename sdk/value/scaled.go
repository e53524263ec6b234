package value

import "bytes"

// Scaled reads a DECIMAL or an integer in units of that many fraction digits.
func Scaled(text []byte, digits int) (int64, bool) {
	const widest = 65
	whole, fraction, _ := bytes.Cut(text, []byte{'.'})
	if fraction = bytes.TrimRight(fraction, "0"); len(fraction) > digits || digits > widest {
		return 0, false
	}
	var room [2*widest + 1]byte
	scaled := append(append(room[:0], whole...), fraction...)
	for range digits - len(fraction) {
		scaled = append(scaled, '0')
	}
	return Int(scaled)
}
