package main

import (
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

func TestTailNeverShowsAbsentAsNull(t *testing.T) {
	table, err := change.NewTable(change.Definition{
		Name: change.Name{Database: "shop", Table: "t"}, Shard: change.Name{Database: "shop_1", Table: "t"},
		Columns: []change.Column{{Name: "id"}, {Name: "set"}, {Name: "untouched"}, {Name: "doc"}}, Key: []int{0},
	})
	if err != nil {
		t.Fatal(err)
	}
	c := &change.Change{Op: change.Update, Table: table, Statement: "UPDATE t\nSET ..."}
	c.Before.AddValue([]byte("7"))
	c.Before.AddAbsent()
	c.Before.AddAbsent()
	c.Before.AddValue([]byte("{}"))
	c.After.AddAbsent()
	c.After.AddNull()
	c.After.AddAbsent()
	c.After.AddAbsent()
	for want, printer := range map[string]*changePrinter{
		`UPDATE shop.t (shop_1.t) id=7 *set=?→NULL *doc="{}"→? (partial) -- UPDATE t SET ...`: {full: true},
		`"shard_database":"shop_1","shard_table":"t","partial":true,"statement":"UPDATE t\nSET ...",` +
			`"key":["7"],"before":{"id":"7","doc":"{}"},"after":{"set":null}}`: {json: true},
	} {
		if got := string(printer.line(c)); !strings.HasSuffix(got, want+"\n") {
			t.Errorf("the line is %s", got)
		}
	}
}
