package change_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

func named(text string) change.Name {
	database, table, _ := strings.Cut(text, ".")
	return change.Name{Database: database, Table: table}
}

func shardedFilter(t rapid.TB, include, exclude, rules string, foldCase bool) change.Filter {
	t.Helper()
	filter, err := change.ParseFilter(strings.Fields(include), strings.Fields(exclude), foldCase)
	if err == nil {
		filter.Shards, err = change.ParseShards(strings.Fields(rules), foldCase)
	}
	if err != nil {
		t.Fatal(err)
	}
	return filter
}

func TestLogicalNames(t *testing.T) {
	for _, c := range [][3]string{
		{"", "db_1.t_1", "db_1.t_1"},
		{"off", "db_1", "db_1"},
		{"auto", "order_db_03.orders_017", "order_db.orders"},
		{"auto", "order_db_03.orders", "order_db.orders"},
		{"auto", "shop.orders_2024_01", "shop.orders_2024"},
		{"auto", "shop2.oauth2", "shop2.oauth2"},
		{"auto", "_1._2", "_1._2"},
		{"auto", "order_db_03", "order_db"},
		{"auto", "shop", "shop"},
		{"auto", "", ""},
		{"shop*.orders_*=shop.orders", "shop7.orders_eu", "shop.orders"},
		{"shop*.orders_*=shop.orders", "shop7.users", "shop7.users"},
		{"shop*.orders_*=shop.orders", "shop7", ""}, // its tables are in shop and in shop7
		{"shop*.orders_*=shop.orders", "shop", "shop"},
		{"shop#.orders_#=shop.orders", "shop7.orders_archive", "shop7.orders_archive"},
		{"{d}#.{t}#={d}.{t}", "shop12.orders345", "shop.orders"},
		{"shop.{t}_*=shop.{t}", "shop.order_items_eu", "shop.order_items"},
		{"shop.*_{t}=shop.{t}", "shop.acme_order_items", "shop.order_items"},
		{"tenant_*.{t}=tenant.{t}", "tenant_acme.{t}$1", "tenant.{t}$1"},
		{"tenant_*.{t}=tenant.{t}", "tenant_acme", "tenant"},
		{"all.{d}__{t}={d}.{t}", "all.shop__orders", "shop.orders"},
		{"all.{d}__{t}={d}.{t}", "all", ""},
		{"shop.sales_20??=off auto", "shop.sales_2024", "shop.sales_2024"},
		{"shop.sales_20??=off auto", "shop.sales_1", "shop.sales"},
		{"auto shop.sales_20??=off", "shop.sales_2024", "shop.sales"},
		{"db_1.*=off auto", "db_1", "db_1"},
		{"SHOP#.{t}=shop.{t}", "shop1.t", "shop1.t"},
	} {
		if got := shardedFilter(t, "", "", c[0], false).Shards.Logical(named(c[1])); got != named(c[2]) {
			t.Errorf("%q reads %q as %q, want %q", c[0], c[1], got, c[2])
		}
	}
	if got := shardedFilter(t, "", "", "SHOP#.{t}=shop.{t}", true).Shards.Logical(named("shop1.t")); got != named("shop.t") {
		t.Errorf("folding case gives %s", got)
	}
}

func TestBadShardRulesAreExplained(t *testing.T) {
	for rule, want := range map[string]string{
		"on": "write auto, off or", "a.b": "physical=logical", "a.b=": "physical=logical", "a.b=c.d=e.f": "physical=logical",
		"off": "stands alone", "a=b.c": "database.table", "a.b=c": "database.table", `a_\d+.b=a.b`: "plain names",
		"a_*.*=a.*": "in braces", "a.b_#=a.{t}": "{t} must also", "{x}.{x}=a.b": "twice", "a.{t=a.b": "braces go around", "a.{}=a.b": "braces go around",
	} {
		if _, err := change.ParseShards([]string{"auto", rule}, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", rule, err, want)
		}
	}
}

func TestFiltersWithShardsAndShadows(t *testing.T) {
	for _, c := range []struct {
		include, exclude, rules, name string
		match, mayFeed                bool
	}{
		{"db.t", "", "auto", "db_1.t_2", true, false},
		{"db.t", "", "auto", "db_1", true, true},
		{"db.t", "", "", "db_1.t_2", false, false},
		{"db.t", "db_1.*", "auto", "db_1.t_2", false, false},
		{"db_1.*", "db.t", "auto", "db_1.t_2", false, true}, // as db_1_0.t_2_0 would be named
		{"db_1.*", "db.t", "auto", "db.t", false, false},
		{"db_1.*", "db.*", "auto", "db_1", false, true},
		{"db_1.*", "", "auto", "db.t", false, true},
		{"db_1.*", "", "auto", "db", false, true},
		{"db_1.*", "", "auto", "other.t", false, false},
		{"db_1.*", "db_*.t*", "auto", "db.t", false, false},
		{"db.t_archive", "", "auto", "db.t", false, false},
		{"x_a.users", "", "x_*.{t}=x.{t}", "x.users", false, true},
		{"x_a.users", "", "x_*.{t}=x.{t}", "x.orders", false, false},
		{"", "", "", "db._t_gho", false, false},
		{"db._t_*", "", "", "db._t_new", false, false},
		{"db*._t_new", "", "", "db._t_new", true, true},
		{"db.t", "", "db.*t_*=db.t", "db._t_1_gho", false, false},
	} {
		filter := shardedFilter(t, c.include, c.exclude, c.rules, false)
		if match, mayFeed := filter.Match(named(c.name)), filter.MayFeed(named(c.name)); match != c.match || mayFeed != c.mayFeed {
			t.Errorf("%+v gives %v and %v", c, match, mayFeed)
		}
	}
}

// Readiness leaves out the sources that cannot feed a table, and a notice about a
// database must reach all its tables.
func TestASelectedTableIsNeverOverlooked(t *testing.T) {
	join := func(pieces ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 3), func(p []string) string { return strings.Join(p, "") })
	}
	part, glob := join("a", "A", "_1", "2", "_"), join("a", "A", "_1", "2", "*", "*", "?")
	patterns := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) string { return glob.Draw(t, "database") + "." + glob.Draw(t, "table") }), 0, 2)
	rules := rapid.SliceOfN(rapid.SampledFrom([]string{
		"auto", "a*.{t}=a.{t}", "{d}#.{t}#={d}.{t}", "*.{x}_{y}={x}.{y}", "{d}.{t}=a.{d}{t}", "A?.*=off", "*.a*=off", "*2.a#=a.a",
	}), 0, 3)
	rapid.Check(t, func(t *rapid.T) {
		draw := func(g *rapid.Generator[[]string], label string) string { return strings.Join(g.Draw(t, label), " ") }
		filter := shardedFilter(t, draw(patterns, "include"), draw(patterns, "exclude"), draw(rules, "rules"), rapid.Bool().Draw(t, "fold"))
		for range 50 {
			physical := change.Name{Database: part.Draw(t, "database"), Table: part.Draw(t, "table")}
			logical, database := filter.Shards.Logical(physical), change.Name{Database: physical.Database}
			if whole := filter.Shards.Logical(database).Database; whole != "" && whole != logical.Database {
				t.Fatalf("%s is %s, but its database is %s", physical, logical, whole)
			}
			if filter.Match(physical) && (!filter.Match(database) || !filter.MayFeed(logical) || !filter.MayFeed(change.Name{Database: logical.Database})) {
				t.Fatalf("%s is selected as %s, but overlooked", physical, logical)
			}
		}
	})
}

func TestShadowOf(t *testing.T) {
	for role, tables := range map[change.ShadowRole]string{
		change.ShadowCopy: "_t_1_gho _t_1_new __t_1_new",
		change.ShadowOld:  "_t_1_del _t_1_20240101120000_del _t_1_old __t_1_old",
		change.ShadowLog:  "_t_1_ghc _t_1_ghk",
		change.NotShadow:  "t_1 t_new _t _gho __new _t_news",
	} {
		for _, table := range strings.Fields(tables) {
			want := named("db.t_1")
			if role == change.NotShadow {
				want.Table = table
			}
			if original, got := change.ShadowOf(named("db." + table)); got != role || original != want {
				t.Errorf("%s is %d of %s, want %d of %s", table, got, original, role, want)
			}
		}
	}
}

func TestSuggestShards(t *testing.T) {
	for tables, want := range map[string]string{
		"db_1.t_1 db_0.t_0 db.t a.b_1 a.b_2": "db_0.t_0 and 2 more as db.t",
		"db.t_1 db.t_1 db.u_1 db.v":          "",
		"":                                   "",
	} {
		var names []change.Name
		for _, table := range strings.Fields(tables) {
			names = append(names, named(table))
		}
		if got, ok := change.SuggestShards(names); got != want || ok != (want != "") {
			t.Errorf("%s gives %q, %v", tables, got, ok)
		}
	}
}

func FuzzShardRule(f *testing.F) {
	f.Add("{d}_#.{t}*?={d}.{t}", "db_1", "t")
	f.Fuzz(func(t *testing.T, rule, database, table string) {
		shards, err := change.ParseShards([]string{rule}, true)
		if err != nil || database == "" || table == "" {
			return
		}
		logical := shards.Logical(change.Name{Database: database, Table: table})
		if logical.Database == "" || logical.Table == "" {
			t.Errorf("the logical name is %#v", logical)
		}
		change.Filter{Shards: shards}.MayFeed(logical)
	})
}
