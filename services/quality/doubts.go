package quality

import (
	"context"
	"fmt"
	"slices"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

// findings are the incidents that some ledger entries call for.
type findings struct {
	incidents []*tidemarkv1.Incident
	// begun has, for each, where the last snapshot of its tables had begun by then.
	begun map[*tidemarkv1.Incident]position
}

func (s *source) add(found *findings, incidents ...*tidemarkv1.Incident) {
	for _, i := range incidents {
		if i != nil {
			found.incidents, found.begun[i] = append(found.incidents, i), s.begun[audit.NameOf(i)]
		}
	}
}

func (s *source) noteBegin(epoch uint64, report *tidemarkv1.Snapshot) {
	begin := position{epoch, report.GetBeginGsn()}
	for _, name := range enclosing(audit.NameOf(report.GetTable())) {
		if report.GetBeginTime() != 0 && s.begun[name].before(begin) {
			s.begun[name] = begin
		}
	}
}

// doubt returns the incident for rows that the stream may have wrong, until a snapshot that begins after the entry.
func (e entry) doubt(kind, stage string, name change.Name, first, last int64, detail string) *tidemarkv1.Incident {
	i := e.incident(kind, stage, name, first, last, detail)
	i.SnapshotAfterGsn = e.GetCheckpoint().GetGsn()
	return i
}

// findDoubts adds the incidents about an entry's notices and snapshots.
func (f *publishedFollower) findDoubts(ctx context.Context, e entry, found *findings) error {
	s := f.source
	for _, report := range e.GetSnapshots() {
		s.noteBegin(e.GetCheckpoint().GetEpoch(), report)
	}
	s.add(found, e.hole(stageKafka), e.unprovedEnd())
	notices, err := f.readNotices(ctx, e, found)
	if err != nil {
		return err
	}
	for _, t := range e.GetTables() {
		if t.GetStatements() > 0 {
			i := e.doubt(kindUnlogged, stageCapture, audit.NameOf(t), t.GetFirstTime(), t.GetLastTime(), "rows may have changed without row events; the STATEMENT notices in history say why")
			i.Shards = shardsNamed(notices, change.Statement, audit.NameOf(t), t.GetStatements())
			s.add(found, i)
		}
		if t.GetGaps() > 0 {
			i := e.gap(t)
			i.Shards = shardsNamed(notices, change.Gap, audit.NameOf(t), t.GetGaps())
			s.add(found, i)
		}
	}
	f.q.mu.RLock()
	defer f.q.mu.RUnlock()
	for _, report := range s.abandoned(e) {
		i := e.doubt(kindIncomplete, stageCapture, audit.NameOf(report.GetTable()), 1, reach(e.GetCheckpoint()), "its first snapshot was not finished, so the stream lacks some of the table's rows")
		if !s.isFirst(report) {
			i.Detail = "a snapshot emptied the table, which has no key, and was not finished, so the stream lacks some of its rows"
		}
		i.Shards, i.SnapshotAfterGsn = []*tidemarkv1.TableName{report.GetShard()}, e.GetFirstGsn()-1
		s.add(found, i)
	}
	if len(notices) > 0 {
		f.followRenames(e, notices, found)
	}
	return nil
}

// readNotices reads an entry's notices where its tallies do not say enough: which
// shards they concern, or where a table that is in doubt has gone.
func (f *publishedFollower) readNotices(ctx context.Context, e entry, found *findings) ([]audit.Notice, error) {
	s := f.source
	f.q.mu.RLock()
	unlogged := slices.ContainsFunc(e.GetTables(), func(t *tidemarkv1.TableTally) bool { return t.GetStatements()+t.GetGaps() > 0 })
	sharded := len(e.GetSelection().GetShards()) > 0 || len(s.periods) > 0 && s.periods[len(s.periods)-1].shards != nil
	reshaped := len(e.GetShapes()) > 0 && (unlogged || len(found.incidents)+len(s.unfinished)+len(s.partial)+len(e.GetSnapshots()) > 0 ||
		slices.ContainsFunc(e.GetTables(), func(t *tidemarkv1.TableTally) bool { return t.GetPartials() > 0 }) ||
		slices.ContainsFunc(f.q.incidents.standing(), func(i *tidemarkv1.Incident) bool { return i.GetSource() == s.name && isHealable(i) }))
	f.q.mu.RUnlock()
	if !reshaped && (!unlogged || !sharded) {
		return nil, nil
	}
	return f.q.auditor.Notices(ctx, e.LedgerEntry)
}

// shardsNamed returns the shards of a table's notices. It is nil, for all of them,
// unless the notices are as many as the ledger counts.
func shardsNamed(notices []audit.Notice, op change.Op, name change.Name, count uint64) (shards []*tidemarkv1.TableName) {
	for _, n := range notices {
		if n.Op == op && n.Name == name && n.Shard.Table != "" {
			shards, count = withShards(shards, tableName(n.Shard)), count-1
		}
	}
	if count != 0 {
		return nil
	}
	return shards
}

func hasShard(shards []*tidemarkv1.TableName, shard change.Name) bool {
	return slices.ContainsFunc(shards, func(other *tidemarkv1.TableName) bool { return audit.NameOf(other) == shard })
}

func withShards(shards []*tidemarkv1.TableName, more ...*tidemarkv1.TableName) []*tidemarkv1.TableName {
	for _, shard := range more {
		if !hasShard(shards, audit.NameOf(shard)) {
			shards = append(shards, shard)
		}
	}
	return shards
}

// concerns reports whether an incident is about a physical table.
func concerns(i *tidemarkv1.Incident, table change.Names) bool {
	return slices.Contains(enclosing(table.Name), audit.NameOf(i)) && (len(i.GetShards()) == 0 || hasShard(i.GetShards(), table.Shard))
}

// awaitsSweep reports whether DDL finds its table with rows that a snapshot has yet to remove.
func (s *source) awaitsSweep(e entry, n audit.Notice) bool {
	shard := n.Effect.From.Shard
	return unswept(s.readings[shard]) != nil || slices.ContainsFunc(e.GetSnapshots(), func(r *tidemarkv1.Snapshot) bool {
		return r.GetState() == tidemarkv1.Snapshot_STATE_DONE && !r.GetFirst() && audit.NameOf(r.GetShard()) == shard && r.GetEndGsn() < n.GSN
	})
}

// followRenames puts a table in the doubt that it was in under its former name or key. It needs the service's lock.
func (f *publishedFollower) followRenames(e entry, notices []audit.Notice, found *findings) {
	s := f.source
	for _, n := range notices {
		if n.Effect == nil || n.Effect.From == nil {
			continue
		}
		from, before := *n.Effect.From, position{e.GetCheckpoint().GetEpoch(), n.GSN}
		if from.Shard == n.Shard {
			if !n.Effect.KeepsKey && s.awaitsSweep(e, n) {
				i := e.doubt(kindUnlogged, stageCapture, n.Name, int64(n.Time), int64(n.Time), "its key may have changed before its snapshot had removed the rows that are gone")
				i.Shards = []*tidemarkv1.TableName{tableName(n.Shard)}
				s.add(found, i)
			}
			continue
		}
		inherit := func(kind, stage, why string) *tidemarkv1.Incident {
			i := e.doubt(kind, stage, n.Name, int64(n.Time), int64(n.Time), fmt.Sprintf("the table was %s, %s", from.Shard, why))
			i.Shards = []*tidemarkv1.TableName{tableName(n.Shard)}
			s.add(found, i)
			return i
		}
		for _, old := range slices.Concat(f.q.incidents.standing(), found.incidents) {
			if old.GetSource() != s.name || !isHealable(old) || !concerns(old, from) || before.before(position{old.GetEpoch(), old.GetFirstGsn()}) ||
				old.GetTable() == "" && s.readings[n.Shard] == nil && concerns(old, change.Names{Name: n.Name}) || s.cure(old, from.Shard).state == cured {
				continue
			}
			kind := old.GetKind()
			if kind == kindGap {
				kind = kindUnlogged
			}
			if i := inherit(kind, old.GetStage(), "whose rows were in doubt ("+old.GetKind()+")"); old.GetState() == stateAcknowledged && old.GetStanding() == "" {
				i.State, i.Note = stateAcknowledged, old.GetNote()
			}
		}
		if s.awaitsSweep(e, n) {
			inherit(kindUnlogged, stageCapture, "whose snapshot had yet to remove the rows that are gone")
		}
		partial := slices.ContainsFunc(e.GetTables(), func(t *tidemarkv1.TableTally) bool { return audit.NameOf(t) == from.Name && t.GetPartials() > 0 })
		if (partial || s.partial[from.Name]) && f.q.mindsPartials(n.Name) {
			inherit(kindPartial, stageMirror, "whose rows with partial images had yet to be read again")
		}
	}
}
