package ingest

import (
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows"
	"github.com/tidemark-cdc/tidemark/services/internal/source/snapshot"
)

const (
	// A window that passes narrowBytes keeps only the keys that its read concerns,
	// once those are known. One that passes maxWindowBytes all the same is void.
	narrowBytes    = 1 << 20
	maxWindowBytes = 16 << 20
	touchBytes     = 48
)

// rowID stands for a key, as bytes and not under its collation.
type rowID = xxh3.Uint128

// window is what the stream has done to a table since a read began.
type window struct {
	shard change.Name
	// spoilt says that the read cannot be used.
	spoilt bool
	// lastChange is where the last rows of the table end in the log.
	lastChange  mysql.Position
	ignoresRows bool

	// touched has nil for a row that the stream has said all about, and otherwise
	// the cells that partial updates gave it.
	touched map[rowID]*change.Row
	// shape is the table as the touched rows had it.
	shape *change.Table
	bytes int
	// only has the keys that matter, once the window is narrowed.
	only map[rowID]bool
}

// idOf returns false if the row lacks part of its key.
func idOf(t *change.Table, row *change.Row) (rowID, bool) {
	var space [128]byte
	text := space[:0]
	for _, column := range t.Key {
		if row.State(column) == change.Absent {
			return rowID{}, false
		}
		text = append(append(text, row.Value(column)...), 0xff) // which no UTF-8 holds
	}
	for _, exact := range row.Exact() {
		if at := slices.Index(t.Key, exact.Column); at >= 0 {
			text = append(append(text, 0xfe, byte(at)), exact.Stored...)
		}
	}
	return xxh3.Hash128(text), true
}

// idOfKey is idOf for a key's texts.
func idOfKey(texts []string) rowID { return xxh3.HashString128(strings.Join(texts, "\xff") + "\xff") }

// touch enters an event's rows in the windows that are open on their table.
func (s *sequencer) touch(table *table, reader *rows.Reader, event *binlog.Rows) {
	p := &s.snapshots
	var open []*read
	for _, r := range p.reads {
		if r.shard != table.name || r.spoilt {
			continue
		}
		if r.lastChange = s.log.Place().Position; !r.ignoresRows {
			r.spoilt = r.shape != nil && !sameColumns(r.shape, table.definition)
			r.shape, open = table.definition, append(open, r)
		}
	}
	c := &p.scratch
	for data := event.Data; len(data) > 0 && open != nil; {
		before, after, err := reader.Decode(&c.Before, &c.After, data)
		if err == nil && table.guard.Protects() {
			table.guard.Apply(c, &p.guarding)
		}
		for _, r := range open {
			if r.spoilt = r.spoilt || err != nil || !r.enter(event, c); r.bytes > narrowBytes {
				r.narrow()
			}
		}
		if err != nil { // the encoder reports it
			return
		}
		data = data[before+after:]
	}
}

// sameColumns can be false only after DDL that was not logged.
func sameColumns(a, b *change.Table) bool {
	return a == b || slices.Equal(a.Key, b.Key) && slices.EqualFunc(a.Columns, b.Columns, sameName)
}

// enter returns false if it cannot tell which row changed.
func (w *window) enter(event *binlog.Rows, c *change.Change) bool {
	var before, after rowID
	known := true
	if event.Op.HasBefore() {
		before, known = idOf(w.shape, &c.Before)
	}
	if after = before; known && event.Op.HasAfter() {
		after, known = idOf(w.shape, &c.After)
	}
	switch {
	case !known:
	// After a JSON edit an absent cell may have changed. Such a row, like a partial
	// insert, is left to the healing that every partial image brings.
	case event.Op == change.Update && before == after && !c.After.Whole() && !event.PartialJSON:
		w.patch(after, &c.After)
	case event.Op.HasBefore() && before != after:
		w.set(before, nil)
		fallthrough
	default:
		w.set(after, nil)
	}
	return known
}

func (w *window) patch(id rowID, cells *change.Row) {
	earlier, touched := w.touched[id]
	if touched && earlier == nil {
		return
	}
	if earlier == nil {
		earlier = cells
	}
	patch := new(change.Row)
	overlay(patch, cells, earlier)
	w.set(id, patch)
}

func (w *window) set(id rowID, patch *change.Row) {
	if w.only != nil && !w.only[id] {
		return
	}
	if w.touched == nil {
		w.touched = map[rowID]*change.Row{}
	}
	if earlier, touched := w.touched[id]; touched {
		w.bytes -= sizeOfTouch(earlier)
	}
	w.touched[id], w.bytes = patch, w.bytes+sizeOfTouch(patch)
}

func sizeOfTouch(patch *change.Row) int {
	if patch == nil {
		return touchBytes
	}
	return touchBytes*(2+patch.Len()) + len(patch.Text)
}

// overlay fills a row with the cells of newer, and where those are absent of older.
func overlay(into, newer, older *change.Row) {
	into.Reset()
	for column := range newer.Len() {
		from := newer
		if newer.State(column) == change.Absent {
			from = older
		}
		into.AddFrom(from, column)
		for _, exact := range from.Exact() {
			if exact.Column == column {
				into.AddExact(column, exact.Stored)
			}
		}
	}
}

// narrow bounds the window's memory.
func (r *read) narrow() {
	if r.only == nil && r.finished() && r.err == nil {
		r.only = map[rowID]bool{}
		r.eachRow(func(id rowID, _ *change.Row) { r.only[id] = true })
		r.eachAsked(func(id rowID, _ *change.Row, _ string) { r.only[id] = true })
		all := r.touched
		r.touched, r.bytes = nil, 0
		for id, patch := range all {
			r.set(id, patch)
		}
	}
	if r.bytes > maxWindowBytes {
		r.spoilt, r.touched, r.bytes = true, nil, 0
	}
}

// eachRow visits the rows that were read.
func (r *read) eachRow(visit func(rowID, *change.Row)) {
	var row change.Row
	for data := r.chunk.Data; len(data) > 0; {
		data = data[snapshot.Unpack(&row, data):]
		id, _ := idOf(r.guard.Table, &row)
		visit(id, &row)
	}
}
