// Package testbed starts real MySQL, Kafka and ClickHouse servers and Tidemark's
// own binary on loopback, for tests, the demo and benchmarks.
//
// Servers that are missing are installed into the user's cache folder. A context
// limits only a start: a server runs until it is stopped or this process ends.
// A program that starts ClickHouse must first call embedded.RunChildIfAsked.
package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

const (
	startTimeout = 2 * time.Minute
	stopTimeout  = time.Minute
)

// ProcessOptions describes a child process.
type ProcessOptions struct {
	Path string
	Args []string
	// Env has KEY=value pairs to add to our environment. Our own TIDEMARK_*
	// variables are not passed on, so that a developer's settings change no test.
	Env []string
	// LogFile receives standard output and error, after what it already holds.
	// Without one, both go to our standard output.
	LogFile string
}

// Process is a running or finished child.
type Process struct {
	cmd      *exec.Cmd
	logFile  string
	logStart int64
	done     chan struct{}
}

// StartProcess starts a child that, on Linux, dies when this process does.
func StartProcess(options ProcessOptions) (*Process, error) {
	log, logStart := os.Stdout, int64(0)
	if options.LogFile != "" {
		var err error
		if log, logStart, err = openLog(options.LogFile); err != nil {
			return nil, fmt.Errorf("open the log of %s: %w", options.Path, err)
		}
		defer log.Close()
	}

	cmd := exec.Command(options.Path, options.Args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "TIDEMARK_") })
	cmd.Env = append(cmd.Env, options.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	// Its own process group spares it Ctrl-C, so that we choose the order of stopping.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)

	p := &Process{cmd: cmd, logFile: options.LogFile, logStart: logStart, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The "parent" whose death kills the child is this thread, so keep it alive.
		runtime.LockOSThread()
		defer close(p.done)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the outcome stays in cmd.ProcessState
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func openLog(path string) (log *os.File, size int64, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, 0, err
	}
	if info, err := os.Stat(path); err == nil {
		size = info.Size()
	}
	log, err = os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	return log, size, err
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed when the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exited reports whether the process has exited.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Signal sends a signal, such as SIGSTOP or SIGCONT.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Kill is kill -9. It returns when the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.done
}

// Stop sends SIGTERM and returns an error unless the process then exits with 0.
func (p *Process) Stop() error {
	p.terminate()
	if !p.cmd.ProcessState.Success() {
		return p.Explain(fmt.Errorf("ended with %s", p.cmd.ProcessState))
	}
	return nil
}

func (p *Process) terminate() {
	_ = p.Signal(syscall.SIGTERM)
	_ = p.Signal(syscall.SIGCONT)
	select {
	case <-p.done:
	case <-time.After(stopTimeout):
		p.Kill()
	}
}

// Wait waits for the process and returns its exit code, -1 if a signal ended it.
func (p *Process) Wait(ctx context.Context) (int, error) {
	select {
	case <-p.done:
		return p.cmd.ProcessState.ExitCode(), nil
	case <-ctx.Done():
		return 0, p.Explain(fmt.Errorf("still running: %w", context.Cause(ctx)))
	}
}

// Await calls probe until it returns nil, the process exits or ctx ends. Its
// error quotes the end of the process's log.
func (p *Process) Await(ctx context.Context, probe func(context.Context) error) error {
	if err := host.Await(ctx, p.done, probe); err != nil {
		return p.Explain(err)
	}
	return nil
}

// Log returns what this process has written so far.
func (p *Process) Log() string {
	output, err := os.ReadFile(p.logFile)
	if err != nil {
		return err.Error()
	}
	return string(output[min(p.logStart, int64(len(output))):])
}

// Explain adds the name of the process and the end of its log to an error.
func (p *Process) Explain(err error) error {
	return fmt.Errorf("%s: %w; %s ends:\n%s", filepath.Base(p.cmd.Path), err, p.logFile, host.Tail(p.Log()))
}

// StartServer starts a process and waits until probe succeeds.
func StartServer(ctx context.Context, options ProcessOptions, probe func(context.Context) error) (*Process, error) {
	p, err := StartProcess(options)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := p.Await(ctx, probe); err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

// FreeAddr returns an unused loopback host:port, never the same one twice.
func FreeAddr() (string, error) {
	port, err := host.FreePort()
	return host.Loopback(port), err
}

// serverDir creates a server's folder and returns its absolute path.
func serverDir(dir string) (string, error) {
	if dir == "" {
		return "", errors.New("the server needs a folder: set Dir")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return filepath.Abs(dir)
}
