package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
)

const shownIncidents, shownSnapshots = 10, 20

func newStatusCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{Use: "status [TABLE...]", Short: "Show each stage, its lag and what is wrong", Example: "  tidemark status 'shop.*'"}
	return asking(o, cmd, func(ctx context.Context, client qualityClient, tables []string) (*tidemarkv1.StatusResponse, error) {
		return client.Status(ctx, &tidemarkv1.StatusRequest{Table: tables})
	}, showStatus)
}

func showStatus(w io.Writer, status *tidemarkv1.StatusResponse) bool {
	fmt.Fprintln(w, "SOURCE\tSTAGE\tWATERMARK\tLAG\tCHANGES")
	for _, s := range status.GetStages() {
		fmt.Fprintf(w, "%s\t%s\n", oneLine(s.GetSource()), stageColumns(s))
	}
	if len(status.GetTables()) > 0 {
		fmt.Fprintln(w, "\nTABLE\tSOURCE\tSTAGE\tWATERMARK\tLAG\tCHANGES")
	}
	for _, t := range status.GetTables() {
		for _, s := range t.GetStages() {
			fmt.Fprintf(w, "%s\t%s\t%s\n", tableName(t), oneLine(s.GetSource()), stageColumns(s))
		}
	}
	fmt.Fprintln(w)
	if len(status.GetSources()) > 0 {
		showSources(w, status.GetSources())
		fmt.Fprintln(w)
	}
	showSnapshotStatuses(w, status)
	showSubscriptions(w, status.GetSubscriptions())
	showVerifications(w, status)
	showHeldMirrors(w, status)
	showSchemaDrifts(w, status)
	for _, t := range status.GetTables() {
		if d := t.GetDrift(); d.GetRows() > 0 {
			fmt.Fprintf(w, "%s: of %d rows, half came within %s of their %s, 99%% within %s and all within %s. The window is %s; suggested: %s.\n",
				tableName(t), d.GetRows(), seconds(d.GetMedianSeconds()), oneLine(d.GetColumn()), seconds(d.GetP99Seconds()), seconds(d.GetMaxSeconds()),
				seconds(d.GetWindowSeconds()), seconds(d.GetSuggestedWindowSeconds()))
		}
	}
	for _, problem := range status.GetProblems() {
		fmt.Fprintln(w, "Quality", oneLine(problem))
	}
	open := status.GetIncidents()
	showIncidents(w, open[:min(len(open), shownIncidents)])
	switch {
	case len(open) > shownIncidents:
		fmt.Fprintf(w, "%d more incidents are open; `tidemark incidents` lists them.\n", len(open)-shownIncidents)
	case len(status.GetStages()) == 0:
		fmt.Fprintln(w, "No source has reported in this namespace.")
	case len(open) == 0:
		fmt.Fprintln(w, "No incident is open.")
	}
	return true
}

func showSnapshotStatuses(w io.Writer, status *tidemarkv1.StatusResponse) {
	shown := status.GetSnapshots()[:min(len(status.GetSnapshots()), shownSnapshots)]
	if len(shown) == 0 {
		return
	}
	fmt.Fprintln(w, "SNAPSHOT\tSOURCE\tSTATE\tROWS\tESTIMATE\tLEFT\tREASON")
	for _, s := range shown {
		estimate, left, reason := "-", "-", s.GetReason()
		if s.GetEstimatedRows() > 0 {
			estimate = fmt.Sprint(s.GetEstimatedRows())
		}
		if s.GetSecondsLeft() > 0 {
			left = seconds(s.GetSecondsLeft()).String()
		}
		if s.GetProblem() != "" {
			reason = "held up: " + s.GetProblem()
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%s\t%s\t%s\n", tableName(s.GetShard()), oneLine(s.GetSource()), s.GetState(), s.GetRows(), estimate, left, oneLine(reason))
	}
	if more := int(status.GetUnfinishedSnapshots()) - len(shown); more > 0 {
		fmt.Fprintf(w, "%d more snapshots are unfinished.\n", more)
	}
	fmt.Fprintln(w)
}

func showSubscriptions(w io.Writer, all []*tidemarkv1.SubscriptionStatus) {
	if len(all) == 0 {
		return
	}
	fmt.Fprintln(w, "SUBSCRIPTION\tTABLES\tDEAD LETTERS")
	for _, s := range all {
		tables, letters := cmp.Or(strings.Join(s.GetTables(), ","), "all"), "0"
		if len(s.GetExclude()) > 0 {
			tables += " but " + strings.Join(s.GetExclude(), ",")
		}
		if s.GetDeadLetters() > 0 {
			letters = fmt.Sprintf("%d; see `tidemark notify dead-letters %s`", s.GetDeadLetters(), oneLine(s.GetName()))
		}
		fmt.Fprintf(w, "%s\t%s\t%s\n", oneLine(s.GetName()), oneLine(tables), letters)
	}
	fmt.Fprintln(w)
}

func showHeldMirrors(w io.Writer, status *tidemarkv1.StatusResponse) {
	shown := status.GetMirrors()[:min(len(status.GetMirrors()), shownSnapshots)]
	for _, m := range shown {
		fmt.Fprintf(w, "Not ready: %s\n", oneLine(m.GetReason()))
	}
	if more := int(status.GetHeldMirrors()) - len(shown); more > 0 {
		fmt.Fprintf(w, "%d more mirrors are held.\n", more)
	}
}

func showSchemaDrifts(w io.Writer, status *tidemarkv1.StatusResponse) {
	for _, drift := range status.GetSchemaDrifts() {
		fmt.Fprintf(w, "The shards of %s differ:\n", tableName(drift))
		for i, group := range drift.GetGroups() {
			fmt.Fprintf(w, "  %s\n", shardNames(group, i == 0))
			for _, column := range group.GetHas() {
				fmt.Fprintln(w, "    +", oneLine(column))
			}
			for _, column := range group.GetLacks() {
				fmt.Fprintln(w, "    -", oneLine(column))
			}
			if i > 0 && len(group.GetHas())+len(group.GetLacks()) == 0 {
				fmt.Fprintln(w, "    the order of columns differs, or they are too many to report")
			}
		}
	}
	if more := int(status.GetDriftedTables()) - len(status.GetSchemaDrifts()); more > 0 {
		fmt.Fprintf(w, "The shards of %d more tables differ.\n", more)
	}
}

// shardNames gives one example of the usual shards, and all it can of the odd ones.
func shardNames(group *tidemarkv1.ShardGroup, usual bool) string {
	var names []string
	for _, shard := range group.GetShards() {
		if names = append(names, tableName(shard)+" on "+oneLine(shard.GetSource())); usual {
			break
		}
	}
	text := strings.Join(names, ", ")
	if more := int(group.GetCount()) - len(names); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	if usual {
		return "compared with " + text
	}
	return text
}

func stageColumns(s *tidemarkv1.StageStatus) string {
	lag, changes := "-", fmt.Sprint(s.GetChanges())
	if s.GetWatermark() != nil && s.GetStage() != "source" {
		lag = seconds(s.GetDelaySeconds()).String()
	}
	if strings.Contains(s.GetStage(), ":") || s.GetStage() == "mirror" {
		changes = "-"
	}
	return strings.Join([]string{oneLine(s.GetStage()), instant(s.GetWatermark()), lag, changes}, "\t")
}

func seconds(s float64) time.Duration {
	return time.Duration(min(s, 9e9) * float64(time.Second)).Round(100 * time.Millisecond)
}

func instant(t *timestamppb.Timestamp) string {
	if t == nil {
		return "none yet"
	}
	return t.AsTime().Format(timeLayout)
}

func tableName(m interface {
	GetDatabase() string
	GetTable() string
},
) string {
	if m.GetDatabase() == "" {
		return "all tables"
	}
	return oneLine(change.Name{Database: m.GetDatabase(), Table: m.GetTable()}.String())
}
