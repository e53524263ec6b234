package heal

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
)

// Search describes a snapshot that is done.
type Search struct {
	Source string
	// Table is the definition at End. It has a key.
	Table      *change.Definition
	Begin, End Place
	// Proved is how far history is whole, which is at least End.
	Proved Place
	// Copy, if set, is where an earlier snapshot began whose gone rows were removed.
	Copy Place
}

// EachGone visits, in the order of their last changes, the rows that history has alive
// and that no change after Begin wrote: their keys, and their text in today's columns.
// After a change of key it may also visit rows that were deleted before that.
func (f *Finder) EachGone(ctx context.Context, s Search, visit func(key, last string) error) (Origin, error) {
	eras, origin, err := f.lineage(ctx, s)
	if err != nil {
		return origin, err
	}
	var parts, rekeyed []string
	for _, e := range eras {
		part := between(e.after, e.upTo) + " AND " + ofShard(e.shard) + " AND " + isRowChange
		tables, err := f.definitions(ctx, f.from(s.Source, part))
		if err != nil {
			return origin, err
		}
		kept := "key != ''"
		for _, t := range tables {
			if e.keepsKey(s.Table, t) {
				continue
			}
			kept += fmt.Sprintf(" AND table_version != %d", t.Version())
			// Rows that share today's key need not be the same row, so no DELETE among them counts.
			if key, has := e.keyOf(s.Table, t); key != "" {
				condition := fmt.Sprintf("%s AND table_version = %d AND op != 'DELETE'%s", part, t.Version(), has)
				parts, rekeyed = append(parts, condition), append(rekeyed, condition, key)
			} else {
				origin.Unnamed = true
			}
		}
		parts = append(parts, part+" AND "+kept)
	}
	key, from := "key", f.from(s.Source, "(("+strings.Join(parts, ") OR (")+"))")
	if len(rekeyed) > 0 {
		key = "toJSONString(multiIf(" + strings.Join(rekeyed, ", ") + ", JSONExtract(key, 'Array(String)')))"
	}
	// The rows themselves are fetched only for the keys that are gone.
	gone := fmt.Sprintf("SELECT latest.1, latest.2 FROM (SELECT max((epoch, gsn, op != 'DELETE')) AS latest%s GROUP BY %s) WHERE latest.3 AND (latest.1, latest.2) <= (%d, %d)",
		from, key, s.Begin.Epoch, s.Begin.GSN)
	var at Place
	var found, last string
	return origin, f.each(ctx, "SELECT epoch, gsn, "+key+", after"+from+" AND (epoch, gsn) IN ("+gone+") ORDER BY epoch, gsn", func() (err error) {
		if n := slices.IndexFunc(eras, func(e era) bool { return e.after.Epoch < at.Epoch || e.after.Epoch == at.Epoch && e.after.GSN < at.GSN }); n > 0 {
			if last, err = eras[n].today(last); err != nil {
				return err
			}
		}
		return visit(found, last)
	}, &at.Epoch, &at.GSN, &found, &last)
}

// keepsKey reports whether the era's rows of one definition have today's key.
func (e era) keepsKey(today *change.Definition, then *change.Table) bool {
	return slices.EqualFunc(today.Key, then.Key, func(now, was int) bool {
		c := e.columns[today.Columns[now].Name]
		return c.Was == then.Columns[was].Name && !c.Unstated && today.Columns[now].ProtectedLike(then.Columns[was])
	})
}

// keyOf returns an expression for today's key of such a row, which is empty if
// there is none, and the conditions under which a partial image has it.
func (e era) keyOf(today *change.Definition, then *change.Table) (key, conditions string) {
	var values []string
	for _, column := range today.Key {
		switch c := e.columns[today.Columns[column].Name]; {
		case c.Unstated:
			return "", ""
		case c.Was == "" && c.Fill != nil:
			values = append(values, clickhouse.Quote(*c.Fill))
		case slices.ContainsFunc(then.Columns, func(other change.Column) bool {
			return other.Name == c.Was && other.ProtectedLike(today.Columns[column])
		}):
			values = append(values, "JSONExtractString(after, "+clickhouse.Quote(c.Was)+")")
			conditions += " AND JSONType(after, " + clickhouse.Quote(c.Was) + ") = 'String'"
		default:
			return "", ""
		}
	}
	return "[" + strings.Join(values, ", ") + "]", conditions
}

// today returns a row of the era in today's columns, less those that it does not determine.
func (e era) today(row string) (string, error) {
	var then map[string]*string
	if err := json.Unmarshal([]byte(row), &then); err != nil {
		return "", fmt.Errorf("read a row of %s: %w", e.shard, err)
	}
	now := map[string]*string{}
	for name, c := range e.columns {
		switch value, logged := then[c.Was]; {
		case c.Unstated:
		case c.Was == "":
			now[name] = c.Fill
		case logged:
			now[name] = value
		}
	}
	text, err := json.Marshal(now)
	return string(text), err
}
