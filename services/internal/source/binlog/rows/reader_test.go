package rows

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// cells spells a row, with a dash for a cell that is absent.
func cells(row *change.Row) string {
	texts := make([]string, row.Len())
	for i := range texts {
		texts[i] = [...]string{change.Value: string(row.Value(i)), change.Null: "NULL", change.Absent: "-"}[row.State(i)]
	}
	return strings.Join(texts, " ")
}

func TestPartialImages(t *testing.T) {
	plan := loadFixture(t, "sysbench").plan // id, k, c and pad
	for _, c := range []struct {
		op                  change.Op
		before, after, data string
		wantBefore, want    string
		keyChanged          bool
	}{
		{change.Insert, "", "09", "02 01000000", "", "1 - - NULL", false},
		{change.Insert, "", "f0", "00", "", "- - - -", false},
		{change.Delete, "01", "", "00 01000000", "1 - - -", "", false},
		{change.Update, "01", "02", "00 01000000 00 05000000", "1 - - -", "1 5 - -", false},
		{change.Update, "01", "03", "00 01000000 00 01000000 05000000", "1 - - -", "1 5 - -", false},
		{change.Update, "01", "01", "00 01000000 00 02000000", "1 - - -", "2 - - -", true},
		{change.Update, "02", "01", "00 05000000 00 01000000", "- 5 - -", "1 5 - -", true},
		{change.Update, "02", "01", "00 05000000 01", "- 5 - -", "NULL 5 - -", true},
		{change.Update, "ff", "04", "02 01000000 010061 0162 01", "1 NULL a b", "1 NULL NULL b", false},
	} {
		beforeBits, afterBits, data := unhex(t, c.before), unhex(t, c.after), unhex(t, c.data)
		r, err := plan.Reader(c.op, beforeBits, afterBits, false)
		if err != nil {
			t.Fatal(err)
		}
		clear(beforeBits) // the reader must not depend on them
		clear(afterBits)
		var before, after change.Row
		before.AddNull()
		after.AddNull()
		if _, _, err := r.Decode(&before, &after, data); err != nil || cells(&before) != c.wantBefore || cells(&after) != c.want {
			t.Errorf("%s: got %q and %q with error %v, want %q and %q", c.data, cells(&before), cells(&after), err, c.wantBefore, c.want)
		}
		if size, changed, err := r.Measure(data, []bool{true}); err != nil || size != len(data) || changed != c.keyChanged {
			t.Errorf("%s: Measure gives %d, %t, %v", c.data, size, changed, err)
		}
	}
}

func TestImpossibleBitmapsAreErrors(t *testing.T) {
	plan := loadFixture(t, "sysbench").plan
	for _, c := range []struct {
		op            change.Op
		before, after string
	}{{change.Delete, "f0", ""}, {change.Update, "00", "00"}, {change.Insert, "", "ffff"}, {change.Update, "", "ff"}, {change.DDL, "ff", "ff"}} {
		if _, err := plan.Reader(c.op, unhex(t, c.before), unhex(t, c.after), false); err == nil {
			t.Errorf("%v of %q and %q gives no error", c.op, c.before, c.after)
		}
	}
}

func TestAnUnchangedCellKeepsItsExactValue(t *testing.T) {
	plan, err := Compile(tableMapOf(t, "f5", "04", named), false, nil)
	if err != nil {
		t.Fatal(err)
	}
	const decimal = "00 07000000 0ff60402018105"
	for name, c := range map[string]struct{ bitmap, after string }{"left out": {"00", "00"}, "with no edits": {"01", "01 01 00 00000000"}} {
		r, err := plan.Reader(change.Update, nil, unhex(t, c.bitmap), true)
		if err != nil {
			t.Fatal(err)
		}
		var before, after change.Row
		data := unhex(t, decimal+c.after)
		if _, _, err := r.Decode(&before, &after, data); err != nil || cells(&after) != "1.5" || len(after.Exact()) != 1 {
			t.Errorf("%s: got %q and %v, with error %v", name, cells(&after), after.Exact(), err)
		}
		if _, changed, err := r.Measure(data, []bool{true}); changed || err != nil {
			t.Errorf("%s: Measure gives %t, %v", name, changed, err)
		}
	}
}

func TestALargeValueGrowsItsRowOnce(t *testing.T) {
	const size = 8 << 20
	jsonString := func(unit string) []byte {
		return append(binary.AppendUvarint([]byte{0x0C}, size), bytes.Repeat([]byte(unit), size/len(unit))...)
	}
	for name, c := range map[string]struct {
		logged, charset string
		value           []byte
	}{
		"ASCII":        {"fc", "03012d", bytes.Repeat([]byte("a"), size)},
		"bytes":        {"fc", "03013f", bytes.Repeat([]byte("a\xff"), size/2)},
		"gbk":          {"fc", "03011c", bytes.Repeat([]byte("a\xca\xfd"), size/3)},
		"escaped JSON": {"f5", "", jsonString("abc\n")},
	} {
		// The large column is followed by a DATE, and then by another large one.
		tableMap := unhex(t, "016400 017400 03"+c.logged+"0a"+c.logged+"02 0404 00 0406016101620163"+strings.Replace(c.charset, "0301", "0201", 1))
		plan, err := Compile(tableMap, false, nil)
		if err != nil {
			t.Fatal(err)
		}
		value := append(binary.LittleEndian.AppendUint32(nil, uint32(len(c.value))), c.value...)
		data := slices.Concat([]byte{0}, value, unhex(t, "5dd00f"), value, unhex(t, "00 5dd00f"))
		r, err := plan.Reader(change.Update, nil, []byte{0x02}, false)
		if err != nil {
			t.Fatal(err)
		}
		var before, after change.Row
		var start, end runtime.MemStats
		runtime.ReadMemStats(&start)
		_, _, err = r.Decode(&before, &after, data)
		runtime.ReadMemStats(&end)
		text, allocated := len(before.Text)+len(after.Text), int(end.TotalAlloc-start.TotalAlloc)
		if err != nil || text < 4*size || allocated > text+text/10 {
			t.Errorf("%s: %d bytes of text took %d, with error %v", name, text, allocated, err)
		}
	}
}
