package mirror

import (
	"strings"
	"testing"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
)

func TestAStreamThatBeginsAgainKeepsNoRowsTwice(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	k := s.keep(Config{})
	def := keyed("t", intV)
	def.Key = nil
	keyless, dropped := s.create(def), s.create(keyed("dropped", intV))
	s.insert(dropped, texts(1, 1))
	before := s.insert(keyless, texts(1, 1), texts(2, 2))
	k.sync(s)

	// With Kafka lost, capture takes this for its first start.
	s.last.Epoch, s.last.GSN, s.open.FirstGsn = 2, 0, 1
	s.open.Selection, s.open.AllShapes = new(tidemarkv1.Selection), true
	s.open.Shapes = []*tidemarkv1.Shape{{Digest: 1, Shards: []*tidemarkv1.TableName{tableName(keyless.Shard)}}}
	s.begin()
	done := s.snapshot(keyless, texts(1, 1), texts(3, 3))
	for _, snapshot := range s.open.GetSnapshots() {
		snapshot.First = true
	}
	k.sync(s)
	s.expectNeed(keyless.Name, "<nil>")
	s.expect("SELECT id FROM "+s.table(keyless.Name).Current()+" ORDER BY id", "1\n3")
	s.expectRows(keyless.Name, before, `t id="1" v="1"`, `t id="2" v="2"`)
	s.expectRows(keyless.Name, done, `t id="1" v="1"`, `t id="3" v="3"`)
	s.expectExactLog(s.table(keyless.Name))
	s.expect("SELECT count() FROM "+s.table(dropped.Name).Current(), "0")
}

func TestASourceRetiredWithNoCheckpointEndsItsRows(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	k := s.keep(Config{})
	table := s.create(keyed("t", intV))
	last := s.insert(table, texts(1, 1))
	k.sync(s)
	k.Plan(s.source, Entry{LedgerEntry: &tidemarkv1.LedgerEntry{Source: s.source, FirstGsn: 1, Checkpoint: &tidemarkv1.Checkpoint{Retired: int64(last + 10)}}})
	k.until(isIdle)
	s.expect("SELECT count() FROM "+s.table(table.Name).Current(), "0")
	s.expectRows(table.Name, last, `t id="1" v="1"`)
	s.expectRefusal(table.Name, last+10, Refusal{Code: Unproved, Reason: "retired before", Latest: last})
	s.expectRefusal(table.Name, last+11, Refusal{Code: Absent, Latest: last})
}

func TestNamesTooLongForClickHouse(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	k := s.keep(Config{})
	long := strings.Repeat("表", 63)
	a, b := s.create(keyed(long+"a", intV)), s.create(keyed(long+"b", intV))
	s.insert(a, texts(1, 1))
	s.insert(b, texts(1, 2))
	k.sync(s)
	s.expect("SELECT v FROM "+s.table(a.Name).Current(), "1")
	s.expect("SELECT v FROM "+s.table(b.Name).Current(), "2")
}
