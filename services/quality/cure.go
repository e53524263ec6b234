package quality

import (
	"fmt"
	"slices"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

// cureState is how far the healing of an incident has come, from best to worst.
type cureState int

const (
	cured cureState = iota
	sweeping
	reading
	// unasked is without a snapshot that would count.
	unasked
	cancelled
	// halfCured has read the rows again, and could not name all that are gone.
	halfCured
	stuck
)

// cure is the healing of an incident in one shard, or in the worst of several.
type cure struct {
	state    cureState
	shard    change.Name
	snapshot *tidemarkv1.Reading
	// end is the last change of the healing, once cured.
	end *tidemarkv1.Point
}

// isHealable reports whether reading its tables again mends an incident.
func isHealable(i *tidemarkv1.Incident) bool {
	return leavesStretch(i) || i.GetKind() == kindPartial || i.GetKind() == kindIncomplete
}

// leavesStretch reports whether the instants before an incident's healing stay unproved.
func leavesStretch(i *tidemarkv1.Incident) bool {
	return i.GetKind() == kindUnlogged || i.GetKind() == kindGap || i.GetKind() == kindTainted
}

// asksForSnapshots reports whether quality starts an incident's healing. It does not
// overrule a cancellation, nor read every table for a ledger that expired before it first ran.
func (q *quality) asksForSnapshots(s *source, i *tidemarkv1.Incident) bool {
	return q.cfg.AutoHeal && isHealable(i) && i.GetState() == stateOpen && s.published.retired() == 0 && i.GetKind() != kindIncomplete &&
		(i.GetKind() != kindGap || i.GetStage() != stageHistory || micros(i.GetFirstTime()) > 1)
}

// needOf returns where a snapshot must begin, at the earliest, to heal an incident.
func needOf(i *tidemarkv1.Incident) position { return position{i.GetEpoch(), i.GetSnapshotAfterGsn()} }

// cure needs the service's lock.
func (s *source) cure(i *tidemarkv1.Incident, shard change.Name) cure {
	r, need := s.readings[shard], needOf(i)
	c := cure{state: unasked, shard: shard}
	if first := slices.IndexFunc(r.GetDone(), func(done *tidemarkv1.Reading) bool { return !beginOf(done).before(need) }); first >= 0 {
		c.snapshot = r.GetDone()[first]
		switch sweep := c.snapshot.GetSweep(); {
		case sweep == nil && keepsRefusing(r):
			c.state = stuck
		case sweep == nil:
			c.state = sweeping
		case leavesStretch(i) && change.Micros(sweep.GetUnnamedUntil()) >= micros(i.GetFirstTime()):
			c.state = halfCured
		default:
			return cure{state: cured, shard: shard, end: sweep.GetEnd()}
		}
	}
	if absent := s.absence(shard); absent != nil {
		return cure{state: cured, shard: shard, end: absent}
	}
	if c.snapshot != nil {
		return c
	}
	if len(r.GetPending()) > 0 && !at(s.published.checkpoint).before(need) {
		c.snapshot = slices.MaxFunc(r.GetPending(), func(a, b *tidemarkv1.Reading) int { return urgency(a) - urgency(b) })
	}
	switch {
	case c.snapshot.GetSnapshot().GetProblem() != "":
		c.state = stuck
	case c.snapshot != nil && slices.ContainsFunc(r.GetPending(), func(p *tidemarkv1.Reading) bool { return !isRunning(p) || !beginOf(p).before(need) }):
		c.state = reading
	case r.GetCancelled() != nil && !at(r.GetCancelled()).before(need):
		c.state = cancelled
	}
	return c
}

// eachAffected visits the captured shards of an incident: those of some logical
// tables, or with nil all. It needs the service's lock.
func (q *quality) eachAffected(s *source, i *tidemarkv1.Incident, tables []change.Name, visit func(shard change.Name)) {
	captured, name := q.captured(s), audit.NameOf(i)
	each := func(table change.Name) {
		if name.Table != "" || name.Database == "" || name.Database == table.Database {
			for _, shard := range captured[table] {
				visit(shard)
			}
		}
	}
	switch {
	case len(i.GetShards()) > 0:
		for _, shard := range i.GetShards() {
			if s.captures(audit.NameOf(shard)) {
				visit(audit.NameOf(shard))
			}
		}
	case name.Table != "":
		each(name)
	case tables == nil:
		for table := range captured {
			each(table)
		}
	default:
		for _, table := range tables {
			each(table)
		}
	}
}

// cureOf sums up eachAffected's shards. With none, it is cured and has no end.
func (q *quality) cureOf(s *source, i *tidemarkv1.Incident, tables []change.Name) (worst cure) {
	var end *tidemarkv1.Point
	q.eachAffected(s, i, tables, func(shard change.Name) {
		c := s.cure(i, shard)
		if end = later(end, c.end); c.state > worst.state {
			worst = c
		}
	})
	worst.end = end
	return worst
}

// healedAt returns the first instant that a cure proves again.
func healedAt(i *tidemarkv1.Incident, end *tidemarkv1.Point) change.Micros {
	return max(change.Micros(end.GetTime()), micros(i.GetLastTime())+1)
}

// explain says what keeps an open incident from being healed.
func (q *quality) explain(s *source, i *tidemarkv1.Incident, c cure) obstacle {
	byHand := fmt.Sprintf("to go on regardless, run `tidemark incidents acknowledge %s --reason ...`", i.GetId())
	var o obstacle
	switch {
	case s.published.retired() != 0:
		return obstacle{byHand, true}
	case c.state == halfCured:
		return obstacle{unnamedRows(c.shard) + "; " + byHand, true}
	case c.state == cancelled, !q.asksForSnapshots(s, i) && (c.state == unasked || c.state == cured && c.end == nil):
		table := "TABLE"
		if c.shard.Table != "" {
			table = c.shard.String()
		}
		o = obstacle{fmt.Sprintf("to heal it, run `tidemark snapshot %s`", table), true}
		if c.state == cancelled && i.GetKind() != kindIncomplete {
			o.reason = "its snapshot was cancelled; " + o.reason
		}
	case c.state == cured:
		o = obstacle{reason: "it is being healed"}
	case c.state == unasked:
		o = s.awaiting("it is being healed: %s is to be read again", c.shard)
		if until := restsUntil(s.readings[c.shard]); time.Until(until) > shortestRest {
			o.reason += "; it rests from its last healing until " + until.UTC().Format(time.RFC3339)
		}
	case c.snapshot.GetEndedAt() != 0:
		o = s.sweeping(s.readings[c.shard])
	default:
		o = s.reading(c.snapshot)
	}
	if o.needsOperator {
		o.reason += "; " + byHand
	} else if c.state == sweeping || c.state == reading {
		o.reason = "it is being healed: " + o.reason
	}
	return o
}

func unnamedRows(shard change.Name) string {
	return fmt.Sprintf("it is healed only in part: the rows that %s has were read again, but no mirror held the table before and history no longer reaches back "+
		"to a whole copy, so older rows that are gone cannot be named, and consumers may still hold them", shard)
}

// healsItself reports whether an open incident needs no operator. It needs the service's lock.
func (q *quality) healsItself(i *tidemarkv1.Incident) bool {
	s := q.source(i.GetSource())
	return s != nil && isHealable(i) && !q.explain(s, i, q.cureOf(s, i, nil)).needsOperator
}

func (q *quality) source(name string) *source {
	if i := slices.IndexFunc(q.sources, func(s *source) bool { return s.name == name }); i >= 0 {
		return q.sources[i]
	}
	return nil
}
