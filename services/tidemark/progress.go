package main

import (
	"fmt"
	"os"
	"sync"
	"time"
)

const eraseLine = "\r\x1b[K"

// progressLine keeps one live line on a terminal, and writes a line now and
// then to anything else.
type progressLine struct {
	out    *os.File
	live   bool
	period time.Duration

	mu             sync.Mutex
	started, shown time.Time
	onScreen       bool
}

func newProgressLine(out *os.File) *progressLine {
	p := &progressLine{out: out, live: isTerminal(out) && os.Getenv("TERM") != "dumb", period: 5 * time.Second, started: time.Now()}
	if p.shown = p.started; p.live {
		p.period = 100 * time.Millisecond
	}
	return p
}

// show asks for the line only when one is due.
func (p *progressLine) show(line func(spent time.Duration) string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.shown) < p.period {
		return
	}
	p.shown = time.Now()
	text := line(p.shown.Sub(p.started))
	if p.onScreen = p.live; p.live {
		fmt.Fprint(p.out, eraseLine, text)
	} else {
		fmt.Fprintln(p.out, text)
	}
}

func (p *progressLine) erase() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.onScreen {
		fmt.Fprint(p.out, eraseLine)
		p.onScreen = false
	}
}
