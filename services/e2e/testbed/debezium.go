package testbed

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"path/filepath"
	"strconv"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

// DebeziumVersion is the version of the peer.
const DebeziumVersion = "3.7.1.Final"

// InstallDebezium returns the class path of Kafka Connect with Debezium, or ErrNoJava.
func InstallDebezium(ctx context.Context) (string, error) {
	return InstallJars(ctx, "debezium-"+DebeziumVersion,
		"org.apache.kafka:connect-runtime:"+KafkaVersion, "io.debezium:debezium-connector-mysql:"+DebeziumVersion)
}

// DebeziumOptions says how to run Kafka Connect.
type DebeziumOptions struct {
	Dir, Broker string
	JVM         []string
	// Worker adds to the worker's settings, which are for JSON without schemas.
	Worker map[string]string
}

// Debezium is a standalone Kafka Connect.
type Debezium struct {
	*Process

	dir, addr string
}

// StartDebezium starts a worker with no connector.
func StartDebezium(ctx context.Context, o DebeziumOptions) (*Debezium, error) {
	classPath, err := InstallDebezium(ctx)
	if err != nil {
		return nil, err
	}
	d := &Debezium{dir: o.Dir}
	if d.addr, err = FreeAddr(); err != nil {
		return nil, err
	}
	properties := filepath.Join(o.Dir, "worker.properties")
	err = WriteProperties(properties, map[string]string{
		"bootstrap.servers":              o.Broker,
		"listeners":                      "http://" + d.addr,
		"offset.storage.file.filename":   filepath.Join(o.Dir, "offsets"),
		"plugin.discovery":               "service_load",
		"key.converter":                  "org.apache.kafka.connect.json.JsonConverter",
		"value.converter":                "org.apache.kafka.connect.json.JsonConverter",
		"key.converter.schemas.enable":   "false",
		"value.converter.schemas.enable": "false",
		"topic.tracking.enable":          "false",
	}, o.Worker)
	if err != nil {
		return nil, err
	}
	d.Process, err = StartServer(ctx, ProcessOptions{
		Path:    "java",
		Args:    append(JavaArgs(classPath, o.JVM...), "org.apache.kafka.connect.cli.ConnectStandalone", properties),
		LogFile: filepath.Join(o.Dir, "connect.log"),
	}, func(ctx context.Context) error { return d.call(ctx, http.MethodGet, "/health", nil) })
	return d, err
}

// Connect starts a connector whose topics begin with name. It takes the tables'
// definitions from the server and reads from the start of a log file or, with no
// file, takes a snapshot.
func (d *Debezium) Connect(ctx context.Context, name string, server *MySQL, file string, settings map[string]string) error {
	type object = map[string]any
	config := map[string]string{
		"connector.class":                       "io.debezium.connector.mysql.MySqlConnector",
		"topic.prefix":                          name,
		"database.hostname":                     "127.0.0.1",
		"database.port":                         strconv.Itoa(server.Port),
		"database.user":                         CaptureUser,
		"database.password":                     server.CapturePassword,
		"database.server.id":                    "1",
		"database.ssl.mode":                     "disabled",
		"driver.allowPublicKeyRetrieval":        "true",
		"include.schema.changes":                "false",
		"extended.headers.enabled":              "false",
		"snapshot.locking.mode":                 "none",
		"schema.history.internal":               "io.debezium.storage.file.history.FileSchemaHistory",
		"schema.history.internal.file.filename": filepath.Join(d.dir, name+"-schema-history"),
	}
	maps.Copy(config, settings)
	if file == "" {
		return d.call(ctx, http.MethodPost, "/connectors", object{"name": name, "config": config})
	}
	config["snapshot.mode"] = "recovery"
	if err := d.call(ctx, http.MethodPost, "/connectors", object{"name": name, "config": config, "initial_state": "STOPPED"}); err != nil {
		return err
	}
	start := object{"partition": object{"server": name}, "offset": object{"file": file, "pos": 4}}
	if err := d.call(ctx, http.MethodPatch, "/connectors/"+name+"/offsets", object{"offsets": []object{start}}); err != nil {
		return err
	}
	return d.call(ctx, http.MethodPut, "/connectors/"+name+"/resume", nil)
}

func (d *Debezium) call(ctx context.Context, method, path string, body any) error {
	var encoded []byte
	if body != nil {
		var err error
		if encoded, err = json.Marshal(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+d.addr+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	_, err = host.Fetch(request)
	return err
}
