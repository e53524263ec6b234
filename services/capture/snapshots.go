package capture

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
)

// deleteAgain is how long a request may outlast its deletion before that is repeated.
const deleteAgain = 5 * time.Second

func (s *source) snapshotRequests() []control.SnapshotRequest {
	return s.requests.reader.Of(s.ingest.Name).Snapshots
}

// deleteAnswered writes outside any transaction, which would hold up every source's requests.
func (p *publisher) deleteAnswered(committed *tidemarkv1.Checkpoint) {
	s, deleted := p.source, map[string]time.Time{}
	for _, r := range s.snapshotRequests() {
		if !slices.Contains(committed.GetSnapshots().GetAnswered(), r.Ticket) {
			continue
		}
		if deleted[r.Ticket] = p.deleted[r.Ticket]; time.Since(deleted[r.Ticket]) >= deleteAgain {
			deleted[r.Ticket] = time.Now()
			p.routes.client.Produce(context.Background(), r.Deletion(s.cfg.Kafka.Namespace, s.ingest.Name), nil)
		}
	}
	p.deleted = deleted
}

func (p *publisher) reportSnapshots(entry *tidemarkv1.LedgerEntry) {
	s, queued := p.source, 0
	for _, report := range entry.GetSnapshots() {
		table := zap.String("table", report.GetShard().GetDatabase()+"."+report.GetShard().GetTable())
		switch state := report.GetState(); {
		case report.GetProblem() != "":
			s.warnings.Warn("a snapshot is held up; trying again", table, zap.String("problem", report.GetProblem()))
		case state == tidemarkv1.Snapshot_STATE_QUEUED:
			queued++
		case state == tidemarkv1.Snapshot_STATE_CANCELLED:
			s.log.Info("snapshot cancelled", table)
		case state == tidemarkv1.Snapshot_STATE_DONE:
			s.metrics.snapshots.Inc()
			s.log.Info("snapshot done", table, zap.Uint64("rows", report.GetRows()), zap.String("reason", report.GetReason()))
		}
	}
	if queued > 0 {
		s.log.Info("snapshots queued", zap.Int("tables", queued))
	}
}
