package jsonb

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"
)

func TestParseRefusesStringsThatAreNotUTF8(t *testing.T) {
	for _, stored := range []string{"0c 02 61ff", "00 0100 1000 0b00 0100 02 0c00 ff 0000 0400"} {
		if tree, err := Parse(unhex(t, stored)); !errors.Is(err, errNotUTF8) {
			t.Errorf("%s gives %v, %v", stored, tree, err)
		}
	}
}

// MarshalJSON lets a tree be compared with its document's text.
func (v Opaque) MarshalJSON() ([]byte, error) { return []byte(v.Text), nil }

func FuzzParse(f *testing.F) {
	for _, d := range documents {
		f.Add(unhex(f, d.stored))
	}
	f.Add(nested(5, 2))
	f.Fuzz(func(t *testing.T, document []byte) {
		text, exact, printErr := Append(nil, document)
		tree, err := Parse(document)
		if printErr != nil || err != nil {
			if printErr == nil && (exact || !errors.Is(err, errNotUTF8)) || err == nil {
				t.Fatalf("%x is printed with %v, and parsed with %v", document, printErr, err)
			}
			return
		}
		again, err := json.Marshal(tree)
		got, _ := ParseText(again)
		if want, _ := ParseText(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%x is printed as %s, and parsed as %s, %v", document, text, again, err)
		}
	})
}
