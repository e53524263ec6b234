package consumer

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

// Definitions holds the table definitions published in a namespace.
type Definitions struct {
	client     *kgo.Client
	connection []kgo.Opt
	namespace  topic.Namespace
	topic      string
	next       int64
	tables     map[change.Version]*change.Table
}

// NewDefinitions returns an empty set. client is used only to list offsets.
func NewDefinitions(client *kgo.Client, connection []kgo.Opt, namespace topic.Namespace) *Definitions {
	return &Definitions{client: client, connection: connection, namespace: namespace, topic: namespace.Schemas(), tables: map[change.Version]*change.Table{}}
}

// Lookup returns a definition that Refresh has read, or nil.
func (d *Definitions) Lookup(version change.Version) *change.Table { return d.tables[version] }

// Refresh reads what was published since the last call. A definition is
// published before any change that names it.
func (d *Definitions) Refresh(ctx context.Context) error {
	start, end, err := Bounds(ctx, d.client, d.topic, 0)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil
	}
	if err != nil {
		return err
	}
	err = Scan(ctx, d.connection, Range{Topic: d.topic, Start: max(start, d.next), End: end}, func(r *kgo.Record) error {
		// A record that cannot be read matters only to the changes that name it,
		// and those are rejected.
		if table, err := change.ParseTable(r.Value); err == nil {
			d.tables[table.Version()] = table
		}
		return nil
	})
	if err == nil {
		d.next = end
	}
	return err
}
