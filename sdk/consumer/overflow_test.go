package consumer_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/zeebo/xxh3"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/format/canal"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

const (
	namespace  = topic.DefaultNamespace
	valueBytes = 10_000
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stream is a broker to which changes are published in pieces.
type stream struct {
	t       *testing.T
	cluster *kfake.Cluster
	client  *kgo.Client
	table   *change.Table
	gsn     uint64
}

func newStream(t *testing.T) *stream {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, namespace.Data("shop"), namespace.Overflow("shop"), namespace.Schemas()))
	must(t, err)
	t.Cleanup(cluster.Close)
	s := &stream{t: t, cluster: cluster}
	s.client, err = kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...))
	must(t, err)
	t.Cleanup(s.client.Close)
	name := change.Name{Database: "shop", Table: "t"}
	s.table, err = change.NewTable(change.Definition{Name: name, Shard: name, Columns: []change.Column{{Name: "v", Type: change.Text}}})
	must(t, err)
	s.produce(topic.DefinitionRecord(namespace, s.table))
	return s
}

func (s *stream) produce(r *kgo.Record) int64 {
	must(s.t, s.client.ProduceSync(s.t.Context(), r).FirstErr())
	return r.Offset
}

func header(key, value string) kgo.RecordHeader {
	return kgo.RecordHeader{Key: key, Value: []byte(value)}
}

type fault struct {
	pieces func([][]byte) [][]byte
	stub   func(*topic.Overflow)
}

// publish puts another source's piece after each of the change's own.
func (s *stream) publish(f fault) {
	s.gsn++
	c := &change.Change{ID: change.ID{Source: "main", Epoch: 1, GSN: s.gsn}, Op: change.Insert, Table: s.table}
	c.After.AddValue([]byte(strings.Repeat("0123456789", valueBytes/10)))
	var value []byte
	new(canal.Encoder).Stream(func(part []byte) { value = append(value, part...) }, c, 1)
	pieces := slices.Collect(slices.Chunk(value, 3001))
	o := topic.Overflow{Topic: namespace.Overflow("shop"), Pieces: int64(len(pieces)), Bytes: int64(len(value)), XXH3: topic.Checksum(xxh3.Hash(value))}
	if f.pieces != nil {
		pieces = f.pieces(pieces)
	}
	id, format := header(topic.HeaderID, string(topic.AppendID(nil, c.ID))), header(topic.HeaderFormat, topic.PieceFormat)
	for i, piece := range pieces {
		if o.LastOffset = s.produce(&kgo.Record{Topic: o.Topic, Value: piece, Headers: []kgo.RecordHeader{format, id}}); i == 0 {
			o.FirstOffset = o.LastOffset
		}
		s.produce(&kgo.Record{Topic: o.Topic, Value: piece, Headers: []kgo.RecordHeader{format, header(topic.HeaderID, "other/1/1")}})
	}
	if f.stub != nil {
		f.stub(&o)
	}
	s.produce(&kgo.Record{Topic: namespace.Data("shop"), Value: new(canal.Encoder).AppendStub(nil, c, []byte("[]"), o.JSON(), 1), Headers: []kgo.RecordHeader{
		header(topic.HeaderFormat, canal.Format), header(topic.HeaderTable, s.table.Version().String()), id, header(topic.HeaderOverflow, string(o.JSON())),
	}})
}

// witness notes what a consumer is given, until it has had every change.
type witness struct {
	outcomes           []string
	open, largestBatch int
	want               int
	done               func()
}

func (w *witness) note(outcome string) error {
	if w.outcomes = append(w.outcomes, outcome); len(w.outcomes) == w.want {
		w.done()
	}
	return nil
}

func (w *witness) Change(c *change.Change) error {
	if string(c.After.Value(0)) != strings.Repeat("0123456789", valueBytes/10) {
		return errors.New("a wrong value was delivered")
	}
	w.open++
	w.largestBatch = max(w.largestBatch, w.open)
	return w.note("delivered")
}

func (w *witness) Reject(r *consumer.Rejection) error { return w.note(r.Reason.Error()) }

func (w *witness) Seal() func(context.Context) error {
	w.open = 0
	return nil
}

func (s *stream) consume(cfg consumer.Config) *witness {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	w := &witness{want: int(s.gsn), done: cancel}
	cfg.Connection = []kgo.Opt{kgo.SeedBrokers(s.cluster.ListenAddrs()...), kgo.RequestRetries(0)}
	must(s.t, consumer.Run(ctx, cfg, w))
	if len(w.outcomes) != w.want {
		s.t.Fatalf("%d changes gave %q", w.want, w.outcomes)
	}
	return w
}

func TestPiecesThatAreGoneOrDamagedAreRejectedWithTheReason(t *testing.T) {
	s := newStream(t)
	cases := []struct {
		fault
		want string
	}{
		{fault{stub: func(o *topic.Overflow) {
			_, err := kadm.NewClient(s.client).DeleteRecords(t.Context(), kadm.Offsets{o.Topic: {0: {Topic: o.Topic, At: o.FirstOffset + 1}}})
			must(t, err)
		}}, "have expired"},
		{fault{}, "delivered"},
		{fault{pieces: func(p [][]byte) [][]byte { p[1][7]++; return p }}, "checksum is wrong"},
		{fault{pieces: func(p [][]byte) [][]byte { p[1], p[2] = p[2], p[1]; return p }}, "checksum is wrong"},
		{fault{pieces: func(p [][]byte) [][]byte { return p[1:] }}, "there are 3 with"},
		{fault{pieces: func(p [][]byte) [][]byte { return append(p, p[0]) }}, "do not add up"},
		{fault{stub: func(o *topic.Overflow) { o.Bytes = 1 << 50 }}, "do not add up"},
		{fault{stub: func(o *topic.Overflow) { o.LastOffset += 1000 }}, "Kafka lost records"},
		{fault{stub: func(o *topic.Overflow) { o.Topic = namespace.Overflow("deleted") }}, "no such partition"},
		{fault{stub: func(o *topic.Overflow) { o.Topic = namespace.Schemas() }}, "not an overflow topic"},
		{fault{stub: func(o *topic.Overflow) { o.Pieces = 0 }}, "contradict"},
		{fault{}, "delivered"},
	}
	for _, c := range cases {
		s.publish(c.fault)
	}
	for i, outcome := range s.consume(consumer.Config{}).outcomes {
		if !strings.Contains(outcome, cases[i].want) {
			t.Errorf("case %d gave %q, want %q", i, outcome, cases[i].want)
		}
	}
}

func TestAPassingFailureToReachThePiecesIsRetried(t *testing.T) {
	s := newStream(t)
	s.publish(fault{})
	var troubles atomic.Int32
	overflow := s.cluster.TopicInfo(namespace.Overflow("shop"))
	s.cluster.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		s.cluster.KeepControl()
		switch r := request.(type) {
		case *kmsg.ListOffsetsRequest:
			return nil, errors.New("cut"), troubles.Load() == 0 && r.Topics[0].Topic == overflow.Topic
		case *kmsg.FetchRequest:
			if troubles.Load() == 1 && len(r.Topics) > 0 && r.Topics[0].TopicID == overflow.TopicID {
				response := r.ResponseKind().(*kmsg.FetchResponse)
				response.Topics = []kmsg.FetchResponseTopic{{TopicID: overflow.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{{ErrorCode: kerr.UnknownServerError.Code, PreferredReadReplica: -1}}}}
				return response, nil, true
			}
		}
		return nil, nil, false
	})
	w := s.consume(consumer.Config{OnTrouble: func(error) { troubles.Add(1) }})
	if w.outcomes[0] != "delivered" || troubles.Load() != 2 {
		t.Errorf("after %d troubles: %s", troubles.Load(), w.outcomes[0])
	}
}

func TestBatchesAreBoundedByTheRowsAndNotByTheirStubs(t *testing.T) {
	s := newStream(t)
	for range 7 {
		s.publish(fault{})
	}
	if w := s.consume(consumer.Config{BatchBytes: 2 * valueBytes, BatchWait: time.Second}); w.largestBatch != 2 {
		t.Errorf("a batch had %d rows, want 2", w.largestBatch)
	}
}
