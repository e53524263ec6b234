package capture

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
)

// SnapshotNews is what one ledger entry says about a request.
type SnapshotNews struct {
	Source string
	// Answer is nil until capture has taken the request.
	Answer *tidemarkv1.SnapshotAnswer
	// Snapshots are the request's whose state or progress the entry gives.
	Snapshots []*tidemarkv1.Snapshot
}

// Asked is a request that some sources have been sent.
type Asked struct {
	request *tidemarkv1.SnapshotRequest
	ledgers map[string]*control.Ledger
}

// Ask sends a request to the named sources, or to all that have started and are not retired.
func (o *Operator) Ask(ctx context.Context, sources []string, request *tidemarkv1.SnapshotRequest) (_ *Asked, err error) {
	if sources, err = o.askable(ctx, sources); err != nil {
		return nil, err
	}
	// With several, each that lacks a table could add one of the same name.
	request.MayAdd = len(sources) == 1
	asked := &Asked{request, map[string]*control.Ledger{}}
	for _, name := range sources {
		ledger, err := control.Watch(ctx, o.cfg.Kafka, o.client, name)
		if err == nil {
			asked.ledgers[name] = ledger
			err = control.Ask(ctx, o.client, o.cfg.Kafka.Namespace, name, request)
		}
		if err != nil {
			asked.Close()
			return nil, err
		}
	}
	return asked, nil
}

func (o *Operator) askable(ctx context.Context, named []string) (sources []string, err error) {
	all := named
	if len(named) == 0 {
		all = o.names()
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(all))) {
		switch cp, err := o.checkpoint(ctx, name); {
		case err != nil:
			return nil, err
		case cp != nil && cp.GetRetired() == 0:
			sources = append(sources, name)
		case len(named) > 0:
			return nil, fmt.Errorf("source %s is retired, or has never started", name)
		}
	}
	if sources == nil {
		return nil, fmt.Errorf("no source has started in the namespace %s: start capture first, or give the right --namespace", o.cfg.Kafka.Namespace)
	}
	return sources, nil
}

// Sources returns the names of those that were asked.
func (a *Asked) Sources() []string { return slices.Sorted(maps.Keys(a.ledgers)) }

// Close ends the connections. The request stands.
func (a *Asked) Close() {
	for _, ledger := range a.ledgers {
		ledger.Close()
	}
}

// Follow sends news until every source has answered and, with toEnd, finished its snapshots.
func (a *Asked) Follow(ctx context.Context, toEnd bool, news chan<- SnapshotNews) error {
	defer close(news)
	group, ctx := errgroup.WithContext(ctx)
	for source, ledger := range a.ledgers {
		group.Go(func() error {
			f := follower{request: a.request, open: map[uint64]bool{}}
			for f.answer == nil || toEnd && len(f.open) > 0 {
				entry, err := ledger.Next(ctx)
				if err != nil {
					return err
				}
				snapshots, err := f.take(entry)
				if err != nil {
					return fmt.Errorf("source %s: %w", source, err)
				}
				news <- SnapshotNews{source, f.answer, snapshots}
			}
			return nil
		})
	}
	return group.Wait()
}

// follower picks one request's snapshots out of a source's ledger.
type follower struct {
	request *tidemarkv1.SnapshotRequest
	answer  *tidemarkv1.SnapshotAnswer
	epoch   uint64
	// open has those that are not over, by number.
	open map[uint64]bool
}

func (f *follower) take(entry *tidemarkv1.LedgerEntry) (news []*tidemarkv1.Snapshot, err error) {
	cp := entry.GetCheckpoint()
	if f.answer != nil && cp.GetEpoch() != f.epoch || cp.GetRetired() != 0 {
		return nil, errors.New("it was retired, or its epoch abandoned, before the snapshots were done")
	}
	if i := slices.IndexFunc(entry.GetAnswers(), func(a *tidemarkv1.SnapshotAnswer) bool { return a.GetRequest() == f.request.GetId() }); i >= 0 {
		f.answer, f.epoch = entry.GetAnswers()[i], cp.GetEpoch()
		f.adopt(entry.GetSnapshots())
	}
	for _, s := range slices.Concat(entry.GetSnapshots(), cp.GetSnapshots().GetRunning()) {
		if !f.open[s.GetNumber()] {
			continue
		}
		if news = append(news, s); s.GetState() == tidemarkv1.Snapshot_STATE_DONE || s.GetState() == tidemarkv1.Snapshot_STATE_CANCELLED {
			delete(f.open, s.GetNumber())
		}
	}
	return news, nil
}

// adopt takes for each of the answer's tables the newest snapshot, which is reported with it.
func (f *follower) adopt(reports []*tidemarkv1.Snapshot) {
	newest := map[string]*tidemarkv1.Snapshot{}
	key := func(name *tidemarkv1.TableName) string { return name.GetDatabase() + "\x00" + name.GetTable() }
	for _, s := range reports {
		if s.GetNumber() >= newest[key(s.GetShard())].GetNumber() {
			newest[key(s.GetShard())] = s
		}
	}
	for _, shard := range f.answer.GetShards() {
		if s := newest[key(shard)]; s != nil {
			f.open[s.GetNumber()] = true
		}
	}
}
