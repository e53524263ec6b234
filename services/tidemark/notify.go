package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/subscription"
	"github.com/tidemark-cdc/tidemark/services/notify"
)

func newNotifyCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "notify",
		Short: "Deliver changes to signed webhooks, or to workers in any language",
		Example: "  TIDEMARK_NOTIFY_SECRET=whsec_... tidemark notify --kafka kafka:9092 --notify-tables shop.orders --notify-url https://example.com/hook\n" +
			"  tidemark notify --kafka kafka:9092 --notify-command 'python3 worker.py'",
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := o.reachableNotifyConfig()
			if err != nil {
				return err
			}
			if len(cfg.Subscriptions) == 0 {
				return errNoSubscription
			}
			return o.serve(cmd.Context(), "127.0.0.1:8083", func(t *run.Telemetry) error {
				service, err := notify.Start(cmd.Context(), cfg, t)
				if err == nil {
					service.Run(cmd.Context())
				}
				return err
			})
		},
	}
	cmd.AddCommand(newDeadLettersCommand(o), newRedeliverCommand(o), newAcknowledgeLettersCommand(o), newRemoveSubscriptionCommand(o))
	return o.attach(cmd, notifyFlags, commonFlags, dataDirFlags, serviceFlags)
}

func (o *options) reachableNotifyConfig() (notify.Config, error) {
	if err := o.useEmbedded(); err != nil {
		return notify.Config{}, err
	}
	cfg, err := o.notifyConfig()
	if err == nil && len(cfg.Kafka.Brokers) == 0 {
		err = errNoKafka
	}
	return cfg, err
}

// operating makes cmd a command about the subscription that its first argument names.
func (o *options) operating(cmd *cobra.Command, work func(ctx context.Context, op *notify.Operator, cfg notify.Config, args []string) error, groups ...group) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("%s needs the name of a subscription; `tidemark status` lists them", cmd.Name())
		}
		cfg, err := o.reachableNotifyConfig()
		if err != nil {
			return err
		}
		log, err := run.NewLogger(o.logLevel, o.logFormat)
		if err != nil {
			return err
		}
		op, err := notify.Open(cmd.Context(), cfg.Kafka, args[0], log)
		if err != nil {
			return err
		}
		defer op.Close()
		return work(cmd.Context(), op, cfg, args)
	}
	return o.attach(cmd, append(groups, commonFlags, dataDirFlags)...)
}

func newDeadLettersCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{Use: "dead-letters SUBSCRIPTION", Short: "List what was passed without being delivered", Args: cobra.MaximumNArgs(1)}
	all := cmd.Flags().Bool("all", false, "also list those that are acknowledged")
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object for each, with its change")
	return o.operating(cmd, func(ctx context.Context, op *notify.Operator, _ notify.Config, _ []string) error {
		letters := slices.DeleteFunc(op.State.Sorted(), func(letter *tidemarkv1.DeadLetter) bool { return !*all && !subscription.IsOpen(letter) })
		for _, letter := range letters {
			if !*asJSON {
				showLetter(cmd.OutOrStdout(), letter)
			} else if err := printLetter(ctx, cmd.OutOrStdout(), op, letter); err != nil {
				return err
			}
		}
		if len(letters) == 0 && !*asJSON {
			fmt.Fprintln(cmd.OutOrStdout(), "No dead letter is open.")
		}
		return nil
	})
}

func showLetter(w io.Writer, letter *tidemarkv1.DeadLetter) {
	what := "a change of " + tableName(letter)
	if r := letter.GetRecords(); r != nil {
		what = fmt.Sprintf("%d offsets", r.GetCount())
	}
	fmt.Fprintf(w, "%s %s: %s, at %s\n  %s\n", oneLine(letter.GetId()), oneLine(letter.GetKind()), what,
		change.Micros(letter.GetWritten()).Time().Format(timeLayout), oneLine(letter.GetReason()))
	if !subscription.IsOpen(letter) {
		fmt.Fprintf(w, "  acknowledged: %s\n", oneLine(letter.GetAcknowledged()))
	}
}

func printLetter(ctx context.Context, w io.Writer, op *notify.Operator, letter *tidemarkv1.DeadLetter) error {
	text, err := op.Change(ctx, letter)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(struct {
		ID           string          `json:"id"`
		Kind         string          `json:"kind"`
		Reason       string          `json:"reason"`
		Written      string          `json:"written"`
		Acknowledged string          `json:"acknowledged,omitempty"`
		Change       json.RawMessage `json:"change,omitempty"`
	}{letter.GetId(), letter.GetKind(), letter.GetReason(), change.Micros(letter.GetWritten()).Time().Format(timeLayout), letter.GetAcknowledged(), text})
}

func newRedeliverCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use: "redeliver SUBSCRIPTION [ID...]", Short: "Send dead letters again, with notify's settings; exit with 1 if some stay open",
		Example: "  tidemark notify redeliver billing --config tidemark.yaml",
	}
	return o.operating(cmd, func(ctx context.Context, op *notify.Operator, cfg notify.Config, args []string) error {
		at := slices.IndexFunc(cfg.Subscriptions, func(s *notify.Subscription) bool { return s.Name == args[0] })
		if at < 0 {
			return fmt.Errorf("redeliver calls the receiver itself, so it needs the settings of subscription %s: give the --config or the --notify flags that notify has", args[0])
		}
		letters, err := op.OpenLetters(args[1:])
		if err != nil {
			return err
		}
		delivered := 0
		err = op.Redeliver(ctx, cfg.Subscriptions[at], letters, func(letter *tidemarkv1.DeadLetter, err error) {
			if err == nil {
				delivered++
			} else {
				fmt.Fprintf(cmd.OutOrStdout(), "%s stays open: %s\n", oneLine(letter.GetId()), oneLine(err.Error()))
			}
		})
		if fmt.Fprintf(cmd.OutOrStdout(), "%d of %d dead letters were delivered.\n", delivered, len(letters)); err == nil && delivered < len(letters) {
			return errReported
		}
		return err
	}, notifyFlags)
}

func newAcknowledgeLettersCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{Use: "acknowledge SUBSCRIPTION {ID... | --all} --reason TEXT", Short: "Give dead letters up, so that jobs go on; answers then list them as exceptions"}
	all := cmd.Flags().Bool("all", false, "acknowledge all that are open")
	reason := cmd.Flags().String("reason", "", "why the receiver can do without them")
	return o.operating(cmd, func(ctx context.Context, op *notify.Operator, _ notify.Config, args []string) error {
		if *all == (len(args) > 1) {
			return errors.New("give either the ids of dead letters, or --all")
		}
		letters, err := op.OpenLetters(args[1:])
		if err != nil {
			return err
		}
		if err := op.Acknowledge(ctx, letters, *reason); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%d dead letters were acknowledged.\n", len(letters))
		return nil
	})
}

func newRemoveSubscriptionCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{Use: "remove SUBSCRIPTION", Short: "Forget a subscription that no longer runs, so that it is no longer a stage", Args: cobra.MaximumNArgs(1)}
	return o.operating(cmd, func(ctx context.Context, op *notify.Operator, _ notify.Config, args []string) error {
		if err := op.Remove(ctx); err != nil {
			return fmt.Errorf("subscription %s was not removed: %w", args[0], err)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Subscription %s is removed.\n", args[0])
		return nil
	})
}
