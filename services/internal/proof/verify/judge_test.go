package verify

import (
	"fmt"
	"maps"
	"os"
	"testing"

	"pgregory.net/rapid"
)

// judged gives records to a spill that is far too small, and returns what differs by key or hash.
func judged(t interface{ Fatal(...any) }, keyed bool, atOnce int, records ...[]record) map[string]Kind {
	s := spill{limit: 64 * atOnce}
	defer s.close()
	for _, some := range records {
		for _, r := range some {
			if err := s.add(r); err != nil {
				t.Fatal(err)
			}
		}
	}
	found := map[string]Kind{}
	err := eachUnequal(&s, atOnce, func(record) bool { return true }, func(tally *tally, key string, hash uint64) error {
		if kind, _ := tally.judge(keyed); kind != lagged && keyed {
			found[key] = kind
		} else if kind != lagged {
			found[fmt.Sprint(hash)] = kind
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

// Each row goes through some versions. MySQL is read at any of them, and the mirror at that or a later one.
func TestLagIsNeverADifferenceAndNeverHidesOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var source, current, changes []record
		want := map[string]Kind{}
		for n := range rapid.IntRange(1, 20).Draw(t, "rows") {
			key := []byte(fmt.Sprint(n))
			versions := rapid.SliceOfN(rapid.Uint64Range(0, 3), 1, 6).Draw(t, "versions") // zero is no row
			everAbsent := versions[0] == 0
			for gsn := 1; gsn < len(versions); gsn++ {
				if everAbsent = everAbsent || versions[gsn] == 0; versions[gsn-1] != 0 {
					changes = append(changes, record{kind: removed, key: key, hash: versions[gsn-1], gsn: uint64(gsn)})
				}
				if versions[gsn] != 0 {
					changes = append(changes, record{kind: added, key: key, hash: versions[gsn], gsn: uint64(gsn)})
				}
			}
			readAt := rapid.IntRange(0, len(versions)-1).Draw(t, "read at")
			read, mirrored := versions[readAt], versions[rapid.IntRange(readAt, len(versions)-1).Draw(t, "mirrored at")]
			switch damage := rapid.IntRange(0, 3).Draw(t, "damage"); {
			case damage == 1 && mirrored == 0:
				read, want[string(key)] = 9, MissingRow
			case damage == 1:
				read, want[string(key)] = 9, DifferentRow
			case damage == 2 && !everAbsent:
				read, want[string(key)] = 0, ExtraRow
			}
			if read != 0 {
				source = append(source, record{kind: inSource, key: key, hash: read})
			}
			if mirrored != 0 {
				current = append(current, record{kind: inMirror, key: key, hash: mirrored})
			}
		}
		if got := judged(t, true, 2, source, current, changes); !maps.Equal(got, want) {
			t.Fatalf("found %v, want %v", got, want)
		}
	})
}

func TestRowsWithNoKeyAreCounted(t *testing.T) {
	rows := func(kind recordKind, hashes ...uint64) (records []record) {
		for _, hash := range hashes {
			records = append(records, record{kind: kind, hash: hash})
		}
		return records
	}
	got := judged(t, false, 2, rows(inSource, 1, 1, 1, 3, 4, 4, 6), rows(inMirror, 1, 2, 2, 3, 3, 4, 5, 5, 6), rows(added, 3, 5), rows(removed, 4, 1))
	if want := map[string]Kind{"1": MissingRow, "2": ExtraRow, "5": ExtraRow}; !maps.Equal(got, want) {
		t.Errorf("found %v, want %v", got, want)
	}
}

func TestEveryRowCanDifferBeyondWhatMemoryHolds(t *testing.T) {
	const rows = 50_000
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	var source, current []record
	for n := range uint64(rows) {
		key := []byte(fmt.Sprint(n))
		source, current = append(source, record{kind: inSource, key: key, hash: n}), append(current, record{kind: inMirror, key: key, hash: n + 1})
	}
	if got := judged(t, true, 100, source, current); len(got) != rows {
		t.Errorf("%d of %d rows differ", len(got), rows)
	}
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("%v is left behind", left)
	}
}
