package value_test

import (
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/value"
)

func TestANumberComesBackFromItsLabels(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.SliceOfN(rapid.SampledFrom([]string{"", "a", "b", "1", "é"}), 1, 6).Draw(t, "labels")
		isSet, largest := rapid.Bool().Draw(t, "set"), uint64(len(texts))
		if isSet {
			largest = 1<<len(texts) - 1
		}
		labels, number := value.NewLabels(texts, isSet), rapid.Uint64Max(largest).Draw(t, "number")
		text, enough, err := labels.Append(nil, number)
		exact := ""
		if !enough {
			exact = strconv.FormatUint(number, 10)
		}
		if got, ok := labels.Number(text, exact); err != nil || !ok || got != number || len(text) > labels.MaxBytes() {
			t.Fatalf("%d is %q, which reads as %d, %v: %v", number, text, got, ok, err)
		}
		if _, ok := labels.Number([]byte("other"), ""); ok {
			t.Fatal("a text that is no label has a number")
		}
	})
}
