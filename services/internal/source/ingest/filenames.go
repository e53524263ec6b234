package ingest

import (
	"fmt"
	"strings"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// restoreNames gives ordered files the names that their server did, if they
// were renamed. Without GTIDs only names show that no file is missing. A file
// holds just the name of the next, at its end, so this reads whole files, and
// does so only where the names are out of step.
func restoreNames(heads []FileHead) {
	if !seemRenamed(heads) {
		return
	}
	var before ending
	for i := range heads {
		h := &heads[i]
		end := h.ending()
		// The successor's number says nothing where the server began again from 1.
		if next := (FileHead{Name: end.next}); next.Number() > 1 {
			h.Name = numbered(next.Name, next.Number()-1)
		} else if before.rotated && heads[i-1].ServerID == h.ServerID && h.Created-before.time <= 1 {
			h.Name = before.next
		}
		before = end
	}
}

func seemRenamed(heads []FileHead) bool {
	for i := 1; i < len(heads); i++ {
		before, h := &heads[i-1], &heads[i]
		if before.ServerID != h.ServerID || h.Name == nextName(before.Name) {
			continue
		}
		next := before.ending().next
		onlyAHole := (next == "" || next == nextName(before.Name)) && h.Number() > before.Number() && h.Name == numbered(before.Name, h.Number())
		if next != h.Name && !onlyAHole {
			return true
		}
	}
	return false
}

// ending returns what a file's rotate event says, if it can be read that far.
func (h *FileHead) ending() ending {
	file, err := h.open()
	if err != nil {
		return ending{}
	}
	defer file.Close()
	for e := new(binlog.Event); file.Next(e) == nil; {
		if e.Type == binlog.RotateEvent {
			return ending{file: h.Name, next: binlog.NextFile(e), time: e.Timestamp, rotated: true, closed: true}
		}
	}
	return ending{}
}

// open opens the file under the name that its server gave it.
func (h *FileHead) open() (*binlog.File, error) {
	file, err := binlog.OpenFile(h.Path)
	if err == nil {
		file.Place().File = h.Name
	}
	return file, err
}

// numbered returns a file's name with another number.
func numbered(file string, number uint64) string {
	return fmt.Sprintf("%s%06d", file[:strings.LastIndexByte(file, '.')+1], number)
}
