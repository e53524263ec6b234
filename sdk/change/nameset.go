package change

import "strings"

// nameSet is a set of names, written as characters and wildcards.
type nameSet []rune

const (
	oneCharacter rune = -1 - iota
	anyCharacters
	oneDigit
	anyDigits
)

// globNames returns what one part of a Pattern matches.
func globNames(text string) nameSet {
	set := nameSet(text)
	for i, r := range set {
		switch r {
		case '*':
			set[i] = anyCharacters
		case '?':
			set[i] = oneCharacter
		}
	}
	return set
}

// overlaps reports whether some name is in both sets.
func (a nameSet) overlaps(b nameSet, foldCase bool) bool {
	return a.align(b, true, func(x, y rune) bool { return takes(x, y, foldCase) || takes(y, x, foldCase) })
}

// covers reports whether every name of b is in a. It may say no in error, but never yes.
func (a nameSet) covers(b nameSet, foldCase bool) bool {
	return a.align(b, false, func(x, y rune) bool { return takes(x, y, foldCase) && (repeats(x) || !repeats(y)) })
}

// align reports whether both sets can be walked to their ends, pairing elements
// that agree. A repeating one of a, and if free of b, pairs any number of times.
func (a nameSet) align(b nameSet, free bool, agree func(x, y rune) bool) bool {
	seen := make([]bool, (len(a)+1)*(len(b)+1))
	var from func(i, j int) bool
	from = func(i, j int) bool {
		at := i*(len(b)+1) + j
		if seen[at] {
			return false
		}
		seen[at] = true
		aRepeats, bRepeats := i < len(a) && repeats(a[i]), free && j < len(b) && repeats(b[j])
		switch {
		case i == len(a) && j == len(b), aRepeats && from(i+1, j), bRepeats && from(i, j+1):
			return true
		case i == len(a) || j == len(b) || !agree(a[i], b[j]):
			return false
		case aRepeats:
			return from(i, j+1)
		case bRepeats:
			return from(i+1, j)
		default:
			return from(i+1, j+1)
		}
	}
	return from(0, 0)
}

func repeats(r rune) bool { return r == anyCharacters || r == anyDigits }

// takes reports whether x matches each character that y does.
func takes(x, y rune, foldCase bool) bool {
	switch x {
	case oneCharacter, anyCharacters:
		return true
	case oneDigit, anyDigits:
		return y == oneDigit || y == anyDigits || '0' <= y && y <= '9'
	default:
		return x == y || foldCase && y >= 0 && strings.EqualFold(string(x), string(y))
	}
}
