package notify

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.uber.org/zap"
)

const (
	maxLineBytes = 64 << 10
	// exitTime is how long a worker has to end once its input has.
	exitTime = 5 * time.Second
)

// harmless are the variables that every worker inherits, beside those of the locale.
// All others are kept back, since any can hold a secret that the settings refer to.
var harmless = []string{"PATH", "HOME", "USER", "LANG", "TZ", "TMPDIR"}

// worker is a receiver that runs a child, and starts another after any mishap.
type worker struct {
	*Worker
	log   *zap.Logger
	child *child
}

type child struct {
	cmd     *exec.Cmd
	in, out *os.File
	replies *bufio.Reader
	exited  chan struct{}
}

func (w *worker) environment() []string {
	// Never nil, which would mean all of ours.
	return append([]string{}, slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains(harmless, name) && !strings.HasPrefix(name, "LC_") && !slices.Contains(w.PassEnv, name)
	})...)
}

// start uses pipes of our own, as those of exec have no deadlines.
func (w *worker) start() (*child, error) {
	stdin, in, inErr := os.Pipe()
	out, stdout, outErr := os.Pipe()
	logged, stderr, logErr := os.Pipe()
	defer closeAll(stdin, stdout, stderr)
	cmd := exec.Command(w.Command[0], w.Command[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = w.environment(), stdin, stdout, stderr
	// A group of its own spares it Ctrl-C while the last batch is sent, and lets its children be ended with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	err := errors.Join(inErr, outErr, logErr)
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		closeAll(in, out, logged)
		return nil, err
	}
	c := &child{cmd, in, out, bufio.NewReaderSize(out, maxLineBytes), make(chan struct{})}
	go w.relay(logged)
	go func() {
		_ = cmd.Wait() // the outcome stays in ProcessState
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		close(c.exited)
	}()
	return c, nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // nothing is buffered
	}
}

func (w *worker) relay(stderr *os.File) {
	defer stderr.Close()
	lines := bufio.NewReaderSize(stderr, maxLineBytes)
	for line, _, err := lines.ReadLine(); err == nil; line, _, err = lines.ReadLine() {
		w.log.Info("the worker says", zap.ByteString("text", line))
	}
}

func (w *worker) send(ctx context.Context, m message) answer {
	// One that has ended while idle says nothing about this batch.
	if w.child != nil && w.child.hasExited() {
		w.end(0)
	}
	if w.child == nil {
		var err error
		if w.child, err = w.start(); err != nil {
			return answer{outcome: unavailable, reason: "it cannot be started: " + err.Error()}
		}
	}
	line, err := w.child.exchange(ctx, m.body, w.Timeout)
	switch {
	case len(line) > 0:
		a, err := parseReply(line, m.id)
		if err == nil {
			return a
		}
		// Its next line could be taken for the answer to another try.
		w.end(0)
		return answer{outcome: unavailable, reason: err.Error()}
	case errors.Is(err, os.ErrDeadlineExceeded):
		w.end(0)
		return answer{outcome: failed, reason: fmt.Sprintf("it did not answer within %s, and was killed; each answer must end with a line feed and be flushed", w.Timeout)}
	default:
		return answer{outcome: failed, reason: fmt.Sprintf("it ended without answering (%s)", w.end(time.Second))}
	}
}

func (c *child) hasExited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

// exchange writes a line and returns the next that is not blank, or as much of it as came.
func (c *child) exchange(ctx context.Context, body []byte, timeout time.Duration) (line []byte, err error) {
	setDeadline := func(at time.Time) { _, _ = c.in.SetDeadline(at), c.out.SetDeadline(at) } // pipes have them
	setDeadline(time.Now().Add(timeout))
	defer context.AfterFunc(ctx, func() { setDeadline(time.Now()) })()
	if _, err := c.in.Write(body); err != nil {
		return nil, err
	}
	for len(line) == 0 && err == nil {
		line, err = c.replies.ReadSlice('\n')
		line = bytes.TrimSpace(line)
	}
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return nil, err
	}
	return line, err
}

// end closes the child's input, and kills it unless it exits within grace.
func (w *worker) end(grace time.Duration) *os.ProcessState {
	c := w.child
	w.child = nil
	closeAll(c.in)
	defer closeAll(c.out)
	select {
	case <-c.exited:
	case <-time.After(grace):
		_ = c.cmd.Process.Kill() // it may just have exited
		<-c.exited
	}
	return c.cmd.ProcessState
}

func (w *worker) close() {
	if w.child != nil {
		w.end(exitTime)
	}
}
