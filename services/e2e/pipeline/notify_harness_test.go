package pipeline_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

const (
	oldSecret = "whsec_b2xkLXNlY3JldC1vZi10aGUtdGVzdHMtMDEyMzQ1"
	newSecret = "whsec_bmV3LXNlY3JldC1vZi10aGUtdGVzdHMtMDEyMzQ1"
	// urlSecret is in the password, the path and the query of every inbox's URL.
	urlSecret = "hush-hush"
)

type notification struct {
	ID, Op, Table string
	Key           []string
	Before, After oracle.Row
	Partial       bool
}

type notifiedBatch struct {
	ID         string
	Redelivery bool
	Changes    []notification
}

// inbox is a webhook's receiver. It keeps each change once, by its id, in the order of arrival.
type inbox struct {
	t      *testing.T
	url    string
	schema *jsonschema.Schema

	mu     sync.Mutex
	secret string
	// judge returns the status of the answer, and whether the batch is kept. With 0 it never answers.
	judge             func(*notifiedBatch) (status int, keep bool)
	seen              map[string]bool
	changes           []notification
	requests, repeats int
}

func inRepository(t *testing.T, path string) string {
	root, err := testbed.RepositoryRoot()
	must(t, err)
	return filepath.Join(root, path)
}

func newInbox(t *testing.T) *inbox {
	schema, err := jsonschema.NewCompiler().Compile(inRepository(t, "schemas/json/notify.json"))
	must(t, err)
	in := &inbox{t: t, schema: schema, secret: oldSecret, seen: map[string]bool{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err != nil {
			return // notify was killed
		} else if status := in.take(body, r.Header); status != 0 {
			http.Error(w, r.URL.String(), status)
			return
		}
		<-r.Context().Done()
	}))
	t.Cleanup(server.Close)
	in.url = strings.Replace(server.URL, "//", "//user:"+urlSecret+"@", 1) + "/" + urlSecret + "?token=" + urlSecret
	return in
}

func (in *inbox) take(body []byte, header http.Header) int {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.requests++
	verifier, err := standardwebhooks.NewWebhook(in.secret)
	if err != nil || verifier.Verify(body, header) != nil {
		return http.StatusBadRequest // as many receivers do, although no change is at fault
	}
	var batch notifiedBatch
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(body))
	if err := errors.Join(err, in.schema.Validate(document), json.Unmarshal(body, &batch)); err != nil || batch.ID != header.Get("Webhook-Id") {
		in.t.Errorf("%v in %.500s", err, body)
	}
	status, keep := http.StatusOK, true
	if in.judge != nil {
		status, keep = in.judge(&batch)
	}
	for _, c := range batch.Changes {
		if keep && in.seen[c.ID] {
			in.repeats++
		} else if keep {
			in.seen[c.ID], in.changes = true, append(in.changes, c)
		}
	}
	return status
}

func (in *inbox) locked(do func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	do()
}

func (in *inbox) all() (changes []notification) {
	in.locked(func() { changes = slices.Clone(in.changes) })
	return changes
}

// awaitRequests waits for some more than there have been.
func (in *inbox) awaitRequests(more int) {
	in.t.Helper()
	in.locked(func() { more += in.requests })
	eventually(in.t, func() (err error) {
		in.locked(func() {
			if in.requests < more {
				err = fmt.Errorf("there were %d requests of %d", in.requests, more)
			}
		})
		return err
	})
}

// expectKeys compares the keys of a table's changes, in any order.
func (in *inbox) expectKeys(table, want string) {
	in.t.Helper()
	var keys []string
	for _, c := range in.all() {
		if c.Table == table {
			keys = append(keys, c.Key...)
		}
	}
	if slices.Sort(keys); strings.Join(keys, " ") != want {
		in.t.Fatalf("the receiver has the keys %v of %s, want %s", keys, table, want)
	}
}

// notifiedDiffers replays changes, each of which must find its row as it was, and compares the result with MySQL.
func (p *pipe) notifiedDiffers(changes []notification) error {
	held := map[[2]string]oracle.Row{}
	for _, c := range changes {
		key := [2]string{c.Table, fmt.Sprint(c.Key)}
		if held[key].String() != c.Before.String() {
			return fmt.Errorf("change %s is of %s, and the row is %s", c.ID, c.Before, held[key])
		}
		if held[key] = c.After; c.After == nil {
			delete(held, key)
		}
	}
	got := map[string][]oracle.Row{}
	for key, row := range held {
		got[key[0]] = append(got[key[0]], row)
	}
	return p.rowsDiffer(got)
}

func (p *pipe) rowsDiffer(got map[string][]oracle.Row) error {
	want, err := oracle.Select(p.t.Context(), p.mysql.DB, p.name)
	if diff := oracle.Diff(want, got); err == nil && diff != "" {
		return fmt.Errorf("the receiver differs from MySQL:\n%.2000s", diff)
	}
	return err
}

// subscription is an entry of a file of settings.
func (in *inbox) subscription(name, more string) string {
	return fmt.Sprintf("- {name: %s, url: '%s', secret: [%s, %s], batch-wait: 20ms, max-backoff: 100ms, %s}\n", name, in.url, newSecret, oldSecret, more)
}

// subscriptions returns the arguments that name Kafka and a file with these entries.
func (p *pipe) subscriptions(entries ...string) []string {
	p.t.Helper()
	path := filepath.Join(p.t.TempDir(), "tidemark.yaml")
	must(p.t, os.WriteFile(path, []byte("subscriptions:\n"+strings.Join(entries, "")), 0o600))
	return append(p.kafkaArgs(), "--config", path)
}

func (p *pipe) notify(args []string) *testbed.Service {
	p.t.Helper()
	service := p.launch("notify", append(slices.Clip(args), "--log-level", "debug")...)
	p.t.Cleanup(func() { expectNoWebhookSecret(p.t, service.Log()) })
	return p.ready(service)
}

func expectNoWebhookSecret(t *testing.T, text string) {
	t.Helper()
	for _, secret := range []string{urlSecret, oldSecret[6:], newSecret[6:]} {
		if strings.Contains(text, secret) {
			t.Errorf("%s is in:\n%.3000s", secret, text)
		}
	}
}

// notifyCommand runs a command of notify's, and requires its exit code.
func (p *pipe) notifyCommand(want int, settings []string, args ...string) string {
	p.t.Helper()
	out, code := runCommand(p.t, nil, slices.Concat([]string{"notify"}, args, settings)...)
	if code != want {
		p.t.Fatalf("%v exits with %d, want %d:\n%.3000s", args, code, want, out)
	}
	expectNoWebhookSecret(p.t, out)
	return out
}
