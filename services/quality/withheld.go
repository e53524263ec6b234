package quality

import (
	"cmp"
	"fmt"
	"slices"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

const (
	maxListedIncidents = 100
	maxListedStretches = 20
)

// judgeIncidents objects to those of one source that bear on the period. copied is
// the time of the last change of the snapshots that the answer relies on.
func (q *quality) judgeIncidents(v *verdict, sc *scope, f feed, needed, copied change.Micros) {
	s, view := f.source, q.incidents.view.Load()
	for _, i := range view.standing {
		if i.GetSource() != s.name || !suffers(v.stage.name, i) || !sc.pattern.Touches(audit.NameOf(i)) {
			continue
		}
		first, last := max(v.since, f.since), needed
		switch {
		case i.GetKind() == kindLate: // its times are business times
			first, last = v.since, v.until
		case i.GetKind() == kindIncomplete:
			first, last = 0, forever
		case isDamage(i), i.GetKind() == kindMissing:
			last = max(needed, copied)
		}
		if i.GetKind() != kindLate && q.lingers(v, i) {
			first = min(first, f.since)
		}
		if micros(i.GetFirstTime()) <= last && micros(i.GetLastTime()) >= first {
			q.judgeIncident(v, sc, f, i)
		}
	}
	for _, stretches := range view.stretchesOf(s.name, sc.pattern) {
		for _, st := range slices.Backward(stretches) {
			if st.first > needed || st.healed <= v.since || st.last < f.since || !suffers(v.stage.name, st.incident) {
				continue
			}
			if st.healed <= v.until {
				v.noteUnproved(st.incident, st.healed)
			} else if st.last >= v.since || q.lingers(v, st.incident) {
				q.judgeStretch(v, sc, f, st.incident, q.endOfStretch(s, sc, st))
			}
		}
	}
}

// lingers reports whether an incident also bears on periods that begin after it: a
// mirror keeps what it got wrong, and a healing adds to the stream until it ends.
func (q *quality) lingers(v *verdict, i *tidemarkv1.Incident) bool {
	return v.stage.name == stageMirror || q.cfg.AutoHeal && isHealable(i) && (i.GetState() != stateAcknowledged || i.GetHealedTime() != nil)
}

// endOfStretch allows for tables that were healed before the rest of their source.
func (q *quality) endOfStretch(s *source, sc *scope, st stretch) *tidemarkv1.Point {
	i := st.incident
	if i.GetTable() == "" && len(sc.tables) > 0 {
		if c := q.cureOf(s, i, sc.tables); c.state == cured && c.end != nil && healedAt(i, c.end) < st.healed {
			return c.end
		}
	}
	return &tidemarkv1.Point{Epoch: i.GetHealedEpoch(), Gsn: i.GetHealedGsn(), Time: int64(st.healed)}
}

func (q *quality) judgeIncident(v *verdict, sc *scope, f feed, i *tidemarkv1.Incident) {
	s := f.source
	switch {
	case i.GetState() == stateAcknowledged:
	case isHealable(i):
		var c cure
		if len(sc.tables) > 0 {
			c = q.cureOf(s, i, sc.tables)
		}
		if c.state == cured && c.end != nil && leavesStretch(i) && s.published.retired() == 0 {
			q.judgeStretch(v, sc, f, i, c.end)
			return
		}
		o := q.explain(s, i, c)
		o.reason = fmt.Sprintf("incident %s: %s; %s", i.GetId(), i.GetDetail(), o.reason)
		v.objectTo(s, o)
	case q.repairsItself(i), q.repairsByVerifying(i):
		v.object(CodeWaiting, s.name, "incident %s is being repaired: %s", i.GetId(), i.GetDetail())
	case i.GetRepairable():
		v.object(CodeNeedsOperator, s.name, "incident %s: %s; run `tidemark repair %[1]s`", i.GetId(), i.GetDetail())
	default:
		v.object(CodeNeedsOperator, s.name, "incident %s: %s; to go on regardless, run `tidemark incidents acknowledge %[1]s --reason ...`", i.GetId(), i.GetDetail())
	}
	v.list(i)
}

// judgeStretch judges an incident whose healing, for the tables asked about, ended at end.
func (q *quality) judgeStretch(v *verdict, sc *scope, f feed, i *tidemarkv1.Incident, end *tidemarkv1.Point) {
	s, healed := f.source, healedAt(i, end)
	switch {
	case healed <= v.until:
		if healed > v.since {
			v.noteUnproved(i, healed)
		}
		return
	case i.GetState() == stateAcknowledged:
		if slices.ContainsFunc(sc.tables, func(name change.Name) bool {
			return slices.Contains(enclosing(name), audit.NameOf(i)) && s.published.tables[name] != nil && !v.stage.has(f, name, end)
		}) {
			v.object(CodeWaiting, s.name, "the healing of incident %s has yet to reach the stage %s", i.GetId(), v.stage.name)
		}
	case i.GetState() == stateOpen && q.incidents.acknowledgementOf(i) != nil:
		v.object(CodeWaiting, s.name, "incident %s is being healed, and will then be acknowledged", i.GetId())
	default:
		v.object(CodeNeedsOperator, s.name, "incident %s: %s; it was healed, but the instants from %s until %s stay unproved: "+
			"ask for a later one or, to go on regardless, run `tidemark incidents acknowledge %[1]s --reason ...`",
			i.GetId(), i.GetDetail(), showTime(micros(i.GetFirstTime())), showTime(healed))
	}
	v.list(i)
}

// list lists every exception, as "ready" holds only apart from them.
func (v *verdict) list(i *tidemarkv1.Incident) {
	list := &v.answer.Incidents
	if i.GetState() == stateAcknowledged {
		list = &v.answer.Exceptions
	} else if len(*list) >= maxListedIncidents {
		return
	}
	if !slices.Contains(*list, i) {
		*list = append(*list, i)
	}
}

func (v *verdict) noteUnproved(i *tidemarkv1.Incident, healed change.Micros) {
	v.unproved = append(v.unproved, stretch{healed: healed, incident: i})
}

// listUnproved gives the answer the latest of the stretches that the period holds.
func (v *verdict) listUnproved() {
	if len(v.tables) > 1 { // which may share incidents
		slices.SortFunc(v.unproved, func(a, b stretch) int {
			return cmp.Or(cmp.Compare(a.incident.GetId(), b.incident.GetId()), cmp.Compare(b.healed, a.healed))
		})
		v.unproved = slices.CompactFunc(v.unproved, func(a, b stretch) bool { return a.incident.GetId() == b.incident.GetId() })
	}
	slices.SortFunc(v.unproved, func(a, b stretch) int { return cmp.Compare(a.healed, b.healed) })
	v.answer.UnprovedCount = uint32(len(v.unproved))
	for _, st := range v.unproved[max(0, len(v.unproved)-maxListedStretches):] {
		i := st.incident
		v.answer.Unproved = append(v.answer.Unproved, &tidemarkv1.UnprovedStretch{
			Incident: i.GetId(), Source: i.GetSource(), Database: i.GetDatabase(), Table: i.GetTable(), FirstTime: i.GetFirstTime(), HealedTime: timestamp(st.healed),
		})
	}
}
