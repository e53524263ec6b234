package quality

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/store/journal"
)

// declarations gathers the answers "ready", which are stored a moment after they are given.
type declarations struct {
	mu      sync.Mutex
	unsaved map[journal.Declaration]journal.Declaration // by what was asked
	// saving makes a flush wait for one that is under way.
	saving sync.Mutex
}

func (d *declarations) add(qn question, watermark change.Micros) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.unsaved == nil {
		d.unsaved = map[journal.Declaration]journal.Declaration{}
	}
	for _, pattern := range qn.tables {
		asked := journal.Declaration{Pattern: pattern, Stage: qn.stage, Since: qn.since, Until: qn.until}
		if _, again := d.unsaved[asked]; !again {
			given := asked
			given.Declared, given.Watermark = change.MicrosOf(time.Now()), watermark
			d.unsaved[asked] = given
		}
	}
}

func (d *declarations) flush(ctx context.Context, j *journal.Journal) error {
	d.saving.Lock()
	defer d.saving.Unlock()
	d.mu.Lock()
	taken := maps.Clone(d.unsaved)
	d.mu.Unlock()
	if err := j.SaveDeclarations(ctx, slices.Collect(maps.Values(taken))); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for declaration := range taken {
		delete(d.unsaved, declaration)
	}
	return nil
}

// declared returns the stored answers that spoke of a table, within first to last.
func (q *quality) declared(ctx context.Context, name change.Name, first, last change.Micros) (found []journal.Declaration, err error) {
	concerned := map[string]bool{}
	err = q.journal.EachDeclaration(ctx, first, last, func(d journal.Declaration) {
		matches, known := concerned[d.Pattern]
		if !known {
			pattern, err := change.ParsePattern(d.Pattern, false)
			matches = err == nil && pattern.Touches(name)
			concerned[d.Pattern] = matches
		}
		if matches {
			found = append(found, d)
		}
	})
	return found, err
}
