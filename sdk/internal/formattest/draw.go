package formattest

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/value"
)

var labels = []string{"a", "", "b c", "a", "é\""}

// Columns has one column of every kind, without names.
var Columns = []change.Column{
	{Type: change.TinyInt}, {Type: change.TinyInt, Unsigned: true}, {Type: change.SmallInt, Unsigned: true}, {Type: change.MediumInt},
	{Type: change.Int}, {Type: change.Int, Unsigned: true}, {Type: change.BigInt}, {Type: change.BigInt, Unsigned: true},
	{Type: change.Bit, Length: 1}, {Type: change.Bit, Length: 13}, {Type: change.Bit, Length: 64}, {Type: change.Year},
	{Type: change.Decimal, Length: 10, Scale: 2}, {Type: change.Decimal, Length: 20}, {Type: change.Decimal, Length: 65, Scale: 30}, {Type: change.Decimal, Length: 4, Scale: 4},
	{Type: change.Float}, {Type: change.Double}, {Type: change.Date}, {Type: change.Time}, {Type: change.Time, Scale: 4},
	{Type: change.DateTime}, {Type: change.DateTime, Scale: 2}, {Type: change.DateTime, Scale: 6}, {Type: change.Timestamp}, {Type: change.Timestamp, Scale: 3},
	{Type: change.Char, Length: 9, Charset: "utf8mb4"}, {Type: change.VarChar, Length: 99, Charset: "latin1"}, {Type: change.Text, Charset: "utf8mb4"}, {Type: change.JSON},
	{Type: change.Binary, Length: 4}, {Type: change.Blob}, {Type: change.Geometry}, {Type: "point"}, {Type: change.Vector, Length: 2},
	{Type: change.Enum, Labels: labels, Charset: "utf8mb4"}, {Type: change.Set, Labels: labels, Charset: "utf8mb4"}, {Type: change.Enum, Labels: labels, Charset: "binary"},
	{Type: change.UUID}, {Type: change.INet6},
}

var anyText = rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"", "null", `"`, `\`, "a", `a":`, "\x00\b<&>\u2028"}))

// anyName may be anything that MySQL allows between backticks.
var anyName = rapid.OneOf(rapid.StringN(1, 8, -1), rapid.SampledFrom([]string{"id", "ID", "a", "a b", "a_b", "a.b", "1", "_", `"`, "null", "op", "名"}))

func drawTable(t *rapid.T) *change.Table {
	name := change.Name{Database: anyName.Draw(t, "database"), Table: anyName.Draw(t, "table")}
	def := change.Definition{Name: name, Shard: change.Name{Database: name.Database + "_1", Table: name.Table}}
	for i, name := range rapid.SliceOfNDistinct(anyName, 1, 8, rapid.ID).Draw(t, "columns") {
		column := rapid.SampledFrom(Columns).Draw(t, "type")
		column.Name, column.Nullable = name, rapid.Bool().Draw(t, "nullable")
		def.Columns = append(def.Columns, column)
		if !column.Nullable && rapid.Bool().Draw(t, "in the key") {
			def.Key = append(def.Key, i)
		}
	}
	table, err := change.NewTable(def)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

// DrawChanges draws one row change of any table, or both halves of a key change.
func DrawChanges(t *rapid.T, uow uint64) []*change.Change {
	number, instant := rapid.Uint64Max(math.MaxInt64-1), rapid.Int64Range(0, 1<<52)
	c := &change.Change{
		ID: change.ID{Source: rapid.SampledFrom([]string{"main", "eu-2"}).Draw(t, "source"), Epoch: number.Draw(t, "epoch"), GSN: 1 + number.Draw(t, "gsn")/2}, UOW: uow,
		Time: change.Micros(instant.Draw(t, "time")), CommitTime: change.Micros(instant.Draw(t, "commit")),
		Op: change.Op(rapid.IntRange(1, 4).Draw(t, "op")), Table: drawTable(t), Statement: anyText.Draw(t, "statement"),
		Origin: change.Origin{
			Host: anyText.Draw(t, "host"), ServerID: rapid.Uint32().Draw(t, "server"), Thread: rapid.Uint32().Draw(t, "thread"), GTID: anyText.Draw(t, "gtid"),
			File: anyText.Draw(t, "file"), Position: number.Draw(t, "position"), Row: rapid.Uint32().Draw(t, "row"), Bytes: number.Draw(t, "bytes"),
		},
	}
	partial := c.Op != change.Snapshot && rapid.IntRange(0, 4).Draw(t, "partial") == 4
	for i, column := range c.Table.Columns {
		if c.Op.HasBefore() {
			drawCell(t, &c.Before, i, column, partial)
		}
		if c.Op == change.Update && rapid.Bool().Draw(t, "unchanged") {
			c.After.AddFrom(&c.Before, i)
		} else if c.Op.HasAfter() {
			drawCell(t, &c.After, i, column, partial)
		}
	}
	if c.Op != change.Update || len(c.Table.Key) == 0 || rapid.Bool().Draw(t, "same key") {
		return []*change.Change{c}
	}
	c.KeyChange = true
	inserted := *c
	inserted.Op, inserted.Before, inserted.GSN, inserted.Origin.Bytes = change.Insert, change.Row{}, c.GSN+1, number.Draw(t, "bytes")
	c.Op, c.After = change.Delete, change.Row{}
	return []*change.Change{c, &inserted}
}

func drawCell(t *rapid.T, row *change.Row, index int, column change.Column, partial bool) {
	switch {
	case partial && rapid.Bool().Draw(t, "absent"):
		row.AddAbsent()
	case column.Nullable && rapid.IntRange(0, 4).Draw(t, "null") == 4:
		row.AddNull()
	default:
		text, exact := DrawValue(t, column)
		// A row that is gone is deleted with the values of an earlier type.
		if rapid.IntRange(0, 3).Draw(t, "stale") == 3 {
			stale, _ := DrawValue(t, rapid.SampledFrom(Columns).Draw(t, "earlier type"))
			if conformed, ok := value.Conform(column, []byte(stale)); ok {
				text, exact = string(conformed), ""
			}
		}
		if row.AddValue([]byte(text)); exact != "" {
			row.AddExact(index, exact)
		}
	}
}

// DrawValue draws the canonical text of one of Columns, and its exact value if it has one.
func DrawValue(t *rapid.T, c change.Column) (text, exact string) {
	if c.Type == change.Enum || c.Type == change.Set {
		choices := [][2]string{{"a", ""}, {"b c", ""}, {"é\"", ""}, {"", ""}, {"", "0"}, {"a", "4"}}
		if c.Type == change.Set {
			choices = [][2]string{{"", ""}, {"a", ""}, {"a,b c,é\"", ""}, {"a,,b c", ""}, {"", "2"}, {"b c", "6"}, {"a,a", "9"}}
		}
		choice := rapid.SampledFrom(choices).Draw(t, "labels")
		return choice[0], choice[1]
	}
	switch value.KindOf(c) {
	case value.Integer:
		return drawInteger(t, c), ""
	case value.Year:
		return rapid.SampledFrom([]string{"0000", "1901", "2027", "2155"}).Draw(t, "year"), ""
	case value.Decimal:
		text = strings.TrimLeft(digits(t, rapid.IntRange(0, c.Length-c.Scale).Draw(t, "digits")), "0")
		if text == "" {
			text = "0"
		}
		return rapid.SampledFrom([]string{"", "-"}).Draw(t, "sign") + text + fraction(t, c), ""
	case value.Float:
		number, width := rapid.Float64().Draw(t, "double"), 64
		if c.Type == change.Float {
			number, width = float64(rapid.Float32().Draw(t, "float")), 32
		}
		shortest, _ := value.AppendFloat(nil, number, width)
		return string(shortest), ""
	case value.Date:
		return drawDate(t, 0, 9999), ""
	case value.DateTime:
		return drawDateTime(t, c), ""
	case value.Time:
		if text = drawClock(t, 838) + fraction(t, c); strings.ContainsAny(text, "123456789") && rapid.Bool().Draw(t, "negative") {
			text = "-" + text
		}
		return text, ""
	case value.Binary:
		return string(value.AppendBinary(nil, rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))), ""
	default:
		return anyText.Draw(t, "text"), rapid.SampledFrom([]string{"", "", "4181"}).Draw(t, "exact")
	}
}

func drawInteger(t *rapid.T, c change.Column) string {
	bits := map[change.Type]int{change.TinyInt: 8, change.SmallInt: 16, change.MediumInt: 24, change.Int: 32, change.BigInt: 64, change.Bit: c.Length}[c.Type]
	if c.Unsigned || c.Type == change.Bit {
		return strconv.FormatUint(rapid.Uint64Max(math.MaxUint64>>(64-bits)).Draw(t, "unsigned"), 10)
	}
	return strconv.FormatInt(rapid.Int64Range(math.MinInt64>>(64-bits), math.MaxInt64>>(64-bits)).Draw(t, "signed"), 10)
}

func digits(t *rapid.T, count int) string {
	return rapid.StringOfN(rapid.RuneFrom([]rune("0123456789")), count, count, -1).Draw(t, "digits")
}

func fraction(t *rapid.T, c change.Column) string {
	if c.Scale == 0 {
		return ""
	}
	return "." + digits(t, c.Scale)
}

func drawDate(t *rapid.T, firstYear, lastYear int) string {
	least, days := 0, 31
	if firstYear > 0 {
		least, days = 1, 28
	}
	return fmt.Sprintf("%04d-%02d-%02d", rapid.IntRange(firstYear, lastYear).Draw(t, "year"), rapid.IntRange(least, 12).Draw(t, "month"), rapid.IntRange(least, days).Draw(t, "day"))
}

func drawClock(t *rapid.T, lastHour int) string {
	return fmt.Sprintf("%02d:%02d:%02d", rapid.IntRange(0, lastHour).Draw(t, "hour"), rapid.IntRange(0, 59).Draw(t, "minute"), rapid.IntRange(0, 59).Draw(t, "second"))
}

func drawDateTime(t *rapid.T, c change.Column) string {
	switch {
	case rapid.IntRange(0, 5).Draw(t, "zero") == 5:
		return strings.TrimSuffix("0000-00-00 00:00:00."+strings.Repeat("0", c.Scale), ".")
	case c.Type == change.Timestamp:
		return drawDate(t, 1970, 2105) + " " + drawClock(t, 23) + fraction(t, c)
	default:
		return drawDate(t, 0, 9999) + " " + drawClock(t, 23) + fraction(t, c)
	}
}
