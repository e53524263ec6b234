package jsonb

import (
	"bytes"
	"encoding/json"
	"errors"
	"unicode/utf8"
)

var errNotUTF8 = errors.New("a string is not valid UTF-8")

// Opaque is a value of an SQL type that JSON lacks.
type Opaque struct {
	// Type is the type's number in MySQL's protocol.
	Type   byte
	Stored []byte
	// Text is the value as it is printed.
	Text string
}

// ParseText returns what encoding/json makes of a document's text, with numbers as they are spelled.
func ParseText(text []byte) (tree any, err error) {
	reader := json.NewDecoder(bytes.NewReader(text))
	reader.UseNumber()
	err = reader.Decode(&tree)
	return tree, err
}

// Parse is ParseText for a binary document, which may also hold an Opaque. It
// refuses a string that the text would only approximate.
func Parse(document []byte) (any, error) {
	if _, _, err := Append(nil, document); err != nil || len(document) == 0 {
		return nil, err
	}
	return parse(document[0], document[1:])
}

// parse takes a value that has been printed, and so is known to be sound.
func parse(kind byte, data []byte) (any, error) {
	if !isContainer(kind) {
		p := printer{unread: len(data), exact: true}
		if err := p.value(kind, data, 0); err != nil {
			return nil, err
		}
		if kind != typeOpaque {
			if !p.exact {
				return nil, errNotUTF8
			}
			return ParseText(p.out)
		}
		p.unread = len(data)
		stored, err := p.takeCounted(data[1:])
		return Opaque{data[0], stored, string(p.out)}, err
	}
	var c container
	if err := c.open(kind, data); err != nil {
		return nil, err
	}
	items, members := make([]any, c.count), map[string]any{}
	for i := range items {
		kind, data, _ := c.element(i)
		var err error
		if items[i], err = parse(kind, data); err != nil {
			return nil, err
		}
		if c.isObject {
			key, _ := c.key(i)
			if !utf8.Valid(key) {
				return nil, errNotUTF8
			}
			members[string(key)] = items[i]
		}
	}
	if c.isObject {
		return members, nil
	}
	return items, nil
}
