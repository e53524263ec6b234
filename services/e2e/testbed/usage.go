package testbed

import (
	"fmt"
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what a process has used since it started, without its children.
type Usage struct {
	CPU     time.Duration
	PeakRSS uint64 // bytes
}

// Usage measures the process, which must still be running: the peak that the
// kernel reports for a finished child includes its parent's memory.
func (p *Process) Usage() (Usage, error) { return UsageOf(p.PID()) }

// UsageOf measures a running process. It works on Linux only.
func UsageOf(pid int) (Usage, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return Usage{}, fmt.Errorf("measuring needs Linux and a running process: %w", err)
	}
	stat, err := proc.Stat()
	if err != nil {
		return Usage{}, err
	}
	status, err := proc.NewStatus()
	if err != nil {
		return Usage{}, err
	}
	return Usage{CPU: time.Duration(stat.CPUTime() * float64(time.Second)), PeakRSS: status.VmHWM}, nil
}
