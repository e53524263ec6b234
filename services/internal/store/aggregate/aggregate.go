package aggregate

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/zeebo/xxh3"
	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

const totalsPrefix = "_totals_"

// aggregate is one that is being maintained. Calls for it come one at a time.
type aggregate struct {
	*keeper
	*Declaration
	// totals is the table that the cursors are of.
	totals          change.Name
	cursors, stored map[string]mirror.Position
}

// follow trusts only what ClickHouse has, where a loader that was replaced may have been at work.
func (a *aggregate) follow(ctx context.Context, table mirror.Applied, found map[change.Name]label) error {
	view := change.Name{Database: table.Database(), Table: a.Name}
	have, exists := found[view]
	if exists && have.Name == "" {
		return fmt.Errorf("ClickHouse already has a table %s: give the aggregate another name", view)
	}
	want := label{Deployment: a.deployment, Name: a.Name, Table: a.Table}
	p, cause := a.plan(table.LoggedColumns())
	var err error
	if cause != nil {
		if want.Digest = xxh3.HashString(a.failingSQL(cause)); have != want {
			a.log.Warn("an aggregate cannot be computed, and its view says so", zap.String("aggregate", a.Name), zap.Error(cause))
			err = a.show(ctx, view, a.failingSQL(cause), want)
		}
	} else {
		want.Digest, want.Totals = xxh3.HashString(fmt.Sprint(format, table.Shape, p.columns, p.shares(""), p.viewSQL(""))), have.Totals
		if totals := (change.Name{Database: view.Database, Table: have.Totals}); have == want && found[totals].Name == a.Name && !a.isStale(found) {
			err = a.advance(ctx, table, p, totals)
		} else {
			want.Totals = fmt.Sprintf("%s%s_%016x", totalsPrefix, a.Name, rand.Uint64())
			err = a.build(ctx, table, p, view, want)
		}
	}
	if err != nil {
		return err
	}
	return a.drop(ctx, found, func(name change.Name, l label) bool {
		return l.Name == a.Name && name != view && name.Table != want.Totals
	})
}

func (a *aggregate) isStale(found map[change.Name]label) bool {
	for _, l := range found {
		if l.Stale && l.Name == a.Name {
			return true
		}
	}
	return false
}

// build fills a table of its own, in which no late insert of another's can land.
func (a *aggregate) build(ctx context.Context, table mirror.Applied, p *plan, view change.Name, l label) error {
	began, totals := time.Now(), change.Name{Database: view.Database, Table: l.Totals}
	name := qualified(totals)
	statements := []string{p.createSQL(name, l.String())}
	for source, at := range table.Sources {
		statements = append(statements, p.fillSQL(name, source, at, table.RowsAt(source, at, p.columns)), cursorSQL(name, source, at))
	}
	for _, statement := range statements {
		if err := a.store.Exec(ctx, statement); err != nil {
			_ = a.store.Exec(ctx, "DROP TABLE IF EXISTS "+name) // or else the next one to succeed does
			return fmt.Errorf("compute it from the rows: %w", err)
		}
	}
	if err := a.show(ctx, view, p.viewSQL(name), l); err != nil {
		return err
	}
	a.log.Info("built an aggregate", zap.String("aggregate", a.Name), zap.Stringer("view", view), zap.Duration("took", time.Since(began)))
	return nil
}

func (a *aggregate) show(ctx context.Context, view change.Name, query string, l label) error {
	if err := a.store.Exec(ctx, "CREATE OR REPLACE VIEW "+qualified(view)+" AS ("+query+") COMMENT "+clickhouse.Quote(l.String())); err != nil {
		return fmt.Errorf("create its view: %w", err)
	}
	return nil
}

func (a *aggregate) advance(ctx context.Context, table mirror.Applied, p *plan, totals change.Name) error {
	if totals != a.totals {
		if err := a.readCursors(ctx, totals); err != nil {
			return err
		}
	}
	name := qualified(totals)
	for source, to := range table.Sources {
		if from := a.cursors[source]; precedes(from, to) {
			if err := a.store.Exec(ctx, p.advanceSQL(name, source, to, table.ChangesBetween(source, from, to, p.columns))); err != nil {
				return fmt.Errorf("apply the changes: %w", err)
			}
			a.cursors[source] = to
		}
		// A stored cursor that is behind costs only some reading, unless changes after it expire.
		if at := a.cursors[source]; precedes(a.stored[source], at) && table.Upkeep {
			if err := a.store.Exec(ctx, cursorSQL(name, source, at)); err != nil {
				return fmt.Errorf("store its position: %w", err)
			}
			a.stored[source] = at
		}
	}
	return nil
}

func precedes(a, b mirror.Position) bool {
	return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.GSN, b.GSN)) < 0
}

func (a *aggregate) readCursors(ctx context.Context, totals change.Name) error {
	a.totals, a.cursors, a.stored = change.Name{}, map[string]mirror.Position{}, map[string]mirror.Position{}
	var source string
	var at mirror.Position
	query := "SELECT toString(source), toUInt64(bitShiftRight(max(version), 64)), toUInt64(max(version)) FROM " + qualified(totals) + " WHERE id = 0 GROUP BY source"
	err := a.store.Each(ctx, query, []any{&source, &at.Epoch, &at.GSN}, func() error {
		a.cursors[source], a.stored[source] = at, at
		return nil
	})
	if err != nil {
		return fmt.Errorf("read its position: %w", err)
	}
	a.totals = totals
	return nil
}
