// Package formattest has the tests that every format must pass.
package formattest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

// Format makes a format's encoders and decoders.
type Format struct {
	NewEncoder func() format.Encoder
	NewDecoder func() format.Decoder
}

// Input returns what capture would give an encoder.
func Input(c *change.Change) *format.Input {
	in := &format.Input{Change: c, Images: new(change.Images), Topic: "cdc.shop", Partitions: 4, Built: 1798761601005000}
	in.Images.Render(c)
	in.Key = topic.AppendKey(nil, topic.KeyPrefix(c.Source, c.Table), in.Images.Key)
	return in
}

// Encode returns the records of one change, or of both halves of a key change.
func Encode(t rapid.TB, e format.Encoder, changes ...*change.Change) (all []format.Record) {
	t.Helper()
	add := func(records []format.Record, err error) {
		if err != nil {
			t.Fatal(err)
		}
		for _, r := range records {
			r.Key, r.Value, r.Details, r.Headers = slices.Clone(r.Key), slices.Clone(r.Value), slices.Clone(r.Details), slices.Clone(r.Headers)
			all = append(all, r)
		}
	}
	if pairs, ok := e.(format.KeyChangeEncoder); ok && len(changes) == 2 {
		add(pairs.EncodeKeyChange(context.Background(), Input(changes[0]), Input(changes[1])))
		return all
	}
	for _, c := range changes {
		add(e.Encode(context.Background(), Input(c)))
	}
	return all
}

// Describe returns all that a change holds.
func Describe(c *change.Change) string {
	var images change.Images
	images.Render(c)
	return fmt.Sprintf("%v %d %d %d %v %v %v %s %q %+v %d %d %v", c.ID, c.UOW, c.Time, c.CommitTime, c.Op, c.KeyChange, c.Table.Version(),
		images, c.Statement, c.Origin, c.Before.Len(), c.After.Len(), c.Whole())
}

// RoundTrip checks that any changes come back as they were, and that a stub or a
// value which is cut short does not. check, unless nil, sees every set of records.
func (f Format) RoundTrip(t *testing.T, check func(*rapid.T, []*change.Change, []format.Record)) {
	rapid.Check(t, func(t *rapid.T) {
		encoder, decoder, into := f.NewEncoder(), f.NewDecoder(), new(format.Changes)
		for uow := range uint64(3) {
			changes := DrawChanges(t, uow)
			records := Encode(t, encoder, changes...)
			var got, want []string
			for _, r := range records {
				if r.GSN == 0 {
					continue
				}
				cut := r.Value[:rapid.IntRange(0, len(r.Value)-1).Draw(t, "cut")]
				if _, err := decoder.Read(into, &format.Message{Value: cut, Details: r.Details, Table: changes[0].Table}); err == nil {
					t.Fatalf("the first %d bytes of %q were accepted", len(cut), r.Value)
				}
				n, err := decoder.Read(into, &format.Message{Value: r.Value, Details: r.Details, Table: changes[0].Table})
				if err != nil || into[0].GSN != r.GSN {
					t.Fatalf("%q with %s, for gsn %d: %v", r.Value, r.Details, r.GSN, err)
				}
				for i := range n {
					got = append(got, Describe(&into[i]))
				}
			}
			for _, c := range changes {
				want = append(want, Describe(c))
			}
			if !slices.Equal(got, want) {
				t.Fatalf("%+v reads as\n%s\nwant\n%s", changes[0].Table.Columns, strings.Join(got, "\n"), strings.Join(want, "\n"))
			}
			if check != nil {
				check(t, changes, records)
			}
			checkStub(t, encoder, decoder, changes[0])
		}
	})
}

func checkStub(t *rapid.T, encoder format.Encoder, decoder format.Decoder, c *change.Change) {
	in := Input(c)
	in.Images = nil
	stubs, err := encoder.Stub(context.Background(), in, topic.Overflow{}.JSON())
	if err != nil || len(stubs) == 0 || stubs[0].GSN != c.GSN {
		t.Fatalf("the stub is %+v: %v", stubs, err)
	}
	if _, err := decoder.Read(new(format.Changes), &format.Message{Value: stubs[0].Value, Details: stubs[0].Details, Table: c.Table}); err == nil {
		t.Fatalf("the stub %q reads as a row", stubs[0].Value)
	}
}

// Fuzz gives the decoder damaged records. What it accepts must be a change that
// the rest of Tidemark can use.
func (f Format) Fuzz(fuzzer *testing.F) {
	const seeds = 60
	var tables []*change.Table
	for seed := range seeds {
		changes := rapid.Custom(func(t *rapid.T) []*change.Change { return DrawChanges(t, 1) }).Example(seed)
		tables = append(tables, changes[0].Table)
		r := Encode(fuzzer, f.NewEncoder(), changes...)[0]
		fuzzer.Add(r.Value, r.Details, uint8(seed))
	}
	fuzzer.Fuzz(func(t *testing.T, value, details []byte, table uint8) {
		var into format.Changes
		n, _ := f.NewDecoder().Read(&into, &format.Message{Value: value, Details: details, Table: tables[table%seeds]})
		for i := range n {
			c := &into[i]
			whole := func(row *change.Row, has bool) bool {
				return utf8.Valid(row.Text) && has == (row.Len() > 0) && (!has || row.Len() == len(c.Table.Columns))
			}
			if c.Op.IsNotice() || !whole(&c.Before, c.Op.HasBefore()) || !whole(&c.After, c.Op.HasAfter()) || !utf8.ValidString(Describe(c)) {
				t.Fatalf("%q reads as %s", value, Describe(c))
			}
		}
	})
}

// Sample returns an update of a row like sysbench's.
func Sample(t rapid.TB) *change.Change {
	name := change.Name{Database: "shop", Table: "orders"}
	table, err := change.NewTable(change.Definition{Name: name, Shard: name, Key: []int{0}, Columns: []change.Column{
		{Name: "id", Type: change.Int}, {Name: "k", Type: change.Int}, {Name: "c", Type: change.Char, Length: 120}, {Name: "pad", Type: change.Char, Length: 60},
	}})
	if err != nil {
		t.Fatal(err)
	}
	c := &change.Change{
		ID: change.ID{Source: "main", Epoch: 1798761600000, GSN: 9}, UOW: 4, Time: 1798761601000002, CommitTime: 1798761601000001, Op: change.Update, Table: table,
		Origin: change.Origin{Host: "db:3306", ServerID: 1, Thread: 12, File: "binlog.000002", Position: 840, Bytes: 310},
	}
	for row, k := range map[*change.Row]string{&c.Before: "50123", &c.After: "50124"} {
		for _, text := range []string{"42", k, strings.Repeat("12345678901-", 10), strings.Repeat("12345678901-", 5)} {
			row.AddValue([]byte(text))
		}
	}
	return c
}

// Benchmark times the writing and the reading of Sample, in transactions of one change.
func (f Format) Benchmark(b *testing.B) {
	in := Input(Sample(b))
	b.Run("encode", func(b *testing.B) {
		for encoder := f.NewEncoder(); b.Loop(); in.Change.UOW++ {
			if _, err := encoder.Encode(b.Context(), in); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("decode", func(b *testing.B) {
		var messages [2]format.Message
		for i := range messages {
			in.Change.UOW++
			r := Encode(b, f.NewEncoder(), in.Change)[0]
			messages[i] = format.Message{Value: r.Value, Details: r.Details, Table: in.Change.Table}
		}
		for i, decoder, into := 0, f.NewDecoder(), new(format.Changes); b.Loop(); i++ {
			if _, err := decoder.Read(into, &messages[i%2]); err != nil {
				b.Fatal(err)
			}
		}
	})
}
