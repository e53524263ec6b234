package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
)

func newIncidentsCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{Use: "incidents", Short: "List the open, acknowledged and last healed incidents, and the standing acknowledgements", Args: noArguments}
	all := cmd.Flags().Bool("all", false, "also list all that are healed, and those resolved in the last 30 days")
	cmd.AddCommand(newAcknowledgeCommand(o), newUnacknowledgeCommand(o))
	return asking(o, cmd, func(ctx context.Context, client qualityClient, _ []string) (*tidemarkv1.ListIncidentsResponse, error) {
		return client.ListIncidents(ctx, &tidemarkv1.ListIncidentsRequest{All: *all})
	}, func(w io.Writer, answer *tidemarkv1.ListIncidentsResponse) bool {
		if showIncidents(w, answer.GetIncidents()); len(answer.GetIncidents()) == 0 {
			fmt.Fprintln(w, "There are no incidents.")
		}
		showStanding(w, answer.GetStanding())
		return true
	})
}

func newAcknowledgeCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "acknowledge {ID... | --table PATTERN --standing} --reason TEXT",
		Short: "Let jobs go on in spite of incidents, which answers then list as exceptions",
		Example: "  tidemark incidents acknowledge 3f9a1c07be52 --reason 'test rows only'\n" +
			"  tidemark incidents acknowledge --table shop.cart_items --standing --reason 'jobs join with carts'",
	}
	request, f := new(tidemarkv1.SetStandingAcknowledgementRequest), cmd.Flags()
	f.StringVar(&request.Reason, "reason", "", "why jobs may go on")
	f.StringVar(&request.Table, "table", "", "the name or `pattern` of the tables, with --standing")
	standing := f.Bool("standing", false, "acknowledge the tables' unlogged changes as they come, and do not heal them")
	f.BoolVar(&request.AfterHealing, "after-healing", false, "with --standing: go on healing, and acknowledge only the instants that stay unproved")
	return asking(o, cmd, func(ctx context.Context, client qualityClient, ids []string) (proto.Message, error) {
		switch {
		case !*standing && request.GetTable() == "" && !request.GetAfterHealing():
			return client.Acknowledge(ctx, &tidemarkv1.AcknowledgeRequest{Id: ids, Reason: request.GetReason()})
		case !*standing || request.GetTable() == "" || len(ids) > 0:
			return nil, errors.New("give either the ids of incidents, or both --table and --standing")
		default:
			return client.SetStandingAcknowledgement(ctx, request)
		}
	}, func(w io.Writer, answer proto.Message) bool {
		switch answer := answer.(type) {
		case *tidemarkv1.AcknowledgeResponse:
			showIncidents(w, answer.GetIncidents())
		case *tidemarkv1.SetStandingAcknowledgementResponse:
			showStanding(w, answer.GetStanding())
			fmt.Fprintf(w, "%d earlier incidents were acknowledged.\n", answer.GetAcknowledged())
		}
		return true
	})
}

func newUnacknowledgeCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{Use: "unacknowledge --table PATTERN", Short: "Remove a standing acknowledgement; what it has acknowledged stays so", Args: noArguments}
	table := cmd.Flags().String("table", "", "the name or `pattern`, as it was given")
	return asking(o, cmd, func(ctx context.Context, client qualityClient, _ []string) (*tidemarkv1.SetStandingAcknowledgementResponse, error) {
		return client.SetStandingAcknowledgement(ctx, &tidemarkv1.SetStandingAcknowledgementRequest{Table: *table, Remove: true})
	}, func(w io.Writer, answer *tidemarkv1.SetStandingAcknowledgementResponse) bool {
		fmt.Fprintf(w, "The standing acknowledgement of %s is removed.\n", oneLine(*table))
		showStanding(w, answer.GetStanding())
		return true
	})
}

func showStanding(w io.Writer, all []*tidemarkv1.StandingAcknowledgement) {
	for _, a := range all {
		when := "as they come"
		if a.GetAfterHealing() {
			when = "once healed"
		}
		fmt.Fprintf(w, "standing: the unlogged changes of %s are acknowledged %s, since %s\n  note: %s\n", oneLine(a.GetTable()), when, instant(a.GetSince()), oneLine(a.GetReason()))
	}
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
		if i.GetHealedTime() != nil && i.GetState() == "acknowledged" {
			fmt.Fprintf(w, "  healed at %s\n", instant(i.GetHealedTime()))
		}
		if i.GetNote() != "" {
			fmt.Fprintf(w, "  note: %s\n", oneLine(i.GetNote()))
		}
	}
}
