package avro_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	hamba "github.com/hamba/avro/v2"
	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/format/avro"
	"github.com/tidemark-cdc/tidemark/sdk/format/canal"
	"github.com/tidemark-cdc/tidemark/sdk/internal/formattest"
)

func TestMain(m *testing.M) {
	time.Local = time.UTC // hamba gives a local timestamp in this zone
	os.Exit(m.Run())
}

func singleObject(_ context.Context, _ string, s *avro.Schema) ([]byte, error) {
	return s.SingleObjectFrame(), nil
}

func confluent(context.Context, string, *avro.Schema) ([]byte, error) {
	return avro.ConfluentFrame(7), nil
}

func framed(publish avro.Publish) formattest.Format {
	return formattest.Format{
		NewEncoder: func() format.Encoder { return avro.NewEncoder(publish) },
		NewDecoder: func() format.Decoder { return new(avro.Decoder) },
	}
}

func newTable(t rapid.TB, name string, columns ...change.Column) *change.Table {
	logical := change.Name{Database: "shop", Table: name}
	table, err := change.NewTable(change.Definition{Name: logical, Shard: logical, Columns: columns})
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func insert(table *change.Table, texts ...string) *change.Change {
	c := &change.Change{ID: change.ID{Source: "main", Epoch: 1, GSN: 1}, Op: change.Insert, Table: table}
	for _, text := range texts {
		c.After.AddValue([]byte(text))
	}
	return c
}

func encode(t rapid.TB, c *change.Change) []byte {
	return formattest.Encode(t, avro.NewEncoder(singleObject), c)[0].Value
}

func TestEveryTypeComesBackInConfluentsFrame(t *testing.T) { framed(confluent).RoundTrip(t, nil) }

func TestAStockReaderAgreesWithOurs(t *testing.T) {
	framed(singleObject).RoundTrip(t, func(t *rapid.T, changes []*change.Change, records []format.Record) {
		schema := parse(t, schemaOf(t, changes[0].Table).JSON)
		for i, c := range changes {
			got := stockRead(t, schema, records[i].Value)
			expectDetails(t, c, got)
			op, rows := c.Op.String(), got
			if !c.Whole() {
				if op, rows = "PARTIAL_"+op, got["partial"].(record); got["before"] != nil || got["after"] != nil {
					t.Fatalf("a partial row could be taken for a whole one: %v", got)
				}
			}
			if got["op"] != op || got["database"] != c.Table.Shard.Database || got["table"] != c.Table.Shard.Table || c.Whole() != (got["partial"] == nil) {
				t.Fatalf("%s reads as %v", formattest.Describe(c), got)
			}
			expectRow(t, c.Table, &c.Before, rows["before"], rows["absentBefore"])
			expectRow(t, c.Table, &c.After, rows["after"], rows["absentAfter"])
		}
	})
}

func expectRow(t *rapid.T, table *change.Table, want *change.Row, got, gotAbsent any) {
	if (got == nil) != (want.Len() == 0) {
		t.Fatalf("a row of %d cells reads as %v", want.Len(), got)
	}
	var absent []string
	for i := range want.Len() {
		column, text := table.Columns[i], string(want.Value(i))
		cell, found := got.(record)[avro.Name(column.Name)]
		if !found || (cell == nil) != (want.State(i) != change.Value) || cell != nil && !means(column, text, cell) {
			t.Fatalf("the %s %q reads as %#v", column.SQLType(), text, cell)
		}
		if want.State(i) == change.Absent {
			absent = append(absent, avro.Name(column.Name))
		}
	}
	if names, _ := gotAbsent.(string); names != strings.Join(absent, ",") {
		t.Fatalf("%q are absent, and the record says %q", absent, names)
	}
}

func expectDetails(t *rapid.T, c *change.Change, got record) {
	orNull := func(text string) any {
		if text == "" {
			return nil
		}
		return text
	}
	o := c.Origin
	want := record{
		"source": c.Source, "epoch": c.Epoch, "gsn": c.GSN, "uow": c.UOW, "time": c.Time.Time(), "commitTime": c.CommitTime.Time(), "keyChange": c.KeyChange,
		"host": o.Host, "serverId": o.ServerID, "thread": o.Thread, "gtid": o.GTID, "file": o.File, "position": o.Position, "row": o.Row, "bytes": o.Bytes,
		"statement": orNull(c.Statement), "exact": orNull(string(c.AppendExact(nil, nil))),
	}
	if fmt.Sprint(got["tidemark"]) != fmt.Sprint(want) {
		t.Fatalf("the details are %v, want %v", got["tidemark"], want)
	}
}

func TestAStubHasNoRowsAndSaysWhereTheyAre(t *testing.T) {
	in := formattest.Input(formattest.Sample(t))
	stubs, err := avro.NewEncoder(singleObject).Stub(t.Context(), in, []byte(`{"pieces":2}`))
	if err != nil {
		t.Fatal(err)
	}
	got := stockRead(t, parse(t, schemaOf(t, in.Change.Table).JSON), stubs[0].Value)
	if got["op"] != "OVERFLOW" || got["overflow"] != `{"pieces":2}` || got["before"] != nil || got["after"] != nil || got["partial"] != nil {
		t.Errorf("the stub reads as %v", got)
	}
}

func TestTheEnvelopeReadsAnyTable(t *testing.T) {
	envelope, err := avro.Envelope()
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		c := formattest.DrawChanges(t, 1)[0]
		resolved, err := hamba.NewSchemaCompatibility().Resolve(parse(t, envelope), parse(t, schemaOf(t, c.Table).JSON))
		if err != nil {
			t.Fatal(err)
		}
		expectDetails(t, c, stockRead(t, resolved, encode(t, c)))
	})
}

func TestARecordOfAnotherTableIsRefused(t *testing.T) {
	price := func(scale int) *change.Table {
		return newTable(t, "t", change.Column{Name: "price", Type: change.Decimal, Length: 9, Scale: scale})
	}
	byID := formattest.Encode(t, avro.NewEncoder(confluent), insert(price(2), "1.50"))[0].Value
	for want, m := range map[string]format.Message{
		"the fingerprint":       {Value: encode(t, insert(price(2), "1.50")), Table: price(3)},
		"the name of the table": {Value: byID, Table: newTable(t, "u", price(2).Columns...)},
		"a schema id":           {Value: []byte(`{"data":[]}`), Table: price(2)},
		"the end":               {Value: append(slices.Clone(byID), 0), Table: price(2)},
	} {
		if _, err := new(avro.Decoder).Read(new(format.Changes), &m); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want a complaint about %s, got %v", want, err)
		}
	}
}

func TestATextOfAnotherTypeIsNeverWritten(t *testing.T) {
	for text, column := range map[string]change.Column{
		"1.5": {Type: change.Decimal, Length: 9, Scale: 2}, "x.00": {Type: change.Decimal, Length: 9, Scale: 2}, "": {Type: change.Int},
		"18446744073709551616": {Type: change.BigInt, Unsigned: true}, "one": {Type: change.Double}, "1e39": {Type: change.Float}, "名": {Type: change.Blob},
	} {
		column.Name = "v"
		if _, err := avro.NewEncoder(singleObject).Encode(t.Context(), formattest.Input(insert(newTable(t, "t", column), text))); err == nil {
			t.Errorf("%q was written as a %s", text, column.SQLType())
		}
	}
}

func TestASchemaIsPublishedUntilThatSucceeds(t *testing.T) {
	in, down, calls := formattest.Input(formattest.Sample(t)), errors.New("down"), 0
	encoder := avro.NewEncoder(func(context.Context, string, *avro.Schema) ([]byte, error) {
		if calls++; calls == 1 {
			return avro.ConfluentFrame(0), down
		}
		return avro.ConfluentFrame(0x0102), nil
	})
	if _, err := encoder.Encode(t.Context(), in); !errors.Is(err, down) {
		t.Fatalf("got %v", err)
	}
	for _, r := range formattest.Encode(t, encoder, in.Change, in.Change) {
		if !strings.HasPrefix(string(r.Value), "\x00\x00\x00\x01\x02") || calls != 2 {
			t.Errorf("after %d calls the value is %q", calls, r.Value)
		}
	}
}

// typed is an update of a row with the types that need converting.
func typed(t rapid.TB) *change.Change {
	c := insert(newTable(t, "orders",
		change.Column{Name: "id", Type: change.BigInt, Unsigned: true}, change.Column{Name: "status", Type: change.Enum, Labels: []string{"new", "paid"}},
		change.Column{Name: "unit price", Type: change.Decimal, Length: 10, Scale: 2}, change.Column{Name: "weight", Type: change.Double},
		change.Column{Name: "token", Type: change.Binary, Length: 4}, change.Column{Name: "due", Type: change.Date}, change.Column{Name: "slot", Type: change.Time},
		change.Column{Name: "placed", Type: change.DateTime}, change.Column{Name: "changed", Type: change.Timestamp, Scale: 3},
	), "42", "paid", "19.90", "0.25", "Aÿé!", "2027-01-09", "09:30:00", "2027-01-04 18:00:00", "2027-01-04 18:00:01.250")
	for i := range c.After.Len() {
		c.Before.AddFrom(&c.After, i)
	}
	c.Op = change.Update
	return c
}

func TestAChangeCostsNoAllocation(t *testing.T) {
	in, encoder, decoder := formattest.Input(typed(t)), avro.NewEncoder(singleObject), new(avro.Decoder)
	into, m := new(format.Changes), &format.Message{Table: in.Change.Table}
	allocations := testing.AllocsPerRun(100, func() {
		records, err := encoder.Encode(t.Context(), in)
		if err == nil {
			m.Value = records[0].Value
			_, err = decoder.Read(into, m)
		}
		if err != nil {
			t.Fatal(err)
		}
	})
	if allocations > 0 {
		t.Errorf("a change takes %v allocations", allocations)
	}
}

func FuzzDecoder(f *testing.F) { framed(confluent).Fuzz(f) }

func BenchmarkFormat(b *testing.B) { framed(singleObject).Benchmark(b) }

func BenchmarkTypedRow(b *testing.B) {
	in := formattest.Input(typed(b))
	for name, f := range map[string]formattest.Format{
		"avro":  framed(singleObject),
		"canal": {NewEncoder: func() format.Encoder { return new(canal.Encoder) }, NewDecoder: func() format.Decoder { return new(canal.Decoder) }},
	} {
		b.Run(name+"/encode", func(b *testing.B) {
			for encoder := f.NewEncoder(); b.Loop(); {
				if _, err := encoder.Encode(b.Context(), in); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run(name+"/decode", func(b *testing.B) {
			m := &format.Message{Value: formattest.Encode(b, f.NewEncoder(), in.Change)[0].Value, Table: in.Change.Table}
			for decoder, into := f.NewDecoder(), new(format.Changes); b.Loop(); {
				if _, err := decoder.Read(into, m); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
