package rows

import (
	"slices"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

func BenchmarkRows(b *testing.B) {
	for _, name := range []string{"sysbench", "every-type"} {
		f := loadFixture(b, name)
		var before, after change.Row
		var err error
		pair, key := slices.Concat(f.image, f.image), make([]bool, len(f.plan.Columns))
		key[f.plan.Key[0]] = true
		inserts, updates := whole(b, f.plan, change.Insert), whole(b, f.plan, change.Update)
		some := slices.Repeat([]byte{1}, bitmapBytes(f.plan.Logged))
		measure := func(operation string, once func()) {
			b.Run(name+"/"+operation, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if once(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		measure("Decode", func() { _, _, err = inserts.Decode(&before, &after, f.image) })
		measure("Measure", func() { _, _, err = inserts.Measure(f.image, nil) })
		measure("MeasureUpdate", func() { _, _, err = updates.Measure(pair, key) })
		measure("PartialReader", func() { _, err = f.plan.Reader(change.Update, some, some, false) })
		measure("Compile", func() { _, err = Compile(f.tableMap, false, nil) })
	}
}
