package quality

import (
	"context"
	"slices"
	"strings"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/subscription"
)

// stage is a stage at one moment. Its methods need the service's lock.
type stage struct {
	name string
	// committed has a group's offsets, or err why they are unknown.
	committed offsets
	err       error
	mirrors   *mirrors
	// subscription is set if the group is that of one of notify's.
	subscription *subscription.State
}

var builtInStages = []stage{{name: stageSource}, {name: stageCapture}, {name: stageKafka}, {name: stageHistory}}

func (q *quality) stage(ctx context.Context, name string) stage {
	if subscription, ok := strings.CutPrefix(name, notifyPrefix); ok {
		return q.subscriptionStage(ctx, subscription)
	}
	st := stage{name: name, mirrors: &q.mirrors}
	if group, ok := strings.CutPrefix(name, groupPrefix); ok {
		st.committed, st.err = q.offsets.committed(ctx, group)
	}
	return st
}

func (q *quality) watchedStages(ctx context.Context) []stage {
	stages := slices.Clone(builtInStages)
	q.mu.RLock()
	if len(q.mirrors.Patterns) > 0 {
		stages = append(stages, q.stage(ctx, stageMirror))
	}
	q.mu.RUnlock()
	for _, group := range q.cfg.Groups {
		stages = append(stages, q.stage(ctx, groupPrefix+group))
	}
	return append(stages, q.subscriptionStages(ctx)...)
}

// watermark returns the time up to which a source's changes have reached the
// stage. A group is judged on the given topics, or with nil on those that it reads.
func (st stage) watermark(s *source, topics []string) change.Micros {
	published := s.published.watermark()
	switch st.name {
	case stageSource:
		return change.Micros(s.published.checkpoint.GetTime())
	case stageCapture, stageKafka:
		return published
	case stageHistory:
		// The head finds the notices, so history cannot be ahead of it.
		return min(published, s.loaded.watermark())
	case stageMirror:
		return st.mirrors.watermark(s)
	}
	if topics == nil && st.subscription != nil { // it reads them all
		for p := range s.marks {
			topics = append(topics, p.topic)
		}
	} else if topics == nil {
		if len(st.committed) == 0 {
			return 0
		}
		for p := range st.committed {
			topics = append(topics, p.topic)
		}
	}
	return min(published, st.consumed(s, topics))
}

// consumed returns the time up to which a group has all that a source is known to have written to some topics.
func (st stage) consumed(s *source, topics []string) change.Micros {
	upTo := forever
	for p, marks := range s.marks {
		if slices.Contains(topics, p.topic) {
			upTo = min(upTo, consumedUpTo(marks, st.committed[p]))
		}
	}
	return upTo
}

// watermarkOf returns a source's watermark for some tables.
func (st stage) watermarkOf(f feed, tables []change.Name) change.Micros {
	if st.name == stageMirror {
		return st.mirrors.watermarkOf(f.source, tables)
	}
	return st.watermark(f.source, st.topicsOf(f))
}

// topicsOf returns those of a feed on which the stage is judged. It is never nil.
func (st stage) topicsOf(f feed) []string {
	topics := append([]string{}, f.topics...)
	if st.subscription != nil {
		return append(topics, f.notices...)
	}
	return topics
}

// has reports whether a table's changes up to a point have reached the stage. The
// watermark would not do, as that of an idle replica never passes a snapshot's rows.
func (st stage) has(f feed, name change.Name, point *tidemarkv1.Point) bool {
	s := f.source
	if at(s.published.checkpoint).before(at(point)) {
		return false
	}
	switch st.name {
	case stageCapture, stageKafka:
		return true
	case stageHistory, stageMirror:
		return !at(s.loaded.checkpoint).before(at(point)) && (st.name == stageHistory || st.mirrors.byName[name] == nil || st.mirrors.caughtUp(s, name, point))
	default:
		return st.consumed(s, st.topicsOf(f)) >= change.Micros(point.GetTime())
	}
}

// suffers reports whether an incident bears on a stage.
func suffers(stage string, i *tidemarkv1.Incident) bool {
	switch {
	case i.GetKind() == kindDelay: // the watermark says that already
		return false
	case i.GetStage() == stageKafka && i.GetKind() == kindMissing: // history has an audit of its own
		return stage != stageCapture && stage != stageHistory && stage != stageMirror
	case i.GetStage() == stageMirror:
		return stage == stageMirror
	default:
		return i.GetStage() != stageHistory || stage == stageHistory || stage == stageMirror
	}
}

// status describes a source in the stage, for one table or with nil for all.
func (st stage) status(s *source, watermark change.Micros, table *change.Name) *tidemarkv1.StageStatus {
	status := &tidemarkv1.StageStatus{Source: s.name, Stage: st.name, Watermark: timestamp(watermark)}
	if watermark > 0 && st.name != stageSource {
		status.DelaySeconds = max(0, time.Since(watermark.Time()).Round(time.Millisecond).Seconds())
	}
	counted := &s.published
	if st.name == stageHistory {
		counted = &s.loaded
	}
	switch {
	case strings.HasPrefix(st.name, groupPrefix), st.name == stageMirror, st.subscription != nil: // positions give no count
	case table != nil:
		status.Changes = counted.tables[*table].GetChanges()
	default:
		status.Changes = counted.changes
	}
	return status
}
