package avro

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	escape = regexp.MustCompile(`_x[0-9A-F]{4,6}_`)
	// Whatever is not a letter or a digit is written with an underscore first.
	likeEscape = regexp.MustCompile(`^_x[0-9A-F]{4,6}[^A-Za-z0-9]`)
)

// Name returns the Avro name of a MySQL identifier. A character that Avro does not
// allow in its place becomes its code point, as in _x0020_, and so does an
// underscore that would seem to begin one.
func Name(identifier string) string {
	var name strings.Builder
	for i, r := range identifier {
		letter, digit := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z', '0' <= r && r <= '9'
		if letter || digit && i > 0 || r == '_' && !likeEscape.MatchString(identifier[i:]) {
			name.WriteRune(r)
		} else {
			fmt.Fprintf(&name, "_x%04X_", r)
		}
	}
	return name.String()
}

// Identifier undoes Name.
func Identifier(name string) string {
	return escape.ReplaceAllStringFunc(name, func(found string) string {
		code, _ := strconv.ParseInt(found[2:len(found)-1], 16, 32) // the pattern allows nothing else
		return string(rune(code))
	})
}
