package quality

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

// examine raises an incident for each table whose history differs from a span.
// It looks again if a repair ended meanwhile, or it would reopen what that resolved.
func (q *quality) examine(ctx context.Context, span *tidemarkv1.Span) error {
	for {
		err := q.examineOnce(ctx, span, q.incidents.watchRepairs(audit.RangeOf(span.GetEntry())))
		if !errors.Is(err, errOutdated) {
			return err
		}
	}
}

var errOutdated = errors.New("history was repaired while it was compared")

// watchRepairs returns whether damage in a range has been resolved since the call.
func (in *incidents) watchRepairs(r history.Range) func() bool {
	earlier := in.view.Load().resolved
	return func() bool {
		return slices.ContainsFunc(in.view.Load().resolved, func(i *tidemarkv1.Incident) bool {
			return isDamage(i) && i.GetSource() == r.Source && i.GetEpoch() == r.Epoch && i.GetFirstGsn() <= r.Last && r.First <= i.GetLastGsn() && !slices.Contains(earlier, i)
		})
	}
}

func (q *quality) examineOnce(ctx context.Context, span *tidemarkv1.Span, repaired func() bool) error {
	differ, err := q.compare(ctx, span)
	if len(differ) == 0 {
		return err
	}
	located, err := q.auditor.Locate(ctx, span, differ)
	if err != nil {
		return err
	}
	var found []*tidemarkv1.Incident
	for name, damage := range located {
		found = append(found, damageIncident(audit.RangeOf(span.GetEntry()), name, damage))
	}
	if found = q.incidents.unknown(found); len(found) == 0 {
		return nil
	}
	if err := q.saveSpan(ctx, span); err != nil { // a repair will need it
		return err
	}
	var outcome error
	err = q.incidents.revise(ctx, func() []*tidemarkv1.Incident {
		if repaired() {
			outcome = errOutdated
			return nil
		}
		return q.incidents.admit(&findings{incidents: found})
	})
	return cmp.Or(err, outcome)
}

// compare leaves out the tables whose rows may have expired on schedule.
func (q *quality) compare(ctx context.Context, span *tidemarkv1.Span) (audit.Tables, error) {
	differ, err := q.auditor.Compare(ctx, span)
	if len(differ) == 0 {
		return nil, err
	}
	// Retention may have been shortened a moment ago.
	if err := q.refreshExpiry(ctx); err != nil {
		return nil, err
	}
	q.mu.RLock()
	defer q.mu.RUnlock()
	maps.DeleteFunc(differ, func(name change.Name, _ bool) bool {
		return q.expiry.mayHaveExpired(name, time.UnixMicro(span.GetEntry().GetPublished()))
	})
	return differ, nil
}

func (q *quality) saveSpan(ctx context.Context, span *tidemarkv1.Span) error {
	q.mu.RLock()
	longest := slices.Max(q.expiry.retention.Lengths())
	q.mu.RUnlock()
	return q.journal.SaveSpan(ctx, span, longest)
}

func damageIncident(r history.Range, name change.Name, d *audit.Damage) *tidemarkv1.Incident {
	incident := &tidemarkv1.Incident{
		Kind: kindMissing, Stage: stageHistory, Source: r.Source, Database: name.Database, Table: name.Table,
		Epoch: r.Epoch, FirstGsn: d.FirstGSN, LastGsn: d.LastGSN, FirstTime: timestamp(d.FirstTime), LastTime: timestamp(d.LastTime),
		UowBefore: d.UOWBefore, SpanFirstGsn: r.First, SpanLastGsn: r.Last, Repairable: d.InKafka, DamagedRows: d.Missing + d.Duplicated + d.Altered,
		Detail: fmt.Sprintf("rows in history: %d missing, %d duplicated, %d altered", d.Missing, d.Duplicated, d.Altered),
	}
	if d.Altered > 0 {
		incident.Kind = kindAltered
	} else if d.Duplicated > 0 {
		incident.Kind = kindDuplicated
	}
	if !d.InKafka {
		incident.Detail += "; Kafka no longer has all of the table's records for this range"
	}
	return incident
}

// isDamage reports whether an incident is about rows of history that can be compared again.
func isDamage(i *tidemarkv1.Incident) bool { return i.GetSpanLastGsn() > 0 }

// mend resolves the incidents whose damage is gone, after reloading from Kafka
// that of the tables for which repairs says so.
func (q *quality) mend(ctx context.Context, incidents []*tidemarkv1.Incident, repairs func(*audit.Damage) bool) error {
	q.repairing.Lock()
	defer q.repairing.Unlock()
	bySpan := map[history.Range][]*tidemarkv1.Incident{}
	for _, i := range incidents {
		r := history.Range{Source: i.GetSource(), Epoch: i.GetEpoch(), First: i.GetSpanFirstGsn(), Last: i.GetSpanLastGsn()}
		bySpan[r] = append(bySpan[r], i)
	}
	for r, incidents := range bySpan {
		span, err := q.journal.Span(ctx, r)
		if span != nil && err == nil {
			err = q.mendSpan(ctx, span, incidents, repairs)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (q *quality) mendSpan(ctx context.Context, span *tidemarkv1.Span, incidents []*tidemarkv1.Incident, repairs func(*audit.Damage) bool) error {
	tables := audit.Tables{}
	for _, i := range incidents {
		tables[audit.NameOf(i)] = true
	}
	located := map[change.Name]*audit.Damage{}
	if repairs != nil {
		var err error
		if located, err = q.auditor.Locate(ctx, span, tables); err != nil {
			return err
		}
		chosen := maps.Clone(located)
		if maps.DeleteFunc(chosen, func(_ change.Name, d *audit.Damage) bool { return !repairs(d) }); len(chosen) > 0 {
			if err := q.auditor.Repair(ctx, span, chosen); err != nil {
				return err
			}
		}
	}
	differ, err := q.auditor.Compare(ctx, span)
	if err != nil {
		return err
	}
	var changed []*tidemarkv1.Incident
	for _, old := range incidents {
		i, damage := proto.CloneOf(old), located[audit.NameOf(old)]
		switch {
		case !differ[audit.NameOf(i)] && damage != nil:
			i.State, i.Note, i.Repairable = stateResolved, "reloaded from Kafka", false
		case !differ[audit.NameOf(i)]:
			i.State, i.Note, i.Repairable = stateResolved, "history agrees with the ledger again", false
		case damage != nil:
			now := damageIncident(audit.RangeOf(span.GetEntry()), audit.NameOf(i), damage)
			i.Kind, i.Detail, i.Repairable = now.GetKind(), now.GetDetail(), now.GetRepairable()
		}
		if !proto.Equal(i, old) {
			changed = append(changed, i)
		}
	}
	if err := q.incidents.raise(ctx, q.taints(changed)); err != nil {
		return err
	}
	return q.incidents.update(ctx, changed)
}

// rechecker goes round the saved spans, to find damage done after their audit.
type rechecker struct {
	q       *quality
	started bool
	after   history.Range
	// resume keeps the time spent to the configured share.
	resume time.Time
}

func (r *rechecker) step(ctx context.Context) (err error) {
	if time.Now().Before(r.resume) {
		return nil
	}
	began := time.Now()
	defer func() { r.resume = began.Add(time.Duration(float64(time.Since(began)) / r.q.cfg.RecheckShare)) }()
	if !r.started { // or frequent restarts would always check the same spans
		if r.after, err = r.q.journal.AnySpan(ctx); err != nil {
			return err
		}
		r.started = true
	}
	for budget := time.Duration(r.q.cfg.RecheckShare * float64(time.Second)); ; {
		span, err := r.q.journal.SpanAfter(ctx, r.after)
		if span == nil {
			if err == nil {
				r.after = history.Range{}
			}
			return err
		}
		r.after = audit.RangeOf(span.GetEntry())
		if err := r.q.examine(ctx, span); err != nil || time.Since(began) >= budget {
			return err
		}
	}
}
