package main

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

const debeziumVersion = "3.7.1.Final"

// Debezium is tuned for throughput, and spared all work that is optional. It
// publishes at least once, without the transactions that Tidemark pays for.
var (
	debeziumJVM = []string{"-Xms3g", "-Xmx3g", "-Xmn2g", "-XX:+UseParallelGC"}

	debeziumWorker = map[string]string{
		"plugin.discovery":               "service_load",
		"key.converter":                  "org.apache.kafka.connect.json.JsonConverter",
		"value.converter":                "org.apache.kafka.connect.json.JsonConverter",
		"key.converter.schemas.enable":   "false",
		"value.converter.schemas.enable": "false",
		"topic.tracking.enable":          "false",
		"producer.compression.type":      "snappy",
		"producer.batch.size":            "1000000",
		"producer.linger.ms":             "50",
		"producer.buffer.memory":         strconv.Itoa(256 << 20),
	}

	debeziumConnector = map[string]string{
		"connector.class":            "io.debezium.connector.mysql.MySqlConnector",
		"max.batch.size":             "8192",
		"max.queue.size":             "32768",
		"poll.interval.ms":           "10",
		"tombstones.on.delete":       "false",
		"include.schema.changes":     "false",
		"extended.headers.enabled":   "false",
		"statistics.metrics.enabled": "false",

		"database.hostname":              "127.0.0.1",
		"database.user":                  testbed.CaptureUser,
		"database.server.id":             "1",
		"database.include.list":          database,
		"database.ssl.mode":              "disabled",
		"driver.allowPublicKeyRetrieval": "true",
		// Takes the tables' definitions from the server, then streams from the offset that we plant.
		"snapshot.mode":           "recovery",
		"snapshot.locking.mode":   "none",
		"schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
	}

	// debeziumSnapshot overrides those. Its rows are streamed from the server by default.
	debeziumSnapshot = map[string]string{
		"snapshot.mode":        "initial",
		"snapshot.max.threads": strconv.Itoa(runtime.NumCPU()),
	}
)

func drainDebezium(ctx context.Context, t *trial) (result, error) {
	classPath, err := testbed.InstallJars(ctx, "debezium-"+debeziumVersion,
		"org.apache.kafka:connect-runtime:"+testbed.KafkaVersion, "io.debezium:debezium-connector-mysql:"+debeziumVersion)
	if err != nil {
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

	clock := t.newStopwatch()
	worker, err := startConnect(ctx, t, classPath)
	if err != nil {
		return result{}, err
	}
	defer worker.Kill()
	if err := worker.startConnector(ctx, t); err != nil {
		return result{}, worker.Explain(err)
	}
	clock.watch(debeziumSide, worker.Process)
	r, err := clock.run(ctx, t.broker.endOffsets(topics...))
	if err != nil {
		return result{}, err
	}
	return r, t.broker.expectRecords(ctx, t.source.binlog.Changes, topics...)
}

// connectWorker is a standalone Kafka Connect.
type connectWorker struct {
	*testbed.Process

	addr string
}

func startConnect(ctx context.Context, t *trial, classPath string) (*connectWorker, error) {
	addr, err := testbed.FreeAddr()
	if err != nil {
		return nil, err
	}
	properties := filepath.Join(t.dir, "worker.properties")
	err = testbed.WriteProperties(properties, debeziumWorker, map[string]string{
		"bootstrap.servers":            t.broker.Addr,
		"listeners":                    "http://" + addr,
		"offset.storage.file.filename": filepath.Join(t.dir, "offsets"),
	})
	if err != nil {
		return nil, err
	}
	w := &connectWorker{addr: addr}
	w.Process, err = testbed.StartServer(ctx, testbed.ProcessOptions{
		Path:    "java",
		Args:    append(testbed.JavaArgs(classPath, debeziumJVM...), "org.apache.kafka.connect.cli.ConnectStandalone", properties),
		LogFile: filepath.Join(t.dir, "connect.log"),
	}, func(ctx context.Context) error { return w.call(ctx, http.MethodGet, "/health", nil) })
	return w, err
}

func (w *connectWorker) startConnector(ctx context.Context, t *trial) error {
	type object = map[string]any
	config := map[string]string{
		"topic.prefix":                          t.namespace,
		"database.port":                         strconv.Itoa(t.source.Port),
		"database.password":                     t.source.CapturePassword,
		"schema.history.internal.file.filename": filepath.Join(t.dir, "schema-history"),
	}
	maps.Copy(config, debeziumConnector)
	if t.source.isSnapshot() {
		maps.Copy(config, debeziumSnapshot)
		return w.call(ctx, http.MethodPost, "/connectors", object{"name": "bench", "config": config})
	}
	err := w.call(ctx, http.MethodPost, "/connectors", object{"name": "bench", "config": config, "initial_state": "STOPPED"})
	if err != nil {
		return err
	}
	start := object{"partition": object{"server": t.namespace}, "offset": object{"file": firstBinlog, "pos": 4}}
	if err := w.call(ctx, http.MethodPatch, "/connectors/bench/offsets", object{"offsets": []object{start}}); err != nil {
		return err
	}
	return w.call(ctx, http.MethodPut, "/connectors/bench/resume", nil)
}

func (w *connectWorker) call(ctx context.Context, method, path string, body any) error {
	var encoded []byte
	if body != nil {
		var err error
		if encoded, err = json.Marshal(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+w.addr+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	_, err = host.Fetch(request)
	return err
}
