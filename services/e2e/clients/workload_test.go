package clients_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

// workload is what happened in MySQL, and has been published by every feed.
type workload struct {
	// databases holds what SELECT gives in the end.
	databases map[string]*database
	cases     []oracle.Case
	// noSakila says why that database is missing, if it is.
	noSakila string
}

var publishedOnce = sync.OnceValues(func() (*workload, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	defer cancel()
	w := &workload{databases: map[string]*database{}}
	for _, step := range []func(context.Context) error{w.prepare, w.publish, w.selectAll} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return w, nil
})

// published runs the workload if no other test has.
func published(t *testing.T) *workload {
	t.Helper()
	needsRealKafka(t)
	w, err := publishedOnce()
	must(t, err)
	return w
}

func needsRealKafka(t *testing.T) {
	t.Helper()
	if kafka.Embedded {
		t.Skip("this needs Apache Kafka, and so Java and Maven")
	}
}

// compared lists the databases whose every change a client must read from a feed.
func (w *workload) compared(f *feed) []string {
	if w.noSakila != "" || f.small {
		return []string{"cases"}
	}
	return []string{"cases", "sakila"}
}

func TestTheWorkloadIsWhole(t *testing.T) {
	t.Parallel()
	w := published(t)
	for _, c := range w.cases {
		for _, prefix := range []string{"read_", "logged_"} {
			got := map[string][]oracle.Row{"t": w.databases["cases"].rows[caseTable(prefix, c)]}
			if diff := oracle.Diff(c.Want, got); diff != "" {
				t.Errorf("%s: %s", caseTable(prefix, c), diff)
			}
		}
	}
	if w.noSakila != "" {
		t.Skip("no client reads Sakila: " + w.noSakila)
	}
	if rows := w.databases["sakila"].rows; len(rows) != 16 || len(rows["rental"]) != 16044 {
		t.Errorf("Sakila has %d tables and %d rentals", len(rows), len(rows["rental"]))
	}
}

func (w *workload) prepare(ctx context.Context) (err error) {
	if w.cases, err = oracle.LoadCases("values"); err != nil {
		return err
	}
	if err := execute(ctx, `CREATE DATABASE cases; CREATE DATABASE shop; CREATE DATABASE odd; CREATE DATABASE ddl;
		CREATE DATABASE last; CREATE TABLE last.word (id INT PRIMARY KEY)`); err != nil {
		return err
	}
	scripts := []string{"testdata/before.sql"}
	switch sakila := filepath.Join(root, "..", "shared", "data", "sakila"); {
	case testing.Short():
		w.noSakila = "-short leaves it out"
	case !host.Exists(sakila):
		w.noSakila = "it is not in " + sakila
	default:
		scripts = append(scripts, filepath.Join(sakila, "sakila-mv-schema.sql"), filepath.Join(sakila, "sakila-mv-data.sql"))
	}
	if err := w.runCases(ctx, "read_"); err != nil {
		return err
	}
	return executeFiles(ctx, scripts...)
}

func (w *workload) publish(ctx context.Context) error {
	captures := map[*feed]*testbed.Service{}
	for _, f := range feeds() {
		capture, err := f.start(ctx)
		if err != nil {
			return err
		}
		defer capture.Kill()
		captures[f] = capture
	}
	each := func(step func(*feed, context.Context, *testbed.Service) error) func() error {
		return func() error {
			group, ctx := errgroup.WithContext(ctx)
			for f, capture := range captures {
				group.Go(func() error { return step(f, ctx, capture) })
			}
			return group.Wait()
		}
	}
	changes := []string{"testdata/changes.sql"}
	if w.noSakila == "" {
		changes = append(changes, "testdata/sakila-changes.sql")
	}
	for _, step := range []func() error{
		// With no writes until then, each update and delete is of a row that a reader holds.
		each((*feed).awaitSnapshots),
		func() error { return w.runCases(ctx, "logged_") },
		func() error { return executeFiles(ctx, changes...) },
		each((*feed).repeatOrders),
		func() error {
			return execute(ctx, `UPDATE shop.orders SET status = 'sent', total = total + 1 WHERE id = 3;
				DELETE FROM shop.orders WHERE id = 5; INSERT INTO last.word VALUES (1)`)
		},
		each((*feed).finish),
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (w *workload) selectAll(ctx context.Context) (err error) {
	for _, name := range []string{"cases", "sakila", "shop", "odd", "ddl"} {
		if w.databases[name], err = selectDatabase(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

var mentionOfT = regexp.MustCompile(`\b(TABLE|INTO|UPDATE|FROM) t\b`)

func caseTable(prefix string, c oracle.Case) string {
	return prefix + strings.ReplaceAll(c.Name, "-", "_")
}

// runCases gives each case's table a name of its own, so that all share one topic.
func (w *workload) runCases(ctx context.Context, prefix string) error {
	for _, c := range w.cases {
		if err := execute(ctx, "USE cases;\n"+mentionOfT.ReplaceAllString(c.SQL, "$1 "+caseTable(prefix, c))); err != nil {
			return fmt.Errorf("%s: %w", c.Name, err)
		}
	}
	return nil
}

func execute(ctx context.Context, script string) error {
	return mysql.RunScript(ctx, strings.NewReader(script))
}

func executeFiles(ctx context.Context, paths ...string) error {
	for _, path := range paths {
		script, err := os.ReadFile(path)
		if err == nil {
			err = execute(ctx, string(script))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}
