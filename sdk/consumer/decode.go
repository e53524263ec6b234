package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format/canal"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

// UnreadableError says that a record is at fault, so trying again will not help.
type UnreadableError struct{ Cause error }

func (e *UnreadableError) Error() string { return e.Cause.Error() }
func (e *UnreadableError) Unwrap() error { return e.Cause }

// Decoder turns records into changes. One goroutine may use it.
type Decoder struct {
	definitions *Definitions
	byHeader    map[string]*change.Table
	canal       canal.Decoder
	overflow    assembler
}

// NewDecoder returns a decoder that finds tables in definitions, and the pieces
// of large changes in the same cluster and namespace.
func NewDecoder(definitions *Definitions) *Decoder {
	return &Decoder{
		definitions: definitions, byHeader: map[string]*change.Table{},
		overflow: assembler{definitions.client, definitions.connection, definitions.namespace, map[Range]time.Time{}},
	}
}

// Decode fills c from a record of a data or notices topic, or from its pieces if
// it is a stub. An error is an *UnreadableError, or else says that Kafka cannot
// supply the definition or the pieces just now.
func (d *Decoder) Decode(ctx context.Context, c *change.Change, r *kgo.Record) error {
	if format := topic.Header(r, topic.HeaderFormat); string(format) != canal.Format {
		return &UnreadableError{fmt.Errorf("the header %s is %.40q and this release reads %q", topic.HeaderFormat, format, canal.Format)}
	}
	header := topic.Header(r, topic.HeaderTable)
	table := d.byHeader[string(header)]
	if table == nil && header != nil {
		var err error
		if table, err = d.find(ctx, string(header)); err != nil {
			return err
		}
	}
	value := r.Value
	if overflow := topic.Header(r, topic.HeaderOverflow); overflow != nil {
		var err error
		if value, err = d.overflow.join(ctx, topic.Header(r, topic.HeaderID), overflow); err != nil {
			return err
		}
	}
	if err := d.canal.Decode(c, value, table); err != nil {
		return &UnreadableError{err}
	}
	return nil
}

func (d *Decoder) find(ctx context.Context, header string) (*change.Table, error) {
	version, err := change.ParseVersion(header)
	if err != nil {
		return nil, &UnreadableError{err}
	}
	if d.definitions.Lookup(version) == nil {
		if err := d.definitions.Refresh(ctx); err != nil {
			return nil, err
		}
	}
	table := d.definitions.Lookup(version)
	if table == nil {
		return nil, &UnreadableError{fmt.Errorf("%s has no definition with version %s that this release can read", d.definitions.topic, version)}
	}
	d.byHeader[header] = table
	return table, nil
}
