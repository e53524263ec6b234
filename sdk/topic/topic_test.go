package topic_test

import (
	"regexp"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

func TestEveryDatabaseGetsALegalTopicOfItsOwn(t *testing.T) {
	const n = topic.Namespace("cdc")
	legal, changes := regexp.MustCompile(`^cdc\.[A-Za-z0-9_-]+$`), regexp.MustCompile(n.ChangesPattern())
	seen := map[string]bool{}
	for _, database := range []string{"shop", "my-app", "a_b", "a.b", "a b", "数据", "订单", "..", "$"} {
		name := n.Data(database)
		if !legal.MatchString(name) || seen[name] || !changes.MatchString(name) || !changes.MatchString(n.Notices(database)) {
			t.Errorf("%q has the topic %q", database, name)
		}
		seen[name] = true
	}
	if !seen["cdc.shop"] || !seen["cdc.my-app"] || !changes.MatchString(n.Notices("")) {
		t.Errorf("the topics are %v", seen)
	}
	for _, other := range []string{n.Schemas(), n.Overflow("shop"), n.Overflow(""), n.Ledger("main"), n.State("main"), topic.Namespace("cdc2").Data("shop"), topic.Namespace("cdc-eu").Data("shop")} {
		if changes.MatchString(other) {
			t.Errorf("%s is taken for a topic of changes", other)
		}
	}
	for _, bad := range []topic.Namespace{"", "a.b", "cdc-notices", "é"} {
		if bad.Check() == nil {
			t.Errorf("the namespace %q was accepted", bad)
		}
	}
}

// Ledgers and history hold these values, so no release may compute others.
func TestStoredHashesNeverChange(t *testing.T) {
	name := change.Name{Database: "shop", Table: "t"}
	table, err := change.NewTable(change.Definition{Name: name, Shard: name, Key: []int{0}, Columns: []change.Column{
		{Name: "id", Type: change.Int}, {Name: "v", Type: change.VarChar, Length: 9, Charset: "latin1", Nullable: true},
	}})
	if err != nil {
		t.Fatal(err)
	}
	c := change.Change{ID: change.ID{Source: "main", Epoch: 1, GSN: 2}, UOW: 3, Time: 4, CommitTime: 5, Op: change.Insert, Table: table}
	c.After.AddValue([]byte("7"))
	c.After.AddValue([]byte("é\n"))
	var images change.Images
	images.Render(&c)
	var tally topic.Tally
	tally.Add(&c, &images)
	if got, want := tally, (topic.Tally{Count: 1, Identity: 0x7ee86c281446bef, Content: 0x206415e9a9f11601}); got != want || table.Version() != 0xbaf0d4af433ed239 {
		t.Errorf("the tally is %#v and the version %s", got, table.Version())
	}
	if key := topic.AppendKey(nil, topic.KeyPrefix(c.Source, table), images.Key); string(key) != `["main","shop","t","7"]` {
		t.Errorf("the key is %s", key)
	}
}
