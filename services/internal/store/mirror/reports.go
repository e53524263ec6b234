package mirror

import (
	"context"
	"slices"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
)

func nameOf(n *tidemarkv1.TableName) change.Name {
	return change.Name{Database: n.GetDatabase(), Table: n.GetTable()}
}

// report adds one to a table's task. One about an earlier change holds from the entry's start.
func (p *planning) report(table change.Name, r report) {
	if t := p.task(table, false); t != nil {
		r.GSN = min(max(r.GSN, p.GetFirstGsn()-1), p.GetCheckpoint().GetGsn())
		t.Reports = append(t.Reports, r)
	}
}

// reportAtEnd adds a report that holds once the entry's changes are applied.
func (p *planning) reportAtEnd(table change.Name, kind reportKind, shard change.Name) {
	p.report(table, report{Kind: kind, GSN: p.GetCheckpoint().GetGsn(), Time: p.before.Watermark + 1, Shard: shard})
}

func (p *planning) addSnapshots() {
	for _, s := range p.GetSnapshots() {
		table, shard := nameOf(s.GetTable()), nameOf(s.GetShard())
		began := report{Kind: snapshotBegan, GSN: s.GetBeginGsn(), Time: change.Micros(s.GetBeginTime()), Shard: shard, First: s.GetFirst()}
		ended := report{Kind: snapshotCancelled, GSN: s.GetEndGsn(), Time: change.Micros(s.GetEndTime()), Shard: shard, Begin: s.GetBeginGsn()}
		switch s.GetState() {
		case tidemarkv1.Snapshot_STATE_QUEUED:
			// The entry's own DDL may have taken the name away again.
			if !slices.ContainsFunc(p.GetSnapshots(), func(other *tidemarkv1.Snapshot) bool {
				return other.GetNumber() == s.GetNumber() && other.GetState() == tidemarkv1.Snapshot_STATE_CANCELLED
			}) {
				p.reportExists(table, shard)
			}
		case tidemarkv1.Snapshot_STATE_RUNNING:
			p.report(table, began)
		case tidemarkv1.Snapshot_STATE_DONE:
			if s.GetBeginGsn()+1 >= p.GetFirstGsn() {
				p.report(table, began)
			}
			if definition, err := change.ParseTable(s.GetDefinition()); err == nil {
				ended.Definition = &definition.Definition
			}
			ended.Kind = snapshotDone
			p.report(table, ended)
		case tidemarkv1.Snapshot_STATE_CANCELLED:
			p.report(table, ended)
		default:
		}
	}
}

// reportExists spares the tables that are known to have the shard, as they are told every hour.
func (p *planning) reportExists(table, shard change.Name) {
	t, w := p.tables[table], p.work[table]
	if t == nil || w != nil && len(w.Queue) > 0 || t.live(p.GetSource(), shard) == nil {
		p.reportAtEnd(table, shardExists, shard)
	}
}

// addRetirement ends the source's rows, which would otherwise repeat those of the source that took them over.
func (p *planning) addRetirement() {
	cp := p.GetCheckpoint()
	for table := range p.known() {
		if !p.mayBeIn(table, "") {
			continue
		}
		if control.LeavesGap(cp) {
			p.report(table, report{Kind: streamBroke, GSN: cp.GetGsn(), Time: change.Micros(cp.GetWatermark()) + 1, Reason: "its source was retired before capture had read all of it"})
		}
		p.report(table, report{Kind: sourceRetired, GSN: cp.GetGsn(), Time: change.Micros(max(cp.GetRetired(), cp.GetWatermark(), cp.GetTime())) + 1})
	}
}

// eachShard visits the source's live shards.
func (p *planning) eachShard(visit func(table change.Name, s *shard)) {
	for name, t := range p.tables {
		for _, s := range t.within(p.GetSource(), change.Name{}) {
			visit(name, s)
		}
	}
}

// addSelection finds the shards that other patterns or rules have taken out of their tables.
func (p *planning) addSelection() {
	sel := p.GetSelection()
	if sel == nil {
		return
	}
	include := sel.GetInclude()
	if len(include) > 0 {
		include = slices.Concat(include, p.GetCheckpoint().GetAdded())
	}
	p.source.Selection = &selection{Include: include, Exclude: sel.GetExclude(), Shards: sel.GetShards(), FoldCase: sel.GetFoldCase()}
	filter, known := p.source.filter()
	if !known {
		return
	}
	p.eachShard(func(table change.Name, s *shard) {
		r := report{Kind: shardLeft, GSN: p.GetFirstGsn() - 1, Time: p.before.Watermark + 1, Shard: s.Name}
		if filter.Shards.Logical(s.Name) != table {
			p.report(table, r)
		} else if r.Kind = shardDropped; !filter.Match(s.Name) {
			p.report(table, r)
		}
	})
}

// addShapes learns of the physical tables that have had neither a change nor a snapshot.
func (p *planning) addShapes() {
	filter, known := p.source.filter()
	if !known || !p.GetAllShapes() {
		return
	}
	var listed []change.Name
	exists := map[change.Name]bool{}
	for _, shape := range p.GetShapes() {
		for _, shard := range shape.GetShards() {
			listed, exists[nameOf(shard)] = append(listed, nameOf(shard)), shape.GetDigest() != 0
		}
	}
	for _, shard := range listed {
		if exists[shard] {
			p.reportExists(filter.Shards.Logical(shard), shard)
		}
	}
	p.eachShard(func(table change.Name, s *shard) {
		// The break that leaves it blind may still be in the queue.
		queued := p.work[table] != nil && len(p.work[table].Queue) > 0
		if _, isListed := exists[s.Name]; !isListed && (queued || s.isBlind()) {
			p.reportAtEnd(table, shardUnlisted, s.Name)
		}
	})
}

func (a *applier) followReport(ctx context.Context, r report) error {
	source, here := a.task.Source, mark{a.task.Epoch, r.GSN}
	if r.Kind != shardExists {
		if err := a.applyRows(ctx, r.GSN); err != nil {
			return err
		}
	}
	s := a.table.live(source, r.Shard)
	at := moment{mark: here, Time: r.Time, CommitTime: r.Time, Op: change.DDL}
	switch r.Kind {
	case shardExists:
		a.table.meet(source, r.Shard)
	case snapshotBegan:
		// Capture sends no TRUNCATE before it, as it knows nothing of an epoch that Kafka has lost.
		if r.First && s != nil && s.isBlind() && s.layout() != 0 && a.table.Layouts[s.layout()].keyless() {
			if err := a.endAfter(ctx, at, s); err != nil {
				return err
			}
		}
		s = a.table.meet(source, r.Shard)
		if s.Reading = true; s.Unseen && s.Watched == 0 && here.compare(*s.Need) >= 0 {
			s.Watched = max(r.Time, s.Born, 1)
		}
	case snapshotDone:
		s = a.table.meet(source, r.Shard)
		if s.layout() == 0 && r.Definition != nil {
			s.adopt(a.table.derive(0, r.Definition, nil), s.Born)
		}
		if l := a.table.Layouts[s.layout()]; l != nil && l.keyless() {
			s.Watched = 0
		}
		s.Reading = false
		s.snapshotDone(mark{here.Epoch, r.Begin}, r.Time)
		return a.takeDefinition(ctx, s, r.Definition, at)
	case streamBroke:
		a.distrust(a.table.within(source, change.Name{}), here, r.Time, r.Reason, true)
	case sourceRetired:
		return a.endAfter(ctx, at, a.table.within(source, change.Name{})...)
	case changesLost:
		a.table.lose(source, here, r.Time, r.Reason)
	default:
		return a.followAbsence(ctx, s, r.Kind, at)
	}
	return nil
}

// takeDefinition follows a snapshot that found other columns, and no rows to say so.
func (a *applier) takeDefinition(ctx context.Context, s *shard, def *change.Definition, at moment) error {
	if def == nil || a.table.Layouts[s.layout()].fits(def) {
		return nil
	}
	at.GSN++ // after the rows of the last change
	proved := s.Doubt == nil
	next, err := a.redefine(ctx, s, def, at)
	if err == nil && next == s && proved {
		s.trust(at.Time)
	}
	return err
}

func (a *applier) followAbsence(ctx context.Context, s *shard, kind reportKind, at moment) error {
	switch {
	case s == nil:
	case kind == snapshotCancelled:
		s.Reading = false
	case kind == shardDropped:
		s.distrust(at.mark, at.Time, "it was no longer captured")
	case kind == shardLeft || s.isBlind():
		return a.endAfter(ctx, at, s)
	}
	return nil
}

// endAfter ends shards between a change and the next.
func (a *applier) endAfter(ctx context.Context, at moment, shards ...*shard) error {
	at.GSN++
	return a.endShards(ctx, shards, at)
}

func (a *applier) distrust(shards []*shard, after mark, from change.Micros, reason string, blind bool) {
	for _, s := range shards {
		s.distrust(after, from, reason)
		s.Doubt.Blind = s.Doubt.Blind || blind
	}
}
