package quality

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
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
}

func (q *quality) openLedger(ctx context.Context, source string, from *progress, whole bool) (*ledger, error) {
	// Should entries have expired, the client skips ahead, and the gsns show it.
	client, err := kgo.NewClient(append(q.cfg.Kafka.Options(q.log),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{q.cfg.Kafka.Namespace.Ledger(source): {0: kgo.NewOffset().At(from.next)}}),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMinBytes(64<<10), kgo.FetchMaxWait(150*time.Millisecond), kgo.MetadataMaxAge(2*time.Second))...)
	if err != nil {
		return nil, err
	}
	q.tasks.Go(func() {
		<-ctx.Done()
		client.Close()
	})
	return &ledger{client: client, last: from.checkpoint, whole: whole}, nil
}

// fill adds what has arrived to pending, without waiting.
func (l *ledger) fill() error {
	if len(l.pending) >= readAhead {
		return nil
	}
	fetches := l.client.PollRecords(nil, readAhead) //nolint:staticcheck // a nil context asks not to wait
	failure := fetches.Err()
	for record := range fetches.RecordsAll() {
		e := entry{new(tidemarkv1.LedgerEntry), record.Offset, l.last, l.whole}
		if err := topic.ReadMessage(record, e.LedgerEntry); err != nil {
			failure = errors.Join(failure, err) // if it was an entry, the next one shows the hole
			continue
		}
		if epoch := e.GetCheckpoint().GetEpoch(); epoch > l.last.GetEpoch() || epoch == l.last.GetEpoch() && e.GetFirstGsn() > l.last.GetGsn() {
			l.pending, l.last = append(l.pending, e), e.GetCheckpoint()
		}
	}
	return failure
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

// hole returns the incident for what lies between the entry and the one before, if anything does.
func (e entry) hole(stage string) *tidemarkv1.Incident {
	cp, before := e.GetCheckpoint(), e.before
	last := max(cp.GetTime(), cp.GetWatermark(), cp.GetSince())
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
		incident.FirstGsn, incident.LastGsn = before.GetGsn()+1, e.GetFirstGsn()-1
		return incident
	default:
		return nil
	}
}
