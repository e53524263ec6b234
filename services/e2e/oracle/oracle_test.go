package oracle

import (
	"slices"
	"strings"
	"testing"
)

func row(id, value string) Row { return Row{"id": &id, "v": &value} }

func TestDiffFindsPlantedDamage(t *testing.T) {
	one, two, null := row("1", "a"), row("2", ""), Row{"id": new("3"), "v": nil}
	want := map[string][]Row{"t": {one, one, two, null}, "empty": {}}
	if diff := Diff(want, map[string][]Row{"t": {null, one, two, row("1", "a")}}); diff != "" {
		t.Errorf("the same rows in another order differ:\n%s", diff)
	}
	for damage, got := range map[string]map[string][]Row{
		"a lost duplicate":       {"t": {one, two, null}},
		"a repeated row":         {"t": {one, one, two, two, null}},
		"a loss and a duplicate": {"t": {one, two, two, null}},
		"a changed value":        {"t": {one, row("1", "a "), two, null}},
		"NULL for empty":         {"t": {one, one, {"id": new("2"), "v": nil}, null}},
		"the word NULL":          {"t": {one, one, two, row("3", "NULL")}},
		"absent for NULL":        {"t": {one, one, two, {"id": new("3")}}},
		"another column":         {"t": {one, one, two, {"id": new("3"), "v": nil, "w": nil}}},
		"a lost table":           {},
		"another table":          {"t": want["t"], "u": {one}},
		"a row in another table": {"t": {one, two, null}, "empty": {one}},
	} {
		if Diff(want, got) == "" {
			t.Errorf("%s went unnoticed", damage)
		}
	}
}

func TestDiffNamesTheWrongValue(t *testing.T) {
	diff := Diff(map[string][]Row{"t": {row("1", "a")}}, map[string][]Row{"t": {row("7", "z"), row("1", "b")}})
	if !strings.Contains(diff, `the nearest has v="b" instead of "a"`+"\n") {
		t.Errorf("the report is:\n%s", diff)
	}
}

func TestReplay(t *testing.T) {
	one, two := row("1", "a"), row("1", "b")
	var replay Replay
	for i, step := range []struct {
		table         string
		before, after Row
		fails         bool
	}{
		{table: "t", before: one, fails: true},
		{table: "t", after: one},
		{table: "t", after: one},
		{table: "u", before: one, fails: true},
		{table: "t", before: row("1", "stale"), after: two, fails: true},
		{table: "t", before: one, after: two},
		{table: "t", before: one},
		{table: "t", before: one, fails: true},
		{table: "u", after: one},
	} {
		if err := replay.Apply(step.table, step.before, step.after); (err != nil) != step.fails {
			t.Fatalf("step %d: got error %v, want one: %t", i, err, step.fails)
		}
	}
	replay.Truncate("u")
	if diff := Diff(map[string][]Row{"t": {two}}, replay.Tables()); diff != "" {
		t.Error(diff)
	}
}

func TestLoadCases(t *testing.T) {
	for _, kind := range []string{"values", "transactions", "keys", "schema", "unlogged"} {
		cases, err := LoadCases(kind)
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range cases {
			if !strings.Contains(c.SQL, "CREATE TABLE") || len(c.Want) == 0 {
				t.Errorf("%s/%s has no script or no result", kind, c.Name)
			}
		}
	}
	if _, err := LoadCases("misspelt"); err == nil {
		t.Error("a kind with no cases gave no error")
	}
}

func TestWorkloadDependsOnlyOnItsSeed(t *testing.T) {
	if !slices.Equal(RandomWorkload(1, "d"), RandomWorkload(1, "d")) {
		t.Error("one seed gave two workloads")
	}
	if slices.Equal(RandomWorkload(1, "d"), RandomWorkload(2, "d")) {
		t.Error("two seeds gave one workload")
	}
}
