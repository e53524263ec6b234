package rows

import (
	"slices"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

func BenchmarkRows(b *testing.B) {
	for _, name := range []string{"sysbench", "every-type"} {
		f := loadFixture(b, name)
		var row change.Row
		var err error
		pair, key := slices.Concat(f.image, f.image), make([]bool, len(f.plan.Columns))
		key[f.plan.Key[0]] = true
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
		measure("Decode", func() { _, err = f.plan.Decode(&row, f.image) })
		measure("Skip", func() { _, err = f.plan.Skip(f.image) })
		measure("SkipUpdate", func() { _, _, _, err = f.plan.SkipUpdate(pair, key) })
		measure("Compile", func() { _, err = Compile(f.tableMap) })
	}
}
