package testbed

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded"
)

func TestMain(m *testing.M) {
	embedded.RunChildIfAsked()
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func queryText(t *testing.T, db *sql.DB, query string) string {
	t.Helper()
	var text string
	must(t, db.QueryRowContext(t.Context(), query).Scan(&text))
	return text
}

func TestMySQLServersAreDistinctAndSurviveKill(t *testing.T) {
	a, err := StartMySQL(t.Context(), MySQLOptions{Dir: t.TempDir(), GTID: true})
	must(t, err)
	defer a.Close()
	b, err := StartMySQL(t.Context(), MySQLOptions{Dir: t.TempDir()})
	must(t, err)
	defer b.Close()
	for _, query := range []string{"SELECT @@server_uuid", "SELECT @@server_id", "SELECT @@gtid_mode"} {
		if value := queryText(t, a.DB, query); value == queryText(t, b.DB, query) {
			t.Errorf("%s gives %s on both servers", query, value)
		}
	}
	if executed := queryText(t, a.DB, "SELECT @@gtid_executed"); executed != "" {
		t.Errorf("setting up logged transactions: %s", executed)
	}

	must(t, a.RunScript(t.Context(), strings.NewReader("CREATE DATABASE d;\nDELIMITER //\n"+
		"CREATE TABLE d.t (s TEXT)//\nINSERT INTO d.t VALUES ('🌊')//\n")))
	a.Kill()
	must(t, a.Restart(t.Context()))

	capture, err := sql.Open("mysql", CaptureUser+":"+a.CapturePassword+"@tcp("+a.Addr+")/")
	must(t, err)
	defer capture.Close()
	if got := queryText(t, capture, "SELECT s FROM d.t"); got != "🌊" {
		t.Errorf("read %q after the restart", got)
	}
	if grants := queryText(t, capture, "SHOW GRANTS"); !strings.HasPrefix(grants, "GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON") {
		t.Errorf("the capture account has: %s", grants)
	}
}

func TestKafkaKeepsRecordsAcrossKill(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	broker, err := StartKafka(ctx, KafkaOptions{Dir: t.TempDir()})
	must(t, err)
	defer broker.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr))
	must(t, err)
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopic(ctx, 1, 1, nil, "t")
	must(t, err)
	must(t, client.ProduceSync(ctx, &kgo.Record{Topic: "t", Value: []byte("kept")}).FirstErr())

	broker.Kill()
	must(t, broker.Restart(ctx))
	client.AddConsumeTopics("t")
	if records := client.PollFetches(ctx).Records(); len(records) != 1 || string(records[0].Value) != "kept" {
		t.Errorf("read %v after the restart", records)
	}
}

func TestKafkaWithoutJavaFallsBackExceptInCI(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("CI", "true")
	if _, err := StartKafka(t.Context(), KafkaOptions{Dir: t.TempDir()}); !errors.Is(err, ErrNoJava) {
		t.Errorf("in CI: got %v, want ErrNoJava", err)
	}
	t.Setenv("CI", "")
	broker, err := StartKafka(t.Context(), KafkaOptions{Dir: t.TempDir()})
	must(t, err)
	defer broker.Close()
	if !broker.Embedded {
		t.Error("the broker does not say that it is the embedded one")
	}
	broker.Kill()
	must(t, broker.Restart(t.Context()))
	must(t, broker.probe(t.Context()))
}

func TestClickHouseRestartsAtTheSameURL(t *testing.T) {
	engine, err := StartClickHouse(t.Context(), ClickHouseOptions{Dir: t.TempDir()})
	must(t, err)
	defer engine.Close()
	before := engine.URL("d")
	engine.Kill()
	must(t, engine.Restart(t.Context()))
	if after := engine.URL("d"); after != before {
		t.Errorf("the URL changed from %s to %s", before, after)
	}
}

func TestProcessReportsItsOwnLogUsageAndExitCode(t *testing.T) {
	t.Setenv("TIDEMARK_SOURCE", "leaked")
	log := filepath.Join(t.TempDir(), "log")
	must(t, os.WriteFile(log, []byte("an earlier run\n"), 0o600))
	p, err := StartProcess(ProcessOptions{Path: "sh", LogFile: log, Env: []string{"WORD=up"},
		Args: []string{"-c", `trap 'exit 3' TERM; echo "$WORD$TIDEMARK_SOURCE"; while :; do sleep 0.05; done`}})
	must(t, err)
	defer p.Kill()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, p.Await(ctx, func(context.Context) error {
		if p.Log() != "up\n" {
			return errors.New("the log is not just this run's line")
		}
		return nil
	}))
	if usage, err := p.Usage(); runtime.GOOS == "linux" && (err != nil || usage.PeakRSS == 0) {
		t.Errorf("usage = %+v, %v", usage, err)
	}
	if p.Stop() == nil {
		t.Error("Stop hides a failing exit")
	}
	if code, err := p.Wait(ctx); code != 3 || err != nil {
		t.Errorf("Wait = %d, %v; want 3", code, err)
	}
}
