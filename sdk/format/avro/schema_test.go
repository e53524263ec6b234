package avro_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	hamba "github.com/hamba/avro/v2"
	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format/avro"
	"github.com/tidemark-cdc/tidemark/sdk/internal/formattest"
)

var update = flag.Bool("update", false, "write schemas/avro again")

func TestThePublishedSchemasAreFresh(t *testing.T) {
	envelope, err := avro.Envelope()
	if err != nil {
		t.Fatal(err)
	}
	for name, schema := range map[string][]byte{"envelope": envelope, "example": schemaOf(t, typed(t).Table).JSON} {
		path := "../../../schemas/avro/" + name + ".avsc"
		var want bytes.Buffer
		err := json.Indent(&want, append(schema, '\n'), "", "  ")
		if *update {
			err = errors.Join(err, os.WriteFile(path, want.Bytes(), 0o644))
		}
		if got, readErr := os.ReadFile(path); errors.Join(err, readErr) != nil || !bytes.Equal(got, want.Bytes()) {
			t.Errorf("%s is stale (%v): run go test ./sdk/format/avro -update, and raise the format's version if it was released", path, errors.Join(err, readErr))
		}
	}
}

func TestTheFingerprintIsTheSpecifications(t *testing.T) {
	// Apache Avro's SchemaNormalization and fastavro both give this for schemas/avro/example.avsc.
	const want = "avro/c62c33623981f153"
	if got := schemaOf(t, typed(t).Table).Key(); got != want {
		t.Errorf("the key is %s, want %s", got, want)
	}
}

func named(name string, c change.Column) change.Column {
	c.Name = name
	return c
}

func TestSchemasWithOneFingerprintAreOne(t *testing.T) {
	byKey := map[string][]byte{}
	for _, column := range append(slices.Clone(formattest.Columns), change.Column{Type: change.Decimal, Length: 65, Scale: 2}) {
		for _, name := range []string{"a b", "a_x0020_b"} {
			s := schemaOf(t, newTable(t, "t", named(name, column)))
			if earlier := byKey[s.Key()]; earlier != nil && !bytes.Equal(earlier, s.JSON) {
				t.Fatalf("%s names both\n%s\n%s", s.Key(), earlier, s.JSON)
			}
			byKey[s.Key()] = s.JSON
		}
	}
}

func TestShardsShareASchema(t *testing.T) {
	one := typed(t).Table
	definition := one.Definition
	definition.Shard = change.Name{Database: "shop_7", Table: "orders_7"}
	other, err := change.NewTable(definition)
	if err != nil {
		t.Fatal(err)
	}
	if a, b := schemaOf(t, one), schemaOf(t, other); !bytes.Equal(a.JSON, b.JSON) || a.Name != "tidemark.shop.orders.Change" {
		t.Errorf("the schemas of %s are\n%s\n%s", a.Name, a.JSON, b.JSON)
	}
}

func TestNamesAreLegalAndReversible(t *testing.T) {
	for identifier, want := range map[string]string{
		"id": "id", "_Order_2": "_Order_2", "a__b": "a__b", "null": "null", "pos_x1000": "pos_x1000", "unit price": "unit_x0020_price",
		"2nd": "_x0032_nd", "名": "_x540D_", "a.b": "a_x002E_b", "_x0041_": "_x005F_x0041_", "😀": "_x1F600_",
	} {
		if got := avro.Name(identifier); got != want {
			t.Errorf("%q becomes %q, want %q", identifier, got, want)
		}
	}
	legal := regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	parts := rapid.OneOf(rapid.StringN(1, 2, -1), rapid.SampledFrom([]string{"_", "x", "_x", "0041", "005F", "_x0020", "F", "1", " "}))
	rapid.Check(t, func(t *rapid.T) {
		for _, parts := range rapid.SliceOfN(rapid.SliceOfN(parts, 1, 9), 50, 50).Draw(t, "identifiers") {
			identifier := strings.Join(parts, "")
			if name := avro.Name(identifier); !legal.MatchString(name) || avro.Identifier(name) != identifier {
				t.Fatalf("%q becomes %q, and then %q", identifier, name, avro.Identifier(name))
			}
		}
	})
}

func TestUsersMayTakeAvrosNamesAndOurs(t *testing.T) {
	for _, name := range []string{"int", "string", "null", "record", "tidemark", "Change", "Row", "Op", "op", "Details", "Types", "Type_INTEGER", "ABSENT"} {
		both := change.Name{Database: name, Table: name}
		table, err := change.NewTable(change.Definition{Name: both, Shard: both, Columns: []change.Column{{Name: name, Type: change.Int}}})
		if err != nil {
			t.Fatal(err)
		}
		got := stockRead(t, parse(t, schemaOf(t, table).JSON), encode(t, insert(table, "5")))
		if got["after"].(record)[name] != int64(5) || got["logicalTable"] != name {
			t.Errorf("with the name %s the record reads as %v", name, got)
		}
	}
}

// resolve returns nil unless Avro lets a reader of one table read all records of the other.
func resolve(t rapid.TB, reader, writer *change.Table) hamba.Schema {
	resolved, _ := hamba.NewSchemaCompatibility().Resolve(parse(t, schemaOf(t, reader).JSON), parse(t, schemaOf(t, writer).JSON))
	return resolved
}

func TestAChangedTypeIsReadRightlyOrNotAtAll(t *testing.T) {
	columns := append(slices.Clone(formattest.Columns), change.Column{Type: change.Decimal, Length: 10, Scale: 3}, change.Column{Type: change.Decimal, Length: 30, Scale: 2})
	tables, schemas := make([]*change.Table, len(columns)), make([]hamba.Schema, len(columns))
	for i, column := range columns {
		tables[i] = newTable(t, "t", named("v", column))
		schemas[i] = parse(t, schemaOf(t, tables[i]).JSON)
	}
	readable := 0
	for w, written := range columns {
		texts := rapid.Custom(func(t *rapid.T) string {
			text, _ := formattest.DrawValue(t, written)
			return text
		})
		for r, expected := range columns {
			if hamba.NewSchemaCompatibility().Compatible(schemas[r], schemas[w]) != nil {
				continue
			}
			readable++
			if written.Type == change.Float && expected.Type == change.Double {
				continue // the same number, though it has other digits at the greater width
			}
			// The reader's own schema stands for one that goes by its own logical types.
			text := texts.Example(r)
			if got := stockRead(t, schemas[r], encode(t, insert(tables[w], text)))["after"].(record)["v"]; !means(expected, text, got) {
				t.Errorf("a reader of %s takes the %s %q for %v", expected.SQLType(), written.SQLType(), text, got)
			}
		}
	}
	if readable < 5*len(columns) {
		t.Errorf("only %d pairs are readable", readable)
	}
}

func TestAnAddedOrDroppedColumnIsNullAndMarkedAbsent(t *testing.T) {
	id, note := change.Column{Name: "id", Type: change.Int}, change.Column{Name: "note", Type: change.Text}
	narrow, wide := newTable(t, "t", id), newTable(t, "t", note, id)
	if got := stockRead(t, resolve(t, narrow, wide), encode(t, insert(wide, "x", "1"))); got["after"].(record)["id"] != int64(1) {
		t.Errorf("a reader without the column gets %v", got)
	}
	got := stockRead(t, resolve(t, wide, narrow), encode(t, insert(narrow, "1")))
	if after, types := got["after"].(record), got["types"].(record); after["id"] != int64(1) || after["note"] != nil || types["note"] != "ABSENT" || types["id"] != "INTEGER" {
		t.Errorf("a reader with the column gets %v", got)
	}
	if resolve(t, narrow, newTable(t, "u", id)) != nil {
		t.Error("a reader takes another table for its own")
	}
}
