package decoding_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

func TestGTIDSetsAgreeWithMySQL(t *testing.T) {
	tags := []string{"", "", ":a", ":B_1", ":_z"}
	switch server.Flavour {
	case testbed.MariaDB:
		t.Skip("MariaDB has no functions on GTID sets")
	case testbed.MySQL80:
		tags = tags[:1]
	default:
	}
	texts := rapid.Map(rapid.SliceOfN(rapid.Custom(func(t *rapid.T) string {
		text := rapid.SampledFrom([]string{"3E11FA47", "3e11fa47", "00000000", "f0000000"}).Draw(t, "server") + "-71ca-11e1-9e33-c80aa9429562"
		for range rapid.IntRange(1, 4).Draw(t, "runs") {
			first := rapid.IntRange(1, 20).Draw(t, "first")
			text += fmt.Sprintf("%s:%d-%d", rapid.SampledFrom(tags).Draw(t, "tag"), first, first+rapid.IntRange(0, 9).Draw(t, "more"))
		}
		return text
	}), 0, 4), func(parts []string) string { return strings.Join(parts, ",\n") })
	rapid.Check(t, func(r *rapid.T) {
		a, b := texts.Draw(r, "a"), texts.Draw(r, "b")
		var union, difference string
		var contains bool
		check(t, server.DB.QueryRowContext(t.Context(), "SELECT GTID_SUBTRACT(CONCAT(?, ',', ?), ''), GTID_SUBTRACT(?, ?), GTID_SUBSET(?, ?)",
			a, b, a, b, b, a).Scan(&union, &difference, &contains))
		set, err := binlog.ParseGTIDSet(a)
		check(t, err)
		other, err := binlog.ParseGTIDSet(b)
		check(t, err)
		both, left := set.Clone(), set.Clone()
		both.Union(other)
		left.Subtract(other)
		got, want := fmt.Sprint(both, left, set.Contains(other)), strings.ReplaceAll(fmt.Sprint(union, " ", difference, " ", contains), "\n", "")
		if got != want {
			r.Fatalf("got %s, and MySQL says %s", got, want)
		}
	})
}
