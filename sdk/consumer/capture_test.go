package consumer_test

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/format/canal"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

const patience = time.Minute

// broker has the databases shop and bank, each with the tables a and b.
type broker struct {
	t          *testing.T
	cluster    *kfake.Cluster
	admin      *kadm.Client
	tables     map[string]*change.Table
	partitions int32
	login      []kgo.Opt
}

// newBroker logs in as admin if it is given options.
func newBroker(t *testing.T, partitions int32, more ...kfake.Opt) *broker {
	cluster, err := kfake.NewCluster(append(more, kfake.NumBrokers(2), kfake.SeedTopics(partitions, namespace.Data("shop"), namespace.Data("bank")),
		kfake.SeedTopics(1, namespace.Schemas(), namespace.Notices(""), namespace.Notices("shop")))...)
	must(t, err)
	t.Cleanup(cluster.Close)
	b := &broker{t: t, cluster: cluster, tables: map[string]*change.Table{}, partitions: partitions}
	if len(more) > 0 {
		b.login = []kgo.Opt{kgo.SASL(plain.Auth{User: "admin", Pass: "test"}.AsMechanism())}
	}
	client := b.client()
	b.admin = kadm.NewClient(client)
	for _, database := range []string{"shop", "bank"} {
		for _, table := range []string{"a", "b"} {
			name := change.Name{Database: database, Table: table}
			b.tables[name.String()], err = change.NewTable(change.Definition{Name: name, Shard: name, Columns: []change.Column{{Name: "v", Type: change.Text}}})
			must(t, err)
			must(t, client.ProduceSync(t.Context(), topic.DefinitionRecord(namespace, b.tables[name.String()])).FirstErr())
		}
	}
	return b
}

func (b *broker) client(more ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(append(more, b.login...), kgo.SeedBrokers(b.cluster.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.MetadataMinAge(10*time.Millisecond))...)
	must(b.t, err)
	b.t.Cleanup(client.Close)
	return client
}

func (b *broker) config() consumer.Config {
	return consumer.Config{Brokers: b.cluster.ListenAddrs(), BatchWait: 20 * time.Millisecond, OnTrouble: func(error) {}}
}

// expire deletes a partition's records below an offset, or with -1 all.
func (b *broker) expire(name string, partition int32, below int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(name, partition, below, -1)
	answers, err := b.admin.DeleteRecords(b.t.Context(), offsets)
	must(b.t, err)
	must(b.t, answers.Error())
}

// capture writes one source's records and ledger as the real one does, but as a test directs.
type capture struct {
	*broker
	client *kgo.Client
	at     change.ID
	uow    uint64
	// begun is the gsn before the open MySQL transaction.
	begun uint64
	entry *tidemarkv1.LedgerEntry
	// written has each committed change, and pending those of the open Kafka transaction.
	written, pending []written
	// damage changes the next record, and padding is the size of each value.
	damage  func(*kgo.Record)
	padding int
	// topicNames gives databases other names in their topics.
	topicNames map[string]string
}

type written struct {
	change.ID
	uow   uint64
	table change.Name
}

func (b *broker) capture(source string, more ...kgo.Opt) *capture {
	_, err := b.admin.CreateTopics(b.t.Context(), 1, 1, nil, namespace.Ledger(source), namespace.State(source))
	must(b.t, err)
	return &capture{broker: b, client: b.client(append(more, kgo.TransactionalID(source))...), at: change.ID{Source: source, Epoch: 100}}
}

func (c *capture) open() {
	if c.entry == nil {
		c.entry = &tidemarkv1.LedgerEntry{Source: c.at.Source, FirstGsn: c.at.GSN + 1, TopicNames: c.topicNames}
		must(c.t, c.client.BeginTransaction())
	}
}

func (c *capture) send(r *kgo.Record) {
	c.open()
	must(c.t, c.client.ProduceSync(c.t.Context(), r).FirstErr())
	for _, p := range c.entry.GetPartitions() {
		if p.GetTopic() == r.Topic && p.GetPartition() == r.Partition {
			p.LastOffset, p.Count = r.Offset, p.GetCount()+1
			return
		}
	}
	c.entry.Partitions = append(c.entry.Partitions, &tidemarkv1.PartitionRange{Topic: r.Topic, Partition: r.Partition, FirstOffset: r.Offset, LastOffset: r.Offset, Count: 1})
}

// add publishes a change of the open MySQL transaction. A notice's table may be a database, or empty.
func (c *capture) add(op change.Op, table string, partition int32) {
	c.open()
	if c.begun == c.at.GSN {
		c.uow++
	}
	c.at.GSN++
	next := &change.Change{ID: c.at, UOW: c.uow, Time: change.Micros(c.uow), Op: op, Table: c.tables[table]}
	r := &kgo.Record{Headers: []kgo.RecordHeader{header(topic.HeaderFormat, canal.Format), header(topic.HeaderID, c.at.String())}}
	if op.IsNotice() {
		database, table, _ := strings.Cut(table, ".")
		name := change.Name{Database: database, Table: table}
		next.Table, r.Topic = change.NoticeTable(name, name), namespace.Notices(database)
	} else {
		r.Topic, r.Partition = namespace.Data(cmp.Or(c.topicNames[next.Table.Name.Database], next.Table.Name.Database)), partition
		r.Headers = append(r.Headers, header(topic.HeaderTable, next.Table.Version().String()))
		if op.HasBefore() {
			next.Before.AddValue([]byte("old"))
		}
		if op.HasAfter() {
			next.After.AddValue([]byte("new" + strings.Repeat(" ", c.padding)))
		}
	}
	new(canal.Encoder).Stream(func(part []byte) { r.Value = append(r.Value, part...) }, next, 1)
	if c.damage != nil {
		c.damage(r)
		c.damage = nil
	}
	c.send(r)
	tally := &tidemarkv1.TableTally{Database: next.Table.Name.Database, Table: next.Table.Name.Table, Count: 1}
	if op == change.Gap {
		tally.Gaps = 1
	}
	c.entry.Tables, c.pending = append(c.entry.Tables, tally), append(c.pending, written{c.at, c.uow, next.Table.Name})
}

func (c *capture) companion(partition int32) {
	c.send(&kgo.Record{Topic: namespace.Data("shop"), Partition: partition, Headers: []kgo.RecordHeader{header(topic.HeaderFormat, topic.CompanionFormat), header(topic.HeaderID, c.at.String())}})
}

// end ends the MySQL transaction.
func (c *capture) end() { c.begun = c.at.GSN }

// commit ends the Kafka transaction. A transaction's time is its uow.
func (c *capture) commit(edits ...func(*tidemarkv1.Checkpoint)) {
	c.open()
	cp := &tidemarkv1.Checkpoint{Epoch: c.at.Epoch, Gsn: c.at.GSN, Uow: c.uow, Watermark: int64(c.uow)}
	if c.begun < c.at.GSN {
		cp.Watermark, cp.Unfinished = cp.GetWatermark()-1, &tidemarkv1.UnfinishedTransaction{Changes: c.at.GSN - c.begun}
	}
	for _, edit := range edits {
		edit(cp)
	}
	c.entry.Checkpoint, c.entry.Published = cp, time.Now().UnixMicro()
	entry, err := topic.MessageRecord(namespace.Ledger(c.at.Source), topic.KeyEntry, c.entry)
	must(c.t, err)
	state, err := topic.MessageRecord(namespace.State(c.at.Source), topic.KeyCheckpoint, cp)
	must(c.t, err)
	must(c.t, c.client.ProduceSync(c.t.Context(), entry, state).FirstErr())
	must(c.t, c.client.EndTransaction(c.t.Context(), kgo.TryCommit))
	c.entry, c.written, c.pending = nil, append(c.written, c.pending...), nil
}

// abort writes a change and an entry that no reader may see. No Kafka transaction may be open.
func (c *capture) abort(partition int32) {
	saved := *c
	c.add(change.Delete, "shop.a", partition)
	entry, err := topic.MessageRecord(namespace.Ledger(c.at.Source), topic.KeyEntry, c.entry)
	must(c.t, err)
	must(c.t, c.client.ProduceSync(c.t.Context(), entry).FirstErr())
	must(c.t, c.client.EndTransaction(c.t.Context(), kgo.TryAbort))
	*c = saved
}

// transact commits a transaction with an insert in each of some tables, in partition 0.
func (c *capture) transact(tables ...string) {
	for _, table := range tables {
		c.add(change.Insert, table, 0)
	}
	c.end()
	c.commit()
}

func (c *capture) newEpoch() {
	c.at.Epoch, c.at.GSN, c.begun, c.uow = c.at.Epoch+100, 0, 0, 0
	c.add(change.Gap, "", 0)
	c.end()
	c.commit()
}

// reading is a consumer that runs until it is stopped.
type reading struct {
	t      *testing.T
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func read(t *testing.T, run func(context.Context) error) *reading {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	r := &reading{t: t, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		r.err = run(ctx)
	}()
	t.Cleanup(func() { <-r.done })
	return r
}

func transactions(t *testing.T, cfg consumer.Config, plugins ...consumer.Plugin) *reading {
	return read(t, func(ctx context.Context) error { return consumer.RunTransactions(ctx, cfg, plugins...) })
}

func (r *reading) until(done func() bool) *reading {
	r.t.Helper()
	for !done() {
		select {
		case <-r.done:
			r.t.Fatalf("reading ended early, with %v", r.err)
		case <-time.After(5 * time.Millisecond):
		}
	}
	return r
}

func (r *reading) stop() {
	r.t.Helper()
	r.cancel()
	must(r.t, r.wait())
}

func (r *reading) wait() error {
	<-r.done
	return r.err
}

// journal is what some plugins were called with.
type journal struct {
	mu    sync.Mutex
	calls []string
	marks map[string]consumer.Watermark
}

func (j *journal) note(format string, args ...any) string {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.calls = append(j.calls, fmt.Sprintf(format, args...))
	return j.calls[len(j.calls)-1]
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Join(j.calls, " ")
}

func (j *journal) mark(source string) consumer.Watermark {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.marks[source]
}

func (j *journal) Watermark(_ context.Context, w consumer.Watermark) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.marks == nil {
		j.marks = map[string]consumer.Watermark{}
	}
	j.marks[w.Position.Source] = w
	return nil
}

func (j *journal) has(captures ...*capture) func() bool {
	return func() bool {
		for _, c := range captures {
			if j.mark(c.at.Source).Position != c.at {
				return false
			}
		}
		return true
	}
}

func (j *journal) expect(t *testing.T, want string) {
	t.Helper()
	if got := j.String(); got != want {
		t.Errorf("the calls were\n%s\nwant\n%s", got, want)
	}
}

// recorder is a plugin that notes its calls, and lets on decide their results.
type recorder struct {
	*journal
	name string
	on   func(ctx context.Context, call string) error
}

func newRecorder() *recorder { return &recorder{journal: new(journal)} }

func (r *recorder) call(ctx context.Context, format string, args ...any) error {
	if call := r.note(r.name+format, args...); r.on != nil {
		return r.on(ctx, call)
	}
	return nil
}

func (r *recorder) Init(ctx context.Context) error  { return r.call(ctx, "init") }
func (r *recorder) Close(ctx context.Context) error { return r.call(ctx, "close") }

func (r *recorder) Begin(ctx context.Context, tx *consumer.Transaction) error {
	if tx.Torn {
		return r.call(ctx, "torn")
	}
	return r.call(ctx, "begin")
}

func (r *recorder) Commit(ctx context.Context, tx *consumer.Transaction) error {
	return r.call(ctx, "commit%d", tx.Position.GSN)
}

func (r *recorder) Rollback(ctx context.Context, _ *consumer.Transaction) error {
	return r.call(ctx, "rollback")
}

func (r *recorder) Insert(ctx context.Context, c *change.Change, _ consumer.Row) error {
	return r.call(ctx, "insert%d", c.GSN)
}

func (r *recorder) Update(ctx context.Context, c *change.Change, before, after consumer.Row) error {
	was, _ := before.Text("v")
	is, _ := after.Text("v")
	return r.call(ctx, "update%d:%s>%s", c.GSN, was, is)
}

func (r *recorder) Delete(ctx context.Context, c *change.Change, row consumer.Row) error {
	was, _ := row.Text("v")
	return r.call(ctx, "delete%d:%s", c.GSN, was)
}

func (r *recorder) Notice(ctx context.Context, c *change.Change) error {
	return r.call(ctx, "%s%d", c.Op, c.GSN)
}

// stored is a Resumer with fixed positions.
type stored []change.ID

func (s stored) Resume(_ context.Context, source string) (change.ID, error) {
	for _, at := range s {
		if at.Source == source {
			return at, nil
		}
	}
	return change.ID{}, nil
}

func resuming(p consumer.Plugin, at ...change.ID) consumer.Plugin {
	return struct {
		consumer.Plugin
		stored
	}{p, at}
}

func id(epoch, gsn uint64) change.ID { return change.ID{Source: "main", Epoch: epoch, GSN: gsn} }
