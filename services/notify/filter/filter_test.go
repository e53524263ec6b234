package filter

import (
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

func orders(t testing.TB) *change.Table {
	table, err := change.NewTable(change.Definition{Name: change.Name{Database: "shop", Table: "orders"}, Columns: []change.Column{
		{Name: "status", Type: change.VarChar}, {Name: "total", Type: change.Decimal}, {Name: "card", Type: change.Text, Protection: change.Masked},
	}})
	if err != nil {
		t.Fatal(err)
	}
	return table
}

// changeOf reads rows such as "paid,1.50", where ? is absent, and "" is no row.
func changeOf(table *change.Table, before, after string) *change.Change {
	c := &change.Change{Table: table, Op: change.Update}
	if before == "" {
		c.Op = change.Insert
	} else if after == "" {
		c.Op = change.Delete
	}
	for row, text := range map[*change.Row]string{&c.Before: before, &c.After: after} {
		for cell := range strings.SplitSeq(text+",***", ",") {
			switch {
			case text == "":
			case cell == "?":
				row.AddAbsent()
			case cell == "NULL":
				row.AddNull()
			default:
				row.AddValue([]byte(cell))
			}
		}
	}
	return c
}

func TestWhatAFilterTakes(t *testing.T) {
	for _, c := range []struct{ operations, changed, where, before, after, want string }{
		{"insert notices", "", "", "a,1", "b,1", "no"},
		{"UPDATE", "", "", "a,1", "b,1", "yes"},
		{"", "Status", "", "a,1", "a,2", "no"},
		{"", "status", "", "NULL,1", ",1", "yes"},
		{"", "status", "", "", "a,1", "yes"},
		{"", "status", "", "?,1", "a,1", "yes"},
		{"", "status", "", "?,1", "?,2", "no"},
		{"", "status totl", "", "a,1", "b,1", "yes"},
		{"", "status totl", "", "a,1", "a,2", "has no column totl"},
		{"", "card", "", "a,1", "a,2", "card is masked"},
		{"", "", "status = 'paid'", "paid,1", "sent,1", "yes"},
		{"", "", "status = 'paid'", "paid,1", "", "yes"},
		{"", "", "status = 'paid'", "", "Paid,1", "no"},
		{"", "", "after.status = 'paid'", "paid,1", "sent,1", "no"},
		{"", "", "after.status = 'paid' AND before.status IS NULL", "", "paid,1", "yes"},
		{"", "", "status != 'paid'", "", "NULL,1", "no"},
		{"", "", "status IS NULL", "", "?,1", "binlog_row_image=FULL"},
		{"", "", "status IS NULL OR total = TRUE", "", "?,1.00", "yes"},
		{"", "", "status IS NULL AND total > 1", "", "?,NULL", "no"},
		{"", "", "tenant = 7", "", "a,1", "has no column tenant"},
		{"", "", "total = 'many'", "", "a,1", "must be compared with a number"},
		{"", "", "status = 0", "", "a,1", "must be compared with a 'quoted' text"},
		{"", "", "card = '4111'", "", "a,1", "card is masked"},
	} {
		for _, undecided := range []string{Stop, Deliver, Skip} {
			f, err := Parse(strings.Fields(c.operations), strings.Fields(c.changed), c.where, undecided)
			if err != nil {
				t.Fatal(err)
			}
			table := orders(t)
			taken, err := f.Bind(table).Takes(changeOf(table, c.before, c.after))
			switch decided := c.want == "yes" || c.want == "no"; {
			case !decided && undecided == Stop:
				if taken || err == nil || !strings.Contains(err.Error(), c.want) {
					t.Errorf("%+v gives %v, %v", c, taken, err)
				}
			case err != nil || taken != (c.want == "yes" || !decided && undecided == Deliver):
				t.Errorf("%+v under %s gives %v, %v", c, undecided, taken, err)
			}
		}
	}
}

func TestABadConditionSaysWhere(t *testing.T) {
	for where, want := range map[string]string{
		"status = paid": `a number or a 'quoted' text at "paid"`, "status == 'a'": `at "= 'a'"`, "status = 'a": `at "'a"`, "total > 1e3": `at "1e3"`,
		"status LIKE 'a%'": `IN or IS NULL at "LIKE`, "(total > 1": ") at the end", "total > 1 status = 'a'": "AND, OR or the end", "total IN ()": `at ")"`,
		"status = NULL": `at "NULL"`, strings.Repeat("(", 100): "less nesting",
	} {
		if _, err := Parse(nil, nil, where, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", where, err)
		}
	}
}

// A verdict on a row that lacks a column must hold whatever that column has.
func FuzzWhere(f *testing.F) {
	f.Add("NOT (status IN ('a', \"b\") OR `total` >= -1.5) AND after.status IS NOT NULL", "a")
	f.Add("total<>0 or not status not in('')", "")
	table := orders(f)
	f.Fuzz(func(t *testing.T, where, status string) {
		parsed, err := Parse(nil, nil, where, Stop)
		if err != nil || strings.Contains(status, ",") {
			return
		}
		bound := parsed.Bind(table)
		blind, err := bound.Takes(changeOf(table, "", "?,1.50"))
		if seeing, later := bound.Takes(changeOf(table, "", status+",1.50")); err == nil && (later != nil || seeing != blind) {
			t.Errorf("without status it is %v, and with it %v, %v", blind, seeing, later)
		}
	})
}
