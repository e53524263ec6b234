package quality

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

// expiry says what history may no longer hold because of its retention, which is
// the present one and all those before.
type expiry struct {
	retention history.Retention
	policies  []policy
}

type policy struct {
	keep  func(change.Name) time.Duration
	ended time.Time // zero for the present one
	// upTo has, by length and source, the time of the last change that may be gone.
	upTo map[time.Duration]map[string]change.Micros
}

// cutOff returns the time of publishing before which rows may have expired. They
// expire by the loader's clock and are published by capture's, hence the margin.
func (p *policy) cutOff(keep time.Duration) time.Time {
	return cmp.Or(p.ended, time.Now()).Add(min(keep/2, 10*time.Minute) - keep)
}

func (e *expiry) mayHaveExpired(name change.Name, published time.Time) bool {
	return slices.ContainsFunc(e.policies, func(p policy) bool { return published.Before(p.cutOff(p.keep(name))) })
}

// shortest returns, for each policy, the shortest time that it keeps any of the tables.
func (e *expiry) shortest(tables []change.Name) []time.Duration {
	keeps := make([]time.Duration, len(e.policies))
	for i, p := range e.policies {
		for _, name := range tables {
			keep := p.keep(name)
			keeps[i] = min(cmp.Or(keeps[i], keep), keep)
		}
	}
	return keeps
}

// upTo returns the time of a source's last change that may be gone, given what shortest returned.
func (e *expiry) upTo(source string, keeps []time.Duration) (last change.Micros) {
	for i, keep := range keeps {
		last = max(last, e.policies[i].upTo[keep][source])
	}
	return last
}

func (q *quality) refreshExpiry(ctx context.Context) error {
	retention, err := q.history.Retention(ctx)
	if err != nil {
		return err
	}
	next := expiry{retention: retention}
	for _, r := range append([]history.Retention{retention}, retention.Earlier...) {
		p := policy{r.Keeper(), r.Ended, map[time.Duration]map[string]change.Micros{}}
		for _, keep := range r.Lengths() {
			if p.upTo[keep], err = q.journal.LastTimes(ctx, p.cutOff(keep)); err != nil {
				return err
			}
		}
		next.policies = append(next.policies, p)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if !reflect.DeepEqual(retention, q.expiry.retention) {
		q.scopes.clear()
	}
	q.expiry = next
	return nil
}
