package verify

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
	"github.com/tidemark-cdc/tidemark/services/internal/source/snapshot"
)

const (
	// maxTries is how often a comparison is begun that DDL or a failure spoils.
	maxTries   = 4
	maxRepairs = 3
	retryPause = 500 * time.Millisecond
)

// source compares the shards of one source.
type source struct {
	*verifier
	cfg  ingest.Config
	jobs []*job

	server *mysql.Server
	reader *snapshot.Reader
	// nextRead is when the throttle allows more.
	nextRead time.Time
}

func (s *source) connect(ctx context.Context) (err error) {
	if s.server != nil {
		return nil
	}
	if s.server, err = ingest.Dial(ctx, s.cfg.MySQL); err != nil {
		return err
	}
	if s.reader, err = snapshot.NewReader(s.server); err != nil {
		s.disconnect()
	}
	return err
}

func (s *source) disconnect() {
	if s.server != nil {
		s.server.Close()
	}
	s.server, s.reader = nil, nil
}

// work gives every job its verdict.
func (s *source) work(ctx context.Context) error {
	queue := slices.DeleteFunc(slices.Clone(s.jobs), func(j *job) bool { return j.Verdict != "" })
	for len(queue) > 0 {
		r := newRound(s)
		rest, err := r.compare(ctx, queue)
		for _, c := range r.comparisons {
			again := false
			if err == nil {
				again, err = r.conclude(ctx, c)
			}
			if again {
				rest = append(rest, c.job)
			}
		}
		r.close()
		if err == nil && slices.ContainsFunc(r.comparisons, func(c *comparison) bool { return c.spoilt != nil }) {
			err = run.Sleep(ctx, retryPause)
		}
		if err != nil {
			return fmt.Errorf("source %s: %w", s.cfg.Name, err)
		}
		// The server may have dropped it during a long comparison, or no longer be the primary.
		s.disconnect()
		queue = rest
	}
	return nil
}

// conclude gives a job the result of a comparison, and says whether it needs another.
func (r *round) conclude(ctx context.Context, c *comparison) (again bool, err error) {
	j := c.job
	c.found.Repair = j.Repair
	j.Shard = c.found
	switch {
	case c.stalled != "":
		j.giveUp(c.stalled)
	case c.spoilt != nil:
		if j.tries++; j.tries < maxTries {
			return true, nil
		}
		j.giveUp(c.spoilt.Error())
	case c.unfilled && !j.patient:
		if j.patient = true; r.Repair && !c.table.Reading(c.shard) {
			j.Repair = &Repair{}
			j.note(r.takeSnapshot(ctx, j))
		}
		return true, ctx.Err()
	case c.unfilled && c.table.Reading(c.shard):
		j.giveUp("a snapshot of it is running: verify it once that is done")
	case c.unfilled:
		j.giveUp("the mirror waits for a snapshot of it: see tidemark status, or give --repair")
	case j.Verdict == Different:
		return r.mend(ctx, c)
	case j.first != nil:
		rows := j.Rows
		j.Shard = *j.first
		j.Verdict, j.Rows, j.Repair = Repaired, rows, c.found.Repair
	}
	return false, nil
}

// giveUp leaves a shard that was found to differ as that.
func (j *job) giveUp(reason string) {
	if j.first == nil {
		j.Shard = Shard{Table: j.Table, Source: j.Source, Name: j.Name, Verdict: Unknown, Reason: reason, Repair: j.Repair}
		return
	}
	repair := j.Repair
	j.Shard = *j.first
	j.Repair, repair.Problem = repair, "it could not be compared again: "+reason
}

// note keeps the cause of a repair's failure.
func (j *job) note(err error) {
	if err != nil {
		j.Repair.Problem = err.Error()
	}
}
