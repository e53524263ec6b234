package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
)

var errLimitReached = errors.New("the limit was reached")

func newTailCommand(o *options) *cobra.Command {
	t := new(tail)
	var fromStart bool
	cmd := &cobra.Command{
		Use:     "tail [PATTERN...]",
		Short:   "Print changes as they reach Kafka",
		Example: "  tidemark tail 'shop.orders' --kafka kafka:9092",
		RunE: func(cmd *cobra.Command, patterns []string) (err error) {
			if t.filter, err = change.ParseFilter(patterns, nil, false); err != nil {
				return err
			}
			if err := o.useEmbedded(); err != nil {
				return err
			}
			cfg, err := o.kafkaConfig()
			if err != nil {
				return err
			}
			if len(cfg.Brokers) == 0 {
				return fmt.Errorf("no Kafka is set, and no `tidemark up` is running in %s: give --kafka host:9092 or --data-dir", o.dataDir)
			}
			t.out, t.notes, t.printer.colour = bufio.NewWriter(cmd.OutOrStdout()), cmd.ErrOrStderr(), wantsColour()
			return t.run(cmd.Context(), cfg, fromStart)
		},
	}
	cmd.Flags().BoolVar(&fromStart, "from-start", false, "begin with the oldest changes that Kafka holds")
	cmd.Flags().UintVar(&t.limit, "limit", 0, "end after this `number` of changes")
	cmd.Flags().BoolVar(&t.printer.full, "full", false, "print long values whole, and the statement that made each change")
	cmd.Flags().BoolVar(&t.printer.json, "json", false, "print one JSON object for each change")
	return o.attach(cmd, commonFlags, dataDirFlags)
}

func wantsColour() bool { return isTerminal(os.Stdout) && os.Getenv("NO_COLOR") == "" }

func isTerminal(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

// tail is a consumer.Handler that prints.
type tail struct {
	filter         change.Filter
	printer        changePrinter
	limit, printed uint
	out            *bufio.Writer
	notes          io.Writer

	lines    []tailLine
	selected map[change.Name]bool
}

type tailLine struct {
	time change.Micros
	gsn  uint64
	text []byte
}

func (t *tail) run(ctx context.Context, cfg kafka.Config, fromStart bool) error {
	reading := consumer.Config{
		Connection: cfg.Options(zap.NewNop()), Namespace: cfg.Namespace, BatchWait: 50 * time.Millisecond,
		OnTrouble: func(err error) { fmt.Fprintln(t.notes, printable(err.Error())) },
	}
	if !fromStart {
		reading.Since = time.Now()
	}
	client, err := kafka.Connect(ctx, cfg, zap.NewNop())
	if err != nil {
		return err
	}
	if schemas, err := kafka.Describe(ctx, client, cfg.Namespace.Schemas()); schemas == nil && err == nil {
		fmt.Fprintf(t.notes, "No capture has run in the namespace %s yet; waiting.\n", cfg.Namespace)
	}
	client.Close()
	t.selected = map[change.Name]bool{}
	if err := consumer.Run(ctx, reading, t); !errors.Is(err, errLimitReached) {
		return err
	}
	return nil
}

func (t *tail) Change(c *change.Change) error {
	selected, known := t.selected[c.Table.Name]
	if !known {
		selected = len(t.filter.Include) == 0 || slices.ContainsFunc(t.filter.Include, func(p change.Pattern) bool { return p.Touches(c.Table.Name) })
		t.selected[c.Table.Name] = selected
	}
	if selected {
		t.lines = append(t.lines, tailLine{c.Time, c.GSN, t.printer.line(c)})
	}
	return nil
}

func (t *tail) Reject(r *consumer.Rejection) error {
	fmt.Fprintf(t.notes, "%s partition %d, offsets %d to %d: %s\n", r.Topic, r.Partition, r.Start, r.End-1, printable(r.Reason.Error()))
	return nil
}

// Seal puts what arrived together back into commit order, across partitions.
func (t *tail) Seal() func(context.Context) error {
	lines := t.lines
	t.lines = nil
	return func(context.Context) error {
		slices.SortFunc(lines, func(a, b tailLine) int { return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.gsn, b.gsn)) })
		for _, line := range lines {
			_, _ = t.out.Write(line.text) // Flush returns the error
			if t.printed++; t.printed == t.limit {
				return cmp.Or(t.out.Flush(), errLimitReached)
			}
		}
		return t.out.Flush()
	}
}
