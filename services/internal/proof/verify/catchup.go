package verify

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

const pollPeriod = 100 * time.Millisecond

// standing is where the mirrors stood once they had caught up with the server, or the wait was over.
type standing struct {
	mirror.Overview
	source string
	// now is the server's clock, and end where its log ended then.
	now     change.Micros
	end     mysql.Position
	primary bool
	// passed is a checkpoint at or after end. Only a replica needs one, as its
	// watermark stands still while nothing is replicated.
	passed *tidemarkv1.Checkpoint
}

// table returns a mirror, which has only a name and positions if it is yet to be made.
func (st *standing) table(name change.Name) mirror.Table {
	if i, found := slices.BinarySearchFunc(st.Tables, name, func(t mirror.Table, name change.Name) int { return t.Name.Compare(name) }); found {
		return st.Tables[i]
	}
	return mirror.Table{Name: name, Sources: st.Sources}
}

func (st *standing) shard(j *job) (table mirror.Table, shard mirror.Shard, listed bool) {
	table = st.table(j.Table)
	if i := slices.IndexFunc(table.Shards, func(s mirror.Shard) bool { return s.Source == j.Source && s.Name == j.Name }); i >= 0 {
		return table, table.Shards[i], true
	}
	return table, mirror.Shard{Source: j.Source, Name: j.Name}, false
}

// unfilled reports whether a shard's rows are still to come from a snapshot.
func (st *standing) unfilled(j *job) bool {
	table, shard, listed := st.shard(j)
	return listed && (shard.NeedsSnapshotAfter != nil || shard.Definition == nil || table.Reading(shard))
}

func (st *standing) caughtUp(name change.Name) bool {
	p := st.table(name).Sources[st.source]
	return p.Watermark >= st.now || st.passed != nil && p.Epoch == st.passed.GetEpoch() && p.GSN >= st.passed.GetGsn()
}

// stall says why a table has not caught up, and is empty if it has.
func (st *standing) stall(name change.Name, waited time.Duration) string {
	table := st.table(name)
	switch watermark := table.Sources[st.source].Watermark; {
	case st.caughtUp(name):
		return ""
	case table.Trouble != "":
		return "the mirror is held up: " + table.Trouble
	case watermark == 0:
		return fmt.Sprintf("the mirror has not heard from a source named %s in %s: check that capture and the loader run", st.source, waited)
	case !st.primary && st.passed == nil:
		return fmt.Sprintf("in %s nothing showed that capture has read this replica to its end: check that it runs, and that --kafka is given", waited)
	default:
		return fmt.Sprintf("the mirror has not caught up in %s, and stands at %s: check that capture and the loader run, or give a longer --wait",
			waited, watermark.Time().Format(time.RFC3339))
	}
}

// catchUp waits until the mirrors of some jobs hold all that the server has committed
// by now, and for those that are patient, until their snapshots are in.
func (s *source) catchUp(ctx context.Context, jobs []*job) (*standing, error) {
	st := &standing{source: s.cfg.Name}
	if err := s.probe(ctx, st); err != nil {
		// The server drops a connection that was idle for long.
		if s.disconnect(); s.probe(ctx, st) != nil {
			return nil, err
		}
	}
	for deadline := time.Now().Add(s.Wait); ; {
		var err error
		if !st.primary && st.passed == nil && len(s.Kafka.Brokers) > 0 {
			if st.passed, err = s.checkpointAfter(ctx, st.end); err != nil {
				return nil, err
			}
		}
		if st.Overview, err = s.store.Overview(ctx); err != nil {
			return nil, err
		}
		waiting := slices.ContainsFunc(jobs, func(j *job) bool { return !st.caughtUp(j.Table) || j.patient && st.unfilled(j) })
		if !waiting || time.Now().After(deadline) {
			return st, nil
		}
		s.tell(Progress{Doing: "waiting for the mirror"})
		if err := run.Sleep(ctx, pollPeriod); err != nil {
			return nil, err
		}
	}
}

func (s *source) probe(ctx context.Context, st *standing) (err error) {
	if err = s.connect(ctx); err != nil {
		return err
	}
	if st.now, err = s.server.Clock(); err != nil {
		return err
	}
	if st.end, err = s.server.End(); err != nil {
		return err
	}
	st.primary, err = s.server.IsPrimary()
	return err
}

// checkpointAfter returns capture's last checkpoint if that has reached a place in the server's log.
func (s *source) checkpointAfter(ctx context.Context, place mysql.Position) (*tidemarkv1.Checkpoint, error) {
	const lookBack = 64 // offsets, of which each commit takes two
	client, err := s.kafka(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	ledger, entry := s.Kafka.Namespace.Ledger(s.cfg.Name), new(tidemarkv1.LedgerEntry)
	start, end, err := consumer.Bounds(ctx, client, ledger, 0)
	if err == nil {
		err = consumer.Scan(ctx, s.Kafka.Options(zap.NewNop()), consumer.Range{Topic: ledger, Start: max(start, end-lookBack), End: end},
			func(r *kgo.Record) error { return topic.ReadMessage(r, entry) })
	}
	log := entry.GetCheckpoint().GetLog()
	if err != nil || log.GetServerUuid() != s.server.ID() || (mysql.Position{File: log.GetFile(), Offset: log.GetOffset()}).Before(place) {
		return nil, err
	}
	return entry.GetCheckpoint(), nil
}
