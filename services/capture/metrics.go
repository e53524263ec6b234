package capture

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// metrics has no label for tables, of which there may be tens of thousands.
type metrics struct {
	changes, notices, interruptions, clockAlarms, snapshots *prometheus.CounterVec
	watermark, stopped, paused                              *prometheus.GaugeVec
	commitTime                                              *prometheus.HistogramVec
}

type sourceMetrics struct {
	changes, interruptions, clockAlarms, snapshots prometheus.Counter
	notices                                        *prometheus.CounterVec
	watermark, stopped, paused                     prometheus.Gauge
	commitTime                                     prometheus.Observer
}

func newMetrics(t *run.Telemetry) *metrics {
	const prefix = "tidemark_capture_"
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return t.Metrics.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, append(labels, "source"))
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return t.Metrics.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, []string{"source"})
	}
	return &metrics{
		changes:       counter("changes_total", "Row changes and notices committed to Kafka."),
		notices:       counter("notices_total", "Notices committed to Kafka.", "op"),
		interruptions: counter("interruptions_total", "Failures after which capture tried again."),
		clockAlarms:   counter("clock_alarms_total", "Readings of MySQL's clock that were too far ahead to follow."),
		snapshots:     counter("snapshots_total", "Snapshots of physical tables that were finished."),
		watermark:     gauge("watermark_timestamp_seconds", "Every change up to this instant is in Kafka."),
		stopped:       gauge("stopped", "1 once the source has stopped and needs an operator."),
		paused:        gauge("paused", "1 once a paused source has committed what it read and left MySQL."),
		commitTime: t.Metrics.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "commit_seconds", Help: "Time to flush and commit a Kafka transaction.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 14),
		}, []string{"source"}),
	}
}

func (m *metrics) of(source string) *sourceMetrics {
	label := prometheus.Labels{"source": source}
	return &sourceMetrics{
		changes: m.changes.With(label), interruptions: m.interruptions.With(label), clockAlarms: m.clockAlarms.With(label),
		notices: m.notices.MustCurryWith(label), watermark: m.watermark.With(label), stopped: m.stopped.With(label),
		paused: m.paused.With(label), snapshots: m.snapshots.With(label), commitTime: m.commitTime.With(label),
	}
}

func (m *sourceMetrics) committed(cp *tidemarkv1.Checkpoint, changes uint64, took time.Duration) {
	m.changes.Add(float64(changes))
	m.watermark.Set(float64(cp.GetWatermark()) / 1e6)
	m.commitTime.Observe(took.Seconds())
}
