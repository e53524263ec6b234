package quality

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

const (
	// readAhead bounds the entries held while a stage is behind.
	readAhead = 2000
	// savePeriod is how much work a restart repeats.
	savePeriod = 10 * time.Second
)

// entry is a ledger entry with its place.
type entry struct {
	*tidemarkv1.LedgerEntry
	offset int64
	// before is the checkpoint of the entry read before it, or nil.
	before *tidemarkv1.Checkpoint
	// whole says that nothing had expired from the ledger when reading began.
	whole bool
}

// ledger reads one source's ledger ahead of one stage.
type ledger struct {
	client  *kgo.Client
	last    *tidemarkv1.Checkpoint
	whole   bool
	pending []entry
	source  *source
}

func (q *quality) openLedger(ctx context.Context, s *source, from *progress, whole bool) (*ledger, error) {
	// Should entries have expired, the client skips ahead, and the gsns show it.
	client, err := kgo.NewClient(append(q.cfg.Kafka.Options(q.log),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{q.cfg.Kafka.Namespace.Ledger(s.name): {0: kgo.NewOffset().At(from.next)}}),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMinBytes(64<<10), kgo.FetchMaxWait(150*time.Millisecond), kgo.MetadataMaxAge(2*time.Second))...)
	if err != nil {
		return nil, err
	}
	q.tasks.Go(func() {
		<-ctx.Done()
		client.Close()
	})
	return &ledger{client: client, last: from.checkpoint, whole: whole, source: s}, nil
}

// fill adds what has arrived to pending, without waiting.
func (l *ledger) fill() error {
	if len(l.pending) >= readAhead || l.last.GetRetired() != 0 {
		return nil
	}
	fetches := l.client.PollRecords(nil, readAhead) //nolint:staticcheck // a nil context asks not to wait
	failure := fetches.Err()
	for record := range fetches.RecordsAll() {
		e := new(tidemarkv1.LedgerEntry)
		if err := topic.ReadMessage(record, e); err != nil {
			failure = errors.Join(failure, err) // if it was an entry, the next one shows the hole
			continue
		}
		l.add(e, record.Offset)
	}
	if end := l.source.expiredEnd.Load(); end != nil && fetches.NumRecords() == 0 {
		l.add(end.GetLastEntry(), end.GetLedgerOffset())
		return nil
	}
	return failure
}

func (l *ledger) add(e *tidemarkv1.LedgerEntry, offset int64) {
	if epoch := e.GetCheckpoint().GetEpoch(); epoch > l.last.GetEpoch() || epoch == l.last.GetEpoch() && e.GetFirstGsn() > l.last.GetGsn() {
		l.pending, l.last = append(l.pending, entry{e, offset, l.last, l.whole}), e.GetCheckpoint()
	}
}

// incident begins an incident about the entry's changes.
func (e entry) incident(kind, stage string, name change.Name, first, last int64, detail string) *tidemarkv1.Incident {
	r := audit.RangeOf(e.LedgerEntry)
	return &tidemarkv1.Incident{
		Kind: kind, Stage: stage, Source: r.Source, Database: name.Database, Table: name.Table, Detail: detail,
		Epoch: r.Epoch, FirstGsn: r.First, LastGsn: max(r.First, r.Last), UowBefore: audit.UOWBefore(e.LedgerEntry, e.before),
		FirstTime: timestamp(change.Micros(first)), LastTime: timestamp(change.Micros(last)),
	}
}

// reach returns the latest instant that a checkpoint knows of.
func reach(cp *tidemarkv1.Checkpoint) int64 {
	return max(cp.GetTime(), cp.GetWatermark(), cp.GetSince())
}

// gap returns the incident for a table's GAP notices. They are published where a
// hole ends, and what it lacks may be from any time that was not yet proved.
func (e entry) gap(t *tidemarkv1.TableTally) *tidemarkv1.Incident {
	first := e.before.GetWatermark() + 1
	if e.before.GetWatermark() == 0 {
		first = min(cmp.Or(e.before, e.GetCheckpoint()).GetSince(), t.GetFirstTime())
	}
	return e.doubt(kindGap, stageCapture, audit.NameOf(t), first, reach(e.GetCheckpoint()), "changes may be missing from the stream; the GAP notices in history say why")
}

// unprovedEnd returns the incident for a source that was retired ahead of its watermark, if it was.
func (e entry) unprovedEnd() *tidemarkv1.Incident {
	cp := e.GetCheckpoint()
	if !control.LeavesGap(cp) {
		return nil
	}
	incident := e.doubt(kindGap, stageCapture, change.Name{}, cp.GetWatermark()+1, cp.GetRetired(),
		fmt.Sprintf("the source was retired at %s, and capture had proved it only up to %s", showTime(change.Micros(cp.GetRetired())), showTime(change.Micros(cp.GetWatermark()))))
	incident.UowBefore, incident.SnapshotAfterGsn = audit.WholeUOW(cp), cp.GetGsn()+1 // which never comes
	return incident
}

// hole returns the incident for what lies between the entry and the one before, if anything does.
func (e entry) hole(stage string) *tidemarkv1.Incident {
	cp, before := e.GetCheckpoint(), e.before
	last := reach(cp)
	switch {
	case before == nil && (stage != stageHistory || e.GetFirstGsn() == 1):
		return nil
	case before != nil && cp.GetEpoch() != before.GetEpoch():
		incident := e.incident(kindGap, stageCapture, change.Name{}, before.GetWatermark()+1, last,
			fmt.Sprintf("epoch %d ended at gsn %d, and what MySQL did before the next began was not captured", before.GetEpoch(), before.GetGsn()))
		incident.EpochBefore, incident.UowBefore = before.GetEpoch(), audit.WholeUOW(before)
		return incident
	case e.GetFirstGsn() != before.GetGsn()+1:
		incident := e.incident(kindGap, stage, change.Name{}, before.GetWatermark()+1, last, "the ledger's entries for these changes left Kafka before quality read them, so they cannot be proved")
		incident.FirstGsn, incident.LastGsn, incident.SnapshotAfterGsn = before.GetGsn()+1, e.GetFirstGsn()-1, e.GetFirstGsn()-1
		return incident
	default:
		return nil
	}
}
