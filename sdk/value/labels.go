package value

import (
	"bytes"
	"fmt"
	"math/bits"
	"strconv"
)

// Labels converts between the text of an ENUM or a SET and its index or mask.
type Labels struct {
	texts []string
	isSet bool
	// first is where each text first stands.
	first map[string]int
	// repeated marks the labels that read like an earlier one. MySQL allows
	// them outside strict mode, and conversion to UTF-8 can create them.
	repeated []bool
	hasEmpty bool
	maxBytes int
}

// NewLabels takes the labels in their declared order.
func NewLabels(texts []string, isSet bool) *Labels {
	l := &Labels{texts: texts, isSet: isSet, first: make(map[string]int, len(texts)), repeated: make([]bool, len(texts))}
	for i, text := range texts {
		if _, l.repeated[i] = l.first[text]; !l.repeated[i] {
			l.first[text] = i
		}
		if isSet {
			l.maxBytes += len(text) + min(i, len(","))
		} else {
			l.maxBytes = max(l.maxBytes, len(text))
		}
	}
	_, l.hasEmpty = l.first[""]
	return l
}

// MaxBytes returns the size of the longest text of a value.
func (l *Labels) MaxBytes() int { return l.maxBytes }

// Number returns the index or the mask of a cell, given its change.Exact if it has one.
func (l *Labels) Number(text []byte, exact string) (uint64, bool) {
	if exact != "" {
		number, err := strconv.ParseUint(exact, 10, 64)
		return number, err == nil
	}
	if !l.isSet {
		if i, found := l.first[string(text)]; found {
			return uint64(i) + 1, true
		}
		return 0, len(text) == 0
	}
	var mask uint64
	for more := len(text) > 0; more; {
		var label []byte
		label, text, more = bytes.Cut(text, []byte{','})
		i, found := l.first[string(label)]
		if !found {
			return 0, false
		}
		mask |= 1 << i
	}
	return mask, true
}

// Append appends the text of an index or a mask. exact says that Number gives it
// back from the text alone.
func (l *Labels) Append(dst []byte, number uint64) (out []byte, exact bool, err error) {
	if l.isSet {
		return l.AppendSet(dst, number)
	}
	return l.AppendEnum(dst, number)
}

// AppendEnum appends the label at an index counted from 1. Index 0 is the error
// value, which reads as an empty label does.
func (l *Labels) AppendEnum(dst []byte, index uint64) (out []byte, exact bool, err error) {
	if index == 0 {
		return dst, !l.hasEmpty, nil
	}
	if index > uint64(len(l.texts)) {
		return dst, false, fmt.Errorf("the value is label %d of %d", index, len(l.texts))
	}
	return append(dst, l.texts[index-1]...), !l.repeated[index-1], nil
}

// AppendSet joins the labels in a mask. MySQL writes a comma only after some
// text, so an empty label that comes first leaves no trace.
func (l *Labels) AppendSet(dst []byte, mask uint64) (out []byte, exact bool, err error) {
	if mask>>len(l.texts) != 0 {
		return dst, false, fmt.Errorf("the value has label %d of %d", bits.Len64(mask), len(l.texts))
	}
	start := len(dst)
	for exact = true; mask != 0; mask &= mask - 1 {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		i := bits.TrailingZeros64(mask)
		dst = append(dst, l.texts[i]...)
		exact = exact && len(dst) > start && !l.repeated[i]
	}
	return dst, exact, nil
}
