package quality

import (
	"cmp"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/verify"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

const (
	kindDiffers    = "differs"
	verdictPending = "pending"

	// A table that was not found equal is verified again before its time: after
	// verifyAgainAfter, or verifyRestFactor times as long as that took.
	verifyAgainAfter = 5 * time.Minute
	verifyRestFactor = 10

	maxListedVerifications = 100
)

// listedVerdicts has those that need attention first.
var listedVerdicts = []string{string(verify.Different), string(verify.Unknown), string(verify.Repaired), verdictPending, string(verify.Equal)}

// VerifySchedule says which mirrors to compare with MySQL. Without rules, quality never connects to it.
type VerifySchedule struct {
	Rules         []VerifyRule
	Sources       []ingest.Config
	RowsPerSecond uint32
}

// VerifyRule gives the time between the verifications of some logical tables. The first that matches holds.
type VerifyRule struct {
	Pattern change.Pattern
	Every   time.Duration
}

// every returns zero for a table that is not verified.
func (s *VerifySchedule) every(name change.Name) time.Duration {
	if i := slices.IndexFunc(s.Rules, func(r VerifyRule) bool { return r.Pattern.Match(name) }); i >= 0 {
		return s.Rules[i].Every
	}
	return 0
}

// next returns when a table is due after its last verification, which may be nil.
func (s *VerifySchedule) next(name change.Name, last *tidemarkv1.Verification) time.Time {
	rest, finished := s.every(name), last.GetFinished().AsTime()
	if !verify.Verdict(last.GetVerdict()).Clean() {
		rest = min(rest, max(verifyAgainAfter, verifyRestFactor*finished.Sub(last.GetStarted().AsTime())))
	}
	return finished.Add(rest)
}

func isDiffering(i *tidemarkv1.Incident) bool { return i.GetKind() == kindDiffers }

func (q *quality) noteVerifications(stored []*tidemarkv1.Verification) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.verified == nil {
		q.verified = map[change.Name]*tidemarkv1.Verification{}
	}
	for _, v := range stored {
		q.verified[audit.NameOf(v)] = v
	}
}

// repairsByVerifying reports whether the run that found a difference is still mending it. It needs mu.
func (q *quality) repairsByVerifying(i *tidemarkv1.Incident) bool {
	name := audit.NameOf(i)
	if !isDiffering(i) || !q.cfg.AutoRepair || q.cfg.Verify.every(name) == 0 {
		return false
	}
	last := q.verified[name]
	return verify.Verdict(last.GetVerdict()).Clean() || micros(last.GetFinished()) < micros(i.GetLastTime())
}

// scheduled returns the mirrored tables that a rule names. It needs mu.
func (q *quality) scheduled() (names []change.Name) {
	for _, t := range q.mirrors.Tables {
		if len(t.Shards) > 0 && q.cfg.Verify.every(t.Name) > 0 {
			names = append(names, t.Name)
		}
	}
	return names
}

// dueForVerifying returns the table that has waited longest and, if that is small, some more like it.
func (q *quality) dueForVerifying() []change.Name {
	q.mu.RLock()
	defer q.mu.RUnlock()
	next := func(name change.Name) time.Time { return q.cfg.Verify.next(name, q.verified[name]) }
	due := slices.DeleteFunc(q.scheduled(), func(name change.Name) bool {
		return next(name).After(time.Now()) || slices.ContainsFunc(q.mirrors.byName[name].Shards, needsSnapshot)
	})
	slices.SortStableFunc(due, func(a, b change.Name) int { return next(a).Compare(next(b)) })
	isLarge := func(name change.Name) bool {
		return !verify.Verdict(q.verified[name].GetVerdict()).Clean() || q.verified[name].GetRows() > smallTableRows
	}
	if len(due) > 0 && isLarge(due[0]) {
		return due[:1]
	}
	due = slices.DeleteFunc(due, isLarge)
	return due[:min(len(due), tablesPerVerify)]
}

// verifications returns the last of each scheduled table, the worst first. It needs mu.
func (q *quality) verifications() (all []*tidemarkv1.Verification) {
	for _, name := range q.scheduled() {
		all = append(all, cmp.Or(q.verified[name], &tidemarkv1.Verification{Database: name.Database, Table: name.Table, Verdict: verdictPending}))
	}
	slices.SortStableFunc(all, func(a, b *tidemarkv1.Verification) int {
		return cmp.Compare(slices.Index(listedVerdicts, a.GetVerdict()), slices.Index(listedVerdicts, b.GetVerdict()))
	})
	return all
}

// addVerifications needs mu.
func (q *quality) addVerifications(status *tidemarkv1.StatusResponse) {
	all := q.verifications()
	status.Verifications, status.ScheduledVerifications = all[:min(len(all), maxListedVerifications)], uint32(len(all))
}

var (
	verifiedMetric = describe("verified_tables", "Tables that are verified on schedule, by the last verdict.", "verdict")
	overdueMetric  = describe("verification_overdue_seconds", "The longest that a table has been due to be verified again.")
)

type verifyCollector struct{ q *quality }

func (verifyCollector) Describe(out chan<- *prometheus.Desc) {
	out <- verifiedMetric
	out <- overdueMetric
}

func (c verifyCollector) Collect(out chan<- prometheus.Metric) {
	c.q.mu.RLock()
	all := c.q.verifications()
	c.q.mu.RUnlock()
	counts, overdue := map[string]float64{}, time.Duration(0)
	for _, v := range all {
		if counts[v.GetVerdict()]++; v.GetFinished() != nil {
			overdue = max(overdue, time.Since(c.q.cfg.Verify.next(audit.NameOf(v), v)))
		}
	}
	for _, verdict := range listedVerdicts {
		out <- prometheus.MustNewConstMetric(verifiedMetric, prometheus.GaugeValue, counts[verdict], verdict)
	}
	out <- prometheus.MustNewConstMetric(overdueMetric, prometheus.GaugeValue, overdue.Seconds())
}
