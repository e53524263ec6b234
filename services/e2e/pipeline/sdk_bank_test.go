package pipeline_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

var bankRounds = flag.Int("bank-rounds", 5, "how many times the bank test kills capture and upsets its consumers")

const (
	accountsEach = 150
	// bankTotal is what each source's accounts hold, in cents.
	bankTotal = 2 * accountsEach * 100_00
)

var bankSources = []string{"east", "west"}

// bank has two sources. Each has a table of accounts in each of two databases, so they share both topics.
type bank struct {
	*pipe
	random    *rand.Rand
	transfers atomic.Int64
}

func (b *bank) run(script string) { b.exec(strings.ReplaceAll(script, "@", b.name)) }

// newBank also makes the copy. Its triggers count the rows written, and note the total just before each commit.
func newBank(t *testing.T) *bank {
	b := &bank{pipe: newPipe(t, ownMySQL(t, testbed.MySQLOptions{GTID: true})), random: rand.New(rand.NewPCG(*killSeed, 5))}
	b.run(`CREATE DATABASE @_b; CREATE DATABASE copy_@; CREATE DATABASE copy_@_b;
		CREATE TABLE copy_@.tidemark_positions (source VARBINARY(100) PRIMARY KEY, epoch BIGINT UNSIGNED NOT NULL, gsn BIGINT UNSIGNED NOT NULL);
		CREATE TABLE copy_@.totals (gsn BIGINT, cents BIGINT); CREATE TABLE copy_@.written (n INT);`)
	for _, source := range bankSources {
		for _, database := range []string{"@", "@_b"} {
			b.run(fmt.Sprintf(`CREATE TABLE %[1]s.%[2]s (id INT PRIMARY KEY, balance DECIMAL(12,2) NOT NULL, note MEDIUMTEXT); CREATE TABLE copy_%[1]s.%[2]s LIKE %[1]s.%[2]s;
				CREATE TRIGGER copy_%[1]s.count_%[2]s AFTER INSERT ON copy_%[1]s.%[2]s FOR EACH ROW INSERT INTO copy_@.written VALUES (1)`, database, source))
		}
		b.run(fmt.Sprintf(`CREATE TRIGGER copy_@.total_%[1]s AFTER UPDATE ON copy_@.tidemark_positions FOR EACH ROW
			INSERT INTO copy_@.totals SELECT NEW.gsn, 100 * ((SELECT SUM(balance) FROM copy_@.%[1]s) + (SELECT SUM(balance) FROM copy_@_b.%[1]s))
			FROM DUAL WHERE NEW.source = '%[1]s' AND NEW.gsn > 0`, source))
	}
	return b
}

// launchCapture reads east from a URL of its own.
func (b *bank) launchCapture(format, east string) *testbed.Service {
	var entries []string
	for _, source := range bankSources {
		entries = append(entries, b.sibling(source, b.mysql).entry("@*."+source))
	}
	entries[0] = strings.Replace(entries[0], b.mysql.SourceURL(), east, 1)
	return b.launch("capture", append(append(b.kafkaArgs(), b.sourcesFile(entries...)...), "--start", "latest", "--format", format)...)
}

func (b *bank) openAccounts() {
	for _, source := range bankSources {
		open := fmt.Sprintf("%s WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) SELECT i, 100, '' FROM n;", source, accountsEach)
		b.run("BEGIN; INSERT INTO @." + open + "INSERT INTO @_b." + open + "COMMIT")
	}
}

// transfer moves money until the returned function is called. One transfer in four also renumbers an account.
func (b *bank) transfer() (stop func()) {
	ctx, cancel := context.WithCancel(b.t.Context())
	var wait sync.WaitGroup
	for i, source := range bankSources {
		wait.Go(func() {
			for random := rand.New(rand.NewPCG(*killSeed, uint64(i))); ctx.Err() == nil; time.Sleep(40 * time.Millisecond) {
				amount, from, to := float64(random.IntN(5000)-2500)/100, 1+random.IntN(accountsEach), 1+random.IntN(accountsEach)
				script := fmt.Sprintf(`BEGIN; UPDATE @.%[1]s SET balance = balance - %.2[2]f, note = '' WHERE id = %[3]d;
					UPDATE @_b.%[1]s SET balance = balance + %.2[2]f, note = '', id = IF(%[5]t, -id, id) WHERE id IN (%[4]d, -%[4]d); COMMIT`, source, amount, from, to, random.IntN(4) == 0)
				if _, err := b.mysql.DB.ExecContext(context.WithoutCancel(ctx), strings.ReplaceAll(script, "@", b.name)); err != nil {
					b.t.Error(err)
					return
				}
				b.transfers.Add(1)
			}
		})
	}
	stop = func() { cancel(); wait.Wait() }
	b.t.Cleanup(stop)
	return stop
}

// splitALargeTransfer leaves the first part of one in Kafka, with no capture running.
func (b *bank) splitALargeTransfer(format string) {
	east := b.sibling("east", b.mysql)
	b.run("BEGIN; UPDATE @.east SET balance = balance - 1, note = REPEAT('x', 15000); UPDATE @_b.east SET balance = balance + 1, note = REPEAT('y', 15000); COMMIT")
	capture := b.launchCapture(format, b.sourceThroughStallingLink(3<<20))
	east.awaitCheckpoint(func(cp *tidemarkv1.Checkpoint) bool { return cp.GetUnfinished() != nil })
	capture.Kill()
}

// auditor keeps each source's total from the changes alone, and fails when it is wrong at a commit.
type auditor struct {
	consumer.Base
	totals          map[string]int64
	commits, images atomic.Int64
	marks           sync.Map
}

var errUnbalanced = errors.New("the total is wrong")

func (a *auditor) add(c *change.Change, row consumer.Row, sign int64) error {
	cents, err := row.Scaled("balance", 2)
	a.totals[c.Source] += sign * cents
	return err
}

func (a *auditor) Insert(_ context.Context, c *change.Change, row consumer.Row) error {
	a.images.Add(1)
	return a.add(c, row, 1)
}

func (a *auditor) Update(ctx context.Context, c *change.Change, before, after consumer.Row) error {
	return errors.Join(a.Delete(ctx, c, before), a.Insert(ctx, c, after))
}

func (a *auditor) Delete(_ context.Context, c *change.Change, row consumer.Row) error {
	return a.add(c, row, -1)
}

func (a *auditor) Commit(_ context.Context, tx *consumer.Transaction) error {
	if total := a.totals[tx.Position.Source]; total != bankTotal {
		return fmt.Errorf("%w: %d", errUnbalanced, total)
	}
	a.commits.Add(1)
	return nil
}

func (a *auditor) Watermark(_ context.Context, w consumer.Watermark) error {
	a.marks.Store(w.Position.Source, w)
	return nil
}

// partitionAuditor makes the same check in partition mode: wherever the transaction changes, or at watermarks only.
type partitionAuditor struct {
	*auditor
	atEachTransaction bool
	last              consumer.Transaction
}

func (a *partitionAuditor) Change(c *change.Change) (err error) {
	ctx := context.Background()
	if a.atEachTransaction && a.last.UOW != 0 && (a.last.UOW != c.UOW || a.last.Position.Source != c.Source) {
		err = a.Commit(ctx, &a.last)
	}
	if a.last.UOW, a.last.Position = c.UOW, c.ID; c.Op.HasBefore() {
		err = errors.Join(err, a.Delete(ctx, c, consumer.Before(c)))
	}
	if c.Op.HasAfter() {
		err = errors.Join(err, a.Insert(ctx, c, consumer.After(c)))
	}
	return err
}

func (a *partitionAuditor) Reject(r *consumer.Rejection) error { return r.Reason }
func (a *partitionAuditor) Seal() func(context.Context) error  { return nil }

func newAuditor() *auditor { return &auditor{totals: map[string]int64{}} }

func (b *bank) config() consumer.Config {
	return consumer.Config{Brokers: []string{b.kafka.Addr}, Namespace: b.namespace, OnTrouble: func(error) {}}
}

// inBackground runs a consumer until the test ends, and gives its result.
func (b *bank) inBackground(run func(context.Context) error) <-chan error {
	result, done := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(done)
		result <- run(b.t.Context())
	}()
	b.t.Cleanup(func() { <-done })
	return result
}

func (b *bank) expectFailure(result <-chan error, want error) {
	b.t.Helper()
	select {
	case err := <-result:
		if !errors.Is(err, want) {
			b.t.Errorf("reading ended with %v, want %v", err, want)
		}
	case <-time.After(patience):
		b.t.Errorf("reading did not end with %v", want)
	}
}

// awaitWatermarks waits until an auditor has all that was committed before an instant.
func (b *bank) awaitWatermarks(a *auditor, result <-chan error, until time.Time) {
	b.t.Helper()
	eventually(b.t, func() error {
		if len(result) > 0 {
			b.t.Fatalf("the auditor ended with %v", <-result)
		}
		for _, source := range bankSources {
			if w, found := a.marks.Load(source); !found || w.(consumer.Watermark).Time.Time().Before(until) {
				return fmt.Errorf("the watermark of %s is %v", source, w)
			}
		}
		return nil
	})
}

// copiers are processes of the example sqlcopy.
type copiers struct {
	*bank
	members [2]*testbed.Process
}

// await does a supervisor's work meanwhile. A member that was paused may have lost its connection to MySQL.
func (c *copiers) await(try func() error) {
	c.t.Helper()
	eventually(c.t, func() error {
		for i, member := range c.members {
			if member.Exited() {
				if log := member.Log(); strings.Contains(log, "source ") && !strings.Contains(log, "plugin 1") {
					c.t.Fatalf("a member failed by itself:\n%s", log)
				}
				c.members[i] = c.launchCopy(c.name)
			}
		}
		return try()
	})
}

// awaitProgress waits until both sources' positions in the copy have moved.
func (c *copiers) awaitProgress() {
	c.t.Helper()
	const positions = "SELECT CONCAT(MAX(IF(source = 'east', gsn, 0)), ' ', MAX(IF(source = 'west', gsn, 0))) FROM copy_@.tidemark_positions"
	before, _ := c.selectText(positions) // there are none at first
	c.await(func() error {
		now, err := c.selectText(positions)
		was, is := strings.Fields(before+" 0 0"), strings.Fields(now)
		if err != nil || was[0] == is[0] || was[1] == is[1] {
			return fmt.Errorf("the copy has gone from %q to %q: %w", before, now, err)
		}
		return nil
	})
}

func (c *copiers) upset(round int) {
	victim := c.members[c.random.IntN(2)]
	switch round % 3 {
	case 0:
		victim.Kill()
		c.evictMembersOf(c.name)
	case 1: // it wakes up believing that it still has its source
		_ = victim.Signal(syscall.SIGSTOP) // it may just have ended
		c.evictMembersOf(c.name)
		c.awaitProgress()
		_ = victim.Signal(syscall.SIGCONT)
	case 2:
		_ = victim.Stop()
	}
	c.awaitProgress()
}

// raceAnOutsider runs a copier that the group knows nothing of, as one that is cut off from it.
func (c *copiers) raceAnOutsider() {
	outsider := c.launchCopy(c.name + "-outsider")
	c.await(func() error {
		if outsider.Exited() {
			outsider = c.launchCopy(c.name + "-outsider")
		}
		if !strings.Contains(outsider.Log()+c.members[0].Log()+c.members[1].Log(), consumer.ErrMoved.Error()) {
			return errors.New("the fence has stopped nobody")
		}
		return nil
	})
	outsider.Kill()
}

func (c *copiers) wrongTotals() string {
	wrong, err := c.selectText(fmt.Sprintf("SELECT COUNT(*) FROM copy_@.totals WHERE NOT cents <=> %d", bankTotal))
	must(c.t, err)
	return wrong
}

func TestBankTransfersKeepTheirTotalAtEveryCommit(t *testing.T) {
	t.Parallel()
	needsRealKafka(t)
	b := newBank(t)
	formats := []string{"canal-json", "avro", "canal-json-strict", "debezium-json", "canal-columns"}
	capture := b.ready(b.launchCapture(formats[0], b.mysql.SourceURL()))
	b.openAccounts()
	live, copying := newAuditor(), &copiers{b, [2]*testbed.Process{b.launchCopy(b.name), b.launchCopy(b.name)}}
	auditing := b.inBackground(func(ctx context.Context) error { return consumer.RunTransactions(ctx, b.config(), live) })
	stop := b.transfer()
	copying.awaitProgress()

	for round := range *bankRounds {
		// A large transfer is begun in one format, and ended in the next.
		if capture.Kill(); round%4 == 1 {
			b.splitALargeTransfer(formats[round%len(formats)])
		}
		capture = b.launchCapture(formats[(round+1)%len(formats)], b.mysql.SourceURL())
		copying.awaitProgress()
		copying.upset(round)
	}
	copying.raceAnOutsider()
	stop()
	ended := time.Now()
	b.awaitWatermarks(live, auditing, ended)

	// When quality says that the group has it all, the copy is exact.
	quality := b.quality()
	copying.await(func() error {
		answer, err := quality.ask("east", ended, "&table=@.west&table=@_b.*&stage=group:@")
		if err == nil && !answer.GetReady() {
			return fmt.Errorf("the group is not ready: %v", answer)
		}
		return err
	})
	must(t, errors.Join(b.sameAsCopy("@.east"), b.sameAsCopy("@.west"), b.sameAsCopy("@_b.east"), b.sameAsCopy("@_b.west")))
	counts, err := b.selectText("SELECT CONCAT((SELECT COUNT(*) FROM copy_@.totals), ' commits of ', COUNT(*), ' rows') FROM copy_@.written")
	must(t, err)
	if want := fmt.Sprintf("%d commits of %d rows", live.commits.Load(), live.images.Load()); counts != want || copying.wrongTotals() != "0" {
		t.Errorf("the copy had %s, want %s; %s had the wrong total", counts, want, copying.wrongTotals())
	}
	t.Log(b.transfers.Load(), "transfers; the copy had", counts)

	// Partition mode gives the same changes by the time of a watermark, but not whole transactions.
	byPartition := &partitionAuditor{auditor: newAuditor()}
	b.awaitWatermarks(byPartition.auditor, b.inBackground(func(ctx context.Context) error { return consumer.Run(ctx, b.config(), byPartition) }), ended)
	if got := byPartition.images.Load(); got != live.images.Load() {
		t.Errorf("partition mode had %d rows by its watermark, want %d", got, live.images.Load())
	}
	b.expectFailure(b.inBackground(func(ctx context.Context) error {
		return consumer.Run(ctx, b.config(), &partitionAuditor{auditor: newAuditor(), atEachTransaction: true})
	}), errUnbalanced)

	// Both checks fail on half a transfer, and no reader passes records that are gone.
	b.run("UPDATE @.west SET balance = balance + 0.01 WHERE id = 1")
	b.expectFailure(auditing, errUnbalanced)
	copying.await(func() error {
		if wrong := copying.wrongTotals(); wrong != "1" {
			return fmt.Errorf("%s commits had the wrong total", wrong)
		}
		return nil
	})
	var gone kadm.Offsets
	gone.AddOffset(b.namespace.Data(b.name), 0, -1, -1)
	_, err = b.admin().DeleteRecords(t.Context(), gone)
	must(t, err)
	b.expectFailure(b.inBackground(func(ctx context.Context) error {
		return consumer.RunTransactions(ctx, b.config(), fromTheStart{newAuditor(), live})
	}), consumer.ErrExpired)
}

// fromTheStart resumes before the first change of the epochs that another auditor has seen.
type fromTheStart struct {
	*auditor
	other *auditor
}

func (f fromTheStart) Resume(_ context.Context, source string) (change.ID, error) {
	w, _ := f.other.marks.Load(source)
	return change.ID{Epoch: w.(consumer.Watermark).Position.Epoch}, nil
}
