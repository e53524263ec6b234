package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
)

func newIncidentsCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{Use: "incidents", Short: "List the open and acknowledged incidents", Args: noArguments}
	all := cmd.Flags().Bool("all", false, "also list those resolved in the last 30 days")
	cmd.AddCommand(newAcknowledgeCommand(o))
	return asking(o, cmd, func(ctx context.Context, client qualityClient, _ []string) (*tidemarkv1.ListIncidentsResponse, error) {
		return client.ListIncidents(ctx, &tidemarkv1.ListIncidentsRequest{All: *all})
	}, func(w io.Writer, answer *tidemarkv1.ListIncidentsResponse) bool {
		if showIncidents(w, answer.GetIncidents()); len(answer.GetIncidents()) == 0 {
			fmt.Fprintln(w, "There are no incidents.")
		}
		return true
	})
}

func newAcknowledgeCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "acknowledge ID... --reason TEXT",
		Short:   "Let jobs go on in spite of incidents, which answers then list as exceptions",
		Example: "  tidemark incidents acknowledge 3f9a1c07be52 --reason 'test rows only'",
	}
	reason := cmd.Flags().String("reason", "", "why jobs may go on")
	return asking(o, cmd, func(ctx context.Context, client qualityClient, ids []string) (*tidemarkv1.AcknowledgeResponse, error) {
		return client.Acknowledge(ctx, &tidemarkv1.AcknowledgeRequest{Id: ids, Reason: *reason})
	}, func(w io.Writer, answer *tidemarkv1.AcknowledgeResponse) bool {
		showIncidents(w, answer.GetIncidents())
		return true
	})
}

func newRepairCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{Use: "repair [ID...]", Short: "Reload damaged history from Kafka; exit with 1 if some stays damaged"}
	return asking(o, cmd, func(ctx context.Context, client qualityClient, ids []string) (*tidemarkv1.RepairResponse, error) {
		return client.Repair(ctx, &tidemarkv1.RepairRequest{Id: ids})
	}, func(w io.Writer, answer *tidemarkv1.RepairResponse) bool {
		if showIncidents(w, answer.GetIncidents()); len(answer.GetIncidents()) == 0 {
			fmt.Fprintln(w, "No damage to history is open.")
		}
		return !slices.ContainsFunc(answer.GetIncidents(), func(i *tidemarkv1.Incident) bool { return i.GetState() != "resolved" })
	})
}

func showIncidents(w io.Writer, incidents []*tidemarkv1.Incident) {
	for _, i := range incidents {
		fmt.Fprintf(w, "%s %s: %s in %s, %s\n", i.GetId(), i.GetState(), i.GetKind(), oneLine(i.GetStage()), tableName(i))
		fmt.Fprintf(w, "  %s/%d, gsn %d to %d, from %s to %s\n  %s\n", oneLine(i.GetSource()), i.GetEpoch(), i.GetFirstGsn(), i.GetLastGsn(),
			instant(i.GetFirstTime()), instant(i.GetLastTime()), oneLine(i.GetDetail()))
		if i.GetNote() != "" {
			fmt.Fprintf(w, "  note: %s\n", oneLine(i.GetNote()))
		}
	}
}
