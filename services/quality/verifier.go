package quality

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/verify"
)

const (
	verifierTerm = 5 * time.Second
	// Tables that had few rows are verified together, and so share their waits for the mirror.
	smallTableRows  = 10_000
	tablesPerVerify = 100
)

// verifier compares mirrors with MySQL on schedule. One replica does so at a time,
// and what is due follows from the journal.
type verifier struct {
	q       *quality
	lasting context.Context
	replica string
	after   change.Micros
	// led is when it last heard that it leads.
	led time.Time
	// done and stop are set while a run is under way.
	done chan error
	stop context.CancelFunc
	// failure is that of the last run, which is not tried again before notBefore.
	failure   error
	notBefore time.Time
}

func newVerifier(lasting context.Context, q *quality) *verifier {
	return &verifier{q: q, lasting: lasting, replica: rand.Text()}
}

func (v *verifier) step(ctx context.Context) error {
	q := v.q
	if len(q.cfg.Verify.Rules) == 0 && !slices.ContainsFunc(q.incidents.standing(), isDiffering) {
		return nil
	}
	select {
	case v.failure = <-v.done:
		if v.stop(); v.failure != nil {
			v.notBefore = time.Now().Add(verifyAgainAfter)
		}
		v.done = nil
	default:
	}
	stored, next, err := q.journal.Verifications(ctx, v.after)
	if err != nil {
		return err
	}
	v.after = next
	q.noteVerifications(stored)
	if err := q.resolveVerified(ctx); err != nil {
		return err
	}
	due := q.dueForVerifying()
	if v.done == nil && (len(due) == 0 || time.Now().Before(v.notBefore)) {
		return v.failure
	}
	return errors.Join(v.lead(ctx, due), v.failure)
}

// lead begins a run only at the second yes in a row, as two replicas can both hear the first.
func (v *verifier) lead(ctx context.Context, due []change.Name) error {
	leads, err := v.q.journal.LeadVerifying(ctx, v.replica, verifierTerm)
	if err != nil {
		return err
	}
	again := time.Since(v.led) < verifierTerm
	switch v.led = time.Now(); {
	case !leads:
		if v.led = (time.Time{}); v.done != nil {
			v.stop()
		}
	case v.done == nil && again:
		running, stop := context.WithCancel(v.lasting)
		done := make(chan error, 1)
		v.done, v.stop = done, stop
		v.q.tasks.Go(func() { done <- v.q.verifyTables(running, due) })
	}
	return nil
}

// verifyTables stores a result for each table, even if that is a failure. Its error is that of storing.
func (q *quality) verifyTables(ctx context.Context, tables []change.Name) error {
	started := time.Now()
	cfg := verify.Config{
		ClickHouse: q.cfg.ClickHouse, Kafka: q.cfg.Kafka, Sources: q.cfg.Verify.Sources, RowsPerSecond: q.cfg.Verify.RowsPerSecond,
		Wait: verify.DefaultWait, Repair: q.cfg.AutoRepair,
		Found: func(s verify.Shard) error { return q.incidents.raise(ctx, []*tidemarkv1.Incident{q.differing(s)}) },
	}
	report, failure := verify.RunWhere(ctx, cfg, nil, func(table, _ change.Name) bool { return slices.Contains(tables, table) })
	if ctx.Err() != nil {
		return nil //nolint:nilerr // another replica, or the next start, takes over
	}
	results := map[change.Name]*tidemarkv1.Verification{}
	if failure == nil {
		for _, result := range report.ByTable() {
			results[audit.NameOf(result)] = result
		}
		failure = errors.New("neither a source nor the mirror has the table now")
	}
	for _, name := range tables {
		result := results[name]
		if result == nil {
			result = &tidemarkv1.Verification{
				Database: name.Database, Table: name.Table, Verdict: string(verify.Unknown), Detail: failure.Error(), Started: timestamppb.New(started), Finished: timestamppb.Now(),
			}
		}
		if result.GetLastEqual() == nil {
			q.mu.RLock()
			result.LastEqual = q.verified[name].GetLastEqual()
			q.mu.RUnlock()
		}
		q.log.Info("verified", zap.Stringer("table", name), zap.String("verdict", result.GetVerdict()), zap.String("detail", result.GetDetail()))
		if err := q.journal.SaveVerification(ctx, result); err != nil {
			return err
		}
	}
	return nil
}

// differing describes a difference, which may date from any time since the table was last equal.
func (q *quality) differing(s verify.Shard) *tidemarkv1.Incident {
	q.mu.RLock()
	defer q.mu.RUnlock()
	var cp *tidemarkv1.Checkpoint
	if source := q.source(s.Source); source != nil {
		cp = source.published.checkpoint
	}
	since := max(micros(q.verified[s.Table].GetLastEqual()), change.Micros(cp.GetSince()), 1)
	return &tidemarkv1.Incident{
		Kind: kindDiffers, Stage: stageMirror, Source: s.Source, Database: s.Table.Database, Table: s.Table.Table,
		Shards: []*tidemarkv1.TableName{{Database: s.Name.Database, Table: s.Name.Table}},
		Epoch:  cp.GetEpoch(), FirstGsn: cp.GetGsn(), LastGsn: cp.GetGsn(), FirstTime: timestamp(since), LastTime: timestamppb.Now(),
		Detail: fmt.Sprintf("the mirror of %s differs from MySQL (%s); `tidemark verify` lists the rows, and mends them with --repair", s.Name, s.Summary()),
	}
}

// resolveVerified resolves the incidents whose tables have been found equal since, by any replica or by an operator.
func (q *quality) resolveVerified(ctx context.Context) error {
	var over []*tidemarkv1.Incident
	q.mu.RLock()
	for _, i := range q.incidents.standing() {
		if !isDiffering(i) {
			continue
		}
		last, table := q.verified[audit.NameOf(i)], q.mirrors.byName[audit.NameOf(i)]
		i = proto.CloneOf(i)
		switch found := micros(i.GetLastTime()); {
		case micros(last.GetLastEqual()) > found, verify.Verdict(last.GetVerdict()) == verify.Repaired && micros(last.GetFinished()) > found:
			i.State, i.Note = stateResolved, "the mirror has been verified, and is equal again"
		case len(q.mirrors.Patterns) > 0 && table == nil && !q.mirrors.names(audit.NameOf(i)):
			i.State, i.Note = stateResolved, "the table is no longer mirrored"
		default:
			continue
		}
		over = append(over, i)
	}
	q.mu.RUnlock()
	if over == nil {
		return nil
	}
	return q.incidents.update(ctx, over)
}
