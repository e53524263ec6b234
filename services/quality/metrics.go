package quality

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
)

// No metric has a label for tables, of which there may be tens of thousands.
var (
	watermarkMetric = describe("watermark_timestamp_seconds", "Every change up to this instant has reached the stage; 0 until the source reports.", "source", "stage")
	changesMetric   = describe("changes_total", "Changes that have reached the stage.", "source", "stage")
	incidentsMetric = describe("open_incidents", "Incidents that are neither resolved nor acknowledged.", "source", "kind")
	problemsMetric  = describe("problems", "Tasks of quality itself that are failing.")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("tidemark_quality_"+name, help, labels, nil)
}

type collector struct{ q *quality }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{watermarkMetric, changesMetric, incidentsMetric, problemsMetric} {
		out <- desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	stages := c.q.watchedStages(context.Background())
	c.q.mu.RLock()
	statuses, problems := c.q.stageStatuses(stages), len(c.q.problems)
	c.q.mu.RUnlock()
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
