package jsonb

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"unicode/utf8"
)

// edited is {"a": [7, 70000], "bb": "x"}.
const edited = "00 0200 2500 1200 0100 1300 0200 02 1500 0c 2300 61 6262 0200 0e00 05 0700 07 0a00 70110100 0178"

// logEdit returns an edit as it is logged. Its value is true.
func logEdit(op byte, path string) []byte {
	logged := append([]byte{op, byte(len(path))}, path...)
	if op != opRemove {
		logged = append(logged, 2, typeLiteral, 1)
	}
	return logged
}

var applied = []struct {
	edits []byte
	text  string
	err   error
}{
	{edits: nil, text: `{"a": [7, 70000], "bb": "x"}`},
	{edits: logEdit(opReplace, "$.a[last-1]"), text: `{"a": [true, 70000], "bb": "x"}`},
	{edits: logEdit(opInsert, "$.a[9]"), text: `{"a": [7, 70000, true], "bb": "x"}`},
	{edits: logEdit(opInsert, "$.a[last-9]"), text: `{"a": [true, 7, 70000], "bb": "x"}`},
	{edits: logEdit(opInsert, `$."\n"`), text: `{"\n": true, "a": [7, 70000], "bb": "x"}`},
	{edits: slices.Concat(logEdit(opInsert, "$.c"), logEdit(opRemove, "$.a[last]"), logEdit(opRemove, "$.bb")), text: `{"a": [7], "c": true}`},
	{edits: logEdit(opInsert, "$.a"), err: errMisfit},
	{edits: logEdit(opReplace, "$.c"), err: errMisfit},
	{edits: logEdit(opRemove, "$.a[2]"), err: errMisfit},
	{edits: logEdit(opReplace, "$[0]"), err: errMisfit},
	{edits: logEdit(opReplace, "$.bb[0]"), err: errMisfit},
	{edits: logEdit(opReplace, "$"), err: errBadPath},
	{edits: logEdit(opReplace, "$.a[*]"), err: errBadPath},
	{edits: logEdit(opReplace, `$."a`), err: errBadPath},
	{edits: logEdit(opReplace, "$.a")[:6], err: errCutEdit},
}

func TestApply(t *testing.T) {
	document := unhex(t, edited)
	for _, c := range applied {
		got, err := Apply(document, c.edits)
		if !errors.Is(err, c.err) {
			t.Errorf("%q: got the error %v, want %v", c.edits, err, c.err)
		}
		if text, _, textErr := Append(nil, got); err == nil && (string(text) != c.text || textErr != nil) {
			t.Errorf("%q: got %s with error %v, want %s", c.edits, text, textErr, c.text)
		}
	}
	if !bytes.Equal(document, unhex(t, edited)) {
		t.Error("the document itself was changed")
	}
	if _, err := Apply(nested(3, 100), logEdit(opRemove, "$[0]")); !errors.Is(err, errOverlaps) {
		t.Errorf("elements that share their bytes give %v", err)
	}
}

func FuzzApply(f *testing.F) {
	for _, c := range applied {
		f.Add(unhex(f, edited), c.edits)
	}
	f.Add(nested(5, 1), logEdit(opInsert, "$[0][0][0][1]"))
	f.Fuzz(func(t *testing.T, document, edits []byte) {
		if text, err := AppendEdits(nil, edits); err == nil && (!json.Valid(text) || !utf8.Valid(text)) {
			t.Fatalf("the edits read %q", text)
		}
		got, err := Apply(document, edits)
		if err != nil {
			return
		}
		if len(got) > 3*(len(document)+len(edits)) {
			t.Fatalf("%d and %d bytes became %d", len(document), len(edits), len(got))
		}
		if text, _, err := Append(nil, got); err == nil && !json.Valid(text) {
			t.Fatalf("the result reads %q", text)
		}
	})
}
