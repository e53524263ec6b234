package quality

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

// acknowledgement is a standing one.
type acknowledgement struct {
	*tidemarkv1.StandingAcknowledgement
	pattern change.Pattern
}

// covers leaves out gaps, which may have lost what MySQL did log, and notices about
// a database or a source unless the pattern names all that they may concern.
func (a acknowledgement) covers(i *tidemarkv1.Incident) bool {
	name := audit.NameOf(i)
	written, _ := a.pattern.Literal()
	return (i.GetKind() == kindUnlogged || i.GetKind() == kindPartial) && a.pattern.Touches(name) &&
		(name.Table != "" || written.Table == "*" && (name.Database != "" || written.Database == "*"))
}

// acknowledgementOf returns the one that covers an incident, or nil. One that still heals comes first.
func (in *incidents) acknowledgementOf(i *tidemarkv1.Incident) (found *tidemarkv1.StandingAcknowledgement) {
	for _, a := range in.view.Load().acknowledgements {
		if a.covers(i) && (found == nil || a.GetAfterHealing() && !found.GetAfterHealing()) {
			found = a.StandingAcknowledgement
		}
	}
	return found
}

// applyStanding acknowledges an incident that is not shared, if a standing acknowledgement says so.
func (in *incidents) applyStanding(i *tidemarkv1.Incident) bool {
	a := in.acknowledgementOf(i)
	if a == nil || i.GetState() == stateAcknowledged || a.GetAfterHealing() && !isHealed(i) {
		return false
	}
	i.State, i.Note, i.Standing = stateAcknowledged, a.GetReason(), a.GetTable()
	return true
}

// acknowledged returns changed copies of those incidents that standing acknowledgements have yet to be applied to.
func (in *incidents) acknowledged(candidates []*tidemarkv1.Incident) (changed []*tidemarkv1.Incident) {
	for _, i := range candidates {
		if (i.GetState() == stateOpen || i.GetState() == stateHealed) && in.acknowledgementOf(i) != nil {
			if i = proto.CloneOf(i); in.applyStanding(i) {
				changed = append(changed, i)
			}
		}
	}
	return changed
}

// refreshStanding needs mu. Whatever is about to change an incident reads them anew,
// so the others can do with older ones.
func (in *incidents) refreshStanding(ctx context.Context, unlessWithin time.Duration) error {
	if time.Since(in.standingRead) < unlessWithin {
		return nil
	}
	stored, err := in.journal.Standing(ctx)
	if err != nil {
		return err
	}
	view := *in.view.Load()
	view.acknowledgements = make([]acknowledgement, len(stored))
	for n, a := range stored {
		view.acknowledgements[n].StandingAcknowledgement = a
		if view.acknowledgements[n].pattern, err = change.ParsePattern(a.GetTable(), false); err != nil {
			return err
		}
	}
	in.view.Store(&view)
	in.standingRead = time.Now()
	return nil
}

func (in *incidents) listStanding() (all []*tidemarkv1.StandingAcknowledgement) {
	for _, a := range in.view.Load().acknowledgements {
		all = append(all, a.StandingAcknowledgement)
	}
	return all
}

// SetStandingAcknowledgement implements the API.
func (q *quality) SetStandingAcknowledgement(
	ctx context.Context, request *tidemarkv1.SetStandingAcknowledgementRequest,
) (*tidemarkv1.SetStandingAcknowledgementResponse, error) {
	if err := q.incidents.revise(ctx, nil); err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, err)
	}
	standing, err := q.checkStanding(request)
	if err != nil {
		return nil, err
	}
	response := new(tidemarkv1.SetStandingAcknowledgementResponse)
	if err = q.journal.SaveStanding(ctx, request.GetTable(), standing); err == nil {
		err = q.incidents.revise(ctx, func() []*tidemarkv1.Incident {
			changed := q.incidents.acknowledged(q.incidents.all())
			response.Acknowledged = uint32(len(changed))
			return changed
		})
	}
	if err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, err)
	}
	q.log.Info("standing acknowledgement", zap.String("table", request.GetTable()), zap.Bool("removed", request.GetRemove()), zap.String("reason", standing.GetReason()))
	response.Standing = q.incidents.listStanding()
	return response, nil
}

// checkStanding returns what a request would store, which is nil for a removal.
func (q *quality) checkStanding(request *tidemarkv1.SetStandingAcknowledgementRequest) (*tidemarkv1.StandingAcknowledgement, error) {
	text := request.GetTable()
	if len(text) > maxNameBytes {
		return nil, connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("table: a name has more than %d bytes", maxNameBytes))
	}
	if request.GetRemove() {
		if !slices.ContainsFunc(q.incidents.listStanding(), func(a *tidemarkv1.StandingAcknowledgement) bool { return a.GetTable() == text }) {
			return nil, connect.NewError(connect.CodeNotFound, fmt.Errorf("table: %q has no standing acknowledgement; `tidemark incidents` lists them", text))
		}
		return nil, nil
	}
	reason, err := checkReason(request.GetReason())
	if err != nil {
		return nil, err
	}
	q.mu.RLock()
	defer q.mu.RUnlock()
	sc, err := q.scope(text)
	if err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("table: %w", err))
	}
	// A misspelt name would cover nothing, and a pattern may be meant for tables to come.
	if !strings.ContainsAny(text, "*?") {
		if err := q.refusal(sc); err != nil {
			return nil, err
		}
	}
	return &tidemarkv1.StandingAcknowledgement{Table: text, Reason: reason, AfterHealing: request.GetAfterHealing(), Since: timestamppb.Now()}, nil
}
