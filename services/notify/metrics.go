package notify

import (
	"math"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

type metrics struct {
	changes, letters, tries *prometheus.CounterVec
	failingSince, stopped   *prometheus.GaugeVec
	seconds                 *prometheus.HistogramVec
}

// meters are one subscription's metrics.
type meters struct {
	changes, letters      prometheus.Counter
	tries                 *prometheus.CounterVec
	failingSince, stopped prometheus.Gauge
	seconds               prometheus.Observer
}

func newMetrics(t *run.Telemetry) metrics {
	const prefix, label = "tidemark_notify_", "subscription"
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return t.Metrics.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, append([]string{label}, labels...))
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return t.Metrics.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, []string{label})
	}
	return metrics{
		changes:      counter("changes_total", "Changes that the receiver accepted."),
		letters:      counter("dead_letters_total", "Dead letters written."),
		tries:        counter("tries_total", "Batches sent, by what became of them.", "outcome"),
		failingSince: gauge("failing_since_timestamp_seconds", "Since when delivery has made no progress; +Inf while it does."),
		stopped:      gauge("stopped", "1 while this process is not delivering the subscription. Its log says why."),
		seconds:      t.Metrics.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + "try_seconds", Help: "How long the receiver takes over a batch."}, []string{label}),
	}
}

func (m metrics) of(name string) meters {
	m.failingSince.WithLabelValues(name).Set(math.Inf(1))
	return meters{
		changes: m.changes.WithLabelValues(name), letters: m.letters.WithLabelValues(name), tries: m.tries.MustCurryWith(prometheus.Labels{"subscription": name}),
		failingSince: m.failingSince.WithLabelValues(name), stopped: m.stopped.WithLabelValues(name), seconds: m.seconds.WithLabelValues(name),
	}
}
