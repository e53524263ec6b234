package mirror

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

const (
	changesSuffix      = "__changes"
	versionsSuffix     = "__versions"
	transactionsSuffix = "__transactions"

	// innerPrefix begins the only names that a view's outermost SELECT reads, so that
	// a user's column can hide none of them.
	innerPrefix = "_tidemark_"
	opType      = `Enum8('INSERT' = 1, 'UPDATE' = 2, 'DELETE' = 3, 'SNAPSHOT' = 4, 'DDL' = 5, 'TRUNCATE' = 6)`

	// The skip indexes are on what all copies of a row share.
	viewSettings = " SETTINGS do_not_merge_across_partitions_select_final = 1, use_skip_indexes_if_final = 1, use_skip_indexes_if_final_exact_mode = 0, " +
		"optimize_move_to_prewhere_if_final = 1, precise_float_parsing = 1, prefer_column_name_to_alias = 1"
)

var (
	viewSuffixes = []string{"", changesSuffix, versionsSuffix, transactionsSuffix}
	ownColumns   = []string{
		"_source", "_shard_database", "_shard_table", "_key", "_epoch", "_gsn", "_time", "_partial", "_unfit",
		"_sign", "_uow", "_op", "_valid_from", "_valid_to",
	}
)

// viewName shortens a table's name that ClickHouse would refuse, as it does some 20 Chinese letters.
func (p place) viewName(suffix string) string {
	const nameRoom = 213 // of a file's name, for the database's and the table's
	name, room := p.owner.Table.Table, nameRoom-lengthOnDisk(p.database+transactionsSuffix)
	if lengthOnDisk(name) <= room {
		return name + suffix
	}
	kept, digest := []rune(name), fmt.Sprintf("_%08x", uint32(xxh3.HashString(name)))
	for len(kept) > 0 && lengthOnDisk(string(kept)+digest) > room {
		kept = kept[:len(kept)-1]
	}
	return string(kept) + digest + suffix
}

// lengthOnDisk counts three for each byte that ClickHouse escapes in a file's name.
func lengthOnDisk(name string) int {
	return len(name) + 2*len(wordBytes.ReplaceAllString(name, ""))
}

var wordBytes = regexp.MustCompile(`\w+`)

// shownName returns the name that one of some columns has in the views.
func shownName(name string, columns []change.Column) string {
	if !slices.Contains(ownColumns, name) && (!strings.HasPrefix(name, innerPrefix) || strings.HasSuffix(name, "_")) {
		return name
	}
	for name += "_"; indexOf(columns, name) >= 0; {
		name += "_"
	}
	return name
}

// field is a column of a view.
type field struct{ name, sql string }

// rowFields returns the users' columns and ours, for the rows of some groups.
func (t *tableState) rowFields(groups []group, own ...field) (fields []field) {
	columns := t.shownColumns(groups)
	var unfits []string
	for _, c := range columns {
		value, unfit := t.valueOf(groups, c)
		if fields = append(fields, field{shownName(c.Name, columns), value}); unfit != nullText {
			unfits = append(unfits, clickhouse.Quote(c.Name), unfit)
		}
	}
	unfit := "map()"
	if unfits != nil {
		unfit = "mapFilter((name, text) -> isNotNull(text), map(" + strings.Join(unfits, ", ") + "))"
	}
	return slices.Concat(fields, own, []field{
		{"_source", t.shardText(func(s *shard) string { return s.Source })},
		{"_shard_database", t.shardText(func(s *shard) string { return s.Name.Database })},
		{"_shard_table", t.shardText(func(s *shard) string { return s.Name.Table })},
		{"_key", "key"}, {"_partial", "partial"}, {"_unfit", "CAST(" + unfit + " AS Map(String, String))"},
	})
}

func (t *tableState) shardText(text func(*shard) string) string {
	if !slices.ContainsFunc(t.Shards, func(s *shard) bool { return text(s) != text(t.Shards[0]) }) {
		return "materialize(" + clickhouse.Quote(text(t.Shards[0])) + ")"
	}
	return byShard(t.Shards, func(s *shard) string { return clickhouse.Quote(text(s)) }, "''")
}

// selectFields reads the stored rows that meet a condition, each as many times as a column says.
func (t *tableState) selectFields(p place, fields []field, times, where string) string {
	var repeat string
	if slices.ContainsFunc(t.Shards, func(s *shard) bool { return s.layout() != 0 && t.Layouts[s.layout()].keyless() }) {
		repeat = " ARRAY JOIN range(" + times + ") AS copy"
	}
	columns := listOf(fields, func(i int, f field) string { return fmt.Sprint(f.sql, " AS ", innerPrefix, i) })
	return fmt.Sprintf("SELECT %s FROM %s FINAL%s WHERE %s AND %s > 0%s", columns, p.storage(), repeat, where, times, viewSettings)
}

func named(fields []field, inner string) string {
	return nested(listOf(fields, func(i int, f field) string { return fmt.Sprint(innerPrefix, i, " AS ", Identifier(f.name)) }), inner)
}

// views returns the SELECT of each view, in the order of viewSuffixes.
func (t *tableState) views(p place) []string {
	all := groupBy(t.Shards, (*shard).layout)
	opened := []field{{"_epoch", "toUInt64(bitShiftRight(origin, 64))"}, {"_gsn", "toUInt64(origin)"}, {"_time", "since"}}

	current := t.rowFields(t.present(), opened...)
	changes := t.rowFields(all, field{"_sign", "sign"}, field{"_op", "CAST(op AS " + opType + ")"}, field{"_uow", "uow"},
		field{"_epoch", "epoch"}, field{"_gsn", "place"}, field{"_time", "time"})
	version := func(to string) []field {
		return t.rowFields(all, append([]field{{"_valid_from", "since"}, {"_valid_to", to}}, opened...)...)
	}
	open, closed := version("CAST(NULL AS Nullable(DateTime64(6, 'UTC')))"), version("toNullable(time)")
	kept := "sign != 0 AND time >= " + instant(t.ChangesFrom)

	return []string{
		named(current, t.selectFields(p, current, "copies", isLast)),
		named(changes, t.selectFields(p, changes, "weight", kept)),
		named(open, "("+t.selectFields(p, open, "copies", isLast+" AND (id, origin) NOT IN ("+t.unsettled(p)+")")+") UNION ALL ("+
			t.selectFields(p, closed, "copies", "sign = -1 AND time >= "+instant(t.VersionsFrom))+")"),
		fmt.Sprintf("SELECT %s AS _source, epoch AS _epoch, uow AS _uow, max(commit_time) AS _commit_time, max(time) AS _time, max(place) AS _gsn "+
			"FROM %s WHERE %s AND weight > 0 GROUP BY _source, _epoch, _uow", t.shardText(func(s *shard) string { return s.Source }), p.storage(), kept),
	}
}

// unsettled selects the versions that the log has closed and that may still be
// there as last versions, since the log is written first.
func (t *tableState) unsettled(p place) string {
	var sources, recent []string
	for _, s := range t.Shards {
		if !slices.Contains(sources, s.Source) {
			sources = append(sources, s.Source)
		}
	}
	for _, source := range sources {
		var of string
		if len(sources) > 1 {
			of = " AND " + among(slices.DeleteFunc(slices.Clone(t.Shards), func(s *shard) bool { return s.Source != source }))
		}
		recent = append(recent, fmt.Sprintf("time >= (SELECT max(time) FROM %s WHERE sign = 0%s)%[2]s", p.storage(), of))
	}
	return fmt.Sprintf("SELECT id, origin FROM %s WHERE sign = -1 AND op <= %d AND (%s)", p.storage(), change.Snapshot, strings.Join(recent, " OR "))
}

// looks is equal for states that need the same columns and views.
func (t *tableState) looks() uint64 {
	parts := []any{stateFormat, t.Storage, t.Partial, t.ChangesFrom, t.VersionsFrom}
	for _, s := range t.Shards {
		parts = append(parts, s.ID, s.layout(), s.End != nil)
	}
	return xxh3.HashString(encode(parts))
}

// hasViews reports whether the objects that ClickHouse has are those of the state.
func (t *tableState) hasViews(p place, found map[change.Name]object) bool {
	looks := t.looks()
	return found[change.Name{Database: p.database, Table: p.storageName()}].uuid == t.Storage && !slices.ContainsFunc(viewSuffixes, func(suffix string) bool {
		return found[change.Name{Database: p.database, Table: p.viewName(suffix)}].label.Digest != looks
	})
}

// checkNames refuses to replace what is not this mirror's.
func (p place) checkNames(found map[change.Name]object) error {
	for name, o := range found {
		switch other := o.label.owner; {
		case other == p.owner:
		case other.Deployment == p.owner.Deployment:
			return fmt.Errorf("the name %s belongs to the mirror of %s: leave one of the two tables out of the setting mirror, and drop its views", name, other.Table)
		default:
			return fmt.Errorf("ClickHouse already has a table %s that is not this mirror's: rename or drop it", name)
		}
	}
	return nil
}

func (s *Store) createViews(ctx context.Context, p place, t *tableState) error {
	comment := clickhouse.Quote(encode(label{owner: p.owner, Digest: t.looks()}))
	for i, query := range t.views(p) {
		if err := s.exec(ctx, "CREATE OR REPLACE VIEW "+p.view(viewSuffixes[i])+" AS ("+query+") COMMENT "+comment); err != nil {
			return fmt.Errorf("create the view %s: %w", p.view(viewSuffixes[i]), err)
		}
	}
	return nil
}
