package quality

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"connectrpc.com/connect"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

// Status implements the API.
func (q *quality) Status(ctx context.Context, request *tidemarkv1.StatusRequest) (*tidemarkv1.StatusResponse, error) {
	filter, err := change.ParseFilter(request.GetTable(), nil, false)
	if err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("table: %w", err))
	}
	for _, rule := range q.cfg.BusinessTimes {
		filter.Include = append(filter.Include, rule.Pattern)
	}
	stages := q.watchedStages(ctx)
	q.mu.RLock()
	defer q.mu.RUnlock()
	status := &tidemarkv1.StatusResponse{Stages: q.stageStatuses(stages), Incidents: q.incidents.open(nil), Subscriptions: subscriptionStatuses(stages)}
	drifts := q.schemaDrifts()
	status.Sources, status.SchemaDrifts, status.DriftedTables = q.sourceStatuses(), drifts[:min(len(drifts), maxListedDrifts)], uint32(len(drifts))
	snapshots, mirrors := q.snapshotStatuses(), q.heldMirrors()
	status.Snapshots, status.UnfinishedSnapshots = snapshots[:min(len(snapshots), maxListedSnapshots)], uint32(len(snapshots))
	status.Mirrors, status.HeldMirrors = mirrors[:min(len(mirrors), maxListedMirrors)], uint32(len(mirrors))
	q.addVerifications(status)
	for _, task := range slices.Sorted(maps.Keys(q.problems)) {
		status.Problems = append(status.Problems, fmt.Sprintf("cannot %s: %v", task, q.problems[task]))
	}
	for _, st := range stages {
		if st.err != nil {
			status.Problems = append(status.Problems, st.err.Error())
		}
	}
	var names []change.Name
	for _, pattern := range filter.Include {
		names = append(names, q.tablesOf(pattern)...)
	}
	slices.SortFunc(names, change.Name.Compare)
	held := map[change.Name][]*tidemarkv1.Incident{}
	for _, i := range status.GetIncidents() {
		held[audit.NameOf(i)] = append(held[audit.NameOf(i)], i)
	}
	for _, name := range slices.Compact(names) {
		status.Tables = append(status.Tables, q.tableStatus(name, stages, slices.Concat(held[name], held[change.Name{Database: name.Database}], held[change.Name{}])))
	}
	return status, nil
}

func (q *quality) stageStatuses(stages []stage) (statuses []*tidemarkv1.StageStatus) {
	for _, s := range q.sources {
		for _, st := range stages {
			statuses = append(statuses, st.status(s, st.watermark(s, nil), nil))
		}
	}
	return statuses
}

func (q *quality) tableStatus(name change.Name, watched []stage, open []*tidemarkv1.Incident) *tidemarkv1.TableStatus {
	status := &tidemarkv1.TableStatus{Database: name.Database, Table: name.Table}
	var lateness []uint64
	stages := builtInStages[1:]
	if q.mirrors.names(name) {
		stages = append(slices.Clip(stages), stage{name: stageMirror, mirrors: &q.mirrors})
	}
	for _, st := range watched {
		if st.takes(name) {
			stages = append(slices.Clip(stages), st)
		}
	}
	for _, s := range q.sources {
		published := s.published.tables[name]
		if published == nil {
			continue
		}
		lateness = addCounts(lateness, s.loaded.tables[name].GetLateness())
		status.Stages = append(status.Stages, builtInStages[0].status(s, change.Micros(published.GetLastTime()), &name))
		for _, st := range stages {
			f, watermark := feed{source: s}, q.beforeSnapshots(s, name)
			if st.subscription != nil {
				f, _ = q.feed(s, change.Pattern{}, []change.Name{name})
				watermark = min(watermark, st.beforeLetters(f, name))
			}
			watermark = min(watermark, st.watermarkOf(f, []change.Name{name}))
			if t := q.mirrors.byName[name]; st.name == stageMirror && (t == nil || t.Trouble == "" && q.obstacleOf(t) != nil) {
				watermark = 0
			}
			for _, i := range open {
				if i.GetSource() == s.name && suffers(st.name, i) {
					watermark = min(watermark, micros(i.GetFirstTime())-1)
				}
			}
			status.Stages = append(status.Stages, st.status(s, watermark, &name))
		}
	}
	if rule := q.cfg.businessTime(name); rule != nil {
		status.Drift = describeDrift(rule, lateness)
	}
	return status
}

// Cursor implements the API.
func (q *quality) Cursor(context.Context, *tidemarkv1.CursorRequest) (*tidemarkv1.CursorResponse, error) {
	q.mu.RLock()
	defer q.mu.RUnlock()
	if err := q.staleness(); err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, err)
	}
	response := new(tidemarkv1.CursorResponse)
	for _, s := range q.sources {
		loaded, published := s.loaded.checkpoint, s.published.checkpoint
		cursor := &tidemarkv1.SourceCursor{Source: s.name, Epoch: loaded.GetEpoch(), Uow: audit.WholeUOW(loaded)}
		holdAt := func(epoch, uow uint64, incident string) {
			if cmp.Or(cmp.Compare(epoch, cursor.GetEpoch()), cmp.Compare(uow, cursor.GetUow())) < 0 {
				cursor.Epoch, cursor.Uow, cursor.HeldBy = epoch, uow, incident
			}
		}
		s.eachUnfinished(func(*tidemarkv1.ShardReadings) { cursor.UnfinishedSnapshots++ })
		holdAt(published.GetEpoch(), audit.WholeUOW(published), "")
		view := q.incidents.view.Load()
		// A healing counts once history has all of it, which another replica may have seen first.
		for key, stretches := range view.healed {
			for _, st := range slices.Backward(stretches) {
				i := st.incident
				if key.source != s.name || !at(loaded).before(position{i.GetHealedEpoch(), i.GetHealedGsn()}) {
					break
				}
				if i.GetState() == stateHealed && suffers(stageHistory, i) {
					holdAt(cmp.Or(i.GetEpochBefore(), i.GetEpoch()), i.GetUowBefore(), i.GetId())
				}
			}
		}
		for _, i := range view.standing {
			// A late row is no trouble to a job that reads by cursor.
			if i.GetState() == stateOpen && i.GetSource() == s.name && suffers(stageHistory, i) && i.GetKind() != kindLate {
				holdAt(cmp.Or(i.GetEpochBefore(), i.GetEpoch()), i.GetUowBefore(), i.GetId())
			}
		}
		response.Cursors = append(response.Cursors, cursor)
	}
	return response, nil
}
