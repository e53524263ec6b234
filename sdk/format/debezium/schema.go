package debezium

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// schema is one of Kafka Connect's, as its JSON converter writes it.
type schema struct {
	Type       string            `json:"type"`
	Items      *schema           `json:"items,omitempty"`
	Keys       *schema           `json:"keys,omitempty"`
	Values     *schema           `json:"values,omitempty"`
	Fields     []schema          `json:"fields,omitempty"`
	Optional   bool              `json:"optional"`
	Name       string            `json:"name,omitempty"`
	Version    int               `json:"version,omitempty"`
	Doc        string            `json:"doc,omitempty"`
	Parameters map[string]string `json:"parameters,omitempty"`
	Default    string            `json:"default,omitempty"`
	Field      string            `json:"field,omitempty"`
}

func required(field, kind string) schema { return schema{Type: kind, Field: field} }
func optional(field, kind string) schema { return schema{Type: kind, Field: field, Optional: true} }

func logical(kind, name string, parameters ...string) schema {
	s := schema{Type: kind, Name: name, Version: 1, Parameters: map[string]string{}}
	for i := 0; i < len(parameters); i += 2 {
		s.Parameters[parameters[i]] = parameters[i+1]
	}
	return s
}

var (
	sourceSchema = schema{Type: "struct", Name: "io.debezium.connector.mysql.Source", Version: 1, Field: "source", Fields: []schema{
		required("version", "string"), required("connector", "string"), required("name", "string"), required("ts_ms", "int64"),
		{
			Type: "string", Optional: true, Name: "io.debezium.data.Enum", Version: 1, Default: "false", Field: "snapshot",
			Parameters: map[string]string{"allowed": "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"},
		},
		required("db", "string"), optional("sequence", "string"), optional("ts_us", "int64"), optional("ts_ns", "int64"), optional("table", "string"),
		required("server_id", "int64"), optional("gtid", "string"), required("file", "string"), required("pos", "int64"), required("row", "int32"),
		optional("thread", "int64"), optional("query", "string"),
	}}
	transactionSchema = schema{Type: "struct", Optional: true, Name: "event.block", Version: 1, Field: "transaction", Fields: []schema{
		required("id", "string"), required("total_order", "int64"), required("data_collection_order", "int64"),
	}}
)

// schemas returns those of a table's primary key, of its records' keys and of their values.
func (o Options) schemas(name string, fields []field, key []int) (primary, keySchema, valueSchema string) {
	before := schema{Type: "struct", Optional: true, Name: name + ".Value", Field: "before"}
	for i := range fields {
		s := o.schemaOf(&fields[i])
		s.Field, s.Optional = fields[i].Name, fields[i].Nullable
		before.Fields = append(before.Fields, s)
	}
	after, keys := before, schema{Type: "struct", Name: name + ".Key"}
	after.Field = "after"
	for _, column := range key {
		keys.Fields = append(keys.Fields, before.Fields[column])
	}
	primary = keys.json()
	keys.Fields = append(keys.Fields, required(tableMember, "string"))
	envelope := schema{Type: "struct", Name: name + ".Envelope", Version: 2, Fields: []schema{
		before, after, sourceSchema, transactionSchema, required("op", "string"), optional("ts_ms", "int64"), optional("ts_us", "int64"), optional("ts_ns", "int64"),
	}}
	return primary, keys.json(), envelope.json()
}

func (s schema) json() string {
	text, _ := json.Marshal(s) // nothing in it can fail to be encoded
	return string(text)
}

// integerTypes has the type of a signed and of an unsigned column.
var integerTypes = map[change.Type][2]string{
	change.TinyInt: {"int8", "int16"}, change.SmallInt: {"int16", "int32"}, change.MediumInt: {"int32", "int32"},
	change.Int: {"int32", "int64"}, change.BigInt: {"int64", "int64"},
}

var plainSchemas = map[encoding]schema{
	asBoolean: {Type: "boolean"}, asBytes: {Type: "bytes"},
	asYear: logical("int32", "io.debezium.time.Year"), asDays: logical("int32", "io.debezium.time.Date"),
	asMillis: logical("int64", "io.debezium.time.Timestamp"), asMicros: logical("int64", "io.debezium.time.MicroTimestamp"),
	asZoned: logical("string", "io.debezium.time.ZonedTimestamp"), asDuration: logical("int64", "io.debezium.time.MicroTime"),
	asVector: {Type: "array", Name: "io.debezium.data.FloatVector", Version: 1, Items: &schema{Type: "float"}},
	asGeometry: {Type: "struct", Name: "io.debezium.data.geometry.Geometry", Version: 2, Doc: "Geometry", Fields: []schema{
		required("wkb", "bytes"), optional("srid", "int32"),
		{Type: "map", Keys: &schema{Type: "string"}, Values: &schema{Type: "string"}, Optional: true, Field: "extensions"},
	}},
	asPoint: {Type: "struct", Name: "io.debezium.data.geometry.Point", Version: 1, Doc: "Geometry (POINT)", Fields: []schema{
		required("x", "double"), required("y", "double"), optional("wkb", "bytes"), optional("srid", "int32"),
	}},
}

func (o Options) schemaOf(f *field) schema {
	const decimal = "org.apache.kafka.connect.data.Decimal"
	if s, plain := plainSchemas[f.encoding]; plain {
		return s
	}
	switch {
	case f.encoding == asBigUnsigned && o.PreciseUnsigned:
		return logical("bytes", decimal, "scale", "0", "connect.decimal.precision", "20")
	case f.encoding == asInteger || f.encoding == asBigUnsigned:
		if f.Unsigned {
			return schema{Type: integerTypes[f.Type][1]}
		}
		return schema{Type: integerTypes[f.Type][0]}
	case f.encoding == asDecimal && o.Decimals == Precise:
		return logical("bytes", decimal, "scale", strconv.Itoa(f.Scale), "connect.decimal.precision", strconv.Itoa(f.Length))
	case f.Type == change.Double || f.encoding == asDecimal && o.Decimals == Double:
		return schema{Type: "double"}
	case f.Type == change.Float:
		return schema{Type: "float"}
	case f.encoding == asBits:
		return logical("bytes", "io.debezium.data.Bits", "length", strconv.Itoa(f.Length))
	case f.Type == change.Enum:
		return logical("string", "io.debezium.data.Enum", "allowed", allowed(f.Labels))
	case f.Type == change.Set:
		return logical("string", "io.debezium.data.EnumSet", "allowed", allowed(f.Labels))
	case f.Type == change.JSON:
		return logical("string", "io.debezium.data.Json")
	default:
		return schema{Type: "string"}
	}
}

func allowed(labels []string) string {
	escaped := make([]string, len(labels))
	for i, label := range labels {
		escaped[i] = strings.ReplaceAll(label, ",", `\,`)
	}
	return strings.Join(escaped, ",")
}
