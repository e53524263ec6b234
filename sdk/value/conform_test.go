package value_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/internal/formattest"
	"github.com/tidemark-cdc/tidemark/sdk/value"
)

func TestAColumnsOwnTextsConformAsTheyAre(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for _, c := range formattest.Columns {
			text, _ := formattest.DrawValue(t, c)
			if got, ok := value.Conform(c, []byte(text)); !ok || string(got) != text {
				t.Fatalf("%q in a %s becomes %q, %v", text, c.SQLType(), got, ok)
			}
		}
	})
}

func TestTextsOfAnEarlierType(t *testing.T) {
	const none = "no such value"
	decimal, dateTime := change.Column{Type: change.Decimal, Length: 6, Scale: 3}, change.Column{Type: change.DateTime, Scale: 2}
	for _, test := range []struct {
		column     change.Column
		text, want string
	}{
		{decimal, "1.50", "1.500"}, {decimal, "-7", "-7.000"}, {decimal, "0.12300", "0.123"}, {decimal, "0.1234", none}, {decimal, "1000", none}, {decimal, "1.e3", none},
		{dateTime, "2020-01-02 03:04:05", "2020-01-02 03:04:05.00"}, {dateTime, "2020-01-02 03:04:05.678", none}, {dateTime, "2020-01-02", none},
		{change.Column{Type: change.Time}, "-100:00:01.000", "-100:00:01"},
		{change.Column{Type: change.Int}, "007", "7"}, {change.Column{Type: change.Int}, "seven", none}, {change.Column{Type: change.Int, Unsigned: true}, "-1", none},
		{change.Column{Type: change.Bit, Length: 1}, "2", none}, {change.Column{Type: change.Blob}, "名", none},
		{change.Column{Type: change.Double}, "1.50", "1.5"}, {change.Column{Type: change.Double}, "NaN", none},
	} {
		got, ok := value.Conform(test.column, []byte(test.text))
		if !ok {
			got = []byte(none)
		}
		if string(got) != test.want {
			t.Errorf("%q in a %s is %q, want %q", test.text, test.column.SQLType(), got, test.want)
		}
	}
}
