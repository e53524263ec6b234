package canal_test

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format/canal"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

func sample(t testing.TB) *change.Change {
	name := change.Name{Database: "shop", Table: "orders"}
	table, err := change.NewTable(change.Definition{Name: name, Shard: name, Key: []int{0}, Columns: []change.Column{
		{Name: "id", Type: change.BigInt, Unsigned: true}, {Name: "status", Type: change.Enum, Labels: []string{"new", "paid"}}, {Name: "note", Type: change.Text},
	}})
	if err != nil {
		t.Fatal(err)
	}
	c := &change.Change{
		ID: change.ID{Source: "main", Epoch: 1798761600000, GSN: 9}, UOW: 4, Time: 1798761601000002, CommitTime: 1798761601000001, Op: change.Update, Table: table,
		Origin: change.Origin{Host: "db:3306", ServerID: 1, Thread: 12, File: "binlog.000002", Position: 840, Bytes: 310},
	}
	for _, text := range []string{"42", "new"} {
		c.Before.AddValue([]byte(text))
	}
	for _, text := range []string{"42", "paid"} {
		c.After.AddValue([]byte(text))
	}
	c.Before.AddNull()
	c.After.AddNull()
	return c
}

func encode(e *canal.Encoder, c *change.Change) []byte {
	var images change.Images
	images.Render(c)
	return e.Append(nil, c, &images, 1798761601005000)
}

// Topics hold messages like this one, so every release has to read it.
const stored = `{"data":[{"id":"42","status":"paid","note":null}],"old":[{"status":"new"}],"type":"UPDATE","database":"shop","table":"orders",` +
	`"isDdl":false,"sql":"","pkNames":["id"],"mysqlType":{"id":"bigint unsigned","status":"enum('new','paid')","note":"text"},` +
	`"sqlType":{"id":3,"status":12,"note":2005},"gtid":"","id":4,"es":1798761601000,"ts":1798761601005,` +
	`"_tidemark":{"source":"main","epoch":1798761600000,"host":"db:3306","serverId":1,"file":"binlog.000002","thread":12,"uow":4,` +
	`"time":1798761601000002,"commitTime":1798761601000001,"position":840,"bytes":310,"row":0,"gsn":9}}`

func TestTheStoredSpelling(t *testing.T) {
	want := sample(t)
	if got := encode(new(canal.Encoder), want); string(got) != stored {
		t.Errorf("the message is %s", got)
	}
	var got change.Change
	if err := new(canal.Decoder).Decode(&got, []byte(stored), want.Table); err != nil || describe(&got) != describe(want) {
		t.Errorf("it reads as %s: %v", describe(&got), err)
	}
	for cut := range len(stored) {
		if new(canal.Decoder).Decode(&got, []byte(stored[:cut]), want.Table) == nil {
			t.Fatalf("the first %d bytes were accepted", cut)
		}
	}
}

func describe(c *change.Change) string {
	var images change.Images
	images.Render(c)
	return fmt.Sprintf("%v %d %d %d %v %v %q %q %s %q %+v %v %v %v", c.ID, c.UOW, c.Time, c.CommitTime, c.Op, c.KeyChange, c.Table.Name, c.Table.Shard,
		images, c.Statement, c.Origin, states(&c.Before), states(&c.After), c.Whole())
}

func states(row *change.Row) (all []change.State) {
	for i := range row.Len() {
		all = append(all, row.State(i))
	}
	return all
}

// logged returns the cells that are not absent, as a JSON reader should see them.
func logged(t *change.Table, row *change.Row) map[string]*string {
	cells := map[string]*string{}
	for i, state := range states(row) {
		switch state {
		case change.Value:
			cells[t.Columns[i].Name] = new(string(row.Value(i)))
		case change.Null:
			cells[t.Columns[i].Name] = nil
		case change.Absent:
		}
	}
	return cells
}

func drawChange(t *rapid.T, uow uint64) *change.Change {
	text := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"", "null", `"`, `\`, "a", `a":`}))
	name := rapid.Custom(func(t *rapid.T) change.Name {
		return change.Name{Database: text.Draw(t, "d"), Table: text.Draw(t, "t")}
	})
	number := rapid.Uint64Max(math.MaxInt64)
	c := &change.Change{
		ID: change.ID{Source: text.Draw(t, "source"), Epoch: number.Draw(t, "epoch"), GSN: number.Draw(t, "gsn")}, UOW: uow,
		Time: change.Micros(number.Draw(t, "time")), CommitTime: change.Micros(number.Draw(t, "commit")), Op: change.Op(rapid.IntRange(1, 8).Draw(t, "op")),
		Origin: change.Origin{GTID: text.Draw(t, "gtid"), File: text.Draw(t, "file"), Position: number.Draw(t, "position"), Row: rapid.Uint32().Draw(t, "row")},
	}
	if c.Op.IsNotice() {
		c.Table, c.Statement = change.NoticeTable(name.Draw(t, "name"), name.Draw(t, "shard")), text.Draw(t, "statement")
		if c.Op == change.DDL {
			c.Effect = &change.Effect{
				From:    &change.Names{Name: name.Draw(t, "from")},
				Table:   &change.Definition{Columns: []change.Column{{Name: text.Draw(t, "column"), Labels: rapid.SliceOf(text).Draw(t, "labels")}}},
				Columns: []change.ColumnEffect{{Fill: rapid.Ptr(text, true).Draw(t, "fill")}},
			}
		}
		return c
	}
	def := change.Definition{Name: name.Draw(t, "name"), Shard: name.Draw(t, "shard")}
	partial := rapid.Bool().Draw(t, "partial")
	for i, column := range rapid.SliceOfNDistinct(text, 1, 6, rapid.ID).Draw(t, "columns") {
		def.Columns = append(def.Columns, change.Column{Name: column, Type: change.Text})
		if rapid.Bool().Draw(t, "in the key") {
			def.Key = append(def.Key, i)
		}
		if c.Op.HasBefore() {
			drawCell(t, &c.Before, i, text, partial)
		}
		if c.Op.HasAfter() {
			drawCell(t, &c.After, i, text, partial)
		}
	}
	var err error
	if c.Table, err = change.NewTable(def); err != nil {
		t.Fatal(err)
	}
	c.KeyChange, c.Statement = rapid.Bool().Draw(t, "key change"), text.Draw(t, "statement")
	return c
}

func drawCell(t *rapid.T, row *change.Row, column int, text *rapid.Generator[string], partial bool) {
	if partial && rapid.Bool().Draw(t, "absent") {
		row.AddAbsent()
		return
	}
	switch rapid.IntRange(0, 4).Draw(t, "kind") {
	case 0:
		row.AddNull()
	case 1:
		row.AddExact(column, "0")
		fallthrough
	default:
		row.AddValue([]byte(text.Draw(t, "value")))
	}
}

func TestChangesSurviveTheFormatAndAnyJSONReaderAgrees(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var encoder canal.Encoder
		var decoder canal.Decoder
		var got change.Change
		for uow := range uint64(4) {
			want := drawChange(t, uow)
			message, table := encode(&encoder, want), want.Table
			if want.Op.IsNotice() {
				table = nil
			}
			if err := decoder.Decode(&got, message, table); err != nil || describe(&got) != describe(want) {
				t.Fatalf("%s\nreads as %s\n    want %s\n%v", message, describe(&got), describe(want), err)
			}
			expectCanalReading(t, message, want)
		}
	})
}

type flatMessage struct {
	Data, Old       []map[string]*string
	Type            string
	IsDDL           bool
	Database, Table string
	SQL             string
	Tidemark        struct {
		Statement, Op string
		GSN           uint64
		Key           json.RawMessage
		Overflow      topic.Overflow
	} `json:"_tidemark"`
}

func (m *flatMessage) isStockRow() bool {
	return slices.Contains([]string{"INSERT", "UPDATE", "DELETE"}, m.Type)
}

func readFlat(t *rapid.T, message []byte, c *change.Change) (flat flatMessage) {
	if err := json.Unmarshal(message, &flat); err != nil || flat.Database != c.Table.Shard.Database || flat.Table != c.Table.Shard.Table || flat.Tidemark.GSN != c.GSN {
		t.Fatalf("%s reads as %+v: %v", message, flat, err)
	}
	return flat
}

func expectCanalReading(t *rapid.T, message []byte, c *change.Change) {
	flat := readFlat(t, message, c)
	if c.Op.IsNotice() {
		if flat.SQL != c.Statement || flat.isStockRow() {
			t.Fatalf("the notice is %s", message)
		}
		return
	}
	whole := !slices.Contains(append(states(&c.Before), states(&c.After)...), change.Absent)
	switch {
	case flat.isStockRow() != whole:
		t.Fatalf("the type is wrong in %s", message)
	case flat.SQL != "" || flat.IsDDL || flat.Tidemark.Statement != c.Statement:
		t.Fatalf("the statement is wrong in %s", message)
	case !reflect.DeepEqual(flat.Data[0], logged(c.Table, c.Row())):
		t.Fatalf("data is wrong in %s", message)
	case flat.Type == "PARTIAL_UPDATE" && !reflect.DeepEqual(flat.Old[0], logged(c.Table, &c.Before)):
		t.Fatalf("old is wrong in %s", message)
	}
}

// minimal is the sample as a server with binlog_row_image=MINIMAL logs it.
func minimal(t testing.TB) *change.Change {
	c := sample(t)
	c.Before, c.After, c.Statement = change.Row{}, change.Row{}, `UPDATE orders SET note = NULL WHERE status = "new"`
	c.Before.AddValue([]byte("42"))
	c.Before.AddAbsent()
	c.Before.AddAbsent()
	c.After.AddAbsent()
	c.After.AddAbsent()
	c.After.AddNull()
	return c
}

func TestTheStoredSpellingOfAPartialRow(t *testing.T) {
	c := minimal(t)
	want := `{"type":"PARTIAL_UPDATE","data":[{"note":null}],"old":[{"id":"42"}]` + stored[strings.Index(stored, `,"database"`):len(stored)-2] +
		`,"statement":"UPDATE orders SET note = NULL WHERE status = \"new\""}}`
	if got := encode(new(canal.Encoder), c); string(got) != want {
		t.Errorf("the message is %s", got)
	}
	whole := `{"id":"42","status":"new","note":null}`
	for _, bad := range []string{
		strings.NewReplacer(`{"note":null}`, whole, `{"id":"42"}`, whole).Replace(want),
		strings.Replace(stored, `,"note":null`, "", 1),
	} {
		if new(canal.Decoder).Decode(new(change.Change), []byte(bad), c.Table) == nil {
			t.Errorf("%s was accepted, though its type is untrue", bad)
		}
	}
}

func TestAStatementOnEveryRowAllocatesNothing(t *testing.T) {
	c := sample(t)
	c.Statement = strings.Repeat("UPDATE orders ", 70)
	var encoder canal.Encoder
	var decoder canal.Decoder
	var images change.Images
	var tally topic.Tally
	var message []byte
	var got change.Change
	allocations := testing.AllocsPerRun(10, func() {
		images.Render(c)
		tally.Add(c, &images)
		message = encoder.Append(message[:0], c, &images, 1)
		if err := decoder.Decode(&got, message, c.Table); err != nil {
			t.Fatal(err)
		}
	})
	if allocations > 0 {
		t.Errorf("a change makes %v allocations", allocations)
	}
}

func FuzzDecode(f *testing.F) {
	c := sample(f)
	f.Add([]byte(stored), true)
	f.Add([]byte(strings.Replace(stored, `"gsn":9`, `"gsn":9,"exact":{"before":{"status":"0"},"after":{}}`, 1)), true)
	f.Add(encode(new(canal.Encoder), &change.Change{Op: change.Gap, Table: change.NoticeTable(c.Table.Name, c.Table.Name)}), false)
	f.Add(encode(new(canal.Encoder), minimal(f)), true)
	f.Add(new(canal.Encoder).AppendStub(nil, c, []byte("[]"), topic.Overflow{}.JSON(), 1), true)
	f.Fuzz(func(t *testing.T, message []byte, isRow bool) {
		table := c.Table
		if !isRow {
			table = nil
		}
		var first, second change.Change
		if new(canal.Decoder).Decode(&first, message, table) != nil {
			return
		}
		if err := new(canal.Decoder).Decode(&second, encode(new(canal.Encoder), &first), table); err != nil || describe(&first) != describe(&second) {
			t.Fatalf("%s became %s: %v", describe(&first), describe(&second), err)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	table, message := sample(b).Table, []byte(stored)
	var decoder canal.Decoder
	var c change.Change
	for b.Loop() {
		if err := decoder.Decode(&c, message, table); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	c := sample(b)
	var encoder canal.Encoder
	var images change.Images
	var tally topic.Tally
	var message []byte
	for b.Loop() {
		images.Render(c)
		tally.Add(c, &images)
		message = encoder.Append(message[:0], c, &images, 1798761601005000)
	}
}
