package mirror

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

// batch is the row changes, between two barriers, of the shards that have one layout.
//
// Its functions return SELECTs of events. An event is a row as a change left it:
// eventColumns, then its values as the tuple `texts`.
type batch struct {
	table   *tableState
	storage string
	history string
	changes history.Range
	group
	// definitions has the version of each of shards, which can name one twice.
	definitions []uint64
	// partial says that some images may lack columns, and hasBefores that some changes are updates or deletes.
	partial, hasBefores bool
	// count is at least how many changes it has.
	count uint64
}

const (
	eventColumns = "id, shard, key, twin, version, time, commit_time, uow, op, copies, delta, partial"
	inOrder      = "(PARTITION BY id ORDER BY version ROWS UNBOUNDED PRECEDING)"
	beforeImage  = "concat(substring(after, 1, before_prefix), before_middle, substring(after, length(after) - before_suffix + 1, before_suffix))"
)

func (b *batch) own() *layout { return b.table.Layouts[b.layout] }

func (b *batch) eachColumn(spell func(i int, name string) string) string {
	return listOf(b.own().Columns, func(i int, c change.Column) string { return spell(i+1, clickhouse.Quote(c.Name)) })
}

func (b *batch) textsType() string {
	return "'Tuple(" + b.eachColumn(func(int, string) string { return "Nullable(String)" }) + ")'"
}

// wholeTexts reads an image by position, which is right only if it has every column.
func (b *batch) wholeTexts(image string) string {
	return "JSONExtract(" + image + ", " + b.textsType() + ")"
}

func cellsOf(image string) string {
	return "JSONExtract(" + image + ", 'Map(String, Nullable(String))')"
}

// rows selects the batch from history. Without final, a change can come twice.
func (b *batch) rows(final bool) string {
	table, twin := b.history, "''"
	if final {
		table += " FINAL"
	}
	where := fmt.Sprintf("source = %s AND epoch = %d AND gsn BETWEEN %d AND %d AND table_version IN %s",
		clickhouse.Quote(b.changes.Source), b.changes.Epoch, b.changes.First, b.changes.Last, numbers(b.definitions))
	if l := b.own(); !l.keyless() {
		where += " AND key != ''" // only a snapshot can place a row whose key was not logged
		exacts := listOf(l.Key, func(_ int, column int) string {
			name := clickhouse.Quote(l.Columns[column].Name)
			return fmt.Sprintf("JSONExtractString(exact, if(toUInt8(op) IN (%d, %d), 'before', 'after'), %s)", change.Update, change.Delete, name)
		})
		twin = "if(exact = '', '', trimRight(arrayStringConcat([" + exacts + "], ' ')))"
	}
	return fmt.Sprintf("SELECT transform(table_version, CAST(%s AS Array(UInt64)), CAST(%s AS Array(UInt64)), toUInt64(0)) AS shard, key, %s AS twin, "+
		"%s + gsn AS version, time, commit_time, uow, toUInt8(op) AS op, after, %s AS before, exact FROM %s WHERE %s",
		numbers(b.definitions), idsOf(b.shards), twin, mark{Epoch: b.changes.Epoch}.sql(), beforeImage, table, where)
}

const (
	keyedID   = "reinterpretAsUInt128(sipHash128(shard, key, twin))"
	keylessID = "reinterpretAsUInt128(sipHash128(shard, toString(texts)))"
	changeOf  = "shard, key, twin, version, time, commit_time, uow, op"
)

var leavesRow = fmt.Sprintf("toUInt32(op != %d)", change.Delete)

// events selects the batch's events, in whichever way is enough.
func (b *batch) events() string {
	switch {
	case b.own().keyless():
		return b.counted()
	case b.partial:
		return b.merged()
	default:
		return nested(fmt.Sprintf("%s AS id, %s, %s AS copies, 0 AS delta, false AS partial, %s AS texts", keyedID, changeOf, leavesRow, b.wholeTexts("after")), b.rows(false))
	}
}

// held selects from the last versions of the rows that the batch touches, gone ones included.
func (b *batch) held(columns string) string {
	touched := nested(keyedID+" AS id, key", b.rows(false))
	if b.own().keyless() {
		touched = b.steps()
	}
	return fmt.Sprintf("SELECT %s FROM %s FINAL PREWHERE %s AND (%s, id) IN (%s)", columns, b.storage, isLast, b.table.orderColumns(),
		nested(strings.Join(b.table.orderValues("key"), ", ")+", id", touched))
}

// withHeld puts each row's last version before its events, and leaves out those that it already reflects.
func withHeld(events, held string) string {
	return "SELECT * FROM (" + events + " UNION ALL " + held + ") QUALIFY is_held OR version > max(if(is_held, version, 0)) OVER (PARTITION BY id)"
}

// merged gives each column that an update left out the value that it had.
func (b *batch) merged() string {
	// A JSON document that was logged as edits has changed, to what is not known.
	edited := func(name string) string {
		return "exact != '' AND NOT mapContains(cells, " + name + ") AND JSONHas(exact, 'after', " + name + ")"
	}
	width := len(b.own().Columns)
	events := nested(fmt.Sprintf("%s AS id, %s, %s AS copies, false AS is_held, CAST(tuple(%s), %s) AS logged, [%s] AS given, "+
		"length(cells) = %d AS sound, sound OR op != %d OR has([%s], 1) AS decides",
		keyedID, changeOf, leavesRow, b.eachColumn(func(_ int, name string) string { return "cells[" + name + "]" }), b.textsType(),
		b.eachColumn(func(_ int, name string) string {
			return fmt.Sprintf("op != %d OR mapContains(cells, %s) OR %s", change.Update, name, edited(name))
		}), width, change.Update, b.eachColumn(func(_ int, name string) string { return edited(name) })),
		nested("*, "+cellsOf("after")+" AS cells", b.rows(true)))
	held := b.held(fmt.Sprintf("id, %s, copies, true, CAST(tuple(%s), %s), arrayWithConstant(%d, copies > 0), copies > 0 AND NOT partial, 1",
		changeOf, strings.Join(b.table.textsOf(b.group), ", "), b.textsType(), width))
	texts := b.eachColumn(func(i int, _ string) string {
		if part := slices.Index(b.own().Key, i-1); part >= 0 {
			return fmt.Sprintf("toNullable(JSONExtractString(key, %d))", part+1)
		}
		return fmt.Sprintf("(anyLastIf(tuple(logged.%d), given[%[1]d]) OVER so_far).1", i)
	})
	merged := nested(fmt.Sprintf("id, %s, copies, 0 AS delta, toBool(NOT anyLastIf(sound, decides) OVER so_far) AS partial, tuple(%s) AS texts, is_held", changeOf, texts),
		withHeld(events, held)) + " WINDOW so_far AS " + inOrder
	return nested(eventColumns+", texts", merged) + " WHERE NOT is_held"
}

// steps selects, for a table with no key, each copy of a row that a change adds or takes away.
func (b *batch) steps() string {
	images := fmt.Sprintf("*, %s AS old, %s AS new, false AS lacking", b.wholeTexts("before"), b.wholeTexts("after"))
	if b.partial {
		images = fmt.Sprintf("*, %s AS old, %s AS cells, CAST(tuple(%s), %s) AS new, toBool(op != %d AND length(cells) < %d) AS lacking",
			b.wholeTexts("before"), cellsOf("after"), b.eachColumn(func(i int, name string) string {
				return fmt.Sprintf("if(mapContains(cells, %s), cells[%[1]s], old.%d)", name, i)
			}), b.textsType(), change.Update, len(b.own().Columns))
	}
	return nested(keylessID+" AS id, "+changeOf+", delta, lacking AND delta > 0 AS partial, if(delta > 0, new, old) AS texts", nested(images, b.rows(true))) +
		fmt.Sprintf(" ARRAY JOIN multiIf(op = %d, [-1], op != %d, [1], toString(old) = toString(new), [], [-1, 1]) AS delta", change.Delete, change.Update)
}

// counted treats equal rows as one with a number of copies, which never falls below zero.
func (b *batch) counted() string {
	steps := nested("id, "+changeOf+", toInt64(delta) AS delta, partial, texts, false AS is_held", b.steps())
	held := b.held(fmt.Sprintf("id, %s, toInt64(copies), partial, defaultValueOfTypeName(%s), true", changeOf, b.textsType()))
	summed := nested("*, sum(delta) OVER "+inOrder+" AS total", withHeld(steps, held))
	counted := nested("*, toUInt32(total - least(0, min(total) OVER "+inOrder+")) AS copies", summed)
	return nested(eventColumns+", texts", counted) + " WHERE NOT is_held"
}

// watched returns the shards in whose first snapshot a row's past can be told.
func (b *batch) watched() []*shard {
	if b.own().keyless() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(b.shards), func(s *shard) bool { return s.Watched == 0 })
}

// withNews adds to events whether each is the first that a watched shard's row has
// had. It leaves out those that a last version reflects, of which that can no longer be told.
func (b *batch) withNews(events string) string {
	seen := nested("id AS seen_id, max(if(is_held, version, 0)) AS reflected, min(version) AS earliest",
		nested(keyedID+" AS id, version, false AS is_held", b.rows(false))+" UNION ALL "+b.held("id, version, true")) + " GROUP BY id"
	return fmt.Sprintf("SELECT *, reflected = 0 AND version = earliest AND %s AS is_news FROM (%s) AS events ANY LEFT JOIN (%s) AS seen ON id = seen_id WHERE version > reflected",
		among(b.watched()), events, seen)
}

// befores selects as events the rows that the changes of watched shards found.
func (b *batch) befores() string {
	return nested(fmt.Sprintf("%s AS id, %s, toUInt32(1) AS copies, 0 AS delta, toBool(JSONLength(before) != %d) AS partial, %s AS texts",
		keyedID, changeOf, len(b.own().Columns), b.wholeTexts("if(partial, '', before)")), b.rows(false)) +
		fmt.Sprintf(" WHERE op IN (%d, %d) AND %s", change.Update, change.Delete, among(b.watched()))
}
