package pipeline_test

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

var notifyRows = flag.Int("notify-rows", 0, "how many thousand rows TestNotifyThroughput delivers")

func TestNotifyThroughput(t *testing.T) {
	if *notifyRows == 0 {
		t.Skip("this measures; give -notify-rows")
	}
	p := newPipe(t, sharedMySQL)
	capture := p.capture()
	p.exec("CREATE TABLE t (id INT PRIMARY KEY AUTO_INCREMENT, k INT, c CHAR(120), pad CHAR(60))")
	for range *notifyRows {
		_, err := p.mysql.DB.ExecContext(t.Context(), "INSERT INTO "+p.name+".t (k, c, pad) SELECT i, LEFT(SHA2(RAND(), 512), 119), LEFT(SHA2(RAND(), 256), 59) FROM "+numbersBelow(1000))
		must(t, err)
	}
	p.awaitCapture()
	must(t, capture.Stop())
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer server.Close()
	const worker = `import sys; [print('{"ack":"%s"}' % line[:99].split(b'"')[9].decode(), flush=True) for line in open(0, 'rb', 1 << 20)]`
	for name, receiver := range map[string]string{
		"webhook": fmt.Sprintf("url: '%s', secret: %s", server.URL, oldSecret), "worker": fmt.Sprintf("command: [python3, -c, %q]", worker),
	} {
		notify := p.ready(p.launch("notify", p.subscriptions(fmt.Sprintf("- {name: %s, start: earliest, %s}", name, receiver))...))
		began, changes := time.Now(), float64(*notifyRows*1000+1)
		awaitGauge(t, notify, "tidemark_notify_changes_total", changes)
		t.Logf("%s: %.0f changes a second, and %.0f for each second of notify's CPU; %.0f batches, %.0f MiB resident", name, changes/time.Since(began).Seconds(),
			changes/metric(t, notify, "process_cpu_seconds_total"), metric(t, notify, "tidemark_notify_tries_total"), metric(t, notify, "process_resident_memory_bytes")/(1<<20))
		must(t, notify.Stop())
	}
}

func metric(t *testing.T, service *testbed.Service, name string) float64 {
	value, err := service.Metric(t.Context(), name)
	must(t, err)
	return value
}
