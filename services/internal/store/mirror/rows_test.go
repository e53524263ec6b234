package mirror

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

func (s *stream) alter(table *change.Table, def change.Definition, keepsKey bool, effects ...change.ColumnEffect) *change.Table {
	s.begin()
	s.notice(change.DDL, def.Name, def.Shard, &change.Effect{From: &change.Names{Name: table.Name, Shard: table.Shard}, Table: &def, Columns: effects, KeepsKey: keepsKey})
	return s.define(def)
}

func TestTheChangelogTakesBackWhatItHeld(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	k := s.keep(Config{})
	table := s.create(keyed("t", intV))
	s.insert(table, texts(1, 1))
	k.sync(s)
	s.begin()
	s.row(change.Update, table, texts(1, 99), texts(1, 2)) // after a write that was not logged
	s.row(change.Delete, table, texts(7, 7), nil)
	s.row(change.Snapshot, table, nil, texts(1, 2))
	s.begin()
	s.notice(change.Truncate, table.Name, table.Shard, nil)
	k.sync(s)
	s.expect("SELECT _gsn, _uow, _op, _sign, v FROM "+s.table(table.Name).Changes()+" ORDER BY _gsn, _sign FORMAT CSV", `2,2,"INSERT",1,1
3,3,"UPDATE",-1,1
3,3,"UPDATE",1,2
5,3,"SNAPSHOT",-1,2
5,3,"SNAPSHOT",1,2
6,4,"TRUNCATE",-1,2`)
}

func TestVersionsDoNotOverlapBetweenTheTwoWrites(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	k := s.keep(Config{})
	table := s.create(keyed("t", intV))
	at := s.insert(table, texts(1, 1))
	k.sync(s)
	s.begin()
	s.row(change.Update, table, texts(1, 1), texts(1, 2))
	s.load()
	mirror := s.table(table.Name)
	b := batch{table: mirror.state, storage: mirror.Storage(), history: s.store.cfg.Table("history_rows"), group: mirror.state.present()[0], definitions: []uint64{uint64(table.Version())}}
	b.changes.Source, b.changes.Epoch, b.changes.First, b.changes.Last = "main", 1, 3, 3
	must(t, s.store.exec(t.Context(), b.logSQL()))
	s.expect("SELECT v, isNull(_valid_to) FROM "+mirror.Versions(), "1\t0")
	s.expectRows(table.Name, at, `t id="1" v="1"`)
}

func TestKeysThatLookAlike(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	k := s.keep(Config{})
	def := keyed("t", change.Column{Name: "e", Type: change.Enum, Labels: []string{"", "a"}}, intV)
	def.Columns[0].Type, def.Key = change.Date, []int{0, 1}
	table := s.create(def)
	s.insert(table, texts("0000-00-00", "", 1), texts("2027-02-30", "", 2), texts("2027-02-28", "a", 3))
	twin := imageOf(texts("0000-00-00", "", 4))
	twin.AddExact(1, "0")
	s.add(change.Change{Op: change.Insert, Table: table, After: twin})
	k.sync(s)
	mirror := s.table(table.Name)
	s.expect("SELECT id, _unfit['id'], v FROM "+mirror.Current()+" ORDER BY v", "\\N\t0000-00-00\t1\n\\N\t2027-02-30\t2\n2027-02-28\t\t3\n\\N\t0000-00-00\t4")

	at := s.begin()
	s.add(change.Change{Op: change.Delete, Table: table, Before: twin})
	s.row(change.Update, table, texts("2027-02-30", "", 2), texts("2027-02-30", "", 5))
	k.sync(s)
	keys, want := []string{Key("0000-00-00", ""), Key("2027-02-28", "a")}, "t e=\"\" id=\"0000-00-00\" v=\"1\"\nt e=\"a\" id=\"2027-02-28\" v=\"3\""
	if now, then := s.currentRows(mirror, Filter{Keys: keys}), s.rowsAt(mirror, at, keys...); now != want || then != want {
		t.Errorf("by key there are\n%s\nand were\n%s", now, then)
	}
	s.expectExactLog(mirror)
}

func TestPartialRowsAreNotProvedUntilReadAgain(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	k := s.keep(Config{})
	table := s.create(keyed("t", intV, change.Column{Name: "j", Type: change.JSON}))
	s.insert(table, texts(1, 1, "{}"), texts(2, "ABSENT", "[]"), texts(3, 3, "{}"))
	k.sync(s)
	partial := s.begin()
	s.row(change.Update, table, texts(1, "ABSENT", "ABSENT"), texts("ABSENT", 5, "ABSENT"))
	s.row(change.Update, table, texts(2, "ABSENT", "ABSENT"), texts("ABSENT", "ABSENT", "[1]"))
	edited := imageOf(texts("ABSENT", "ABSENT", "ABSENT"))
	edited.AddExact(2, `[{"op": "remove", "path": "$.a"}]`)
	s.add(change.Change{Op: change.Update, Table: table, Before: imageOf(texts(3, "ABSENT", "ABSENT")), After: edited})
	k.sync(s)
	mirror := s.table(table.Name)
	s.expect("SELECT id, v, j, _partial FROM "+mirror.Current()+" ORDER BY id", "1\t5\t{}\tfalse\n2\t\\N\t[1]\ttrue\n3\t3\t\\N\ttrue")

	healed := s.begin()
	s.row(change.Snapshot, table, nil, texts(2, 7, "[1]"))
	s.row(change.Snapshot, table, nil, texts(3, 3, "{}"))
	k.sync(s)
	for _, c := range []struct {
		at      change.Micros
		keys    []string
		refused bool
	}{{partial, nil, true}, {partial, []string{Key("1")}, false}, {healed, nil, false}} {
		if refusal, err := s.store.CheckRows(t.Context(), mirror.At(c.at), c.keys); err != nil || (refusal != nil) != c.refused {
			t.Errorf("%+v gives %v, %v", c, refusal, err)
		}
	}
}

func TestValuesThatMySQLConvertedAreNeverGuessed(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	k := s.keep(Config{})
	table := s.create(keyed("t", change.Column{Name: "v", Type: change.Decimal, Length: 5, Scale: 2}))
	before := s.insert(table, texts(1, "1.00"), texts(2, "1.55"))
	table = s.alter(table, keyed("t", intV), true, change.ColumnEffect{Was: "id"}, change.ColumnEffect{Was: "v", Unstated: true})
	k.sync(s)
	s.expectNeed(table.Name, "main/1/4")
	s.expect("SELECT id, v FROM "+s.table(table.Name).Current()+" ORDER BY id", "1\t1\n2\t\\N")
	done := s.snapshot(table, texts(1, 1), texts(2, 2))
	k.sync(s)
	s.expectRows(table.Name, before, `t id="1" v="1.00"`, `t id="2" v="1.55"`)
	s.expectRows(table.Name, done, `t id="1" v="1"`, `t id="2" v="2"`)
	s.expectExactLog(s.table(table.Name))
}

func TestOnlyOddDatesNeedASnapshotAfterARebuild(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	k := s.keep(Config{})
	for name, date := range map[string]string{"zero": "0000-00-00", "odd": "2027-02-30"} {
		table := s.create(keyed(name, change.Column{Name: "d", Type: change.Date}))
		s.insert(table, texts(1, date))
		s.alter(table, table.Definition, true, change.ColumnEffect{Was: "id"}, change.ColumnEffect{Was: "d", Unstated: true, OnlyOddDates: true})
		k.sync(s)
		if needs := s.table(table.Name).Shards[0].NeedsSnapshotAfter != nil; needs != (name == "odd") {
			t.Errorf("with %s, the need of a snapshot is %v", date, needs)
		}
	}
}

func TestAChangedKeyAndADroppedDatabase(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	k := s.keep(Config{})
	table := s.create(keyed("t", change.Column{Name: "v", Type: change.VarChar}))
	before := s.insert(table, texts(1, "a"))
	def := table.Definition
	def.Key = []int{1}
	table = s.alter(table, def, false, kept(def.Columns)...)
	k.sync(s)
	s.expectNeed(table.Name, "main/1/3")
	s.snapshot(table, texts(1, "a"))
	k.sync(s)
	updated := s.begin()
	s.row(change.Update, table, texts(1, "a"), texts(2, "a"))
	dropped := s.begin()
	s.notice(change.DDL, change.Name{Database: "shop"}, change.Name{Database: "shop"}, &change.Effect{Gone: true})
	k.sync(s)
	s.expectRows(table.Name, before, `t id="1" v="a"`)
	s.expectRows(table.Name, updated, `t id="2" v="a"`)
	s.expectRefusal(table.Name, dropped, Refusal{Code: Absent, Latest: dropped - 1})
	s.expect("SELECT count() FROM "+s.table(table.Name).Current(), "0")
	s.expectExactLog(s.table(table.Name))
}

func TestTheSnapshotOfATableWithNoKey(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	k := s.keep(Config{})
	def := keyed("t", intV)
	def.Key = nil
	table := s.define(def)
	s.insert(table, texts(1, 1))
	s.row(change.Delete, table, texts(5, 5), nil)
	done := s.beginSnapshot(table)
	emptied := s.begin()
	s.notice(change.Truncate, table.Name, table.Shard, nil)
	s.row(change.Snapshot, table, nil, texts(1, 1))
	k.sync(s)
	s.expectNeed(table.Name, "main/1/0")
	whole := s.begin()
	s.row(change.Snapshot, table, nil, texts(1, 1))
	done(table)
	k.sync(s)
	s.expectRefusal(table.Name, emptied, Refusal{Code: Unproved, Earliest: whole})
	s.expectRows(table.Name, whole, `t id="1" v="1"`, `t id="1" v="1"`)
}

func TestNamesStayData(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	k := s.keep(Config{})
	names := []string{"a`b", `c\`, "d'e", "?", "{f:String}", "$1", "@g", "h.i", "%s %d", "表", "_sign", "_sign_", "sign", "k0", "texts", "_tidemark_1", "text", "1"}
	def := keyed("")
	def.Name = change.Name{Database: "a.b `'\\?", Table: "%s {x:y}.`'\\?表"}
	def.Shard = def.Name
	row := texts(1)
	for _, name := range names {
		def.Columns, row = append(def.Columns, change.Column{Name: name, Type: change.Date}), append(row, new("0000-00-00"))
	}
	table := s.create(def)
	s.insert(table, row)
	at := s.begin()
	s.row(change.Update, table, row, append(texts("ABSENT", "ABSENT"), row[2:]...))
	k.sync(s)
	mirror, want := s.table(def.Name), spellRow(def.Shard, def.Columns, row)
	s.expectRows(def.Name, at, want)
	if got := s.currentRows(mirror, Filter{Keys: []string{Key("1")}}); got != want {
		t.Errorf("the row is %s", got)
	}
	s.expectExactLog(mirror)
	s.expect("SELECT sum(_sign), any(_unfit['_sign']), count(_sign__) FROM "+mirror.Changes(), "1\t0000-00-00\t0")
}

func TestQueriesReadOnlyWhatTheyNeed(t *testing.T) {
	t.Parallel()
	const rows = 40_000
	s := newStream(t)
	k := s.keep(Config{})
	table := s.create(keyed("t", intV))
	at := s.begin()
	for id := range rows {
		s.row(change.Insert, table, nil, texts(id, 0))
	}
	def := keyed("t", intV)
	def.Columns[0].Type = change.BigInt
	table = s.alter(table, def, true, kept(def.Columns)...)
	s.begin()
	for id := range rows {
		s.row(change.Update, table, texts(id, 0), texts(id, 1))
	}
	k.sync(s)
	mirror := s.table(table.Name)
	within := fmt.Sprint(" SETTINGS use_skip_indexes_on_data_read = 0, max_rows_to_read = ", rows/2)
	s.expect("SELECT v FROM "+mirror.Current()+" WHERE id = 4242"+within, "1")
	s.expect(fmt.Sprint("SELECT count() FROM ", mirror.Changes(), " WHERE _gsn > ", s.last.GSN-10, within), "20")
	must(t, s.store.exec(t.Context(), "SELECT * FROM ("+mirror.At(at).versions("id", []string{Key("4242")})+")"+within))
	if _, err := engine.Query(t.Context(), "SELECT id FROM "+mirror.Current()+" WHERE v = 7"+within); err == nil || !strings.Contains(err.Error(), "TOO_MANY_ROWS") {
		t.Errorf("a scan within the same limit gives %v", err)
	}
}

func TestLargeLoadsAreNotTakenForNewWhenTheyAreNot(t *testing.T) {
	t.Parallel()
	s := newStream(t)
	k := s.keep(Config{})
	table := s.define(keyed("t", intV))
	began := s.begin()
	done := s.beginSnapshot(table)
	// The first chunk is all new, the second has a row twice, and the third has one of the first.
	for chunk, extra := range []int{-1, minLoad, 0} {
		s.begin()
		for id := range minLoad {
			s.row(change.Snapshot, table, nil, texts(chunk*minLoad+id, 0))
		}
		s.row(change.Snapshot, table, nil, texts(extra, 0))
		k.sync(s)
	}
	done(table)
	k.sync(s)
	mirror := s.table(table.Name)
	s.expectExactLog(mirror)
	s.expect("SELECT count(), countIf(_valid_from = "+instant(began)+") FROM "+mirror.Versions(), fmt.Sprint(3*minLoad+3, "\t", 3*minLoad+1))
}
