package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/capture"
	"github.com/tidemark-cdc/tidemark/services/tidemark/settings"
)

// answerTime is ample for a running capture to take a request.
const answerTime = 30 * time.Second

func newSnapshotCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "snapshot TABLE...",
		Short:   "Have capture publish all the rows of some tables, or of one that it does not capture yet",
		Example: "  tidemark snapshot shop.orders\n  tidemark snapshot 'shop.*' --rate 20000 --no-wait",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name the tables, as in shop.orders or 'shop.*'; `tidemark status` shows the snapshots under way")
			}
			_, err := change.ParseFilter(args, nil, false)
			return err
		},
	}
	request, f := new(tidemarkv1.SnapshotRequest), cmd.Flags()
	var sources settings.List
	reason := reasonFlag("an operator asked")
	f.Uint32Var(&request.RowsPerSecond, "rate", 0, "the most `rows` to read from each table in a second (default capture's own limit)")
	f.Var(&sources, "from", "`name` of a source to ask (default all)")
	f.Var(&reason, "reason", "why, for others to read")
	f.BoolVar(&request.Cancel, "cancel", false, "end the tables' snapshots instead")
	noWait := f.Bool("no-wait", false, "return once capture has queued them")
	asJSON := f.Bool("json", false, "print the snapshots as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request.Patterns, request.Reason = args, string(reason)
		asking, cancel := context.WithTimeout(cmd.Context(), operatorTime)
		defer cancel()
		operator, err := o.operator(asking)
		if err != nil {
			return err
		}
		defer operator.Close()
		asked, err := operator.Ask(asking, sources, request)
		if err != nil {
			return err
		}
		defer asked.Close()
		view := newSnapshotView(asked.Sources())
		err = view.follow(cmd.Context(), asked, !*noWait)
		return errors.Join(view.print(cmd.OutOrStdout(), *asJSON), cmp.Or(err, view.verdict(request)))
	}
	return o.attach(cmd, commonFlags, dataDirFlags)
}

type snapshotID struct {
	source string
	number uint64
}

// snapshotView is what is known of one request.
type snapshotView struct {
	answers   map[string]*tidemarkv1.SnapshotAnswer
	snapshots map[snapshotID]*tidemarkv1.Snapshot
	progress  *progressLine
}

func newSnapshotView(sources []string) *snapshotView {
	v := &snapshotView{map[string]*tidemarkv1.SnapshotAnswer{}, map[snapshotID]*tidemarkv1.Snapshot{}, newProgressLine(os.Stderr)}
	for _, source := range sources {
		v.answers[source] = nil
	}
	return v
}

func (v *snapshotView) follow(parent context.Context, asked *capture.Asked, toEnd bool) error {
	defer v.progress.erase()
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	news, ended := make(chan capture.SnapshotNews), make(chan error, 1)
	go func() { ended <- asked.Follow(ctx, toEnd, news) }()
	for overdue := time.After(answerTime); ; {
		select {
		case <-overdue:
			if silent := v.silent(); silent != nil {
				cancel(fmt.Errorf("no answer came from %s, so capture is stopped or paused there; the request stands until it runs", strings.Join(silent, ", ")))
			}
		case n, more := <-news:
			if more {
				v.take(n)
				continue
			}
			err := <-ended
			if err != nil && parent.Err() != nil {
				return errors.New("interrupted; the snapshots go on, and --cancel ends them")
			}
			return cmp.Or(context.Cause(ctx), err)
		}
	}
}

func (v *snapshotView) silent() (sources []string) {
	for _, source := range slices.Sorted(maps.Keys(v.answers)) {
		if v.answers[source] == nil {
			sources = append(sources, source)
		}
	}
	return sources
}

func (v *snapshotView) take(n capture.SnapshotNews) {
	v.answers[n.Source] = n.Answer
	for _, s := range n.Snapshots {
		v.snapshots[snapshotID{n.Source, s.GetNumber()}] = s
	}
	if len(v.snapshots) > 0 {
		v.progress.show(v.describe)
	}
}

func (v *snapshotView) describe(spent time.Duration) string {
	var done, unsized int
	var rows, expected uint64
	problem := ""
	for _, s := range v.snapshots {
		switch rows += s.GetRows(); s.GetState() {
		case tidemarkv1.Snapshot_STATE_QUEUED:
			unsized++
		case tidemarkv1.Snapshot_STATE_RUNNING:
			expected += max(s.GetRows(), s.GetEstimatedRows())
		default:
			done, expected = done+1, expected+s.GetRows()
		}
		problem = max(problem, s.GetProblem())
	}
	line := fmt.Sprintf("%d of %d tables, %d of about %d rows", done, len(v.snapshots), rows, expected)
	switch rate := float64(rows) / spent.Seconds(); {
	case problem != "":
		return line + "; held up: " + oneLine(problem)
	case rows == 0:
		return line
	case unsized > 0:
		return fmt.Sprintf("%s in those begun, %.0f rows/s", line, rate)
	default:
		return fmt.Sprintf("%s, %.0f rows/s, about %s left", line, rate, time.Duration(float64(expected-rows)/rate)*time.Second)
	}
}

type snapshotLine struct {
	Source string `json:"source"`
	Table  string `json:"table"`
	Shard  string `json:"shard"`
	State  string `json:"state"`
	Rows   uint64 `json:"rows"`
}

func (v *snapshotView) print(out io.Writer, asJSON bool) error {
	spell := func(n *tidemarkv1.TableName) string { return n.GetDatabase() + "." + n.GetTable() }
	lines := []snapshotLine{}
	for id, s := range v.snapshots {
		state := strings.ToLower(strings.TrimPrefix(s.GetState().String(), "STATE_"))
		lines = append(lines, snapshotLine{id.source, spell(s.GetTable()), spell(s.GetShard()), state, s.GetRows()})
	}
	slices.SortFunc(lines, func(a, b snapshotLine) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Shard, b.Shard))
	})
	if asJSON {
		return json.NewEncoder(out).Encode(map[string][]snapshotLine{"snapshots": lines})
	}
	if len(lines) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SOURCE\tTABLE\tSTATE\tROWS")
	for _, l := range lines {
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\n", l.Source, oneLine(l.Shard), l.State, l.Rows)
	}
	return table.Flush()
}

// verdict fails unless every pattern named something, and all was done as asked.
func (v *snapshotView) verdict(request *tidemarkv1.SnapshotRequest) (err error) {
	for source, answer := range v.answers {
		if answer.GetRefusal() != "" {
			err = errors.Join(err, fmt.Errorf("source %s: %s", source, answer.GetRefusal()))
		}
	}
	if err != nil {
		return err
	}
	all := slices.Collect(maps.Values(v.snapshots))
	if !request.GetCancel() && slices.ContainsFunc(all, func(s *tidemarkv1.Snapshot) bool { return s.GetState() == tidemarkv1.Snapshot_STATE_CANCELLED }) {
		return errors.New("a snapshot was cancelled, or its table was dropped or renamed")
	}
	for _, text := range request.GetPatterns() {
		pattern, _ := change.ParsePattern(text, true) // it was checked
		names := func(n *tidemarkv1.TableName) bool {
			return pattern.Match(change.Name{Database: n.GetDatabase(), Table: n.GetTable()})
		}
		switch {
		case slices.ContainsFunc(all, func(s *tidemarkv1.Snapshot) bool { return names(s.GetTable()) || names(s.GetShard()) }):
		case request.GetCancel():
			err = errors.Join(err, fmt.Errorf("no snapshot of %s is queued or running", text))
		default:
			err = errors.Join(err, fmt.Errorf("no source has a table %s to read: check its spelling and case, and that capture's account may SELECT it; to add a table to --include, name it without wildcards, and with --from if there are several sources", text))
		}
	}
	return err
}
