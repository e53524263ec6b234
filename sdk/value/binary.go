package value

import "unicode/utf8"

// AppendBinary appends the text of bytes: each is the code point of the same number.
func AppendBinary(dst, stored []byte) []byte {
	for _, b := range stored {
		if b < utf8.RuneSelf {
			dst = append(dst, b)
		} else {
			dst = append(dst, 0xC0|b>>6, 0x80|b&0x3F)
		}
	}
	return dst
}

// Bytes appends to dst the bytes that a text of the kind Binary stands for.
func Bytes(dst, text []byte) ([]byte, bool) {
	for i := 0; i < len(text); i++ {
		b := text[i]
		if b >= utf8.RuneSelf {
			if i++; b&0xFE != 0xC2 || i == len(text) || utf8.RuneStart(text[i]) {
				return dst, false
			}
			b = b<<6 | text[i]&0x3F
		}
		dst = append(dst, b)
	}
	return dst, true
}
