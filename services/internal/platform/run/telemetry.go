package run

import (
	"crypto/tls"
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

	registry *prometheus.Registry
	mux      *http.ServeMux
	mu       sync.Mutex
	health   map[string]error
}

// NewTelemetry returns telemetry that is not ready until a part says so.
func NewTelemetry(log *zap.Logger) *Telemetry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	t := &Telemetry{Log: log, Metrics: promauto.With(registry), registry: registry, mux: http.NewServeMux(), health: map[string]error{}}
	t.mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	t.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { writeText(w, http.StatusOK, "ok") })
	t.mux.HandleFunc("GET /readyz", t.onceReady(http.StatusOK, "ok"))
	// While services start, a 404 would tell a job that its table does not exist.
	t.mux.HandleFunc("/", t.onceReady(http.StatusNotFound, "no such path"))
	return t
}

// Handle serves more paths, as http.ServeMux does.
func (t *Telemetry) Handle(pattern string, handler http.Handler) { t.mux.Handle(pattern, handler) }

// Register adds metrics that are computed when they are read.
func (t *Telemetry) Register(collector prometheus.Collector) { t.registry.MustRegister(collector) }

// SetHealth records why a part is not working, or nil when it is.
func (t *Telemetry) SetHealth(part string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.health[part] = err
}

func (t *Telemetry) onceReady(status int, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if reasons := t.unready(); len(reasons) > 0 {
			writeText(w, http.StatusServiceUnavailable, strings.Join(reasons, "\n"))
		} else {
			writeText(w, status, text)
		}
	}
}

func (t *Telemetry) unready() (reasons []string) {
	t.mu.Lock()
	health := maps.Clone(t.health)
	t.mu.Unlock()
	if len(health) == 0 {
		return []string{ErrStarting.Error()}
	}
	for _, part := range slices.Sorted(maps.Keys(health)) {
		if err := health[part]; err != nil {
			reasons = append(reasons, part+": "+err.Error())
		}
	}
	return reasons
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

// Serve answers on listener, with TLS if there are certificates, until the
// returned function is called.
func (t *Telemetry) Serve(listener net.Listener, certificates []tls.Certificate) (stop func()) {
	server := &http.Server{Handler: t.mux, ReadHeaderTimeout: 10 * time.Second, Protocols: new(http.Protocols), ErrorLog: zap.NewStdLog(Sparing(t.Log))}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true) // for gRPC
	if len(certificates) > 0 {
		server.TLSConfig = &tls.Config{Certificates: certificates, NextProtos: []string{"h2", "http/1.1"}, MinVersion: tls.VersionTLS12}
		listener = tls.NewListener(listener, server.TLSConfig)
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			t.Log.Error("the HTTP listener failed", zap.Error(err))
		}
	}()
	return func() { _ = server.Close() }
}
