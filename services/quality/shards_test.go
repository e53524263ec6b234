package quality

import (
	"fmt"
	"strings"
	"testing"

	"github.com/zeebo/xxh3"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
)

func named(text string) change.Name {
	database, table, _ := strings.Cut(text, ".")
	return change.Name{Database: database, Table: table}
}

// shaped gives tables some columns, or with none says that they are gone.
func shaped(columns, tables string) *tidemarkv1.Shape {
	reported := &tidemarkv1.Shape{Columns: strings.Fields(columns)}
	if columns != "" {
		reported.Digest = xxh3.HashString(columns)
	}
	for _, table := range strings.Fields(tables) {
		reported.Shards = append(reported.Shards, &tidemarkv1.TableName{Database: named(table).Database, Table: named(table).Table})
	}
	return reported
}

// sourceWith has a period from 100, 200 and so on for each "includes|rules".
func sourceWith(t *testing.T, name string, selections []string, shapes ...*tidemarkv1.Shape) *source {
	t.Helper()
	s := &source{name: name, shapes: map[change.Name]*shape{}}
	for i, text := range selections {
		include, rules, _ := strings.Cut(text, "|")
		selection := &tidemarkv1.Selection{Include: strings.Fields(include), Shards: strings.Fields(rules)}
		if err := s.addPeriod(&tidemarkv1.SelectionPeriod{Since: int64(100 * (i + 1)), Selection: selection}); err != nil {
			t.Fatal(err)
		}
		s.noteShapes(shapes, true)
	}
	return s
}

func TestALogicalTableIsCoveredOnlyWithAllItsShards(t *testing.T) {
	for _, c := range [][3]string{
		{"db_1.*|auto,db_1.* other.*|auto", "db.t", "100 on"},
		{"db_1.*|auto,db_*.*|auto", "db.t", "200 on"},
		{"db_*.*|auto,db_1.*|auto", "db.t", "100 on"},
		{"db.t|auto,db_*.*|auto", "db.t", "100 on"},
		{"|,|auto", "db.t", "200 on"},
		{"|,|auto", "db_1.t", "100 to 199"},
		{"|auto,|", "db.t", "100 to 199"},
		{"|auto,|db_2.*=off auto,|auto", "db.t", "300 on"},
		{"|auto,other.*|auto", "db.t", "100 to 199"},
		{"|,db.*|", "db.unreported", "100 on"},
		{"db_1.*|auto,db_*.*|auto", "db.unreported", "200 on"},
	} {
		since, end, _ := sourceWith(t, "a", strings.Split(c[0], ","), shaped("id", "db_1.t db_2.t")).coverage(named(c[1]))
		got := fmt.Sprint(since, " to ", end)
		if end == forever {
			got = fmt.Sprint(since, " on")
		}
		if got != c[2] {
			t.Errorf("under %s, %s is covered %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestAQuestionThatNamesAShardIsRecognised(t *testing.T) {
	s := sourceWith(t, "a", []string{"|shop#.orders=shop.orders"}, shaped("id", "shop1.orders shop1.users"))
	for text, want := range map[string]string{
		"shop1.orders": "shop.orders", "shop1.*": "shop.orders", "shop1.users": "", "shop2.orders": "", "shop*.*": "", "shop.orders": "",
	} {
		pattern, err := change.ParsePattern(text, false)
		if _, logical := s.shardNamedBy(pattern); err != nil || logical.String() != want {
			t.Errorf("%s names a shard of %q, want %q (%v)", text, logical, want, err)
		}
	}
}

func TestDriftNamesTheOddShards(t *testing.T) {
	a := sourceWith(t, "a", []string{"|auto"}, shaped("id v", "db.t_0 db.t_1"), shaped("x", "db.u"))
	b := sourceWith(t, "b", []string{"|auto"}, shaped("id v", "db.t_0"))
	q := &quality{sources: []*source{a, b}}
	expect := func(want string) {
		t.Helper()
		var got []string
		for _, drift := range q.schemaDrifts() {
			for _, g := range drift.GetGroups() {
				got = append(got, fmt.Sprint(g.GetCount(), " ", g.GetShards()[0].GetSource(), "/", g.GetShards()[0].GetTable(), g.GetHas(), g.GetLacks()))
			}
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("the drift is %q, want %q", got, want)
		}
	}
	expect("")
	a.noteShapes([]*tidemarkv1.Shape{shaped("id w", "db.t_0")}, false)
	expect("2 a/t_1[] [], 1 a/t_0[w] [v]")
	q.sources[0] = sourceWith(t, "a", []string{"|auto"}, a.storedShapes()...)
	expect("2 a/t_1[] [], 1 a/t_0[w] [v]")
	q.sources[0].noteShapes([]*tidemarkv1.Shape{shaped("", "db.t_0")}, false)
	expect("")
	q.sources[0].noteShapes([]*tidemarkv1.Shape{shaped("v id", "db.t_2")}, true)
	expect("1 a/t_2[] [], 1 b/t_0[] []")
	b.published.checkpoint = &tidemarkv1.Checkpoint{Retired: 1}
	expect("")
}

func TestAGapIsNotTakenForAnotherWithItsGSN(t *testing.T) {
	at := func(watermark int64) entry {
		return entry{LedgerEntry: &tidemarkv1.LedgerEntry{FirstGsn: 1, Checkpoint: &tidemarkv1.Checkpoint{Epoch: 2, Time: watermark + 50}}, before: &tidemarkv1.Checkpoint{Watermark: watermark}}
	}
	first, second := at(100).hole(stageKafka), at(200).gap(&tidemarkv1.TableTally{FirstTime: 250, LastTime: 250})
	if micros(second.GetFirstTime()) != 201 || covered(second, []*tidemarkv1.Incident{first}) || !covered(second, []*tidemarkv1.Incident{first, second}) {
		t.Errorf("%v follows %v", second, first)
	}
}
