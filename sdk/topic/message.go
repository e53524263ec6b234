package topic

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Keys of the records in a state topic, and in a ledger.
const (
	KeyCheckpoint = "checkpoint"
	KeyRouting    = "routing"
	KeyEntry      = "entry"
)

// MessageRecord returns the record of a ledger entry or of a piece of state.
// Its format is the message's full name, which includes the version.
func MessageRecord(topic, key string, message proto.Message) (*kgo.Record, error) {
	value, err := proto.Marshal(message)
	if err != nil {
		return nil, fmt.Errorf("encode a record for %s: %w", topic, err)
	}
	return newRecord(topic, key, string(proto.MessageName(message)), value), nil
}

// ReadMessage fills message from a record that MessageRecord made.
func ReadMessage(r *kgo.Record, message proto.Message) error {
	if got, want := Header(r, HeaderFormat), proto.MessageName(message); string(got) != string(want) {
		return fmt.Errorf("%s offset %d has format %q and this release reads %q: upgrade Tidemark, or stop whatever else writes to the topic",
			r.Topic, r.Offset, got, want)
	}
	if err := proto.Unmarshal(r.Value, message); err != nil {
		return fmt.Errorf("%s offset %d is damaged: %w", r.Topic, r.Offset, err)
	}
	return nil
}

// DefinitionRecord returns the record that publishes a table's definition.
func DefinitionRecord(n Namespace, t *change.Table) *kgo.Record {
	return newRecord(n.Schemas(), t.Version().String(), "table-definition/1", t.Stored())
}

func newRecord(topic, key, format string, value []byte) *kgo.Record {
	return &kgo.Record{
		Topic: topic, Key: []byte(key), Value: value,
		Headers: []kgo.RecordHeader{{Key: HeaderFormat, Value: []byte(format)}},
	}
}
