package aggregate

import (
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

var orders = []change.Column{
	{Name: "id", Type: change.BigInt}, {Name: "Total", Type: change.Decimal, Length: 65, Scale: 2, Nullable: true}, {Name: "note", Type: change.Text, Charset: "utf8mb4"},
	{Name: "at", Type: change.DateTime}, {Name: "doc", Type: change.JSON}, {Name: "y", Type: change.Year}, {Name: "a`'\\?", Type: change.Double},
	{Name: "card", Type: change.VarChar, Charset: "utf8mb4", Protection: change.Masked}, {Name: "email", Type: change.VarChar, Charset: "utf8mb4", Protection: change.Hashed},
}

func planOf(query string) (*plan, error) {
	d, err := Parse("a", query)
	if err != nil {
		return nil, err
	}
	return d.plan(orders)
}

const everything = "select DATE(at), note COLLATE utf8mb4_bin n, count(*), Count(total), SUM(`a``'\\?`) AS `s`, avg(id) /* all */ from shop.`orders` " +
	`WHERE NOT (id IN (1, -2.5, 1e3) OR 5 <= total) AND note NOT LIKE 'a\%''' AND at BETWEEN '2020-01-01' AND "2021-01-01 10:00" AND doc IS NOT NULL AND id GROUP BY 1, n;`

func TestColumnsAreNamed(t *testing.T) {
	p, err := planOf(everything)
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(p.names, " "); got != "date_at n count count_total s avg_id _unfit" {
		t.Errorf("the columns are %s", got)
	}
}

func TestAMistakeIsRefusedWithItsCause(t *testing.T) {
	const count = "SELECT COUNT(*) FROM shop.orders "
	for query, cause := range map[string]string{
		"":                                "expected SELECT, but the query ends",
		"SELECT COUNT(*) FROM orders":     "as in shop.orders",
		"SELECT MAX(id) FROM shop.orders": "the function MAX cannot be used",
		"SELECT COUNT(DISTINCT id) FROM shop.orders":         "DISTINCT cannot be maintained",
		"SELECT SUM(id * 2) FROM shop.orders":                "one column and then ) in SUM",
		"SELECT id FROM shop.orders GROUP BY id":             "no COUNT, SUM or AVG",
		"SELECT id, COUNT(*) FROM shop.orders":               "must be in GROUP BY",
		"SELECT COUNT(*), COUNT(1) FROM shop.orders":         `two columns are named "count"`,
		"SELECT COUNT(*) AS _tidemark_0 FROM shop.orders":    "Tidemark's own use",
		"SELECT SUM(note) FROM shop.orders":                  "SUM needs a number, and `note` is text",
		"SELECT SUM(price) FROM shop.orders":                 "shop.orders has no column `price`",
		"SELECT doc, COUNT(*) FROM shop.orders GROUP BY doc": "cannot be grouped by",
		count + "GROUP BY id":                                "must also be selected",
		count + "GROUP BY 2":                                 "must also be selected",
		count + "HAVING 1":                                   "use it in queries of the view",
		count + "JOIN shop.items":                            `found "JOIN"`,
		count + "; DROP TABLE t":                             `found "DROP"`,
		count + "WHERE at > NOW()":                           "the function NOW",
		count + "WHERE at > 'yesterday'":                     "is not written as",
		count + "WHERE DATE(id) = '2020-01-01'":              "DATE needs a DATE",
		count + "WHERE id = 'x'":                             "is not a number",
		count + "WHERE id + 1 = 2":                           `found "+"`,
		count + "WHERE id == 1":                              "expected a comparison",
		count + "WHERE 1 = 1":                                "a column on one side",
		count + "WHERE id = note":                            "cannot be compared with text",
		count + "WHERE note = 1":                             "a value in quotes",
		count + "WHERE note = 'a":                            "no closing quote",
		count + "WHERE note < 'a'":                           "COLLATE utf8mb4_0900_bin",
		count + "WHERE note COLLATE latin1_bin = 'a'":        "is not one of",
		count + "WHERE y = 24":                               "four digits",
		count + "WHERE total > 0.00000000000000000001":       "more than 76 digits",
		count + "WHERE " + strings.Repeat("(", 99):           "nested more than",
	} {
		if _, err := planOf(query); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s\ngives %v, want %q", query, err, cause)
		}
	}
	for _, name := range []string{"", "a.b", "_rows", "orders__changes", "a`"} {
		if _, err := Parse(name, count); err == nil {
			t.Errorf("the name %q is accepted", name)
		}
	}
}

func TestAProtectedColumnIsUsedOnlyWhereItGivesMySQLsResult(t *testing.T) {
	const count = "SELECT COUNT(*) FROM shop.orders WHERE "
	hash := strings.Repeat("0f", 32)
	for query, cause := range map[string]string{
		"SELECT email, COUNT(card) FROM shop.orders WHERE card IS NOT NULL GROUP BY email": "",
		count + "email IN ('" + hash + "') OR email <> email":                              "",
		"SELECT card, COUNT(*) FROM shop.orders GROUP BY card":                             "`card` is masked",
		"SELECT SUM(card) FROM shop.orders":                                                "`card` is masked",
		count + "card = 'visa'":                                                            "`card` is masked",
		count + "note = card":                                                              "`card` is masked",
		count + "card LIKE '4%'":                                                           "`card` is masked",
		count + "YEAR(email) = 2020":                                                       "`email` is hashed",
		count + "email = 'ann@example.org'":                                                "`email` is hashed",
		count + "email <> ''":                                                              "`email` is hashed",
		count + "email = note":                                                             "`email` is hashed",
		count + "email LIKE '%.org'":                                                       "`email` is hashed",
		count + "email COLLATE utf8mb4_0900_bin < '" + hash + "'":                          "`email` is hashed",
	} {
		if _, err := planOf(query); (err == nil) != (cause == "") || err != nil && !strings.Contains(err.Error(), cause) {
			t.Errorf("%s\ngives %v, want %q", query, err, cause)
		}
	}
}

// FuzzParse requires that nothing of a user's text gets outside quotes.
func FuzzParse(f *testing.F) {
	f.Add(everything)
	f.Add("SELECT COUNT(*) `§` FROM a.b WHERE note = '§\\'§' OR note LIKE '\\\\§\\\\'")
	f.Fuzz(func(t *testing.T, query string) {
		p, err := planOf(query)
		if err != nil {
			return
		}
		var quote rune
		escaped := false
		for _, r := range p.shares("rows") + p.viewSQL("totals") {
			switch {
			case escaped:
				escaped = false
			case quote != 0:
				if escaped = r == '\\'; r == quote {
					quote = 0
				}
			case r == '\'', r == '`':
				quote = r
			case r > '~', strings.ContainsRune(`;"#\{$`, r):
				t.Fatalf("%q is outside quotes", r)
			}
		}
		if quote != 0 {
			t.Fatal("a quote is left open")
		}
	})
}
