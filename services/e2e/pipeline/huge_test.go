package pipeline_test

import (
	"bufio"
	"crypto/md5"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

var (
	hugeRowBytes        = flag.Int("huge-row-bytes", 200_000_000, "the size of the row in TestHugeRow")
	hugeTransactionRows = flag.Int("huge-transaction-rows", 4800, "the rows, of 1 MiB each, in TestHugeTransaction")
)

const (
	mebibyte     = 1 << 20
	baseMemory   = 512 * mebibyte
	hugePatience = 20 * time.Minute
)

// hugePipe has a MySQL of its own, whose files go when the test ends.
func hugePipe(t *testing.T, gtid bool) *pipe {
	t.Helper()
	if os.Getenv("TIDEMARK_TEST_HUGE") != "1" {
		t.Skip("this takes minutes and gigabytes: run `make huge`")
	}
	return newPipe(t, ownMySQL(t, testbed.MySQLOptions{GTID: gtid, Args: []string{"--max-allowed-packet=1G", "--innodb-redo-log-capacity=1G"}}))
}

// awaitProof waits until quality has proved all that is written, with no incident on the way.
func (j *judge) awaitProof(table string) {
	j.t.Helper()
	until := time.Now()
	for {
		answer, err := j.ask(table, until, "&wait=10s")
		if answer.GetReady() {
			return
		}
		if answer.GetCode() == "needs_operator" || time.Since(until) > hugePatience {
			j.t.Fatalf("%s is not ready: %v, %v", table, answer, err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func expectPeak(t *testing.T, name string, service *testbed.Service, limit int) {
	t.Helper()
	usage, err := service.Usage()
	must(t, err)
	t.Logf("%s peaked at %d MiB, of %d allowed", name, usage.PeakRSS/mebibyte, limit/mebibyte)
	if usage.PeakRSS > uint64(limit) {
		t.Errorf("%s took too much memory", name)
	}
}

func expectMetric(t *testing.T, service *testbed.Service, name string, most float64) {
	t.Helper()
	eventually(t, func() error {
		value, err := service.Metric(t.Context(), name)
		if err == nil && value > most {
			return fmt.Errorf("%s is %.0f, want at most %.0f", name, value, most)
		}
		return err
	})
}

// awaitTransactionTimeout waits until the broker has capture's timeout raised, or not.
func (p *pipe) awaitTransactionTimeout(raised bool) {
	p.t.Helper()
	if p.kafka.Embedded {
		return
	}
	admin, id := p.admin(), p.namespace.TransactionalID(p.source)
	eventually(p.t, func() error {
		described, err := admin.DescribeTransactions(p.t.Context(), id)
		if millis := described[id].TimeoutMillis; err == nil && (millis > 20_000) != raised {
			return fmt.Errorf("the timeout is %d ms", millis)
		}
		return err
	})
}

// imageMD5 hashes the JSON that history should have for what SELECT gives.
func (p *pipe) imageMD5() string {
	p.t.Helper()
	var value []byte
	must(p.t, p.mysql.DB.QueryRowContext(p.t.Context(), "SELECT v FROM "+p.name+".t WHERE id = 1").Scan(&value))
	if len(value) < *hugeRowBytes {
		p.t.Fatalf("the value has only %d bytes", len(value))
	}
	var spelling [256]string
	for b := range spelling {
		if spelling[b] = string(rune(b)); b < ' ' {
			spelling[b] = fmt.Sprintf(`\u%04x`, b)
		}
	}
	spelling['"'], spelling['\\'], spelling['\n'], spelling['\r'], spelling['\t'] = `\"`, `\\`, `\n`, `\r`, `\t`
	hash := md5.New()
	out := bufio.NewWriter(hash)
	_, _ = out.WriteString(`{"id":"1","v":"`)
	for _, b := range value {
		_, _ = out.WriteString(spelling[b])
	}
	_, _ = out.WriteString(`"}`)
	must(p.t, out.Flush())
	return fmt.Sprintf("%X", hash.Sum(nil))
}

func TestHugeRow(t *testing.T) {
	size := *hugeRowBytes
	for _, c := range []struct {
		name, column, first, second string
		// capture and loader are the multiples of a row image that they may hold.
		capture, loader int
	}{
		{"text", "LONGTEXT", fmt.Sprintf("REPEAT('a', %d)", size), fmt.Sprintf("REPEAT('b', %d)", size), 3, 3},
		{"noise", "LONGBLOB", noise(size), noise(size), 4, 6},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := hugePipe(t, true).withKafkasOwnLimit()
			capture, loader, judge := p.capture(), p.loader(), p.quality()
			p.exec("CREATE TABLE t (id INT PRIMARY KEY, v " + c.column + ")")
			before := "D41D8CD98F00B204E9800998ECF8427E" // of nothing
			for images, statement := range []string{"INSERT INTO t VALUES (1, " + c.first + ")", "UPDATE t SET v = " + c.second} {
				p.exec(chainedAES + statement)
				started := time.Now()
				p.awaitTransactionTimeout(true)
				judge.awaitProof("t")
				p.awaitTransactionTimeout(false)
				t.Logf("%.6s was ready after %s", statement, time.Since(started).Round(time.Second))
				after := p.imageMD5()
				p.expectQuery(fmt.Sprintf("SELECT hex(MD5(before)), hex(MD5(after)) FROM @.history WHERE op = '%.6s'", statement), before+"\t"+after)
				before = after
				expectPeak(t, "capture", capture, baseMemory+c.capture*size*(images+1))
				expectPeak(t, "the loader", loader, baseMemory+c.loader*size*(images+1))
			}
			expectMetric(t, capture, "tidemark_capture_interruptions_total", 0)
			expectMetric(t, capture, "process_resident_memory_bytes", baseMemory)
			expectMetric(t, loader, "process_resident_memory_bytes", baseMemory)
		})
	}
}

func TestHugeTransaction(t *testing.T) {
	for name, compression := range map[string]string{"plain": "OFF", "compressed": "ON"} {
		t.Run(name, func(t *testing.T) {
			// Without GTIDs, everything rests on offsets that do not fit 32 bits.
			p, rows := hugePipe(t, compression == "ON"), *hugeTransactionRows
			capture := p.capture()
			p.exec("CREATE TABLE t (id INT PRIMARY KEY, b LONGBLOB)")
			start := last(p.awaitCapture())
			must(t, capture.Stop())
			p.exec(fmt.Sprintf(`SET SESSION cte_max_recursion_depth = %[1]d, binlog_transaction_compression = %[2]s;
				INSERT INTO t WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %[1]d) SELECT i, REPEAT('x', %[3]d) FROM n`,
				rows, compression, mebibyte))
			var file, ignored string
			var logged uint64
			must(t, p.mysql.DB.QueryRowContext(t.Context(), "SHOW BINARY LOGS").Scan(&file, &logged, &ignored))
			if plain := logged > uint64(rows)*mebibyte; file != start.GetLog().GetFile() || plain != (compression == "OFF") {
				t.Fatalf("%s has %d bytes, and capture is in %s", file, logged, start.GetLog().GetFile())
			}

			capture = p.launchCapture()
			loader, judge := p.loader(), p.quality()
			part := last(p.awaitCheckpoint(func(cp *tidemarkv1.Checkpoint) bool { return cp.GetGsn() > start.GetGsn() }))
			expectPeak(t, "capture, before the kill,", capture, baseMemory)
			capture.Kill()
			killed := last(p.awaitCheckpoint(func(*tidemarkv1.Checkpoint) bool { return true }))
			if part.GetUnfinished() == nil || killed.GetUnfinished() == nil {
				t.Fatalf("capture was not killed part-way, but at %v: use more rows", killed)
			}
			capture = p.launchCapture()
			judge.awaitProof("t")
			expectPeak(t, "capture", capture, baseMemory)
			expectMetric(t, capture, "tidemark_capture_interruptions_total", 0)

			// MySQL begins a new file after the transaction, and a busy capture may commit both steps at once.
			end := p.awaitCapture()
			end = slices.DeleteFunc(end, func(e *tidemarkv1.LedgerEntry) bool { return e.GetCheckpoint().GetGsn() < start.GetGsn()+uint64(rows) })
			at := end[0].GetCheckpoint().GetLog()
			t.Logf("killed after %d rows; the checkpoint after the last is %s:%d", killed.GetUnfinished().GetChanges(), at.GetFile(), at.GetOffset())
			if at.GetFile() == file && (at.GetOffset() > logged || at.GetOffset() < logged-1000) {
				t.Errorf("that is not the end of its %d bytes", logged)
			}
			if compression == "OFF" {
				p.expectQuery(fmt.Sprintf("SELECT uniqExact(position), intDiv(argMax(position, gsn), %d) >= %d FROM @.history WHERE op = 'INSERT'", mebibyte, rows-1), fmt.Sprint(rows, "\t1"))
			}
			capture.Kill()
			p.exec("INSERT INTO t VALUES (0, 'after')")
			p.launchCapture()
			judge.awaitProof("t")
			p.expectQuery("SELECT count(), uniqExact(key), uniqExact(uow), max(gsn) - min(gsn), argMax(key, gsn), countIf(length(after) > 1048576) FROM @.history WHERE op = 'INSERT'",
				fmt.Sprintf("%d\t%[1]d\t2\t%d\t[\"0\"]\t%[2]d", rows+1, rows))
			expectPeak(t, "the loader", loader, baseMemory+8*mebibyte)
		})
	}
}
