package verify

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
	"github.com/tidemark-cdc/tidemark/services/internal/source/snapshot"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

// shownBytes is how much of a value a report keeps.
const shownBytes = 200

// value is enough of a cell to show it and to compare it.
type value struct {
	shown *string
	hash  uint64
}

func valueOf(text *string) value {
	if text == nil {
		return value{}
	}
	shown := *text
	if len(shown) > shownBytes {
		shown = strings.ToValidUTF8(shown[:shownBytes], "") + "…"
	}
	return value{&shown, xxh3.HashString(*text)}
}

func valuesOf(row *change.Row) []value {
	values := make([]value, row.Len())
	for i := range values {
		if row.State(i) == change.Value {
			values[i] = valueOf(new(string(row.Value(i))))
		}
	}
	return values
}

// explain finds the columns of the listed differences. Only hashes were kept, so it reads the rows again.
func (r *round) explain(ctx context.Context) error {
	reread := map[*comparison]map[string][]value{}
	var jobs []*job
	r.each(func(c *comparison) (err error) {
		if len(c.found.Keys) == 0 {
			return nil
		}
		r.tell(Progress{Doing: "reading the rows that differ"})
		slices.SortFunc(c.found.Keys, func(a, b Difference) int {
			return cmp.Or(cmp.Compare(len(a.Key), len(b.Key)), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.hash, b.hash))
		})
		if err = r.connect(ctx); err != nil {
			return err
		}
		if !c.keyed() {
			err = r.explainKeyless(ctx, c)
		} else if reread[c], err = r.rereadDifferent(ctx, c); len(reread[c]) > 0 {
			jobs = append(jobs, c.job)
		}
		if err != nil {
			r.disconnect()
		}
		return err
	})
	if len(jobs) == 0 {
		return nil
	}
	if _, err := r.catchUp(ctx, jobs); err != nil {
		return err
	}
	r.each(func(c *comparison) error { return r.compareColumns(ctx, c, reread[c]) })
	return nil
}

func (r *round) rereadDifferent(ctx context.Context, c *comparison) (map[string][]value, error) {
	var keys []string
	for _, d := range c.found.Keys {
		if d.Kind == DifferentRow {
			keys = append(keys, d.Key)
		}
	}
	rows := map[string][]value{}
	if len(keys) > 0 && protect.HashesKey(&c.guard.Table.Definition) {
		slices.Sort(keys)
		return rows, r.scan(ctx, c, func(key []byte, row *change.Row) error {
			if _, listed := slices.BinarySearch(keys, string(key)); listed {
				rows[string(key)] = valuesOf(row)
			}
			return nil
		})
	}
	for chunk := new(snapshot.Chunk); len(keys) > 0; {
		covered, err := r.reader.ReadKeys(c.described, keys, chunk)
		if err == nil {
			err = eachRow(c.guard, chunk, func(key []byte, row *change.Row) error {
				rows[string(key)] = valuesOf(row)
				return nil
			})
		}
		if err != nil {
			return nil, c.discreet(err)
		}
		keys = keys[covered:]
	}
	return rows, nil
}

// compareColumns takes the mirror's version that is nearest to MySQL's row, so that
// a column which changes all the time is not blamed.
func (r *round) compareColumns(ctx context.Context, c *comparison, inSource map[string][]value) error {
	listed, keys := map[string]*Difference{}, []string{}
	for i, d := range c.found.Keys {
		if inSource[d.Key] != nil {
			listed[d.Key], keys = &c.found.Keys[i], append(keys, d.Key)
		}
	}
	seen := map[string]bool{}
	return r.store.RowsSince(ctx, c.table, c.shard, keys, c.table.Sources[c.job.Source], func(row *mirror.Row) error {
		var cells []Cell
		for i, want := range inSource[row.Key] {
			if got := valueOf(row.Values[i]); got.hash != want.hash {
				cells = append(cells, Cell{Name: c.guard.Table.Columns[i].Name, Source: want.shown, Mirror: got.shown})
			}
		}
		if d := listed[row.Key]; d != nil && (!seen[row.Key] || len(cells) < len(d.Columns)) {
			d.Columns, seen[row.Key] = cells, true
		}
		return nil
	})
}

// explainKeyless has only their hashes to find the rows by.
func (r *round) explainKeyless(ctx context.Context, c *comparison) error {
	listed := map[uint64]*Difference{}
	var extra []uint64
	for i, d := range c.found.Keys {
		if listed[d.hash] = &c.found.Keys[i]; d.Kind == ExtraRow {
			extra = append(extra, d.hash)
		}
	}
	var hasher mirror.Hasher
	show := func(_ []byte, row *change.Row) error {
		d := listed[hasher.Hash(nil, row)]
		if d == nil || d.Columns != nil {
			return nil
		}
		for i, v := range valuesOf(row) {
			cell := Cell{Name: c.guard.Table.Columns[i].Name, Source: v.shown}
			if d.Kind == ExtraRow {
				cell.Source, cell.Mirror = nil, v.shown
			}
			d.Columns = append(d.Columns, cell)
		}
		return nil
	}
	if err := r.store.RowsByHash(ctx, c.table, c.shard, extra, func(row *change.Row) error { return show(nil, row) }); err != nil || len(extra) == len(listed) {
		return err
	}
	return r.scan(ctx, c, show)
}
