package quality

import (
	"context"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
)

// noteRequests learns which sources are paused, and which were retired in a
// ledger entry that can no longer be read.
func (q *quality) noteRequests(ctx context.Context, reader *control.Reader) error {
	if err := reader.Refresh(ctx); err != nil {
		return err
	}
	var ending []*source
	q.mu.Lock()
	for _, s := range q.sources {
		s.requests = reader.Of(s.name)
		if s.requests.State() == control.Retired && (s.published.retired() == 0 || s.loaded.retired() == 0) {
			ending = append(ending, s)
		}
	}
	q.mu.Unlock()
	for _, s := range ending {
		ledger := partition{q.cfg.Kafka.Namespace.Ledger(s.name), 0}
		starts, err := list(ctx, q.offsets.admin.ListStartOffsets, []string{ledger.topic})
		if err != nil {
			return err
		}
		if start, exists := starts[ledger]; !exists || start > s.requests.Retirement.GetLedgerOffset() {
			s.expiredEnd.Store(s.requests.Retirement)
		}
	}
	return nil
}

// sourceStatuses needs the service's lock.
func (q *quality) sourceStatuses() (statuses []*tidemarkv1.SourceStatus) {
	for _, s := range q.sources {
		statuses = append(statuses, s.requests.Describe(s.name, s.published.checkpoint))
	}
	return statuses
}
