package clients_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

var onlyFeeds = flag.String("feeds", "", "the only feeds to capture, with commas")

// feed is one capture of the workload. Its name is that of its namespace.
type feed struct {
	name, format string
	args         []string
	// small leaves Sakila out, where a feed differs from another only in a setting.
	small   bool
	dialect dialect
}

var (
	canalFeed  = &feed{name: "canal", format: "canal-json", dialect: canalText}
	strictFeed = &feed{name: "strict", format: "canal-json-strict", dialect: strictText,
		args: []string{"--canal-partition-hash", `.*\..*:$pk$`}}
	columnsFeed  = &feed{name: "columns", format: "canal-columns", dialect: canalText}
	debeziumFeed = &feed{name: "debezium", format: "debezium-json", dialect: debeziumText,
		args: []string{"--debezium", "decimal.handling.mode=string"}}
	avroFeed     = &feed{name: "avro", format: "avro", dialect: avroText}
	registryFeed = &feed{name: "registry", format: "avro", dialect: avroText}
	// wrappedFeed has the defaults of Debezium and of Kafka Connect.
	wrappedFeed = &feed{name: "wrapped", format: "debezium-json", dialect: preciseDebeziumText, small: true,
		args: []string{"--debezium", "schemas.enable=true"}}
	// ownTopicFeed gives shop.orders a topic to itself.
	ownTopicFeed = &feed{name: "own", format: "debezium-json", dialect: debeziumText, small: true,
		args: []string{"--debezium", "decimal.handling.mode=string", "--shards", "shop.orders=orders.orders"}}
)

// feeds returns those of some feeds that are captured, or all that are.
func feeds(some ...*feed) []*feed {
	if some == nil {
		some = []*feed{canalFeed, strictFeed, columnsFeed, debeziumFeed, avroFeed, registryFeed, wrappedFeed, ownTopicFeed}
	}
	return slices.DeleteFunc(some, func(f *feed) bool {
		return *onlyFeeds != "" && !slices.Contains(strings.Split(*onlyFeeds, ","), f.name)
	})
}

func (f *feed) namespace() topic.Namespace { return topic.Namespace(f.name) }

func (f *feed) topic(database string) string { return f.namespace().Data(database) }

func (f *feed) databases() []string {
	if f.small {
		return []string{"cases", "shop", "odd", "ddl", "last"}
	}
	return []string{"cases", "shop", "odd", "ddl", "last", "sakila"}
}

func connection(more ...kgo.Opt) []kgo.Opt { return append(more, kgo.SeedBrokers(kafka.Addr)) }

func (f *feed) start(ctx context.Context) (*testbed.Service, error) {
	client, err := kgo.NewClient(connection()...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	// Kafka's own limit on a record's size makes a row of 1.5 MB overflow.
	if _, err := kadm.NewClient(client).CreateTopic(ctx, 1, 1, nil, f.topic("odd")); err != nil {
		return nil, err
	}
	args := []string{"capture", "--kafka", kafka.Addr, "--namespace", f.name, "--source", mysql.SourceURL(), "--format", f.format, "--partitions", "3"}
	for _, database := range f.databases() {
		args = append(args, "--include", database+".*")
	}
	if f == registryFeed {
		args = append(args, "--schema-registry", registry.URL)
	}
	return testbed.StartService(filepath.Join(workDir, f.name+".log"), append(args, f.args...)...)
}

func (f *feed) awaitSnapshots(ctx context.Context, capture *testbed.Service) error {
	var tables float64
	if err := mysql.DB.QueryRowContext(ctx, "SELECT COUNT(*) FROM information_schema.tables WHERE table_type = 'BASE TABLE' AND FIND_IN_SET(table_schema, ?)",
		strings.Join(f.databases(), ",")).Scan(&tables); err != nil {
		return err
	}
	return capture.Await(ctx, func(ctx context.Context) error {
		done, err := capture.Metric(ctx, "tidemark_capture_snapshots_total")
		if err == nil && done < tables {
			return fmt.Errorf("%v of %v snapshots are done", done, tables)
		}
		return err
	})
}

// repeatOrders publishes rows that readers already hold, as healing may at any time.
func (f *feed) repeatOrders(ctx context.Context, _ *testbed.Service) error {
	binary, err := testbed.Binary()
	if err == nil {
		_, err = run(ctx, binary, "snapshot", "shop.orders", "--kafka", kafka.Addr, "--namespace", f.name)
	}
	return err
}

// finish waits for the workload's last change, and then leaves aborted records behind.
func (f *feed) finish(ctx context.Context, capture *testbed.Service) error {
	if err := awaitRecords(ctx, capture, f.topic("last"), 1); err != nil {
		return err
	}
	if err := capture.Stop(); err != nil {
		return err
	}
	orders := f.topic("shop")
	if f == ownTopicFeed {
		orders = f.topic("orders")
	}
	return abortCopies(ctx, f.topic("cases"), orders)
}

func awaitRecords(ctx context.Context, capture *testbed.Service, name string, want int) error {
	return capture.Await(ctx, func(ctx context.Context) error {
		records, err := committed(ctx, name)
		if err == nil && len(records) < want {
			return fmt.Errorf("%s has %d records of %d", name, len(records), want)
		}
		return err
	})
}

// committed returns a topic's records.
func committed(ctx context.Context, name string) (records []*kgo.Record, err error) {
	client, err := kgo.NewClient(connection()...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	topics, err := kadm.NewClient(client).ListTopics(ctx, name)
	if err := errors.Join(err, topics.Error()); err != nil {
		return nil, err
	}
	for partition := range topics[name].Partitions {
		start, end, err := consumer.Bounds(ctx, client, name, partition)
		if err == nil {
			err = consumer.Scan(ctx, connection(), consumer.Range{Topic: name, Partition: partition, Start: start, End: end}, func(r *kgo.Record) error {
				records = append(records, r)
				return nil
			})
		}
		if err != nil {
			return nil, err
		}
	}
	return records, nil
}

// abortCopies writes the topics' records again, last first, in a transaction that
// aborts. A reader without read_committed then fails its comparison.
func abortCopies(ctx context.Context, topics ...string) error {
	client, err := kgo.NewClient(connection(kgo.TransactionalID(topics[0]), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	if err != nil {
		return err
	}
	defer client.Close()
	var copies []*kgo.Record
	for _, name := range topics {
		records, err := committed(ctx, name)
		if err != nil {
			return err
		}
		for _, r := range slices.Backward(records) {
			copies = append(copies, &kgo.Record{Topic: name, Partition: r.Partition, Key: r.Key, Value: r.Value, Headers: r.Headers})
		}
	}
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	return errors.Join(client.ProduceSync(ctx, copies...).FirstErr(), client.EndTransaction(ctx, kgo.TryAbort))
}
