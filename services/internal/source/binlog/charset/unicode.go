package charset

import (
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"
)

var repairUTF8MB4 = byCharacter(nextUTF8MB4)

func appendUTF8MB4(dst, src []byte) ([]byte, bool) {
	if utf8.Valid(src) {
		return append(dst, src...), true
	}
	return repairUTF8MB4(dst, src)
}

func nextUTF8MB4(src []byte) (rune, int, bool) {
	r, size := utf8.DecodeRune(src)
	switch {
	case r != utf8.RuneError || size > 1:
		return r, size, true
	case len(src) >= 3 && src[0] == 0xED && !utf8.RuneStart(src[1]) && !utf8.RuneStart(src[2]):
		// A surrogate, which MySQL stores as one character when it comes from ucs2.
		return substitute, 3, false
	default:
		return substitute, 1, false
	}
}

func nextUTF8MB3(src []byte) (rune, int, bool) {
	return nextUTF8MB4(src[:min(len(src), 3)])
}

// nextUCS2 never pairs surrogates: to MySQL they are two characters, and UTF-8
// can hold neither.
func nextUCS2(src []byte) (rune, int, bool) {
	if len(src) < 2 {
		return substitute, len(src), false
	}
	return scalar(rune(binary.BigEndian.Uint16(src)), 2)
}

func nextUTF16(order binary.ByteOrder) stepper {
	return func(src []byte) (rune, int, bool) {
		if len(src) < 2 {
			return substitute, len(src), false
		}
		r := rune(order.Uint16(src))
		if utf16.IsSurrogate(r) && len(src) >= 4 {
			if pair := utf16.DecodeRune(r, rune(order.Uint16(src[2:]))); pair != utf8.RuneError {
				return pair, 4, true
			}
		}
		return scalar(r, 2)
	}
}

func nextUTF32(src []byte) (rune, int, bool) {
	if len(src) < 4 {
		return substitute, len(src), false
	}
	return scalar(rune(binary.BigEndian.Uint32(src)), 4)
}

func scalar(r rune, size int) (rune, int, bool) {
	if !utf8.ValidRune(r) {
		return substitute, size, false
	}
	return r, size, true
}
