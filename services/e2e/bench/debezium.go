package main

import (
	"context"
	"maps"
	"runtime"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// Debezium is tuned for throughput, and spared all work that is optional. It
// publishes at least once, without the transactions that Tidemark pays for.
var (
	debeziumJVM = []string{"-Xms3g", "-Xmx3g", "-Xmn2g", "-XX:+UseParallelGC"}

	debeziumWorker = map[string]string{
		"producer.compression.type": "snappy",
		"producer.batch.size":       "1000000",
		"producer.linger.ms":        "50",
		"producer.buffer.memory":    strconv.Itoa(256 << 20),
	}

	debeziumConnector = map[string]string{
		"max.batch.size":             "8192",
		"max.queue.size":             "32768",
		"poll.interval.ms":           "10",
		"tombstones.on.delete":       "false",
		"statistics.metrics.enabled": "false",
		"database.include.list":      database,
	}
)

func drainDebezium(ctx context.Context, t *trial) (result, error) {
	if _, err := testbed.InstallDebezium(ctx); err != nil { // so that installing is not taken for start-up
		return result{}, err
	}
	// One partition each gives the producer its largest batches.
	var topics []string
	for table := range tables {
		topics = append(topics, t.namespace+"."+tableName(table))
	}
	if _, err := kadm.NewClient(t.broker.client).CreateTopics(ctx, 1, 1, nil, topics...); err != nil {
		return result{}, err
	}
	settings, from := maps.Clone(debeziumConnector), firstBinlog
	if t.source.isSnapshot() { // whose rows are streamed from the server by default
		settings["snapshot.max.threads"], from = strconv.Itoa(runtime.NumCPU()), ""
	}

	clock := t.newStopwatch()
	worker, err := testbed.StartDebezium(ctx, testbed.DebeziumOptions{Dir: t.dir, Broker: t.broker.Addr, JVM: debeziumJVM, Worker: debeziumWorker})
	if err != nil {
		return result{}, err
	}
	defer worker.Kill()
	if err := worker.Connect(ctx, t.namespace, t.source.MySQL, from, settings); err != nil {
		return result{}, worker.Explain(err)
	}
	clock.watch(debeziumSide, worker.Process)
	r, err := clock.run(ctx, t.broker.endOffsets(topics...))
	if err != nil {
		return result{}, err
	}
	return r, t.broker.expectRecords(ctx, t.source.binlog.Changes, topics...)
}
