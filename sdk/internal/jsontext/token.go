package jsontext

import "bytes"

// Number reads a number's text, without checking its form.
func (r *Reader) Number() []byte {
	start := r.at
	for ; r.at < len(r.data); r.at++ {
		if b := r.data[r.at]; b-'0' > 9 && b != '-' && b != '.' && b != 'e' && b != '+' {
			break
		}
	}
	if r.at == start {
		r.Fail("a number")
	}
	return r.data[start:r.at]
}

// Until passes over the next occurrence of text, and returns what came before it.
func (r *Reader) Until(text string) []byte {
	passed, _, found := bytes.Cut(r.data[r.at:], []byte(text))
	if !found {
		r.Fail(text)
		return nil
	}
	r.at += len(passed) + len(text)
	return passed
}

// Next returns the byte that comes next, or zero, without reading it.
func (r *Reader) Next() byte {
	if r.at == len(r.data) {
		return 0
	}
	return r.data[r.at]
}
