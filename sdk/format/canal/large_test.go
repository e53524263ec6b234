package canal_test

import (
	"bytes"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format/canal"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

func TestAStubIsNoRowAndSaysWhichChangeItStandsFor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, overflow := drawChange(t, 1), topic.Overflow{Topic: "cdc-overflow.shop", FirstOffset: 3, LastOffset: 5, Pieces: 2, Bytes: 9, XXH3: topic.Checksum(7)}
		key := topic.AppendKey(nil, topic.KeyPrefix(c.Source, c.Table), c.AppendKey(nil))
		stub := new(canal.Encoder).AppendStub(nil, c, key, overflow.JSON(), 1)
		flat := readFlat(t, stub, c)
		if m := flat.Tidemark; flat.isStockRow() || flat.IsDDL || flat.Data != nil || m.Op != c.Op.String() || m.Overflow != overflow || string(m.Key) != string(key) {
			t.Fatalf("the stub is %s", stub)
		}
		for _, table := range []*change.Table{c.Table, nil} {
			if new(canal.Decoder).Decode(new(change.Change), stub, table) == nil {
				t.Fatalf("%s was taken for a change", stub)
			}
		}
	})
}

// enlarge gives a row a value that is hashed, spilled and read in several steps.
func enlarge(t *rapid.T, row *change.Row) {
	var large change.Row
	for i := range row.Len() {
		if large.Text = append(large.Text, row.Value(i)...); row.State(i) != change.Value {
			large.AddFrom(row, i)
			continue
		}
		size := rapid.SampledFrom([]int{0, 0, 32 << 10, 100_000, 300_000}).Draw(t, "size")
		unit := rapid.SampledFrom([]string{"a", "é\x00", "\\u\"\n"}).Draw(t, "unit")
		large.AddValue([]byte(strings.Repeat(unit, size/len(unit))))
	}
	for _, e := range row.Exact() {
		large.AddExact(e.Column, strings.Repeat(e.Stored, 40_000))
	}
	*row = large
}

func TestStreamingGivesTheSameMessageAndSums(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawChange(t, 1)
		enlarge(t, &c.Before)
		enlarge(t, &c.After)
		var streamed []byte
		new(canal.Encoder).Stream(func(part []byte) {
			if streamed = append(streamed, part...); len(part) > 200_000 {
				t.Fatalf("a part has %d bytes", len(part))
			}
		}, c, 1798761601005000)
		if !bytes.Equal(streamed, encode(new(canal.Encoder), c)) {
			t.Fatal("the messages differ")
		}
		var got change.Change
		table := c.Table
		if c.Op.IsNotice() {
			table = nil
		}
		if err := new(canal.Decoder).Decode(&got, streamed, table); err != nil {
			t.Fatal(err)
		}
		var images change.Images
		images.Render(&got)
		var captured, loaded topic.Tally
		captured.AddLarge(c)
		loaded.Add(&got, &images)
		if captured != loaded {
			t.Fatalf("the tallies are %v and %v", captured, loaded)
		}
	})
}
