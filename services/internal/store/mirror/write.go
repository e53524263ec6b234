package mirror

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/store/typed"
)

// Changes are applied in two statements. The first writes the log, from history and
// the last versions; the second brings the last versions up to the log. A last version
// that is ahead of a change is not closed by it, and can be ahead only once the log has
// all before it. So either statement can be repeated at any later time, over any range,
// and write nothing that differs.

// A statement costs least on one core, in blocks that stay in its caches, and without
// compiling what runs once. A block has no repeats worth dropping.
const (
	oneCore       = " SETTINGS max_threads = 1, max_insert_threads = 1"
	writeSettings = oneCore + ", optimize_on_insert = 0, max_block_size = 8192, max_joined_block_size_rows = 8192, enable_lazy_columns_replication = 0, " +
		"compile_expressions = 0, compile_sort_description = 0"
	// The join's rows take much memory. Elsewhere large parts save more, in merges.
	joinSettings = writeSettings + ", min_insert_block_size_rows = 131072, min_insert_block_size_bytes = 67108864"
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

// logSQL writes where each event opens a version, and where the next event of the
// same row closes that, or the last version. A join finds the next, since sorting
// whole rows for it costs half as much again.
func (b *batch) logSQL() string {
	carried, events := b.table.carried(b.shards...), b.events()
	versions := func(events, since string, opens, shown bool) string {
		return nested(fmt.Sprintf("%s, version, time, commit_time, uow, op, copies, version AS origin, %s AS since, %t AS opens, %t AS shown, toInt8(delta) AS delta",
			b.table.typedValues(b.shards[0]), since, opens, shown), events) + " WHERE copies > 0"
	}
	rows := []string{
		versions(events, "time", true, true),
		b.held(carried+", version, time, commit_time, uow, op, copies, origin, since, false, true, toInt8(0)") + " WHERE copies > 0",
	}
	// In a first snapshot, a row that is news has held since the snapshot began.
	if watched := b.watched(); len(watched) > 0 {
		began := watchedSince(watched)
		rows[0] = versions(b.withNews(events), fmt.Sprintf("if(is_news AND op = %d, %s, time)", change.Snapshot, began), true, true)
		if b.hasBefores {
			rows = append(rows, versions(nested("* REPLACE (toUInt128(version - 1) AS version)", b.withNews(b.befores()))+" WHERE is_news", began, false, false))
		}
	}
	next := nested("id AS next_id, version AS next_version, time AS next_time, commit_time AS next_commit_time, uow AS next_uow, op AS next_op, "+
		"copies AS next_copies, delta AS next_delta", events)
	joined := fmt.Sprintf("SELECT * FROM (%s) AS versions ASOF LEFT JOIN (%s) AS events ON id = next_id AND version < next_version", strings.Join(rows, " UNION ALL "), next)
	at := func(column string) string { return "if(side > 0, " + column + ", next_" + column + ")" }
	return fmt.Sprintf("INSERT INTO %s (%s, %s) SELECT side, %d, toUInt64(%s), %[5]s, %s, %s, %s, %s, origin, since, copies, "+
		"if(side > 0, delta >= 0, shown AND next_delta <= 0), side < 0 AND next_copies = 0, %[3]s FROM (%[10]s) "+
		"ARRAY JOIN arraySlice([1, -1], 2 - opens, opens + (next_version > 0)) AS side%s",
		b.storage, logColumns, carried, b.changes.Epoch, at("version"), at("time"), at("commit_time"), at("uow"), at("op"), joined, joinSettings)
}

// watchedSince returns SQL for the instant since which the row of a watched shard's event has held, if it is news.
func watchedSince(shards []*shard) string {
	return "least(time, fromUnixTimestamp64Micro(toInt64(" + byShard(shards, func(s *shard) string { return fmt.Sprint(int64(s.Watched)) }, "toInt64(0)") + "), 'UTC'))"
}

// newRowsSQL writes what logSQL would if all rows are new, at half the cost.
func (b *batch) newRowsSQL() string {
	since := "time"
	if watched := b.watched(); len(watched) > 0 {
		since = fmt.Sprintf("if(op = %d AND %s, %s, time)", change.Snapshot, among(watched), watchedSince(watched))
	}
	return fmt.Sprintf("INSERT INTO %s (%s, %s) SELECT 1, %d, toUInt64(version), version, time, commit_time, uow, op, version, %s, 1, 1, false, %s FROM (%s)%s",
		b.storage, logColumns, b.table.carried(b.shards...), b.changes.Epoch, since, b.table.typedValues(b.shards[0]), b.events(), writeSettings)
}

// settleSQL brings some shards' last versions up to a range of the log. A row that
// is gone keeps its values, which cost less to copy than to leave out.
func (t *tableState) settleSQL(storage string, shards []*shard, epoch, first, last uint64, repeats bool) string {
	logged := fmt.Sprintf("FROM %s WHERE sign != 0 AND epoch = %d AND place BETWEEN %d AND %d AND (sign = 1 OR ends) AND %s", storage, epoch, first, last, among(shards))
	// Where rows are changed again and again, finding each one's last saves more than it costs.
	if repeats {
		logged += " AND place IN (SELECT max(place) " + logged + " GROUP BY id)"
	}
	return fmt.Sprintf("INSERT INTO %s (version, time, origin, since, copies, %s) SELECT version, time, origin, since, if(ends, 0, copies), %[2]s %s%s, use_index_for_in_with_subqueries = 0",
		storage, t.carried(shards...), logged, writeSettings)
}

func (m moment) values(sign int) string {
	return fmt.Sprintf("%d, %d, %d, %s, %s, %s, %d, %d", sign, m.Epoch, m.GSN, m.sql(), instant(m.Time), instant(m.CommitTime), m.UOW, m.Op)
}

// closeSQL writes the log for the end of all of some shards' rows.
func (t *tableState) closeSQL(storage string, shards []*shard, at moment) string {
	return fmt.Sprintf("INSERT INTO %s (%s, %s) SELECT %s, origin, since, copies, copies, true, %[3]s FROM %[1]s FINAL WHERE %[5]s AND copies > 0 AND version < %s AND %s%s",
		storage, logColumns, t.carried(shards...), at.values(-1), isLast, at.sql(), among(shards), writeSettings)
}

// takeSQL writes the log for a new shard's first rows, which are those that another
// had when it ended, as they read in the layout `through` of its table.
func (t *tableState) takeSQL(storage string, s *shard, at moment, from Table, old *shard, through uint64) string {
	texts := from.state.textsOf(group{layout: through, shards: []*shard{old}, newest: old.layout()})
	rows := fmt.Sprintf("SELECT toUInt64(%d) AS shard, key, twin, partial, copies, tuple(%s) AS texts FROM %s FINAL WHERE sign = -1 AND epoch = %d AND place = %d AND origin > %s AND %s",
		s.ID, strings.Join(texts, ", "), from.Storage(), old.End.Epoch, old.End.GSN, old.goneUpTo(at.Time).sql(), among([]*shard{old}))
	if t.Layouts[s.layout()].keyless() {
		rows = nested(keylessID+" AS id, shard, '' AS key, '' AS twin, max(partial) AS partial, sum(copies) AS copies, texts", rows) + " GROUP BY shard, texts"
	} else {
		rows = nested("*, "+keyedID+" AS id", rows)
	}
	return fmt.Sprintf("INSERT INTO %s (%s, %s) SELECT %s, %s, %s, copies, copies, false, %s FROM (%s)%s",
		storage, logColumns, t.carried(s), at.values(1), at.sql(), instant(at.Time), t.typedValues(s), rows, writeSettings)
}
