package rows

import (
	"fmt"
	"math/bits"
)

// Labels prints an ENUM or a SET.
type Labels struct {
	texts []string
	// repeated marks the labels that read like an earlier one. MySQL allows
	// them outside strict mode, and conversion to UTF-8 can create them.
	repeated []bool
	hasEmpty bool
	maxBytes int // of one value's text
}

// NewLabels takes the labels in their declared order.
func NewLabels(texts []string, isSet bool) *Labels {
	l := &Labels{texts: texts, repeated: make([]bool, len(texts))}
	seen := make(map[string]bool, len(texts))
	for i, text := range texts {
		l.repeated[i], seen[text] = seen[text], true
		if isSet {
			l.maxBytes += len(text) + min(i, len(","))
		} else {
			l.maxBytes = max(l.maxBytes, len(text))
		}
	}
	l.hasEmpty = seen[""]
	return l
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
