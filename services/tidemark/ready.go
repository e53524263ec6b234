package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/quality"
)

func newReadyCommand(o *options) *cobra.Command {
	request := new(tidemarkv1.ReadyRequest)
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "ready TABLE...",
		Short: "Exit with 0 if every change of a period is proved to have arrived, 1 if not, and 2 on an error",
		Example: "  tidemark ready shop.orders --day 2027-01-01 --tz Asia/Shanghai --wait 2h\n" +
			"  tidemark ready 'shop.*' --until now --wait 10s",
		Args: cobra.MinimumNArgs(1),
	}
	f := cmd.Flags()
	f.StringVar(&request.Until, "until", "", "the last `instant` of the period: RFC 3339, or now")
	f.StringVar(&request.Day, "day", "", "a whole `day`, such as 2027-01-01")
	f.StringVar(&request.Hour, "hour", "", "a whole `hour`, such as 2027-01-01T05")
	f.StringVar(&request.Tz, "tz", "", "the time `zone` of --day or --hour (default UTC)")
	f.StringVar(&request.Since, "since", "", "the first `instant` that must be whole")
	f.StringVar(&request.Stage, "stage", "", "`stage`: history (the default), mirror, kafka, capture, group:NAME or notify:NAME")
	f.DurationVar(&wait, "wait", 0, "how long to wait, also through restarts of the service")
	return asking(o, cmd, func(ctx context.Context, client qualityClient, tables []string) (*tidemarkv1.ReadyResponse, error) {
		if request.Table = tables; request.GetUntil() == "now" {
			request.Until = time.Now().Format(time.RFC3339Nano)
		}
		return awaitReady(ctx, client, request, time.Now().Add(wait))
	}, showReady)
}

func awaitReady(ctx context.Context, client qualityClient, request *tidemarkv1.ReadyRequest, deadline time.Time) (*tidemarkv1.ReadyResponse, error) {
	// Proxies cut connections that are silent for longer.
	const longestPoll, answerTime = 30 * time.Second, 15 * time.Second
	for {
		wait := min(max(0, time.Until(deadline)), longestPoll)
		request.Wait = wait.String()
		bounded, cancel := context.WithTimeout(ctx, wait+answerTime)
		answer, err := client.Ready(bounded, request)
		cancel()
		final := answer.GetReady() || answer.GetCode() == quality.CodeNever || connect.IsWireError(err) && connect.CodeOf(err) != connect.CodeUnavailable
		if final || !time.Now().Before(deadline) || run.Sleep(ctx, 200*time.Millisecond) != nil {
			return answer, err
		}
	}
}

func showReady(w io.Writer, answer *tidemarkv1.ReadyResponse) bool {
	fmt.Fprintf(w, "%s: %s\n", answer.GetCode(), oneLine(answer.GetReason()))
	showIncidents(w, append(answer.GetIncidents(), answer.GetExceptions()...))
	for _, u := range answer.GetUnproved() {
		fmt.Fprintf(w, "unproved: %s of %s from %s until %s (%s)\n", tableName(u), oneLine(u.GetSource()), instant(u.GetFirstTime()), instant(u.GetHealedTime()), u.GetIncident())
	}
	return answer.GetReady()
}

func newCursorCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{Use: "cursor", Short: "Print each source's last transaction that is proved whole in history", Args: noArguments}
	return asking(o, cmd, func(ctx context.Context, client qualityClient, _ []string) (*tidemarkv1.CursorResponse, error) {
		return client.Cursor(ctx, new(tidemarkv1.CursorRequest))
	}, func(w io.Writer, answer *tidemarkv1.CursorResponse) bool {
		fmt.Fprintln(w, "SOURCE\tEPOCH\tUOW\tSNAPSHOTS\tHELD BY")
		for _, c := range answer.GetCursors() {
			fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%s\n", oneLine(c.GetSource()), c.GetEpoch(), c.GetUow(), c.GetUnfinishedSnapshots(), c.GetHeldBy())
		}
		return true
	})
}
