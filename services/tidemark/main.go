// Tidemark streams MySQL changes into Kafka, and keeps them as history in ClickHouse.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/tidemark/settings"
)

// errReported ends a command that has already printed what is wrong.
var errReported = errors.New("reported")

func main() {
	embedded.RunChildIfAsked()
	run.LimitGarbage()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	cmd, err := newRootCommand().ExecuteContextC(ctx)
	if err == nil {
		return
	}
	if !errors.Is(err, errReported) {
		fmt.Fprintln(os.Stderr, "tidemark:", printable(err.Error()))
		if cmd.Name() == "ready" || cmd.Name() == "verify" { // whose 1 is an answer
			os.Exit(2)
		}
	}
	if errors.Is(err, errCannotTell) {
		os.Exit(2)
	}
	os.Exit(1)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "tidemark",
		Short:         "MySQL change data capture: MySQL to Kafka to ClickHouse, exactly once and with proof",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
			name := unknown.GetSpecifiedName()
			spell := func(name string) string { return "--" + name }
			return fmt.Errorf("--%s is not a flag of %s%s", name, cmd.Name(), settings.Suggest(name, settings.Names(cmd.Flags()), spell))
		}
		return err
	})
	o := newOptions()
	cobra.EnableCommandSorting = false
	root.AddCommand(newUpCommand(o), newCaptureCommand(o), newLoaderCommand(o), newQualityCommand(o), newNotifyCommand(o), newCheckCommand(o),
		newStatusCommand(o), newReadyCommand(o), newCursorCommand(o), newIncidentsCommand(o), newRepairCommand(o), newSourceCommand(o), newSnapshotCommand(o), newTailCommand(o), newAsofCommand(o), newFlashbackCommand(o), newVerifyCommand(o), newImportCommand(o))
	return root
}

// noArguments does not repeat the argument, which may hold a password.
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes only flags, and was given an argument; quote patterns, as in --include 'shop.*'", cmd.Name())
	}
	return nil
}
