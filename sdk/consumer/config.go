package consumer

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

// Config says what to read. Only Brokers is required.
type Config struct {
	// Brokers are host:port addresses. They may be given in Connection instead.
	Brokers []string
	// Connection holds further options of the Kafka client, such as TLS and SASL.
	Connection []kgo.Opt
	// Namespace is topic.DefaultNamespace when empty.
	Namespace topic.Namespace
	// Tables are patterns of logical names, such as "shop.orders" or "shop.*". When empty,
	// all are read. Notices about their databases and about a whole source come too.
	Tables []string
	// Topics to read. When empty, every data and notices topic of the namespace
	// is read, also those that appear later.
	Topics []string
	// Group is the consumer group. Without one, this consumer reads everything
	// and stores no offsets.
	Group string
	// Since passes over what was published earlier, where there is no stored position
	// or offset. When zero, reading begins with the oldest that Kafka has.
	Since time.Time
	// BatchWait is how long a batch of Run stays open; 200 ms when zero. With a backlog
	// it stays open longer, to fill.
	BatchWait time.Duration
	// BatchBytes closes a batch whose rows, as JSON, and statements are this
	// large; 64 MiB when zero. In RunTransactions it bounds the records read ahead.
	BatchBytes int
	// AcceptTorn has RunTransactions give what there is of a transaction whose end
	// capture may have lost, instead of ending with ErrTorn.
	AcceptTorn bool
	// OnTrouble is told of errors that the consumer will retry, from any goroutine.
	// When nil, they go to log/slog.
	OnTrouble func(error)
}

func (c Config) withDefaults() Config {
	c.Namespace = cmp.Or(c.Namespace, topic.DefaultNamespace)
	c.BatchWait = cmp.Or(c.BatchWait, 200*time.Millisecond)
	c.BatchBytes = cmp.Or(c.BatchBytes, 64<<20)
	if c.OnTrouble == nil {
		c.OnTrouble = func(err error) { slog.Warn("Tidemark's consumer carries on", "trouble", err) }
	}
	if len(c.Brokers) > 0 {
		c.Connection = append(slices.Clip(c.Connection), kgo.SeedBrokers(c.Brokers...))
	}
	return c
}

// Handler receives committed changes, each partition's in order. Its methods
// are never called at the same time, and an error from one ends Run.
//
// After a crash, the changes since the last stored batch come again, with the
// same identities.
//
// A Handler may also be a WatermarkHandler and, without a group, a Resumer of the
// position of the last watermark that it stored.
type Handler interface {
	// Change adds a change to the open batch. c is valid until it returns.
	Change(c *change.Change) error
	// Reject reports records that cannot be delivered. Return an error to stop
	// before them. r is valid until it returns.
	Reject(r *Rejection) error
	// Seal closes the batch and returns the function that stores it, or nil.
	// That function runs while the next batch fills, and ends before the next
	// Seal. The batch's offsets are committed only after it has succeeded.
	Seal() func(context.Context) error
}

// Rejection is a record that cannot be read, a stub whose pieces are gone or
// damaged, or a range of offsets that Kafka lost or deleted before they were read.
type Rejection struct {
	Range
	// Record is nil when the range is gone.
	Record *kgo.Record
	Reason error
}
