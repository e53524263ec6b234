package embedded

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/ebitengine/purego"
)

// childFlag looks like a flag so that a program that forgot RunChildIfAsked
// rejects it, instead of starting children of its own without end.
const childFlag = "--run-embedded-clickhouse"

// RunChildIfAsked turns this process into the ClickHouse engine, never to
// return, if StartClickHouse started it. Otherwise it does nothing.
func RunChildIfAsked() {
	if len(os.Args) < 3 || os.Args[1] != childFlag {
		return
	}
	// On the engine's own threads, a client that hangs up would otherwise end the process.
	signal.Ignore(syscall.SIGPIPE)
	if err := runEngine(os.Args[2], os.Args[3:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// runEngine runs `clickhouse local` with the arguments until it ends.
func runEngine(library string, args []string) error {
	handle, err := purego.Dlopen(library, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return fmt.Errorf("load the engine, which needs glibc on Linux: %w; if it is damaged, delete its folder", err)
	}
	var (
		enableSignalHandlers func(enabled int32)
		queryCommandLine     func(argc int32, argv **byte) uintptr
		resultError          func(result uintptr) string
	)
	purego.RegisterLibFunc(&enableSignalHandlers, handle, "chdb_set_signal_handlers_enabled")
	purego.RegisterLibFunc(&queryCommandLine, handle, "chdb_query_cmdline")
	purego.RegisterLibFunc(&resultError, handle, "chdb_result_error")

	argv, err := syscall.SlicePtrFromStrings(append([]string{"clickhouse"}, args...))
	if err != nil {
		return err
	}
	enableSignalHandlers(0) // they would replace the Go runtime's
	result := queryCommandLine(int32(len(argv)-1), &argv[0])
	runtime.KeepAlive(argv)
	if message := resultError(result); message != "" {
		return errors.New(message)
	}
	return nil
}
