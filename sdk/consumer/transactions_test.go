package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
)

// collector keeps each source's committed transactions.
type collector struct {
	consumer.Base
	marks journal
	open  []change.ID
	got   map[string][][]change.ID
}

func (c *collector) Insert(_ context.Context, next *change.Change, _ consumer.Row) error {
	c.open = append(c.open, next.ID)
	return nil
}

func (c *collector) Notice(ctx context.Context, next *change.Change) error {
	return c.Insert(ctx, next, consumer.Row{})
}

func (c *collector) Commit(_ context.Context, tx *consumer.Transaction) error {
	c.got[tx.Position.Source], c.open = append(c.got[tx.Position.Source], c.open), nil
	return nil
}

func (c *collector) Watermark(ctx context.Context, w consumer.Watermark) error {
	return c.marks.Watermark(ctx, w)
}

// writeAtRandom interleaves the sources' records, splits their transactions and aborts some.
func writeAtRandom(random *rand.Rand, captures []*capture) {
	for range 300 {
		c := captures[random.IntN(len(captures))]
		partition := random.Int32N(c.partitions)
		switch n := random.IntN(100); {
		case n < 55:
			c.padding = random.IntN(2) * random.IntN(3000)
			c.add(change.Insert, []string{"shop.a", "shop.b", "bank.a"}[random.IntN(3)], partition)
		case n < 58:
			c.add(change.DDL, []string{"shop.a", "shop.b", "shop"}[random.IntN(3)], 0)
		case n < 63:
			c.companion(partition)
		case n < 80:
			c.end()
		case n < 94:
			c.commit()
		case c.entry == nil && n < 98:
			c.abort(partition)
		case c.entry == nil:
			c.newEpoch()
		}
	}
	for _, c := range captures {
		c.transact("shop.a")
	}
}

func (c *capture) after(at change.ID, wanted func(change.Name) bool) (whole [][]change.ID) {
	var last written
	for _, w := range c.written {
		if w.Epoch < at.Epoch || w.Epoch == at.Epoch && w.GSN <= at.GSN || !wanted(w.table) {
			continue
		}
		if w.uow != last.uow || w.Epoch != last.Epoch {
			whole = append(whole, nil)
		}
		whole[len(whole)-1], last = append(whole[len(whole)-1], w.ID), w
	}
	return whole
}

func TestTransactionsComeWholeAndInOrderFromAnyPosition(t *testing.T) {
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.SnappyCompression(), kgo.ZstdCompression()}
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			b := newBroker(t, 1+random.Int32N(6))
			captures := []*capture{b.capture("east", kgo.ProducerBatchCompression(codecs[seed%3])), b.capture("west")}
			writeAtRandom(random, captures)
			for round := range 8 {
				cfg, wanted := b.config(), func(change.Name) bool { return true }
				cfg.AcceptTorn = true
				switch cfg.BatchBytes = []int{0, 1, 64 << 10}[round%3]; round / 2 {
				case 2:
					cfg.Tables = []string{"shop.a"}
					wanted = func(n change.Name) bool { return n.Database != "bank" && n.Table != "b" }
				case 3:
					cfg.Topics = []string{namespace.Data("bank")}
					wanted = func(n change.Name) bool { return n.Database == "bank" }
				}
				from := make([]change.ID, len(captures))
				for i, c := range captures {
					if round > 0 {
						from[i] = c.written[random.IntN(len(c.written))].ID
					}
				}
				got := &collector{got: map[string][][]change.ID{}}
				transactions(t, cfg, resuming(got, from...)).until(got.marks.has(captures...)).stop()
				for i, c := range captures {
					if want := c.after(from[i], wanted); !reflect.DeepEqual(got.got[c.at.Source], want) {
						t.Fatalf("round %d, after %s:\n got %v\nwant %v", round, from[i], got.got[c.at.Source], want)
					}
				}
			}
		})
	}
}

func TestAnUnfinishedTransactionHoldsUpNothingElse(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1)
	slow, other, r := b.capture("main"), b.capture("other"), newRecorder()
	slow.add(change.Update, "shop.a", 0)
	slow.end()
	slow.add(change.Delete, "shop.a", 0)
	slow.commit()
	cfg := b.config()
	cfg.AcceptTorn = true
	running := transactions(t, cfg, r).until(func() bool { return r.mark("main").Position == id(100, 1) })
	slow.add(change.Insert, "shop.a", 0) // in a Kafka transaction that stays open
	other.transact("shop.a")
	running.until(r.has(other))
	r.expect(t, "init begin update1:old>new commit1 begin insert1 commit1")

	slow.end()
	slow.commit()
	running.until(r.has(slow))
	slow.add(change.Insert, "shop.a", 0)
	slow.commit()
	slow.commit(func(cp *tidemarkv1.Checkpoint) { cp.Retired = 77 })
	running.until(r.has(slow))
	late := b.capture("late")
	late.add(change.Snapshot, "bank.a", 0)
	late.commit()
	late.newEpoch()
	running.until(r.has(late)).stop()
	r.expect(t, "init begin update1:old>new commit1 begin insert1 commit1 begin delete2:old insert3 commit3 torn insert4 commit4 torn insert1 commit1 begin GAP1 commit1 close")
	if w := r.mark("main"); !w.Retired || w.Time != 77 {
		t.Errorf("the retired source's watermark is %+v", w)
	}
}

func TestPartOfATransactionIsNotGivenUnasked(t *testing.T) {
	for name, giveUp := range map[string]func(*capture){
		"a new epoch": (*capture).newEpoch,
		"retirement":  func(c *capture) { c.commit(func(cp *tidemarkv1.Checkpoint) { cp.Retired = 77 }) },
		"a gap":       func(c *capture) { c.end(); c.add(change.Gap, "", 0); c.transact() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, r := newBroker(t, 1).capture("main"), newRecorder()
			c.add(change.Insert, "bank.a", 0)
			c.end()
			c.add(change.Insert, "bank.a", 0)
			c.commit()
			giveUp(c)
			cfg := c.config()
			if err := transactions(t, cfg, r).wait(); !errors.Is(err, consumer.ErrTorn) || !strings.Contains(err.Error(), "main/100/2") {
				t.Errorf("the error is %v", err)
			}
			r.expect(t, "init begin insert1 commit1 close")

			// It stops neither a reader of other tables, nor one that is past it.
			r = newRecorder()
			transactions(t, cfg, resuming(r, id(100, 2))).until(r.has(c)).stop()
			r, cfg.Tables = newRecorder(), []string{"shop.*"}
			transactions(t, cfg, r).until(r.has(c)).stop()
		})
	}
}

func TestADatabaseIsFoundInTheTopicOfAnothersName(t *testing.T) {
	t.Parallel()
	c := newBroker(t, 1).capture("main")
	c.topicNames = map[string]string{"shop": "bank", "bank": "shop"}
	c.add(change.Insert, "shop.a", 0)
	c.end()
	c.transact("bank.a", "shop.a")
	r, h, cfg := newRecorder(), new(handler), c.config()
	cfg.Tables = []string{"shop.*"}
	transactions(t, cfg, resuming(r, id(100, 1))).until(r.has(c)).stop()
	r.expect(t, "init begin insert3 commit3 close")
	if partitions(t, cfg, resumingHandler{h, stored{id(100, 1)}}).until(h.marks.has(c)).stop(); h.count != 1 {
		t.Errorf("partition mode gave %d changes", h.count)
	}
}

func TestOtherRecordsAtTheLedgersOffsetsEndReadingBeforeACommit(t *testing.T) {
	for _, other := range []string{"main/100/9", "main/200/2", "other/100/2"} {
		t.Run(other, func(t *testing.T) {
			t.Parallel()
			c, r := newBroker(t, 1).capture("main"), newRecorder()
			c.add(change.Insert, "shop.a", 0)
			// As in a topic that was made again, and now begins with a row of a table that is not wanted.
			c.damage = func(r *kgo.Record) {
				r.Headers[1].Value, r.Headers[2].Value = []byte(other), []byte(c.tables["bank.b"].Version().String())
			}
			c.add(change.Insert, "bank.a", 0)
			c.end()
			c.transact("shop.a")
			cfg := c.config()
			cfg.Tables = []string{"*.a"}
			if err := transactions(t, cfg, r).wait(); !errors.Is(err, consumer.ErrExpired) || strings.Contains(r.String(), "commit") {
				t.Errorf("the calls were %s, and the error is %v", r, err)
			}
		})
	}
}

func TestWhatIsMissingOrUnreadableEndsReadingBeforeItsCommit(t *testing.T) {
	for name, test := range map[string]struct {
		before, after func(*capture)
		phrase        string
	}{
		"expired records":   {after: func(c *capture) { c.expire(namespace.Data("bank"), 0, -1) }, phrase: "expired or were deleted"},
		"a damaged value":   {before: func(c *capture) { c.damage = func(r *kgo.Record) { r.Value = r.Value[1:] } }, phrase: "offset 0 of cdc.bank partition 0 cannot be read"},
		"an unknown format": {before: func(c *capture) { c.damage = func(r *kgo.Record) { r.Headers[0].Value = []byte("x/9") } }, phrase: `"x/9"`},
		"a gap in the gsns": {before: func(c *capture) { c.at.GSN++ }, phrase: "not what the ledger puts after gsn 2"},
		"a wrong count":     {before: func(c *capture) { c.entry.Partitions[0].Count++ }, phrase: "differs from the ledger's count"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, r := newBroker(t, 1).capture("main"), newRecorder()
			c.transact("shop.a")
			if c.add(change.Insert, "shop.a", 0); test.before != nil {
				test.before(c)
			}
			if c.transact("bank.a", "shop.a"); test.after != nil {
				test.after(c)
			}
			err := transactions(t, c.config(), resuming(r, id(100, 0))).wait()
			if err == nil || !strings.Contains(err.Error(), test.phrase) || !errors.Is(err, consumer.ErrExpired) && !errors.As(err, new(*consumer.UnreadableError)) {
				t.Errorf("the error is %v", err)
			}
			if got := r.String(); strings.Count(got, "commit") != 1 || strings.Count(got, "begin") != 1+strings.Count(got, "rollback") {
				t.Errorf("the calls were %s", got)
			}
		})
	}
}

func TestPositionsThatKafkaLacksAreRefusedInBothModes(t *testing.T) {
	t.Parallel()
	c := newBroker(t, 1).capture("main")
	for range 3 {
		c.transact("shop.a", "bank.a")
	}
	c.newEpoch()
	c.transact("shop.a")
	check := func(want error, positions ...change.ID) {
		t.Helper()
		var all []*reading
		for _, at := range positions {
			all = append(all, transactions(t, c.config(), resuming(newRecorder(), at)), partitions(t, c.config(), resumingHandler{new(handler), stored{at}}))
		}
		for i, r := range all {
			if err := r.wait(); !errors.Is(err, want) {
				t.Errorf("after %s: %v, want %v", positions[i/2], err, want)
			}
		}
	}
	check(consumer.ErrUnknownPosition, id(50, 1), id(100, 7), id(150, 1), id(200, 3), id(300, 0), id(0, 4))
	c.expire(namespace.Data("bank"), 0, 1)
	check(consumer.ErrExpired, id(100, 0))
	c.expire(namespace.Ledger("main"), 0, 4)
	check(consumer.ErrExpired, id(100, 2), id(50, 1))
	c.expire(namespace.Ledger("main"), 0, 6)
	check(consumer.ErrExpired, id(100, 6)) // nothing shows that the epoch ended there
	c.expire(namespace.Ledger("main"), 0, -1)
	check(consumer.ErrExpired, id(200, 1))

	// Its end, or no position, is still a place to go on from.
	for _, at := range []change.ID{id(200, 2), {}} {
		r, cfg := newRecorder(), c.config()
		cfg.Group = at.String()
		running := transactions(t, cfg, resuming(r, at)).until(func() bool { return c.committed(cfg.Group, namespace.Ledger("main")) > 0 })
		defer func() {
			running.until(r.has(c)).stop()
			r.expect(t, "init begin insert3 commit3 close")
		}()
	}
	c.transact("shop.a")
}

func TestANewConsumerBeginsWithTheOldestWholeTransaction(t *testing.T) {
	t.Parallel()
	c := newBroker(t, 1).capture("main")
	c.transact("shop.a")
	c.add(change.Insert, "bank.a", 0)
	c.commit()
	c.transact("shop.a")
	c.transact("bank.a")
	since := time.Now()
	c.transact("shop.a")
	c.expire(namespace.Data("bank"), 0, 1)

	r, cfg, told := newRecorder(), c.config(), new(journal)
	cfg.OnTrouble = func(err error) { told.note("%v", err) }
	transactions(t, cfg, r).until(r.has(c)).stop()
	r.expect(t, "init begin insert4 commit4 begin insert5 commit5 close")
	if !strings.Contains(told.String(), "begins after main/100/3") {
		t.Errorf("the trouble is %q", told)
	}
	r, cfg.Tables = newRecorder(), []string{"shop.*"}
	transactions(t, cfg, r).until(r.has(c)).stop()
	r.expect(t, "init begin insert1 commit1 begin insert3 commit3 begin insert5 commit5 close")
	r, cfg.Since = newRecorder(), since
	transactions(t, cfg, r).until(r.has(c)).stop()
	r.expect(t, "init begin insert5 commit5 close")
}

func TestResumingDoesNotReadTheLedgerBeforeThePosition(t *testing.T) {
	t.Parallel()
	c := newBroker(t, 1).capture("main")
	for range 500 {
		c.transact("shop.a")
	}
	var fetches, offsets atomic.Int64
	c.cluster.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if t := request.(*kmsg.FetchRequest).Topics; len(t) > 0 && t[0].Partitions[0].PartitionMaxBytes > 4<<10 {
			offsets.CompareAndSwap(0, t[0].Partitions[0].FetchOffset)
		}
		fetches.Add(1)
		return nil, nil, false
	})
	r := newRecorder()
	transactions(t, c.config(), resuming(r, id(100, 499))).until(r.has(c)).stop()
	r.expect(t, "init begin insert500 commit500 close")
	if fetches.Load() > 25 || offsets.Load() < 990 {
		t.Errorf("it took %d fetches, and read on from offset %d", fetches.Load(), offsets.Load())
	}
}

// weigher notes the most memory that is in use during a transaction.
type weigher struct {
	collector
	peak uint64
}

func inUse() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func (w *weigher) Insert(ctx context.Context, c *change.Change, row consumer.Row) error {
	if c.GSN%40 == 1 {
		w.peak = max(w.peak, inUse())
	}
	return w.collector.Insert(ctx, c, row)
}

func TestMemoryIsBoundedWhateverTheTransactionAndThePartitions(t *testing.T) {
	const partitions, rows, rowBytes, budget = 80, 160, 800 << 10, 4 << 20
	c := newBroker(t, partitions).capture("main", kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	c.padding = rowBytes
	for i := range int32(rows) {
		c.add(change.Insert, "shop.a", i%partitions)
	}
	c.transact()
	w, cfg, before := &weigher{collector: collector{got: map[string][][]change.ID{}}}, c.config(), inUse()
	cfg.BatchBytes = budget
	transactions(t, cfg, w).until(w.marks.has(c)).stop()
	if got := w.got["main"]; len(got) != 1 || len(got[0]) != rows || w.peak > before+6*budget {
		t.Errorf("%d transactions took %d MiB; the partitions' first rows have %d", len(got), (w.peak-before)>>20, partitions*rowBytes>>20)
	}
}

func TestACLsForTheWantedDatabasesAreEnough(t *testing.T) {
	t.Parallel()
	acls := []kfake.ACL{{Resource: kmsg.ACLResourceTypeGroup, Name: "g", Pattern: kmsg.ACLResourcePatternTypePrefixed, Operation: kmsg.ACLOperationRead, Allow: true}}
	for _, prefix := range []string{"cdc.shop", "cdc-notices", "cdc-schemas", "cdc-ledger."} {
		acls = append(acls, kfake.ACL{Resource: kmsg.ACLResourceTypeTopic, Name: prefix, Pattern: kmsg.ACLResourcePatternTypePrefixed, Operation: kmsg.ACLOperationRead, Allow: true})
	}
	c := newBroker(t, 1, kfake.EnableSASL(), kfake.EnableACLs(), kfake.Superuser("PLAIN", "admin", "test"), kfake.User("PLAIN", "team", "test", acls...)).capture("main")
	c.damage = func(r *kgo.Record) { r.Value = nil }
	c.transact("shop.b", "bank.a", "shop.a")
	c.transact("bank.a")
	r, h, cfg := newRecorder(), new(handler), c.config()
	cfg.Connection, cfg.Group, cfg.Tables = []kgo.Opt{kgo.SASL(plain.Auth{User: "team", Pass: "test"}.AsMechanism())}, "g1", []string{"shop.a"}
	transactions(t, cfg, r).until(r.has(c)).until(func() bool { return c.committed("g1", namespace.Data("shop")) == 3 }).stop()
	r.expect(t, "init begin insert3 commit3 close")
	cfg.Group = "g2"
	if partitions(t, cfg, h).until(h.marks.has(c)).stop(); h.count != 1 {
		t.Errorf("partition mode gave %d changes", h.count)
	}
	for group, tables := range map[string][]string{"g3": {"bank.*"}, "forbidden": cfg.Tables} {
		cfg.Group, cfg.Tables = group, tables
		if err := transactions(t, cfg, newRecorder()).wait(); err == nil || !strings.Contains(err.Error(), "ACLs") {
			t.Errorf("group %s, reading %s: %v", group, tables, err)
		}
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	brokers := []string{"127.0.0.1:1"}
	for phrase, err := range map[string]error{
		"Config.Brokers":   consumer.RunTransactions(t.Context(), consumer.Config{}, consumer.Base{}),
		"needs a plugin":   consumer.RunTransactions(t.Context(), consumer.Config{Brokers: brokers}),
		"database.table":   consumer.RunTransactions(t.Context(), consumer.Config{Brokers: brokers, Tables: []string{"orders"}}, consumer.Base{}),
		"Config.Namespace": consumer.Run(t.Context(), consumer.Config{Brokers: brokers, Namespace: "a.b"}, new(handler)),
		"Config.Group":     consumer.Run(t.Context(), consumer.Config{Brokers: brokers, Group: "g"}, resumingHandler{}),
	} {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%v does not speak of %s", err, phrase)
		}
	}
}

func (b *broker) committed(group, name string) int64 {
	offsets, _ := b.admin.FetchOffsets(b.t.Context(), group) // the group may not be there yet
	found, _ := offsets.Lookup(name, 0)
	return found.At
}

func TestAGroupSharesSourcesAndCommitsNoRecordThatAMemberLacks(t *testing.T) {
	t.Parallel()
	b := newBroker(t, 1)
	east, west, cfg := b.capture("east"), b.capture("west"), b.config()
	cfg.Group = "g"
	east.transact("shop.a")
	west.transact("shop.a")
	first, second := newRecorder(), newRecorder()
	var stuck atomic.Bool
	first.on = func(ctx context.Context, call string) error {
		if call == "insert3" && stuck.CompareAndSwap(false, true) {
			<-ctx.Done()
			return ctx.Err()
		}
		return nil
	}
	one := transactions(t, cfg, first).until(first.has(east, west))
	one.until(func() bool { return b.committed("g", namespace.Data("shop")) == 4 })

	west.transact("shop.a", "shop.a")
	one.until(stuck.Load)
	east.transact("shop.a")
	time.Sleep(1200 * time.Millisecond) // two commits
	if at := b.committed("g", namespace.Data("shop")); at != 4 {
		t.Errorf("the group is at offset %d, past a transaction that is open", at)
	}
	one.stop()
	first.expect(t, "init begin insert1 commit1 begin insert1 commit1 begin insert2 insert3 rollback close")

	// The next member goes on from there, and then gives one source to a third.
	third := newRecorder()
	two := transactions(t, cfg, second).until(second.has(east, west))
	three := transactions(t, cfg, third).until(func() bool { return third.has(east)() || third.has(west)() })
	east.transact("shop.a")
	west.transact("shop.a")
	two.until(func() bool { return b.committed("g", namespace.Data("shop")) == 13 })
	two.stop()
	three.stop()
	calls := strings.Fields(second.String() + " " + third.String())
	inserts := slices.DeleteFunc(calls, func(call string) bool { return !strings.HasPrefix(call, "insert") })
	if slices.Sort(inserts); fmt.Sprint(inserts) != "[insert2 insert2 insert3 insert3 insert4]" || strings.Count(third.String(), "commit") != 1 {
		t.Errorf("the members had\n%s\n%s", second, third)
	}
}

func TestAGroupWhosePluginGoesBackNoLongerClaimsWhatItHad(t *testing.T) {
	t.Parallel()
	c := newBroker(t, 1).capture("main")
	c.transact("shop.a")
	c.transact("shop.a")
	c.transact("bank.a")
	cfg := c.config()
	cfg.Group, cfg.Tables = "g", []string{"shop.*"}
	at := func(offset int64) func() bool {
		return func() bool { return c.committed("g", namespace.Data("shop")) == offset }
	}
	transactions(t, cfg, resuming(newRecorder())).until(at(4)).stop()

	goBack := func(plugin func(*recorder) consumer.Plugin) {
		r, release := newRecorder(), make(chan struct{})
		r.on = func(ctx context.Context, call string) error {
			if call == "insert2" {
				select {
				case <-release:
				case <-ctx.Done():
				}
			}
			return nil
		}
		running := transactions(t, cfg, plugin(r)).until(at(0))
		close(release)
		running.until(at(4)).stop()
	}
	// Its store is restored from a backup, and then Kafka's own tools reset the group.
	goBack(func(r *recorder) consumer.Plugin { return resuming(r, id(100, 1)) })
	var start kadm.Offsets
	start.AddOffset(namespace.Ledger("main"), 0, 0, -1)
	must(t, c.admin.CommitAllOffsets(t.Context(), "g", start))
	goBack(func(r *recorder) consumer.Plugin { return r })
}
