package canal_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// destination is one instance of Canal, as CanalServer.java reads it. It writes to
// the topic with its name.
type destination struct {
	Name          string `json:"name"`
	Port          int    `json:"port"`
	User          string `json:"user"`
	Password      string `json:"password"`
	Filter        string `json:"filter"`
	Position      string `json:"position"`
	GTID          bool   `json:"gtid"`
	Partitions    int    `json:"partitions"`
	PartitionHash string `json:"partitionHash"`
	StallAt       string `json:"stallAt"`
	StallAfter    int    `json:"stallAfter"`

	server *testbed.MySQL
	// start is Position as Tidemark takes it.
	start string
}

// newDestination follows the databases whose names begin with its own, from now on.
func newDestination(t *testing.T, name string, server *testbed.MySQL, gtid bool, partitionHash string) *destination {
	t.Helper()
	var file, gtids, ignored string
	var offset uint64
	must(t, server.DB.QueryRowContext(t.Context(), "SHOW MASTER STATUS").Scan(&file, &offset, &ignored, &ignored, &gtids))
	position := fmt.Sprintf(`{"journalName":%q,"position":%d}`, file, offset)
	if gtid {
		position = fmt.Sprintf(`{"gtid":%q}`, gtids)
	}
	return &destination{
		Name: name, Port: server.Port, User: "canal", Password: server.CapturePassword, Filter: name + `.*\..*`, Position: position, GTID: gtid,
		Partitions: partitions, PartitionHash: partitionHash, server: server, start: fmt.Sprintf("%s:%d", file, offset),
	}
}

// canal is a running Canal. Each destination has its meta.dat in a folder of dir.
type canal struct {
	*testbed.Process
	dir string
}

func startCanal(t *testing.T, zone string, databaseHash bool, destinations ...*destination) *canal {
	t.Helper()
	dir := t.TempDir()
	config, err := json.Marshal(map[string]any{"kafka": sharedKafka.Addr, "dir": dir, "databaseHash": databaseHash, "destinations": destinations})
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
	for _, d := range destinations {
		_, err := kadm.NewClient(newClient(t)).CreateTopic(t.Context(), partitions, 1, nil, d.Name)
		must(t, err)
	}
	process, err := testbed.StartProcess(testbed.ProcessOptions{Path: "java", LogFile: filepath.Join(dir, "canal.log"), Args: testbed.JavaArgs(canalClassPath,
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8", "-Duser.timezone="+zone, "-Dlogback.configurationFile=testdata/logback.xml",
		"testdata/CanalServer.java", filepath.Join(dir, "config.json"))})
	must(t, err)
	endWithTest(t, "Canal", process)
	return &canal{process, dir}
}

// await fails early if Canal exits.
func (c *canal) await(t *testing.T, try func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	must(t, c.Await(ctx, func(context.Context) error { return try() }))
}

func endWithTest(t *testing.T, name string, process *testbed.Process) {
	t.Cleanup(func() {
		if process.Kill(); t.Failed() {
			log := process.Log()
			t.Logf("%s wrote:\n%s", name, log[max(0, len(log)-3000):])
		}
	})
}

// arguments are those of a command that takes the place of the destination, in a
// namespace of its own. settings are further lines of its file.
func (d *destination) arguments(t *testing.T, command, namespace, start, settings string) []string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tidemark.yaml")
	must(t, os.WriteFile(path, fmt.Appendf(nil, `
source: %s
kafka: %s
include: [%s*.*]
format: canal-json-strict
partitions: %d
canal-partition-hash: '%s'
%s`, d.server.SourceURL(), sharedKafka.Addr, d.Name, partitions, d.PartitionHash, settings), 0o600))
	return []string{command, "--config", path, "--namespace", namespace, "--start", start}
}

func (d *destination) launchCapture(t *testing.T, namespace, start, settings string) *testbed.Service {
	t.Helper()
	service, err := testbed.StartService(filepath.Join(t.TempDir(), "capture.log"), d.arguments(t, "capture", namespace, start, settings)...)
	must(t, err)
	endWithTest(t, "capture", service.Process)
	return service
}

func newClient(t *testing.T, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(sharedKafka.Addr))...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

// message is a flat message, as a consumer of Canal's would read it.
type message struct {
	Data, Old                  []oracle.Row
	Database, Table, Type, SQL string
	IsDdl                      bool
	record                     *kgo.Record
}

// readTopics returns the committed messages of the topics whose names match, each partition's in order.
func readTopics(t *testing.T, match func(topic string) bool) (messages []message) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	client := newClient(t, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(50*time.Millisecond))
	defer client.Close()
	topics, err := kadm.NewClient(client).ListTopics(ctx)
	must(t, err)
	names := slices.DeleteFunc(topics.Names(), func(name string) bool { return !match(name) })
	if len(names) == 0 {
		return nil
	}
	ends, err := kadm.NewClient(client).ListCommittedOffsets(ctx, names...)
	must(t, err)
	unread := 0
	ends.Each(func(end kadm.ListedOffset) {
		if end.Offset > 0 {
			unread++
			client.AddConsumePartitions(map[string]map[int32]kgo.Offset{end.Topic: {end.Partition: kgo.NewOffset().AtStart()}})
		}
	})
	for unread > 0 {
		fetches := client.PollFetches(ctx)
		must(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			end := ends[r.Topic][r.Partition].Offset
			if r.Offset == end-1 {
				unread--
			}
			if r.Offset < end && !r.Attrs.IsControl() {
				m := message{record: r}
				must(t, json.Unmarshal(r.Value, &m))
				messages = append(messages, m)
			}
		}
	}
	return messages
}

func (d *destination) isTopic(name string) bool { return name == d.Name }

func dataTopicsOf(namespace string) func(string) bool {
	return func(name string) bool { return strings.HasPrefix(name, namespace+".") }
}
