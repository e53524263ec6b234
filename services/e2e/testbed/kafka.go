package testbed

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

// KafkaVersion is the version of Apache Kafka that StartKafka runs.
const KafkaVersion = "4.4.0"

// KafkaOptions configures StartKafka.
type KafkaOptions struct {
	Dir string
	// Properties are further settings of the real broker. They override the defaults.
	Properties map[string]string
}

// Kafka is one Apache Kafka broker, or the embedded one where that cannot run.
type Kafka struct {
	Addr string
	// Embedded says that this is not Apache Kafka, and so no evidence about
	// fencing, crashes or speed.
	Embedded bool
	// Process is the current JVM, to signal or measure. It is nil when Embedded.
	Process *Process

	dir      string
	command  ProcessOptions
	fallback *embedded.Kafka
}

// StartKafka starts a broker and waits until it serves. Without Java or Maven it
// says so and starts the embedded broker, unless the variable CI is set.
func StartKafka(ctx context.Context, options KafkaOptions) (*Kafka, error) {
	dir, err := serverDir(options.Dir)
	if err != nil {
		return nil, err
	}
	k := &Kafka{dir: dir}
	classPath, err := InstallJars(ctx, "kafka-"+KafkaVersion, "org.apache.kafka:kafka_2.13:"+KafkaVersion)
	switch {
	case errors.Is(err, ErrNoJava) && os.Getenv("CI") == "":
		notify("using the embedded broker instead of Apache Kafka: %v", err)
		k.Embedded, err = true, nil
	case err == nil:
		err = k.format(ctx, classPath, options.Properties)
	}
	if err == nil {
		err = k.Restart(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("start Kafka: %w", err)
	}
	return k, nil
}

func (k *Kafka) format(ctx context.Context, classPath string, overrides map[string]string) error {
	controller, err := FreeAddr()
	if err != nil {
		return err
	}
	if k.Addr, err = FreeAddr(); err != nil {
		return err
	}
	properties := filepath.Join(k.dir, "server.properties")
	err = WriteProperties(properties, map[string]string{
		"process.roles":             "broker,controller",
		"node.id":                   "1",
		"log.dirs":                  filepath.Join(k.dir, "log"),
		"listeners":                 "PLAINTEXT://" + k.Addr + ",CONTROLLER://" + controller,
		"advertised.listeners":      "PLAINTEXT://" + k.Addr,
		"controller.listener.names": "CONTROLLER",
		"controller.quorum.voters":  "1@" + controller,

		"group.initial.rebalance.delay.ms":         "0",
		"offsets.topic.num.partitions":             "2",
		"offsets.topic.replication.factor":         "1",
		"transaction.state.log.num.partitions":     "2",
		"transaction.state.log.replication.factor": "1",
		"transaction.state.log.min.isr":            "1",
	}, overrides)
	if err != nil {
		return err
	}
	k.command = ProcessOptions{
		Path:    "java",
		Args:    JavaArgs(classPath, "-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:MaxInlineLevel=15", "kafka.Kafka", properties),
		LogFile: filepath.Join(k.dir, "kafka.log"),
	}
	if host.Exists(filepath.Join(k.dir, "log", "meta.properties")) {
		return nil
	}
	clusterID := rand.Text()[:21] + "A" // 16 bytes in base64
	return host.Run(exec.CommandContext(ctx, "java", JavaArgs(classPath, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", properties)...))
}

// Restart starts the broker again on the same port and data, after a clean stop
// if it is running.
func (k *Kafka) Restart(ctx context.Context) error {
	if err := k.Stop(); err != nil {
		return err
	}
	if k.Embedded {
		broker, err := embedded.StartKafka(ctx, k.dir, nil)
		if err == nil {
			k.fallback, k.Addr = broker, broker.Addr
		}
		return err
	}
	process, err := StartServer(ctx, k.command, k.probe)
	if err == nil {
		k.Process = process
	}
	return err
}

// probe uses a new client each time, since a client backs off after failures.
func (k *Kafka) probe(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Addr), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	brokers, err := kadm.NewClient(client).ListBrokers(ctx)
	if err == nil && len(brokers) == 0 {
		return errors.New("the broker has not registered yet")
	}
	return err
}

// Stop shuts the broker down cleanly.
func (k *Kafka) Stop() error {
	if k.fallback != nil {
		return k.fallback.Close()
	}
	if k.Process != nil {
		k.Process.terminate() // a JVM never exits with 0 on SIGTERM
	}
	return nil
}

// Kill is kill -9. The embedded broker cannot survive that, and stops cleanly.
func (k *Kafka) Kill() {
	if k.Process != nil {
		k.Process.Kill()
	}
	_ = k.Stop()
}

// Close ends the broker at once.
func (k *Kafka) Close() { k.Kill() }
