package catalog

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
)

// label is one value of an ENUM or a SET, as it was written.
type label struct {
	text string
	// raw says that text is bytes in the column's character set.
	raw bool
	// questioned says that it has a question mark without a backslash before it.
	questioned bool
}

func (p *parser) label() label {
	written := p.Text
	if text, ok := p.Literal(); ok {
		if !utf8.ValidString(text) {
			p.fail("%w", errNotUTF8)
		}
		return label{text: text, questioned: bytes.Count(written, []byte("?")) > bytes.Count(written, []byte(`\?`))}
	}
	base, digits := strings.ToLower(string(written)), ""
	switch {
	case p.Accept("X", "B"):
		digits, _ = p.Literal()
	case p.Kind == lex.Word && len(base) > 2 && base[0] == '0':
		base, digits = base[1:2], base[2:]
		p.Advance()
	}
	switch number, isBinary := new(big.Int).SetString("0"+digits, 2); {
	case base == "b" && isBinary:
		return label{text: string(number.FillBytes(make([]byte, (len(digits)+7)/8))), raw: true}
	case base == "x":
		if decoded, err := hex.DecodeString(strings.Repeat("0", len(digits)%2) + digits); err == nil {
			return label{text: string(decoded), raw: true}
		}
	}
	p.unexpected()
	return label{}
}

var errMaskedLabel = errors.New(`the server writes ? for some characters of a label, so these cannot be trusted: ` +
	`give the table in a schema file, with each label as it really is and a real question mark as \?`)

// labels returns a column's labels as the server stores them, in UTF-8.
func (s *scope) labels(c *columnDraft, charsetName string) ([]string, error) {
	written := c.labels
	masked := func(l label) bool {
		if charsetName == binaryCharset {
			return l.questioned || !l.raw && !isASCII(l.text)
		}
		return l.questioned && (charsetName == "" || holdsAllOfUnicode(charsetName))
	}
	if s.shown && slices.ContainsFunc(written, masked) {
		set, known := charset.ByName(charsetName)
		if s.live == nil || !known {
			return nil, errMaskedLabel
		}
		var err error
		if written, err = s.live.labels(s.table, c, set); err != nil {
			return nil, fmt.Errorf("%w (reading them failed: %w)", errMaskedLabel, err)
		}
	}
	labels := make([]string, len(written))
	for i, l := range written {
		text, ok := s.stored(l, charsetName)
		if !ok {
			return nil, fmt.Errorf("what the server made of the label number %d depends on character sets that lack some of it, or are not known", i+1)
		}
		if labels[i] = text; charsetName != binaryCharset {
			labels[i] = strings.TrimRight(text, " ")
		}
	}
	return labels, nil
}

// stored follows a label from the client's character set, through the
// connection's, to the column's.
func (s *scope) stored(l label, charsetName string) (string, bool) {
	client, connection := s.session.ClientCharset, s.session.ConnectionCharset
	if !l.raw {
		if l.questioned && s.session.Lossy {
			return "", false
		}
		if client != binaryCharset && connection != binaryCharset && charsetName != binaryCharset {
			return l.text, (connection == "" || holds(connection, l.text)) && holds(charsetName, l.text)
		}
		// The bytes are not converted, and ours are theirs only if those were UTF-8.
		for _, name := range []string{client, connection} {
			keepsUTF8 := name == "" || name == binaryCharset || strings.HasPrefix(name, "utf8") && holds(name, l.text)
			if !keepsUTF8 && (!isASCII(l.text) || !extendsASCII(name)) {
				return "", false
			}
		}
	}
	set, known := charset.ByName(charsetName)
	if !known {
		return "", false
	}
	text, exact := set.AppendUTF8(nil, []byte(l.text))
	return string(text), exact || s.live != nil // it has given the very bytes that it would log
}
