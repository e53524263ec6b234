// Package avro is the format avro: a typed record for each change, in Confluent's
// framing or in Avro's single-object encoding.
//
// A schema follows from its table's definition alone, so the Decoder needs neither
// a registry nor a schema from elsewhere. Any change to what SchemaOf returns is
// therefore a new version of the format.
package avro

import (
	"cmp"
	"encoding/json"
	"fmt"

	hamba "github.com/hamba/avro/v2"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Format is the value of a record's format header.
const Format = "avro/1"

const ownNamespace = "tidemark"

// The first symbols of the field op are in the order of change.Op.
var opSymbols = []string{"INSERT", "UPDATE", "DELETE", "SNAPSHOT", "PARTIAL_INSERT", "PARTIAL_UPDATE", "PARTIAL_DELETE", "OVERFLOW"}

const (
	firstPartialOp = 4
	overflowOp     = 7
)

// Schema is the schema of a table's records. Shards with the same columns share one.
type Schema struct {
	// Name is the full name of the outermost record.
	Name string
	JSON []byte
	// Fingerprint is the CRC-64-AVRO, least significant byte first. It differs
	// whenever the JSON does.
	Fingerprint [8]byte
}

// SchemaOf returns the schema of a table's records.
func SchemaOf(t *change.Table) (*Schema, error) {
	b := newBuilder(true)
	record := b.change(t)
	if b.err != nil {
		return nil, fmt.Errorf("make the Avro schema of %s: %w", t.Shard, b.err)
	}
	text, err := json.Marshal(record)
	if err != nil {
		return nil, fmt.Errorf("write the Avro schema of %s: %w", t.Shard, err)
	}
	// Unlike the specification, hamba would count logical types in the fingerprint.
	fingerprint, err := newBuilder(false).change(t).FingerprintUsing(hamba.CRC64AvroLE)
	if err != nil {
		return nil, fmt.Errorf("take the fingerprint of the Avro schema of %s: %w", t.Shard, err)
	}
	return &Schema{Name: namespaceOf(t) + ".Change", JSON: text, Fingerprint: [8]byte(fingerprint)}, nil
}

// Envelope returns a reader's schema for the records of every table. It has all but the rows.
func Envelope() ([]byte, error) {
	b := newBuilder(true)
	record := b.record(ownNamespace, "Change", append(b.head(), b.tail()...)...)
	if b.err != nil {
		return nil, b.err
	}
	return json.Marshal(record)
}

// namespaceOf keeps users' names out of the names of types, where some are reserved.
func namespaceOf(t *change.Table) string {
	return ownNamespace + "." + Name(t.Name.Database) + "." + Name(t.Name.Table)
}

func (b *builder) change(t *change.Table) hamba.Schema {
	namespace := namespaceOf(t)
	var types, cells []*hamba.Field
	for i, c := range columnsOf(t) {
		// Avro overlooks logical types, both in resolving schemas and in fingerprints.
		// It does not overlook an enum, so each column has one that says what it means.
		meaning := b.enum(ownNamespace, "Type_"+c.meaning(), "ABSENT", c.meaning())
		types = append(types, b.field(c.name, meaning, hamba.WithDefault("ABSENT")))
		cells = append(cells, b.field(c.name, b.nullable(b.branches(&c)...), hamba.WithDefault(nil), hamba.WithProps(map[string]any{"mysqlName": t.Columns[i].Name})))
	}
	row := func(name string) *hamba.Field { return b.optional(name, b.record(namespace, "Row", cells...)) }
	fields := []*hamba.Field{
		// As every column has a default, a reader could otherwise take any table for its own.
		b.field("logicalTable", b.enum(namespace, "Table", Name(t.Name.Table)), hamba.WithProps(map[string]any{"mysqlDatabase": t.Name.Database, "mysqlName": t.Name.Table})),
		b.field("types", b.record(namespace, "Types", types...)),
	}
	fields = append(append(fields, b.head()...), row("before"), row("after"))
	fields = append(fields, b.optional("partial", b.record(namespace, "Partial",
		b.field("absentBefore", plain(hamba.String)), b.field("absentAfter", plain(hamba.String)), row("before"), row("after"))))
	return b.record(namespace, "Change", append(fields, b.tail()...)...)
}

func (b *builder) head() []*hamba.Field {
	return []*hamba.Field{b.field("database", plain(hamba.String)), b.field("table", plain(hamba.String)), b.field("op", b.enum(ownNamespace, "Op", opSymbols...))}
}

func (b *builder) tail() []*hamba.Field {
	text, long, instant := plain(hamba.String), plain(hamba.Long), b.timed(hamba.Long, hamba.TimestampMicros)
	return []*hamba.Field{b.optional("overflow", text), b.field("tidemark", b.record(ownNamespace, "Details",
		b.field("source", text), b.field("epoch", long), b.field("host", text), b.field("serverId", long), b.field("file", text),
		b.field("gtid", text), b.field("thread", long), b.field("uow", long), b.field("time", instant), b.field("commitTime", instant),
		b.field("position", long), b.field("bytes", long), b.field("row", long), b.field("gsn", long),
		b.field("keyChange", plain(hamba.Boolean)), b.optional("exact", text), b.optional("statement", text),
	))}
}

// branches returns a column's usual type, and its rare one if it has one.
func (b *builder) branches(c *column) []hamba.Schema {
	orText := func(usual hamba.Schema) []hamba.Schema { return []hamba.Schema{usual, plain(hamba.String)} }
	switch c.form {
	case bytesForm:
		return []hamba.Schema{plain(hamba.Bytes)}
	case integerForm, yearForm:
		return []hamba.Schema{plain(hamba.Long)}
	case wideForm:
		return []hamba.Schema{plain(hamba.Long), b.logical(hamba.Bytes, hamba.NewDecimalLogicalSchema(widePrecision, 0))}
	case decimalForm:
		return []hamba.Schema{b.logical(hamba.Bytes, hamba.NewDecimalLogicalSchema(c.precision, c.scale))}
	case floatForm:
		return []hamba.Schema{plain(hamba.Float)}
	case doubleForm:
		return []hamba.Schema{plain(hamba.Double)}
	case dateForm:
		return orText(b.timed(hamba.Int, hamba.Date))
	case timeForm:
		return orText(b.timed(hamba.Long, hamba.TimeMicros))
	case dateTimeForm:
		return orText(b.timed(hamba.Long, hamba.LocalTimestampMicros))
	case timestampForm:
		return orText(b.timed(hamba.Long, hamba.TimestampMicros))
	default:
		return []hamba.Schema{plain(hamba.String)}
	}
}

// builder makes the parts of one schema, in the order of its text, and keeps the first error.
type builder struct {
	logicalTypes bool
	defined      map[string]hamba.NamedSchema
	err          error
}

func newBuilder(logicalTypes bool) *builder {
	return &builder{logicalTypes: logicalTypes, defined: map[string]hamba.NamedSchema{}}
}

func plain(t hamba.Type) hamba.Schema { return hamba.NewPrimitiveSchema(t, nil) }

func (b *builder) logical(t hamba.Type, logical hamba.LogicalSchema) hamba.Schema {
	if !b.logicalTypes {
		return plain(t)
	}
	return hamba.NewPrimitiveSchema(t, logical)
}

func (b *builder) timed(t hamba.Type, logical hamba.LogicalType) hamba.Schema {
	return b.logical(t, hamba.NewPrimitiveLogicalSchema(logical))
}

func (b *builder) field(name string, t hamba.Schema, options ...hamba.SchemaOption) *hamba.Field {
	if b.err != nil {
		return nil
	}
	field, err := hamba.NewField(name, t, options...)
	b.err = err
	return field
}

func (b *builder) optional(name string, t hamba.Schema) *hamba.Field {
	return b.field(name, b.nullable(t), hamba.WithDefault(nil))
}

func (b *builder) nullable(branches ...hamba.Schema) hamba.Schema {
	if b.err != nil {
		return nil
	}
	union, err := hamba.NewUnionSchema(append([]hamba.Schema{hamba.NewNullSchema()}, branches...))
	b.err = err
	return union
}

func (b *builder) record(namespace, name string, fields ...*hamba.Field) hamba.Schema {
	return b.define(hamba.NewRecordSchema(name, namespace, fields))
}

func (b *builder) enum(namespace, name string, symbols ...string) hamba.Schema {
	return b.define(hamba.NewEnumSchema(name, namespace, symbols))
}

// define returns a reference to a type that the schema has already.
func (b *builder) define(named hamba.NamedSchema, err error) hamba.Schema {
	if b.err = cmp.Or(b.err, err); b.err != nil {
		return nil
	}
	if earlier := b.defined[named.FullName()]; earlier != nil {
		return hamba.NewRefSchema(earlier)
	}
	b.defined[named.FullName()] = named
	return named
}
