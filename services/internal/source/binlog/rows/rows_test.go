package rows

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

func TestDecodeEveryType(t *testing.T) {
	f := loadFixture(t, "every-type")
	clear(f.tableMap) // the plan must not depend on it
	var row change.Row
	if _, n, err := whole(t, f.plan, change.Insert).Decode(new(change.Row), &row, slices.Concat(f.image, []byte("next row"))); err != nil || n != len(f.image) {
		t.Fatalf("read %d of %d bytes, with error %v", n, len(f.image), err)
	}
	for i, want := range []string{
		"2024", "-5", "18446744073709551615", "-12345678901.05000000000", "0.1", "1e+21", "258", "",
		"2024-02-29", "-100:00:00.001", "2024-02-29 23:59:58.000007", "2024-02-29 23:59:58.5",
		"\x00\x00\x00\x00\x01\x01" + strings.Repeat("\x00", 19), "€", "é",
		"数😀", "ÿ\x00\x00", "long", "p,r", `{"a": [1, 2.5, "x", null]}`,
	} {
		if got := string(row.Value(i)); got != want || (row.State(i) == change.Null) != (want == "") {
			t.Errorf("column %s is %q in state %d, want %q", f.plan.Columns[i].Name, got, row.State(i), want)
		}
	}
	if got, want := f.plan.MaxLabelBytes(), len("long")+len("p,q,r"); got != want {
		t.Errorf("MaxLabelBytes is %d, want %d", got, want)
	}
}

func TestReadingDoesNotAllocate(t *testing.T) {
	f := loadFixture(t, "every-type")
	var before, after change.Row
	all, first := unhex(t, "ffffff"), unhex(t, "010000")
	watched := slices.Repeat([]bool{true}, len(f.plan.Columns))
	for name, c := range map[string]struct{ after, data []byte }{
		"whole":   {all, slices.Concat(f.image, f.image)},
		"partial": {first, slices.Concat(f.image, unhex(t, "00 7c"))},
	} {
		allocations := testing.AllocsPerRun(10, func() {
			r, err := f.plan.Reader(change.Update, all, c.after, false)
			if err != nil {
				t.Fatal(err)
			}
			_, _, decodeErr := r.Decode(&before, &after, c.data)
			if _, _, err := r.Measure(c.data, watched); err != nil || decodeErr != nil {
				t.Fatal(err, decodeErr)
			}
		})
		if allocations > 0 {
			t.Errorf("a %s row takes %v allocations", name, allocations)
		}
	}
}

func TestCutImagesAreErrors(t *testing.T) {
	f := loadFixture(t, "every-type")
	for size := range len(f.image) {
		cut := f.image[:size]
		_, _, decodeErr := whole(t, f.plan, change.Delete).Decode(new(change.Row), new(change.Row), cut)
		_, _, skipErr := whole(t, f.plan, change.Insert).Measure(cut, nil)
		_, _, updateErr := whole(t, f.plan, change.Update).Measure(slices.Concat(f.image, cut), nil)
		if decodeErr == nil || skipErr == nil || updateErr == nil {
			t.Fatalf("%d of %d bytes give the errors %v, %v and %v", size, len(f.image), decodeErr, skipErr, updateErr)
		}
		if size == len(f.image)-1 && !strings.Contains(decodeErr.Error(), "column `j`") {
			t.Errorf("%q does not name the column", decodeErr)
		}
	}
}

func TestMeasureWatchesColumns(t *testing.T) {
	plan := loadFixture(t, "sysbench").plan
	const before = "00 01000000 02000000 0100 61 00" // 1, 2, 'a', ''
	for _, c := range []struct {
		after   string
		watched []bool
		changed bool
	}{
		{before, []bool{true, true, true, true}, false},
		{"00 09000000 02000000 0100 61 00", nil, false},
		{"00 09000000 02000000 0100 61 00", []bool{true}, true},
		{"00 01000000 09000000 0200 6262 00", []bool{true, false, false, true}, false},
		{"00 01000000 02000000 0100 41 00", []bool{false, false, true}, true},
		{"02 01000000 0100 61 00", []bool{true, false, true, true}, false},
		{"08 01000000 02000000 0100 61", []bool{false, false, false, true}, true},
	} {
		was, is := unhex(t, before), unhex(t, c.after)
		size, changed, err := whole(t, plan, change.Update).Measure(slices.Concat(was, is, was), c.watched)
		if err != nil || size != len(was)+len(is) || changed != c.changed {
			t.Errorf("%s watching %v: got %d, %t, %v", c.after, c.watched, size, changed, err)
		}
	}
}

// tableMapOf builds the map of a table d.t with one column c.
func tableMapOf(tb testing.TB, logged, parameters, optional string) []byte {
	meta := unhex(tb, parameters)
	return slices.Concat(unhex(tb, "016400 017400 01"+logged), []byte{byte(len(meta))}, meta, unhex(tb, "00"+optional))
}

const named = "04020163"

func TestCompileErrors(t *testing.T) {
	for _, c := range []struct{ logged, parameters, optional, want string }{
		{"00", "", named, "table d.t: column `c`: binlog type 0 is a storage format from before MySQL 5.0: rebuild"},
		{"8e", "", named, "column `c`: binlog type 142 is unknown"},
		{"0f", "0900", named + "0303fcff07", "column `c`: collation 2047 is unknown"},
		{"0f", "0900", named, "lacks the character set"},
		{"03", "", named, "lacks the signedness"},
		{"fe", "f701", named + "0a0108", "lacks the labels"},
		{"0a", "01", named, "metadata for more columns"},
		{"f2", "04", named + "03013f", "lacks the vector's dimensions"},
		{"12", "07", named, "cannot have the parameters"},
		{"f6", "0203", named + "010100", "cannot have the parameters"},
		{"fc", "05", named, "cannot have the parameters"},
		{"0a", "", named + "080101", "cannot have column 1 of 1"},
		{"0a", "", "0409", "the table map is damaged"},
	} {
		if _, err := Compile(tableMapOf(t, c.logged, c.parameters, c.optional), false, nil); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("type %s: got %v, want %q", c.logged, err, c.want)
		}
	}
	if _, err := Compile(tableMapOf(t, "03", "", "010100"), false, nil); !errors.Is(err, ErrNoMetadata) {
		t.Errorf("minimal metadata gives %v", err)
	}
}

func TestImpossibleValuesAreErrors(t *testing.T) {
	for name, c := range map[string]struct{ logged, parameters, optional, value string }{
		"NaN":            {"04", "04", "010100", "0000c07f"},
		"month 13":       {"0a", "", "", "a1d10f"},
		"minute 63":      {"13", "00", "", "800fc0"},
		"a negative day": {"12", "00", "", "0000000001"},
		"digit overflow": {"f6", "0200", "010100", "e4"},
		"ENUM label 2":   {"fe", "f701", "0603010161 0a0108", "02"},
		"SET label 2":    {"fe", "f801", "0503010161 0a0108", "02"},
		"JSON type 14":   {"f5", "01", "", "010e"},
	} {
		plan, err := Compile(tableMapOf(t, c.logged, c.parameters, named+c.optional), false, nil)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		var row change.Row
		if _, _, err := whole(t, plan, change.Insert).Decode(new(change.Row), &row, unhex(t, "00"+c.value)); err == nil || !strings.Contains(err.Error(), "column `c`") {
			t.Errorf("%s: got %q with error %v", name, row.Text, err)
		}
	}
}

func TestNameNeedsOnlyTheNames(t *testing.T) {
	tableMap := loadFixture(t, "sysbench").tableMap
	end := bytes.Index(tableMap, []byte("t\x00")) + 2
	if name, err := Name(tableMap[:end]); err != nil || name.String() != "shop.t" {
		t.Errorf("got %v, %v", name, err)
	}
	for size := range end {
		if name, err := Name(tableMap[:size]); err == nil {
			t.Errorf("%d bytes give %v", size, name)
		}
	}
}

func TestFloatsReadAsInJSON(t *testing.T) {
	for _, value := range []float64{0, math.Copysign(0, -1), 0.1, 1<<24 - 1, 1e-6, 9.9e-7, 1e-10, 1e20, 1e21, -math.MaxFloat32, 1e-45} {
		for _, atWidth := range []any{value, float32(value)} {
			stored, _ := binary.Append(nil, binary.LittleEndian, atWidth)
			want, _ := json.Marshal(atWidth)
			if got, err := appendStoredFloat(nil, stored); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%T %s reads %s, with error %v", atWidth, want, got, err)
			}
		}
	}
}
