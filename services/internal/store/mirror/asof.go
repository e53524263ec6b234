package mirror

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// Refusal says why a table cannot be told at an instant.
type Refusal struct {
	Code   RefusalCode
	Reason string
	// Latest is the last instant before it that can be told, and Earliest the first
	// after it. Either is zero if there is none.
	Latest, Earliest change.Micros
}

// RefusalCode is the kind of a Refusal.
type RefusalCode string

// The kinds of refusal. Only Ahead ends by waiting.
const (
	Ahead    RefusalCode = "ahead"
	Expired  RefusalCode = "expired"
	Absent   RefusalCode = "absent"
	Unproved RefusalCode = "unproved"
)

func (r *Refusal) String() string {
	text := r.Reason
	if r.Latest != 0 {
		text += "; the latest instant before it that works is " + showTime(r.Latest)
	}
	if r.Earliest != 0 {
		text += "; the earliest instant after it that works is " + showTime(r.Earliest)
	}
	return text
}

func showTime(at change.Micros) string { return at.Time().Format("2006-01-02T15:04:05.000000Z") }

// Watermark returns the instant up to which every source that may feed the table is
// applied. It is for a table that Store.Table gave.
func (t Table) Watermark() change.Micros {
	watermark := change.MicrosOf(time.Now().Add(24 * time.Hour))
	live := false
	for _, source := range t.fedBy {
		if p := t.Sources[source]; !p.Retired {
			watermark, live = min(watermark, p.Watermark), true
		}
	}
	if !live {
		return change.MicrosOf(time.Now())
	}
	return watermark
}

// Check returns nil if the table's rows at an instant are proved.
func (t Table) Check(at change.Micros) *Refusal {
	r := t.refuse(at)
	if r == nil {
		return nil
	}
	// What can be told begins and ends only at these.
	edges := []change.Micros{t.VersionsFrom, t.state.Start, t.Watermark() + 1}
	for _, s := range t.state.Shards {
		edges = append(edges, s.Born)
		if s.End != nil {
			edges = append(edges, s.End.Time)
		}
		for _, d := range s.allDoubts() {
			edges = append(edges, d.From, d.To)
		}
	}
	slices.Sort(edges)
	for _, edge := range slices.Compact(edges) {
		if edge <= at && t.refuse(edge-1) == nil {
			r.Latest = edge - 1
		} else if edge > at && t.refuse(edge) == nil {
			r.Earliest = edge
			break
		}
	}
	return r
}

func (s *shard) allDoubts() []doubt {
	if s.Doubt == nil {
		return s.Doubts
	}
	return append(slices.Clip(s.Doubts), *s.Doubt)
}

func (t Table) refuse(at change.Micros) *Refusal {
	refuse := func(code RefusalCode, format string, args ...any) *Refusal {
		return &Refusal{Code: code, Reason: fmt.Sprintf(format, args...)}
	}
	switch watermark := t.Watermark(); {
	case at > watermark && t.Trouble != "":
		return refuse(Ahead, "the mirror of %s has not reached %s, and is held up: %s", t.Name, showTime(at), t.Trouble)
	case at > watermark:
		behind := slices.DeleteFunc(slices.Sorted(slices.Values(t.fedBy)), func(source string) bool { return t.Sources[source].Retired || t.Sources[source].Watermark >= at })
		return refuse(Ahead, "the mirror of %s has not reached %s (sources that are behind: %s)", t.Name, showTime(at), cmp.Or(strings.Join(behind, ", "), "none"))
	case at < t.VersionsFrom:
		return refuse(Expired, "the versions that %s had at %s have expired", t.Name, showTime(at))
	case at < t.state.Start:
		return refuse(Unproved, "the mirror of %s began after %s", t.Name, showTime(at))
	}
	existed := false
	for _, s := range t.state.Shards {
		if !s.existedAt(at) {
			continue
		}
		existed = true
		for _, d := range s.allDoubts() {
			if d.From <= at && (d.To == 0 || at < d.To) {
				r := refuse(Unproved, "the rows that %s of source %s had at %s are not proved: %s", s.Name, s.Source, showTime(at), d.Reason)
				if d.To == 0 && s.End == nil {
					r.Reason += "; later instants need a snapshot, which `tidemark snapshot` starts or shows"
				}
				return r
			}
		}
	}
	if !existed {
		return refuse(Absent, "there was no table %s at %s", t.Name, showTime(at))
	}
	return nil
}

// Past is a table as it was at an instant.
type Past struct {
	// Columns are those that it had then, merged over the shards.
	Columns []change.Column
	// Key names the columns of the first shard's primary key.
	Key []string
	// Sharded says that it had more than one physical table.
	Sharded bool

	table  Table
	at     change.Micros
	groups []group
}

// At returns the table at an instant, whatever Check says of that.
func (t Table) At(at change.Micros) Past {
	existing := slices.DeleteFunc(slices.Clone(t.state.Shards), func(s *shard) bool { return !s.existedAt(at) })
	p := Past{table: t, at: at, Sharded: len(existing) > 1, groups: groupBy(existing, func(s *shard) uint64 { return s.layoutAt(at) })}
	if p.Columns = t.state.merge(p.groups); len(p.groups) > 0 {
		l := t.state.Layouts[p.groups[0].layout]
		for _, i := range l.Key {
			p.Key = append(p.Key, l.Columns[i].Name)
		}
	}
	return p
}

// Names returns those of Columns, followed in a sharded table by those of a row's source and shard.
func (p Past) Names() (names []string) {
	for _, c := range p.Columns {
		if names = append(names, c.Name); p.Sharded {
			names[len(names)-1] = shownName(c.Name, p.Columns)
		}
	}
	if p.Sharded {
		names = append(names, "_source", "_shard_database", "_shard_table")
	}
	return names
}

// versions selects some columns of the versions that held at the instant. One that
// was closed a moment ago can come twice.
func (p Past) versions(columns string, keys []string) string {
	var shards []*shard
	for _, g := range p.groups {
		shards = append(shards, g.shards...)
	}
	where := among(shards) + " AND copies > 0 AND since <= " + instant(p.at)
	for _, s := range shards {
		if gone := s.goneUpTo(p.at); gone != (mark{}) {
			where += fmt.Sprintf(" AND (shard != %d OR origin > %s)", s.ID, gone.sql())
		}
	}
	last := isLast
	if t := p.table.state; keys != nil {
		where += " AND has(" + literals(keys) + ", key)" // an IN that matches NULL would not use the index
		last += fmt.Sprintf(" AND (%s) IN (SELECT %s FROM (SELECT arrayJoin(%s) AS text))", t.orderColumns(), strings.Join(t.orderValues("text"), ", "), literals(keys))
	}
	return fmt.Sprintf("SELECT %s FROM %s FINAL PREWHERE %s WHERE %s UNION ALL SELECT %[1]s FROM %[2]s WHERE sign = -1 AND time > %[5]s AND %[4]s",
		columns, p.table.Storage(), last, where, instant(p.at))
}

// CheckRows returns a Refusal if one of the rows, or of those with some keys, lacks values.
func (s *Store) CheckRows(ctx context.Context, p Past, keys []string) (*Refusal, error) {
	if !p.table.state.Partial || len(p.groups) == 0 {
		return nil, nil
	}
	var key string
	var found bool
	if err := s.one(ctx, nested("key, true", p.versions("key, partial", keys))+" WHERE partial LIMIT 1", &key, &found); err != nil || !found {
		return nil, err
	}
	return &Refusal{Code: Unproved, Reason: fmt.Sprintf("the row %s that %s had at %s is not proved: MySQL logged it only in part", key, p.table.Name, showTime(p.at))}, nil
}

// PastRow is a row of a Past. A visitor must copy what it keeps.
type PastRow struct {
	Source string
	Shard  change.Name
	// Values has the canonical text of each column, and nil for NULL or where the shard had no such column.
	Values []*string
}

// PastRows visits the rows in order of key: all, or with keys only those.
func (s *Store) PastRows(ctx context.Context, p Past, keys []string, visit func(*PastRow) error) error {
	if len(p.groups) == 0 {
		return nil
	}
	t, shards := p.table.state, map[uint64]*shard{}
	for _, shard := range t.Shards {
		shards[shard.ID] = shard
	}
	texts := listOf(p.Columns, func(i int, c change.Column) string { return fmt.Sprint(t.textOf(p.groups, c), " AS text", i) })
	query := nested("toFixedString(reinterpretAsFixedString(id), 16), shard, copies, "+listOf(p.Columns, func(i int, _ change.Column) string { return fmt.Sprint("text", i) }),
		p.versions(t.orderColumns()+", key, id, shard, copies, "+texts, keys)) + " ORDER BY " + t.orderColumns() + ", key, shard, id"
	var id, previous string
	var shardID uint64
	var copies uint32
	var failure error
	row := PastRow{Values: make([]*string, len(p.Columns))}
	err := s.each(ctx, query, append([]any{&id, &shardID, &copies}, pointersTo(row.Values)...), func() error {
		row.Source, row.Shard = shards[shardID].Source, shards[shardID].Name
		for ; id != previous && copies > 0 && failure == nil; copies-- {
			failure = visit(&row)
		}
		previous = id
		clear(row.Values)
		return failure
	})
	if err != nil && failure == nil {
		return fmt.Errorf("read the versions of %s: %w", p.table.Name, err)
	}
	return err
}
