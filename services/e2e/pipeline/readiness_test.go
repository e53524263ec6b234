package pipeline_test

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/twmb/franz-go/pkg/kadm"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/proto/tidemark/v1/tidemarkv1connect"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

var answers = flag.Int("answers", 10_000, `how many answers "ready" to check under kills`)

// witness holds answers against the writer's own record.
type witness struct {
	p *pipe

	mu sync.Mutex
	// acknowledged has, for each id from 0, when its commit returned.
	acknowledged []time.Time

	seen     map[int]bool
	complete int       // ids below this are all in history
	promised time.Time // the latest instant called ready before the last look
}

func (w *witness) write(ctx context.Context) error {
	for id := 0; ctx.Err() == nil; id++ {
		if _, err := w.p.mysql.DB.Exec(fmt.Sprintf("INSERT INTO %s.t VALUES (%d)", w.p.name, id)); err != nil {
			return err
		}
		w.mu.Lock()
		w.acknowledged = append(w.acknowledged, time.Now())
		w.mu.Unlock()
		time.Sleep(5 * time.Millisecond)
	}
	return nil
}

// confirm looks at history just after the instant was called ready.
func (w *witness) confirm(ready time.Time) error {
	for line := range strings.Lines(w.p.query(fmt.Sprintf(
		"SELECT toInt64(JSONExtractString(key, 1)) AS id, toUnixTimestamp64Micro(time) FROM @.history WHERE op = 'INSERT' AND id >= %d", w.complete))) {
		var id int
		var at int64
		if _, err := fmt.Sscan(line, &id, &at); err != nil {
			return err
		}
		if !w.seen[id] && at <= w.promised.UnixMicro() {
			return fmt.Errorf("row %d came after %s was called ready", id, w.promised)
		}
		w.seen[id] = true
	}
	for w.seen[w.complete] {
		w.complete++
	}
	if ready.After(w.promised) {
		w.promised = ready
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.complete < len(w.acknowledged) && !w.acknowledged[w.complete].After(ready) {
		return fmt.Errorf("%s was called ready without row %d", ready, w.complete)
	}
	return nil
}

func TestNeverAFalseReady(t *testing.T) {
	t.Parallel()
	needsRealKafka(t)
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{GTID: true}))
	capture, loader, judges := p.capture(), p.loader(), []*judge{p.quality(), p.quality()}
	p.exec("CREATE TABLE t (id INT PRIMARY KEY)")
	w := &witness{p: p, seen: map[int]bool{}}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	written := make(chan error, 1)
	go func() { written <- w.write(ctx) }()

	random := rand.New(rand.NewPCG(*killSeed, 7))
	began, nextKill, frontier := time.Now(), time.Now(), time.Now()
	yes, no, killed := 0, 0, 0
	for yes < *answers || killed < 16 {
		if time.Since(began) > 5*time.Minute {
			t.Fatalf("only %d answers were ready", yes)
		}
		if time.Now().After(nextKill) {
			switch victim := killed % 4; victim {
			case 0:
				capture.Kill()
				capture = p.launchCapture()
			case 1:
				loader.Kill()
				p.evictDeadMembers()
				loader = p.launchLoader()
			default:
				judges[victim-2].Kill()
				judges[victim-2] = p.launchQuality(nil)
			}
			killed, nextKill = killed+1, time.Now().Add(time.Duration(500+random.IntN(3000))*time.Millisecond)
		}
		// Instants near the last watermark are those most likely to be answered wrongly.
		var latest time.Time
		for range 40 {
			instant := frontier.Add(time.Duration(random.IntN(1000)-600) * time.Millisecond)
			answer, err := judges[random.IntN(2)].ask("t", instant, "")
			if err != nil {
				continue // it was killed
			}
			if watermark := answer.GetWatermark().AsTime(); watermark.After(frontier) {
				frontier = watermark
			}
			if !answer.GetReady() {
				no++
			} else if yes++; instant.After(latest) {
				latest = instant
			}
		}
		must(t, w.confirm(latest))
		time.Sleep(30 * time.Millisecond)
	}
	t.Logf("%d answers were ready and %d not, through %d kills and %d rows", yes, no, killed, w.complete)

	must(t, p.ready(loader).Stop())
	time.Sleep(200 * time.Millisecond)
	stop()
	must(t, <-written)
	if w.confirm(time.Now()) == nil {
		t.Error("the witness accepts a false answer")
	}
	p.expectQuery("SELECT count() FROM @.quality_incidents", "0")
}

func TestAnyConsumerGroupIsAStage(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture("--topic-name", p.name+"=renamed")
	group := p.name + "-billing"
	stage := "&stage=group:" + group
	j, admin := p.quality("--group", group), p.admin()
	consumeAll := func() kadm.Offsets {
		ends, err := admin.ListEndOffsets(t.Context(), p.namespace.Data("renamed"))
		must(t, err)
		must(t, admin.CommitAllOffsets(t.Context(), group, ends.Offsets()))
		return ends.Offsets()
	}
	p.threeRows("t")
	first := time.Now()
	j.await("ready", "t", first, "&stage=kafka")
	j.expect("waiting", "t", first, stage, "in the stage group:"+group)
	consumeAll()
	j.await("ready", "t", time.Now(), stage)

	p.threeRows("t")
	second := time.Now()
	j.await("ready", "t", second, "&stage=kafka")
	j.expect("ready", "t", first, stage)
	j.expect("waiting", "t", second, stage)
	consumeAll()
	j.await("ready", "t", second, stage)
	expectPhrases(t, j.command(0, "status"), "group:"+group)
}

func TestAReplicaWhoseLinkStopsOrStallsIsNotReady(t *testing.T) {
	t.Parallel()
	primary := newPipe(t, ownMySQL(t, testbed.MySQLOptions{GTID: true}))
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{GTID: true}))
	p.exec(fmt.Sprintf(`CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d, SOURCE_USER = '%s', SOURCE_PASSWORD = '%s',
		SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1; START REPLICA`, primary.mysql.Port, testbed.CaptureUser, primary.mysql.CapturePassword))
	p.capture()
	p.loader()
	j := p.quality()
	primary.exec("CREATE DATABASE IF NOT EXISTS " + p.name + "; CREATE TABLE " + p.name + ".t (v INT)")
	readyAfterACommit := func(instant time.Time) {
		primary.exec("INSERT INTO " + p.name + ".t VALUES (1)")
		j.await("ready", "t", instant, "")
	}
	readyAfterACommit(time.Now())

	p.exec("STOP REPLICA IO_THREAD")
	stopped := time.Now()
	primary.exec("INSERT INTO " + p.name + ".t VALUES (2)")
	j.expect("waiting", "t", stopped, "&wait=3s")
	p.exec("START REPLICA IO_THREAD")
	readyAfterACommit(time.Now())

	// The replica's status goes on saying that all is well.
	must(t, primary.mysql.Signal(syscall.SIGSTOP))
	stalled := time.Now()
	j.expect("waiting", "t", stalled, "&wait=3s")
	must(t, primary.mysql.Signal(syscall.SIGCONT))
	readyAfterACommit(stalled)
}

func TestCoverageAndBadQuestions(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec("CREATE TABLE quiet (v INT); CREATE TABLE added (v INT); CREATE TABLE dropped (v INT); CREATE TABLE shared (v INT)")
	beforeCapture := time.Now()
	capture := p.capture("--exclude", "*.added")
	config := filepath.Join(t.TempDir(), "tidemark.yaml")
	must(t, os.WriteFile(config, fmt.Appendf(nil, "sources:\n- name: main\n- name: silent\n  include: [%s.shared]\n", p.name), 0o600))
	j := p.quality("--config", config)
	beforeChange := time.Now()
	j.await("ready", "quiet", beforeChange, "")
	j.expect("never", "quiet", beforeCapture, "&wait=60s", "only since")
	j.expect("never", "quiet", beforeChange, "&since="+stamp(beforeCapture))
	j.expect("waiting", "shared", beforeChange, "", "silent has not reported")
	j.expect("waiting", "*", beforeChange, "", "silent has not reported")

	for query, want := range map[string]string{
		"table=@.added&day=2027-01-01":                  "404 table:",
		"table=nothing.*&day=2027-01-01":                "404 table:",
		"table=@.quiet&until=2027-01-01":                "400 until:",
		"table=@.quiet&until=2027-01-01T00:00:00":       "400 until:",
		"table=@.quiet":                                 "400 until:",
		"table=@.quiet&day=2027-02-30":                  "400 day:",
		"table=@.quiet&hour=2027-01-01":                 "400 hour:",
		"table=@.quiet&day=2027-01-01&tz=Mars/Olympus":  "400 tz:",
		"table=@.quiet&day=2027-01-01&stage=histroy":    "400 stage:",
		"table=@.quiet&day=2027-01-01&stage=":           "400 stage:",
		"table=@.quiet&day=2027-01-01&stgae=kafka":      `400 \"stgae\"`,
		"table=@.quiet&day=2027-01-01&wait=60":          "400 wait:",
		"table=@.quiet&day=2027-01-01&since=yesterday":  "400 since:",
		"table=quiet&day=2027-01-01":                    "400 table:",
		"day=2027-01-01":                                "400 table:",
		"table=@.quiet&day=2020-01-01&tz=Asia/Shanghai": "503 2020-01-01T15:59:59.999999Z",
		"table=@.quiet&until=2020-01-01T08:00:00+08:00": "503 2020-01-01T00:00:00Z",
	} {
		status, body, err := j.get("/v1/ready?" + query)
		if code, phrase, _ := strings.Cut(want, " "); err != nil || fmt.Sprint(status) != code || !strings.Contains(string(body), `"`+phrase) {
			t.Errorf("%s gives %d %s, want %s (%v)", query, status, body, want, err)
		}
	}
	j.command(0, "ready", p.name+".quiet", "--until", "now", "--wait", "1m")
	j.command(1, "ready", p.name+".quiet", "--day", "2020-01-01", "--wait", "1h")
	expectPhrases(t, j.command(2, "ready", p.name+".quiet", "--day", "2020-01-01", "--tz", "CET8"), "tz:")

	must(t, capture.Stop())
	p.capture("--exclude", "*.dropped")
	j.await("ready", "added", time.Now(), "")
	j.expect("never", "added", beforeChange, "", "only since")
	j.expect("ready", "dropped", beforeChange, "")
	j.expect("never", "dropped", time.Now(), "", "stopped capturing")
}

func TestEveryProtocolOverTLSNeedsTheToken(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec("CREATE TABLE t (v INT)")
	p.capture()
	// This server only lends its certificate for 127.0.0.1, and a client that trusts it.
	lender := httptest.NewUnstartedServer(nil)
	lender.EnableHTTP2 = true
	lender.StartTLS()
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	must(t, err)
	pair := filepath.Join(t.TempDir(), "pair.pem")
	must(t, os.WriteFile(pair, slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), 0o600))
	token := []string{"TIDEMARK_API_TOKEN=open-sesame"}
	secure, open := p.launchQuality(token, "--tls-cert", pair, "--tls-key", pair), p.quality()

	args := []string{"ready", p.name + ".t", "--until", "now", "--wait", "1m", "--quality", "https://" + secure.Addr}
	if out, code := runCommand(t, append(token, "SSL_CERT_FILE="+pair), args...); code != 0 {
		t.Fatalf("with the token, ready exits with %d: %s", code, out)
	}
	if out, code := runCommand(t, []string{"SSL_CERT_FILE=" + pair, "TIDEMARK_API_TOKEN=guess"}, args...); code != 2 || !strings.Contains(out, "TIDEMARK_API_TOKEN") {
		t.Errorf("with another token, ready exits with %d: %s", code, out)
	}
	response, err := lender.Client().Get("https://" + secure.Addr + "/v1/status")
	must(t, err)
	if response.Body.Close(); response.StatusCode != http.StatusUnauthorized {
		t.Errorf("the plain GET gives %s without the token", response.Status)
	}

	request := &tidemarkv1.ReadyRequest{Table: []string{p.name + ".t"}, Until: time.Now().Format(time.RFC3339Nano), Wait: "1m"}
	overTLS := tidemarkv1connect.NewQualityServiceClient(lender.Client(), "https://"+secure.Addr, connect.WithGRPC())
	if _, err := overTLS.Ready(t.Context(), request); connect.CodeOf(err) != connect.CodeUnauthenticated {
		t.Errorf("gRPC gives %v without the token", err)
	}
	ctx, call := connect.NewClientContext(t.Context())
	call.RequestHeader().Set("Authorization", "Bearer open-sesame")
	first, firstErr := overTLS.Ready(ctx, request)
	cleartext := &http.Transport{Protocols: new(http.Protocols)}
	cleartext.Protocols.SetUnencryptedHTTP2(true)
	second, secondErr := tidemarkv1connect.NewQualityServiceClient(&http.Client{Transport: cleartext}, "http://"+open.Addr, connect.WithGRPC()).Ready(t.Context(), request)
	if err := cmp.Or(firstErr, secondErr); err != nil || !first.GetReady() || !second.GetReady() {
		t.Errorf("gRPC answers %v and %v: %v", first, second, err)
	}

	// The address is for documentation, and is refused before anything binds it.
	out, _ := runCommand(t, nil, append(p.kafkaArgs(), "quality", "--clickhouse", p.clickhouse.URL(p.name), "--listen", "192.0.2.1:8080")...)
	expectPhrases(t, out, "set TIDEMARK_API_TOKEN")
}
