package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
)

// revenue adds up new orders, a transaction at a time.
type revenue struct {
	consumer.Base
	open, total int64
}

func (r *revenue) Begin(context.Context, *consumer.Transaction) error {
	r.open = 0
	return nil
}

func (r *revenue) Insert(_ context.Context, c *change.Change, row consumer.Row) error {
	if c.Op == change.Snapshot {
		return nil
	}
	cents, err := row.Scaled("total", 2)
	r.open += cents
	return err
}

func (r *revenue) Commit(_ context.Context, tx *consumer.Transaction) error {
	r.total += r.open
	fmt.Println(r.total, "cents up to", tx.Position)
	return nil
}

func ExampleRunTransactions() {
	cfg := consumer.Config{Brokers: []string{"localhost:9092"}, Tables: []string{"shop.orders"}}
	if err := consumer.RunTransactions(context.Background(), cfg, new(revenue)); err != nil {
		log.Fatal(err)
	}
}

// counter counts each table's changes, a batch at a time.
type counter struct{ batch map[change.Name]int }

func (c *counter) Change(next *change.Change) error {
	c.batch[next.Table.Name]++
	return nil
}

func (c *counter) Reject(r *consumer.Rejection) error { return r.Reason }

func (c *counter) Seal() func(context.Context) error {
	sealed := c.batch
	c.batch = map[change.Name]int{}
	return func(context.Context) error {
		_, err := fmt.Println(sealed)
		return err
	}
}

func ExampleRun() {
	cfg := consumer.Config{Brokers: []string{"localhost:9092"}, Group: "counter"}
	if err := consumer.Run(context.Background(), cfg, &counter{map[change.Name]int{}}); err != nil {
		log.Fatal(err)
	}
}

// order returns a change as a plugin or a handler would be given it.
func order() *change.Change {
	name := change.Name{Database: "shop", Table: "orders"}
	table, _ := change.NewTable(change.Definition{Name: name, Shard: name, Columns: []change.Column{
		{Name: "total", Type: change.Decimal}, {Name: "coupon", Type: change.Int}, {Name: "shipped", Type: change.Date},
	}})
	c := &change.Change{Op: change.Insert, Table: table}
	c.After.AddValue([]byte("19.90"))
	c.After.AddNull()
	c.After.AddValue([]byte("0000-00-00"))
	return c
}

func ExampleRow() {
	row := consumer.After(order())
	fmt.Println(row.Scaled("total", 2))
	fmt.Println(consumer.OrNil(row.Int("coupon")))
	if _, err := row.Time("shipped"); errors.Is(err, consumer.ErrZeroDate) {
		fmt.Println(err)
	}
	// Output:
	// 1990 <nil>
	// <nil> <nil>
	// column "shipped" of shop.orders is the zero date
}
