package clients_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// reader runs an example with further arguments, and returns what it printed.
type reader func(ctx context.Context, args ...string) ([]byte, error)

func javaExample(t *testing.T) reader {
	t.Helper()
	classPath, err := testbed.InstallJarsOf(t.Context(), "example-java", example("java", "pom.xml"))
	need(t, err)
	return func(ctx context.Context, args ...string) ([]byte, error) {
		return runJava(ctx, classPath, example("java", "ReadAvro.java"),
			append(args, "--schemas="+avroFeed.namespace().Schemas(), "--registry="+registry.URL)...)
	}
}

func pythonExample(t *testing.T, script string, more ...string) reader {
	t.Helper()
	python, err := testbed.InstallPython(t.Context(), "example-python", example("python", "requirements.txt"))
	need(t, err)
	return func(ctx context.Context, args ...string) ([]byte, error) {
		return run(ctx, python, append(append([]string{"-B", example("python", script)}, more...), args...)...)
	}
}

func (r reader) read(t *testing.T, f *feed, group string, databases []string, args ...string) ([]seen, error) {
	t.Helper()
	var topics []string
	for _, name := range databases {
		topics = append(topics, f.topic(name))
	}
	output, err := r(t.Context(), append([]string{"--kafka=" + kafka.Addr, "--topic=" + strings.Join(topics, ","), "--group=" + group, "--exit-at-end"}, args...)...)
	return parseLines[seen](t, output), err
}

func (r reader) expectEverything(t *testing.T, f *feed) {
	t.Helper()
	w := published(t)
	changes, err := r.read(t, f, rand.Text(), w.compared(f))
	must(t, err)
	byDatabase := map[string][]seen{}
	for _, s := range changes {
		byDatabase[s.Database] = append(byDatabase[s.Database], s)
	}
	for _, name := range w.compared(f) {
		w.databases[name].expect(t, byDatabase[name], f.dialect)
	}
}

// expectPicks shows that --table passes over other tables, even their partial rows and stubs.
func (r reader) expectPicks(t *testing.T, f *feed) {
	t.Helper()
	odd, group := published(t).databases["odd"], rand.Text()
	changes, err := r.read(t, f, group, []string{"odd"}, "--table=sound")
	must(t, err)
	odd.only("sound").expect(t, changes, f.dialect)
	if left := unread(t, f.topic("odd"), group); len(left) > 0 {
		t.Errorf("the group would read %v again", left)
	}
}

// expectStops shows that an example stops at a stub and at a partial row, and would come back to them.
func (r reader) expectStops(t *testing.T, f *feed) {
	t.Helper()
	published(t)
	for table, kind := range map[string]string{"large": "OVERFLOW", "partial": "PARTIAL_INSERT"} {
		group := rand.Text()
		changes, err := r.read(t, f, group, []string{"odd"}, "--table="+table)
		if len(changes) > 0 || err == nil {
			t.Fatalf("the table %s gives %+v and the error %v", table, changes, err)
		}
		if !slices.ContainsFunc(unread(t, f.topic("odd"), group), func(id string) bool {
			return strings.Contains(err.Error(), "change "+id+" is "+kind+", not a whole row")
		}) {
			t.Errorf("no change that the group has yet to read is named in: %v", err)
		}
	}
}

// unread returns the changes that lie beyond a group's offset, in a topic of one partition.
func unread(t *testing.T, name, group string) (ids []string) {
	t.Helper()
	client, err := kgo.NewClient(connection()...)
	must(t, err)
	defer client.Close()
	offsets, err := kadm.NewClient(client).FetchOffsetsForTopics(t.Context(), group, name)
	must(t, err)
	records, err := committed(t.Context(), name)
	must(t, err)
	for _, r := range records {
		if r.Offset >= offsets[name][0].At {
			ids = append(ids, string(topic.Header(r, topic.HeaderID)))
		}
	}
	return ids
}

func TestApacheAvroForJava(t *testing.T) {
	t.Parallel()
	java := javaExample(t)
	for _, f := range feeds(avroFeed, registryFeed) {
		t.Run(f.name, func(t *testing.T) { java.expectEverything(t, f) })
	}
	for _, f := range feeds(avroFeed) {
		java.expectPicks(t, f)
		java.expectStops(t, f)
	}
}

func TestConfluentKafkaForPython(t *testing.T) {
	t.Parallel()
	for _, f := range feeds(canalFeed, registryFeed) {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			python := pythonExample(t, "read_json.py")
			if f == registryFeed {
				python = pythonExample(t, "read_avro.py", "--registry="+registry.URL)
			}
			python.expectEverything(t, f)
			python.expectPicks(t, f)
			python.expectStops(t, f)
		})
	}
}

// The guide's commands are run as it gives them, but for the broker and the namespace.
func TestTheGuidesKcatCommands(t *testing.T) {
	t.Parallel()
	needsKcat(t)
	published(t)
	commands := regexp.MustCompile(`(?m)^kcat .*$`).FindAllString(guide(t), -1)
	if len(commands) != 2 {
		t.Fatalf("the guide has %d commands", len(commands))
	}
	for _, f := range feeds(canalFeed) {
		var outputs [2][]byte
		var err error
		for i, command := range commands {
			outputs[i], err = run(t.Context(), "sh", "-c", strings.NewReplacer("localhost:9092", kafka.Addr, "cdc.shop", f.topic("shop")).Replace(command))
			must(t, err)
		}
		records, err := committed(t.Context(), f.topic("shop"))
		must(t, err)
		if n := bytes.Count(outputs[0], []byte("tidemark.id=main/")); n != len(records) {
			t.Errorf("the first command shows %d records of %d", n, len(records))
		}
		var customers []seen
		for line := range bytes.Lines(outputs[1]) {
			_, value, _ := bytes.Cut(line, []byte("\t"))
			customers = append(customers, parseLines[jsonMessage](t, value)[0].asCanal())
		}
		published(t).databases["shop"].only("customers").expect(t, customers, canalText)
	}
}
