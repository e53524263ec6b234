package protect_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
)

const secret = "0123456789abcdef"

// These are what `printf 1.5 | openssl dgst -sha256 -hmac 0123456789abcdef` prints, and the same for 100.
const (
	hashOfOneAndAHalf = "b958a464661673f4121286aa5d8ccdf3af401064a819106b052046ba85d4f5e5"
	hashOfAHundred    = "0aa3640564f56bbf02ee3af06bb29f3af9b7ef7f47588c5d6d1ee241622b7734"
)

var users = change.Name{Database: "shop", Table: "users"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func policyOf(cfg protect.Config) *protect.Policy {
	cfg.Key = must(protect.NewKey(secret))
	return must(protect.New(cfg, change.Shards{}))
}

func tableOf(key []int, columns ...change.Column) *change.Table {
	return must(change.NewTable(change.Definition{Name: users, Shard: users, Columns: columns, Key: key}))
}

func fill(row *change.Row, cells ...string) {
	row.Reset()
	for _, cell := range cells {
		switch cell {
		case "NULL":
			row.AddNull()
		case "absent":
			row.AddAbsent()
		default:
			row.AddValue([]byte(cell))
		}
	}
}

func TestGuardRewritesRows(t *testing.T) {
	rules := policyOf(protect.Config{Drop: []string{"shop.users.d"}, Mask: []string{"shop.users.*"}, Hash: []string{"shop.users.id", "shop.*.price", "shop.users.doc"}}).For(users)
	g := must(rules.Guard(tableOf([]int{1},
		change.Column{Name: "d", Type: change.Text}, change.Column{Name: "ID", Type: change.Int}, change.Column{Name: "price", Type: change.Decimal, Scale: 3},
		change.Column{Name: "kind", Type: change.Enum, Labels: []string{"secret"}, Nullable: true}, change.Column{Name: "doc", Type: change.JSON})))
	c := change.Change{Op: change.Update, Table: g.Table}
	fill(&c.Before, "secret", "100", "1.500", "secret", "absent")
	fill(&c.After, "secret", "100", "100.000", "NULL", "absent")
	c.Before.AddExact(3, "1")
	c.After.AddExact(4, `[{"value":"secret"}]`)
	g.Apply(&c, new(protect.Scratch))

	var images change.Images
	images.Render(&c)
	got := strings.NewReplacer(hashOfAHundred, "#100", hashOfOneAndAHalf, "#1.5").Replace(fmt.Sprintf("%s %s %s %s", images.Key, images.Before, images.After, images.Exact))
	if want := `["#100"] {"ID":"#100","price":"#1.5","kind":"****"} {"ID":"#100","price":"#100","kind":null} {"before":{},"after":{"doc":"[]"}}`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if got, want := fmt.Sprint(must(change.ParseTable(g.Table.Stored())).Protections()), "map[ID:hashed d:dropped doc:hashed kind:masked price:hashed]"; got != want {
		t.Errorf("the definition says %s, want %s", got, want)
	}
	if strings.Contains(string(g.Table.Stored()), "secret") {
		t.Errorf("the definition has a label: %s", g.Table.Stored())
	}
}

func TestEffectStatesOnlyWhatHoldsOfHashes(t *testing.T) {
	rules := policyOf(protect.Config{Hash: []string{"shop.users.h*"}}).For(users)
	decimal, text := change.Column{Type: change.Decimal, Scale: 2}, change.Column{Type: change.VarChar}
	named := func(name string, c change.Column) change.Column {
		c.Name = name
		return c
	}
	bare := tableOf([]int{2}, named("h_wider", decimal), named("h_text", text), named("h_was_clear", text), named("h_new", decimal))
	e := &change.Effect{Table: &bare.Definition, KeepsKey: true, Columns: []change.ColumnEffect{{Was: "h_wider"}, {Was: "h_text"}, {Was: "clear"}, {Fill: new("1.50")}}}
	must(rules.Guard(bare)).Effect(e, protect.Former{Rules: rules, Columns: []change.Column{named("h_wider", decimal), named("h_text", decimal), named("clear", text)}})
	e.Table = nil
	if want := `{"columns":[{"was":"h_wider"},{"was":"h_text","unstated":true},{"unstated":true},{"fill":"` + hashOfOneAndAHalf + `"}]}`; string(e.JSON()) != want {
		t.Errorf("got  %s\nwant %s", e.JSON(), want)
	}
}

func TestBadSettings(t *testing.T) {
	for want, cfg := range map[string]protect.Config{
		"must be database.table.column":       {Mask: []string{"users.email"}},
		"put commas between patterns":         {Mask: []string{"shop.users.e%"}},
		"in both mask-column and hash-column": {Mask: []string{"a.b.c"}, Hash: []string{"A.b.c"}},
		"in both drop-column and lift-rule":   {Drop: []string{"a.b.c"}, Lifted: []string{"a.b.c"}},
		"needs a key":                         {Hash: []string{"a.b.c"}},
	} {
		if _, err := protect.New(cfg, change.Shards{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, want %q", cfg, err, want)
		}
	}
	for _, bad := range []string{"hunter2", secret + "\n"} {
		if _, err := protect.NewKey(bad); err == nil || strings.Contains(err.Error(), strings.TrimSpace(bad)) {
			t.Errorf("the key %q gives %v", bad, err)
		}
	}
}

// FuzzRule has every rule that is accepted protect the column that it spells, also after it is stored.
func FuzzRule(f *testing.F) {
	f.Add("shop.users.email")
	f.Add("Sh?p.*.İ(a]*")
	f.Fuzz(func(t *testing.T, text string) {
		cfg := protect.Config{Mask: []string{text}}
		p, err := protect.New(cfg, change.Shards{})
		if err != nil {
			return
		}
		must(p.Restore(nil, false))
		s := must(must(protect.New(cfg, change.Shards{})).Restore(p.Save(), false))
		parts := strings.Split(text, ".")
		table := change.Name{Database: parts[0], Table: parts[1]}
		if s.Changed || p.For(table).Of(parts[2]) != change.Masked || s.Earlier.For(table).Of(parts[2]) != change.Masked {
			t.Fatalf("%q does not hold", text)
		}
	})
}

// BenchmarkHashOneColumn has a row of sysbench's shape, with an e-mail address.
func BenchmarkHashOneColumn(b *testing.B) {
	g := must(policyOf(protect.Config{Hash: []string{"shop.users.email"}}).For(users).Guard(tableOf([]int{0},
		change.Column{Name: "id"}, change.Column{Name: "k"}, change.Column{Name: "c"}, change.Column{Name: "email"})))
	var bare, c change.Change
	var scratch protect.Scratch
	fill(&bare.After, "1234567", "7654321", strings.Repeat("c", 119), "someone.else@example.org")
	b.ReportAllocs()
	for b.Loop() {
		c.CopyFrom(&bare)
		g.Apply(&c, &scratch)
	}
}
