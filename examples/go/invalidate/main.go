// Command invalidate deletes a Redis key when its row changes in MySQL.
//
//	REDIS_URL=redis://localhost:6379 invalidate -kafka localhost:9092 -tables 'shop.*'
//
// The key of the row 42 of shop.orders is cache:shop:orders:42. Each part is escaped as in
// a URL's query. Deleting a key twice does no harm, so the group keeps the position.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

// batchKeys bounds memory, whatever a transaction's size.
const batchKeys = 1000

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	brokers := flag.String("kafka", "localhost:9092", "brokers, with commas between them")
	namespace := flag.String("namespace", "cdc", "Tidemark's namespace")
	group := flag.String("group", "invalidate", "consumer group")
	tables := flag.String("tables", "*.*", "patterns of tables, with commas between them")
	prefix := flag.String("prefix", "cache", "the first part of every key")
	flag.Parse()
	options, err := redis.ParseURL(os.Getenv("REDIS_URL"))
	if err != nil { // which would quote the password
		return errors.New("set REDIS_URL to a URL such as redis://localhost:6379")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return consumer.RunTransactions(ctx, consumer.Config{
		Brokers: strings.Split(*brokers, ","), Namespace: topic.Namespace(*namespace), Group: *group, Tables: strings.Split(*tables, ","),
		AcceptTorn: true, // MySQL has committed these rows too
	}, &invalidator{redis: redis.NewClient(options), prefix: *prefix})
}

type invalidator struct {
	consumer.Base
	redis  *redis.Client
	prefix string
	keys   []string
}

func (v *invalidator) Init(ctx context.Context) error { return v.redis.Ping(ctx).Err() }
func (v *invalidator) Close(context.Context) error    { return v.redis.Close() }

// Insert matters too, as a cache may remember that a row is not there.
func (v *invalidator) Insert(ctx context.Context, c *change.Change, row consumer.Row) error {
	key := v.scope(c.Table.Name)
	for _, column := range c.Table.Key {
		text, err := row.Text(c.Table.Columns[column].Name)
		if errors.Is(err, consumer.ErrAbsent) {
			return v.Notice(ctx, c) // it could be any row
		} else if err != nil {
			return err
		}
		key += ":" + url.QueryEscape(text)
	}
	return v.add(ctx, key)
}

func (v *invalidator) Update(ctx context.Context, c *change.Change, before, _ consumer.Row) error {
	return v.Insert(ctx, c, before)
}

func (v *invalidator) Delete(ctx context.Context, c *change.Change, row consumer.Row) error {
	return v.Insert(ctx, c, row)
}

// Notice deletes all keys of the table, the database or the source, whose rows may have changed unseen.
func (v *invalidator) Notice(ctx context.Context, c *change.Change) error {
	keys := v.redis.Scan(ctx, 0, v.scope(c.Table.Name)+":*", batchKeys).Iterator()
	for keys.Next(ctx) {
		if err := v.add(ctx, keys.Val()); err != nil {
			return err
		}
	}
	return errors.Join(keys.Err(), v.add(ctx, v.scope(c.Table.Name)))
}

func (v *invalidator) Commit(ctx context.Context, _ *consumer.Transaction) error { return v.flush(ctx) }

func (v *invalidator) Rollback(context.Context, *consumer.Transaction) error {
	v.keys = v.keys[:0]
	return nil
}

// scope returns what the keys of a table, a database or a source begin with. It is
// itself the key of a table that has no primary key.
func (v *invalidator) scope(name change.Name) string {
	scope := url.QueryEscape(v.prefix)
	for _, part := range []string{name.Database, name.Table} {
		if part != "" {
			scope += ":" + url.QueryEscape(part)
		}
	}
	return scope
}

// add may delete before Commit, since MySQL has committed already.
func (v *invalidator) add(ctx context.Context, key string) error {
	if v.keys = append(v.keys, key); len(v.keys) < batchKeys {
		return nil
	}
	return v.flush(ctx)
}

func (v *invalidator) flush(ctx context.Context) error {
	if len(v.keys) == 0 {
		return nil
	}
	err := v.redis.Unlink(ctx, v.keys...).Err()
	v.keys = v.keys[:0]
	return err
}
