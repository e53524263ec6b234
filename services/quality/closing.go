package quality

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

const (
	// An acknowledged stretch is ready once a stage has its end, so that end must come to rest.
	longestAcknowledged = change.Micros(time.Minute / time.Microsecond)
	// Past maxStretches, a table's oldest are merged within quarter hours, so that
	// every hour and day, in any zone, keeps its answer.
	maxStretches = 4096
	quarterHour  = change.Micros(15 * time.Minute / time.Microsecond)
)

// closeHealed stores what snapshots have done for incidents. Every replica comes to the same result.
func (q *quality) closeHealed(ctx context.Context, acknowledgedToo bool) error {
	decide := func() []*tidemarkv1.Incident { return q.healedIncidents(acknowledgedToo) }
	if len(decide()) == 0 {
		return nil
	}
	return q.incidents.revise(ctx, decide)
}

// healedIncidents returns changed copies. It changes one incident of a table at a time, as the next may merge with it.
func (q *quality) healedIncidents(acknowledgedToo bool) []*tidemarkv1.Incident {
	q.mu.RLock()
	defer q.mu.RUnlock()
	view := q.incidents.view.Load()
	if changed := q.incidents.acknowledged(view.standing); len(changed) > 0 {
		return changed
	}
	var changed []*tidemarkv1.Incident
	done := map[sourceTable]bool{}
	for _, i := range view.standing {
		s, key := q.source(i.GetSource()), sourceTable{i.GetSource(), audit.NameOf(i)}
		if !isHealable(i) || i.GetState() != stateOpen && !acknowledgedToo || done[key] || s == nil || !s.current ||
			at(s.published.checkpoint).before(needOf(i)) || reach(s.published.checkpoint) < int64(micros(i.GetLastTime())) {
			continue
		}
		switch c := q.cureOf(s, i, nil); {
		case c.state == halfCured && i.GetState() == stateOpen && i.GetNote() == "":
			i = proto.CloneOf(i)
			i.Note = unnamedRows(c.shard)
			changed = append(changed, i)
		case c.state != cured, c.end == nil && !q.asksForSnapshots(s, i):
		case leavesStretch(i):
			changed, done[key] = append(changed, q.healed(i, c.end, view.healed[key])...), true
		case i.GetStage() != stageMirror || q.mirrors.caughtUp(s, audit.NameOf(i), c.end):
			i = proto.CloneOf(i)
			i.State, i.Note = stateResolved, "the table was read again, or is gone"
			changed = append(changed, i)
		}
	}
	return changed
}

// healed returns an incident as healed, and the earlier ones of its table that change with it.
func (q *quality) healed(open *tidemarkv1.Incident, end *tidemarkv1.Point, earlier []stretch) []*tidemarkv1.Incident {
	i := proto.CloneOf(open)
	end = later(end, &tidemarkv1.Point{Epoch: i.GetEpoch(), Gsn: i.GetSnapshotAfterGsn()})
	i.HealedTime, i.HealedEpoch, i.HealedGsn = timestamp(healedAt(i, end)), end.GetEpoch(), end.GetGsn()
	if i.GetState() == stateOpen {
		i.State, i.Note = stateHealed, unprovedNote(i)
		q.incidents.applyStanding(i)
	}
	changed := []*tidemarkv1.Incident{i}
	if n := len(earlier); n > 0 && earlier[n-1].continuesIn(i) {
		changed, earlier = merged(earlier[n-1].incident, i), earlier[:n-1]
	}
	forgotten := change.MicrosOf(time.Now().Add(-max(resolvedShownFor, slices.Max(q.expiry.retention.Lengths()))))
	return append(changed, thinned(earlier, forgotten)...)
}

func (st stretch) continuesIn(i *tidemarkv1.Incident) bool {
	return st.healed >= micros(i.GetFirstTime()) && mergeable(st.incident, i) && (i.GetState() == stateHealed || st.healed-st.first < longestAcknowledged)
}

// thinned merges the oldest two of a table's stretches that need no telling apart:
// history has forgotten them, or there are too many.
func thinned(stretches []stretch, forgotten change.Micros) []*tidemarkv1.Incident {
	crowded := len(stretches) >= maxStretches
	for n := 1; n < len(stretches) && (crowded || stretches[n].healed < forgotten); n++ {
		a, b := stretches[n-1], stretches[n]
		if (b.healed < forgotten || a.healed/quarterHour >= b.first/quarterHour) && mergeable(a.incident, b.incident) {
			return merged(a.incident, b.incident)
		}
	}
	return nil
}

func unprovedNote(i *tidemarkv1.Incident) string {
	return fmt.Sprintf("the rows were read again; the instants from %s until %s stay unproved", showTime(micros(i.GetFirstTime())), showTime(micros(i.GetHealedTime())))
}

// mergeable keeps an operator's acknowledgement to what it was given for.
func mergeable(a, b *tidemarkv1.Incident) bool {
	return subjectOf(a) == subjectOf(b) && a.GetState() == b.GetState() &&
		(a.GetState() == stateHealed || a.GetStanding() != "" && a.GetStanding() == b.GetStanding() && a.GetNote() == b.GetNote())
}

// merged returns a copy of one healed incident that includes another, and that other as resolved.
func merged(first, second *tidemarkv1.Incident) []*tidemarkv1.Incident {
	whole, part := widened(first, second), proto.CloneOf(second)
	if micros(second.GetHealedTime()) > micros(first.GetHealedTime()) {
		whole.HealedTime, whole.HealedEpoch, whole.HealedGsn = second.GetHealedTime(), second.GetHealedEpoch(), second.GetHealedGsn()
	}
	if whole.GetState() == stateHealed {
		whole.Note = unprovedNote(whole)
	}
	part.State, part.MergedInto, part.Note = stateResolved, whole.GetId(), "healed, and merged into "+whole.GetId()
	return []*tidemarkv1.Incident{whole, part}
}
