package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/insight/flashback"
	"github.com/tidemark-cdc/tidemark/services/internal/insight/query"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

// flashbackCommand has the flags of `tidemark flashback`.
type flashbackCommand struct {
	request           flashback.Request
	from, to, tz, out string
	keys              []string
	preview, json     bool
	wait              time.Duration

	zone *time.Location
}

func newFlashbackCommand(o *options) *cobra.Command {
	c := new(flashbackCommand)
	cmd := &cobra.Command{
		Use:   "flashback TABLE...",
		Short: "Write a script that undoes changes; it is never run for you",
		Example: "  tidemark flashback shop.orders --from '2027-01-02 03:04' --to '2027-01-02 03:06' --tz Asia/Shanghai\n" +
			"  tidemark flashback 'shop.*' --gtid 3e11fa47-71ca-11e1-9e33-c80aa9429562:23\n" +
			"  tidemark flashback shop.orders --from 15m --key 42",
		RunE: func(cmd *cobra.Command, tables []string) error { return c.run(cmd, o, tables) },
	}
	f, r := cmd.Flags(), &c.request
	f.StringVar(&c.from, "from", "", "the first `time` to undo, such as '2027-01-02 03:04', or 15m for that long ago")
	f.StringVar(&c.to, "to", "now", "the last `time` to undo")
	f.StringVar(&c.tz, "tz", "UTC", "the time `zone` of times without one, and of the output")
	f.StringVar(&r.GTID, "gtid", "", "only the transaction with this `GTID`")
	f.Uint64Var(&r.UOW, "uow", 0, "only the transaction with this `number`")
	f.StringArrayVar(&c.keys, "key", nil, "only the row with this primary `key`; give several columns as a,b or as a JSON array")
	f.StringVar(&r.Source, "source-name", "", "only the changes of the source with this `name`")
	f.BoolVar(&r.Redo, "redo", false, "write the changes themselves, in their own order")
	f.BoolVar(&r.SkipConflicts, "skip-conflicts", false, "have the script list a row that has changed since, and go on")
	f.BoolVar(&r.WithoutChildren, "without-children", false, "restore parents even though what a foreign key did to their children is not undone; with --redo, let it act again")
	f.BoolVar(&c.preview, "preview", false, "count the changes and the conflicts, and write no script")
	f.StringVar(&c.out, "out", ".", "`folder` for the scripts")
	f.DurationVar(&c.wait, "wait", 10*time.Second, "how long to wait for the period to be ready")
	f.BoolVar(&c.json, "json", false, "print the preview as JSON")
	f.AddFlag(o.groups[captureFlags].Lookup("source"))
	return o.attach(cmd, clickHouseFlags, clientFlags, commonFlags, dataDirFlags)
}

func (c *flashbackCommand) run(cmd *cobra.Command, o *options, tables []string) error {
	// An unset variable in the shell must not widen the choice.
	for _, name := range []string{"from", "gtid", "uow", "source-name"} {
		if f := cmd.Flags().Lookup(name); f.Changed && f.Value.String() == f.DefValue {
			return fmt.Errorf("%s is %q, which chooses nothing: give it a value, or leave it out", name, f.DefValue)
		}
	}
	if err := c.completeRequest(tables); err != nil {
		return err
	}
	cfg, err := c.config(o)
	if err != nil {
		return err
	}
	plan, err := flashback.Prepare(cmd.Context(), cfg, c.request)
	if err != nil {
		return err
	}
	defer plan.Close()
	files, err := c.write(cmd.Context(), plan)
	if err != nil {
		return err
	}
	if c.json {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(struct {
			*flashback.Plan
			Files []string `json:"files"`
		}{plan, files})
	}
	return c.print(cmd.OutOrStdout(), plan, files)
}

func (c *flashbackCommand) completeRequest(tables []string) (err error) {
	r, now := &c.request, time.Now()
	if len(tables) == 0 {
		return errors.New("name the tables, as in shop.orders or 'shop.*'")
	}
	named, err := change.ParseFilter(tables, nil, false)
	if r.Tables = named.Include; err != nil {
		return err
	}
	if c.zone, err = time.LoadLocation(c.tz); err != nil {
		return fmt.Errorf("tz must name a zone, such as Asia/Shanghai: %w", err)
	}
	if c.from != "" {
		if r.From, err = query.ParseInstant(c.from, c.zone, now); err != nil {
			return fmt.Errorf("from: %w", err)
		}
	}
	if r.To, err = query.ParseInstant(c.to, c.zone, now); err != nil {
		return fmt.Errorf("to: %w", err)
	}
	if c.keys != nil {
		r.Keys = func(columns []string) ([]string, error) { return parseKeys(c.keys, columns) }
	}
	return nil
}

func (c *flashbackCommand) config(o *options) (cfg flashback.Config, err error) {
	client, err := o.qualityClient()
	if err != nil {
		return cfg, err
	}
	servers, err := o.loaderConfig()
	sources, sourcesErr := o.sourceConfigs(true)
	switch err = cmp.Or(err, sourcesErr); {
	case err != nil:
		return cfg, err
	case o.clickhouse == "":
		return cfg, errNoClickHouse
	case len(sources) == 0:
		return cfg, fmt.Errorf("flashback asks MySQL about the tables as they are now, and %w, or the --config that capture has", errNoSource)
	}
	cfg = flashback.Config{ClickHouse: servers.ClickHouse, Sources: map[string]mysql.Config{}}
	for _, s := range sources {
		cfg.Sources[s.Name] = s.MySQL
	}
	cfg.Ready = func(ctx context.Context, tables []change.Pattern, from, to change.Micros) error {
		request := &tidemarkv1.ReadyRequest{Since: from.Time().Format(time.RFC3339Nano), Until: to.Time().Format(time.RFC3339Nano)}
		for _, table := range tables {
			request.Table = append(request.Table, table.String())
		}
		switch answer, err := awaitReady(ctx, client, request, time.Now().Add(c.wait)); {
		case err != nil:
			return o.explainCall(err)
		case !answer.GetReady():
			return fmt.Errorf("history is not proved whole for that period (%s): %s", answer.GetCode(), answer.GetReason())
		case len(answer.GetExceptions()) > 0:
			i := answer.GetExceptions()[0]
			return fmt.Errorf("the period has the acknowledged incident %s (%s), so history is not whole there; choose a period without it", i.GetId(), i.GetKind())
		case len(answer.GetUnproved()) > 0:
			s := answer.GetUnproved()[0]
			return fmt.Errorf("history lacks changes to %s.%s from %s, which were only healed at %s (incident %s); choose a period without that stretch", s.GetDatabase(), s.GetTable(),
				c.show(s.GetFirstTime().AsTime()), c.show(s.GetHealedTime().AsTime()), s.GetIncident())
		default:
			return nil
		}
	}
	return cfg, nil
}

func (c *flashbackCommand) show(t time.Time) string {
	return query.ShowInstant(change.MicrosOf(t), c.zone)
}

// write gives the scripts their names only once all are whole. A preview goes through
// them too, so that it refuses what they would.
func (c *flashbackCommand) write(ctx context.Context, plan *flashback.Plan) (files []string, err error) {
	var drafts []string
	for _, script := range plan.Scripts {
		if c.preview {
			if err := plan.Write(ctx, script, io.Discard); err != nil {
				return nil, err
			}
			continue
		}
		if err := os.MkdirAll(c.out, 0o700); err != nil {
			return nil, err
		}
		draft, err := os.CreateTemp(c.out, ".flashback-*")
		if err != nil {
			return nil, err
		}
		defer os.Remove(draft.Name())
		if err := errors.Join(plan.Write(ctx, script, draft), draft.Close()); err != nil {
			return nil, err
		}
		drafts = append(drafts, draft.Name())
	}
	kind := map[bool]string{false: "undo", true: "redo"}[plan.Redo]
	for i, draft := range drafts {
		files = append(files, filepath.Join(c.out, fmt.Sprintf("%s-%s-%s.sql", kind, plan.Scripts[i].Source, time.Now().UTC().Format("20060102T150405.000Z"))))
		if err := os.Rename(draft, files[i]); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (c *flashbackCommand) print(out io.Writer, plan *flashback.Plan, files []string) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "Changes from %s to %s:\nSOURCE\tTABLE\tINSERTS\tUPDATES\tDELETES\tCHANGED SINCE\n", query.ShowInstant(plan.First, c.zone), query.ShowInstant(plan.Last, c.zone))
	conflicts := false
	for _, script := range plan.Scripts {
		for _, s := range script.Shards {
			fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%d\t%d %s\n", script.Source, oneLine(s.String()), s.Inserts, s.Updates, s.Deletes, s.Conflicts, oneLine(strings.Join(s.ConflictKeys, " ")))
			conflicts = conflicts || s.Conflicts > 0
		}
	}
	if conflicts && !c.request.SkipConflicts {
		fmt.Fprintln(w, "Warning: the script fails at a row that is no longer as these changes left it; --skip-conflicts has it list such rows and go on.")
	}
	for _, warning := range plan.Warnings {
		fmt.Fprintf(w, "Warning: %s.\n", oneLine(warning))
	}
	for i, file := range files {
		fmt.Fprintf(w, "Read it, then apply it to the primary of the source %s: mysql < %s\n", plan.Scripts[i].Source, shellWord(file))
	}
	return w.Flush()
}
