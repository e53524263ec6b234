package quality

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

const (
	maxListedMirrors = 100
	// mirrorsPeriod is how often mirrors are looked at, and noMirrorsPeriod how often while there are none.
	mirrorsPeriod   = 200 * time.Millisecond
	noMirrorsPeriod = time.Second
	// uptakeTime is how long a mirror that has passed a snapshot's rows may take to hear of its end.
	uptakeTime = 10 * time.Second
	// electionTime is how long a loader that starts with quality may take to say what it mirrors.
	electionTime = 20 * time.Second
)

// mirrors is what the loader last said of them. It is replaced whole, under the service's lock.
type mirrors struct {
	mirror.Overview
	byName map[change.Name]*mirror.Table
	// held are those that are in trouble or need a snapshot.
	held            []*mirror.Table
	read, firstRead time.Time
}

func (q *quality) refreshMirrors(ctx context.Context) error {
	next := mirrors{byName: map[change.Name]*mirror.Table{}, read: time.Now()}
	if len(q.mirrors.Patterns) == 0 && time.Since(q.mirrors.read) < noMirrorsPeriod {
		return nil
	}
	next.firstRead = cmp.Or(q.mirrors.firstRead, next.read)
	var err error
	if next.Overview, err = q.mirrorStore.Overview(ctx); err != nil {
		return err
	}
	for n := range next.Tables {
		t := &next.Tables[n]
		if next.byName[t.Name] = t; t.Trouble != "" || slices.ContainsFunc(t.Shards, needsSnapshot) {
			next.held = append(next.held, t)
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.mirrors = next
	return nil
}

func needsSnapshot(shard mirror.Shard) bool { return shard.NeedsSnapshotAfter != nil }

func (m *mirrors) isFresh() bool { return time.Since(m.read) <= staleAfter }

// names reports whether a table is mirrored, or will be once the loader has seen it.
func (m *mirrors) names(name change.Name) bool {
	return m.byName[name] != nil || slices.ContainsFunc(m.Patterns, func(p change.Pattern) bool { return p.Match(name) })
}

func (m *mirrors) inTrouble(name change.Name) bool {
	return m.byName[name] != nil && m.byName[name].Trouble != ""
}

// position is the zero one for a table that has no mirror yet.
func (m *mirrors) position(s *source, name change.Name) mirror.Position {
	if t := m.byName[name]; t != nil {
		return t.Sources[s.name]
	}
	return mirror.Position{}
}

// caughtUp reports whether a table's mirror, if it has one, has passed a point.
func (m *mirrors) caughtUp(s *source, name change.Name, point *tidemarkv1.Point) bool {
	p := m.position(s, name)
	return m.isFresh() && (!m.names(name) || !(position{p.Epoch, p.GSN}).before(at(point)))
}

// whole returns a shard if its mirror has all its rows, or else nil.
func (m *mirrors) whole(s *source, name, shard change.Name) *mirror.Shard {
	t := m.byName[name]
	if t == nil || t.Trouble != "" {
		return nil
	}
	if n := slices.IndexFunc(t.Shards, func(one mirror.Shard) bool { return one.Source == s.name && one.Name == shard && !needsSnapshot(one) }); n >= 0 {
		return &t.Shards[n]
	}
	return nil
}

// watermarkAt is never ahead of what is proved in history, from which mirrors are made.
func watermarkAt(s *source, p mirror.Position) change.Micros {
	proved := stage{name: stageHistory}.watermark(s, nil)
	if p.Retired {
		return proved
	}
	return min(proved, p.Watermark)
}

// watermark returns the lowest of a source's mirrors, leaving out those in trouble, which have their own report.
func (m *mirrors) watermark(s *source) change.Micros {
	lowest := watermarkAt(s, m.Sources[s.name])
	for n := range m.Tables {
		if t := &m.Tables[n]; t.Trouble == "" {
			lowest = min(lowest, watermarkAt(s, t.Sources[s.name]))
		}
	}
	return lowest
}

// wanted returns the shards of a source for which a mirror needs a snapshot that is not on its way.
func (m *mirrors) wanted(s *source) map[change.Name]string {
	reasons := map[change.Name]string{}
	for _, t := range m.held {
		for _, shard := range t.Shards {
			if shard.Source == s.name && needsSnapshot(shard) && m.isFresh() && m.need(s, t, shard) == unasked {
				reasons[shard.Name] = "its mirror lacks the table's rows or some of their values"
			}
		}
	}
	return reasons
}

// need says how far the snapshot that a mirror's shard needs has come.
func (m *mirrors) need(s *source, t *mirror.Table, shard mirror.Shard) cureState {
	r, after := s.readings[shard.Name], position{shard.NeedsSnapshotAfter.Epoch, shard.NeedsSnapshotAfter.GSN}
	last := lastDone(r)
	switch {
	case len(r.GetPending()) > 0, at(s.published.checkpoint).before(after):
		return reading
	case last != nil && !beginOf(last).before(after) && (!m.caughtUp(s, t.Name, endOf(last)) || time.Since(time.UnixMicro(last.GetEndedAt())) < uptakeTime):
		return cured
	case r.GetUnread(), r.GetCancelled() != nil && !at(r.GetCancelled()).before(after) && (last == nil || last.GetSnapshot().GetEndTime() <= r.GetCancelled().GetTime()):
		return cancelled
	case s.published.retired() != 0, !s.captures(shard.Name):
		return stuck
	case s.absence(shard.Name) != nil:
		return cured // once the mirror has come to the table's end
	default:
		return unasked
	}
}

// obstacleOf returns what holds a mirror, whatever the instant, or nil.
func (q *quality) obstacleOf(t *mirror.Table) (found *obstacle) {
	if t.Trouble != "" {
		return &obstacle{fmt.Sprintf("the mirror of %s is held up: %s", t.Name, t.Trouble), true}
	}
	for _, shard := range t.Shards {
		s := q.source(shard.Source)
		if s != nil && s.absence(shard.Name) != nil {
			// With no definition it has no rows, and is known only from the snapshot that looked for it.
			if found == nil && shard.Definition != nil {
				found = &obstacle{reason: fmt.Sprintf("the mirror of %s has yet to drop %s, which source %s no longer has; capture lists its tables at each start and hourly", t.Name, shard.Name, s.name)}
			}
			continue
		}
		if !needsSnapshot(shard) || found != nil && found.needsOperator {
			continue
		}
		found = &obstacle{reason: fmt.Sprintf("the mirror of %s needs a snapshot of %s on source %s", t.Name, shard.Name, shard.Source)}
		if s == nil {
			continue
		}
		switch q.mirrors.need(s, t, shard) {
		case cancelled:
			found = &obstacle{fmt.Sprintf("%s, and the last was cancelled; run `tidemark snapshot %s`", found.reason, shard.Name), true}
		case stuck:
			found = &obstacle{found.reason + ", which no longer captures it", true}
		case cured:
			found.reason += ", and has yet to take in the last"
		default:
			if pending := s.readings[shard.Name].GetPending(); len(pending) > 0 {
				o := s.reading(pending[0])
				found = &obstacle{found.reason + ": " + o.reason, o.needsOperator}
			} else {
				found = new(s.awaiting("%s", found.reason))
			}
		}
	}
	return found
}

// judgeMirrors objects to what keeps a scope's tables from being right in their mirrors, but for lag.
func (q *quality) judgeMirrors(v *verdict, sc *scope) {
	if !q.mirrors.isFresh() {
		v.object(CodeWaiting, "", "quality cannot read the state of the mirrors from ClickHouse")
		return
	}
	for _, name := range sc.tables {
		switch t := q.mirrors.byName[name]; {
		case t != nil:
			if o := q.obstacleOf(t); o != nil {
				v.object(o.code(), "", "%s", o.reason)
			}
		case len(q.mirrors.Patterns) == 0 && time.Since(q.mirrors.firstRead) < electionTime:
			v.object(CodeWaiting, "", "no loader has said yet that it keeps mirrors")
		case !q.mirrors.names(name):
			if _, literal := sc.pattern.Literal(); literal || q.exists(name) {
				v.object(CodeNeedsOperator, "", "%s is not mirrored: start the loader with --mirror %[1]s, or ask about another stage", name)
			}
		case q.exists(name):
			v.object(CodeWaiting, "", "the loader has yet to create the mirror of %s", name)
		}
	}
}

// exists reports whether some source may have a table now.
func (q *quality) exists(name change.Name) bool {
	return slices.ContainsFunc(q.sources, func(s *source) bool {
		return slices.ContainsFunc(q.captured(s)[name], func(shard change.Name) bool {
			has, reported := s.shapes[shard]
			return has != nil || !reported || len(s.readings[shard].GetPending()) > 0
		})
	})
}

// watermarkOf returns the lowest watermark of a source in some tables' mirrors.
func (m *mirrors) watermarkOf(s *source, tables []change.Name) change.Micros {
	lowest := watermarkAt(s, m.Sources[s.name]) // below which a table may yet be created
	for _, name := range tables {
		if t := m.byName[name]; t != nil && len(tables) == 1 {
			return watermarkAt(s, t.Sources[s.name])
		} else if t != nil {
			lowest = min(lowest, watermarkAt(s, t.Sources[s.name]))
		}
	}
	return lowest
}

// heldMirrors needs the service's lock.
func (q *quality) heldMirrors() (held []*tidemarkv1.HeldMirror) {
	for _, t := range q.mirrors.held {
		if o := q.obstacleOf(t); o != nil {
			held = append(held, &tidemarkv1.HeldMirror{Database: t.Name.Database, Table: t.Name.Table, Reason: o.reason, NeedsOperator: o.needsOperator})
		}
	}
	return held
}

// taints returns the incidents for the mirrors that may have taken in damage which is now gone from history.
func (q *quality) taints(mended []*tidemarkv1.Incident) (found []*tidemarkv1.Incident) {
	q.mu.RLock()
	defer q.mu.RUnlock()
	for _, i := range mended {
		name := change.Name{Database: i.GetDatabase(), Table: i.GetTable()}
		// A mirror waits for rows that are missing.
		if i.GetState() != stateResolved || i.GetKind() == kindMissing || name.Table == "" || !q.mirrors.names(name) {
			continue
		}
		found = append(found, &tidemarkv1.Incident{
			Kind: kindTainted, Stage: stageMirror, Source: i.GetSource(), Database: name.Database, Table: name.Table,
			Epoch: i.GetEpoch(), FirstGsn: i.GetFirstGsn(), LastGsn: i.GetLastGsn(), SnapshotAfterGsn: i.GetLastGsn(), FirstTime: i.GetFirstTime(), LastTime: i.GetLastTime(),
			Detail: fmt.Sprintf("the mirror may have taken in rows that were %s in history, before incident %s was repaired", i.GetKind(), i.GetId()),
		})
	}
	return found
}
