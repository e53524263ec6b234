package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
	"github.com/tidemark-cdc/tidemark/services/internal/store/aggregate"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

const (
	repairReason = "verify found that the mirror differs"
	// fewRows are read by key even if they are most of their table.
	fewRows = 1000
	// A request's rows leave room for the rest of it, and each takes a few bytes beside its texts.
	requestRoom = control.MaxRequestBytes - 4096
	rowOverhead = 16
)

// mend has a shard that differs repaired, if that is wanted, and says whether to compare it again.
func (r *round) mend(ctx context.Context, c *comparison) (again bool, err error) {
	j := c.job
	if j.first == nil && r.Found != nil {
		if err := r.Found(j.Shard); err != nil {
			return false, err
		}
	}
	if !r.Repair {
		return false, nil
	}
	if j.first == nil {
		j.first = new(j.Shard)
	}
	if j.Repair == nil {
		j.Repair = new(Repair)
	}
	if j.repairs++; j.repairs > maxRepairs {
		j.Repair.Problem = fmt.Sprintf("it still differs after %d repairs: something keeps writing to it without logging, or to the mirror", maxRepairs)
		return false, nil
	}
	r.tell(Progress{Doing: "repairing"})
	err = r.repair(ctx, c)
	j.note(err)
	return err == nil, ctx.Err()
}

func (r *round) repair(ctx context.Context, c *comparison) error {
	j := c.job
	// No change could replace these, and they may be all that is wrong.
	strays, err := r.store.RemoveStrays(ctx, c.table, c.shard)
	if err == nil && c.table.Columns != nil {
		err = aggregate.Rebuild(ctx, r.store, r.ClickHouse.Database, c.table)
	}
	if j.Repair.Strays += strays; err != nil || strays > 0 {
		return err
	}
	switch toRead := j.Missing + j.Different; {
	case c.described == nil:
		return errors.New("capture cannot read a table that MySQL lacks")
	case c.sums == nil || !c.keyed():
		return r.takeSnapshot(ctx, j)
	case toRead > max(fewRows, j.Rows/2), toRead > 0 && protect.HashesKey(&c.guard.Table.Definition):
		if err := r.takeSnapshot(ctx, j); err != nil {
			return err
		}
		return r.reread(ctx, c, toDelete)
	default:
		// Under a collation, a row that is gone can share its key with one that is there.
		if err := r.reread(ctx, c, toDelete); err != nil {
			return err
		}
		return r.reread(ctx, c, toReread)
	}
}

// reread has capture read a shard's differences of one kind, a request at a time.
func (r *round) reread(ctx context.Context, c *comparison, kind recordKind) error {
	var rows []*tidemarkv1.RereadRow
	var size int
	send := func() error {
		if len(rows) == 0 {
			return nil
		}
		request := &tidemarkv1.SnapshotRequest{Rows: rows}
		rows, size = nil, 0
		return r.ask(ctx, c.job, request, func(_ *tidemarkv1.LedgerEntry, answer *tidemarkv1.SnapshotAnswer) (bool, error) {
			c.job.Repair.Reread += answer.GetRows()
			c.job.Repair.Deleted += answer.GetDeleted()
			return true, r.pace(ctx, len(request.GetRows()))
		})
	}
	add := func(key, last string) (err error) {
		if len(key)+len(last)+rowOverhead > requestRoom {
			last = "{}" // the DELETE will have only the key
		}
		if len(rows) == control.MaxRequestRows || size+len(key)+len(last)+rowOverhead > requestRoom {
			err = send()
		}
		rows, size = append(rows, &tidemarkv1.RereadRow{Key: key, Last: last}), size+len(key)+len(last)+rowOverhead
		return err
	}
	err := r.eachBatch(c, kind, func(keys []string) error {
		if kind == toDelete {
			return r.store.Rows(ctx, c.table, c.shard, mirror.Filter{Keys: keys}, func(row *mirror.Row) error {
				last, err := row.Image(c.shard.Definition)
				if err != nil {
					return err
				}
				return add(row.Key, last)
			})
		}
		for _, key := range keys {
			if err := add(key, ""); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return send()
}

// eachBatch visits the keys of a shard's differences of one kind, many at a time.
func (r *round) eachBatch(c *comparison, kind recordKind, visit func(keys []string) error) error {
	const batchBytes = 1 << 20
	var keys []string
	var size int
	for part := range spillParts {
		err := r.differences.each(part, func(rec record) (err error) {
			if rec.shard == c.index && rec.kind == kind {
				keys, size = append(keys, string(rec.key)), size+len(rec.key)
			}
			if size >= batchBytes {
				err, keys, size = visit(keys), nil, 0
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if len(keys) == 0 {
		return nil
	}
	return visit(keys)
}

// takeSnapshot returns once capture has read the whole shard.
func (s *source) takeSnapshot(ctx context.Context, j *job) error {
	j.Repair.Snapshot, j.patient = true, true
	request := &tidemarkv1.SnapshotRequest{RowsPerSecond: s.RowsPerSecond}
	return s.ask(ctx, j, request, func(entry *tidemarkv1.LedgerEntry, answer *tidemarkv1.SnapshotAnswer) (bool, error) {
		if len(answer.GetShards()) == 0 {
			return false, errors.New("the source no longer captures the table")
		}
		s.tell(Progress{Doing: "waiting for a snapshot"})
		for _, report := range entry.GetSnapshots() {
			switch state := report.GetState(); {
			case (change.Name{Database: report.GetShard().GetDatabase(), Table: report.GetShard().GetTable()}) != j.Name:
			case state == tidemarkv1.Snapshot_STATE_DONE && report.GetBeginGsn() >= answer.GetGsn():
				return true, nil
			case state == tidemarkv1.Snapshot_STATE_CANCELLED:
				return false, errors.New("its snapshot was cancelled")
			case report.GetProblem() != "":
				return false, errors.New("its snapshot is held up: " + report.GetProblem())
			}
		}
		return false, nil
	})
}

// ask sends a request about a job's shard, and shows the ledger's entries to follow,
// from the one that answers it until that is done.
func (s *source) ask(ctx context.Context, j *job, request *tidemarkv1.SnapshotRequest,
	follow func(*tidemarkv1.LedgerEntry, *tidemarkv1.SnapshotAnswer) (done bool, err error),
) error {
	client, err := s.kafka(ctx)
	if err != nil {
		return err
	}
	ledger, err := control.Watch(ctx, s.Kafka, client, s.cfg.Name)
	if err != nil {
		return err
	}
	defer ledger.Close()
	// Capture answers soon. After that it need only show that it is alive.
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	overdue := time.AfterFunc(s.Wait, cancel)
	defer overdue.Stop()
	request.Reason, request.Shards = repairReason, []*tidemarkv1.TableName{{Database: j.Name.Database, Table: j.Name.Table}}
	if err := control.Ask(waiting, client, s.Kafka.Namespace, s.cfg.Name, request); err != nil {
		return err
	}
	var answer *tidemarkv1.SnapshotAnswer
	for {
		entry, err := ledger.Next(waiting)
		if waiting.Err() != nil {
			return fmt.Errorf("capture has not carried out the request in %s, and will once it can: check that it runs", s.Wait)
		} else if err != nil {
			return err
		}
		if i := slices.IndexFunc(entry.GetAnswers(), func(a *tidemarkv1.SnapshotAnswer) bool { return a.GetRequest() == request.GetId() }); i >= 0 {
			answer = entry.GetAnswers()[i]
		}
		if answer == nil {
			continue
		}
		if answer.GetRefusal() != "" {
			return errors.New("capture refused: " + answer.GetRefusal())
		}
		if done, err := follow(entry, answer); done || err != nil {
			return err
		}
		overdue.Reset(s.Wait)
	}
}
