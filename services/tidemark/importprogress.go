package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tidemark-cdc/tidemark/services/importer"
)

type importProgress struct{ *progressLine }

func newImportProgress(out *os.File) *importProgress { return &importProgress{newProgressLine(out)} }

func (p *importProgress) update(file string, read, total int64) {
	if read == 0 {
		return
	}
	p.show(func(spent time.Duration) string {
		left := time.Duration(float64(spent) * float64(total-read) / float64(read)).Round(time.Second)
		return fmt.Sprintf("%d%% of %.0f MB, %.0f MB/s, %s left: %.32s", 100*read/total, float64(total)/1e6, float64(read)/1e6/spent.Seconds(), left, oneLine(filepath.Base(file)))
	})
}

func (p *importProgress) fileDone(f importer.FileReport) {
	p.erase()
	var outcome string
	switch f.Status {
	case importer.Empty:
		outcome = "no transactions"
	case importer.Later:
		outcome = "begins after --until"
	case importer.Unchanged:
		outcome = "already imported"
	case importer.Continued:
		outcome = fmt.Sprintf("%d more changes, to %s", f.Added, f.LastTime.Format(timeLayout))
	default:
		if outcome = fmt.Sprint(f.Added, " changes"); f.Added > 0 {
			outcome += ", " + f.FirstTime.Format(timeLayout) + " to " + f.LastTime.Format(timeLayout)
		}
	}
	if f.Skipped > 0 {
		outcome += fmt.Sprintf("; left out %d that history had", f.Skipped)
	}
	fmt.Fprintf(p.out, "%s: %s\n", oneLine(f.Path), outcome)
	for _, warning := range f.Warnings {
		fmt.Fprintln(p.out, "  warning:", oneLine(warning))
	}
}
