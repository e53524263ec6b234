package rows

import (
	"encoding/json"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// maxTextPerByte allows for BINARY(n), whose padding takes no room in the log,
// and for the most that compression can save.
const maxTextPerByte = 3 * maxDeflateRatio

func FuzzCompile(f *testing.F) {
	for _, name := range []string{"sysbench", "every-type"} {
		seed := loadFixture(f, name)
		f.Add(seed.tableMap, false, "null", seed.image)
	}
	f.Add(tableMapOf(f, "f2", "04", named+"03013f 0d0101"), false, "null", unhex(f, "00 04000000 0000803f"))
	f.Add(tableMapOf(f, "8c", "02", named+"03013f"), true, "null", unhex(f, "00 0800 89c8aba8181e0000"))
	for _, seed := range []struct{ logged, parameters, column, image string }{
		{"fe", "fe10", `"type": "inet6"`, "00 02 fe80"},
		{"fe", "f801", `"type": "set", "charset": "latin1", "labels": ["a", "b"]`, "00 03"},
		{"0b", "", `"type": "time", "scale": 3`, "00 00b1d81305"},
		{"0c", "", `"type": "datetime", "scale": 6`, "00 0101f350a161f580"},
		{"8d", "2900", `"type": "varchar", "length": 10, "charset": "utf8mb4"`, "00 02 0062"},
	} {
		known := `{"Columns": [{"name": "c", ` + seed.column + `}], "Key": [0]}`
		f.Add(tableMapOf(f, seed.logged, seed.parameters, ""), true, known, unhex(f, seed.image))
	}
	f.Fuzz(func(t *testing.T, tableMap []byte, mariaDB bool, knownText string, data []byte) {
		var known *Known
		if json.Unmarshal([]byte(knownText), &known) != nil {
			return
		}
		plan, err := Compile(tableMap, mariaDB, known)
		if err != nil {
			return
		}
		if _, err := change.NewTable(change.Definition{Columns: plan.Columns, Key: plan.Key}); err != nil {
			t.Fatalf("the plan is not a valid definition: %v", err)
		}
		size := checkReader(t, whole(t, plan, change.Insert), data)
		if size == 0 {
			return
		}
		both, changed, err := whole(t, plan, change.Update).Measure(slices.Repeat(data[:size], 2), slices.Repeat([]bool{true}, plan.Logged))
		if both != 2*size || changed || err != nil {
			t.Fatalf("an update of %d bytes to themselves gives %d, %t, %v", size, both, changed, err)
		}
	})
}

func FuzzReader(f *testing.F) {
	seed := loadFixture(f, "every-type")
	all, last := unhex(f, "ffffff"), unhex(f, "000008")
	edits := unhex(f, "01 01 00 0c000000 00 06 242e615b315d 03 050700") // $.a[1] = 7
	f.Add(uint8(change.Insert), all, all, false, seed.image)
	f.Add(uint8(change.Update), all, last, true, slices.Concat(seed.image, edits))
	f.Add(uint8(change.Update), unhex(f, "010000"), last, true, slices.Concat(unhex(f, "00 7c"), edits))
	f.Fuzz(func(t *testing.T, op uint8, before, after []byte, partialJSON bool, data []byte) {
		if r, err := seed.plan.Reader(change.Op(op), before, after, partialJSON); err == nil {
			checkReader(t, r, data)
		}
	})
}

// checkReader returns the size of the first row, or zero if it cannot be decoded.
func checkReader(t *testing.T, r *Reader, data []byte) int {
	var before, after change.Row
	measured, _, measureErr := r.Measure(data, slices.Repeat([]bool{true}, r.plan.Logged))
	if measureErr == nil && (measured == 0 || r.Inflation(data) > maxDeflateRatio*measured) {
		t.Fatalf("a row has %d bytes", measured)
	}
	beforeSize, afterSize, err := r.Decode(&before, &after, data)
	if err != nil {
		return 0 // only Decode looks inside values, so Measure may have passed
	}
	if measureErr != nil || measured != beforeSize+afterSize {
		t.Fatalf("Decode read %d and %d bytes; Measure read %d, with error %v", beforeSize, afterSize, measured, measureErr)
	}
	for row, l := range map[*change.Row]*layout{&before: r.before, &after: r.after} {
		if l == nil && row.Len() != 0 || l != nil && row.Len() != len(r.plan.Columns) {
			t.Fatalf("a row of %d columns has %d cells", len(r.plan.Columns), row.Len())
		}
		if len(row.Text) > maxTextPerByte*measured+r.plan.MaxLabelBytes() {
			t.Fatalf("%d bytes became %d", measured, len(row.Text))
		}
		for i := range row.Len() {
			if !utf8.Valid(row.Value(i)) {
				t.Fatalf("column %d is not UTF-8: %q", i, row.Value(i))
			}
		}
	}
	return measured
}
