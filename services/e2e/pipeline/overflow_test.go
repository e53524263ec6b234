package pipeline_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/zeebo/xxh3"

	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded"
)

// noise is SQL for about that many bytes that do not compress. It needs chainedAES.
func noise(bytes int) string {
	return fmt.Sprintf("AES_ENCRYPT(REPEAT('x', %d), 'key', RANDOM_BYTES(16))", bytes)
}

const chainedAES = "SET block_encryption_mode = 'aes-128-cbc';"

// withKafkasOwnLimit makes the data and overflow topics as an administrator would.
func (p *pipe) withKafkasOwnLimit() *pipe {
	p.t.Helper()
	made, err := p.admin().CreateTopics(p.t.Context(), 2, 1, nil, p.namespace.Data(p.name), p.namespace.Overflow(p.name))
	must(p.t, err)
	must(p.t, made.Error())
	return p
}

// verifyWithPieces is verify for a reader that joins pieces as the manual says,
// without Tidemark's code. It returns the number of stubs.
func (p *pipe) verifyWithPieces() (stubs int) {
	p.t.Helper()
	e, client := p.gather(), p.client()
	values, pieces := map[string][]byte{}, map[string][]*kgo.Record{}
	topics, err := kadm.NewClient(client).ListTopics(p.t.Context(), p.namespace.Data(p.name), p.namespace.Overflow(p.name))
	must(p.t, err)
	topics.EachPartition(func(d kadm.PartitionDetail) {
		must(p.t, p.scan(client, d.Topic, d.Partition, func(r *kgo.Record) error {
			if id := string(topic.Header(r, topic.HeaderID)); d.Topic == p.namespace.Data(p.name) {
				values[id] = r.Value
			} else {
				pieces[id] = append(pieces[id], r)
			}
			return nil
		}))
	})
	for i := range e.kafka {
		if m := &e.kafka[i]; m.Type == "OVERFLOW" {
			must(p.t, json.Unmarshal(p.join(m, values[m.id], pieces[m.id]), m))
			stubs++
		}
	}
	if stubs != len(pieces) {
		p.t.Errorf("there are %d stubs, and pieces of %d changes", stubs, len(pieces))
	}
	must(p.t, e.check())
	want, err := oracle.Select(p.t.Context(), p.mysql.DB, p.name)
	must(p.t, err)
	must(p.t, e.replaysTo(p.name, want))
	return stubs
}

func (p *pipe) join(m *published, value []byte, pieces []*kgo.Record) (joined []byte) {
	p.t.Helper()
	var stub struct {
		Tidemark struct {
			Key      json.RawMessage
			Overflow topic.Overflow
		} `json:"_tidemark"`
	}
	must(p.t, json.Unmarshal(value, &stub))
	if len(pieces) == 0 || m.Data != nil || string(stub.Tidemark.Key) != m.key {
		p.t.Fatalf("the stub %s has the key %s and %d pieces", value, m.key, len(pieces))
	}
	for _, piece := range pieces {
		joined = append(joined, piece.Value...)
	}
	found := topic.Overflow{
		Topic: pieces[0].Topic, Partition: pieces[0].Partition, FirstOffset: pieces[0].Offset, LastOffset: pieces[len(pieces)-1].Offset,
		Pieces: int64(len(pieces)), Bytes: int64(len(joined)), XXH3: fmt.Sprintf("%016x", xxh3.Hash(joined)),
	}
	if found != stub.Tidemark.Overflow {
		p.t.Fatalf("the stub is %s and its pieces are %+v", value, found)
	}
	return joined
}

func TestRowsLargerThanAKafkaMessage(t *testing.T) {
	t.Parallel()
	mysql := ownMySQL(t, testbed.MySQLOptions{})
	t.Run("arrive whole", func(t *testing.T) { largeRowsArriveWhole(newPipe(t, mysql).withKafkasOwnLimit()) })
	t.Run("survive kills", func(t *testing.T) { largeRowsSurviveKills(newPipe(t, mysql).withKafkasOwnLimit()) })
	t.Run("on the embedded broker", func(t *testing.T) {
		broker, err := embedded.StartKafka(t.Context(), t.TempDir(), nil)
		must(t, err)
		t.Cleanup(func() { must(t, broker.Close()) })
		p := newPipe(t, mysql)
		p.kafka = &testbed.Kafka{Addr: broker.Addr, Embedded: true}
		p.capture()
		p.loader()
		// Capture makes the topics, so only a row past 16 MiB overflows.
		p.exec(`CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT);
			INSERT INTO t VALUES (1, REPEAT('x', 3000000)); INSERT INTO t VALUES (2, REPEAT('y', 17000000)); INSERT INTO t VALUES (3, 'small')`)
		if stubs := p.verifyWithPieces(); stubs != 1 {
			t.Errorf("there are %d stubs, want 1", stubs)
		}
	})
}

func largeRowsArriveWhole(p *pipe) {
	t := p.t
	capture, loader, judge := p.capture(), p.loader(), p.quality()
	// Row 1 is too large only once it is escaped, and the key of prefixed is too large by itself.
	p.exec(chainedAES + `CREATE TABLE t (id INT PRIMARY KEY, n INT, b LONGBLOB);
		INSERT INTO t VALUES (1, 0, REPEAT(x'01', 400000)), (2, 0, REPEAT('x', 3000000));
		UPDATE t SET n = 1;
		INSERT INTO t VALUES (3, 0, 'small');
		UPDATE t SET b = ` + noise(1_500_000) + ` WHERE id = 2;
		DELETE FROM t WHERE id = 1;
		CREATE TABLE prefixed (k LONGTEXT, PRIMARY KEY (k(10)));
		INSERT INTO prefixed VALUES (REPEAT('k', 1100000))`)
	if stubs := p.verifyWithPieces(); stubs != 7 {
		t.Errorf("there are %d stubs, want 7", stubs)
	}
	judge.await("ready", "t", time.Now(), "")
	// The audit reads pieces too, to repair.
	p.query("DELETE FROM @.history_rows WHERE op = 'DELETE'")
	p.awaitQuery("SELECT length(before) > 2400000 FROM @.history WHERE op = 'DELETE'", "1")
	out, _ := runCommand(t, nil, append([]string{"tail", p.name + ".prefixed", "--from-start", "--full", "--limit", "2"}, p.kafkaArgs()...)...)
	if !strings.Contains(out, `k="`+strings.Repeat("k", 1100000)+`"`) {
		t.Errorf("tail prints %.300s", out)
	}

	// A row past 16 MiB has a transaction with a longer timeout, which must not read as a takeover.
	admin := p.admin()
	p.awaitNoLag(admin)
	must(t, loader.Stop())
	p.exec("INSERT INTO t VALUES (4, 0, REPEAT('y', 17000000)); INSERT INTO t VALUES (5, 0, 'small')")
	p.awaitCapture()
	if n, err := capture.Metric(t.Context(), "tidemark_capture_interruptions_total"); n != 0 || err != nil {
		t.Errorf("capture was interrupted %v times: %v", n, err)
	}
	ends, err := admin.ListEndOffsets(t.Context(), p.namespace.Overflow(p.name))
	must(t, err)
	deleted, err := admin.DeleteRecords(t.Context(), ends.Offsets())
	must(t, err)
	must(t, deleted.Error())
	p.loader()
	p.awaitQuery("SELECT key, reason LIKE '%pieces%have expired%' FROM @.rejects", fmt.Sprintf(`["main","%s","t","4"]`+"\t1", p.name))
	p.awaitQuery(`SELECT groupArray(key) FROM @.history WHERE key IN ('["4"]', '["5"]')`, `['["5"]']`)
	judge.await("needs_operator", "t", time.Now(), "")
	judge.await("ready", "prefixed", time.Now(), "")
}

func largeRowsSurviveKills(p *pipe) {
	t := p.t
	needsRealKafka(t)
	capture, admin, random := p.capture(), p.admin(), rand.New(rand.NewPCG(*killSeed, 7))
	p.exec("CREATE TABLE t (id INT PRIMARY KEY, b LONGBLOB)")
	written := func() (sum int64) {
		ends, err := admin.ListEndOffsets(t.Context(), p.namespace.Overflow(p.name))
		must(t, err)
		ends.Each(func(o kadm.ListedOffset) { sum += o.Offset })
		return sum
	}
	must(t, capture.Stop())
	const rows = 4
	for id := range rows {
		p.exec(fmt.Sprintf("%s INSERT INTO t VALUES (%d, %s)", chainedAES, id, noise(2_500_000)))
	}
	// Each kill falls a few pieces into the work.
	for range 3 {
		until, deadline := written()+3+random.Int64N(4), time.Now().Add(patience)
		capture = p.launchCapture()
		for written() < until && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
		capture.Kill()
		p.exec(fmt.Sprintf("%s REPLACE INTO t VALUES (0, %s)", chainedAES, noise(1_500_000)))
	}
	p.capture()
	p.loader()
	if stubs := p.verifyWithPieces(); stubs != rows+3 {
		t.Errorf("there are %d stubs, want %d", stubs, rows+3)
	}
}
