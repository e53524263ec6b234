package mirror

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	chproto "github.com/ClickHouse/ch-go/proto"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

const (
	// stateFormat covers the stored state and the layout of the tables beneath the views.
	stateFormat = 1
	stateTable  = "mirror_state"
	// headName is the row of the head. A table's row has its name in JSON.
	headName = ""
)

// state is one consistent cut: what is planned up to each source's cursor is
// either in a table's state or still in its queue.
type state struct {
	head
	term, serial uint64
	patterns     []change.Pattern
	// A tableState is never changed once it is here.
	tables map[change.Name]*tableState
	work   map[change.Name]*work
	// rereading says that a mirrored table may have a cursor of its own.
	rereading bool
}

// head is the part that is stored at every step, so it leaves idle tables out.
type head struct {
	Format                    int
	Patterns                  []string
	KeepChanges, KeepVersions time.Duration
	Sources                   map[string]*source
	// Hooked is the last Hook.Wants.
	Hooked map[string]uint64 `json:",omitempty"`
	Work   []*work           `json:",omitempty"`
}

// cursor is a place between two entries of a ledger.
type cursor struct {
	Position
	Offset int64
}

// source is how far one ledger has been planned.
type source struct {
	cursor
	// Since is the place from which no change has been missed, and Start the first
	// instant that was followed.
	Since     mark
	Start     change.Micros
	Selection *selection `json:",omitempty"`
}

type selection struct {
	Include, Exclude, Shards []string
	FoldCase                 bool

	parsed *change.Filter
}

// filter returns which tables the source captures, if its ledger has said so.
func (s *source) filter() (filter change.Filter, known bool) {
	sel := s.Selection
	if sel == nil {
		return filter, false
	}
	if sel.parsed == nil {
		filter, err := change.ParseFilter(sel.Include, sel.Exclude, sel.FoldCase)
		if err == nil {
			filter.Shards, err = change.ParseShards(sel.Shards, sel.FoldCase)
		}
		if err != nil {
			return filter, false
		}
		sel.parsed = &filter
	}
	return *sel.parsed, true
}

// work is how one table stands apart from the sources' cursors.
type work struct {
	Name    change.Name
	Queue   []*task `json:",omitempty"`
	Trouble string  `json:",omitempty"`
	// Unhooked hides the positions until the hook has had the table.
	Unhooked bool `json:",omitempty"`
	// Planned has the table's own cursors, while a ledger is read again for other
	// tables or no pattern names this one.
	Planned map[string]cursor `json:",omitempty"`
}

func (w *work) isEmpty() bool {
	return len(w.Queue) == 0 && w.Trouble == "" && len(w.Planned) == 0 && !w.Unhooked
}

func (st *state) workOf(name change.Name) *work {
	if st.work[name] == nil {
		st.work[name] = &work{Name: name}
	}
	return st.work[name]
}

func (st *state) mirrors(name change.Name) bool {
	return slices.ContainsFunc(st.patterns, func(p change.Pattern) bool { return p.Match(name) })
}

// positions returns those of a table with this work, which may be nil.
func (st *state) positions(w *work) map[string]Position {
	positions := make(map[string]Position, len(st.Sources))
	for name, s := range st.Sources {
		positions[name] = s.Position
	}
	if w == nil {
		return positions
	}
	for name, own := range w.Planned {
		positions[name] = own.Position
	}
	for _, t := range slices.Backward(w.Queue) {
		positions[t.Source] = t.Before
	}
	return positions
}

func (st *state) parsePatterns() error {
	filter, err := change.ParseFilter(st.Patterns, nil, false)
	st.patterns = filter.Include
	return err
}

// refresh brings st up to what is stored. Before any loader has kept mirrors, that is nothing.
func (s *Store) refresh(ctx context.Context, st *state) error {
	next := *st
	next.tables = maps.Clone(st.tables)
	var name, text string
	var term, serial uint64
	table := s.cfg.Table(stateTable)
	err := s.each(ctx, fmt.Sprintf("SELECT name, term, serial, state FROM %s FINAL WHERE (term, serial) > (%d, %d) AND term = (SELECT max(term) FROM %[1]s) ORDER BY name",
		table, st.term, st.serial), []any{&name, &term, &serial, &text}, func() error {
		if term != next.term {
			next = state{term: term, tables: map[change.Name]*tableState{}}
		}
		next.serial = max(next.serial, serial)
		return next.take(s.cfg, name, []byte(text))
	})
	if code, _ := clickhouse.Code(err); code == chproto.ErrUnknownTable || code == chproto.ErrUnknownDatabase {
		next, err = state{}, nil
	}
	if err != nil {
		return fmt.Errorf("read the state of the mirrors from %s: %w", s.cfg.Database, err)
	}
	*st = next
	return nil
}

func (st *state) take(cfg clickhouse.Config, row string, text []byte) error {
	if row == headName {
		return st.takeHead(text)
	}
	var name change.Name
	if err := json.Unmarshal([]byte(row), &name); err != nil || len(text) == 0 {
		delete(st.tables, name)
		return err
	}
	t := new(tableState)
	if err := json.Unmarshal(text, t); err != nil {
		return err
	}
	t.described = new(t.describe(cfg))
	st.tables[name] = t
	return nil
}

func (st *state) takeHead(text []byte) error {
	st.head = head{}
	err := json.Unmarshal(text, &st.head)
	if st.Format != stateFormat && st.Format != 0 {
		return run.Stopf("it has format %d and this release reads %d: upgrade Tidemark", st.Format, stateFormat)
	}
	if err != nil {
		return err
	}
	st.work = map[change.Name]*work{}
	for _, w := range st.Work {
		st.work[w.Name] = w
	}
	return st.parsePatterns()
}

func (st *state) encodeHead() string {
	maps.DeleteFunc(st.work, func(_ change.Name, w *work) bool { return w.isEmpty() })
	st.Work = slices.SortedFunc(maps.Values(st.work), func(a, b *work) int { return a.Name.Compare(b.Name) })
	return encode(st.head)
}

// rows returns the head and some tables' states, to be inserted as one block.
func (st *state) rows(head string, names map[change.Name]bool) [][]any {
	st.serial++
	rows := [][]any{{headName, st.term, st.serial, head}}
	for name := range names {
		var text string
		if t := st.tables[name]; t != nil {
			text = encode(t)
		}
		rows = append(rows, []any{encode(name), st.term, st.serial, text})
	}
	return rows
}

// encode takes only this package's plain structures, which cannot fail.
func encode(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}
