package consumer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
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
	formats     map[string]format.Decoder
	overflow    assembler
	message     format.Message
	changes     format.Changes
	// size is about what the last changes take as JSON.
	size int
}

// NewDecoder returns a decoder that finds tables in definitions, and the pieces
// of large changes in the same cluster and namespace.
func NewDecoder(definitions *Definitions) *Decoder {
	return &Decoder{
		definitions: definitions, byHeader: map[string]*change.Table{}, formats: map[string]format.Decoder{},
		overflow: assembler{definitions.client, definitions.connection, definitions.namespace, map[Range]time.Time{}},
	}
}

// Decode returns the changes in a record of a data or notices topic, or in its pieces
// if it is a stub. They are valid until the next call. There is one, but for a
// companion, which has none, and a key change in canal-json-strict, which has two.
//
// An error is an *UnreadableError, or else says that Kafka cannot supply the
// definition or the pieces just now.
func (d *Decoder) Decode(ctx context.Context, r *kgo.Record) ([]change.Change, error) {
	d.release()
	name := topic.Header(r, topic.HeaderFormat)
	if string(name) == topic.CompanionFormat {
		return nil, nil
	}
	decoder, err := d.format(name)
	if err != nil {
		return nil, err
	}
	m, header := &d.message, topic.Header(r, topic.HeaderTable)
	*m = format.Message{Value: r.Value, Details: topic.Header(r, topic.HeaderDetails), Table: d.byHeader[string(header)]}
	if m.Table == nil && (header != nil || string(name) != canal.Format) {
		if m.Table, err = d.find(ctx, string(header)); err != nil {
			return nil, err
		}
	}
	if overflow := topic.Header(r, topic.HeaderOverflow); overflow != nil {
		if m.Value, err = d.overflow.join(ctx, topic.Header(r, topic.HeaderID), overflow); err != nil {
			return nil, err
		}
		decoder = new(canal.Decoder)
	}
	n, err := decoder.Read(&d.changes, m)
	if len(m.Value) >= change.LargeSize {
		d.size = len(m.Value)
	}
	if *m = (format.Message{}); err != nil {
		return nil, &UnreadableError{err}
	}
	c := &d.changes[0]
	d.size = max(d.size, n*(max(len(c.Before.Text), len(c.After.Text))+c.Table.Framing()+len(c.Statement)))
	return d.changes[:n], nil
}

// release lets go of the last changes' memory, if that is large.
func (d *Decoder) release() {
	if d.size > keptBytes {
		d.changes = format.Changes{}
		clear(d.formats)
	}
	d.size = 0
}

func (d *Decoder) format(name []byte) (format.Decoder, error) {
	if decoder := d.formats[string(name)]; decoder != nil {
		return decoder, nil
	}
	newDecoder := decoders[string(name)]
	if newDecoder == nil {
		return nil, &UnreadableError{fmt.Errorf("the header %s is %.40q and this release reads %q", topic.HeaderFormat, name, slices.Sorted(maps.Keys(decoders)))}
	}
	d.formats[string(name)] = newDecoder()
	return d.formats[string(name)], nil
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
