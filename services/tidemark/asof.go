package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

// asofCommand has the flags of `tidemark asof`.
type asofCommand struct {
	at                  string
	keys                []string
	csv, json, unproved bool
	wait                time.Duration
}

func newAsofCommand(o *options) *cobra.Command {
	c := new(asofCommand)
	cmd := &cobra.Command{
		Use:   "asof TABLE",
		Short: "Print a mirrored table as it was at an instant",
		Example: "  tidemark asof shop.orders --at 2027-01-01T23:59:59Z --csv > orders.csv\n" +
			"  tidemark asof shop.orders --at -2h --key 42 --key 43",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.useEmbedded(); err != nil {
				return err
			}
			cfg, err := o.loaderConfig()
			if err == nil && o.clickhouse == "" {
				err = errNoClickHouse
			}
			at, atErr := parseInstant(c.at)
			if err := cmp.Or(atErr, err); err != nil {
				return err
			}
			store, err := mirror.Open(cmd.Context(), cfg.ClickHouse)
			if err != nil {
				return err
			}
			defer store.Close()
			return c.run(cmd, store, args[0], at)
		},
	}
	f := cmd.Flags()
	f.StringVar(&c.at, "at", "", "the `instant`: RFC 3339, now, or a time ago such as -90m")
	f.StringArrayVar(&c.keys, "key", nil, "only the row with this primary `key`; give several columns as a,b or as a JSON array")
	f.BoolVar(&c.csv, "csv", false, "print CSV")
	f.BoolVar(&c.json, "json", false, "print a JSON object for each row")
	f.BoolVar(&c.unproved, "unproved", false, "print what the mirror has even if it may not be what MySQL held")
	f.DurationVar(&c.wait, "wait", 10*time.Second, "how long to wait for the mirror to reach the instant")
	cmd.MarkFlagsMutuallyExclusive("csv", "json")
	return o.attach(cmd, clickHouseFlags, commonFlags, dataDirFlags)
}

func parseInstant(text string) (change.Micros, error) {
	ago, err := time.ParseDuration(text)
	switch {
	case text == "":
		return 0, errors.New("give the instant, as in --at 2027-01-01T23:59:59Z or --at now")
	case text == "now" || err == nil && ago < 0:
		return change.MicrosOf(time.Now().Add(ago)), nil
	}
	at, err := change.ParseMicros(text)
	if err != nil {
		return 0, fmt.Errorf("at: %w", err)
	}
	return at, nil
}

func (c *asofCommand) run(cmd *cobra.Command, store *mirror.Store, name string, at change.Micros) error {
	ctx := cmd.Context()
	table, refusal, err := c.await(ctx, store, name, at)
	if err != nil {
		return err
	}
	past := table.At(at)
	var keys []string
	if refusal == nil || c.unproved {
		keys, err = parseKeys(c.keys, past.Key)
	}
	if refusal == nil && err == nil {
		refusal, err = store.CheckRows(ctx, past, keys)
	}
	switch {
	case err != nil:
		return err
	case refusal == nil:
	case refusal.Code == mirror.Expired || refusal.Code == mirror.Absent:
		return errors.New(refusal.String())
	case !c.unproved:
		return fmt.Errorf("%s; --unproved prints what the mirror has", refusal)
	default:
		fmt.Fprintln(cmd.ErrOrStderr(), "tidemark: warning:", printable(refusal.Reason))
	}
	out := bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10)
	rows, err := c.print(ctx, store, past, keys, out)
	if err = cmp.Or(err, out.Flush()); err == nil && rows == 0 && keys != nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "tidemark: no row had such a key then; keys are compared as exact text, with every digit of a fraction")
	}
	return err
}

// await waits while the mirror is behind the instant. A table that was created a
// moment ago has no mirror until then.
func (c *asofCommand) await(ctx context.Context, store *mirror.Store, text string, at change.Micros) (mirror.Table, *mirror.Refusal, error) {
	for deadline := time.Now().Add(c.wait); ; {
		name, coming, err := findMirror(ctx, store, text, at)
		if err != nil {
			return mirror.Table{}, nil, err
		}
		table, err := store.Table(ctx, name)
		var refusal *mirror.Refusal
		if err == nil {
			refusal = table.Check(at)
			coming = refusal != nil && refusal.Code == mirror.Ahead
		}
		if !coming || time.Now().After(deadline) || run.Sleep(ctx, 100*time.Millisecond) != nil {
			return table, refusal, err
		}
	}
}

// findMirror allows for dots within names, and says whether a table that has no mirror may be about to.
func findMirror(ctx context.Context, store *mirror.Store, text string, at change.Micros) (name change.Name, coming bool, err error) {
	var named bool
	if name.Database, name.Table, named = strings.Cut(text, "."); !named {
		return name, false, fmt.Errorf("the table %q must be named as database.table", text)
	}
	all, err := store.Overview(ctx)
	for _, t := range all.Tables {
		if t.Name.String() == text {
			return t.Name, false, nil
		}
	}
	return name, all.MayGain(name, at), err
}

// parseKeys returns history's keys for the values of --key.
func parseKeys(texts, columns []string) (keys []string, err error) {
	for _, text := range texts {
		if len(columns) == 0 {
			return nil, errors.New("the table had no primary key then, so --key cannot choose rows")
		}
		values := []string{text}
		if len(columns) > 1 {
			values = splitKey(text)
		}
		if len(values) != len(columns) {
			return nil, fmt.Errorf("the key %q has %d values and must have one for each of: %s", text, len(values), strings.Join(columns, ", "))
		}
		keys = append(keys, mirror.Key(values...))
	}
	return keys, nil
}

func splitKey(text string) []string {
	var elements []json.RawMessage
	if json.Unmarshal([]byte(text), &elements) != nil {
		return strings.Split(text, ",")
	}
	values := make([]string, len(elements))
	for i, element := range elements {
		if json.Unmarshal(element, &values[i]) != nil {
			values[i] = string(element) // a number
		}
	}
	return values
}
