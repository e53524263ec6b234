package pipeline_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// sibling returns the same deployment as seen from another of its sources.
func (p *pipe) sibling(source string, mysql *testbed.MySQL) *pipe {
	other := *p
	other.source, other.mysql = source, mysql
	return &other
}

// entry is the source in a file of settings. @ stands for the pipe's name.
func (p *pipe) entry(include string) string {
	return fmt.Sprintf("- {name: %s, url: '%s', include: ['%s']}\n", p.source, p.mysql.SourceURL(), strings.ReplaceAll(include, "@", p.name))
}

// sourcesFile returns the arguments that name Kafka and a file with these sources.
func (p *pipe) sourcesFile(entries ...string) []string {
	p.t.Helper()
	path := filepath.Join(p.t.TempDir(), "tidemark.yaml")
	must(p.t, os.WriteFile(path, []byte("sources:\n"+strings.Join(entries, "")), 0o600))
	return []string{"--config", path}
}

func (p *pipe) captureAll(file []string, more ...string) *testbed.Service {
	p.t.Helper()
	return p.ready(p.launch("capture", append(append(p.kafkaArgs(), file...), more...)...))
}

// operate runs `tidemark source`, and requires its exit code.
func (p *pipe) operate(want int, args ...string) string {
	p.t.Helper()
	out, code := runCommand(p.t, nil, append(append([]string{"source"}, args...), p.kafkaArgs()...)...)
	if code != want {
		p.t.Fatalf("source %v exits with %d, want %d:\n%s", args, code, want, out)
	}
	return out
}

func (p *pipe) expectStates(want string, more ...string) {
	p.t.Helper()
	var list tidemarkv1.SourceList
	must(p.t, protojson.Unmarshal([]byte(p.operate(0, append([]string{"list", "--json"}, more...)...)), &list))
	var states []string
	for _, s := range list.GetSources() {
		states = append(states, s.GetSource()+" "+s.GetState())
	}
	if got := strings.Join(states, ", "); got != want {
		p.t.Errorf("the sources are %q, want %q", got, want)
	}
}

func awaitGauge(t *testing.T, service *testbed.Service, name string, want float64) {
	t.Helper()
	eventually(t, func() error {
		got, err := service.Metric(t.Context(), name)
		if err == nil && got != want {
			return fmt.Errorf("%s is %v, want %v", name, got, want)
		}
		return err
	})
}

func (j *judge) acknowledgeGap(answer *tidemarkv1.ReadyResponse) {
	j.t.Helper()
	if open := answer.GetIncidents(); len(open) != 1 || open[0].GetKind() != "gap" {
		j.t.Fatalf("want one gap in %v", answer)
	}
	j.command(0, "incidents", "acknowledge", answer.GetIncidents()[0].GetId(), "--reason", "nothing was written")
}

// neverReady asks as fast as it can until an incident is in the way.
func (j *judge) neverReady(table string, instant time.Time) *tidemarkv1.ReadyResponse {
	j.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		answer, err := j.ask(table, instant, "&stage=capture&since="+stamp(instant))
		if must(j.t, err); answer.GetReady() || time.Now().After(deadline) {
			j.t.Fatalf("an instant in the hole gets %v", answer)
		}
		if len(answer.GetIncidents()) > 0 {
			return answer
		}
	}
}

func TestASourceIsAddedPausedAndRetired(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	other := p.sibling("other", ownMySQL(t, testbed.MySQLOptions{GTID: true, Args: []string{"--binlog-expire-logs-seconds=7200"}}))
	other.execIn("", "CREATE DATABASE "+p.name)
	p.threeRows("t", "mine")
	other.threeRows("t", "theirs")
	other.exec("XA START 'early'; INSERT INTO t (v) VALUES ('lost'); XA END 'early'; XA PREPARE 'early'")
	must(t, other.mysql.PurgeLogs(t.Context()))
	capture := p.capture()
	p.loader()
	j := p.quality()
	alone := time.Now()
	j.await("ready", "t", alone, "")

	must(t, capture.Stop())
	file := p.sourcesFile(p.entry("@.*"), other.entry("@.*"))
	capture = p.captureAll(file)
	j.await("ready", "theirs", time.Now(), "")
	j.expect("never", "t", alone, "", "source other has captured", "only since")
	j.expect("ready", "mine", alone, "")

	expectPhrases(t, p.operate(1, "pause", "another"), `no source named "another"`, `"main" "other"`)
	p.operate(0, "pause", "other", "--reason", "moving house")
	awaitGauge(t, capture, "tidemark_capture_paused", 1)
	connections := func() error {
		var count int
		err := other.mysql.DB.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM information_schema.processlist WHERE user = ?", testbed.CaptureUser).Scan(&count)
		if err == nil && count > 0 {
			return fmt.Errorf("capture still has %d connections", count)
		}
		return err
	}
	eventually(t, connections)
	paused := time.Now()
	must(t, capture.Stop())
	capture = p.captureAll(file)
	awaitGauge(t, capture, "tidemark_capture_paused", 1)
	must(t, connections())
	j.await("needs_operator", "t", paused, "")
	j.expect("needs_operator", "t", paused, "", "source other is paused")
	awaitGauge(t, j.Service, "tidemark_quality_source_paused", 1)
	expectPhrases(t, j.command(0, "status"), "paused at", "moving house", "in 1h5")
	metrics, err := j.Get(t.Context(), "/metrics")
	must(t, err)
	expiry := change.Micros(last(other.awaitCheckpoint(func(*tidemarkv1.Checkpoint) bool { return true })).GetWatermark()).Time().Add(2 * time.Hour)
	expectPhrases(t, string(metrics), `log_retention_seconds{source="other"} 7200`, fmt.Sprint(`log_expiry_timestamp_seconds{source="other"} `, float64(expiry.Unix())))
	p.expectStates("main active, other paused")

	// The GAP notice has the time of this commit, and the hole reaches back to the watermark.
	other.exec("XA COMMIT 'early'; INSERT INTO t (v) VALUES ('while paused')")
	p.operate(0, "resume", "other")
	j.acknowledgeGap(j.neverReady("t", paused))
	working := time.Now()
	j.await("ready", "t", working, "")
	p.expectQuery("SELECT count() FROM @.history WHERE after LIKE '%while paused%'", "1")

	expectPhrases(t, p.operate(1, "retire", "other", "--at", paused.Format(time.RFC3339Nano)), "it has published changes up to")
	expectPhrases(t, p.operate(1, "retire", "other", "--at", time.Now().Add(time.Hour).Format(time.RFC3339)), "in the future")
	expectPhrases(t, p.operate(1, "retire", "other"), "--at must say")
	capture.Kill()
	other.mysql.Kill()
	dead := time.Now()
	expectPhrases(t, p.operate(0, "retire", "other", "--at", "now"), "retired at", "had not proved")
	gap := j.neverReady("theirs", dead)
	j.await("ready", "theirs", working, "")
	j.acknowledgeGap(gap)

	capture = p.captureAll(file)
	expectPhrases(t, j.await("ready", "theirs", time.Now(), "").GetReason(), "source other is retired")
	expectPhrases(t, p.operate(1, "resume", "other"), "cannot be undone")
	p.expectStates("main active, other retired")
	awaitGauge(t, capture, "tidemark_capture_stopped", 0)

	p.expireLedger("other")
	j.Kill()
	j = p.quality()
	j.await("ready", "t", time.Now(), "")
	j.expect("ready", "theirs", working, "")
}

func (p *pipe) expireLedger(source string) {
	p.t.Helper()
	p.expireTopic(p.namespace.Ledger(source))
}

func (p *pipe) expireTopic(name string) {
	p.t.Helper()
	admin := p.admin()
	ends, err := admin.ListEndOffsets(p.t.Context(), name)
	must(p.t, err)
	deleted, err := admin.DeleteRecords(p.t.Context(), ends.Offsets())
	must(p.t, err)
	must(p.t, deleted.Error())
}

func TestRetiringUnderACaptureAndBehindQualitysBack(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.threeRows("t")
	running := []string{p.entry("@.*"), p.sibling("twin", sharedMySQL).entry("@.*"), p.sibling("forgotten", sharedMySQL).entry("@.*")}
	capture, file := p.captureAll(p.sourcesFile(running...)), p.sourcesFile(append(running, "- name: silent\n")...)
	p.threeRows("t")
	early := time.Now()
	for _, name := range []string{"forgotten", "twin"} {
		p.sibling(name, sharedMySQL).awaitCheckpoint(func(cp *tidemarkv1.Checkpoint) bool { return cp.GetWatermark() > early.UnixMicro() })
	}
	p.operate(0, "retire", "forgotten", "--at", "watermark")
	p.expireLedger("forgotten")

	// Without a loader, a retired source still holds history back.
	p.operate(0, "retire", "twin", "--at", "watermark")
	j := p.quality(append(file, noHealing)...)
	later := time.Now()
	eventually(t, func() error {
		answer, err := j.ask("t", later, "&stage=capture&since="+stamp(later))
		if blocking := fmt.Sprint(answer.GetBlockingSources()); err == nil && blocking != "[silent]" {
			return fmt.Errorf("the blocking sources are %s", blocking)
		}
		return err
	})
	p.expectStates("forgotten retired, main active, silent new, twin retired", file...)
	p.operate(0, append([]string{"retire", "silent", "--at", "watermark"}, file...)...)
	j.await("ready", "t", later, "&stage=capture&since="+stamp(later))
	j.expect("never", "t", early, "&stage=capture", "source forgotten")
	answer := j.await("waiting", "t", later, "&since="+stamp(later))
	expectPhrases(t, fmt.Sprint(answer.GetBlockingSources()), "twin")
	p.loader()
	j.await("ready", "t", later, "&since="+stamp(later))

	// Transactions that were read and not published do not count against an instant.
	p.execIn("", "CREATE DATABASE not_"+p.name)
	p.awaitCapture()
	p.operate(0, "retire", "main", "--at", early.Format(time.RFC3339Nano))
	eventually(t, func() error {
		if count := strings.Count(capture.Log(), "this source was retired"); count != 3 {
			return fmt.Errorf("capture knows of %d retirements", count)
		}
		return nil
	})
	p.ready(capture)
	j.await("ready", "t", time.Now(), "&since="+stamp(later))
	j.expect("waiting", "t", time.Now().Add(time.Hour), "&since="+stamp(later), "in the future")
}
