package quality

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
	"github.com/tidemark-cdc/tidemark/services/internal/store/journal"
)

// measureDrift counts how late a span's rows came, and raises an incident for
// those that fall in a period which was declared ready without them.
func (q *quality) measureDrift(ctx context.Context, span *tidemarkv1.Span) (map[change.Name][]uint64, error) {
	lateness, r := map[change.Name][]uint64{}, audit.RangeOf(span.GetEntry())
	for _, tally := range span.GetEntry().GetTables() {
		name := audit.NameOf(tally)
		rule := q.cfg.businessTime(name)
		if rule == nil {
			continue
		}
		var counts []uint64
		var late []history.Arrival
		unknown := 0
		err := q.history.EachArrival(ctx, r, name, rule.Column, rule.Zone, func(a history.Arrival) {
			if !a.Known {
				unknown++
				return
			}
			bucket := bits.Len64(uint64(max(0, a.Time-a.Business) / 1e6))
			counts = append(counts, make([]uint64, max(0, bucket+1-len(counts)))...)
			counts[bucket]++
			if a.Time-a.Business > microsIn(rule.Window) {
				late = append(late, a)
			}
		})
		if err == nil {
			err = q.reportLate(ctx, r, name, rule, late)
		}
		if err != nil {
			return nil, err
		}
		if lateness[name] = counts; unknown+len(counts) > 0 {
			q.report("measure the drift of "+name.String(), unusableColumn(rule, counts))
		}
	}
	return lateness, nil
}

func unusableColumn(rule *BusinessTime, counts []uint64) error {
	if len(counts) > 0 {
		return nil
	}
	return fmt.Errorf("its latest rows have no time in the column %q: business-time must name a DATE, DATETIME or TIMESTAMP column, in its own case", rule.Column)
}

func (q *quality) reportLate(ctx context.Context, r history.Range, name change.Name, rule *BusinessTime, late []history.Arrival) error {
	if len(late) == 0 {
		return nil
	}
	if err := q.declarations.flush(ctx, q.journal); err != nil {
		return err
	}
	earliest := forever
	for _, a := range late {
		earliest = min(earliest, a.Business)
	}
	declared, err := q.declared(ctx, name, earliest, forever)
	if err != nil {
		return err
	}
	slices.SortFunc(late, func(a, b history.Arrival) int { return cmp.Compare(a.GSN, b.GSN) })
	var found []*tidemarkv1.Incident
	for _, a := range late {
		if slices.ContainsFunc(declared, func(d journal.Declaration) bool {
			return d.Since <= a.Business && a.Business <= d.Until && d.Watermark < a.Time
		}) {
			found = append(found, &tidemarkv1.Incident{
				Kind: kindLate, Stage: stageCapture, Source: r.Source, Database: name.Database, Table: name.Table,
				Epoch: r.Epoch, FirstGsn: a.GSN, LastGsn: a.GSN, UowBefore: a.UOW - 1, FirstTime: timestamp(a.Business), LastTime: timestamp(a.Business),
				Detail: fmt.Sprintf("rows came more than %s after their %s, in a period that was already declared ready", rule.Window, rule.Column),
			})
		}
	}
	return q.incidents.raise(ctx, found)
}

func microsIn(d time.Duration) change.Micros { return change.Micros(d.Microseconds()) }

func addCounts(sum, more []uint64) []uint64 {
	sum = append(sum, make([]uint64, max(0, len(more)-len(sum)))...)
	for i, count := range more {
		sum[i] += count
	}
	return sum
}

func describeDrift(rule *BusinessTime, counts []uint64) *tidemarkv1.Drift {
	drift := &tidemarkv1.Drift{Column: rule.Column, WindowSeconds: rule.Window.Seconds()}
	for _, count := range counts {
		drift.Rows += count
	}
	quantile := func(share float64) float64 {
		seen := uint64(0)
		for bucket, count := range counts {
			if seen += count; float64(seen) >= share*float64(drift.GetRows()) {
				return math.Exp2(float64(bucket))
			}
		}
		return 0
	}
	drift.MedianSeconds, drift.P99Seconds, drift.SuggestedWindowSeconds, drift.MaxSeconds = quantile(0.5), quantile(0.99), quantile(0.9999), quantile(1)
	return drift
}
