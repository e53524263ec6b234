package pipeline_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"google.golang.org/protobuf/encoding/protojson"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// judge is a running quality service.
type judge struct {
	*testbed.Service
	t *testing.T
	p *pipe
}

func (p *pipe) launchQuality(env []string, more ...string) *judge {
	p.t.Helper()
	return &judge{p.launchWith(env, "quality", append(append(p.kafkaArgs(), "--clickhouse", p.clickhouse.URL(p.name), "--recheck-share", "0.2"), more...)...), p.t, p}
}

func (p *pipe) quality(more ...string) *judge {
	p.t.Helper()
	j := p.launchQuality(nil, more...)
	p.ready(j.Service)
	return j
}

func stamp(t time.Time) string { return url.QueryEscape(t.Format(time.RFC3339Nano)) }

func (j *judge) get(path string) (int, []byte, error) {
	response, err := http.Get("http://" + j.Addr + strings.ReplaceAll(path, "@", j.p.name))
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.StatusCode, body, err
}

// ask is the plain GET, for a table of the pipe's database.
func (j *judge) ask(table string, until time.Time, more string) (*tidemarkv1.ReadyResponse, error) {
	status, body, err := j.get("/v1/ready?table=@." + table + "&until=" + stamp(until) + more)
	answer := new(tidemarkv1.ReadyResponse)
	if err == nil {
		err = protojson.Unmarshal(body, answer)
	}
	if err == nil && status != map[bool]int{true: http.StatusOK, false: http.StatusServiceUnavailable}[answer.GetReady()] {
		err = fmt.Errorf("the status is %d for %s", status, body)
	}
	return answer, err
}

func (j *judge) await(code, table string, until time.Time, more string) (answer *tidemarkv1.ReadyResponse) {
	j.t.Helper()
	eventually(j.t, func() (err error) {
		if answer, err = j.ask(table, until, more); err == nil && answer.GetCode() != code {
			return fmt.Errorf("%s is not %s: %v", table, code, answer)
		}
		return err
	})
	return answer
}

func (j *judge) expect(code, table string, until time.Time, more string, phrases ...string) {
	j.t.Helper()
	answer, err := j.ask(table, until, more)
	if err != nil || answer.GetCode() != code {
		j.t.Fatalf("%s is not %s: %v, %v", table, code, answer, err)
	}
	expectPhrases(j.t, answer.GetReason(), phrases...)
}

// command runs a client command, and requires its exit code.
func (j *judge) command(want int, args ...string) string {
	j.t.Helper()
	out, code := runCommand(j.t, nil, append(args, "--quality", "http://"+j.Addr)...)
	if code != want {
		j.t.Fatalf("%v exits with %d, want %d:\n%s", args, code, want, out)
	}
	return out
}

func (j *judge) cursor() *tidemarkv1.SourceCursor {
	j.t.Helper()
	var answer tidemarkv1.CursorResponse
	must(j.t, protojson.Unmarshal([]byte(j.command(0, "cursor", "--json")), &answer))
	return answer.GetCursors()[0]
}

// hook is a webhook that fails its first call.
type hook struct {
	mu     sync.Mutex
	called bool
	events []string
}

func newHook(t *testing.T) (*hook, []string) {
	h := new(hook)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var e struct {
			Type      string
			Incident  struct{ Kind, Table string }
			Withdrawn []struct{ Table string }
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		if err := json.NewDecoder(r.Body).Decode(&e); err != nil || !h.called {
			h.called = true
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		h.events = append(h.events, fmt.Sprintln(e.Type, e.Incident.Kind, e.Incident.Table, e.Withdrawn))
	}))
	t.Cleanup(server.Close)
	return h, []string{"TIDEMARK_WEBHOOK=" + server.URL + "/secret-path"}
}

func (h *hook) await(t *testing.T, event string) {
	t.Helper()
	eventually(t, func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		if all := strings.Join(h.events, ""); !strings.Contains(all, event) {
			return fmt.Errorf("the webhook has no %q in:\n%s", event, all)
		}
		return nil
	})
}

// threeRows creates tables, and then gives each in turn three rows in one transaction.
func (p *pipe) threeRows(tables ...string) {
	p.t.Helper()
	var create, insert string
	for _, table := range tables {
		create += "CREATE TABLE IF NOT EXISTS " + table + " (id INT PRIMARY KEY AUTO_INCREMENT, v TEXT);"
		insert += "INSERT INTO " + table + " (v) VALUES ('a'), ('b'), ('c');"
	}
	p.exec(create + insert)
}

func describeIncident(answer *tidemarkv1.ReadyResponse) string {
	var found []string
	for _, i := range answer.GetIncidents() {
		found = append(found, fmt.Sprintf("%s %s %s %d-%d", i.GetKind(), i.GetStage(), i.GetTable(), i.GetFirstGsn(), i.GetLastGsn()))
	}
	return strings.Join(found, "; ")
}

func TestLaterDamageIsFoundLocatedAndRepaired(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture()
	p.loader()
	events, env := newHook(t)
	j, replica := p.launchQuality(env, "--auto-repair=false"), p.quality("--auto-repair=false", "--recheck-share", "0")
	p.exec("CREATE TABLE sound (v INT)")
	early := time.Now()
	p.threeRows("deleted", "altered", "swapped") // gsn 2-4 are DDL; then 5-7, 8-10 and 11-13
	until := time.Now()
	j.await("ready", "*", until, "")
	whole := j.cursor()

	p.query("DELETE FROM @.history_rows WHERE gsn IN (6, 11)")
	p.query("ALTER TABLE @.history_rows UPDATE after = replaceAll(after, 'c', 'C') WHERE gsn = 10 SETTINGS mutations_sync = 1")
	p.query("INSERT INTO @.history_rows SELECT * REPLACE (time + INTERVAL 1 DAY AS time) FROM @.history_rows WHERE gsn = 12")
	p.expectQuery("SELECT count() FROM @.history WHERE table = 'swapped' AND op = 'INSERT'", "3")
	for table, want := range map[string]string{
		"deleted": "missing history deleted 6-6", "altered": "altered history altered 10-10", "swapped": "duplicated history swapped 11-12",
	} {
		answer := j.await("needs_operator", table, until, "")
		if got := describeIncident(answer); got != want {
			t.Errorf("the incidents are %q, want %q", got, want)
		}
		first := answer.GetIncidents()[0].GetFirstTime().AsTime()
		p.expectQuery("SELECT toUnixTimestamp64Micro(min(time)) FROM @.history WHERE op = 'INSERT' AND table = '"+table+"'", fmt.Sprint(first.UnixMicro()))
		replica.await("needs_operator", table, until, "")
		j.expect("ready", table, early, "")
		j.expect("ready", table, until, "&stage=kafka")
	}
	j.expect("ready", "sound", until, "")
	j.expect("needs_operator", "sound", until, "&table=@.altered")
	if held := j.cursor(); whole.GetUow() != 7 || held.GetUow() != 4 || held.GetHeldBy() == "" {
		t.Errorf("the cursor went from %v to %v", whole, held)
	}
	expectPhrases(t, j.command(0, "status", p.name+".sound"), "history", "open: altered in history, "+p.name+".altered", "gsn 10 to 10", p.name+".sound")
	expectPhrases(t, j.command(1, "ready", p.name+".deleted", "--until", "now", "--wait", "1s"), "needs_operator", "tidemark repair")
	events.await(t, "incident.open altered altered")
	events.await(t, "ready.withdrawn missing deleted [{"+p.name+".*}") // and any given about the table before the damage was found

	expectPhrases(t, j.command(0, "repair"), "resolved: missing", "resolved: altered", "resolved: duplicated")
	j.expect("ready", "*", until, "")
	replica.await("ready", "*", until, "")
	p.verify()
	events.await(t, "incident.resolved altered altered")
	if strings.Contains(j.Log(), "secret-path") {
		t.Error("the log holds the webhook's path")
	}
}

func TestWhatTheLoaderSkippedIsFound(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture()
	loader, j, admin := p.loader(), p.quality("--max-delay", "3s"), p.admin()
	p.threeRows("sound", "skipped", "gone") // up to gsn 12
	j.await("ready", "*", time.Now(), "")
	// withoutLoader writes a table while the loader is stopped, and returns the topic's ends.
	withoutLoader := func(table string) kadm.Offsets {
		p.awaitNoLag(admin)
		must(t, loader.Stop())
		p.exec("INSERT INTO " + table + " (v) VALUES ('d'), ('e')")
		j.await("ready", table, time.Now(), "&stage=kafka")
		j.expect("waiting", table, time.Now().Add(-100*time.Millisecond), "&wait=2s", "in the stage history")
		ends, err := admin.ListEndOffsets(t.Context(), p.namespace.Data(p.name))
		must(t, err)
		return ends.Offsets()
	}

	ends := withoutLoader("skipped")
	eventually(t, func() error {
		if out := j.command(0, "incidents"); !strings.Contains(out, "open: delay in history") {
			return fmt.Errorf("no delay in: %s", out)
		}
		return nil
	})
	must(t, admin.CommitAllOffsets(t.Context(), p.namespace.LoaderGroup(), ends))
	loader = p.loader()
	j.await("ready", "skipped", time.Now(), "")
	expectPhrases(t, j.command(0, "incidents", "--all"), "resolved: missing in history, "+p.name+".skipped", "gsn 13 to 14", "reloaded from Kafka")
	p.verify()

	before := time.Now()
	deleted, err := admin.DeleteRecords(t.Context(), withoutLoader("gone"))
	must(t, err)
	must(t, deleted.Error())
	p.loader()
	until := time.Now()
	answer := j.await("needs_operator", "gone", until, "")
	if got := describeIncident(answer); got != "missing history gone 15-16" {
		t.Errorf("the incidents are %q", got)
	}
	j.await("ready", "sound", until, "")
	j.expect("ready", "gone", before, "")
	j.expect("never", "gone", before, "&stage=kafka", "expired")
	expectPhrases(t, j.command(1, "repair"), "Kafka no longer has")

	id := answer.GetIncidents()[0].GetId()
	j.command(1, "incidents", "acknowledge", id)
	j.command(0, "incidents", "acknowledge", id, "--reason", "only test rows")
	// A new process goes on from the journal, and checks the same range again.
	p.awaitQuery("SELECT count() > 0 FROM @.quality_spans WHERE last_gsn = 16", "1")
	j.Kill()
	j = p.quality()
	j.await("ready", "gone", until, "")
	time.Sleep(3 * time.Second)
	if answer := j.await("ready", "gone", until, ""); len(answer.GetExceptions()) != 1 || answer.GetExceptions()[0].GetNote() != "only test rows" {
		t.Errorf("the answer is %v", answer)
	}
	j.expect("ready", "gone", before, "")
}

func TestChangesWithoutRowsWithholdReadiness(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{}))
	capture := p.capture()
	p.loader()
	j := p.quality(noHealing)
	p.exec(`CREATE TABLE parent (id INT PRIMARY KEY); CREATE TABLE child (p INT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE);
		INSERT INTO parent VALUES (1), (2); INSERT INTO child VALUES (1), (2); DELETE FROM parent WHERE id = 1`)
	j.await("needs_operator", "child", time.Now(), "&stage=capture")
	p.exec("DELETE FROM parent")
	until := time.Now()
	j.await("ready", "parent", until, "")
	if incidents := j.await("needs_operator", "child", until, "").GetIncidents(); len(incidents) != 1 || incidents[0].GetKind() != "unlogged" {
		t.Errorf("two cascades gave %v", incidents)
	}
	j.await("ready", "child", time.Now(), "&since="+stamp(until))

	epoch := last(p.awaitCapture()).GetEpoch()
	must(t, capture.Stop())
	inGap := time.Now()
	j.expect("waiting", "parent", inGap, "&wait=2s", "in the stage capture")
	p.capture("--abandon-epoch", fmt.Sprint(epoch))
	j.await("needs_operator", "parent", inGap, "")
	j.expect("ready", "parent", until, "")
	for _, i := range j.await("needs_operator", "child", until, "").GetIncidents() {
		j.command(0, "incidents", "acknowledge", i.GetId(), "--reason", "seen")
	}
	if cursor := j.cursor(); cursor.GetEpoch() != epoch {
		t.Errorf("the cursor has left the abandoned epoch: %v", cursor)
	}
}

func TestExpiredRowsAreNeitherLossNorReady(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture()
	p.loader("--table-retention", "*.brief=8s")
	j := p.quality()
	p.threeRows("brief", "kept")
	written := time.UnixMicro(p.gather().history[4].Micros) // the last row of brief
	j.await("never", "brief", written, "")
	eventually(t, func() error {
		p.query("OPTIMIZE TABLE @.history_rows FINAL")
		if left := p.query("SELECT count() FROM @.history WHERE table = 'brief'"); left != "0" {
			return fmt.Errorf("%s rows are left", left)
		}
		return nil
	})
	// Damage beside the expired rows shows that their span was checked again.
	p.query("DELETE FROM @.history_rows WHERE gsn = 8")
	eventually(t, func() error {
		if out := j.command(0, "incidents", "--all"); !strings.Contains(out, "resolved: missing in history, "+p.name+".kept") || strings.Contains(out, "brief") {
			return fmt.Errorf("the incidents are: %s", out)
		}
		return nil
	})
	j.expect("ready", "kept", written, "")
	j.await("ready", "brief", time.Now(), "")
	j.expect("never", "brief", time.Now(), "&since="+stamp(written), "expired")

	// A longer retention brings nothing back.
	p.loader("--table-retention", "none")
	j.Kill()
	j = p.quality()
	time.Sleep(3 * time.Second)
	j.expect("never", "brief", written, "")
	p.expectQuery("SELECT uniqExact(id) FROM @.quality_incidents", "1")
}

func TestLateRows(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture()
	p.loader()
	events, env := newHook(t)
	j := p.launchQuality(env, "--business-time", "*.orders=made 3s Asia/Shanghai")
	order := func(made time.Time) {
		p.exec("INSERT INTO orders VALUES ('" + made.UTC().Add(8*time.Hour).Format("2006-01-02 15:04:05.000000") + "')")
	}
	p.exec("CREATE TABLE orders (made DATETIME(6)); CREATE TABLE plain (v INT)")
	j.await("ready", "plain", time.Now(), "")
	midnight := time.Now()
	order(midnight.Add(-100 * time.Millisecond))
	order(midnight.Add(-50 * time.Second)) // late, but nothing was declared yet
	answer := j.await("ready", "orders", midnight, "")
	if answer.GetWatermark().AsTime().Before(midnight.Add(3 * time.Second)) {
		t.Errorf("the window was not waited for: %v", answer)
	}
	order(midnight.Add(-time.Millisecond))
	if got := describeIncident(j.await("needs_operator", "orders", midnight, "")); got != "late capture orders 5-5" {
		t.Errorf("the incidents are %q", got)
	}
	events.await(t, "ready.withdrawn late orders [{"+p.name+".orders}]")
	expectPhrases(t, j.command(0, "status"), "of 3 rows", "all within 1m4s", "The window is 3s; suggested: 1m4s")

	// The incident is still open when another declared period gets a late row.
	j.await("ready", "orders", time.Now(), "&since="+stamp(midnight))
	order(midnight.Add(time.Millisecond))
	events.await(t, "ready.withdrawn late orders [{"+p.name+".orders} {"+p.name+".orders}")
}

func TestWhatWasProvedDoesNotOutliveTheDatabase(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture()
	loader, j := p.loader(), p.quality()
	p.threeRows("t")
	until := time.Now()
	j.await("ready", "t", until, "")
	must(t, loader.Stop())
	p.query("DROP DATABASE @ SYNC")
	p.loader()
	p.expectStop(j.Service, "dropped and made again")
	p.quality().await("ready", "t", until, "")
	p.verify()
}

func TestAlertRulesNameRealMetrics(t *testing.T) {
	t.Parallel()
	root, err := testbed.RepositoryRoot()
	must(t, err)
	rules, err := os.ReadFile(filepath.Join(root, "deploy", "prometheus", "alerts.yaml"))
	must(t, err)
	p := newPipe(t, sharedMySQL)
	services := []*testbed.Service{p.capture(), p.loader(), p.notify(p.subscriptions(newInbox(t).subscription("hook", ""))), p.quality().Service}
	names := regexp.MustCompile(`tidemark_\w+`).FindAllString(string(rules), -1)
	eventually(t, func() error { // quality has some only once it has found the subscription
		var metrics []byte
		for _, service := range services {
			text, err := service.Get(t.Context(), "/metrics")
			must(t, err)
			metrics = append(metrics, text...)
		}
		for _, name := range names {
			if !strings.Contains(string(metrics), "# TYPE "+name+" ") {
				return fmt.Errorf("no service has the metric %s", name)
			}
		}
		return nil
	})
	if len(names) == 0 {
		t.Error("the rules name no metric")
	}
}

func TestAcknowledgedDamageStaysSoUntilItGrows(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture()
	p.loader()
	j := p.quality("--auto-repair=false")
	p.threeRows("t", "renamed") // rows have gsn 3-5 and 6-8
	until := time.Now()
	j.await("ready", "*", until, "")
	acknowledge := func() {
		j.command(0, "incidents", "acknowledge", j.await("needs_operator", "t", until, "").GetIncidents()[0].GetId(), "--reason", "known")
	}
	p.query("DELETE FROM @.history_rows WHERE gsn IN (3, 5)")
	acknowledge()
	p.query("ALTER TABLE @.history_rows UPDATE after = '{}' WHERE gsn = 4 SETTINGS mutations_sync = 1")
	acknowledge()

	// With Kafka's copy gone, the damage can no longer be located, nor a stray row reloaded.
	_, err := p.admin().DeleteTopic(t.Context(), p.namespace.Data(p.name))
	must(t, err)
	j.await("never", "t", time.UnixMicro(last(p.awaitCapture()).GetSince()).Add(time.Millisecond), "&stage=kafka")
	p.query("ALTER TABLE @.history_rows UPDATE table = 'stranger' WHERE gsn = 7 SETTINGS mutations_sync = 1")
	j.await("needs_operator", "renamed", until, "")
	j.expect("ready", "t", until, "")
	j.command(1, "repair")
	p.expectQuery("SELECT count() FROM @.history WHERE gsn = 7", "1")
}

func TestASourceCountsForWhatItIsAboutToCapture(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec("CREATE TABLE t (v INT); CREATE TABLE tmp (v INT)")
	capture, early := p.capture(), time.Now()
	config := func(include string) string {
		path := filepath.Join(t.TempDir(), "tidemark.yaml")
		must(t, os.WriteFile(path, fmt.Appendf(nil, "sources: [{name: other, url: '%s', include: '%s'}]", p.mysql.SourceURL(), include), 0o600))
		return path
	}
	must(t, p.ready(p.launch("capture", append(p.kafkaArgs(), "--config", config("elsewhere.*"))...)).Stop())
	j := p.quality()
	j.await("ready", "t", early, "")
	j.await("ready", "t", time.Now(), "")
	p.quality("--config", config(p.name+".*")).expect("waiting", "t", time.Now(), "&wait=3s", "source other")

	must(t, capture.Stop())
	p.capture("--exclude", "*.tmp")
	j.await("never", "tmp", time.Now(), "")
	j.await("ready", "*", time.Now(), "")
}
