package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// OrderFiles returns the binlogs that paths name, or that are in the folders it
// names, in the order in which they were written. Of copies of one file it
// returns the longest.
func OrderFiles(paths []string) ([]FileHead, error) {
	var heads []FileHead
	for _, path := range paths {
		found, err := headsAt(path)
		if err != nil {
			return nil, err
		}
		heads = append(heads, found...)
	}
	heads = orderHeads(withoutCopies(heads))
	restoreNames(heads)
	return heads, nil
}

func headsAt(path string) ([]FileHead, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.Mode().IsRegular():
		head, err := readFileHead(path)
		return []FileHead{head}, err
	case !info.IsDir():
		return nil, fmt.Errorf("%s is a pipe or a device, and a binlog must be read more than once: save it to a file first", path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var heads []FileHead
	for _, entry := range entries {
		inside := filepath.Join(path, entry.Name())
		if info, err := os.Stat(inside); err == nil && !info.Mode().IsRegular() {
			continue
		}
		head, err := readFileHead(inside)
		if errors.Is(err, binlog.ErrNotBinlog) {
			continue
		}
		if err != nil {
			return nil, err
		}
		heads = append(heads, head)
	}
	return heads, nil
}

func withoutCopies(heads []FileHead) (kept []FileHead) {
	places := map[string]int{}
	for _, h := range heads {
		identity := h.Identity()
		if h.Empty {
			identity += h.Name
		}
		if at, seen := places[identity]; !seen {
			places[identity], kept = len(kept), append(kept, h)
		} else if h.Path != kept[at].Path && soundLength(h.Path) > soundLength(kept[at].Path) {
			kept[at] = h
		}
	}
	return kept
}

// soundLength returns how far a file can be read, which its size on disk does not tell.
func soundLength(path string) uint64 {
	file, err := binlog.OpenFile(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	for e := new(binlog.Event); err == nil; {
		err = file.Next(e)
	}
	return file.Place().Offset
}

// orderHeads sorts by time, and then lets GTIDs correct the clock. They relate
// only some pairs of files, so they cannot be part of the comparison.
func orderHeads(heads []FileHead) []FileHead {
	slices.SortStableFunc(heads, func(a, b FileHead) int {
		return cmp.Or(cmp.Compare(a.begins(), b.begins()), cmp.Compare(a.Created, b.Created), cmp.Compare(a.Number(), b.Number()))
	})
	var ordered []FileHead
	for _, h := range heads {
		if !h.Empty {
			at := len(ordered)
			for at > 0 && h.precedes(&ordered[at-1]) {
				at--
			}
			ordered = slices.Insert(ordered, at, h)
		}
	}
	for _, h := range heads {
		if h.Empty {
			at := len(ordered)
			for at > 0 && h.emptyPrecedes(&ordered[at-1]) {
				at--
			}
			ordered = slices.Insert(ordered, at, h)
		}
	}
	return ordered
}

// precedes reports whether GTIDs put h before a file that seems no later.
func (h *FileHead) precedes(other *FileHead) bool {
	// A later file that follows no GTID marks a reset, after which they are used again.
	reset := h.Previous.Empty() && h.begins() > other.begins()
	return !reset && other.Previous.Has(h.First.GTID) && other.Previous.Contains(h.Previous)
}

// emptyPrecedes places a file that has no commit to go by.
func (h *FileHead) emptyPrecedes(other *FileHead) bool {
	switch {
	case h.Created != other.Created:
		return h.Created < other.Created
	case !other.First.GTID.Anonymous():
		return !h.Previous.Has(other.First.GTID)
	case !h.Previous.Contains(other.Previous):
		return true
	default:
		return other.Previous.Contains(h.Previous) && h.Number() < other.Number()
	}
}
