// Package mirror keeps typed copies of MySQL's tables in ClickHouse: the current
// rows, the changelog and the past versions, all derived from history.
//
// A Keeper writes them, and a Store reads them. Each logical table has one
// ClickHouse table of our own (see storage.go) under the views that users query.
package mirror

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

// Table is the mirror of one logical table.
type Table struct {
	Name change.Name
	// Columns are today's, merged over the shards, and typed.ClickHouse gives their
	// types in the views. There are none until a shard's definition is known.
	Columns []change.Column
	// Trouble says why the table is held up, if it is.
	Trouble string
	// Sources has every source that has a ledger, whether or not it feeds the table.
	Sources map[string]Position
	// Shards are the physical tables that exist now.
	Shards []Shard
	// Shape changes whenever rows already there come to read differently, as after
	// ADD COLUMN. No row in the changelog marks that.
	Shape uint64
	// ChangesFrom and VersionsFrom are the instants before which the changelog and the
	// closed versions have expired. They are zero until then.
	ChangesFrom, VersionsFrom change.Micros

	place place
	state *tableState
	// fedBy has the sources whose patterns could give the table a shard.
	fedBy []string
}

// Position says that all of a source's changes up to a place are applied.
type Position struct {
	Epoch, GSN uint64
	Watermark  change.Micros
	// Retired says that the source has no change after this place.
	Retired bool `json:",omitempty"`
}

// Shard is one physical table.
type Shard struct {
	Source string
	Name   change.Name
	// Definition is nil until the stream has had a row, DDL or a whole snapshot.
	Definition *change.Definition
	// NeedsSnapshotAfter is nil when the shard is whole. Otherwise it needs a snapshot
	// that begins at or after this change. A STATEMENT or GAP notice does not set it.
	NeedsSnapshotAfter *change.ID
	// FilledFrom is where the last snapshot that it needed began. It may never have had
	// the rows that were gone by then.
	FilledFrom change.ID
}

// Database returns the ClickHouse database of the table's views.
func (t Table) Database() string { return t.place.database }

// Current returns the quoted name of the view of current rows.
func (t Table) Current() string { return t.place.view("") }

// Changes returns the quoted name of the changelog.
func (t Table) Changes() string { return t.place.view(changesSuffix) }

// Versions returns the quoted name of the view of versions.
func (t Table) Versions() string { return t.place.view(versionsSuffix) }

// Storage returns the quoted name of the ClickHouse table beneath the views.
func (t Table) Storage() string { return t.place.storage() }

// StoredColumn returns the column of Storage that takes a shard's new values of
// one of its columns, or "" if there is none.
func (t Table) StoredColumn(shard Shard, column string) string {
	if s := t.state.live(shard.Source, shard.Name); s != nil && s.layout() != 0 {
		if l := t.state.Layouts[s.layout()]; l.index(column) >= 0 {
			return l.Cells[l.index(column)].Stored
		}
	}
	return ""
}

// Column returns the quoted name that a column has in the views. It is MySQL's,
// with '_' added where that is also the name of one of our own columns.
func (t Table) Column(name string) string { return Identifier(shownName(name, t.Columns)) }

// Store reads mirrors. It is safe to share.
type Store struct {
	cfg  clickhouse.Config
	conn clickhouse.Conn

	mu   sync.Mutex
	seen state
}

// Open connects, and changes nothing.
func Open(ctx context.Context, cfg clickhouse.Config) (*Store, error) {
	conn, err := clickhouse.Connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return &Store{cfg: cfg, conn: conn}, nil
}

// Close ends the connections.
func (s *Store) Close() { _ = s.conn.Close() }

// Overview is all the mirrors at one moment.
type Overview struct {
	// Patterns name the logical tables that are mirrored.
	Patterns []change.Pattern
	// Sources are the positions of a table that a pattern names and Tables lacks.
	Sources map[string]Position
	Tables  []Table
}

// MayGain reports whether a table that has no mirror may yet get one that reaches back to an instant.
func (o Overview) MayGain(name change.Name, at change.Micros) bool {
	behind := len(o.Sources) == 0
	for _, p := range o.Sources {
		behind = behind || !p.Retired && p.Watermark < at
	}
	return behind && slices.ContainsFunc(o.Patterns, func(p change.Pattern) bool { return p.Match(name) })
}

// Overview reads only what has changed since the last call, so it can be polled.
func (s *Store) Overview(ctx context.Context) (Overview, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.refresh(ctx, &s.seen); err != nil {
		return Overview{}, err
	}
	o := Overview{Patterns: s.seen.patterns, Sources: s.seen.positions(nil)}
	for _, name := range slices.SortedFunc(maps.Keys(s.seen.known()), change.Name.Compare) {
		if s.seen.mirrors(name) {
			o.Tables = append(o.Tables, s.seen.describe(s.cfg, name))
		}
	}
	return o, nil
}

// Tables returns the tables that are mirrored, in order of name.
func (s *Store) Tables(ctx context.Context) ([]Table, error) {
	o, err := s.Overview(ctx)
	return o.Tables, err
}

// NotMirroredError says that there is no mirror of a table.
type NotMirroredError struct{ Name change.Name }

func (e NotMirroredError) Error() string {
	return fmt.Sprintf("%s has no mirror: give its logical name, and check that the loader's setting mirror names it and that it is captured", e.Name)
}

// Table returns one mirror, even if the loader's patterns no longer name it.
func (s *Store) Table(ctx context.Context, name change.Name) (Table, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.refresh(ctx, &s.seen); err != nil {
		return Table{}, err
	}
	if s.seen.tables[name] == nil && s.seen.work[name] == nil {
		return Table{}, NotMirroredError{name}
	}
	t := s.seen.describe(s.cfg, name)
	if !s.seen.mirrors(name) {
		t.Trouble = "the loader's setting mirror no longer names the table"
	}
	for name, source := range s.seen.Sources {
		if filter, known := source.filter(); t.state.isFedBy(name) || !known || filter.MayFeed(t.Name) {
			t.fedBy = append(t.fedBy, name)
		}
	}
	return t, nil
}

func (st *state) describe(cfg clickhouse.Config, name change.Name) Table {
	// One whose first task is not done has a position and perhaps trouble, but nothing else.
	t := cmp.Or(st.tables[name], newTableState(name, 0)).describe(cfg)
	work := st.work[name]
	if t.Sources = st.positions(work); work != nil {
		t.Trouble = work.Trouble
	}
	if work != nil && work.Unhooked {
		for source := range t.Sources {
			t.Sources[source] = Position{}
		}
	}
	return t
}

func (t *tableState) describe(cfg clickhouse.Config) Table {
	if t.described != nil {
		return *t.described
	}
	d := Table{Name: t.Name, ChangesFrom: t.ChangesFrom, VersionsFrom: t.VersionsFrom, place: placeOf(cfg, t.Name), state: t}
	d.Columns, d.Shape = t.columns(), t.shape()
	for _, s := range t.Shards {
		if s.End != nil {
			continue
		}
		shard := Shard{Source: s.Source, Name: s.Name}
		if l := t.Layouts[s.layout()]; l != nil {
			shard.Definition = &change.Definition{Name: t.Name, Shard: s.Name, Columns: l.Columns, Key: l.Key, Dropped: l.Dropped}
		}
		shard.FilledFrom = change.ID{Source: s.Source, Epoch: s.Filled.Epoch, GSN: s.Filled.GSN}
		if s.Need != nil {
			shard.NeedsSnapshotAfter = &change.ID{Source: s.Source, Epoch: s.Need.Epoch, GSN: s.Need.GSN}
		}
		d.Shards = append(d.Shards, shard)
	}
	return d
}
