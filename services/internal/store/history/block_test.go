package history

import (
	"testing"

	"pgregory.net/rapid"
)

func TestSharedEndsAreTheLongestThatDoNotOverlap(t *testing.T) {
	text := rapid.StringMatching(`a{0,30}[ab]{0,3}a{0,30}`)
	rapid.Check(t, func(t *rapid.T) {
		a, b := text.Draw(t, "a"), text.Draw(t, "b")
		n, prefix, suffix := min(len(a), len(b)), 0, 0
		for prefix < n && a[prefix] == b[prefix] {
			prefix++
		}
		for prefix+suffix < n && a[len(a)-1-suffix] == b[len(b)-1-suffix] {
			suffix++
		}
		if p, s := sharedEnds([]byte(a), []byte(b)); p != prefix || s != suffix {
			t.Fatalf("got %d and %d, want %d and %d", p, s, prefix, suffix)
		}
	})
}
