package pipeline_test

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// avroRecord is a record without its frame, and the schema that the frame names.
type avroRecord struct {
	schema       string
	body         []byte
	singleObject bool

	Table    string `avro:"table"`
	Op       string `avro:"op"`
	Tidemark struct {
		GSN int64 `avro:"gsn"`
	} `avro:"tidemark"`
}

func startRegistry(t *testing.T, options ...srfake.Option) *testbed.Registry {
	registry := testbed.StartRegistry(options...)
	t.Cleanup(registry.Close)
	return registry
}

func registryClient(t *testing.T, url string) *sr.Client {
	client, err := sr.NewClient(sr.URLs(url))
	must(t, err)
	return client
}

// avroRecords reads the pipe's data topic as the manual says, in the order of gsn.
// It also returns the number of Avro schemas in Kafka, and fails if one is repeated.
func (p *pipe) avroRecords(registryURL string) (all []avroRecord, schemasInKafka int) {
	p.t.Helper()
	p.awaitCapture()
	client, inKafka, registry := p.client(), map[string]string{}, registryClient(p.t, registryURL)
	must(p.t, p.scan(client, p.namespace.Schemas(), 0, func(r *kgo.Record) error {
		if fingerprint, isAvro := strings.CutPrefix(string(r.Key), "avro/"); isAvro && inKafka[fingerprint] != "" {
			return fmt.Errorf("%s is in Kafka twice", r.Key)
		} else if isAvro {
			inKafka[fingerprint] = string(r.Value)
		}
		return nil
	}))
	read := func(r *kgo.Record) (err error) {
		record := avroRecord{singleObject: r.Value[0] == 0xC3}
		if record.singleObject {
			record.schema, record.body = inKafka[hex.EncodeToString(r.Value[2:10])], r.Value[10:]
		} else {
			var found sr.Schema
			found, err = registry.SchemaByID(p.t.Context(), int(binary.BigEndian.Uint32(r.Value[1:])))
			record.schema, record.body = found.Schema, r.Value[5:]
		}
		schema, parseErr := avro.ParseWithCache(record.schema, "", new(avro.SchemaCache))
		if err = cmp.Or(err, parseErr); err == nil {
			err = avro.Unmarshal(schema, record.body, &record)
		}
		all = append(all, record)
		return err
	}
	for partition := range int32(4) {
		must(p.t, p.scan(client, p.namespace.Data(p.name), partition, read))
	}
	slices.SortFunc(all, func(a, b avroRecord) int { return cmp.Compare(a.Tidemark.GSN, b.Tidemark.GSN) })
	return all, len(inKafka)
}

// expectHistoryOfMySQL checks that history has each change once, and replays to what MySQL has.
func (p *pipe) expectHistoryOfMySQL() {
	p.t.Helper()
	total := last(p.awaitCapture()).GetGsn()
	p.awaitQuery("SELECT count(), uniqExact(gsn) FROM @.history", fmt.Sprint(total, "\t", total))
	var replay oracle.Replay
	for line := range strings.Lines(p.query("SELECT op, shard_table AS table, before, after FROM @.history ORDER BY gsn FORMAT JSONEachRow")) {
		var row stored
		must(p.t, json.Unmarshal([]byte(line), &row))
		must(p.t, replayStored(&replay, row))
	}
	want, err := oracle.Select(p.t.Context(), p.mysql.DB, p.name)
	must(p.t, err)
	if diff := oracle.Diff(want, replay.Tables()); diff != "" {
		p.t.Errorf("history differs from MySQL:\n%s", diff)
	}
}

func TestAvroMovesBetweenItsFramingsAndPublishesEachSchemaOnce(t *testing.T) {
	t.Parallel()
	p, registry := newPipe(t, sharedMySQL), startRegistry(t)
	p.loader()
	for round, url := range []string{"", "", registry.URL, ""} {
		capture := p.capture("--format", "avro", "--shards", "auto", "--schema-registry", url)
		p.exec(fmt.Sprintf(`SET sql_mode = ''; CREATE TABLE IF NOT EXISTS t_0 (id BIGINT UNSIGNED PRIMARY KEY, d DATE, price DECIMAL(6,2));
			CREATE TABLE IF NOT EXISTS t_1 LIKE t_0; CREATE TABLE IF NOT EXISTS u (id INT PRIMARY KEY);
			INSERT INTO t_0 VALUES (~%d, '0000-00-00', -1.5); INSERT INTO t_1 VALUES (%[1]d, '2027-01-04', NULL); INSERT INTO u VALUES (%[1]d)`, round))
		p.awaitCapture()
		capture.Kill()
	}
	p.capture("--format", "avro", "--shards", "auto")
	records, inKafka := p.avroRecords(registry.URL)
	if len(records) != 12 || inKafka != 2 || registry.Registrations.Load() != 2 {
		t.Fatalf("there are %d records, %d schemas in Kafka and %d registrations", len(records), inKafka, registry.Registrations.Load())
	}
	for i, r := range records {
		if r.singleObject != (i/3 != 2) || r.Table != []string{"t_0", "t_1", "u"}[i%3] || r.Op != "INSERT" {
			t.Errorf("record %d is %+v", i, r)
		}
	}
	subjects, err := registryClient(t, registry.URL).Subjects(t.Context())
	prefix := p.namespace.Data(p.name) + "-tidemark." + p.name
	if slices.Sort(subjects); err != nil || !slices.Equal(subjects, []string{prefix + ".t.Change", prefix + ".u.Change"}) {
		t.Errorf("the subjects are %q: %v", subjects, err)
	}
	p.expectHistoryOfMySQL()
}

func TestCaptureWaitsForARegistryThatIsDown(t *testing.T) {
	t.Parallel()
	p, registry := newPipe(t, sharedMySQL), startRegistry(t)
	awaitComplaint := func(capture *testbed.Service) {
		t.Helper()
		eventually(t, func() error {
			if _, err := capture.Get(t.Context(), "/readyz"); !strings.Contains(fmt.Sprint(err), "waiting for the registry") {
				return fmt.Errorf("the health is %w", err)
			}
			return nil
		})
		expectPhrases(t, capture.Log(), registry.URL, "503 Service Unavailable", "start the registry")
	}
	registry.Down.Store(true)
	capture := p.launchCapture("--format", "avro", "--schema-registry", registry.URL)
	p.loader()
	awaitComplaint(capture)
	registry.Down.Store(false)
	p.ready(capture)
	p.exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	p.awaitCapture()

	registry.Down.Store(true)
	p.exec("INSERT INTO t VALUES (2)")
	p.awaitCapture() // a schema that it has registered needs no registry
	p.exec("INSERT INTO t VALUES (3); CREATE TABLE u (id INT PRIMARY KEY); INSERT INTO u VALUES (4); DELETE FROM t WHERE id = 1")
	awaitComplaint(capture)
	registry.Down.Store(false)
	if records, _ := p.avroRecords(registry.URL); len(records) != 5 || registry.Registrations.Load() != 2 {
		t.Errorf("there are %d records and %d registrations", len(records), registry.Registrations.Load())
	}
	p.ready(capture)
	p.expectHistoryOfMySQL()
}

func TestManyTablesAreRegisteredSideBySide(t *testing.T) {
	t.Parallel()
	const tables, alone = 70, 60
	p, registry := newPipe(t, sharedMySQL), startRegistry(t)
	var waiting atomic.Int32
	overlapped := make(chan struct{})
	overlap := sync.OnceFunc(func() { close(overlapped) })
	registry.OnRegister = func() {
		if waiting.Add(1) > 1 {
			overlap()
		}
		defer waiting.Add(-1)
		if registry.Registrations.Load() > alone {
			select {
			case <-overlapped:
			case <-time.After(time.Second):
			}
		}
	}
	var creates, inserts string
	for i := range tables {
		creates, inserts = creates+fmt.Sprintf("CREATE TABLE t%d (id INT PRIMARY KEY);", i), inserts+fmt.Sprintf("INSERT INTO t%d VALUES (1);", i)
	}
	p.exec(creates)
	p.capture("--format", "avro", "--schema-registry", registry.URL)
	p.exec("BEGIN;" + inserts + "COMMIT") // one batch, and so one encoder
	if records, _ := p.avroRecords(registry.URL); len(records) != tables || registry.Registrations.Load() != tables {
		t.Errorf("there are %d records and %d registrations", len(records), registry.Registrations.Load())
	}
	select {
	case <-overlapped:
	default:
		t.Error("the tables were registered one at a time")
	}
}

func TestASlowRegistryHoldsUpNoEarlierChange(t *testing.T) {
	t.Parallel()
	const rows = 20_000
	p, registry := newPipe(t, sharedMySQL), startRegistry(t)
	answer := make(chan struct{})
	release := sync.OnceFunc(func() { close(answer) })
	defer release()
	registry.OnRegister = func() {
		if registry.Registrations.Load() > 1 {
			<-answer
		}
	}
	capture := p.capture("--format", "avro", "--schema-registry", registry.URL)
	p.exec("CREATE TABLE t (id INT PRIMARY KEY, v TEXT); CREATE TABLE u (id INT PRIMARY KEY); INSERT INTO t VALUES (0, '')")
	before := last(p.awaitCapture()).GetGsn()
	p.exec(fmt.Sprintf(`SET cte_max_recursion_depth = %d; BEGIN;
		INSERT INTO t WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %[1]d) SELECT i, REPEAT('x', 300) FROM n;
		INSERT INTO u VALUES (1); COMMIT`, rows))
	p.awaitCheckpoint(func(cp *tidemarkv1.Checkpoint) bool { return cp.GetGsn() > before })
	release()
	if after := last(p.awaitCapture()).GetGsn(); after != before+rows+1 {
		t.Errorf("the stream went from %d to %d, and capture wrote:\n%s", before, after, capture.Log())
	}
}

func TestAWrongRegistryIsNamedByCheckAndByCapture(t *testing.T) {
	t.Parallel()
	const secret = "s3cr#t/p@ss"
	p := newPipe(t, sharedMySQL)
	p.exec("CREATE TABLE t (id INT PRIMARY KEY)")
	registry := startRegistry(t, srfake.WithAuth("Basic "+base64.StdEncoding.EncodeToString([]byte("cdc:"+secret))))
	url := strings.Replace(registry.URL, "://", "://cdc@", 1)
	closed, err := testbed.FreeAddr()
	must(t, err)
	expect := func(command []string, url, password string, wantCode int, want string) {
		t.Helper()
		out, code := runCommand(t, []string{"TIDEMARK_SCHEMA_REGISTRY_PASSWORD=" + password}, append(command, p.captureArgs("--schema-registry", url)...)...)
		if code != wantCode || !strings.Contains(out, want) || strings.Contains(out, secret) {
			t.Errorf("want %q and the exit code %d, got %d and:\n%s", want, wantCode, code, out)
		}
	}
	check, capture := []string{"check", "--format", "avro"}, []string{"capture", "--format", "avro", "--listen", "127.0.0.1:0"}
	expect(check, url, secret, 0, registry.URL)
	expect([]string{"check"}, url, secret, 1, "no database has the format avro")
	expect(check, "http://cdc@"+closed, secret, 1, "connection refused")
	for _, command := range [][]string{check, capture} {
		expect(command, url, secret+"x", 1, "schema-registry-password")
		expect(command, url+"/ui", secret, 1, "the root of a Confluent-compatible API")
		expect(command, "cdc:"+secret+"@"+closed, "", 1, "schema-registry must look like https://")
	}
}
