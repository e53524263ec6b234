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
	byHeader    map[string]knownTable
	wanted      func(change.Name) bool
	formats     map[string]format.Decoder
	// last is the decoder of the last record, whose format was lastFormat.
	last       format.Decoder
	lastFormat string
	overflow   assembler
	message    format.Message
	changes    format.Changes
	// size is about what the last changes take as JSON.
	size int
}

type knownTable struct {
	*change.Table
	wanted bool
}

// NewDecoder returns a decoder that finds tables in definitions, and the pieces
// of large changes in the same cluster and namespace.
func NewDecoder(definitions *Definitions) *Decoder {
	return &Decoder{
		definitions: definitions, byHeader: map[string]knownTable{}, formats: map[string]format.Decoder{},
		wanted:   func(change.Name) bool { return true },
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
	parts := record{value: r.Value}
	for i := range r.Headers {
		if header := parts.header(r.Headers[i].Key); header != nil {
			*header = r.Headers[i].Value
		}
	}
	return d.decode(ctx, &parts)
}

// record is the value of a record, and the headers that matter.
type record struct{ value, format, id, table, details, overflow []byte }

// header returns the place of a header's value, or nil.
func (r *record) header(key string) *[]byte {
	switch key {
	case topic.HeaderFormat:
		return &r.format
	case topic.HeaderID:
		return &r.id
	case topic.HeaderTable:
		return &r.table
	case topic.HeaderDetails:
		return &r.details
	case topic.HeaderOverflow:
		return &r.overflow
	default:
		return nil
	}
}

// decode also returns no change for a table that is not wanted.
func (d *Decoder) decode(ctx context.Context, r *record) (_ []change.Change, err error) {
	d.release()
	if string(r.format) == topic.CompanionFormat {
		return nil, nil
	}
	decoder, err := d.format(r.format)
	if err != nil {
		return nil, err
	}
	var table knownTable
	if r.table != nil || string(r.format) != canal.Format {
		if table = d.byHeader[string(r.table)]; table.Table == nil {
			table, err = d.find(ctx, string(r.table))
		}
		if err != nil || !table.wanted {
			return nil, err
		}
	}
	m := &d.message
	m.Value, m.Details, m.Table = r.value, r.details, table.Table
	if r.overflow != nil {
		if m.Value, err = d.overflow.join(ctx, r.id, r.overflow); err != nil {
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
	if table.Table == nil && !d.wanted(c.Table.Name) {
		return nil, nil
	}
	d.size = max(d.size, n*(max(len(c.Before.Text), len(c.After.Text))+c.Table.Framing()+len(c.Statement)))
	return d.changes[:n], nil
}

// release lets go of the last changes' memory, if that is large.
func (d *Decoder) release() {
	if d.size > keptBytes {
		d.changes, d.last = format.Changes{}, nil
		clear(d.formats)
	}
	d.size = 0
}

func (d *Decoder) format(name []byte) (format.Decoder, error) {
	if d.last != nil && string(name) == d.lastFormat {
		return d.last, nil
	}
	if decoder := d.formats[string(name)]; decoder != nil {
		d.last, d.lastFormat = decoder, string(name)
		return decoder, nil
	}
	newDecoder := decoders[string(name)]
	if newDecoder == nil {
		return nil, &UnreadableError{fmt.Errorf("the header %s is %.40q and this release reads %q", topic.HeaderFormat, name, slices.Sorted(maps.Keys(decoders)))}
	}
	d.formats[string(name)] = newDecoder()
	return d.formats[string(name)], nil
}

func (d *Decoder) find(ctx context.Context, header string) (knownTable, error) {
	version, err := change.ParseVersion(header)
	if err != nil {
		return knownTable{}, &UnreadableError{err}
	}
	if d.definitions.Lookup(version) == nil {
		if err := d.definitions.Refresh(ctx); err != nil {
			return knownTable{}, err
		}
	}
	table := d.definitions.Lookup(version)
	if table == nil {
		return knownTable{}, &UnreadableError{fmt.Errorf("%s has no definition with version %s that this release can read", d.definitions.topic, version)}
	}
	d.byHeader[header] = knownTable{table, d.wanted(table.Name)}
	return d.byHeader[header], nil
}
