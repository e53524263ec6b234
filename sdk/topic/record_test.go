package topic_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

// cells makes a row, in which ? is absent.
func cells(texts ...string) (row change.Row) {
	for _, text := range texts {
		if text == "?" {
			row.AddAbsent()
		} else {
			row.AddValue([]byte(text))
		}
	}
	return row
}

func TestKeysNameTheRowAsFarAsTheLogDoes(t *testing.T) {
	table, err := change.NewTable(change.Definition{
		Name: change.Name{Database: "shop", Table: "t"}, Shard: change.Name{Database: "shop_03", Table: "t_017"},
		Columns: []change.Column{{Name: "a"}, {Name: "b"}, {Name: "v"}}, Key: []int{0, 1},
	})
	if err != nil {
		t.Fatal(err)
	}
	keyOf := func(c change.Change) string {
		c.Table = table
		return string(topic.AppendKey(nil, topic.KeyPrefix("eu", table), c.AppendKey(nil)))
	}
	for _, c := range []struct {
		change.Change
		want string
	}{
		{change.Change{Op: change.Insert, After: cells("1", "2", "?")}, `,"1","2"]`},
		{change.Change{Op: change.Insert, After: cells("1", "?", "x")}, `]`},
		{change.Change{Op: change.Update, Before: cells("1", "2", "?"), After: cells("?", "?", "x")}, `,"1","2"]`},
		{change.Change{Op: change.Update, Before: cells("1", "2", "?"), After: cells("?", "2", "x")}, `,"1","2"]`},
		{change.Change{Op: change.Update, Before: cells("?", "2", "y"), After: cells("?", "?", "x")}, `]`},
		{change.Change{Op: change.Delete, Before: cells("1", "2", "?")}, `,"1","2"]`},
	} {
		if got := keyOf(c.Change); got != `["eu","shop_03","t_017"`+c.want {
			t.Errorf("%+v has the key %s", c.Change, got)
		}
	}
	long := strings.Repeat("k", 50_000)
	one, other := keyOf(change.Change{Op: change.Insert, After: cells(long, "1", "")}), keyOf(change.Change{Op: change.Insert, After: cells(long, "2", "")})
	if len(one) > 200 || one == other || !json.Valid([]byte(one)) {
		t.Errorf("long keys become %.300s and %.300s", one, other)
	}
}

func FuzzParseOverflow(f *testing.F) {
	const n = topic.Namespace("cdc")
	sound := topic.Overflow{Topic: n.Overflow("shop"), FirstOffset: 4, LastOffset: 6, Pieces: 3, Bytes: 3000, XXH3: topic.Checksum(1)}
	if got, err := n.ParseOverflow(sound.JSON()); got != sound || err != nil {
		f.Fatalf("%s reads as %v: %v", sound.JSON(), got, err)
	}
	for _, change := range [][2]string{{"", ""}, {"-overflow.", "-state."}, {"shop", "a b"}, {".shop", ""}, {".shop", "."}, {`"pieces":3`, `"pieces":4`}, {":6", ":9223372036854775807"}} {
		f.Add([]byte(strings.Replace(string(sound.JSON()), change[0], change[1], 1)))
	}
	f.Fuzz(func(t *testing.T, header []byte) {
		o, err := n.ParseOverflow(header)
		if err != nil {
			return
		}
		database, inside := strings.CutPrefix(o.Topic, "cdc-overflow.")
		if o.Topic != "cdc-overflow" && (!inside || database == "" || strings.ContainsAny(database, " ./")) || o.Pieces < 1 || o.Pieces > o.LastOffset+1-o.FirstOffset {
			t.Fatalf("%s was accepted", header)
		}
	})
}
