package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// errAwaited says that a task needs another table to get further first.
var errAwaited = errors.New("waiting for the table that was renamed to this one")

// followNotices follows the first notice, or all of the first statement's, and returns the rest.
func (a *applier) followNotices(ctx context.Context, notices []notice) ([]notice, error) {
	n, source := notices[0], a.task.Source
	if n.Op == change.Statement || n.Op == change.Gap {
		return notices[1:], a.followDoubt(ctx, n)
	}
	if err := a.applyRows(ctx, n.GSN-1); err != nil {
		return nil, err
	}
	if n.Op == change.Truncate {
		a.next = n.GSN + 1
		return notices[1:], a.truncate(ctx, a.table.meet(source, n.shard), n.moment)
	}
	var statement []ddl
	var rest []notice
	for i, other := range notices {
		if other.UOW != n.UOW {
			rest = append(rest, notices[i:]...)
			break
		}
		if other.Op != change.DDL {
			rest = append(rest, other)
			continue
		}
		effect, err := change.ParseEffect([]byte(other.effect))
		if err != nil {
			effect = &change.Effect{From: &change.Names{Name: a.table.Name, Shard: other.shard}}
		}
		statement = append(statement, ddl{other, effect})
	}
	a.next = n.GSN
	err := a.followDDL(ctx, statement)
	a.next = n.GSN + 1
	return rest, err
}

func (a *applier) followDoubt(ctx context.Context, n notice) error {
	source := a.task.Source
	// The notice changes how the rows after it are written only in a first snapshot.
	if slices.ContainsFunc(a.table.within(source, n.shard), func(s *shard) bool { return s.Watched != 0 }) {
		if err := a.applyRows(ctx, n.GSN-1); err != nil {
			return err
		}
	}
	// The name need not be a table's, so one that is news is left until it is met.
	if n.shard.Table == "" || a.table.live(source, n.shard) == nil {
		a.table.Since[source] = later(a.table.Since[source], n.mark)
	}
	if shards := a.table.within(source, n.shard); n.Op == change.Gap {
		a.distrust(shards, n.mark, min(a.task.Before.Watermark+1, n.Time), "the stream has a gap", true)
	} else {
		a.distrust(shards, n.mark, n.Time, "a statement may have changed rows that the log does not have", false)
	}
	return nil
}

func (a *applier) truncate(ctx context.Context, s *shard, at moment) error {
	if err := a.closeRows(ctx, []*shard{s}, at); err != nil {
		return err
	}
	// A snapshot of a table with no key begins with a TRUNCATE that MySQL never had.
	if l := a.table.Layouts[s.layout()]; s.Reading && (l == nil || l.keyless()) {
		s.need(mark{}, at.Time, "a snapshot was reading it")
	} else {
		s.trust(at.Time)
	}
	return nil
}

// ddl is one notice of a statement.
type ddl struct {
	notice
	*change.Effect
}

// followDDL first ends the shards whose rows leave their names, and only then begins
// the new ones, so that tables can swap. Another table may be waiting for the first
// half, which is why that is committed, and changes nothing when it is done again.
func (a *applier) followDDL(ctx context.Context, statement []ddl) error {
	source := a.task.Source
	var arriving, staying []ddl
	for _, d := range statement {
		shards := a.table.within(source, d.shard)
		switch {
		case d.shard.Table == "" && !d.Gone:
			continue
		case !d.Gone && a.keepsRows(d, shards):
			staying = append(staying, d)
			continue
		case !d.Gone:
			arriving = append(arriving, d)
		}
		if err := a.endShards(ctx, shards, d.moment); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(arriving, func(d ddl) bool { return d.From != nil && d.From.Name != a.table.Name }) {
		a.task.Statement = statement[0].UOW
		a.commit(false)
	}
	for _, d := range arriving {
		if err := a.arrive(ctx, d); err != nil {
			return err
		}
	}
	for _, d := range staying {
		if err := a.alter(ctx, a.table.meet(source, d.shard), d); err != nil {
			return err
		}
	}
	return nil
}

// keepsRows reports whether the stored rows can stay as they are, under their ids.
func (a *applier) keepsRows(d ddl, shards []*shard) bool {
	if d.From == nil || d.From.Shard != d.shard {
		return false
	}
	if len(shards) == 0 {
		return !slices.ContainsFunc(a.table.Shards, func(s *shard) bool { return s.endedBy(a.task.Source, d.shard, d.moment) })
	}
	l := a.table.Layouts[shards[0].layout()]
	switch {
	case l == nil || d.Table == nil:
		return true
	case l.keyless():
		return len(d.Table.Key) == 0 && slices.EqualFunc(l.Columns, d.Table.Columns, func(a, b change.Column) bool { return formOf(a) == formOf(b) }) &&
			(d.Columns == nil || slices.EqualFunc(l.Columns, d.Columns, func(c change.Column, e change.ColumnEffect) bool { return e.Was == c.Name }))
	case d.Columns == nil:
		return l.keepsKey(d.Table)
	default:
		return d.KeepsKey && len(d.Table.Key) > 0
	}
}

func (s *shard) endedBy(source string, name change.Name, statement moment) bool {
	return s.Source == source && s.Name == name && s.End != nil && s.End.Epoch == statement.Epoch && s.End.UOW == statement.UOW
}

func (a *applier) alter(ctx context.Context, s *shard, d ddl) error {
	// A row first seen after this may have had other columns before.
	if s.Watched != 0 {
		s.Watched = d.Time
	}
	l := a.table.Layouts[s.layout()]
	reason, err := a.whatIsUnstated(ctx, a.table, s, d)
	switch {
	case err != nil:
		return err
	case l == nil && d.Table != nil:
		s.adopt(a.table.derive(0, d.Table, nil), d.Time)
	case d.Table != nil:
		s.adopt(a.table.derive(s.layout(), d.Table, d.effectsOn(l)), d.Time)
	}
	// A shard that has had no rows has none that could be wrong.
	if reason != "" && (l != nil || !s.Unseen) {
		s.need(d.mark, d.Time, reason)
		s.Doubt.Blind = s.Doubt.Blind || d.Table == nil
	}
	return nil
}

func (d ddl) effectsOn(l *layout) []change.ColumnEffect {
	if d.Columns == nil {
		return l.guess(d.Table)
	}
	return d.Columns
}

// whatIsUnstated returns why a shard's rows cannot be told after DDL, or "" if they can.
func (a *applier) whatIsUnstated(ctx context.Context, t *tableState, s *shard, d ddl) (string, error) {
	l := t.Layouts[s.layout()]
	if d.Columns == nil {
		return "the stream does not say what DDL did to its rows", nil
	}
	for i, c := range d.Columns {
		unstated := c.Unstated || c.Was != "" && l != nil && l.index(c.Was) < 0
		if c.Unstated && c.OnlyOddDates && l != nil {
			var err error
			if unstated, err = a.mayHaveOddDates(ctx, t, s, d.mark); err != nil {
				return "", err
			}
		}
		if unstated {
			return fmt.Sprintf("DDL gave the column %s values that the stream does not have", d.Table.Columns[i].Name), nil
		}
	}
	return "", nil
}

// mayHaveOddDates errs on the safe side, also in a replay, which finds later versions too.
func (a *applier) mayHaveOddDates(ctx context.Context, t *tableState, s *shard, at mark) (found bool, err error) {
	for _, id := range t.lineage(s.layout()) {
		if slices.ContainsFunc(t.Layouts[id].Cells, func(c cell) bool { return c.Fill != nil && isOddDate(*c.Fill) }) {
			return true, nil
		}
	}
	if err := a.prepare(ctx); err != nil {
		return false, err
	}
	err = a.store.one(ctx, fmt.Sprintf("SELECT true FROM %s WHERE (sign = 0 OR version > %s) AND %s AND arrayExists(text -> NOT startsWith(text, '0000-00-00'), mapValues(unfit)) LIMIT 1",
		placeOf(a.store.cfg, t.Name).storage(), at.sql(), among([]*shard{s})), &found)
	return found, err
}

// arrive begins a shard, with the rows of the one that it was if a mirror has those.
func (a *applier) arrive(ctx context.Context, d ddl) error {
	var from *tableState
	var old *shard
	if d.From != nil {
		var err error
		if from, old, err = a.origin(d); err != nil {
			return err
		}
	}
	s := a.table.begin(a.task.Source, d.shard, d.moment)
	def := d.Table
	if def == nil && old != nil {
		l := from.Layouts[old.layout()]
		def = &change.Definition{Columns: l.Columns, Key: l.Key, Dropped: l.Dropped}
		d.Effect = &change.Effect{Table: def, KeepsKey: true}
	}
	if def != nil {
		s.adopt(a.table.derive(0, def, nil), d.Time)
	}
	if d.Empty {
		return nil
	}
	if old == nil || !d.KeepsKey && len(def.Key) > 0 || from.Layouts[old.layout()].keyless() && len(def.Key) > 0 {
		s.need(d.mark, d.Time, "DDL gave it rows or keys that the mirror does not have")
		s.Unseen = true
		return nil
	}
	return a.takeRows(ctx, s, from, old, d)
}

func (a *applier) takeRows(ctx context.Context, s *shard, from *tableState, old *shard, d ddl) error {
	l := from.Layouts[old.layout()]
	reason, err := a.whatIsUnstated(ctx, from, old, d)
	switch {
	case err != nil:
		return err
	case reason != "":
		s.need(d.mark, d.Time, reason)
	case old.Need != nil:
		s.need(d.mark, d.Time, old.Doubt.Reason)
	case old.Doubt != nil:
		s.distrust(d.mark, d.Time, old.Doubt.Reason)
	}
	a.table.Partial = a.table.Partial || from.Partial
	if err := a.prepare(ctx); err != nil {
		return err
	}
	from = from.clone()
	through := from.derive(old.layout(), d.Table, d.effectsOn(l))
	if err := a.store.exec(ctx, a.table.takeSQL(a.place.storage(), s, d.moment, from.describe(a.store.cfg), old, through)); err != nil {
		return fmt.Errorf("take the rows of %s: %w", old.Name, err)
	}
	return a.settle(ctx, []*shard{s}, d.GSN, d.GSN, false)
}

// origin returns the shard whose rows a notice brings, or nil if no mirror can give them.
func (a *applier) origin(d ddl) (*tableState, *shard, error) {
	from, coming := a.table, false
	if d.From.Name != a.table.Name {
		from, coming = a.neighbour(d.From.Name, a.task.Source, d.moment)
	}
	if from != nil {
		for _, s := range from.Shards {
			if s.endedBy(a.task.Source, d.From.Shard, d.moment) && s.layout() != 0 && s.End.Time >= min(from.ChangesFrom, from.VersionsFrom) && s.End.Time >= from.Start {
				return from, s, nil
			}
		}
	}
	if coming {
		return nil, nil, errAwaited
	}
	return nil, nil, nil
}
