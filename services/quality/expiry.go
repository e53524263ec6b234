package quality

import (
	"context"
	"reflect"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

// expiry says what history may no longer hold because of its retention.
type expiry struct {
	retention history.Retention
	keep      func(change.Name) time.Duration
	// upTo has, by retention and source, the time of the last change that may be gone.
	upTo map[time.Duration]map[string]change.Micros
}

// expiredBefore returns the time of publishing before which rows may have expired.
// They expire by the loader's clock and are published by capture's, hence the margin.
func expiredBefore(keep time.Duration) time.Time {
	return time.Now().Add(min(keep/2, 10*time.Minute) - keep)
}

func (q *quality) refreshExpiry(ctx context.Context) error {
	retention, err := q.history.Retention(ctx)
	if err != nil {
		return err
	}
	next := expiry{retention, retention.Keeper(), map[time.Duration]map[string]change.Micros{}}
	for _, keep := range retention.Lengths() {
		if next.upTo[keep], err = q.journal.LastTimes(ctx, expiredBefore(keep)); err != nil {
			return err
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if !reflect.DeepEqual(retention, q.expiry.retention) {
		q.scopes.clear()
	}
	q.expiry = next
	return nil
}
