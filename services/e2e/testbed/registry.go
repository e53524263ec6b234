package testbed

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// Registry is franz-go's imitation of Confluent's schema registry, to which it adds
// that one's default rule: a subject's new schema must be able to read its last.
type Registry struct {
	URL string
	// Down makes it answer every request with 503.
	Down atomic.Bool
	// Registrations counts the requests to register a schema that it took up.
	Registrations atomic.Int64
	// OnRegister, if set before any request, is called first in each of those.
	OnRegister func()

	fake   *srfake.Registry
	server *httptest.Server
}

// StartRegistry starts a registry in this process.
func StartRegistry(options ...srfake.Option) *Registry {
	r := &Registry{fake: srfake.NewRegistry(options...)}
	mux := http.NewServeMux()
	mux.Handle("/", r.fake.Handler())
	mux.HandleFunc("POST /subjects/{subject}/versions", r.register)
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if r.Down.Load() {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		mux.ServeHTTP(w, request)
	}))
	r.URL = r.server.URL
	return r
}

// Close stops the registry.
func (r *Registry) Close() { r.server.Close() }

func (r *Registry) register(w http.ResponseWriter, request *http.Request) {
	r.Registrations.Add(1)
	if r.OnRegister != nil {
		r.OnRegister()
	}
	body, _ := io.ReadAll(request.Body) // what is cut short is refused as JSON
	var offered sr.Schema
	if json.Unmarshal(body, &offered) == nil {
		if err := r.checkBackward(request.PathValue("subject"), offered.Schema); err != nil {
			w.WriteHeader(http.StatusConflict)
			_ = json.NewEncoder(w).Encode(sr.ResponseError{ErrorCode: http.StatusConflict, Message: err.Error()})
			return
		}
	}
	request.Body = io.NopCloser(bytes.NewReader(body))
	r.fake.Handler().ServeHTTP(w, request)
}

func (r *Registry) checkBackward(subject, offered string) error {
	var last string
	for version := 1; ; version++ {
		stored, exists := r.fake.GetSchema(subject, version)
		if !exists {
			break
		}
		if last = stored.Schema.Schema; last == offered {
			return nil
		}
	}
	reader, err := avro.ParseWithCache(offered, "", new(avro.SchemaCache))
	if err != nil || last == "" {
		return err
	}
	writer, err := avro.ParseWithCache(last, "", new(avro.SchemaCache))
	if err != nil {
		return err
	}
	return avro.NewSchemaCompatibility().Compatible(reader, writer)
}
