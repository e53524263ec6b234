package consumer_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
)

type accessor func(consumer.Row, string) (any, error)

func as[T any](method func(consumer.Row, string) (T, error)) accessor {
	return func(r consumer.Row, column string) (any, error) { return method(r, column) }
}

func scaled(digits int) accessor {
	return func(r consumer.Row, column string) (any, error) { return r.Scaled(column, digits) }
}

func inserted(t *testing.T, column change.Column, fill func(*change.Row)) *change.Change {
	column.Name = "Col"
	name := change.Name{Database: "shop", Table: "t"}
	table, err := change.NewTable(change.Definition{Name: name, Shard: name, Columns: []change.Column{column}})
	must(t, err)
	c := &change.Change{Op: change.Insert, Table: table}
	fill(&c.After)
	return c
}

func TestRowsGiveTheExactValueOrSayWhyNot(t *testing.T) {
	type r = consumer.Row
	for _, test := range []struct {
		kind change.Type
		text string
		read accessor
		want any
	}{
		{change.BigInt, "-9223372036854775808", as(r.Int), "-9223372036854775808"},
		{change.BigInt, "9223372036854775808", as(r.Int), consumer.ErrOverflow},
		{change.BigInt, "18446744073709551615", as(r.Uint), "18446744073709551615"},
		{change.Int, "-1", as(r.Uint), consumer.ErrOverflow},
		{change.Year, "0000", as(r.Int), "0"},
		{change.VarChar, "12", as(r.Int), consumer.ErrType},
		{change.Decimal, "12", as(r.Int), consumer.ErrType},
		{change.TinyInt, "2", as(r.Bool), "true"},
		{change.Bit, "0", as(r.Bool), "false"},
		{change.Decimal, "-0.250", as(r.Decimal), "-1/4"},
		{change.Decimal, "123456789012345678901234567890.1", as(r.Decimal), "1234567890123456789012345678901/10"},
		{change.Decimal, "-0.250", scaled(2), "-25"},
		{change.Decimal, "0.255", scaled(2), consumer.ErrOverflow},
		{change.Decimal, "92233720368547758.08", scaled(2), consumer.ErrOverflow},
		{change.Decimal, "0.000000000000000000000000000007", scaled(30), "7"},
		{change.Int, "7", scaled(2), "700"},
		{change.Int, "7", scaled(-1), consumer.ErrOverflow},
		{change.Double, "0.1", as(r.Float), "0.1"},
		{change.Float, "0.1", as(r.Float), "0.10000000149011612"},
		{change.Decimal, "0.1", as(r.Float), consumer.ErrType},
		{change.Blob, "Aÿ", as(r.Bytes), "[65 255]"},
		{change.Text, "Aÿ", as(r.Bytes), "[65 195 191]"},
		{change.Timestamp, "2025-01-02 03:04:05.060", as(r.Time), "2025-01-02 03:04:05.06 +0000 UTC"},
		{change.Date, "9999-12-31", as(r.Time), "9999-12-31 00:00:00 +0000 UTC"},
		{change.Date, "0000-00-00", as(r.Time), consumer.ErrZeroDate},
		{change.DateTime, "0000-00-00 00:00:00.000", as(r.Time), consumer.ErrZeroDate},
		{change.DateTime, "2019-02-30 00:00:00", as(r.Time), consumer.ErrInvalidDate},
		{change.Date, "2020-00-00", as(r.Time), consumer.ErrInvalidDate},
		{change.Date, "2020-00-00", as(r.Text), "2020-00-00"},
		{change.Time, "-838:59:59.5", as(r.Duration), "-838h59m59.5s"},
		{change.Time, "01:00:00", as(r.Time), consumer.ErrType},
		{change.Set, "p,r", as(r.Set), "[p r]"},
		{change.Set, "", as(r.Set), "[]"},
		{change.VarChar, "p,r", as(r.Set), consumer.ErrType},
		{change.LongText, "{", as(r.JSON), consumer.ErrType},
		{change.Bit, "18446744073709551615", as(r.Value), "18446744073709551615"},
		{change.Blob, "ÿ", as(r.Value), "[255]"},
	} {
		row := consumer.After(inserted(t, change.Column{Type: test.kind}, func(r *change.Row) { r.AddValue([]byte(test.text)) }))
		got, err := test.read(row, "col")
		if want, fails := test.want.(error); fails && !errors.Is(err, want) || !fails && (err != nil || fmt.Sprint(got) != test.want) {
			t.Errorf("%s %s gives %v, %v; want %v", test.kind, test.text, got, err, test.want)
		}
		if err != nil && (!strings.Contains(err.Error(), "shop.t") || len(test.text) > 2 && strings.Contains(err.Error(), test.text)) {
			t.Errorf("%q must name the table and not the value", err)
		}
	}
}

func TestRowsTellTheWaysOfHavingNoValueApart(t *testing.T) {
	null, absent := inserted(t, change.Column{Type: change.Int}, (*change.Row).AddNull), inserted(t, change.Column{Type: change.Int}, (*change.Row).AddAbsent)
	reason := func(_ any, err error) error { return err }
	for want, got := range map[error]error{
		consumer.ErrNull:     reason(consumer.After(null).Int("Col")),
		consumer.ErrAbsent:   reason(consumer.OrNil(consumer.After(absent).Int("Col"))),
		consumer.ErrNoColumn: reason(consumer.After(null).Value("other")),
		consumer.ErrNoRow:    reason(consumer.Before(null).Int("Col")),
		consumer.ErrType:     reason(consumer.After(null).Time("Col")),
	} {
		if !errors.Is(got, want) || !errors.As(got, new(*consumer.ColumnError)) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	if n, err := consumer.OrNil(consumer.After(null).Int("Col")); n != nil || err != nil {
		t.Errorf("NULL gives %v, %v", n, err)
	}
}

func TestSetsAndDocumentsAreExact(t *testing.T) {
	labels, err := consumer.After(inserted(t, change.Column{Type: change.Set, Labels: []string{"", "a"}}, func(r *change.Row) {
		r.AddValue([]byte("a"))
		r.AddExact(0, "3")
	})).Set("Col")
	if err != nil || fmt.Sprintf("%q", labels) != `["" "a"]` {
		t.Errorf("the set is %q, %v", labels, err)
	}
	const text = `{"n": 12345678901234567890}`
	c := inserted(t, change.Column{Type: change.JSON}, func(r *change.Row) { r.AddValue([]byte(text)) })
	document, err := consumer.After(c).JSON("Col")
	if clear(c.After.Text); err != nil || string(document) != text {
		t.Errorf("the document is %s, %v", document, err)
	}
}
