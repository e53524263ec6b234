package capture

import (
	"cmp"
	"time"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka/produce"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

const (
	// maxRecordBytes is the limit of the topics that capture creates. An existing
	// topic's own limit holds instead, up to largestRecordBytes. Beyond it a change overflows.
	maxRecordBytes     = 16 << 20
	largestRecordBytes = 96 << 20
)

// Config says what to capture, and where to publish it.
type Config struct {
	Kafka   kafka.Config
	Sources []ingest.Config
	// Partitions and Retention apply to the topics that capture creates.
	Partitions int32
	Retention  time.Duration
	// TopicNames gives a logical database another name in its topics.
	TopicNames  map[string]string
	Compression produce.Codec
	Formats     Formats
}

func (c *Config) dataSpec(database string) kafka.Spec {
	return kafka.LogSpec(c.Kafka.Namespace.Data(c.topicName(database)), c.Partitions, c.Retention, maxRecordBytes)
}

// noticesSpec has one partition, so that a database's notices stay in order.
func (c *Config) noticesSpec(database string) kafka.Spec {
	return kafka.LogSpec(c.Kafka.Namespace.Notices(c.topicName(database)), 1, c.Retention, maxRecordBytes)
}

func (c *Config) overflowSpec(database string) kafka.Spec {
	return kafka.LogSpec(c.Kafka.Namespace.Overflow(c.topicName(database)), c.Partitions, c.Retention, maxRecordBytes)
}

// databaseSpecs returns the topics that a logical database can need.
func (c *Config) databaseSpecs(database string) []kafka.Spec {
	return []kafka.Spec{c.dataSpec(database), c.noticesSpec(database), c.overflowSpec(database)}
}

func (c *Config) topicName(database string) string { return cmp.Or(c.TopicNames[database], database) }

func (c *Config) ledgerSpec(source string) kafka.Spec {
	spec := kafka.LogSpec(c.Kafka.Namespace.Ledger(source), 1, c.Retention, maxRecordBytes)
	spec.Single = true
	return spec
}

// ownSpecs returns the topics that a source needs whatever it captures.
func (c *Config) ownSpecs(source string) []kafka.Spec {
	return []kafka.Spec{
		kafka.StateSpec(c.Kafka.Namespace.State(source), maxRecordBytes),
		c.ledgerSpec(source),
		c.controlSpec(),
		kafka.StateSpec(c.Kafka.Namespace.Schemas(), maxRecordBytes),
	}
}
