package pipeline_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

var (
	kills    = flag.Int("kills", 30, "how many times the crash test kills a service")
	killSeed = flag.Uint64("kill-seed", 1, "the seed of the crash test")
)

// write keeps changing a table until the returned function is called. Errors are
// passed over, as servers come and go; SELECT says in the end what was written.
func (p *pipe) write() (stop func()) {
	p.t.Helper()
	p.exec("CREATE TABLE w (id INT PRIMARY KEY, n BIGINT, pad VARCHAR(200))")
	done := make(chan struct{})
	var wait sync.WaitGroup
	for writer := range uint64(2) {
		wait.Go(func() {
			random := rand.New(rand.NewPCG(*killSeed, writer))
			for {
				select {
				case <-done:
					return
				case <-time.After(10 * time.Millisecond):
				}
				id, table := random.IntN(400), p.name+".w"
				statement := []string{
					fmt.Sprintf("REPLACE INTO %s VALUES (%d, 0, 'a'), (%d, 0, REPEAT('b', 150))", table, id, id+1),
					fmt.Sprintf("UPDATE %s SET n = n + 1 WHERE id BETWEEN %d AND %d", table, id, id+10),
					fmt.Sprintf("UPDATE IGNORE %s SET id = %d WHERE id = %d", table, random.IntN(400), id),
					fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, id),
				}[random.IntN(4)]
				_, _ = p.mysql.DB.ExecContext(context.WithoutCancel(p.t.Context()), statement)
			}
		})
	}
	stop = sync.OnceFunc(func() { close(done); wait.Wait() })
	p.t.Cleanup(stop)
	return stop
}

func TestKillsLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	needsRealKafka(t)
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{}))
	running := []*testbed.Service{p.capture(), p.launchLoader(), p.launchLoader()}
	stop := p.write()
	random := rand.New(rand.NewPCG(*killSeed, 99))
	for range *kills {
		time.Sleep(time.Duration(random.IntN(900)) * time.Millisecond)
		victim := random.IntN(4) % 3 // half of the kills fall on capture
		if victim > 0 {
			// A loader holds nothing until the group has given up on the last victim.
			p.awaitLoading(running[1], running[2])
			time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
		}
		if running[victim].Exited() {
			t.Fatalf("a service ended by itself:\n%s", running[victim].Log())
		}
		running[victim].Kill()
		if victim == 0 {
			running[0] = p.launchCapture()
		} else {
			p.evictDeadMembers()
			running[victim] = p.launchLoader()
		}
	}
	stop()
	e := p.verify()
	t.Logf("%d changes in %d Kafka transactions; ClickHouse holds %s rows with copies",
		len(e.history), len(e.ledger), p.query("SELECT count() FROM @.history_rows"))
}

// awaitLoading waits until one of the loaders has stored rows.
func (p *pipe) awaitLoading(loaders ...*testbed.Service) {
	p.t.Helper()
	eventually(p.t, func() error {
		for _, loader := range loaders {
			if rows, _ := loader.Metric(p.t.Context(), "tidemark_loader_rows_total"); rows > 0 {
				return nil
			}
		}
		return fmt.Errorf("none of %d loaders has stored a row", len(loaders))
	})
}

// evictDeadMembers saves waiting out the session timeout after each kill. It
// evicts live members too, which is one more fault for them to survive.
func (p *pipe) evictDeadMembers() {
	p.t.Helper()
	p.evictMembersOf(p.namespace.LoaderGroup())
}

func (p *pipe) evictMembersOf(group string) {
	p.t.Helper()
	client := p.client()
	defer client.Close()
	described, err := kadm.NewClient(client).DescribeGroups(p.t.Context(), group)
	must(p.t, err)
	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group = group
	for _, member := range described[group].Members {
		request.Members = append(request.Members, kmsg.LeaveGroupRequestMember{MemberID: member.MemberID})
	}
	_, err = request.RequestWith(p.t.Context(), client)
	must(p.t, err)
}

func TestAPausedCaptureThatWakesPublishesNothing(t *testing.T) {
	t.Parallel()
	needsRealKafka(t)
	// After the longer pause its connection to MySQL has timed out too.
	for _, pause := range []time.Duration{0, 11 * time.Second} {
		t.Run(pause.String(), func(t *testing.T) {
			t.Parallel()
			p := newPipe(t, sharedMySQL)
			old := p.capture()
			stop := p.write()
			oldInstance := last(p.awaitCheckpoint(func(cp *tidemarkv1.Checkpoint) bool { return cp.GetGsn() > 50 })).GetInstance()
			must(t, old.Signal(syscall.SIGSTOP))
			successor := p.capture()
			takenOver := len(p.awaitCapture())
			time.Sleep(pause)
			must(t, old.Signal(syscall.SIGCONT))
			p.expectStop(old, "another capture has taken this source over")
			stop()
			p.loader()
			for _, entry := range p.verify().ledger[takenOver-1:] {
				if entry.GetCheckpoint().GetInstance() == oldInstance {
					t.Fatalf("the old capture published %v", entry)
				}
			}
			if interruptions, err := successor.Metric(t.Context(), "tidemark_capture_interruptions_total"); err != nil || interruptions > 0 {
				t.Errorf("the successor was interrupted %v times (%v)", interruptions, err)
			}
		})
	}
}

func TestAPausedLoadersLateInsertShowsNothingTwice(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture()
	old := p.loader()
	p.query("SYSTEM STOP MERGES @.history_rows")
	stop := p.write()
	p.awaitLoading(old)
	must(t, old.Signal(syscall.SIGSTOP))
	stop()
	successor := p.loader() // gets the partitions when the session times out
	p.verify()
	must(t, old.Signal(syscall.SIGCONT))
	must(t, old.Stop())
	must(t, successor.Stop())

	_, err := p.admin().DeleteGroups(t.Context(), p.namespace.LoaderGroup())
	must(t, err)
	p.loader()
	p.awaitQuery("SELECT count() >= 2 * uniqExact(gsn) FROM @.history_rows", "1")
	p.verify()
	p.expectQuery(`SELECT count() = uniqExact(gsn) FROM @.history WHERE key = (SELECT any(key) FROM @.history WHERE op = 'INSERT')`, "1")
}

func TestServersComeAndGo(t *testing.T) {
	t.Parallel()
	needsRealKafka(t)
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{GTID: true, Args: []string{"--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1"}}))
	var err error
	p.kafka, err = testbed.StartKafka(t.Context(), testbed.KafkaOptions{Dir: filepath.Join(t.TempDir(), "kafka")})
	must(t, err)
	t.Cleanup(p.kafka.Close)
	t.Cleanup(p.describeKafkaIfFailed)
	p.clickhouse, err = testbed.StartClickHouse(t.Context(), testbed.ClickHouseOptions{Dir: t.TempDir()})
	must(t, err)
	t.Cleanup(p.clickhouse.Close)
	capture, loader := p.capture(), p.loader()
	stop := p.write()
	p.awaitLoading(loader)
	unready := func(service *testbed.Service) {
		eventually(t, func() error {
			if _, err := service.Get(t.Context(), "/readyz"); err == nil {
				return fmt.Errorf("%s is ready without its server", service.Addr)
			}
			_, err := service.Get(t.Context(), "/healthz")
			return err
		})
	}

	p.clickhouse.Kill()
	unready(loader)
	p.awaitCapture() // capture does not need ClickHouse
	must(t, p.clickhouse.Restart(t.Context()))
	p.ready(loader)

	p.mysql.Kill()
	unready(capture)
	must(t, p.mysql.Restart(t.Context()))
	p.ready(capture)

	p.kafka.Kill()
	unready(loader)
	must(t, p.kafka.Restart(t.Context()))
	p.awaitCapture()

	stop()
	p.verify()
	must(t, capture.Stop())
	must(t, loader.Stop())
}

// describeKafkaIfFailed tells a transaction that hangs from a fetch that does.
func (p *pipe) describeKafkaIfFailed() {
	if !p.t.Failed() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	admin, topics := p.admin(), []string{p.namespace.State(p.source), p.namespace.Ledger(p.source)}
	ends, _ := admin.ListEndOffsets(ctx, topics...)
	stable, _ := admin.ListCommittedOffsets(ctx, topics...)
	transactions, _ := admin.DescribeTransactions(ctx, p.namespace.TransactionalID(p.source))
	log := p.kafka.Process.Log()
	p.t.Logf("ends: %v\nstable: %v\ntransaction: %+v\nthe broker wrote:\n%s", ends, stable, transactions, log[max(0, len(log)-6000):])
}

// A MySQL transaction too large for one Kafka transaction is cut at a known place:
// capture reads through a link that ends after some bytes.
func TestALargeTransactionResumesInTheMiddle(t *testing.T) {
	t.Parallel()
	needsRealKafka(t)
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{GTID: true}))
	p.exec("CREATE TABLE t (id INT PRIMARY KEY, b LONGTEXT); CREATE TABLE later (id INT)")
	must(t, p.capture().Stop())
	p.exec(`SET cte_max_recursion_depth = 100000; BEGIN;
		INSERT INTO t WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4000) SELECT i, REPEAT('x', 1000) FROM n;
		UPDATE t SET id = id + 10000; INSERT INTO later VALUES (1); COMMIT; INSERT INTO t VALUES (0, 'after')`)
	published := uint64(0)
	for _, bytes := range []int64{2 << 20, 7 << 20} {
		capture := p.launchCapture("--source", p.sourceThroughStallingLink(bytes))
		cp := last(p.awaitCheckpoint(func(cp *tidemarkv1.Checkpoint) bool { return cp.GetUnfinished().GetChanges() > published }))
		if cp.GetWatermark() >= cp.GetTime() {
			t.Errorf("the watermark has passed an unfinished transaction: %v", cp)
		}
		published = cp.GetUnfinished().GetChanges()
		capture.Kill()
	}
	// The transaction is finished under the filter that it began with.
	p.capture("--exclude", "*.later")
	p.loader()
	p.verify()
	p.expectQuery("SELECT count(), uniqExact(uow) FROM @.history", "12002\t2")
}
