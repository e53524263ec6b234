package run

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/pprof"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
)

// ErrStarting is the health of a part that has not begun its work.
var ErrStarting = errors.New("starting")

// Telemetry is how the services of one process report on themselves.
type Telemetry struct {
	Log     *zap.Logger
	Metrics promauto.Factory

	mux    *http.ServeMux
	mu     sync.Mutex
	health map[string]error
}

// NewTelemetry returns telemetry that is not ready until a part says so.
func NewTelemetry(log *zap.Logger) *Telemetry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	t := &Telemetry{Log: log, Metrics: promauto.With(registry), mux: http.NewServeMux(), health: map[string]error{}}
	t.mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	t.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { writeText(w, http.StatusOK, "ok") })
	t.mux.HandleFunc("GET /readyz", t.serveReady)
	return t
}

// SetHealth records why a part is not working, or nil when it is.
func (t *Telemetry) SetHealth(part string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.health[part] = err
}

func (t *Telemetry) serveReady(w http.ResponseWriter, _ *http.Request) {
	t.mu.Lock()
	health := maps.Clone(t.health)
	t.mu.Unlock()
	var reasons []string
	for _, part := range slices.Sorted(maps.Keys(health)) {
		if err := health[part]; err != nil {
			reasons = append(reasons, part+": "+err.Error())
		}
	}
	switch {
	case len(health) == 0:
		writeText(w, http.StatusServiceUnavailable, ErrStarting.Error())
	case len(reasons) > 0:
		writeText(w, http.StatusServiceUnavailable, strings.Join(reasons, "\n"))
	default:
		writeText(w, http.StatusOK, "ok")
	}
}

func writeText(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = fmt.Fprintln(w, text) // the client has gone
}

// EnableProfiling adds Go's profiles under /debug/pprof. The command line is
// left out, since it may hold passwords.
func (t *Telemetry) EnableProfiling() {
	t.mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	t.mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	t.mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
}

// Serve answers on listener until the returned function is called.
func (t *Telemetry) Serve(listener net.Listener) (stop func()) {
	server := &http.Server{Handler: t.mux, ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			t.Log.Error("the HTTP listener failed", zap.Error(err))
		}
	}()
	return func() { _ = server.Close() }
}
