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
	watermarkMetric = describe("watermark_timestamp_seconds", "Every change up to this instant has reached the stage; 0 until the source reports.", "source", "stage")
	changesMetric   = describe("changes_total", "Changes that have reached the stage.", "source", "stage")
	incidentsMetric = describe("open_incidents", "Incidents that are neither resolved nor acknowledged.", "source", "kind")
	problemsMetric  = describe("problems", "Tasks of quality itself that are failing.")
	pausedMetric    = describe("source_paused", "1 while an operator has the source paused.", "source")
	expiryMetric    = describe("log_expiry_timestamp_seconds", "The soonest that MySQL may purge a log that capture has yet to read; +Inf if never or unknown.", "source")
	retentionMetric = describe("log_retention_seconds", "How long MySQL keeps a log after its last write; 0 if for ever or unknown.", "source")
	driftMetric     = describe("drifted_tables", "Logical tables whose shards differ in their columns or key.")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("tidemark_quality_"+name, help, labels, nil)
}

type collector struct{ q *quality }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{watermarkMetric, changesMetric, incidentsMetric, problemsMetric, pausedMetric, expiryMetric, retentionMetric, driftMetric} {
		out <- desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	stages := c.q.watchedStages(context.Background())
	c.q.mu.RLock()
	statuses, problems := c.q.stageStatuses(stages), len(c.q.problems)
	sources, drifted := c.q.sourceStatuses(), len(c.q.schemaDrifts())
	c.q.mu.RUnlock()
	for _, s := range sources {
		collectSource(out, s)
	}
	out <- prometheus.MustNewConstMetric(driftMetric, prometheus.GaugeValue, float64(drifted))
	open := map[[2]string]float64{}
	for _, s := range statuses {
		out <- prometheus.MustNewConstMetric(watermarkMetric, prometheus.GaugeValue, float64(micros(s.GetWatermark()))/1e6, s.GetSource(), s.GetStage())
		if s.GetStage() == stageKafka || s.GetStage() == stageHistory {
			out <- prometheus.MustNewConstMetric(changesMetric, prometheus.CounterValue, float64(s.GetChanges()), s.GetSource(), s.GetStage())
		}
		for _, kind := range []string{kindMissing, kindDuplicated, kindAltered, kindUnlogged, kindGap, kindLate, kindDelay} {
			open[[2]string{s.GetSource(), kind}] = 0
		}
	}
	for _, i := range c.q.incidents.open(nil) {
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
