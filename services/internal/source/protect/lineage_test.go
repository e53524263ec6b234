package protect_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

// world says, by table and column, which of the first columns the values are from.
type world map[string]map[string]string

func nameOf(table string) change.Name { return change.Name{Database: "d", Table: table} }

func movesOf(script string) (moves []statement.Moves) {
	for sql := range strings.SplitSeq(script, ";") {
		moves = append(moves, statement.MovesOf([]byte(sql), "d", 0))
	}
	return moves
}

func follow(p *protect.Policy, script string) {
	for _, m := range movesOf(script) {
		p.Follow(&m)
	}
}

func columnsNamed(names ...string) (columns []change.Column) {
	for _, name := range names {
		columns = append(columns, change.Column{Name: name})
	}
	return columns
}

// step returns random DDL, and the world after it. Names come from small sets, so that they are used again.
func (w world) step(t *rapid.T, copies bool) (script string, next world) {
	next = world{}
	for table, columns := range w {
		next[table] = maps.Clone(columns)
	}
	pick := func(names []string) string { return rapid.SampledFrom(names).Draw(t, "name") }
	free := func(all string, taken []string) string {
		return pick(slices.DeleteFunc(strings.Fields(all), func(name string) bool { return slices.Contains(taken, name) }))
	}
	tables := slices.Sorted(maps.Keys(w))
	table, other, newTable := pick(tables), pick(tables), free("t u v w x y", tables)
	columns, names := next[table], slices.Sorted(maps.Keys(w[table]))
	a, b, c := pick(names), pick(names), free("a b c d e f", names)
	rename := func() {
		columns[c] = columns[a]
		delete(columns, a)
	}
	switch kind := rapid.IntRange(0, 6).Draw(t, "kind"); {
	case kind == 0:
		columns[a], columns[b] = columns[b], columns[a]
		script = fmt.Sprintf("ALTER TABLE %s CHANGE %s %s INT, RENAME COLUMN %[3]s TO %[2]s", table, a, b)
	case kind == 1 && table != other:
		next[table], next[other] = next[other], next[table]
		script = fmt.Sprintf("RENAME TABLE %s TO %s, %s TO %[1]s, %[2]s TO %[3]s", table, newTable, other)
	case kind == 2:
		rename()
		delete(next, table)
		next[newTable], script = columns, fmt.Sprintf("ALTER TABLE %s RENAME TO %s, CHANGE %s %s INT", table, newTable, a, c)
	case kind == 3:
		rename()
		script = fmt.Sprintf("CREATE TABLE _%s_new (x INT); ALTER TABLE _%[1]s_new CHANGE %s %s INT; RENAME TABLE %[1]s TO _%[1]s_old, _%[1]s_new TO %[1]s; DROP TABLE _%[1]s_old", table, a, c)
	case kind == 4 && copies && len(tables) < 5:
		next[newTable], script = maps.Clone(columns), fmt.Sprintf("CREATE TABLE %s LIKE %s", newTable, table)
	default:
		rename()
		script = fmt.Sprintf("alter table %s rename column `%s` to %s", table, strings.ToUpper(a), c)
	}
	return script, next
}

func firstWorld() world {
	return world{"t": {"a": "t.a", "b": "t.b", "c": "t.c"}, "u": {"a": "u.a", "d": "u.d"}}
}

var movesTable = regexp.MustCompile(`RENAME (TO|TABLE . TO .,)`)

// expectProtected also requires that capture would not stop, unless the DDL so far
// may have put one table in the place of another.
func (w world) expectProtected(t *rapid.T, p *protect.Policy, soFar string) {
	const origin = "t.a"
	for table, columns := range w {
		for column, from := range columns {
			if from == origin && p.For(nameOf(table)).Of(column) == "" {
				t.Fatalf("%s.%s has the values of %s in clear", table, column, origin)
			}
		}
		if err := p.Observe(nameOf(table), columnsNamed(slices.Collect(maps.Keys(columns))...)); err != nil && !movesTable.MatchString(soFar) {
			t.Fatal(err)
		}
	}
}

func TestProtectionFollowsRandomDDLAcrossRestarts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cfg, w := protect.Config{Mask: []string{rapid.SampledFrom([]string{"d.t.a", "D.T.A*", "d.?.a"}).Draw(t, "rule")}}, firstWorld()
		var stored []byte
		var soFar string
		for range 12 {
			p := policyOf(cfg)
			must(p.Restore(stored, false))
			var script string
			script, w = w.step(t, true)
			t.Log(script)
			soFar += script
			if follow(p, script); rapid.Bool().Draw(t, "has rows") {
				w.expectProtected(t, p, soFar)
			}
			if saved := p.Save(); saved != nil {
				stored = saved
			}
		}
	})
}

func TestARuleHoldsForTheFormerNamesOfItsColumn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		worlds, scripts := []world{firstWorld()}, []string{}
		for range 8 {
			script, next := worlds[len(scripts)].step(t, false)
			t.Log(script)
			worlds, scripts = append(worlds, next), append(scripts, script)
		}
		var cfg protect.Config
		for table, columns := range worlds[rapid.IntRange(0, len(scripts)).Draw(t, "when the rule's name held")] {
			for column, from := range columns {
				if from == "t.a" {
					cfg.Mask = append(cfg.Mask, "d."+table+"."+column)
				}
			}
		}
		p := policyOf(cfg)
		p.Foresee(movesOf(strings.Join(scripts, ";")), p.Rules())
		for i, script := range scripts {
			worlds[i].expectProtected(t, p, strings.Join(scripts[:i], ";"))
			follow(p, script)
		}
	})
}

func TestAColumnThatVanishesWithoutDDL(t *testing.T) {
	for _, c := range []struct {
		script, columns, gone string
		stops                 bool
	}{
		{columns: "id mail", stops: true},
		{columns: "id mail", script: "RENAME TABLE t TO old, other TO t", stops: true},
		{columns: "id mail", script: "DROP TABLE t; CREATE TABLE t (id INT, mail TEXT)", stops: true},
		{columns: "id mail phone", stops: true},
		{columns: "id other address"},
		{columns: "id"},
		{columns: "id mail", gone: "d.t.email"},
		{columns: "id mail", script: "ALTER TABLE t DROP email, ADD mail TEXT"},
	} {
		p := policyOf(protect.Config{Mask: []string{"d.t.email", "d.*.phone", "d.t.address"}, Gone: strings.Fields(c.gone)})
		must(0, p.Observe(nameOf("t"), columnsNamed("id", "email")))
		follow(p, c.script)
		if err := p.Observe(nameOf("t"), columnsNamed(strings.Fields(c.columns)...)); (err != nil) != c.stops || p.For(nameOf("t")).Of("mail") != "" {
			t.Errorf("%+v gives %v", c, err)
		}
	}
}

func TestARuleOutlastsTheShardRuleThatItWentBy(t *testing.T) {
	cfg, shard := protect.Config{Mask: []string{"d.t.email"}}, nameOf("t_1")
	first := must(protect.New(cfg, must(change.ParseShards([]string{"auto"}, false))))
	must(0, first.Observe(shard, columnsNamed("email")))
	second := policyOf(cfg)
	if s := must(second.Restore(first.Save(), false)); len(s.Added) != 1 || second.For(shard).Of("email") != change.Masked {
		t.Errorf("%d rules are to be checked again, and the column is %q", len(s.Added), second.For(shard).Of("email"))
	}
}
