package mirror

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/store/typed"
)

// A change is applied in two statements. The first writes the log, from history and
// the last versions; the second brings the last versions up to the log. The first
// passes over every change that a row's last version already reflects, and that
// can only be so once the log has it. So either can be repeated at any later time,
// over any range, and write nothing that differs.

// The sources of the rows that the first statement lines up, in their order within one change.
const (
	rankBefore = iota
	rankEvent
	rankHeld
)

// A statement costs least on one core. A block of the log has no repeats to drop.
const (
	oneCore     = " SETTINGS max_threads = 1, max_insert_threads = 1"
	logSettings = oneCore + ", optimize_on_insert = 0"
)

// valueColumns returns the stored columns that the rows of some shards use.
func (t *tableState) valueColumns(shards []*shard) []string {
	var ids []uint64
	for _, g := range groupBy(shards, (*shard).layout) {
		ids = append(ids, t.lineage(g.layout)...)
	}
	return slices.Sorted(maps.Keys(t.storedColumns(ids)))
}

// carried returns the columns that a version takes from row to row unchanged.
func (t *tableState) carried(shards ...*shard) string {
	return t.orderColumns() + ", id, shard, layout, key, twin, partial, unfit, " + strings.Join(t.valueColumns(shards), ", ")
}

// typedValues returns SQL for carried(s), over the events of the shards that have its layout.
func (t *tableState) typedValues(s *shard) string {
	l, values := t.Layouts[s.layout()], map[string]string{}
	var anyUnfit, unfits []string
	for i, c := range l.Columns {
		text, stored := fmt.Sprint("texts.", i+1), l.Cells[i].Stored
		if values[stored] = typed.FromText(orNull(c), text); typed.CanBeUnfit(c) {
			isUnfit := fmt.Sprintf("isNull(%s) AND isNotNull(%s)", stored, text)
			anyUnfit, unfits = append(anyUnfit, isUnfit), append(unfits, fmt.Sprintf("'%s', if(%s, assumeNotNull(%s), '')", stored, isUnfit, text))
		}
	}
	unfit := "CAST(map() AS Map(String, String))"
	if unfits != nil {
		unfit = fmt.Sprintf("if(%s, mapFilter((name, text) -> text != '', map(%s)), %s)", strings.Join(anyUnfit, " OR "), strings.Join(unfits, ", "), unfit)
	}
	order := listOf(t.orderValues("key"), func(i int, value string) string { return value + " AS " + orderColumn(i) })
	return fmt.Sprintf("%s, id, shard, toUInt64(%d) AS layout, key, twin, toBool(partial) AS partial, %s AS unfit, %s", order, s.layout(), unfit,
		listOf(t.valueColumns([]*shard{s}), func(_ int, stored string) string {
			if value, used := values[stored]; used {
				return value + " AS " + stored
			}
			return "NULL AS " + stored
		}))
}

const logColumns = "sign, epoch, place, version, time, commit_time, uow, op, origin, since, copies, weight, ends"

// logSQL lines up each row's versions, and writes where each opens and where the next closes it.
func (b *batch) logSQL() string {
	t, carried := b.table, b.table.carried(b.shards...)
	const changed = ", version, time, commit_time, uow, op, copies"
	typedAs := func(rank int, events string) string {
		return nested(fmt.Sprintf("%s%s, toInt8(delta) AS delta, version AS origin, time AS since, %d AS rank", t.typedValues(b.shards[0]), changed, rank), events)
	}
	rows := []string{typedAs(rankEvent, b.events()), b.held(fmt.Sprintf("%s%s, toInt8(0), origin, since, %d", carried, changed, rankHeld))}
	// In a first snapshot, a row that is news has held since the snapshot began.
	isNews, since := "0", "since"
	if watched := b.watched(); len(watched) > 0 {
		rows = append(rows, typedAs(rankBefore, b.befores()))
		isNews = "reflected = 0 AND version = min(version) OVER whole AND " + among(watched)
		began := byShard(watched, func(s *shard) string { return fmt.Sprint(int64(s.Watched)) }, "toInt64(0)")
		since = fmt.Sprintf("if(is_news AND (rank = %d OR op = %d), least(since, fromUnixTimestamp64Micro(toInt64(%s), 'UTC')), since)", rankBefore, change.Snapshot, began)
	}
	lined := nested(fmt.Sprintf("*, max(if(rank = %d, version, 0)) OVER whole AS reflected, %s AS is_news, "+
		"leadInFrame((version, time, commit_time, uow, op, copies, delta)) OVER pair AS next", rankHeld, isNews), strings.Join(rows, " UNION ALL ")) +
		" WINDOW whole AS (PARTITION BY id ORDER BY version, rank ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)," +
		" pair AS (PARTITION BY id ORDER BY version, rank ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING)"
	opens := fmt.Sprintf("rank = %d AND copies > 0 AND version > reflected", rankEvent)
	closes := fmt.Sprintf("if(rank = %d, is_news, copies > 0 AND next.1 > version AND version >= reflected AND next.1 > reflected)", rankBefore)
	at := func(column string, part int) string { return fmt.Sprintf("if(side > 0, %s, next.%d)", column, part) }
	return fmt.Sprintf("INSERT INTO %s (%s, %s) SELECT side, %d, toUInt64(%s), %[5]s, %s, %s, %s, %s, origin, %s, greatest(copies, 1), "+
		"if(side > 0, delta >= 0, next.7 <= 0 AND rank != %d), side < 0 AND next.6 = 0, %[3]s FROM (%[12]s) "+
		"ARRAY JOIN arraySlice([1, -1], 2 - (%s), (%[13]s) + (%s)) AS side%s",
		b.storage, logColumns, carried, b.changes.Epoch, at("version", 1), at("time", 2), at("commit_time", 3), at("uow", 4), at("op", 5), since,
		rankBefore, lined, opens, closes, logSettings)
}

// settleSQL brings some shards' last versions up to a range of the log. A row that
// is gone keeps its values, which cost less to copy than to leave out.
func (t *tableState) settleSQL(storage string, shards []*shard, epoch, first, last uint64) string {
	return fmt.Sprintf("INSERT INTO %s (version, time, origin, since, copies, %s) SELECT version, time, origin, since, if(ends, 0, copies), %[2]s FROM %[1]s "+
		"WHERE sign != 0 AND epoch = %[3]d AND place BETWEEN %d AND %d AND (sign = 1 OR ends) AND %s%s",
		storage, t.carried(shards...), epoch, first, last, among(shards), oneCore)
}

func (m moment) values(sign int) string {
	return fmt.Sprintf("%d, %d, %d, %s, %s, %s, %d, %d", sign, m.Epoch, m.GSN, m.sql(), instant(m.Time), instant(m.CommitTime), m.UOW, m.Op)
}

// closeSQL writes the log for the end of all of some shards' rows.
func (t *tableState) closeSQL(storage string, shards []*shard, at moment) string {
	return fmt.Sprintf("INSERT INTO %s (%s, %s) SELECT %s, origin, since, copies, copies, true, %[3]s FROM %[1]s FINAL WHERE %[5]s AND copies > 0 AND version < %s AND %s%s",
		storage, logColumns, t.carried(shards...), at.values(-1), isLast, at.sql(), among(shards), logSettings)
}

// takeSQL writes the log for a new shard's first rows, which are those that another
// had when it ended, as they read in the layout `through` of its table.
func (t *tableState) takeSQL(storage string, s *shard, at moment, from Table, old *shard, through uint64) string {
	texts := from.state.textsOf(group{through, []*shard{old}})
	rows := fmt.Sprintf("SELECT toUInt64(%d) AS shard, key, twin, partial, copies, tuple(%s) AS texts FROM %s FINAL WHERE sign = -1 AND epoch = %d AND place = %d AND origin > %s AND %s",
		s.ID, strings.Join(texts, ", "), from.Storage(), old.End.Epoch, old.End.GSN, old.goneUpTo(at.Time).sql(), among([]*shard{old}))
	if t.Layouts[s.layout()].keyless() {
		rows = nested(keylessID+" AS id, shard, '' AS key, '' AS twin, max(partial) AS partial, sum(copies) AS copies, texts", rows) + " GROUP BY shard, texts"
	} else {
		rows = nested("*, "+keyedID+" AS id", rows)
	}
	return fmt.Sprintf("INSERT INTO %s (%s, %s) SELECT %s, %s, %s, copies, copies, false, %s FROM (%s)%s",
		storage, logColumns, t.carried(s), at.values(1), at.sql(), instant(at.Time), t.typedValues(s), rows, logSettings)
}
