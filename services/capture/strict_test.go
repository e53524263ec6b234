package capture

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/format/strict"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

// The types of statements are compared with the real Canal's in e2e/canal.
func TestWhichNoticesReachAStrictTopic(t *testing.T) {
	rules, err := strict.ParseRules(`.*\..*:$pk$`)
	if err != nil {
		t.Fatal(err)
	}
	e := &strictEncoder{Encoder: strict.NewEncoder(strict.Settings{Rules: rules})}
	var got []string
	notice := func(uow uint64, op change.Op, database, table, text string) {
		name := change.Name{Database: database, Table: table}
		c := &change.Change{UOW: uow, Op: op, Table: change.NoticeTable(name, name), Statement: text}
		for _, r := range e.EncodeNotice(&format.Input{Change: c, Topic: database, Partitions: 10}) {
			var m struct{ Type, Database, Table string }
			if err := json.Unmarshal(r.Value, &m); err != nil || r.GSN != 0 {
				t.Fatalf("%s has the gsn %d: %v", r.Value, r.GSN, err)
			}
			got = append(got, fmt.Sprintf("%s/%d %s %s.%s", database, r.Partition, m.Type, m.Database, m.Table))
		}
	}
	const drop = "DROP TABLE a.t, b.u, a.v"
	for uow := range uint64(2) {
		notice(uow, change.DDL, "a", "t", drop)
		notice(uow, change.DDL, "b", "u", drop)
		notice(uow, change.DDL, "a", "v", drop)
	}
	notice(2, change.Statement, "a", "t", "a change to a.p may have cascaded to this table through a foreign key, which MySQL does not log")
	notice(5, change.DDL, "a", "t", "/* the column rules of this table changed */")
	notice(3, change.Truncate, "a", "t", "TRUNCATE t")
	// The rows of a table with no key go to the partition of the database's hash, which is 97.
	notice(4, change.Truncate, "a", "t", "TRUNCATE TABLE `a`.`t`"+ingest.SnapshotFollows)
	// The default database is a, so b.t is not dropped.
	notice(6, change.DDL, "a", "t", "DROP TABLE t, b.u")
	notice(6, change.DDL, "b", "u", "DROP TABLE t, b.u")
	for _, table := range []string{"t", "u"} {
		notice(7, change.DDL, "a", table, "RENAME TABLE x.t TO a.t, x.u TO a.u")
		notice(7, change.Statement, "a", table, "this table was x."+table+", which is not captured, so its rows are not in the stream")
	}
	// The statements of a compressed transaction share one position.
	for range 2 {
		notice(8, change.Statement, "a", "t", "UPDATE t SET n = n + 1")
	}
	want := []string{
		"a/0 ERASE a.t", "b/0 ERASE a.t", "a/0 ERASE a.t", "b/0 ERASE a.t", "a/0 TRUNCATE a.t", "a/7 TRUNCATE a.t",
		"a/0 ERASE a.t", "b/0 ERASE b.u", "a/0 RENAME a.t", "a/0 UPDATE a.t", "a/0 UPDATE a.t",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the messages are %q, want %q", got, want)
	}
}
