package rows

import (
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// maxTextPerByte allows for BINARY(n), whose padding takes no room in the log.
const maxTextPerByte = 1024

func FuzzCompile(f *testing.F) {
	for _, name := range []string{"sysbench", "every-type"} {
		seed := loadFixture(f, name)
		f.Add(seed.tableMap, seed.image)
	}
	f.Add(tableMapOf(f, "f2", "04", named+"03013f 0d0101"), unhex(f, "00 04000000 0000803f"))
	f.Fuzz(func(t *testing.T, tableMap, data []byte) {
		plan, err := Compile(tableMap)
		if err != nil {
			return
		}
		if _, err := change.NewTable(change.Definition{Columns: plan.Columns, Key: plan.Key}); err != nil {
			t.Fatalf("the plan is not a valid definition: %v", err)
		}
		checkReadersAgree(t, plan, data)
	})
}

func FuzzDecode(f *testing.F) {
	seed := loadFixture(f, "every-type")
	f.Add(seed.image)
	f.Fuzz(func(t *testing.T, data []byte) { checkReadersAgree(t, seed.plan, data) })
}

func checkReadersAgree(t *testing.T, plan *Plan, data []byte) {
	var row change.Row
	skipped, skipErr := plan.Skip(data)
	decoded, err := plan.Decode(&row, data)
	if err != nil {
		return // only Decode looks inside values, so Skip may have passed
	}
	if skipErr != nil || skipped != decoded || row.Len() != len(plan.Columns) {
		t.Fatalf("Decode read %d cells from %d bytes; Skip read %d bytes, with error %v", row.Len(), decoded, skipped, skipErr)
	}
	if len(row.Text) > maxTextPerByte*decoded+plan.MaxLabelBytes() {
		t.Fatalf("%d bytes became %d", decoded, len(row.Text))
	}
	for i := range row.Len() {
		if !utf8.Valid(row.Value(i)) {
			t.Fatalf("column %d is not UTF-8: %q", i, row.Value(i))
		}
	}
	before, after, changed, err := plan.SkipUpdate(slices.Repeat(data[:decoded], 2), slices.Repeat([]bool{true}, row.Len()))
	if before != decoded || after != decoded || changed || err != nil {
		t.Fatalf("an update of %d bytes to themselves gives %d, %d, %t, %v", decoded, before, after, changed, err)
	}
}
