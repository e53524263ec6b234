package decoding_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	driver "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/store/typed"
)

func TestTypedColumnsKeepEveryValue(t *testing.T) {
	engine, err := testbed.StartClickHouse(t.Context(), testbed.ClickHouseOptions{Dir: t.TempDir()})
	check(t, err)
	defer engine.Close()
	cfg, err := clickhouse.ParseURL(engine.URL("tidemark"), "")
	check(t, err)
	conn, err := clickhouse.Connect(t.Context(), cfg)
	check(t, err)
	defer conn.Close()
	store := typedStore{conn}

	t.Run("cases", func(t *testing.T) {
		cases, err := oracle.LoadCases("values")
		check(t, err)
		for _, c := range cases {
			if !isMariaDB() || !slices.Contains(mysqlCases, c.Name) {
				store.keepsLogged(t, logged(t, c.SQL))
			}
		}
	})
	t.Run("random tables", func(t *testing.T) {
		for seed := *firstSeed; seed < *firstSeed+max(*seeds/8, 1); seed++ {
			store.keepsLogged(t, logged(t, oracle.RandomWorkload(seed, database)...))
		}
	})
	t.Run("floats", store.keepsFloats)
	t.Run("dates", store.keepsDates)
	t.Run("widened", store.keepsWidened)
	t.Run("native values", store.holdsNativeValues)
}

type typedStore struct{ conn clickhouse.Conn }

// evaluate gives each text to a SELECT as x, and scans its results into targets.
func (s typedStore) evaluate(t *testing.T, texts []*string, selected string, targets []any, visit func(text *string)) {
	t.Helper()
	ctx := driver.Context(t.Context(), driver.WithSettings(typed.Settings()))
	check(t, s.conn.Exec(ctx, "CREATE OR REPLACE TABLE default.texts (x Nullable(String)) ENGINE Memory"))
	rows := make([][]any, len(texts))
	for i, text := range texts {
		rows[i] = []any{text}
	}
	check(t, clickhouse.Insert(ctx, s.conn, "default.texts", "x", rows))
	var text *string
	seen := 0
	check(t, clickhouse.Each(ctx, s.conn, append([]any{&text}, targets...), func() error {
		visit(text)
		seen++
		return nil
	}, "SELECT x, "+selected+" FROM default.texts"))
	if seen != len(texts) {
		t.Fatalf("%d results for %d texts", seen, len(texts))
	}
}

// keeps requires that the texts of column c come back from the type of wide, but
// for the dates that no calendar has.
func (s typedStore) keeps(t *testing.T, c, wide change.Column, texts []*string) {
	t.Helper()
	value := typed.FromText(wide, "x")
	var (
		back     *string
		unfit    uint8
		typeName string
	)
	selected := fmt.Sprintf("%s, toUInt8(%s), toTypeName(%s)", typed.Narrow(c, wide, typed.ToText(wide, value)), typed.Unfit(wide, "x"), value)
	s.evaluate(t, texts, selected, []any{&back, &unfit, &typeName}, func(text *string) {
		want, wantUnfit := text, text != nil && typed.CanBeUnfit(wide) && !inCalendar(*text)
		if wantUnfit {
			want = nil
		}
		if got, want := (oracle.Row{"": back}).String(), (oracle.Row{"": want}).String(); got != want || (unfit == 1) != wantUnfit {
			t.Fatalf("%s in %s: %.300s came back as %.300s, unfit %d", c.SQLType(), typeName, oracle.Row{"": text}, got, unfit)
		}
	})
	if typeName != typed.ClickHouse(wide) {
		t.Errorf("%s is read as %s and stored as %s", wide.SQLType(), typeName, typed.ClickHouse(wide))
	}
}

func inCalendar(text string) bool {
	day, err := time.Parse(time.DateOnly, text[:len(time.DateOnly)])
	return err == nil && day.Year() > 0
}

func (s typedStore) keepsLogged(t *testing.T, events []rowsEvent) {
	t.Helper()
	columns, texts := map[string]change.Column{}, map[string][]*string{}
	for _, e := range events {
		for _, c := range e.changes {
			row := e.row(&c.After)
			for _, column := range e.plan.Columns {
				if text, present := row[column.Name]; present {
					kind := column.SQLType() + typed.ClickHouse(column) + typed.FromText(column, "x")
					columns[kind], texts[kind] = column, append(texts[kind], text)
				}
			}
		}
	}
	for kind, column := range columns {
		s.keeps(t, column, column, texts[kind])
	}
}

func (s typedStore) keepsFloats(t *testing.T) {
	random := rand.New(rand.NewPCG(uint64(*firstSeed), 0))
	var floats, doubles []*string
	add := func(to *[]*string, value any) {
		if text, err := json.Marshal(value); err == nil { // MySQL has no NaN or infinity either
			*to = append(*to, new(string(text)))
		}
	}
	for i := range 30000 {
		power := math.Pow10(random.IntN(60) - 30)
		for _, value := range []float64{random.NormFloat64() * power, math.Nextafter(power, float64(i%2)*1e99), power, math.Ldexp(1, i%2100-1075), float64(random.Int64() >> (i % 64))} {
			add(&floats, float32(value))
			add(&doubles, value)
		}
		add(&floats, math.Float32frombits(random.Uint32()))
		add(&doubles, math.Float64frombits(random.Uint64()))
	}
	float, double := change.Column{Type: change.Float}, change.Column{Type: change.Double}
	s.keeps(t, float, float, floats)
	s.keeps(t, double, double, doubles)
	s.keeps(t, float, typed.Widen(float, double), floats)
}

func (s typedStore) keepsDates(t *testing.T) {
	var dates, instants []*string
	for year := range 10000 {
		for _, day := range []string{"00-00", "01-00", "01-01", "02-29", "04-31", "12-31"} {
			dates = append(dates, new(fmt.Sprintf("%04d-%s", year, day)))
			instants = append(instants, new(fmt.Sprintf("%04d-%s 23:59:59.999999", year, day)))
		}
	}
	date, instant := change.Column{Type: change.Date}, change.Column{Type: change.DateTime, Scale: 6}
	s.keeps(t, date, date, dates)
	s.keeps(t, instant, instant, instants)
}

var typedSamples = []struct {
	column change.Column
	texts  string
}{
	{change.Column{Type: change.TinyInt}, "-128|0|127"},
	{change.Column{Type: change.Int, Unsigned: true}, "0|100|4294967295"},
	{change.Column{Type: change.BigInt}, "-9223372036854775808|9223372036854775807"},
	{change.Column{Type: change.Bit, Length: 64}, "0|18446744073709551615"},
	{change.Column{Type: change.Year}, "0000|2155"},
	{change.Column{Type: change.Decimal, Length: 5, Scale: 2}, "-999.99|0.00|100.00"},
	{change.Column{Type: change.Decimal, Length: 65}, "0|-" + strings.Repeat("9", 65)},
	{change.Column{Type: change.Decimal, Length: 30, Scale: 30}, "0." + strings.Repeat("9", 30)},
	{change.Column{Type: change.Float}, "-0|0.1|3.4028235e+38"},
	{change.Column{Type: change.Date}, "0000-00-00|0001-01-01|2019-02-30|9999-12-31"},
	{change.Column{Type: change.DateTime}, "1000-01-01 00:00:00|9999-12-31 23:59:59"},
	{change.Column{Type: change.Timestamp, Scale: 2}, "0000-00-00 00:00:00.00|2038-01-19 03:14:07.90"},
	{change.Column{Type: change.DateTime, Scale: 4}, "1969-12-31 23:59:59.0001"},
	{change.Column{Type: change.Time}, "-838:59:59|00:00:00|-00:00:01"},
	{change.Column{Type: change.Time, Scale: 6}, "-00:00:00.000001|838:59:58.999999"},
	{change.Column{Type: change.VarChar, Length: 9, Charset: "utf8mb4"}, "|数据 |1.00"},
	{change.Column{Type: change.VarBinary, Length: 9}, "|\x00Aÿ\u0080"},
	{change.Column{Type: change.UUID}, "123e4567-e89b-12d3-a456-426655440000"},
	{change.Column{Type: change.INet4}, "0.0.0.0|10.0.0.255"},
}

func (s typedStore) keepsWidened(t *testing.T) {
	for i, a := range typedSamples {
		tried := map[string]bool{}
		for j, b := range typedSamples {
			b.column.Nullable = (i+j)%2 == 1
			wide := typed.Widen(a.column, b.column)
			if other := typed.Widen(b.column, a.column); other.SQLType() != wide.SQLType() {
				t.Errorf("%s and %s give %s or %s", a.column.SQLType(), b.column.SQLType(), wide.SQLType(), other.SQLType())
			}
			var texts []*string
			for text := range strings.SplitSeq(a.texts, "|") {
				texts = append(texts, &text)
			}
			if b.column.Nullable {
				texts = append(texts, nil)
			}
			if kind := typed.ClickHouse(wide); !tried[kind] {
				tried[kind] = true
				s.keeps(t, a.column, wide, texts)
			}
		}
	}
}

// holdsNativeValues looks at values without ToText, which could undo a mistake,
// and at the text of one type read as another.
func (s typedStore) holdsNativeValues(t *testing.T) {
	for _, c := range []struct {
		column          change.Column
		text, condition string
	}{
		{change.Column{Type: change.Blob}, "\x00Aÿ", "hex(v) = '0041FF'"},
		{change.Column{Type: change.Enum, Charset: "binary"}, "ÿ", "hex(v) = 'FF'"},
		{change.Column{Type: change.Double}, "0.1", "reinterpretAsUInt64(v) = 0x3FB999999999999A"},
		{change.Column{Type: change.Time, Scale: 2}, "-100:00:00.07", "toDecimal64(v, 2) = toDecimal64('-360000.07', 2)"},
		{change.Column{Type: change.Date}, "9999-12-31", "v > today() AND toYear(v) = 9999 AND v = toDateTime64('9999-12-31', 3, 'UTC')"},
		{change.Column{Type: change.Timestamp}, "1970-01-01 00:00:01", "toUnixTimestamp64Micro(v) = 1000000"},
		{change.Column{Type: change.Int}, "-5.00", "v = -5"},
		{change.Column{Type: change.Decimal, Length: 3, Scale: 1}, "12.5000000000000", "v = 12.5"},
		{change.Column{Type: change.Decimal, Length: 9, Scale: 8}, "1e-7", "v * 10000000 = 1"},
		{change.Column{Type: change.Time}, "-00:00:01.000", "toString(v) = '-00:00:01'"},
		{change.Column{Type: change.Date}, "2020-01-02 00:00:00.000", "v = '2020-01-02'"},
		{change.Column{Type: change.Date}, "2020-01-02 00:00:01", "v IS NULL"},
		{change.Column{Type: change.DateTime}, "2020-01-02 00:00:01.5", "v IS NULL"},
	} {
		var holds uint8
		selected := fmt.Sprintf("toUInt8(ifNull(arrayMap(v -> %s, [%s])[1], 0))", c.condition, typed.FromText(c.column, "x"))
		s.evaluate(t, []*string{&c.text}, selected, []any{&holds}, func(*string) {
			if holds != 1 {
				t.Errorf("%q as %s is not such that %s", c.text, c.column.SQLType(), c.condition)
			}
		})
	}
}
