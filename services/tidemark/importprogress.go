package main

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/tidemark-cdc/tidemark/services/importer"
)

const eraseLine = "\r\x1b[K"

// importProgress keeps one live line on a terminal, and writes a line now and
// then to anything else.
type importProgress struct {
	out    *os.File
	live   bool
	period time.Duration

	mu             sync.Mutex
	started, shown time.Time
	onScreen       bool
}

func newImportProgress(out *os.File) *importProgress {
	p := &importProgress{out: out, live: isTerminal(out) && os.Getenv("TERM") != "dumb", period: 5 * time.Second, started: time.Now()}
	if p.shown = p.started; p.live {
		p.period = 100 * time.Millisecond
	}
	return p
}

func (p *importProgress) update(file string, read, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.shown) < p.period || read == 0 {
		return
	}
	p.shown = time.Now()
	spent := p.shown.Sub(p.started).Seconds()
	left := time.Duration(spent * float64(total-read) / float64(read) * float64(time.Second)).Round(time.Second)
	line := fmt.Sprintf("%d%% of %.0f MB, %.0f MB/s, %s left: %.32s", 100*read/total, float64(total)/1e6, float64(read)/1e6/spent, left, oneLine(filepath.Base(file)))
	if p.onScreen = p.live; p.live {
		fmt.Fprint(p.out, eraseLine, line)
	} else {
		fmt.Fprintln(p.out, line)
	}
}

func (p *importProgress) erase() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.onScreen {
		fmt.Fprint(p.out, eraseLine)
		p.onScreen = false
	}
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
