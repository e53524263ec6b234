package quality

import (
	"context"
	"math"

	"github.com/prometheus/client_golang/prometheus"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
)

// No metric has a label for tables, of which there may be tens of thousands.
var (
	watermarkMetric    = describe("watermark_timestamp_seconds", "Every change up to this instant has reached the stage; 0 until the source reports.", "source", "stage")
	changesMetric      = describe("changes_total", "Changes that have reached the stage.", "source", "stage")
	incidentsMetric    = describe("open_incidents", "Open incidents, less those that are being healed.", "source", "kind")
	healingMetric      = describe("healing_incidents", "Open incidents that are being healed.", "source")
	healingSinceMetric = describe("healing_since_timestamp_seconds", "When the oldest incident that is being healed was opened; +Inf if there is none.", "source")
	snapshotsMetric    = describe("snapshots", "Snapshots that are queued, running, or removing the rows that are gone.", "source", "state")
	heldUpMetric       = describe("snapshots_held_up", "Snapshots that report a problem.", "source")
	rowsMetric         = describe("snapshot_rows", "Rows that the running snapshots have read.", "source")
	estimateMetric     = describe("snapshot_estimated_rows", "MySQL's estimate of the rows of the running snapshots' tables.", "source")
	leftMetric         = describe("snapshot_seconds_left", "The longest that a running snapshot is estimated to go on.", "source")
	mirrorsMetric      = describe("held_mirrors", "Mirrors that need an operator, or are waiting for a snapshot.", "code")
	problemsMetric     = describe("problems", "Tasks of quality itself that are failing.")
	pausedMetric       = describe("source_paused", "1 while an operator has the source paused.", "source")
	expiryMetric       = describe("log_expiry_timestamp_seconds", "The soonest that MySQL may purge a log that capture has yet to read; +Inf if never or unknown.", "source")
	retentionMetric    = describe("log_retention_seconds", "How long MySQL keeps a log after its last write; 0 if for ever or unknown.", "source")
	lettersMetric      = describe("dead_letters", "Dead letters that are neither redelivered nor acknowledged.", "subscription")
	driftMetric        = describe("drifted_tables", "Logical tables whose shards differ in their columns or key.")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("tidemark_quality_"+name, help, labels, nil)
}

type collector struct{ q *quality }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		watermarkMetric, changesMetric, incidentsMetric, problemsMetric, pausedMetric, expiryMetric, retentionMetric, driftMetric,
		healingMetric, healingSinceMetric, snapshotsMetric, heldUpMetric, rowsMetric, estimateMetric, leftMetric, mirrorsMetric, lettersMetric,
	} {
		out <- desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	stages := c.q.watchedStages(context.Background())
	c.q.mu.RLock()
	statuses, problems := c.q.stageStatuses(stages), len(c.q.problems)
	sources, drifted := c.q.sourceStatuses(), len(c.q.schemaDrifts())
	snapshots, mirrors := c.q.snapshotStatuses(), c.q.heldMirrors()
	var healing, others []*tidemarkv1.Incident
	for _, i := range c.q.incidents.open(nil) {
		if c.q.healsItself(i) {
			healing = append(healing, i)
		} else {
			others = append(others, i)
		}
	}
	c.q.mu.RUnlock()
	for _, s := range sources {
		collectSource(out, s)
		collectSnapshots(out, s.GetSource(), snapshots)
		collectHealing(out, s.GetSource(), healing)
	}
	for _, s := range subscriptionStatuses(stages) {
		out <- prometheus.MustNewConstMetric(lettersMetric, prometheus.GaugeValue, float64(s.GetDeadLetters()), s.GetName())
	}
	held := map[string]float64{CodeWaiting: 0, CodeNeedsOperator: 0}
	for _, m := range mirrors {
		held[obstacle{needsOperator: m.GetNeedsOperator()}.code()]++
	}
	for code, count := range held {
		out <- prometheus.MustNewConstMetric(mirrorsMetric, prometheus.GaugeValue, count, code)
	}
	out <- prometheus.MustNewConstMetric(driftMetric, prometheus.GaugeValue, float64(drifted))
	open := map[[2]string]float64{}
	for _, s := range statuses {
		out <- prometheus.MustNewConstMetric(watermarkMetric, prometheus.GaugeValue, float64(micros(s.GetWatermark()))/1e6, s.GetSource(), s.GetStage())
		if s.GetStage() == stageKafka || s.GetStage() == stageHistory {
			out <- prometheus.MustNewConstMetric(changesMetric, prometheus.CounterValue, float64(s.GetChanges()), s.GetSource(), s.GetStage())
		}
		for _, kind := range []string{kindMissing, kindDuplicated, kindAltered, kindUnlogged, kindGap, kindPartial, kindIncomplete, kindTainted, kindDiffers, kindLate, kindDelay} {
			open[[2]string{s.GetSource(), kind}] = 0
		}
	}
	for _, i := range others {
		open[[2]string{i.GetSource(), i.GetKind()}]++
	}
	for labels, count := range open {
		out <- prometheus.MustNewConstMetric(incidentsMetric, prometheus.GaugeValue, count, labels[:]...)
	}
	out <- prometheus.MustNewConstMetric(problemsMetric, prometheus.GaugeValue, float64(problems))
}

func collectSource(out chan<- prometheus.Metric, s *tidemarkv1.SourceStatus) {
	var paused float64
	if s.GetState() == control.Paused {
		paused = 1
	}
	out <- prometheus.MustNewConstMetric(pausedMetric, prometheus.GaugeValue, paused, s.GetSource())
	expiry := math.Inf(1)
	if s.GetLogsExpire() != nil {
		expiry = float64(s.GetLogsExpire().GetSeconds())
	}
	out <- prometheus.MustNewConstMetric(expiryMetric, prometheus.GaugeValue, expiry, s.GetSource())
	out <- prometheus.MustNewConstMetric(retentionMetric, prometheus.GaugeValue, s.GetLogRetentionSeconds(), s.GetSource())
}

func collectSnapshots(out chan<- prometheus.Metric, source string, snapshots []*tidemarkv1.SnapshotStatus) {
	byState, sums := map[string]float64{}, map[*prometheus.Desc]float64{heldUpMetric: 0, rowsMetric: 0, estimateMetric: 0, leftMetric: 0}
	for _, s := range snapshots {
		if s.GetSource() != source {
			continue
		}
		if byState[s.GetState()]++; s.GetProblem() != "" {
			sums[heldUpMetric]++
		}
		if s.GetState() == snapshotRunning {
			sums[rowsMetric] += float64(s.GetRows())
			sums[estimateMetric] += float64(s.GetEstimatedRows())
			sums[leftMetric] = max(sums[leftMetric], s.GetSecondsLeft())
		}
	}
	for _, state := range snapshotStates {
		out <- prometheus.MustNewConstMetric(snapshotsMetric, prometheus.GaugeValue, byState[state], source, state)
	}
	for metric, sum := range sums {
		out <- prometheus.MustNewConstMetric(metric, prometheus.GaugeValue, sum, source)
	}
}

func collectHealing(out chan<- prometheus.Metric, source string, healing []*tidemarkv1.Incident) {
	count, since := 0.0, math.Inf(1)
	for _, i := range healing {
		if i.GetSource() == source {
			count, since = count+1, min(since, float64(i.GetOpened().GetSeconds()))
		}
	}
	out <- prometheus.MustNewConstMetric(healingMetric, prometheus.GaugeValue, count, source)
	out <- prometheus.MustNewConstMetric(healingSinceMetric, prometheus.GaugeValue, since, source)
}
