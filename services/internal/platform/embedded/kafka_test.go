package embedded

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

func startKafka(t *testing.T, dir string) *Kafka {
	t.Helper()
	k, err := StartKafka(t.Context(), dir, nil)
	must(t, err)
	t.Cleanup(func() { must(t, k.Close()) })
	return k
}

func connect(t *testing.T, k *Kafka, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(k.Addr))...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func createTopic(t *testing.T, k *Kafka, topic, setting, value string) {
	t.Helper()
	_, err := kadm.NewClient(connect(t, k)).CreateTopic(t.Context(), 1, 1, map[string]*string{setting: &value}, topic)
	must(t, err)
}

func produce(t *testing.T, client *kgo.Client, topic, value string, age time.Duration) {
	t.Helper()
	record := &kgo.Record{Topic: topic, Key: []byte("key"), Value: []byte(value), Timestamp: time.Now().Add(-age)}
	must(t, client.ProduceSync(t.Context(), record).FirstErr())
}

// expectValues appends a record, and checks the committed ones that come before it.
func expectValues(t *testing.T, k *Kafka, topic string, want ...string) {
	t.Helper()
	client := connect(t, k, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	produce(t, client, topic, "end", 0)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	var got []string
	for !slices.Contains(got, "end") {
		fetches := client.PollFetches(ctx)
		must(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
	}
	if got = got[:len(got)-1]; !slices.Equal(got, want) {
		t.Errorf("%s holds %q, want %q", topic, got, want)
	}
}

func TestKafkaKeepsItsAddressAndCleansOnlyWhatItMay(t *testing.T) {
	t.Parallel()
	const month = 30 * 24 * time.Hour
	dir := t.TempDir()
	first := startKafka(t, dir)
	createTopic(t, first, "rows", "retention.ms", "3600000")
	createTopic(t, first, "state", "cleanup.policy", "compact")
	client := connect(t, first)
	produce(t, client, "rows", "expired", month)
	produce(t, client, "rows", "recent", 0)
	for _, checkpoint := range []string{"1", "2", "3"} {
		produce(t, client, "state", checkpoint, month)
	}
	must(t, first.Close())

	second := startKafka(t, dir)
	if second.Addr != first.Addr {
		t.Errorf("the address changed from %s to %s", first.Addr, second.Addr)
	}
	expectValues(t, second, "rows", "recent")
	expectValues(t, second, "state", "2", "3") // the last batch is never compacted
}

func TestKafkaKeepsTheCommittedRecordBehindAnOpenTransaction(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := startKafka(t, dir)
	createTopic(t, first, "state", "cleanup.policy", "compact")
	writer := connect(t, first, kgo.TransactionalID("capture"))
	must(t, writer.BeginTransaction())
	produce(t, writer, "state", "committed", 0)
	must(t, writer.EndTransaction(t.Context(), kgo.TryCommit))
	must(t, writer.BeginTransaction())
	produce(t, writer, "state", "open", 0)
	produce(t, writer, "state", "open", 0)
	must(t, first.Close())

	second := startKafka(t, dir)
	_, _, err := connect(t, second, kgo.TransactionalID("capture")).ProducerID(t.Context())
	must(t, err)
	expectValues(t, second, "state", "committed")
}

func TestKafkaRefusesALogThatWasNotClosed(t *testing.T) {
	t.Parallel()
	dir, crashed := t.TempDir(), filepath.Join(t.TempDir(), "crashed")
	startKafka(t, dir)
	must(t, os.CopyFS(crashed, os.DirFS(dir))) // what a crash would leave

	for range 2 { // a refusal must not clear the evidence
		_, err := StartKafka(t.Context(), crashed, nil)
		if !errors.Is(err, ErrUncleanExit) || !strings.Contains(err.Error(), crashed) {
			t.Errorf("got %v, want ErrUncleanExit naming the folder", err)
		}
	}
}

func TestKafkaRefusesAFolderInUse(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	startKafka(t, dir)
	if _, err := StartKafka(t.Context(), dir, nil); !errors.Is(err, host.ErrLocked) {
		t.Errorf("second start: got %v, want ErrLocked", err)
	}
}
