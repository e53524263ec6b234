package consumer

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

// Config says what to read. Only Connection is required.
type Config struct {
	// Connection holds the brokers and the credentials.
	Connection []kgo.Opt
	// Namespace is topic.DefaultNamespace when empty.
	Namespace topic.Namespace
	// Topics to read. When empty, every data and notices topic of the namespace
	// is read, also those that appear later.
	Topics []string
	// Group is the consumer group. Without one, this consumer reads every
	// partition and stores no offsets.
	Group string
	// Since passes over records published earlier, in partitions for which the
	// group has no offset. When zero, they are read from their start.
	Since time.Time
	// BatchWait is how long a batch stays open; 200 ms when zero. With a backlog
	// it stays open longer, to fill.
	BatchWait time.Duration
	// BatchBytes closes a batch whose rows, as JSON, and statements are this
	// large; 64 MiB when zero.
	BatchBytes int
	// OnTrouble is told of errors that the consumer will retry.
	OnTrouble func(error)
}

func (c Config) withDefaults() Config {
	c.Namespace = cmp.Or(c.Namespace, topic.DefaultNamespace)
	c.BatchWait = cmp.Or(c.BatchWait, 200*time.Millisecond)
	c.BatchBytes = cmp.Or(c.BatchBytes, 64<<20)
	if c.OnTrouble == nil {
		c.OnTrouble = func(error) {}
	}
	return c
}

// Handler receives committed changes, each partition's in order. Its methods
// are never called at the same time, and an error from one ends Run.
//
// After a crash, the changes since the last stored batch come again, with the
// same identities.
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
