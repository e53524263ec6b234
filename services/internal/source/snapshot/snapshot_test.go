package snapshot

import (
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

func TestPackedRowsComeBackTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := make([]change.Row, rapid.IntRange(1, 4).Draw(t, "rows"))
		var data []byte
		for i := range rows {
			for column := range rapid.IntRange(0, 300).Draw(t, "cells") {
				switch rapid.IntRange(0, 5).Draw(t, "state") {
				case 0:
					rows[i].AddNull()
				case 1:
					rows[i].AddAbsent()
				case 2:
					rows[i].AddExact(column, rapid.String().Draw(t, "stored"))
					fallthrough
				default:
					rows[i].AddValue([]byte(rapid.String().Draw(t, "text")))
				}
			}
			data = Pack(data, &rows[i])
		}
		var got change.Row
		for _, want := range rows {
			data = data[Unpack(&got, data):]
			same := got.Len() == want.Len() && got.Whole() == want.Whole() && slices.Equal(got.Exact(), want.Exact())
			for column := range want.Len() {
				same = same && got.Same(&want, column)
			}
			if !same {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
		if len(data) > 0 {
			t.Fatalf("%d bytes are left", len(data))
		}
	})
}

func tableOf(t testing.TB, columns ...change.Column) *Table {
	table := &Table{}
	for at, defined := range columns {
		c, err := newColumn(defined, mysql.Row{"Collation": defined.Charset + "_general_ci"})
		if err != nil {
			t.Fatal(err)
		}
		table.columns, table.key = append(table.columns, c), append(table.key, part{column: &c, at: at})
	}
	return table
}

func rowOf(cells ...string) (row bound) {
	for _, cell := range cells {
		row = row.add([]byte(cell))
	}
	return row
}

func everyKind(t testing.TB) (*Table, []byte) {
	return tableOf(t, change.Column{Name: "n", Type: change.Int}, change.Column{Name: "f", Type: change.Float}, change.Column{Name: "y", Type: change.Year},
			change.Column{Name: "d", Type: change.Date}, change.Column{Name: "e", Type: change.Enum, Labels: []string{"a"}},
			change.Column{Name: "s", Type: change.Set, Labels: []string{"a", "b"}}, change.Column{Name: "t", Type: change.Text, Charset: "utf8mb4"}),
		rowOf("007", "0.5", "2020", "2020-01-02", "1", "3", "é")
}

func TestRowsTakeNoAllocation(t *testing.T) {
	table, selected := everyKind(t)
	var p packer
	var chunk Chunk
	var row change.Row
	allocations := testing.AllocsPerRun(10, func() {
		chunk.reset()
		if _, err := p.add(&chunk, table, selected, 0); err != nil {
			t.Fatal(err)
		}
		Unpack(&row, chunk.Data)
	})
	if allocations > 0 || string(row.Text) != "70.520202020-01-02aa,bé" {
		t.Errorf("%q took %v allocations", row.Text, allocations)
	}
}

// After DDL, any cell can come for any column.
func FuzzSelectedRow(f *testing.F) {
	table, selected := everyKind(f)
	f.Add(selected)
	f.Fuzz(func(t *testing.T, selected []byte) {
		var chunk Chunk
		var row change.Row
		if added, _ := new(packer).add(&chunk, table, selected, 0); added && (Unpack(&row, chunk.Data) != len(chunk.Data) || !utf8.Valid(row.Text)) {
			t.Fatalf("%q is packed as %q", selected, chunk.Data)
		}
	})
}

func FuzzKeysStayData(f *testing.F) {
	table, selected := everyKind(f)
	f.Add(selected, `["7","0.5","2020","2020-01-02","a","a,b","é?';#"]`)
	f.Fuzz(func(t *testing.T, stored []byte, asked string) {
		condition, _ := table.key.condition(upTo, stored)
		l, _ := table.key.lookup(asked)
		if sql := condition + l.exact + l.loose; strings.ContainsAny(sql, ";#\\\"\x00/") || strings.Count(sql, "'")%2 != 0 || !utf8.ValidString(sql) {
			t.Fatalf("%q and %q give %s", stored, asked, sql)
		}
	})
}

func TestPaceFollowsTimeAndSize(t *testing.T) {
	limit := Limit{Rows: 100_000, Bytes: 10 << 20}
	s := stride{rows: firstRows}
	settle := func(perRow time.Duration, rowBytes int) int {
		for range 8 {
			asked := s.next(limit)
			got := min(asked, max(1, limit.Bytes/rowBytes))
			s.learn(asked, &Chunk{make([]byte, got*rowBytes), got}, time.Duration(got)*perRow, got < asked)
		}
		return s.next(limit)
	}
	for _, step := range []struct {
		perRow             time.Duration
		rowBytes, low, top int
	}{
		{time.Nanosecond, 10, limit.Rows, limit.Rows}, {10 * time.Microsecond, 10, 9000, 10_000}, {10 * time.Millisecond, 10, 1, 40},
		{time.Microsecond, 1 << 20, 8, 10}, {time.Microsecond, 11 << 20, 1, 1}, {time.Microsecond, 10, 60_000, 100_000},
	} {
		if rows := settle(step.perRow, step.rowBytes); rows < step.low || rows > step.top {
			t.Errorf("%+v settles at %d rows", step, rows)
		}
	}
}

func BenchmarkSysbenchRow(b *testing.B) {
	number, text := change.Column{Type: change.Int}, change.Column{Type: change.Char, Charset: "utf8mb4"}
	table, selected := tableOf(b, number, number, text, text), rowOf("123456", "250123", strings.Repeat("1", 119), strings.Repeat("2", 59))
	var p packer
	var chunk Chunk
	var row change.Row
	for b.Loop() {
		chunk.reset()
		_, _ = p.add(&chunk, table, selected, 0)
		Unpack(&row, chunk.Data)
	}
}
