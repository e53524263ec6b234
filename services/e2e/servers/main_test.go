// Package servers_test puts the questions of platform/mysql to real servers, and
// tries the remedies that it gives.
package servers_test

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// bench is a server, and the account and patterns to question it with.
type bench struct {
	*testbed.MySQL

	t       *testing.T
	url     string
	include []string
}

// start runs MariaDB unless the variable picks another: it differs the most from
// what the other packages test, and starts the fastest.
func start(t *testing.T, options testbed.MySQLOptions) *bench {
	t.Helper()
	options.Dir = cmp.Or(options.Dir, t.TempDir())
	if !testbed.InMatrix() {
		options.Flavour = cmp.Or(options.Flavour, testbed.MariaDB)
	}
	server, err := testbed.StartMySQL(t.Context(), options)
	must(t, err)
	t.Cleanup(server.Close)
	return &bench{MySQL: server, t: t, url: server.SourceURL()}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b *bench) exec(statements string) {
	b.t.Helper()
	_, err := b.DB.ExecContext(b.t.Context(), statements)
	must(b.t, err)
}

func (b *bench) connect() *mysql.Server {
	b.t.Helper()
	cfg, err := mysql.ParseURL(b.url, "")
	must(b.t, err)
	conn, err := mysql.Connect(b.t.Context(), cfg)
	must(b.t, err)
	b.t.Cleanup(conn.Close)
	server, err := mysql.Describe(conn)
	must(b.t, err)
	return server
}

// expect checks the server and compares the findings with one phrase each, in which
// ... stands for anything. It leaves out sync_binlog, which test servers have off.
func (b *bench) expect(phrases ...string) run.Findings {
	b.t.Helper()
	filter, err := change.ParseFilter(b.include, nil, false)
	must(b.t, err)
	found, _, err := b.connect().Check(filter)
	must(b.t, err)
	found = slices.DeleteFunc(found, func(f run.Finding) bool { return f.Warning && strings.HasPrefix(f.Problem, "sync_binlog") })
	if !slices.EqualFunc(found, phrases, func(f run.Finding, phrase string) bool {
		text := map[bool]string{true: "warn: ", false: "fail: "}[f.Warning] + f.Error()
		return regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(phrase), `\.\.\.`, ".*")).MatchString(text)
	}) {
		b.t.Fatalf("found %q, want %q", found, phrases)
	}
	return found
}

var statementInFix = regexp.MustCompile(`\b(SET|GRANT|CALL|PURGE|STOP) .*`)

// cure expects findings, runs the statements in their remedies, and expects none.
func (b *bench) cure(phrases ...string) {
	b.t.Helper()
	for _, finding := range b.expect(phrases...) {
		must(b.t, b.RunScript(b.t.Context(), strings.NewReader(statementInFix.FindString(finding.Fix))))
	}
	b.expect()
}

func (b *bench) expectPrimary(want bool) {
	b.t.Helper()
	if got, err := b.connect().IsPrimary(); got != want || err != nil {
		b.t.Fatalf("IsPrimary = %v, %v; want %v", got, err, want)
	}
}

func (b *bench) indexLines() []string {
	index, err := os.ReadFile(b.BinlogPath("binlog.index"))
	must(b.t, err)
	return slices.Collect(strings.Lines(string(index)))
}
