package ingest

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
	"github.com/tidemark-cdc/tidemark/services/internal/source/snapshot"
)

var errHashedKey = errors.New("its key is hashed, so its rows cannot be found by key")

// protectRows leaves a chunk with what is published of its rows.
func protectRows(g *protect.Guard, chunk *snapshot.Chunk) {
	if !g.Protects() {
		return
	}
	protected := make([]byte, 0, len(chunk.Data))
	eachProtected(g, chunk, func(row *change.Row) { protected = snapshot.Pack(protected, row) })
	chunk.Data = protected
}

func eachProtected(g *protect.Guard, chunk *snapshot.Chunk, visit func(*change.Row)) {
	var c change.Change
	var scratch protect.Scratch
	for data := chunk.Data; len(data) > 0; {
		data = data[snapshot.Unpack(&c.After, data):]
		g.Apply(&c, &scratch)
		visit(&c.After)
	}
}

// confirmGuard spoils a read unless the rules that it began with are all that hold where it is published.
func (s *sequencer) confirmGuard(r *read) {
	if !s.tables.policy.For(r.shard).Any() {
		return
	}
	if r.err == nil && !r.spoilt {
		var g *protect.Guard
		if g, r.err = s.tables.guard(r.table.Table, s.done.place, s.ahead); r.err == nil {
			r.spoilt = g.Table.Version() != r.guard.Table.Version()
		}
	}
	r.err = r.discreet(r.err)
}

func (r *read) discreet(err error) error {
	if r.rules.Any() {
		return mysql.WithoutValues(err)
	}
	return err
}

// hashesKey reports whether a table is known to have a protected column in its key.
func (ts *tables) hashesKey(name change.Name) bool {
	rules := ts.policy.For(name)
	known, err := ts.definitions.catalog.Table(name)
	return err == nil && slices.ContainsFunc(known.Key, func(column int) bool { return rules.Of(known.Columns[column].Name) != "" })
}

// askedIDs returns those of a request's keys that are sound.
func askedIDs(asked []*tidemarkv1.RereadRow) map[rowID]bool {
	ids := map[rowID]bool{}
	for _, row := range asked {
		var key []string
		if json.Unmarshal([]byte(row.GetKey()), &key) == nil {
			ids[idOfKey(key)] = true
		}
	}
	return ids
}

// searchHashed reads a whole table to learn which of some hashed keys it has, and
// leaves only those keys in the chunk. That is worth it only to delete the others.
func (r *reader) searchHashed(ctx context.Context, asked []*tidemarkv1.RereadRow, limit snapshot.Limit, rowsPerSecond uint32, out *result) error {
	if !slices.ContainsFunc(asked, func(row *tidemarkv1.RereadRow) bool { return row.GetLast() != "" }) {
		return errHashedKey
	}
	ids, published := askedIDs(asked), out.guard.Table
	var key change.Row
	keep := func(row *change.Row) {
		key.Reset()
		for column := range row.Len() {
			if slices.Contains(published.Key, column) {
				key.AddFrom(row, column)
			} else {
				key.AddAbsent()
			}
		}
		if id, _ := idOf(published, &key); ids[id] {
			out.chunk.Data, out.chunk.Rows = snapshot.Pack(out.chunk.Data, &key), out.chunk.Rows+1
		}
	}
	var chunk snapshot.Chunk
	ranges, err := r.Split(out.table, 1)
	for _, rest := range ranges {
		for rest != nil && err == nil {
			if rest, err = r.Read(out.table, rest, limit, &chunk); err != nil {
				break
			}
			if eachProtected(out.guard, &chunk, keep); rowsPerSecond > 0 {
				err = run.Sleep(ctx, time.Duration(chunk.Rows)*time.Second/time.Duration(rowsPerSecond))
			}
		}
	}
	out.keys = len(asked)
	return err
}

// sealRanges encrypts the bounds of a snapshot's ranges, unless key is nil.
func sealRanges(s *tidemarkv1.Snapshot, key *protect.Key) {
	for i := 0; key != nil && i < len(s.Ranges); i++ {
		s.Ranges[i] = &tidemarkv1.KeyRange{After: key.Seal(s.Ranges[i].GetAfter()), UpTo: key.Seal(s.Ranges[i].GetUpTo()), Sealed: true}
	}
}

// openRanges has a snapshot begin again if another key sealed its ranges.
func (t *task) openRanges(key *protect.Key) {
	for i, r := range t.Ranges {
		if !r.GetSealed() {
			continue
		}
		after, afterOK := key.Open(r.GetAfter())
		upTo, upToOK := key.Open(r.GetUpTo())
		if t.Ranges[i] = (&tidemarkv1.KeyRange{After: after, UpTo: upTo}); !afterOK || !upToOK {
			t.rewind()
			return
		}
	}
}
