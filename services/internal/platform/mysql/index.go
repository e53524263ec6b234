package mysql

import (
	"fmt"
	"slices"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// CheckIndex finds what moving or compressing files behind the server's back does
// to its index. The server numbers a new file after the highest on disk, so it
// may reuse a number, and a reader that asks by name then skips changes unawares.
func CheckIndex(files []File) run.Findings {
	var found run.Findings
	ordered := orderedFrom(files)
	if ordered > 0 {
		// Dropping only the repeated lines would hide the hole between files that look consecutive.
		found.Fail(fmt.Sprintf("stop the server, delete the first %d lines of its index file (log_bin_index), so that it begins with the last %s, "+
			"and start it again. Do not put moved files back: keep them, and those no longer listed, for tidemark import", ordered, files[ordered].Name),
			"the binary log's index lists %s: file numbers were reused, and reading would skip changes", describeDisorder(files, ordered))
	}
	var empty []string
	afterEmpty := 0
	for i, file := range files {
		if file.Size == 0 {
			empty, afterEmpty = append(empty, file.Name), i+1
		}
	}
	if empty == nil {
		return found
	}
	fix := "put the files back as they were"
	if ordered > 0 {
		fix = "repair the index first"
	} else if afterEmpty < len(files) {
		fix += fmt.Sprintf(", or if capture is past them, run PURGE BINARY LOGS TO %s;", quoteText(files[afterEmpty].Name))
	}
	found.Warn(fix, "the binary log's index has zero-length entries, for files that were moved, compressed or deleted and cannot be read: %s", Some(empty))
	return found
}

// orderedFrom returns where the last run of rising numbers begins.
func orderedFrom(files []File) int {
	for i := len(files) - 1; i > 0; i-- {
		if !(Position{File: files[i-1].Name}).Before(Position{File: files[i].Name}) {
			return i
		}
	}
	return 0
}

func describeDisorder(files []File, ordered int) string {
	var duplicates []string
	seen := make(map[string]int, len(files))
	for _, file := range files {
		if seen[file.Name]++; seen[file.Name] == 2 {
			duplicates = append(duplicates, file.Name)
		}
	}
	if duplicates == nil {
		return files[ordered].Name + " after " + files[ordered-1].Name
	}
	slices.Sort(duplicates)
	return "duplicate entries (" + Some(duplicates) + ")"
}
