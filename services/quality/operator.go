package quality

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

const (
	maxReasonBytes = 2000
	listedHealed   = 20
)

// ListIncidents implements the API.
func (q *quality) ListIncidents(ctx context.Context, request *tidemarkv1.ListIncidentsRequest) (*tidemarkv1.ListIncidentsResponse, error) {
	if err := q.incidents.revise(ctx, nil); err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, err)
	}
	view, response := q.incidents.view.Load(), &tidemarkv1.ListIncidentsResponse{Standing: q.incidents.listStanding()}
	if response.Incidents = append(view.lastHealed(listedHealed), view.standing...); request.GetAll() {
		response.Incidents = view.all()
	}
	return response, nil
}

func checkReason(reason string) (string, error) {
	if reason = strings.TrimSpace(reason); reason == "" || len(reason) > maxReasonBytes {
		return "", connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("reason: say in at most %d bytes why jobs may go on", maxReasonBytes))
	}
	return reason, nil
}

// Acknowledge implements the API.
func (q *quality) Acknowledge(ctx context.Context, request *tidemarkv1.AcknowledgeRequest) (*tidemarkv1.AcknowledgeResponse, error) {
	reason, err := checkReason(request.GetReason())
	if err != nil {
		return nil, err
	}
	if len(request.GetId()) == 0 {
		return nil, connect.NewError(connect.CodeInvalidArgument, errors.New("id: name the incidents"))
	}
	named, err := q.named(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	for n, i := range named {
		if i.GetState() == stateResolved {
			return nil, connect.NewError(connect.CodeFailedPrecondition, fmt.Errorf("incident %s is already resolved: %s", i.GetId(), i.GetNote()))
		}
		named[n] = proto.CloneOf(i)
		named[n].State, named[n].Note, named[n].Standing = stateAcknowledged, reason, ""
	}
	if err := q.incidents.update(ctx, named); err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, err)
	}
	q.log.Info("acknowledged", zap.Strings("incidents", request.GetId()), zap.String("reason", reason))
	return &tidemarkv1.AcknowledgeResponse{Incidents: named}, nil
}

// Repair implements the API.
func (q *quality) Repair(ctx context.Context, request *tidemarkv1.RepairRequest) (*tidemarkv1.RepairResponse, error) {
	named, err := q.named(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	if len(request.GetId()) == 0 {
		named = q.incidents.open(isDamage)
	}
	var ids []string
	for _, i := range named {
		if !isDamage(i) {
			return nil, connect.NewError(connect.CodeFailedPrecondition,
				fmt.Errorf("incident %s is not damage to history, so reloading cannot mend it: %s", i.GetId(), i.GetDetail()))
		}
		ids = append(ids, i.GetId())
	}
	named = slices.DeleteFunc(named, func(i *tidemarkv1.Incident) bool { return i.GetState() == stateResolved })
	// A caller that gives up must not leave rows removed and not yet reloaded.
	if err := q.mend(context.WithoutCancel(ctx), named, func(*audit.Damage) bool { return true }); err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, err)
	}
	named, err = q.named(ctx, ids)
	return &tidemarkv1.RepairResponse{Incidents: named}, err
}

func (q *quality) named(ctx context.Context, ids []string) ([]*tidemarkv1.Incident, error) {
	if err := q.incidents.refresh(ctx); err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, err)
	}
	byID := map[string]*tidemarkv1.Incident{}
	for _, i := range q.incidents.all() {
		byID[i.GetId()] = i
	}
	named := make([]*tidemarkv1.Incident, len(ids))
	for n, id := range ids {
		if named[n] = byID[id]; named[n] == nil {
			return nil, connect.NewError(connect.CodeNotFound, fmt.Errorf("id: there is no incident %.40q; `tidemark incidents` lists them, and `tidemark notify acknowledge` takes dead letters", id))
		}
	}
	return named, nil
}
