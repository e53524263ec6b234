package jsontext_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

func TestPlainPrefixFindsEveryByteAtEveryPlace(t *testing.T) {
	for b := range 256 {
		for at := range 75 {
			text := []byte(strings.Repeat("!#\xa2]", 20))
			text[at] = byte(b)
			want := len(text)
			if b < ' ' || b == '"' || b == '\\' {
				want = at
			}
			if got := jsontext.PlainPrefix(text); got != want {
				t.Fatalf("byte %#x at %d gives %d, want %d", b, at, got, want)
			}
		}
	}
}

func FuzzStringsAgreeWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{"", "plain", "a\"b\\c\n\r\t\x00\x1f\x7f", "数据\u2028😀", `"\u0001\n"`, `"\u00`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return
		}
		written := jsontext.AppendString(nil, []byte(text))
		for _, input := range [][]byte{written, []byte(text)} {
			var r jsontext.Reader
			r.Reset(input)
			got := string(r.AppendString(nil))
			r.End()
			var want string
			if r.Err() == nil && (json.Unmarshal(input, &want) != nil || got != want) {
				t.Fatalf("%s reads as %q, want %q", input, got, want)
			}
			if string(input) == string(written) && (r.Err() != nil || got != text) {
				t.Fatalf("%q was written as %s and read as %q: %v", text, written, got, r.Err())
			}
		}
	})
}

func TestNumbersAgreeWithStrconv(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	numbers := []uint64{math.MaxInt64}
	for power := uint64(1); power <= 1e18; power *= 10 {
		numbers = append(numbers, power-1, power)
	}
	for n := range uint64(10000) {
		numbers = append(numbers, n*10001, random.Uint64()>>(1+n%63))
	}
	for _, n := range numbers {
		want := strconv.FormatUint(n, 10)
		if got := jsontext.AppendUint([]byte("x"), n); string(got) != "x"+want {
			t.Fatalf("%d is written as %s", n, got)
		}
		for _, after := range []string{"", ",", ":1234567890123456", "/1234567890123456", "\xb91234567890123456"} {
			var r jsontext.Reader
			r.Reset([]byte(want + after))
			got := r.Uint(math.MaxInt64)
			r.Expect(after)
			if r.End(); got != n || r.Err() != nil {
				t.Fatalf("%q reads as %d: %v", want+after, got, r.Err())
			}
		}
	}
}
