package heal

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

// era is a part of the stream in which a table had one name, and its columns theirs.
type era struct {
	shard       change.Name
	after, upTo Place
	// columns says, for each of today's, what the era's rows hold in it.
	columns map[string]change.ColumnEffect
}

// Origin says how far back a search could see.
type Origin struct {
	// Emptied is when the table was last created or emptied, if history has that.
	Emptied change.Micros
	// Copied says that the search went back only to Search.Copy.
	Copied bool
	// Unnamed says that some rows are from before a change of key, and lack today's.
	Unnamed bool
}

type notice struct {
	Place
	uow    uint64
	time   change.Micros
	op     string
	shard  change.Name
	effect change.Effect
}

// empties reports whether no earlier row under the name outlives the notice.
func (n *notice) empties() bool {
	return n.op == "TRUNCATE" || n.effect.Gone || n.effect.Empty && n.shard.Table != ""
}

var errEnough = errors.New("enough")

// lineage follows a table back through its DDL, and returns its eras, the latest first.
func (f *Finder) lineage(ctx context.Context, s Search) (eras []era, origin Origin, err error) {
	now := era{shard: s.Table.Shard, after: s.Copy, upTo: s.Proved, columns: map[string]change.ColumnEffect{}}
	for _, c := range s.Table.Columns {
		now.columns[c.Name] = change.ColumnEffect{Was: c.Name}
	}
	// The notices of one statement take effect together, so only one of them counts.
	last := notice{Place: s.End}
	for renamed := true; renamed; {
		renamed = false
		err = f.eachNotice(ctx, s.Source, now.shard, now.after, last.Place, func(n notice) error {
			if n.Epoch == last.Epoch && n.uow == last.uow || n.shard.Table == "" && !n.empties() {
				return nil
			}
			if last = n; n.empties() {
				now.after, origin.Emptied = n.Place, n.time
				return errEnough
			}
			earlier := now.before(n)
			if renamed = earlier.shard != now.shard; renamed {
				earlier.after = Place{} // the copy was of another table
			}
			if renamed || !maps.EqualFunc(earlier.columns, now.columns, sameColumn) {
				now.after = n.Place
				eras, now = append(eras, now), earlier
			}
			if renamed {
				return errEnough
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			return nil, origin, err
		}
	}
	origin.Copied = origin.Emptied == 0 && now.after != Place{}
	return append(eras, now), origin, nil
}

func sameColumn(a, b change.ColumnEffect) bool {
	return a.Was == b.Was && a.Unstated == b.Unstated && (a.Fill == b.Fill || a.Fill != nil && b.Fill != nil && *a.Fill == *b.Fill)
}

// before returns the era that some DDL ended. Where its effect is unknown, names are taken to stay.
func (e era) before(n notice) era {
	earlier, effect := e, n.effect
	if earlier.upTo = n.Place; effect.From != nil {
		earlier.shard = effect.From.Shard
	}
	if effect.Table == nil || len(effect.Columns) != len(effect.Table.Columns) {
		return earlier
	}
	earlier.columns = maps.Clone(e.columns)
	for name, later := range e.columns {
		if at := slices.IndexFunc(effect.Table.Columns, func(c change.Column) bool { return c.Name == later.Was }); at >= 0 {
			was := effect.Columns[at]
			was.Unstated = was.Unstated || later.Unstated
			earlier.columns[name] = was
		}
	}
	return earlier
}

// eachNotice visits the DDL and truncations of a table and its database, the latest first.
func (f *Finder) eachNotice(ctx context.Context, source string, shard change.Name, after, upTo Place, visit func(notice) error) error {
	var n notice
	var effect string
	query := "SELECT epoch, gsn, uow, toUnixTimestamp64Micro(time), toString(op), shard_table, exact" +
		f.from(source, between(after, upTo), "op IN ('DDL', 'TRUNCATE')", "shard_database = "+clickhouse.Quote(shard.Database), "shard_table IN ('', "+clickhouse.Quote(shard.Table)+")") +
		" ORDER BY epoch DESC, gsn DESC"
	return f.each(ctx, query, func() error {
		if n.effect = (change.Effect{}); effect != "" {
			if err := json.Unmarshal([]byte(effect), &n.effect); err != nil {
				return err
			}
		}
		return visit(n)
	}, &n.Epoch, &n.GSN, &n.uow, (*int64)(&n.time), &n.op, &n.shard.Table, &effect)
}
