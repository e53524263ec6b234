package registry_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr/srfake"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tidemark-cdc/tidemark/sdk/format/avro"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/registry"
)

const (
	password = "p@ss/w#rd"
	subject  = "cdc.shop-tidemark.shop.t.Change"
)

var schema = &avro.Schema{Name: "tidemark.shop.t.Change", JSON: []byte(`{"type":"record","name":"Change","fields":[]}`), Fingerprint: [8]byte{1, 2, 3, 4, 5, 6, 7, 0xAB}}

func connect(t *testing.T, url string) *registry.Client {
	t.Helper()
	client, err := registry.New(strings.Replace(url, "://", "://cdc@", 1), password)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestASchemaIsRegisteredOnceWithCredentialsAndUnderAPath(t *testing.T) {
	fake := srfake.NewRegistry(srfake.WithAuth("Basic " + base64.StdEncoding.EncodeToString([]byte("cdc:"+password))))
	var requests atomic.Int32
	client := connect(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.StripPrefix("/apis/v7", fake.Handler()).ServeHTTP(w, r)
	})+"/apis/v7/")
	var wait sync.WaitGroup
	for range 20 {
		wait.Go(func() {
			if id, err := client.Register(t.Context(), "cdc.shop", schema, zap.NewNop()); id != 1 || err != nil {
				t.Errorf("got %d, %v", id, err)
			}
		})
	}
	if wait.Wait(); requests.Load() != 1 || !fake.SubjectExists(subject) || strings.Contains(client.Address, "cdc") {
		t.Errorf("%s had %d requests", client.Address, requests.Load())
	}
}

func TestAnIncompatibleSchemaGetsASubjectOfItsOwn(t *testing.T) {
	fake := srfake.NewRegistry()
	var requests []string
	client := connect(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if requests = append(requests, r.Method+" "+r.URL.Path); len(requests) == 1 {
			http.Error(w, `{"error_code":409,"message":"the scale differs"}`, http.StatusConflict)
			return
		}
		fake.Handler().ServeHTTP(w, r)
	}))
	core, logged := observer.New(zap.WarnLevel)
	id, err := client.Register(t.Context(), "cdc.shop", schema, zap.New(core))
	want := []string{"POST /subjects/" + subject + "/versions", "POST /subjects/" + subject + "-01020304050607ab/versions"}
	if id != 1 || err != nil || !slices.Equal(requests, want) {
		t.Errorf("got %d, %v after %q", id, err, requests)
	}
	if text := fmt.Sprint(logged.All()); !strings.Contains(text, "the scale differs") {
		t.Errorf("the log has %s", text)
	}
}

func TestARegistryThatFailsAtOverlappingRequestsGetsOneAtATime(t *testing.T) {
	var busy, collisions, ids atomic.Int32
	client := connect(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
		overlaps := busy.Add(1) > 1
		time.Sleep(time.Millisecond)
		if busy.Add(-1); overlaps {
			collisions.Add(1)
			http.Error(w, "the table is locked", http.StatusInternalServerError)
			return
		}
		fmt.Fprintf(w, `{"id":%d}`, ids.Add(1))
	}))
	registerAll := func(from, to int) (failures int32) {
		before := collisions.Load()
		var wait sync.WaitGroup
		for i := from; i < to; i++ {
			wait.Go(func() { _, _ = client.Register(t.Context(), fmt.Sprint("cdc.", i), schema, zap.NewNop()) })
		}
		wait.Wait()
		return collisions.Load() - before
	}
	if n := registerAll(0, 32); n > 0 {
		t.Errorf("%d of the first registrations overlapped", n)
	}
	next := 32
	for ; registerAll(next, next+32) == 0; next += 32 {
		if next > 2000 {
			t.Fatal("registrations never overlap")
		}
	}
	if n := registerAll(next, next+64); n > 0 || ids.Load() != int32(next+64) {
		t.Errorf("after a failure %d overlapped, and %d of %d are registered", n, ids.Load(), next+64)
	}
}

func TestAFailureSaysWhetherToWaitAndWhatToDo(t *testing.T) {
	answer := func(status int, body string) string {
		return serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			http.Error(w, body, status)
		})
	}
	closed := httptest.NewServer(http.NotFoundHandler())
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	failures := []struct {
		url, want string
		down      bool
	}{
		{closed.URL, "connection refused", true},
		{answer(http.StatusBadGateway, "no\nupstream"), "502 Bad Gateway", true},
		{answer(http.StatusTooManyRequests, ""), "429", true},
		{answer(http.StatusUnauthorized, "wrong: "+password), "schema-registry-password", false},
		{answer(http.StatusForbidden, ""), "allow the user", false},
		{answer(http.StatusNotFound, strings.Repeat("<p>", 9999)), "the root of a Confluent-compatible API", false},
		{answer(http.StatusMovedPermanently, ""), "301 Moved Permanently", false},
		{answer(http.StatusOK, "<html>"), "the root of a Confluent-compatible API", false},
		{answer(http.StatusOK, "{}"), "the root of a Confluent-compatible API", false},
		{answer(http.StatusUnprocessableEntity, `{"message":"read-only mode"}`), "read-only mode", false},
		{answer(http.StatusConflict, ""), "409", false},
		{untrusted.URL, "SSL_CERT_FILE", false},
		{strings.Replace(answer(http.StatusOK, ""), "http:", "https:", 1), "with http://", false},
		{strings.Replace(untrusted.URL, "https:", "http:", 1), "https://", false},
	}
	closed.Close() // only now, or another server could take its port
	for _, failure := range failures {
		client := connect(t, failure.url)
		_, err := client.Register(t.Context(), "cdc.shop", schema, zap.NewNop())
		for _, err := range []error{err, client.Ping(t.Context())} {
			if text := fmt.Sprint(err); !strings.Contains(text, failure.want) || errors.Is(err, registry.ErrDown) != failure.down ||
				!strings.Contains(text, failure.url) || strings.Contains(text, password) || strings.Contains(text, "\n") || len(text) > 700 {
				t.Errorf("want one short line with %q, got %v", failure.want, err)
			}
		}
	}
}

func TestAWrongURLIsRefusedAndNotRepeated(t *testing.T) {
	for _, url := range []string{"registry:8081", "ftp://u:secret@host", "https://u:secret@", "https://u:secret@host:port", "https://:secret@host", "http://host?key=secret", "http://a:1,http://b:2"} {
		if _, err := registry.New(url, ""); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gives %v", url, err)
		}
	}
}
