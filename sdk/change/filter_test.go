package change_test

import (
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

func TestFilter(t *testing.T) {
	for _, c := range []struct {
		include, exclude, database, table string
		foldCase, want                    bool
	}{
		{"", "", "shop", "orders", false, true},
		{"", "", "mysql", "user", false, false},
		{"*.*", "", "sys", "x", false, false},
		{"shop.*", "", "shop2", "orders", false, false},
		{"shop.*", "", "Shop", "orders", false, false},
		{"shop.*", "", "Shop", "orders", true, true},
		{"shop.order_??", "", "shop", "order_01", false, true},
		{"shop.order_??", "", "shop", "orderX01", false, false},
		{"shop.a+b", "", "shop", "aab", false, false},
		{"shop.a.b", "", "shop", "a.b", false, true},
		{"shop.*", "", "shop", "two\nlines", false, true},
		{"shop.*", "*.secret*", "shop", "secrets", false, false},
		{"shop.orders", "shop.other", "shop", "", false, true},
		{"", "shop.*", "shop", "", false, false},
		{"shop.*", "", "", "", false, true},
	} {
		filter, err := change.ParseFilter(strings.Fields(c.include), strings.Fields(c.exclude), c.foldCase)
		if got := filter.Match(change.Name{Database: c.database, Table: c.table}); err != nil || got != c.want {
			t.Errorf("%+v gives %v, %v", c, got, err)
		}
	}
}

func TestPatternsOfOtherToolsAreRefused(t *testing.T) {
	for _, text := range []string{"shop", "shop.", ".*", `shop\..*`, `.*\\..*`, "shop.%", "`shop`.`t`", "shop..*", "'shop.*'", "shop.* other.*", "shop.a;shop.b", "“shop.*”"} {
		if _, err := change.ParsePattern(text, false); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}
