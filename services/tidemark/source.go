package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/capture"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
)

const (
	// operatorTime bounds a command against a Kafka that hangs.
	operatorTime   = 2 * time.Minute
	maxReasonBytes = 2000
)

type sourceList = []*tidemarkv1.SourceStatus

func newSourceCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use: "source", Short: "List, pause, resume and retire sources", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	list := operating(o, &cobra.Command{Use: "list", Short: "Show each source's state and watermark", Args: noArguments},
		func(ctx context.Context, operator *capture.Operator, _ []string) (sourceList, error) {
			return operator.List(ctx)
		})
	cmd.AddCommand(list,
		newPauseCommand(o, "pause NAME", "Have capture commit what it has read and leave the source's MySQL alone", true),
		newPauseCommand(o, "resume NAME", "Carry on with a paused source", false), newRetireCommand(o))
	return cmd
}

func newPauseCommand(o *options, use, short string, paused bool) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: oneSource}
	var reason reasonFlag
	if paused {
		cmd.Flags().Var(&reason, "reason", "why, for others to read")
	}
	return operating(o, cmd, func(ctx context.Context, operator *capture.Operator, args []string) (sourceList, error) {
		status, err := operator.SetPaused(ctx, args[0], paused, string(reason))
		return sourceList{status}, err
	})
}

func newRetireCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "retire NAME --at TIME",
		Short:   "State that a source has no change after an instant, so that it holds no table back and its rows leave the mirrors; this cannot be undone",
		Example: "  tidemark source retire shard7 --at watermark --reason 'merged into shard3'",
	}
	var ending capture.Ending
	var reason reasonFlag
	at := cmd.Flags().String("at", "", "the `instant`: an RFC 3339 time, now, or watermark for where capture stands")
	cmd.Flags().Var(&reason, "reason", "why, for others to read")
	cmd.Args = func(cmd *cobra.Command, args []string) (err error) {
		if ending, err = capture.ParseEnding(*at); err != nil {
			err = fmt.Errorf("--at must say after which instant the source has no change: %w", err)
		}
		return errors.Join(oneSource(cmd, args), err)
	}
	return operating(o, cmd, func(ctx context.Context, operator *capture.Operator, args []string) (sourceList, error) {
		status, gap, err := operator.Retire(ctx, args[0], ending, string(reason))
		if gap {
			fmt.Fprintln(cmd.ErrOrStderr(), "Capture had not proved the source up to that instant. `tidemark incidents` shows the gap, which withholds readiness until it is acknowledged.")
		}
		return sourceList{status}, err
	})
}

func oneSource(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("%s takes the name of one source; `tidemark source list` shows them", cmd.Name())
	}
	return nil
}

type reasonFlag string

func (r *reasonFlag) String() string { return string(*r) }
func (*reasonFlag) Type() string     { return "text" }

func (r *reasonFlag) Set(text string) error {
	if *r = reasonFlag(text); len(text) > maxReasonBytes || !utf8.ValidString(text) {
		return fmt.Errorf("it must be at most %d bytes of UTF-8", maxReasonBytes)
	}
	return nil
}

// operating makes cmd a command that acts on sources through Kafka, and prints them.
func operating(o *options, cmd *cobra.Command, act func(context.Context, *capture.Operator, []string) (sourceList, error)) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print the sources as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), operatorTime)
		defer cancel()
		operator, err := o.operator(ctx)
		if err != nil {
			return err
		}
		defer operator.Close()
		sources, err := act(ctx, operator, args)
		if err != nil {
			return err
		}
		return printAnswer(cmd, *asJSON, &tidemarkv1.SourceList{Sources: sources}, func(w io.Writer, _ *tidemarkv1.SourceList) bool {
			showSources(w, sources)
			return true
		})
	}
	return o.attach(cmd, commonFlags, dataDirFlags)
}

func (o *options) operator(ctx context.Context) (_ *capture.Operator, err error) {
	if err := o.useEmbedded(); err != nil {
		return nil, err
	}
	if len(o.kafka) == 0 {
		return nil, fmt.Errorf("no Kafka is set, and no `tidemark up` is running in %s: give --kafka host:9092 or --data-dir", o.dataDir)
	}
	cfg := &capture.Config{Retention: time.Duration(o.topicRetention)}
	if cfg.Kafka, err = o.kafkaConfig(); err != nil {
		return nil, err
	}
	if cfg.Sources, err = o.sourceConfigs(false); err != nil {
		return nil, err
	}
	return capture.NewOperator(ctx, cfg)
}

func showSources(w io.Writer, sources sourceList) {
	fmt.Fprintln(w, "SOURCE\tSTATE\tWATERMARK\tUNREAD LOGS EXPIRE\tREASON")
	for _, s := range sources {
		state, expiry := s.GetState(), "-"
		if s.GetSince().AsTime().UnixMicro() > control.Beginning {
			state += " at " + instant(s.GetSince())
		}
		if s.GetLogsExpire() != nil {
			expiry = timeLeft(time.Until(s.GetLogsExpire().AsTime()))
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", oneLine(s.GetSource()), state, instant(s.GetWatermark()), expiry, oneLine(s.GetReason()))
	}
}

func timeLeft(left time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case left <= 0:
		return "at any moment"
	case left >= 2*day:
		return fmt.Sprintf("in %d days", left/day)
	default:
		return "in " + left.Truncate(time.Second).String()
	}
}
