package importing_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/importer"
)

// history is a database of a test's own in the shared ClickHouse.
type history struct {
	t    *testing.T
	name string
}

var histories atomic.Int32

func newHistory(t *testing.T) *history {
	return &history{t, fmt.Sprint("history", histories.Add(1))}
}

// summary is what --json prints.
type summary struct {
	Files          []importer.FileReport
	Changes, Added uint64
	Rows           []map[string]any
}

func (s summary) statuses() string {
	var all []string
	for _, f := range s.Files {
		all = append(all, f.Status)
	}
	return strings.Join(all, " ")
}

func (s summary) warnings() string {
	var all []string
	for _, f := range s.Files {
		all = append(all, f.Warnings...)
	}
	return strings.Join(all, "\n")
}

func tidemark(t *testing.T, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	binary, err := testbed.Binary()
	must(t, err)
	var out, complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "TIDEMARK_") })
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.TempDir(), &out, &complaints
	err = cmd.Run()
	return out.String(), complaints.String(), err
}

func importing(t *testing.T, args ...string) (s summary) {
	t.Helper()
	stdout, stderr, err := tidemark(t, append([]string{"import", "--json"}, args...)...)
	if err != nil {
		t.Fatalf("import %q: %v\n%s", args, err, stderr)
	}
	must(t, json.Unmarshal([]byte(stdout), &s))
	return s
}

// refusal returns the message of an import that must fail, and have each of words in it.
func refusal(t *testing.T, args []string, words ...string) string {
	t.Helper()
	_, stderr, err := tidemark(t, append([]string{"import"}, args...)...)
	_, message, _ := strings.Cut(stderr, "tidemark: ")
	if err == nil || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(message, word) }) {
		t.Fatalf("import %q: want a failure that says %q, got %v:\n%s", args, words, err, stderr)
	}
	return message
}

func (h *history) args(args ...string) []string {
	return append([]string{"--clickhouse", sharedClickHouse.URL(h.name)}, args...)
}

// load imports, and checks what became of each file.
func (h *history) load(statuses string, args ...string) summary {
	h.t.Helper()
	s := importing(h.t, h.args(args...)...)
	expect(h.t, "the files", s.statuses(), statuses)
	return s
}

// query takes @ for the database.
func (h *history) query(query string) string {
	h.t.Helper()
	answer, err := sharedClickHouse.Query(h.t.Context(), strings.ReplaceAll(query, "@", h.name))
	must(h.t, err)
	return answer
}

func (h *history) expect(query, want string) {
	h.t.Helper()
	expect(h.t, query, h.query(query), want)
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// replaysTo checks the whole of history, in the given order, against MySQL's tables.
func (h *history) replaysTo(want map[string][]oracle.Row, order string) {
	h.t.Helper()
	must(h.t, h.replay(want, order))
}

func (h *history) replay(want map[string][]oracle.Row, order string) error {
	var replay oracle.Replay
	for line := range strings.Lines(h.query("SELECT table, before, after FROM @.history WHERE op <= 'DELETE' ORDER BY " + order + " FORMAT JSONEachRow")) {
		var row struct{ Table, Before, After string }
		var before, after oracle.Row
		err := json.Unmarshal([]byte(line), &row)
		err = errors.Join(err, json.Unmarshal([]byte(cmp.Or(row.Before, "null")), &before), json.Unmarshal([]byte(cmp.Or(row.After, "null")), &after))
		if err := cmp.Or(err, replay.Apply(row.Table, before, after)); err != nil {
			return err
		}
	}
	if diff := oracle.Diff(want, replay.Tables()); diff != "" {
		return errors.New("history differs from MySQL:\n" + diff)
	}
	return nil
}

const inLogOrder = "epoch, gsn"

// expectEachOnce looks beneath the view, where a second copy would show, and
// checks the imports table against the rows.
func (h *history) expectEachOnce() {
	h.t.Helper()
	h.expect("SELECT count() FROM (SELECT epoch FROM @.history_rows GROUP BY source, epoch HAVING count() != max(gsn) OR uniqExact(gsn) != count())", "0")
	h.expect("SELECT epoch, gsn, changes, first_time, last_time, writing FROM @.imports WHERE gsn > 0 OR writing ORDER BY epoch",
		h.query("SELECT epoch, max(gsn), count(), min(time), max(time), false FROM @.history GROUP BY epoch ORDER BY epoch"))
	h.expect("SELECT count() FROM @.history WHERE table_version NOT IN (SELECT version FROM @.definitions) AND op <= 'DELETE'", "0")
}
