package mirror

import (
	"context"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Hook maintains what is derived from some mirrors.
type Hook struct {
	// Wants has the tables, each with a digest of what is derived from it. After one
	// changes, the table has no position until Call has succeeded.
	Wants map[change.Name]uint64
	// Call is made once changes are applied to a table and before its position shows
	// that, and every few seconds besides. Calls for one table come one at a time. An
	// error holds up the table, and the call is made again. After a crash the positions
	// may be earlier ones, and a loader that was replaced may still make a late call.
	Call func(context.Context, Applied) error
}

// Applied is a table with the positions that it is about to have. Its queries give
// the same however far another keeper has got.
type Applied struct {
	Table
	// Upkeep marks the periodic call, after which changes up to the positions may expire.
	Upkeep bool
}

// useHook holds back the tables of which something new is to be derived.
func (st *state) useHook(hook Hook) {
	for name, w := range st.work {
		_, wanted := hook.Wants[name]
		w.Unhooked = w.Unhooked && wanted
	}
	hooked := map[string]uint64{}
	for name, digest := range hook.Wants {
		if hooked[encode(name)] = digest; st.Hooked[encode(name)] != digest && st.tables[name] != nil && st.tables[name].Storage != "" {
			st.workOf(name).Unhooked = true
		}
	}
	st.Hooked = hooked
}

func (a *applier) callHook(ctx context.Context) error {
	if _, wanted := a.cfg.Hook.Wants[a.table.Name]; !wanted || a.table.Storage == "" {
		return nil
	}
	applied := Applied{Table: a.table.clone().describe(a.store.cfg), Upkeep: a.task.Source == ""}
	if applied.Sources = a.positionsOf(a.table.Name); !applied.Upkeep {
		applied.Sources[a.task.Source] = Position{Epoch: a.task.Epoch, GSN: a.task.Last}
	}
	for _, s := range a.table.Shards {
		if s.endedBetweenChanges() {
			applied.Shape = xxh3.HashString(fmt.Sprint(applied.Shape, s.ID))
		}
	}
	return a.cfg.Hook.Call(ctx, applied)
}

// endedBetweenChanges is true of a shard whose rows are closed at a gsn that is not
// theirs. The queries here leave it out from the start, under another Shape.
func (s *shard) endedBetweenChanges() bool { return s.End != nil && s.End.UOW == 0 }

func (t Applied) groups() []group {
	return groupBy(slices.DeleteFunc(slices.Clone(t.state.Shards), (*shard).endedBetweenChanges), (*shard).layout)
}

// LoggedColumns is Columns, with room for the values of shards that have ended.
func (t Applied) LoggedColumns() []change.Column { return t.state.shownColumns(t.groups()) }

// Version returns SQL for the position as a number that follows the stream's order.
func (p Position) Version() string { return mark{p.Epoch, p.GSN}.sql() }

// weighted selects a source's stored rows that meet a condition.
func (t Applied) weighted(source string, columns []change.Column, weight, where string) string {
	shards := slices.DeleteFunc(slices.Clone(t.state.Shards), func(s *shard) bool { return s.Source != source || s.endedBetweenChanges() })
	groups := t.groups()
	if groups == nil {
		groups = t.state.present()
	}
	var values string
	for i, c := range columns {
		value, unfit := t.state.valueOf(groups, c)
		values += fmt.Sprintf("%s AS v%d, %s AS u%[2]d, ", value, i, unfit)
	}
	return fmt.Sprintf("SELECT %stoInt64(%s) AS times, version FROM %s FINAL WHERE %s AND %s", values, weight, t.Storage(), where, among(shards))
}

// after is the condition that a row is of the log after a position.
func after(p Position) string {
	return fmt.Sprintf("(epoch = %d AND place > %d OR epoch > %[1]d)", p.Epoch, p.GSN)
}

// RowsAt returns a SELECT of the rows that a source had at a position. For the
// first of some LoggedColumns it has v0, and u0 with the text of a value that is
// unfit, and so on; then how many `times` the row counts, and its `version`.
func (t Applied) RowsAt(source string, at Position, columns []change.Column) string {
	// The log is written first, so a version that it has closed may or may not still be a last one.
	closed := "sign = -1 AND " + after(at) + " AND origin <= " + at.Version()
	open := fmt.Sprintf("%s AND copies > 0 AND version <= %s AND (id, origin) NOT IN (SELECT id, origin FROM %s WHERE %s)", isLast, at.Version(), t.Storage(), closed)
	return t.weighted(source, columns, "copies", open) + " UNION ALL " + t.weighted(source, columns, "copies", closed)
}

// ChangesBetween returns a SELECT, like RowsAt, of what turns the rows at one position into those at a later one.
func (t Applied) ChangesBetween(source string, from, to Position, columns []change.Column) string {
	where := after(from) + " AND version <= " + to.Version()
	if from.Epoch == to.Epoch {
		where = fmt.Sprintf("epoch = %d AND place > %d AND place <= %d", to.Epoch, from.GSN, to.GSN)
	}
	return t.weighted(source, columns, "sign * weight", "sign != 0 AND weight > 0 AND "+where)
}

// Exec runs a statement under the settings that the queries here need.
func (s *Store) Exec(ctx context.Context, query string) error { return s.exec(ctx, query) }

// Each is Exec for a query. It calls visit after scanning each row into targets.
func (s *Store) Each(ctx context.Context, query string, targets []any, visit func() error) error {
	return s.each(ctx, query, targets, visit)
}
