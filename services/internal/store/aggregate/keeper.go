package aggregate

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"

	"github.com/zeebo/xxh3"
	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

// format is the version of the tables of totals. Those of another are rebuilt.
const format = 1

// label is the comment of an aggregate's view, and of its tables of totals.
type label struct {
	Deployment string      `json:"tidemark_aggregate_of"`
	Name       string      `json:"name"`
	Table      change.Name `json:"table"`
	// Digest covers all that the totals depend on, apart from the table's changes.
	Digest uint64 `json:"digest,omitempty"`
	// Totals is the table that a view reads, which is whole by the time the view is made.
	Totals string `json:"totals,omitempty"`
	// Stale marks an empty view that only asks for the aggregate to be built again.
	Stale bool `json:"stale,omitempty"`
}

func (l label) String() string {
	text, _ := json.Marshal(l) // nothing in it can fail to be encoded
	return string(text)
}

// keeper maintains all the aggregates, as the mirrors' keeper calls it.
type keeper struct {
	store      *mirror.Store
	deployment string
	log        *zap.Logger
	byTable    map[change.Name][]*aggregate
}

// symbol is what a pattern can match only by a wildcard.
var symbol = regexp.MustCompile(`[^\pL\pM\pN_$-]`)

// Patterns returns those that have the aggregates' tables mirrored.
func Patterns(declarations []*Declaration) (patterns []string) {
	for _, d := range declarations {
		if pattern := symbol.ReplaceAllString(d.Table.Database, "?") + "." + symbol.ReplaceAllString(d.Table.Table, "?"); !slices.Contains(patterns, pattern) {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

// Keep drops the aggregates that are no longer declared, and returns the hook
// that maintains the others for one keeper of the mirrors.
func Keep(ctx context.Context, store *mirror.Store, deployment string, declarations []*Declaration, log *zap.Logger) (mirror.Hook, error) {
	k := &keeper{store: store, deployment: deployment, log: log, byTable: map[change.Name][]*aggregate{}}
	hook := mirror.Hook{Call: k.follow, Wants: map[change.Name]uint64{}}
	for _, d := range declarations {
		k.byTable[d.Table] = append(k.byTable[d.Table], &aggregate{keeper: k, Declaration: d})
		hook.Wants[d.Table] += xxh3.HashString(fmt.Sprint(format, " ", d.Name, " ", d.query))
	}
	found, err := k.objects(ctx, "startsWith(database, "+clickhouse.Quote(deployment+"_")+")")
	if err != nil {
		return hook, err
	}
	return hook, k.drop(ctx, found, func(_ change.Name, l label) bool {
		return !slices.ContainsFunc(k.byTable[l.Table], func(a *aggregate) bool { return a.Name == l.Name })
	})
}

// Rebuild has the loader build a table's aggregates again. It is for when the mirror's
// stored rows may have been altered, as mending them then takes from the totals what those never had.
func Rebuild(ctx context.Context, store *mirror.Store, deployment string, table mirror.Table) error {
	k := &keeper{store: store, deployment: deployment}
	found, err := k.objects(ctx, "database = "+clickhouse.Quote(table.Database()))
	if err != nil {
		return err
	}
	for name, l := range found {
		if l.Table != table.Name || l.Name != name.Table {
			continue
		}
		// The next build drops it. With a name of its own, a later request is not dropped too.
		name.Table, l.Stale = fmt.Sprintf("%sstale_%016x", totalsPrefix, rand.Uint64()), true
		if err := store.Exec(ctx, "CREATE VIEW "+qualified(name)+" AS (SELECT 1 WHERE 0) COMMENT "+clickhouse.Quote(l.String())); err != nil {
			return fmt.Errorf("ask for the aggregate %s to be built again: %w", l.Name, err)
		}
	}
	return nil
}

// follow brings a table's aggregates up to its positions.
func (k *keeper) follow(ctx context.Context, table mirror.Applied) error {
	all := k.byTable[table.Name]
	found, err := k.objects(ctx, fmt.Sprintf("database = %s AND (startsWith(name, '%s') OR name IN [%s])", clickhouse.Quote(table.Database()), totalsPrefix,
		list(all, func(_ int, a *aggregate) string { return clickhouse.Quote(a.Name) })))
	if err != nil {
		return err
	}
	for _, a := range all {
		if err := a.follow(ctx, table, found); err != nil {
			return fmt.Errorf("aggregate %s: %w", a.Name, err)
		}
	}
	return nil
}

// objects returns the tables and views that a condition selects. Those of others have no label.
func (k *keeper) objects(ctx context.Context, where string) (map[change.Name]label, error) {
	found := map[change.Name]label{}
	var name change.Name
	var comment string
	err := k.store.Each(ctx, "SELECT database, name, comment FROM system.tables WHERE "+where, []any{&name.Database, &name.Table, &comment}, func() error {
		var l label
		if json.Unmarshal([]byte(comment), &l) != nil || l.Deployment != k.deployment {
			l = label{}
		}
		found[name] = l
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the aggregates' tables: %w", err)
	}
	return found, nil
}

// drop removes those of our own objects that are unwanted.
func (k *keeper) drop(ctx context.Context, found map[change.Name]label, unwanted func(change.Name, label) bool) error {
	for name, l := range found {
		if l.Name == "" || !unwanted(name, l) {
			continue
		}
		if err := k.store.Exec(ctx, "DROP TABLE IF EXISTS "+qualified(name)); err != nil {
			return fmt.Errorf("drop %s: %w", name, err)
		}
	}
	return nil
}

func qualified(name change.Name) string {
	return mirror.Identifier(name.Database) + "." + mirror.Identifier(name.Table)
}
