package ingest

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

func TestFilesAreOrderedByContentWhateverOrderTheyComeIn(t *testing.T) {
	const u, v = "11111111-1111-1111-1111-111111111111:", "22222222-2222-2222-2222-222222222222:"
	// A file with no commit time is empty.
	file := func(name string, created uint32, commit change.Micros, previous, first string) FileHead {
		h := FileHead{Name: name, Created: created, Empty: commit == 0, First: binlog.Commit{Immediate: commit}}
		var err error
		if h.Previous, err = binlog.ParseGTIDSet(previous); err == nil && first != "" {
			h.First.GTID, err = binlog.ParseGTID(first)
		}
		if err != nil {
			t.Fatal(err)
		}
		return h
	}
	for name, want := range map[string][]FileHead{
		"numbers used again": {file("b.2", 10, 10e6+1, "", ""), file("b.1", 10, 10e6+2, "", ""), file("c.1", 12, 12e6, "", "")},
		"a seventh digit":    {file("b.999999", 10, 10e6, "", ""), file("b.1000000", 10, 10e6, "", "")},
		"the clock set back": {file("b.3", 50, 50e6, u+"1-4", u+"5"), file("b.2", 20, 20e6, u+"1-8", u+"9"), file("b.1", 10, 10e6, u+"1-9", u+"10")},
		"a reset": {
			file("b.57", 10, 10e6, u+"1-500", u+"501"), file("b.58", 20, 20e6, u+"1-600", u+"601"),
			file("b.1", 30, 30e6, "", u+"1"), file("b.2", 40, 40e6, u+"1-7", u+"8"),
		},
		"two servers": {file("a.9", 10, 10e6, u+"1-4", u+"5"), file("b.1", 20, 20e6, "", v+"1"), file("a.10", 30, 30e6, u+"1-6", u+"7")},
		"whole seconds": {
			file("b.3", 10, 10e6, "", "0-1-1"), file("b.2", 10, 10e6, "0-1-4", "0-1-5"), file("b.1", 10, 10e6, "0-1-5", "0-1-6"),
		},
		"empty files by GTID": {
			file("b.5", 10, 0, "", ""), file("b.4", 10, 10e6+5, "", u+"1"), file("b.3", 10, 0, u+"1", ""),
			file("b.2", 10, 10e6+9, u+"1", u+"2"), file("b.1", 11, 0, u+"1-2", ""),
		},
		"empty files by number": {file("b.1", 10, 10e6+5, "", ""), file("b.2", 10, 0, "", ""), file("b.3", 10, 0, "", ""), file("b.4", 10, 10e6+9, "", "")},
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			names := func(heads []FileHead) (list []string) {
				for _, h := range heads {
					list = append(list, h.Name)
				}
				return list
			}
			if got := names(orderHeads(rapid.Permutation(want).Draw(t, "given"))); !slices.Equal(got, names(want)) {
				t.Fatalf("got %v, want %v", got, names(want))
			}
		}))
	}
}
