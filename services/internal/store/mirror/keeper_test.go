package mirror

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
)

var intV = change.Column{Name: "v", Type: change.Int}

// insert adds rows in a transaction of their own, and returns its time.
func (s *stream) insert(table *change.Table, rows ...[]*string) change.Micros {
	at := s.begin()
	for _, row := range rows {
		s.row(change.Insert, table, nil, row)
	}
	return at
}

// snapshot reads a whole table, and returns when it was done.
func (s *stream) snapshot(table *change.Table, rows ...[]*string) change.Micros {
	done := s.beginSnapshot(table)
	at := s.begin()
	for _, row := range rows {
		s.row(change.Snapshot, table, nil, row)
	}
	done(table)
	return at
}

func (s *stream) expectRows(name change.Name, at change.Micros, want ...string) {
	s.t.Helper()
	table := s.table(name)
	if refusal := table.Check(at); refusal != nil {
		s.t.Errorf("refused: %v", refusal)
	} else if got := s.rowsAt(table, at); got != sortedRows(want) {
		s.t.Errorf("%s had\n%s\nwant\n%s", name, got, sortedRows(want))
	}
}

func (s *stream) expectRefusal(name change.Name, at change.Micros, want Refusal) {
	s.t.Helper()
	got := s.table(name).Check(at)
	if got == nil || got.Code != want.Code || got.Latest != want.Latest || got.Earliest != want.Earliest || !strings.Contains(got.Reason, want.Reason) {
		s.t.Errorf("the refusal is %#v, want %#v", got, want)
	}
}

func (s *stream) expectNeed(name change.Name, want string) {
	s.t.Helper()
	if got := fmt.Sprint(s.table(name).Shards[0].NeedsSnapshotAfter); got != want {
		s.t.Errorf("%s needs a snapshot after %s, want %s", name, got, want)
	}
}

func isTroubled(names ...change.Name) func(Status) bool {
	return func(s Status) bool {
		return len(s.Queued) == len(names) && slices.Equal(slices.SortedFunc(slices.Values(s.Troubled), change.Name.Compare), names)
	}
}

func TestOneTablesTroubleHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	k := s.keep(Config{})
	good := s.create(keyed("good", intV))
	k.sync(s)
	database := Identifier(s.table(good.Name).Database())
	s.query("CREATE TABLE " + database + ".taken (mine Int8) ENGINE = Memory")
	namesake, taken := s.create(keyed("good__changes", intV)), s.create(keyed("taken", intV))
	s.insert(taken, texts(1, 1))
	at := s.insert(good, texts(1, 2))
	k.offer(s)
	k.until(isTroubled(namesake.Name, taken.Name))
	s.expectRows(good.Name, at, `good id="1" v="2"`)
	s.expectRefusal(taken.Name, at, Refusal{Code: Ahead, Reason: "that is not this mirror's: rename or drop it"})
	s.expectRefusal(namesake.Name, at, Refusal{Code: Ahead, Reason: "belongs to the mirror of shop.good"})
	s.expect("SELECT name FROM system.columns WHERE table = 'taken' AND database = '"+s.table(good.Name).Database()+"'", "mine")

	// What waits survives a restart, and views that are dropped come back.
	k.stop()
	s.query("DROP TABLE " + database + ".taken")
	s.query("DROP VIEW " + database + ".good__versions")
	k = s.keep(Config{})
	k.until(func(status Status) bool {
		return isTroubled(namesake.Name)(status) && s.query("EXISTS "+database+".good__versions") == "1"
	})
	s.expectRows(taken.Name, at, `taken id="1" v="1"`)
}

func TestADroppedStorageNeedsASnapshot(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	k := s.keep(Config{})
	table := s.create(keyed("t", intV))
	before := s.insert(table, texts(1, 1))
	k.sync(s)
	s.query("DROP DATABASE " + Identifier(s.table(table.Name).Database()))
	s.insert(table, texts(2, 2))
	k.sync(s)
	s.expectNeed(table.Name, "main/1/3")
	done := s.snapshot(table, texts(1, 1), texts(2, 2))
	k.sync(s)
	s.expectRefusal(table.Name, before, Refusal{Code: Unproved, Earliest: done})
	s.expectRows(table.Name, done, `t id="1" v="1"`, `t id="2" v="2"`)
}

func TestARangeIsAppliedOnlyWhole(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	k := s.keep(Config{Patience: time.Hour})
	table, other := s.create(keyed("t", intV)), s.create(keyed("u", intV))
	proved := s.insert(table, texts(1, 1))
	k.sync(s)

	s.insert(other, texts(1, 1))
	s.insert(table, texts(2, 2))
	s.load()
	s.insert(table, texts(3, 3))
	s.block.Reset()
	k.offer(s)
	k.until(func(status Status) bool { return len(status.Queued) == 1 })
	time.Sleep(300 * time.Millisecond)
	k.until(func(status Status) bool { return status.Queued[table.Name] == 2 })
	s.expect("SELECT id FROM "+s.table(table.Name).Current(), "1")
	if got := s.table(table.Name).Sources["main"]; got.GSN != 3 || got.Watermark != proved {
		t.Errorf("the position is %+v", got)
	}

	// Once it is clear that the change will not come, the table goes on and says what it needs.
	k.stop()
	k = s.keep(Config{Patience: time.Millisecond})
	k.until(isIdle)
	s.expectNeed(table.Name, "main/1/6")
	s.expectNeed(other.Name, "<nil>")
	done := s.snapshot(table, texts(2, 2), texts(3, 3))
	k.sync(s)
	s.expectNeed(table.Name, "<nil>")
	s.expectRefusal(table.Name, proved+1, Refusal{Code: Unproved, Reason: "history does not hold", Latest: proved, Earliest: done})
	// The row that the snapshot did not find is left for quality to delete through Kafka, and is no part of the past.
	s.expectRows(table.Name, done, `t id="2" v="2"`, `t id="3" v="3"`)
	if got := s.currentRows(s.table(table.Name), Filter{WrittenUpTo: &change.ID{Epoch: 1, GSN: 6}}); got != `t id="1" v="1"` {
		t.Errorf("the rows that the snapshot did not write are %s", got)
	}
}

func TestBreaksInTheStream(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		damage       func(*stream, *change.Table)
		reason, need string
	}{
		"a statement about the source": {func(s *stream, _ *change.Table) {
			s.last.Time++
			s.notice(change.Statement, change.Name{}, change.Name{}, nil)
		}, "a statement may have changed rows", "<nil>"},
		"a gap": {func(s *stream, _ *change.Table) {
			s.begin()
			s.notice(change.Gap, change.Name{Database: "shop"}, change.Name{Database: "shop"}, nil)
		}, "gap", "<nil>"},
		"a new epoch": {func(s *stream, _ *change.Table) {
			s.last.Epoch, s.last.GSN, s.open.FirstGsn = 2, 0, 1
			s.begin()
		}, "epoch 1 of source main ended", "<nil>"},
		"an entry that expired": {func(s *stream, t *change.Table) {
			s.insert(t, texts(9, 9))
			s.open = &tidemarkv1.LedgerEntry{FirstGsn: s.last.GSN + 1}
		}, "left Kafka", "main/1/3"},
		"DDL with no known effect": {func(s *stream, t *change.Table) {
			s.last.Time++
			s.notice(change.DDL, t.Name, t.Shard, &change.Effect{From: &change.Names{Name: t.Name, Shard: t.Shard}})
		}, "does not say what DDL did", "main/1/3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStream(t)
			k := s.keep(Config{})
			table := s.create(keyed("t", intV))
			proved := s.insert(table, texts(1, 1))
			s.publish()
			c.damage(s, table)
			k.sync(s)
			s.expectNeed(table.Name, c.need)
			s.expectRefusal(table.Name, proved+1, Refusal{Code: Unproved, Reason: c.reason, Latest: proved})
			if name != "a statement about the source" && name != "an entry that expired" {
				table = s.define(keyed("t", change.Column{Name: "v", Type: change.BigInt}))
			}
			done := s.snapshot(table, texts(1, 5))
			k.sync(s)
			s.expectNeed(table.Name, "<nil>")
			s.expectRows(table.Name, proved, `t id="1" v="1"`)
			s.expectRows(table.Name, done, `t id="1" v="5"`)
			s.expectExactLog(s.table(table.Name))
		})
	}
}

func TestPatternsCanChange(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	one, two := s.create(keyed("one", intV)), s.create(keyed("two", intV))
	first := s.insert(one, texts(1, 1))
	s.insert(two, texts(1, 1))
	restart := func(patterns ...string) {
		k := s.keep(Config{Patterns: patterns})
		k.sync(s)
		k.stop()
	}
	restart("shop.one")
	if _, err := s.store.Table(t.Context(), two.Name); !errors.As(err, new(NotMirroredError)) {
		t.Errorf("a table that no pattern names gives %v", err)
	}
	second := s.insert(one, texts(2, 2))
	restart("shop.two")
	s.expectRows(two.Name, second, `two id="1" v="1"`)
	s.expectRows(one.Name, first, `one id="1" v="1"`)
	s.expectRefusal(one.Name, second, Refusal{Code: Ahead, Reason: "no longer names the table", Latest: second - 1000})
	s.begin()
	restart("shop.*")
	s.expectRows(one.Name, second, `one id="1" v="1"`, `one id="2" v="2"`)
	s.expect("SELECT count() FROM "+s.table(one.Name).Changes(), "2")
}

func TestTwoSourcesFeedOneTable(t *testing.T) {
	t.Parallel()
	a := newStream(t)
	b, k := a.sibling("other"), a.keep(Config{})
	a.insert(a.create(keyed("t", intV)), texts(1, 1))
	table := b.create(keyed("t", change.Column{Name: "v", Type: change.Decimal, Length: 5, Scale: 2}))
	both := b.insert(table, texts(1, "2.50"))
	ahead := b.insert(table, texts(2, "3.00"))
	k.offer(a)
	k.sync(b)
	mirror := a.table(table.Name)
	a.expect("SELECT _source, id, v, toTypeName(v) FROM "+mirror.Current()+" ORDER BY ALL", "main\t1\t1\tDecimal(12, 2)\nother\t1\t2.5\tDecimal(12, 2)\nother\t2\t3\tDecimal(12, 2)")
	a.expect("SELECT _source, _uow, _gsn FROM "+mirror.place.view(transactionsSuffix)+" ORDER BY ALL", "main\t2\t2\nother\t2\t2\nother\t3\t3")
	a.expectRows(table.Name, both, `t id="1" v="1"`, `t id="1" v="2.50"`)
	a.expectRefusal(table.Name, ahead, Refusal{Code: Ahead, Reason: "behind: main", Latest: both})
	a.expectExactLog(mirror)

	a.publish()
	a.entries[len(a.entries)-1].Checkpoint.Retired = int64(a.last.Time)
	k.follow(a, len(a.entries))
	k.until(isIdle)
	a.expectRows(table.Name, both, `t id="1" v="1"`, `t id="1" v="2.50"`)
	a.expectRows(table.Name, ahead, `t id="1" v="2.50"`, `t id="2" v="3.00"`)
	a.expect("SELECT _source, id FROM "+mirror.Current()+" ORDER BY ALL", "other\t1\nother\t2")
	a.expectExactLog(a.table(table.Name))
}

func TestOnlyClosedVersionsExpire(t *testing.T) {
	t.Parallel()
	const day = change.Micros(24 * time.Hour / time.Microsecond)
	s := newStream(t)
	s.since -= 20 * day
	s.last.Time = s.since
	table := s.create(keyed("t", intV))
	oldest := s.insert(table, texts(1, 1), texts(2, 1))
	for id := range minSweep {
		s.row(change.Insert, table, nil, texts(id+10, 0))
	}
	s.publish()
	s.begin()
	for id := range minSweep {
		s.row(change.Delete, table, texts(id+10, 0), nil)
	}
	for v := 1; v <= 4; v++ {
		s.last.Time += 5 * day
		s.begin()
		s.row(change.Update, table, texts(2, v), texts(2, v+1))
	}
	k := s.keep(Config{KeepChanges: 3 * 24 * time.Hour, KeepVersions: 8 * 24 * time.Hour})
	s.load()
	k.follow(s, 1)
	k.until(isIdle)
	k.sync(s)
	k.inspect()
	k.stop()

	// A loader that is not told keeps the retentions. Rows go one step after readers were told.
	k = s.keep(Config{KeepVersions: 7 * 24 * time.Hour})
	k.inspect()
	mirror := s.table(table.Name)
	s.expectRefusal(table.Name, oldest, Refusal{Code: Expired, Earliest: mirror.VersionsFrom})
	s.expectRows(table.Name, mirror.VersionsFrom, `t id="1" v="1"`, `t id="2" v="3"`)
	s.expect("SELECT id, v, isNull(_valid_to) FROM "+mirror.Versions()+" ORDER BY ALL", "1\t1\t1\n2\t3\t0\n2\t4\t0\n2\t5\t1")
	s.expect("SELECT _sign, v FROM "+mirror.Changes()+" ORDER BY ALL", "-1\t4\n1\t5")
	s.expect("SELECT sign, count() FROM "+mirror.Storage()+" FINAL GROUP BY ALL ORDER BY ALL SETTINGS do_not_merge_across_partitions_select_final = 1", "-1\t2\n0\t2\n1\t1")
}

func TestAKeeperKnowsWhenItIsReplaced(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	old := s.keep(Config{})
	table := s.create(keyed("t", intV))
	old.sync(s)
	s.keep(Config{})
	s.insert(table, texts(1, 1))
	old.offer(s)
	old.dispatch(old.ctx)
	old.Wait()
	old.nextRival = time.Time{}
	if err := old.Step(old.ctx); !errors.Is(err, ErrReplaced) {
		t.Errorf("the old keeper's step gives %v", err)
	}
	if got := s.table(table.Name).Sources["main"].GSN; got != 1 {
		t.Errorf("its late state shows, at gsn %d", got)
	}
}

func TestIdleTablesHaveNoPartInAStep(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	k := s.keep(Config{})
	s.insert(s.create(keyed("idle", intV)), texts(1, 1))
	k.sync(s)
	at := s.begin()
	k.offer(s)
	if k.dispatch(k.ctx); len(k.state.work) > 0 && len(k.Status().Queued) > 0 || strings.Contains(k.state.encodeHead(), "idle") {
		t.Errorf("the head is %s", k.state.encodeHead())
	}
	k.until(isIdle)
	s.expectRows(change.Name{Database: "shop", Table: "idle"}, at, `idle id="1" v="1"`)
}

func TestAnAccountWithAllPrivilegesPassesTheCheck(t *testing.T) {
	t.Parallel()
	if found := Check(t.Context(), newStream(t).store.cfg); found != nil {
		t.Errorf("the findings are %v", found)
	}
}
