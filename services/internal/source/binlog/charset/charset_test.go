package charset

import (
	"bytes"
	"testing"
	"unicode/utf8"
)

// The end-to-end tests compare every well-formed code with MySQL. These are the
// ill-formed ones, which it refuses to store.
var illFormed = []struct {
	collation    uint64
	stored, text string
}{
	{11, "a\x80b", "a?b"},              // ascii
	{255, "a\xc3", "a?"},               // utf8mb4, cut short
	{255, "\xc0\x80", "??"},            // overlong
	{255, "\xed\xa0\x80a", "?a"},       // a surrogate
	{33, "😀é", "????é"},                // utf8mb3
	{35, "\x00a\x00", "a?"},            // ucs2
	{54, "\xd8\x3d\x00a", "?a"},        // utf16, half a pair
	{56, "\x00\xdca\x00b", "?a?"},      // utf16le
	{60, "\x00\x11\x00\x00\x00", "??"}, // utf32
	{28, "\xca\xfd\xca", "数?"},         // gbk
	{12, "\x8f\xb0a", "??a"},           // ujis
	{248, "\x81\x30\x81 ", "?0? "},     // gb18030
}

func TestIllFormedText(t *testing.T) {
	for _, c := range illFormed {
		set, _ := ByCollation(c.collation)
		if got, exact := set.AppendUTF8([]byte(">"), []byte(c.stored)); string(got) != ">"+c.text || exact {
			t.Errorf("%s %x gives %q, exact %t; want %q", set.Name(), c.stored, got, exact, c.text)
		}
	}
}

func TestUnknownCollation(t *testing.T) {
	for _, id := range []uint64{0, 17, 1 << 40} {
		if set, ok := ByCollation(id); ok {
			t.Errorf("collation %d is %s", id, set.Name())
		}
	}
}

func TestIsASCIISeesEveryByte(t *testing.T) {
	for size := range 80 {
		text := bytes.Repeat([]byte{0x7F}, size)
		if !isASCII(text) {
			t.Fatalf("%d plain bytes are not ASCII", size)
		}
		for i := range text {
			if text[i] = 0x80; isASCII(text) {
				t.Fatalf("byte %d of %d was missed", i, size)
			}
			text[i] = 0x7F
		}
	}
}

func FuzzAppendUTF8(f *testing.F) {
	for _, c := range illFormed {
		f.Add(uint16(c.collation), []byte(c.stored))
	}
	f.Fuzz(func(t *testing.T, collation uint16, stored []byte) {
		set, ok := ByCollation(uint64(collation % 256))
		if !ok {
			return
		}
		text, exact := set.AppendUTF8(nil, stored)
		if !utf8.Valid(text) || len(text) > 3*len(stored) {
			t.Fatalf("%s %x gives %q", set.Name(), stored, text)
		}
		if slow, slowExact := set.convert(nil, stored); !bytes.Equal(text, slow) || exact != slowExact {
			t.Fatalf("%s %x gives %q, and %q without the shortcut for ASCII", set.Name(), stored, text, slow)
		}
	})
}

func TestNames(t *testing.T) {
	name := func(set *Charset, ok bool) string {
		if !ok {
			return ""
		}
		return set.Name()
	}
	for given, want := range map[string]string{"utf8": "utf8mb3", "UTF8MB4": "utf8mb4", "binary": "binary", "latin2": "latin2", "": "", "latin1_bin": ""} {
		if got := name(ByName(given)); got != want {
			t.Errorf("the character set %q is %q, want %q", given, got, want)
		}
	}
	for given, want := range map[string]string{"utf8_bin": "utf8mb3", "utf16le_BIN": "utf16le", "binary": "binary", "latin2_czech_cs": "latin2", "uca1400_ai_ci": "", "": ""} {
		if got := name(ByCollationName(given)); got != want {
			t.Errorf("the collation %q is of %q, want %q", given, got, want)
		}
	}
}
