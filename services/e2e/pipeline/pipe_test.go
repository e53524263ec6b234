package pipeline_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
)

var pipeCount atomic.Int64

// pipe is one deployment. Its name is that of its namespace, of its MySQL
// database and of its ClickHouse database.
type pipe struct {
	t          *testing.T
	name       string
	namespace  topic.Namespace
	source     string
	mysql      *testbed.MySQL
	kafka      *testbed.Kafka
	clickhouse *testbed.ClickHouse
}

func newPipe(t *testing.T, mysql *testbed.MySQL) *pipe {
	t.Helper()
	name := fmt.Sprintf("p%03d", pipeCount.Add(1))
	p := &pipe{t: t, name: name, namespace: topic.Namespace(name), source: "main", mysql: mysql, kafka: sharedKafka, clickhouse: sharedClickHouse}
	p.execIn("", "CREATE DATABASE "+name)
	return p
}

// exec runs a script on one connection, in the pipe's database.
func (p *pipe) exec(script string) {
	p.t.Helper()
	p.execIn(p.name, script)
}

func (p *pipe) execIn(database, script string) {
	p.t.Helper()
	must(p.t, p.mysql.RunScript(p.t.Context(), strings.NewReader(script), "--database="+database))
}

func (p *pipe) kafkaArgs() []string { return []string{"--kafka", p.kafka.Addr, "--namespace", p.name} }

// captureArgs selects the pipe's database, and any that begin with its name. A
// later --start overrides this one.
func (p *pipe) captureArgs(more ...string) []string {
	return append(append(p.kafkaArgs(), "--source", p.mysql.SourceURL(), "--include", p.name+"*.*", "--start", "latest"), more...)
}

func (p *pipe) launch(command string, args ...string) *testbed.Service {
	p.t.Helper()
	return p.launchWith(nil, command, args...)
}

func (p *pipe) launchWith(env []string, command string, args ...string) *testbed.Service {
	p.t.Helper()
	service, err := testbed.StartServiceWithEnv(filepath.Join(p.t.TempDir(), command+".log"), env, append([]string{command}, args...)...)
	must(p.t, err)
	p.t.Cleanup(func() {
		service.Kill()
		log := service.Log()
		if strings.Contains(log, p.mysql.CapturePassword) || strings.Contains(log, p.clickhouse.Password) {
			p.t.Errorf("the log of %s holds a password", command)
		}
		if p.t.Failed() {
			p.t.Logf("%s wrote:\n%s", command, log[max(0, len(log)-3000):])
		}
	})
	return service
}

func (p *pipe) ready(service *testbed.Service) *testbed.Service {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	must(p.t, service.AwaitReady(ctx))
	return service
}

func (p *pipe) launchCapture(more ...string) *testbed.Service {
	p.t.Helper()
	return p.launch("capture", p.captureArgs(more...)...)
}

func (p *pipe) launchLoader(more ...string) *testbed.Service {
	p.t.Helper()
	return p.launch("loader", append(append(p.kafkaArgs(), "--clickhouse", p.clickhouse.URL(p.name)), more...)...)
}

func (p *pipe) capture(more ...string) *testbed.Service {
	p.t.Helper()
	return p.ready(p.launchCapture(more...))
}

func (p *pipe) loader(more ...string) *testbed.Service {
	p.t.Helper()
	return p.ready(p.launchLoader(more...))
}

// expectStop waits for a service to fail, and returns its log.
func (p *pipe) expectStop(service *testbed.Service, phrases ...string) string {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	code, err := service.Wait(ctx)
	must(p.t, err)
	if code != 1 {
		p.t.Fatalf("the exit code is %d, want 1", code)
	}
	expectPhrases(p.t, service.Log(), phrases...)
	return service.Log()
}

func expectPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is not in:\n%s", phrase, text)
		}
	}
}

// query runs a statement in ClickHouse, where @ stands for the pipe's database.
func (p *pipe) query(statement string) string {
	p.t.Helper()
	result, err := p.clickhouse.Query(p.t.Context(), strings.ReplaceAll(statement, "@", p.name))
	must(p.t, err)
	return result
}

func (p *pipe) expectQuery(statement, want string) {
	p.t.Helper()
	if got := p.query(statement); got != want {
		p.t.Errorf("%s\ngives %q\n want %q", statement, got, want)
	}
}

func (p *pipe) awaitQuery(statement, want string) {
	p.t.Helper()
	eventually(p.t, func() error {
		if got := p.query(statement); got != want {
			return fmt.Errorf("%s\ngives %q\n want %q", statement, got, want)
		}
		return nil
	})
}

func (p *pipe) connection() []kgo.Opt { return []kgo.Opt{kgo.SeedBrokers(p.kafka.Addr)} }

func (p *pipe) client(more ...kgo.Opt) *kgo.Client {
	p.t.Helper()
	client, err := kgo.NewClient(append(p.connection(), more...)...)
	must(p.t, err)
	p.t.Cleanup(client.Close)
	return client
}

func (p *pipe) admin() *kadm.Client { return kadm.NewClient(p.client()) }

// runCommand runs tidemark to its end, and returns all it printed and its exit code.
func runCommand(t *testing.T, env []string, args ...string) (string, int) {
	t.Helper()
	binary, err := testbed.Binary()
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var out bytes.Buffer
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = t.TempDir(), append([]string{"HOME=" + os.Getenv("HOME")}, env...), &out, &out
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		must(t, err)
	}
	return out.String(), cmd.ProcessState.ExitCode()
}

func (p *pipe) setTopic(name, setting, value string) {
	p.t.Helper()
	admin := p.admin()
	answers, err := admin.AlterTopicConfigs(p.t.Context(), []kadm.AlterConfig{{Name: setting, Value: &value}}, name)
	must(p.t, err)
	must(p.t, answers[0].Err)
	eventually(p.t, func() error {
		t, err := kafka.Describe(p.t.Context(), p.client(), name)
		if err == nil && t.Settings[setting] != value {
			return fmt.Errorf("%s is still %s", setting, t.Settings[setting])
		}
		return err
	})
}
